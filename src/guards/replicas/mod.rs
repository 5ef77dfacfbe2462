//! Keeps a deploy from failing on, or resetting, a count that something else scales.

mod parent;
mod scale;
pub mod stored;

use std::fmt;

use super::{Case, Check, Finding, Remedy, summarize};
use crate::{
    facts::{AtZero, Autoscaler, Facts, Metadata, Target},
    fields::{Entry, FieldPath},
    kinds::{Kind, split_api_version},
    policy::{HandBackWhen, Mode, Policy},
    review::{Edit, Object},
};

pub(super) fn judge(case: Case<'_, '_>, findings: &mut Vec<Finding>) {
    let Case { policy, write, facts, .. } = case;
    if policy.replicas_mode() == Mode::Off {
        return;
    }
    let Some(kind) = facts.catalog.get(&write.resource) else { return };
    let Some(path) = kind.count_path(&write.version) else { return };
    match &*write.subresource {
        "" => parent::judge(case, kind, path, findings),
        "scale" => findings.extend(scale::judge(case, kind)),
        _ => {}
    }
}

/// Why a workload's count is held.
#[derive(Clone, Debug)]
pub enum Hold {
    Annotation,
    Policy,
    Autoscaler(Autoscaler),
}

impl Hold {
    /// `annotation` is the workload's `fieldwarden.io/replicas`.
    pub fn on(
        policy: &Policy,
        facts: &Facts<'_>,
        kind: &Kind,
        (namespace, name): (&str, &str),
        annotation: Option<&str>,
    ) -> Option<Self> {
        let mut listed = policy.document.replicas.hold.iter();
        match annotation {
            Some("release") => None,
            Some("hold") => Some(Self::Annotation),
            _ if listed.any(|hold| hold.resources.contains(&kind.resource) && hold.namespaces.matches(namespace)) => {
                Some(Self::Policy)
            }
            _ => facts
                .autoscaler_of(&Target::new(namespace, &kind.resource.group, &kind.name, name))
                .map(Self::Autoscaler),
        }
    }

    /// Zero is only held if something will wake the workload, or the hold is explicit.
    pub fn keeps(&self, count: i64) -> bool {
        count != 0 || !matches!(self, Self::Autoscaler(autoscaler) if autoscaler.at_zero != AtZero::Wakes)
    }

    pub fn is_switched_off_by_zero(&self) -> bool {
        matches!(self, Self::Autoscaler(autoscaler) if autoscaler.at_zero == AtZero::SwitchesOff)
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Annotation => write!(f, "is annotated {}=hold", Metadata::REPLICAS_ANNOTATION),
            Self::Policy => f.write_str("is listed under replicas.hold"),
            Self::Autoscaler(autoscaler) => write!(f, "is scaled by {autoscaler}"),
        }
    }
}

/// Whether the `handBackTo` appliers of a workload keep the count when it is scaled.
pub fn hand_back_is_on(policy: &Policy, hold: Option<&Hold>, annotation: Option<&str>) -> bool {
    hold.is_some() || (policy.document.replicas.hand_back_when == HandBackWhen::Always && annotation != Some("release"))
}

/// The count's path in the API version that `entry` was written in.
pub fn count_field(kind: &Kind, entry: &Entry<'_>) -> Option<FieldPath> {
    kind.count_path(split_api_version(&entry.manager.api_version).1).map(FieldPath::of)
}

pub fn owns_count(kind: &Kind, entry: &Entry<'_>) -> bool {
    count_field(kind, entry).is_some_and(|field| entry.owns(&field))
}

/// Whether `entry` is that of a whole manifest, and not of a tool that sets a field or two. Every
/// manifest of a workload has its selector. For a kind without one, any other field has to do.
fn is_deployer(kind: &Kind, workload: &Object<'_>, entry: &Entry<'_>) -> bool {
    if workload.entries().iter().any(|any| any.reaches(&FieldPath::of(&["spec", "selector"]))) {
        return entry.reaches(&FieldPath::of(&["spec", "selector"]));
    }
    let count = kind.count_path(split_api_version(&entry.manager.api_version).1).unwrap_or_default();
    (1..count.len()).any(|depth| entry.fields_under(&FieldPath::of(&count[..depth])).any(|name| name != count[depth]))
}

/// Makes the `handBackTo` appliers that owned the count its only owners again. Only their own old
/// `Apply` entries are put back: on a Scale, any other would damage the parent's entries.
fn hand_back(
    case: Case<'_, '_>,
    kind: &Kind,
    new_count: i64,
    field_of: impl Fn(&Entry<'_>) -> Option<FieldPath>,
) -> Option<Finding> {
    let Case { policy, write, .. } = case;
    let settings = &policy.document.replicas;
    let [old_owners, owners] = [&write.old, &write.new].map(|object| -> Vec<_> {
        let claims = object.entries().iter().filter_map(|entry| Some((entry, field_of(entry)?)));
        claims.filter(|(entry, field)| entry.owns(field)).map(|(entry, field)| (&entry.manager, field)).collect()
    });
    let appliers: Vec<_> =
        old_owners.iter().filter(|(owner, _)| owner.applies_object() && settings.hands_back_to(&owner.name)).collect();
    let displaced = appliers.iter().filter(|(applier, _)| !owners.iter().any(|(owner, _)| owner.is(applier)));
    let takers = owners.iter().filter(|(owner, _)| owner.subresource == write.subresource);
    let takers = takers.filter(|(owner, _)| !appliers.iter().any(|(applier, _)| applier.is(owner)));
    let edits: Vec<Edit> = displaced
        .map(|(applier, field)| Edit::grant(applier, field))
        .chain(takers.map(|(taker, field)| Edit::revoke(taker, field)))
        .collect();
    (!appliers.is_empty() && !edits.is_empty()).then(|| Finding {
        check: Check::HANDED_BACK,
        mode: settings.mode,
        problem: format!(
            "Scaling {} to {new_count} takes its count from {}, whose next apply would then conflict.",
            write.subject_as(&kind.name),
            summarize(appliers.iter().map(|(applier, _)| applier))
        ),
        advice: String::new(),
        remedy: Remedy::Mend { edits, done: "Its ownership is handed back; there is nothing to do.".into() },
    })
}
