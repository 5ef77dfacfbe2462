//! A quick look at whether a write comes near any of some patterns. Most do not, and then need no walk.

use super::Write;
use crate::{
    fields::Outline,
    json::{Level, differences},
    kubernetes::lists,
};

/// Beyond this many differences, the walk is no slower.
const MAX_PLACES: usize = 32;

/// False only if the write changes nothing that the patterns of `outline` select.
pub fn may_change(write: &Write<'_>, outline: &Outline) -> bool {
    let [old, new] = [&write.old, &write.new].map(|object| object.parsed_members(&[]).unwrap_or_default());
    if old.len() > MAX_PLACES || old.iter().map(|(name, _)| name).ne(new.iter().map(|(name, _)| name)) {
        return true;
    }
    old.iter().zip(new.iter()).filter(|(old, new)| old.1 != new.1).any(|((name, old), (_, new))| {
        let (mut is_near, mut places, top) = (false, 0, Level::Key(name));
        if outline.is_near([top]) {
            differences(*old, *new, |levels| {
                places += 1;
                let sure = sure_part(levels).iter().copied();
                is_near = is_near || places > MAX_PLACES || outline.is_near([top].into_iter().chain(sure));
            });
        }
        is_near
    })
}

/// The levels up to the first list whose items may now pair differently, or key that has an escape.
fn sure_part<'l, 'a>(levels: &'l [Level<'a>]) -> &'l [Level<'a>] {
    let is_sure = |&at: &usize| match levels[at] {
        Level::Key(key) => !key.contains('\\'),
        Level::Item => {
            matches!(levels[..at], [.., Level::Key(list)] if lists::is_keyed_by_name(list))
                && matches!(levels.get(at + 1), Some(Level::Key(key)) if *key != "name" && !key.contains('\\'))
        }
    };
    &levels[..(0..levels.len()).take_while(is_sure).count()]
}
