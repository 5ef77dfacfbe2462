//! A Scale and a Binding: writes of one object that set a field of another.

use crate::{
    change::Verb,
    facts::{Answer, ObjectKey, Query},
    fields::Path,
    guards::Case,
    json::Json,
    kubernetes::{BOUND_FIELD, KeyPlace, Subresource},
    object::Object,
    policy::ProtectRule,
};

pub(super) fn is_one(Case { write, .. }: Case<'_, '_>) -> bool {
    write.subresource == Subresource::Scale || write.is_binding()
}

/// What the write does to the object that it stands for.
pub(super) fn change(Case { write, facts, .. }: Case<'_, '_>) -> Option<(Path, Verb)> {
    if write.subresource != Subresource::Scale {
        return Some((Path::of(&BOUND_FIELD), Verb::Add));
    }
    let count = |scale: &Object<'_>| scale.spec("replicas").and_then(Json::read::<i64>).unwrap_or(0);
    let path = facts.catalog.get(&write.subject.resource)?.count_path(&write.subject.version)?;
    (count(&write.old) != count(&write.new)).then(|| (path.clone(), Verb::Change))
}

/// Whether the rule's selector matches the written object, or the one that it stands for. One that
/// cannot be read counts as matching, or a slow lookup would open the rule.
pub(super) fn selects(case: Case<'_, '_>, rule: &ProtectRule, labels: &[KeyPlace]) -> bool {
    let Case { write, facts, .. } = case;
    let Some(selector) = rule.selector.as_ref().filter(|_| is_one(case)) else {
        return rule.selects(&write.objects(), labels);
    };
    let subject = &write.subject;
    let scaled = facts.catalog.get(&subject.resource).filter(|_| write.subresource == Subresource::Scale);
    let key = ObjectKey {
        api_version: subject.api_version(),
        kind: scaled.map_or("Pod", |kind| &kind.name).into(),
        namespace: subject.home().into(),
        name: subject.name.to_string(),
    };
    match facts.ask(Query::Labels(key), rule.mode) {
        // A Binding's labels are copied to its Pod.
        Answer::Labels(found) => {
            selector.matches(&found)
                || (scaled.is_none() && write.new.meta("labels").is_some() && rule.selects(&[&write.new], labels))
        }
        _ => true,
    }
}
