//! One field's value, as the commands show it.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{HIDDEN, is_secret, scrub};
use crate::{
    fields::{Literal, Path},
    json::Json,
    kubernetes::Resource,
    text::printable_json,
};

/// What fits a line.
const MAX_BYTES: usize = 100;

/// A field's value. Every value that a command prints is one of these, so that no secret is.
#[derive(Clone, PartialEq)]
pub enum Shown {
    Value(Literal),
    Absent,
    Hidden,
}

impl Shown {
    pub fn of(resource: &Resource, path: &Path, value: Option<Json<'_>>) -> Self {
        match value {
            None => Self::Absent,
            Some(_) if resource.is("secrets") && is_secret(path.steps()) => Self::Hidden,
            Some(value) => Self::Value(Literal::of(value)),
        }
    }

    /// Whether nothing of it is hidden, so that it can be pasted.
    pub fn is_whole(&self) -> bool {
        match self {
            Self::Value(value) => scrub(&value.to_string()) == value.to_string(),
            Self::Absent => true,
            Self::Hidden => false,
        }
    }

    pub fn short(&self) -> String {
        excerpt(&self.to_string(), 0)
    }

    /// Each cut to a line, from a little before the place where the two begin to differ.
    pub fn beside(&self, other: &Self) -> [String; 2] {
        const CONTEXT: usize = 24;
        let texts = [self, other].map(Self::to_string);
        let shared = texts[0].bytes().zip(texts[1].bytes()).take_while(|(a, b)| a == b).count();
        let is_early = shared + CONTEXT < MAX_BYTES || texts.iter().all(|text| text.len() <= MAX_BYTES);
        texts.map(|text| excerpt(&text, if is_early { 0 } else { shared - CONTEXT }))
    }
}

fn excerpt(text: &str, from: usize) -> String {
    let (start, end) = (text.floor_char_boundary(from), text.floor_char_boundary(from + MAX_BYTES));
    let [before, after] = [start > 0, end < text.len()].map(|is_cut| if is_cut { "..." } else { "" });
    format!("{before}{}{after}", &text[start..end])
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Half of a password would no longer be found, so this comes before any cut.
            Self::Value(value) => f.write_str(&printable_json(&scrub(&value.to_string()))),
            Self::Absent => f.write_str("(absent)"),
            Self::Hidden => f.write_str(HIDDEN),
        }
    }
}

impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Value(value) => value.serialize(serializer),
            Self::Absent => serializer.serialize_none(),
            Self::Hidden => serializer.collect_str(self),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_long_values_are_shown_where_they_differ() {
        let long = |middle: &str| Shown::Value(Literal::Text(format!("{0}{middle}{0}", "é".repeat(500))));
        let [before, after] = long("level=info").beside(&long("level=debug"));
        assert!(before.contains("level=info") && after.contains("level=debug"), "{before} {after}");
        assert!(before.starts_with("...") && before.ends_with("...") && before.len() < 110);
        assert_eq!(Shown::Absent.beside(&Shown::Hidden), ["(absent)", "(hidden)"]);
    }
}
