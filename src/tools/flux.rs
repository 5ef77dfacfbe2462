//! Both of Flux's controllers force, and find drift by a dry run, so a held value shows none.

use super::{Role, Tool, Update};
use crate::{kubernetes::KeyKind, object::Object};

const KUSTOMIZATION: &str = "kustomize.toolkit.fluxcd.io/name";
const HELM_RELEASE: &str = "helm.toolkit.fluxcd.io/name";

pub(super) const TOOL: Tool = Tool {
    managers: &[
        ("helm-controller", Role::AppliesForced(Update::Correction)),
        ("kustomize-controller", Role::AppliesForced(Update::Patch)),
    ],
    adds: &[
        (KeyKind::Label, KUSTOMIZATION),
        (KeyKind::Label, "kustomize.toolkit.fluxcd.io/namespace"),
        (KeyKind::Label, HELM_RELEASE),
        (KeyKind::Label, "helm.toolkit.fluxcd.io/namespace"),
    ],
    release,
    takes_over: &[
        ("kustomize-controller", "kubectl"),
        ("kustomize-controller", "before-first-apply"),
        ("kustomize-controller", "kustomize-controller"),
    ],
    runs_charts: &["helm-controller"],
    ..Tool::PLAIN
};

/// Whether kustomize-controller is told to take no entries over on this object.
pub fn only_merges(object: &Object<'_>) -> bool {
    const KEY: &str = "kustomize.toolkit.fluxcd.io/ssa";
    let values = [object.annotation(KEY).map(String::from), object.labels().remove(KEY)];
    values.into_iter().flatten().any(|value| value.eq_ignore_ascii_case("merge"))
}

fn release(object: &Object<'_>) -> Option<String> {
    let labels = object.labels();
    let named = |(label, kind): (&str, &str)| Some(format!("the {kind} {}", labels.get(label)?));
    [(KUSTOMIZATION, "Kustomization"), (HELM_RELEASE, "HelmRelease")].into_iter().find_map(named)
}
