//! Writes to `/scale`. They are never denied, and their value is never changed.
//!
//! The API server merges the Scale's entries into the parent. Returning an old `Update` entry there
//! would duplicate it, and naming an applier that did not own the count would replace all of that
//! applier's fields, so only `Apply` entries of the old Scale are ever put back.

use super::{Hold, hand_back, hand_back_is_on};
use crate::{
    facts::{Answer, ObjectKey, Query},
    fields::{FieldPath, Manager},
    guards::{Case, Check, Finding, Remedy},
    json::Json,
    kinds::Kind,
    review::{Edit, Object},
};

const COUNT: [&str; 2] = ["spec", "replicas"];

pub(super) fn judge(case: Case<'_, '_>, kind: &Kind) -> Option<Finding> {
    let Case { policy, write, facts, .. } = case;
    let settings = &policy.document.replicas;
    let field = FieldPath::of(&COUNT);
    // Zero arrives as no count at all.
    let count = |scale: &Object<'_>| scale.at(&COUNT).and_then(Json::read::<i64>).unwrap_or(0);
    let (from, to) = (count(&write.old), count(&write.new));
    let handed_back = hand_back(case, kind, to, |_| Some(field.clone()));
    let unrecorded = write.new.owners_of(&field).next().is_none() && from != to;
    if handed_back.is_none() && !unrecorded {
        return None;
    }

    // A Scale has neither the parent's annotations nor its other entries.
    let key = ObjectKey {
        api_version: write.api_version(),
        kind: kind.name.clone(),
        namespace: write.namespace.to_string(),
        name: write.name.to_string(),
    };
    let parent = match facts.ask(Query::Metadata(key)) {
        Answer::Found(parent) => Some(parent),
        _ => None,
    };
    let annotation = parent.as_ref().and_then(|parent| parent.replicas_annotation.as_deref());
    let hold = Hold::on(policy, facts, kind, (&write.namespace, &write.name), annotation);
    // The only built-in controller that scales is the HPA's, which can be ahead of our watch.
    let is_by_hpa = write.user.is_built_in() && annotation != Some("release");
    let hands_back = is_by_hpa || hand_back_is_on(policy, hold.as_ref(), annotation);
    let subject = write.subject_as(&kind.name);

    if hands_back && handed_back.is_some() {
        return handed_back;
    }

    // Such an applier does not force. If we recorded the scaler as the count's owner, a rollback to a
    // manifest that declares replicas would get a 409.
    let has_applier = parent.is_none_or(|parent| parent.appliers.iter().any(|applier| settings.hands_back_to(applier)));
    if !unrecorded || (hands_back && has_applier) {
        return None;
    }
    let name = write.field_manager.as_deref().map_or_else(|| write.user.manager_name(), String::from);
    let scaler = Manager::scaler(name, "autoscaling/v1".into());
    Some(Finding {
        check: Check::SCALER_RECORDED,
        mode: settings.mode,
        problem: format!("The API server records no owner for scaling {subject} to {to}."),
        advice: String::new(),
        remedy: Remedy::Mend {
            edits: vec![Edit::grant(&scaler, &field)],
            done: format!(
                "It is recorded as {:?}; an apply that declares another count must now force it.",
                scaler.name
            ),
        },
    })
}
