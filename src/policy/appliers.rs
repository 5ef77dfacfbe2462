//! Which managers are deploy tools, and which of them get the count's ownership back after a scale.

use std::sync::LazyLock;

use super::{Pattern, Patterns, format::Replicas};
use crate::json::quote;

/// Deploy tools that apply without force, so that a count which a scaler owns gives them a 409.
const UNFORCED: [&str; 4] = ["helm", "kubectl", "fleetagent", "pulumi-kubernetes*"];
/// Deploy tools that force every apply.
const FORCING: [&str; 3] = ["argocd-*", "helm-controller", "kustomize-controller"];
/// Deploy tools that update, which never conflicts.
const UPDATING: [&str; 4] =
    ["kubectl-client-side-apply", "kubectl-replace", "terraform-provider-helm*", "pulumi-resource-kubernetes"];

pub(super) fn default_appliers() -> Patterns {
    Patterns::of(UNFORCED.into_iter().chain(FORCING).chain(UPDATING))
}

pub fn is_known_to_force(manager: &str) -> bool {
    static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns::of(FORCING));
    PATTERNS.matches(manager)
}

impl Replicas {
    pub fn all_appliers(&self) -> impl Iterator<Item = &Pattern> {
        self.appliers.iter().chain(self.extra_appliers.iter())
    }

    pub fn is_applier(&self, manager: &str) -> bool {
        self.all_appliers().any(|pattern| pattern.matches(manager))
    }

    pub fn hands_back_to(&self, manager: &str) -> bool {
        self.hand_back_lists().iter().any(|lists| lists.iter().all(|list| list.matches(manager)))
    }

    /// A manager is handed back to if it is in both lists of one pair. The guard and the condition
    /// that fails closed both read this, so that they cannot disagree.
    pub fn hand_back_lists(&self) -> Vec<[&Patterns; 2]> {
        static BY_DEFAULT: LazyLock<Patterns> = LazyLock::new(|| Patterns::of(UNFORCED));
        match &self.hand_back_to {
            Some(listed) => vec![[listed, listed]],
            None => vec![[&BY_DEFAULT, &self.appliers], [&self.extra_appliers, &self.extra_appliers]],
        }
    }

    /// The policy lines that make `manager` an applier that is handed back to, and drop nobody.
    pub fn lines_to_add(&self, manager: &str) -> String {
        let line = |field: &str, listed: &Patterns| {
            let names: Vec<String> = listed.iter().map(Pattern::as_str).chain([manager]).map(quote).collect();
            format!("`{field}: [{}]`", names.join(", "))
        };
        let extra = line("extraAppliers", &self.extra_appliers);
        match &self.hand_back_to {
            None => extra,
            Some(listed) if self.is_applier(manager) => line("handBackTo", listed),
            Some(listed) => format!("{extra} and {}", line("handBackTo", listed)),
        }
    }
}
