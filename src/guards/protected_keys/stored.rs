//! Protected keys of a stored object that the wrong manager owns.

use std::cmp::Reverse;

use super::{map_field, own_rules};
use crate::{
    guards::{Case, Check, Finding, Remedy},
    policy::KeyKind,
    review::{CONTROLLER_MANAGER, Edit},
};

/// The names under which built-in controllers, which are never judged, own the keys that they copy.
const BUILT_IN_MANAGERS: [&str; 4] = [CONTROLLER_MANAGER, "kube-scheduler", "kube-apiserver", "k3s"];

pub(in crate::guards) fn inspect(case: Case<'_, '_>, findings: &mut Vec<Finding>) {
    let write = case.write;
    if case.policy.sites(&write.resource).is_empty() {
        return;
    }
    for entry in write.new.entries().iter().filter(|entry| !BUILT_IN_MANAGERS.contains(&entry.manager.name.as_ref())) {
        for kind in [KeyKind::Label, KeyKind::Annotation] {
            let map = map_field(kind);
            for key in entry.keys_under(&map) {
                let manager = &entry.manager;
                let broken =
                    own_rules(case, kind, &key).into_iter().filter(|rule| rule.rules_out_manager(&manager.name));
                // The strongest mode decides whether `repair` acts.
                let Some(rule) = broken.min_by_key(|rule| Reverse(rule.mode)) else { continue };
                findings.push(Finding {
                    check: Check::WRONG_OWNER,
                    mode: rule.mode,
                    problem: format!(
                        "Manager {:?} owns the {} {key:?} of {}, against rule {:?}.",
                        manager.name,
                        kind.noun(),
                        write.subject(),
                        rule.name
                    ),
                    advice: "Check its value, and run fieldwarden repair.".into(),
                    remedy: Remedy::Mend {
                        edits: vec![Edit::revoke(manager, &map.field(&key))],
                        done: "The claim is dropped; the value stays.".into(),
                    },
                });
            }
        }
    }
}
