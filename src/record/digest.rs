//! What the record keeps in place of a value.

use std::{borrow::Cow, collections::BTreeMap};

use aws_lc_rs::digest::{Context, SHA256};

use crate::{
    fields::{Path, Step},
    json::Json,
};

pub const ABSENT: &str = "absent";
/// As long as any.
pub const ANY: &str = "000000000000000000000000";
const BYTES: usize = ANY.len() / 2;
/// Below this, a value counts as its text.
const MAX_DEPTH: usize = 32;

/// The start of a SHA-256 in hexadecimal, which neither the order of keys nor escapes change. It is
/// stored on users' objects, so it has to stay as it is.
pub fn of(value: Option<Json<'_>>) -> String {
    at_depth(value, 0)
}

/// A short name for a field.
pub fn of_path(path: &Path) -> String {
    hash(b'.', [path.to_pattern()])
}

/// The digest that `value` would have if the fields at these steps had these digests. A map's digest is
/// made of its members', so that this can be told. For a list that has had items taken out, it cannot.
pub fn with(value: Option<Json<'_>>, replaced: &[(&[Step], Option<&str>)], depth: usize) -> Option<String> {
    match replaced {
        [] => return Some(at_depth(value, depth)),
        [([], digest)] => return digest.map(Into::into),
        _ => {}
    }
    let map = value.filter(|it| it.is_object() && depth < MAX_DEPTH)?;
    let mut members: BTreeMap<Cow<'_, str>, _> =
        map.members().into_iter().map(|(key, it)| (key, it.non_null())).collect();
    for (steps, _) in replaced {
        members.entry(steps.first()?.name()?.into()).or_default();
    }
    let member = |(key, value): (Cow<'_, str>, _)| {
        let inside = replaced.iter().filter(|(steps, _)| steps[0].name() == Some(&key));
        let inside: Vec<_> = inside.map(|&(steps, digest)| (&steps[1..], digest)).collect();
        Some((key.into_owned(), with(value, &inside, depth + 1)?))
    };
    Some(of_members(members.into_iter().map(member).collect::<Option<Vec<_>>>()?))
}

fn at_depth(value: Option<Json<'_>>, depth: usize) -> String {
    let Some(value) = value else { return ABSENT.into() };
    if let Some(text) = value.text() {
        hash(b'"', [text])
    } else if value.is_object() && depth < MAX_DEPTH {
        let mut members = value.members();
        members.sort_by(|a, b| a.0.cmp(&b.0));
        of_members(members.into_iter().map(|(key, member)| (key.into(), at_depth(member.non_null(), depth + 1))))
    } else if value.is_array() && depth < MAX_DEPTH {
        hash(b'[', value.items().into_iter().map(|item| at_depth(Some(item), depth + 1)))
    } else {
        hash(b'=', [value.raw()])
    }
}

fn of_members(sorted: impl IntoIterator<Item = (String, String)>) -> String {
    hash(b'{', sorted.into_iter().filter(|(_, digest)| digest != ABSENT).flat_map(<[String; 2]>::from))
}

/// Each piece starts with its length, so that no two values give the same bytes.
fn hash(tag: u8, pieces: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut context = Context::new(&SHA256);
    context.update(&[tag]);
    for piece in pieces {
        context.update(&(piece.as_ref().len() as u64).to_be_bytes());
        context.update(piece.as_ref().as_bytes());
    }
    let digest = context.finish();
    let digits = digest.as_ref().iter().take(BYTES).flat_map(|byte| [byte >> 4, byte & 15]);
    let mut hex = String::with_capacity(2 * BYTES);
    hex.extend(digits.filter_map(|digit| char::from_digit(digit.into(), 16)));
    hex
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(text: &str) -> String {
        of(Json::parse(text).ok())
    }

    #[test]
    fn spelling_does_not_count_and_content_does() {
        assert_eq!(digest(r#"{"a":"<","b":[1],"c":null}"#), digest(r#"{ "b": [1], "a": "\u003c" }"#));
        let different =
            ["1", r#""1""#, "[1]", "[[1]]", "[[],1]", r#"["a","b"]"#, r#"["ab"]"#, r#"{"a":"b"}"#, "{}", "[]"];
        assert_eq!(std::collections::HashSet::from(different.map(digest)).len(), different.len());
    }

    #[test]
    fn the_digests_of_members_give_that_of_the_map_they_came_from() {
        let steps = |path: &str| -> Vec<Step> { path.split('.').map(Step::field).collect() };
        let (changed, added, removed, one) = (steps("a.changed"), steps("added"), steps("removed"), digest("1"));
        let live = Json::parse(r#"{"a":{"changed":2,"same":[3]},"added":2}"#).ok();
        let replaced = [(&changed[..], Some(&*one)), (&added, Some(ABSENT)), (&removed, Some(&one))];
        assert_eq!(with(live, &replaced, 0), Some(digest(r#"{"a":{"changed":1,"same":[3]},"removed":1}"#)));
        assert_eq!(with(live, &[(&changed, None)], 0), None);
    }
}
