//! Whether the replicas guard holds a workload's count, and why. A `hold` rule leaves such a count to it.

use std::fmt;

use crate::{
    facts::{AtZero, Autoscaler, Facts, Metadata, Target},
    kubernetes::Kind,
    object::{Object, Subject},
    policy::{HandBackWhen, Mode, Policy},
};

/// Why a workload's count is held.
#[derive(Clone, Debug, PartialEq)]
pub enum CountHold {
    Annotation,
    Policy,
    Autoscaler(Autoscaler),
}

impl CountHold {
    /// `annotation` is the workload's `fieldwarden.io/replicas`.
    pub(super) fn on(
        policy: &Policy,
        facts: &Facts<'_>,
        kind: &Kind,
        workload: &Subject<'_>,
        annotation: Option<&str>,
    ) -> Option<Self> {
        match annotation {
            Some("release") => None,
            Some("hold") => Some(Self::Annotation),
            _ if policy.replicas.holds(&kind.resource, &workload.namespace) => Some(Self::Policy),
            _ => facts.autoscaler_of(&target(kind, workload)).map(Self::Autoscaler),
        }
    }

    /// The same for a whole workload, and only if deploys really leave its count alone.
    pub fn enforced_on(
        policy: &Policy,
        facts: &Facts<'_>,
        workload: &Subject<'_>,
        object: &Object<'_>,
    ) -> Option<Self> {
        if policy.replicas.mode != Mode::Enforce {
            return None;
        }
        let annotation = object.annotation(Metadata::REPLICAS_ANNOTATION);
        Self::on(policy, facts, facts.catalog.get(&workload.resource)?, workload, annotation.as_deref())
    }

    /// Zero is only held if something will wake the workload, or the hold is explicit.
    pub fn keeps(&self, count: i64) -> bool {
        count != 0 || !matches!(self, Self::Autoscaler(autoscaler) if autoscaler.at_zero != AtZero::Wakes)
    }

    pub(super) fn is_switched_off_by_zero(&self) -> bool {
        matches!(self, Self::Autoscaler(autoscaler) if autoscaler.at_zero == AtZero::SwitchesOff)
    }
}

impl fmt::Display for CountHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Annotation => write!(f, "is annotated {}=hold", Metadata::REPLICAS_ANNOTATION),
            Self::Policy => f.write_str("is listed under replicas.hold"),
            Self::Autoscaler(autoscaler) => write!(f, "is scaled by {autoscaler}"),
        }
    }
}

pub(super) fn target(kind: &Kind, workload: &Subject<'_>) -> Target {
    Target::new(&workload.namespace, &kind.resource.group, &kind.name, &workload.name)
}

/// Whether the `handBackTo` appliers of a workload keep the count when it is scaled.
pub(super) fn hands_back(policy: &Policy, hold: Option<&CountHold>, annotation: Option<&str>) -> bool {
    hold.is_some() || (policy.replicas.hand_back_when == HandBackWhen::Always && annotation != Some("release"))
}
