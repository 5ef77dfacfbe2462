//! Shortcuts on the text of a field set, which save parsing it.

use super::{Path, Step, set::SELF};
use crate::json::{Json, Position, Reader};

/// `whole` without the `node` that was found in it under `step`. Nothing if the node above would change too.
///
/// The siblings keep their order, and are taken to be as the API server writes them: each a step, and none twice.
pub(super) fn cut(whole: Json<'_>, step: &Step, node: Json<'_>) -> Option<String> {
    let (before, after) = whole.around(node)?;
    let mut key = String::new();
    step.write_fields_v1(&mut key);
    let before = before.strip_suffix(':')?.strip_suffix(&key)?;
    match (before.strip_suffix(','), after.strip_prefix(',')) {
        (_, Some(after)) => Some([before, after].concat()),
        (Some(before), None) if !before.ends_with(r#"".":{}"#) => Some([before, after].concat()),
        _ => None,
    }
}

/// Whether a node has a member besides the one that stands for itself. It reads no further than that.
pub(super) fn has_children(node: Json<'_>) -> bool {
    node.reader_at(&[()], |(), at| matches!(at, Position::Key(key) if key != SELF)).is_some()
}

/// Whether the next node, which the `roots` pass at `depth`, has children and all of them follow one.
pub(super) fn leads_only_to(reader: &mut Reader<'_>, roots: &[&Path], depth: usize) -> bool {
    let (mut has_children, mut follows) = (false, true);
    let read = reader.object(|key, reader| {
        if key == SELF || !follows {
            return reader.skip();
        }
        has_children = true;
        let is_next = |root: &&Path| root.steps().get(depth).is_some_and(|step| step.is_spelled(&key));
        let next: Vec<&Path> = roots.iter().copied().filter(is_next).collect();
        if next.iter().any(|root| root.steps().len() == depth + 1) {
            return reader.skip();
        }
        follows = !next.is_empty();
        if follows {
            follows = leads_only_to(reader, &next, depth + 1);
            return Ok(());
        }
        reader.skip()
    });
    read.is_ok() && has_children && follows
}
