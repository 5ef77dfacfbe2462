//! Whether fieldwarden is installed in a cluster, and what it is called for.

use std::{collections::BTreeSet, fmt};

use super::Applications;
use crate::{
    NAME,
    kubernetes::Resource,
    object::Subject,
    policy::{Mode, Policy},
};

pub struct Installation {
    /// Whether the webhook configuration exists. Unknown to someone who may not read it.
    pub is_registered: Option<bool>,
    /// Whether the policy ConfigMap exists, which it still does after the off switch.
    pub has_policy_map: bool,
    pub namespace: String,
    /// Namespaces for which the webhook is never called.
    pub excluded: Vec<String>,
    /// The resources whose counts the webhook is called for.
    pub counted: BTreeSet<Resource>,
    /// Those for which it fails closed, which shows that the server that registered them enforces.
    pub failing_closed: BTreeSet<Resource>,
    /// The same two for held fields.
    pub holding: BTreeSet<Resource>,
    pub holding_closed: BTreeSet<Resource>,
    /// The cluster's policy, where a command was told to use another.
    pub running_policy: Option<Policy>,
    /// Nothing where drift is not looked for.
    pub applications: Option<Applications>,
}

impl Default for Installation {
    /// As the shipped manifests make it.
    fn default() -> Self {
        Self {
            is_registered: None,
            has_policy_map: false,
            namespace: NAME.into(),
            excluded: vec!["kube-system".into(), NAME.into()],
            counted: BTreeSet::new(),
            failing_closed: BTreeSet::new(),
            holding: BTreeSet::new(),
            holding_closed: BTreeSet::new(),
            running_policy: None,
            applications: None,
        }
    }
}

/// Why the webhook would not hold a count or a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unguarded {
    NotInstalled,
    Namespace,
    Mode,
    NotRegistered,
}

impl fmt::Display for Unguarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotInstalled => "fieldwarden is not installed",
            Self::Namespace => "this namespace is not guarded",
            Self::Mode => "the policy's mode is not enforce",
            Self::NotRegistered => "no fieldwarden server has registered to enforce for this kind",
        })
    }
}

impl Installation {
    pub fn excludes(&self, namespace: &str) -> bool {
        self.excluded.iter().any(|excluded| excluded == namespace)
    }

    /// Other exclusions may be recent, and so hide counts that were handed back before.
    pub fn always_excludes(&self, namespace: &str) -> bool {
        self.excludes(namespace) && (namespace == "kube-system" || namespace == self.namespace)
    }

    /// `given`, and the cluster's policy if that is another.
    pub fn policies<'p>(&'p self, given: &'p Policy) -> impl Iterator<Item = &'p Policy> {
        std::iter::once(given).chain(&self.running_policy)
    }

    /// Why no guard at all gets the writes in `namespace`.
    pub fn why_nothing_is_guarded(&self, policy: &Policy, namespace: &str) -> Option<Unguarded> {
        if self.is_registered == Some(false) {
            return Some(Unguarded::NotInstalled);
        }
        let is_exempt = self.policies(policy).any(|policy| policy.exempts_namespace(namespace));
        (is_exempt || self.excludes(namespace)).then_some(Unguarded::Namespace)
    }

    pub fn why_counts_are_unguarded(&self, policy: &Policy, workload: &Subject<'_>) -> Option<Unguarded> {
        let Subject { resource, namespace, .. } = workload;
        if let Some(cause) = self.why_nothing_is_guarded(policy, namespace) {
            Some(cause)
        } else if self.policies(policy).any(|policy| policy.replicas.mode != Mode::Enforce) {
            Some(Unguarded::Mode)
        } else {
            let fails_closed = self.running_policy.as_ref().unwrap_or(policy).replicas.fails_closed;
            let registered = if fails_closed { &self.failing_closed } else { &self.counted };
            (self.is_registered == Some(true) && !registered.contains(resource)).then_some(Unguarded::NotRegistered)
        }
    }
}
