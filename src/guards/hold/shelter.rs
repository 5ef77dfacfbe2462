//! Keeps a held field with its setter where a deploy tool would take the setter's entry over.

use super::{judgement::Judgement, memory, unrecorded};
use crate::{
    change::{Edit, Located, owned_as, takeovers},
    fields::{Entry, Path},
    object::Object,
    record::Held,
    tools,
};

pub(super) fn edits(judgement: &Judgement<'_>) -> Vec<Edit> {
    let (write, mut edits) = (judgement.case.write, Vec::new());
    for takeover in takeovers(write) {
        let object = if takeover.is_now { &write.old } else { &write.new };
        let mut rules = judgement.rules.clone();
        rules.retain(|rule| rule.is_deployer(&takeover.applier.name));
        let is_covered = |held: &&Held| {
            let at = Located::find(object, &held.path);
            !held.handed_back && !memory::covering(held, &rules, &Vec::from_iter(&at)).is_empty()
        };
        let mut held: Vec<Held> = judgement.record.fields().iter().filter(is_covered).cloned().collect();
        if takeover.is_now {
            held.extend(
                rules.iter().flat_map(|rule| unrecorded::fields(rule, &write.subject, object, &judgement.record)),
            );
        }
        let of_owner = held.iter().filter(|held| held.by == takeover.owner.manager.name);
        let owned: Vec<Path> = of_owner.map(|held| owned_as(&[object], &held.path)).collect();
        edits.extend(takeover.edits(&takeover.fields_where(|path| owned.iter().any(|field| path.is_within(field)))));
    }
    edits
}

/// Gives a sheltered field to the tool that it was kept from, whose next apply then prunes it.
pub(super) fn give_up(object: &Object<'_>, held: &Held) -> Vec<Edit> {
    let (field, setter, mut edits) = (owned_as(&[object], &held.path), held.setter(), Vec::new());
    let would_take =
        |entry: &&Entry<'_>| entry.manager.applies_object() && tools::takes_over(&entry.manager.name, &setter);
    let Some(applier) = object.entries().iter().find(would_take) else { return edits };
    for shelter in object.entries().iter().filter(|entry| entry.manager.is_shelter && entry.manager.name == held.by) {
        edits.extend(shelter.set().paths_within(&field).iter().map(|path| Edit::grant(&applier.manager, path)));
    }
    edits
}
