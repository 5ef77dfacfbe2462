//! The labels and annotations that built-in controllers copy from one object to another.
//!
//! Those controllers are never judged, so a rule on the copy also has to cover its source.

use super::{KeyKind, KeyPlace, Resource};

const TEMPLATE: &str = "spec.template";
const CRON_TEMPLATE: &str = "spec.jobTemplate.spec.template";
const CLAIM_TEMPLATES: &str = "spec.volumeClaimTemplates[*]";
/// The one source that is no template: a claim also gets the labels of its StatefulSet's selector.
const CLAIM_LABELS: &str = "spec.selector.matchLabels";
/// The source's own keys.
const OWN: &str = "";

/// With this annotation, the Deployment controller copies an old ReplicaSet's template and annotations back to its Deployment.
pub const ROLLBACK: &str = "deprecated.deployment.rollback.to";

/// Where each resource keeps the pod that it describes.
const PODS_IN: [(&str, &str); 8] = [
    ("pods", OWN),
    ("replicationcontrollers", TEMPLATE),
    ("replicasets.apps", TEMPLATE),
    ("deployments.apps", TEMPLATE),
    ("statefulsets.apps", TEMPLATE),
    ("daemonsets.apps", TEMPLATE),
    ("jobs.batch", TEMPLATE),
    ("cronjobs.batch", CRON_TEMPLATE),
];

const BOTH: &[KeyKind] = &KeyKind::IN_METADATA;
const LABELS: &[KeyKind] = &[KeyKind::Label];
const ANNOTATIONS: &[KeyKind] = &[KeyKind::Annotation];

/// What gets the copy, which keys, and the resource and template that they come from.
const COPIES: [(&str, &[KeyKind], &str, &str); 13] = [
    ("pods", BOTH, "bindings", OWN),
    ("persistentvolumeclaims", BOTH, "statefulsets.apps", CLAIM_TEMPLATES),
    ("jobs.batch", BOTH, "cronjobs.batch", "spec.jobTemplate"),
    // A Job without labels gets those of its pod template.
    ("jobs.batch", LABELS, "cronjobs.batch", CRON_TEMPLATE),
    ("replicasets.apps", LABELS, "deployments.apps", TEMPLATE),
    ("replicasets.apps", ANNOTATIONS, "deployments.apps", OWN),
    ("controllerrevisions.apps", LABELS, "statefulsets.apps", TEMPLATE),
    ("controllerrevisions.apps", ANNOTATIONS, "statefulsets.apps", OWN),
    ("controllerrevisions.apps", LABELS, "daemonsets.apps", TEMPLATE),
    ("controllerrevisions.apps", ANNOTATIONS, "daemonsets.apps", OWN),
    ("endpoints", LABELS, "services", OWN),
    ("endpointslices.discovery.k8s.io", BOTH, "endpoints", OWN),
    ("endpointslices.discovery.k8s.io", LABELS, "services", OWN),
];

/// What gets the copy, and the template in any pod's description that its keys come from.
const COPIES_FROM_PODS: [(&str, &str); 2] =
    [("pods", ""), ("persistentvolumeclaims", ".spec.volumes[*].ephemeral.volumeClaimTemplate")];

/// Like [`COPIES`], for the templates that have a `spec` too.
const TEMPLATES: [(&str, &str, &str); 2] = [
    ("persistentvolumeclaims", "statefulsets.apps", CLAIM_TEMPLATES),
    ("jobs.batch", "cronjobs.batch", "spec.jobTemplate"),
];

/// Each resource that describes a pod, with the part of that description from which a `target` is made.
fn in_pods(target: &Resource) -> impl Iterator<Item = (&'static str, String)> {
    let parts = COPIES_FROM_PODS.iter().filter(|(copy, _)| target.is(copy));
    parts.flat_map(|(_, in_pod)| PODS_IN.map(|(resource, pod)| (resource, format!("{pod}{in_pod}"))))
}

/// Every place from which a key of this kind gets onto an object of `target`, its own included.
pub fn origins(target: &Resource, kind: KeyKind) -> Vec<(Resource, KeyPlace)> {
    let source = |resource: &str, template: &str| {
        let place = if template == OWN { KeyPlace::own(kind) } else { KeyPlace::in_template(kind, template) };
        (Resource::named(resource), place)
    };
    let mut origins = vec![(target.clone(), KeyPlace::own(kind))];
    if BOTH.contains(&kind) {
        origins.extend(in_pods(target).map(|(resource, template)| source(resource, &template)));
    }
    let copies = COPIES.iter().filter(|(copy, kinds, ..)| target.is(copy) && kinds.contains(&kind));
    origins.extend(copies.map(|(.., resource, template)| source(resource, template)));
    if target.is("persistentvolumeclaims") && kind == KeyKind::Label {
        origins.push((Resource::named("statefulsets.apps"), KeyPlace::at(kind, CLAIM_LABELS)));
    }
    origins
}

/// Where the objects of `target` get their labels from, one place for each such object.
pub fn label_sources(target: &Resource) -> Vec<(Resource, KeyPlace)> {
    let mut sources = origins(target, KeyKind::Label);
    sources.retain(|(_, place)| *place != KeyPlace::at(KeyKind::Label, CLAIM_LABELS));
    sources
}

/// The labels that each object made from a template at `place` gets besides.
pub fn added_labels(place: &KeyPlace) -> Option<KeyPlace> {
    let is_of_claims = place.templates.as_ref().is_some_and(|templates| templates.to_string() == CLAIM_TEMPLATES);
    is_of_claims.then(|| KeyPlace::at(KeyKind::Label, CLAIM_LABELS))
}

/// The templates from which built-in controllers make objects of `target`, each with the resource that holds it.
pub fn templates_of(target: &Resource) -> Vec<(Resource, String)> {
    let whole = TEMPLATES.iter().filter(|(copy, ..)| target.is(copy));
    let templates = in_pods(target).chain(whole.map(|&(_, resource, template)| (resource, template.into())));
    let named = templates.filter(|(_, template)| template != OWN);
    named.map(|(resource, template)| (Resource::named(resource), template.trim_start_matches('.').into())).collect()
}

/// Whether `resource` makes pods from a template.
pub fn has_pod_template(resource: &Resource) -> bool {
    PODS_IN.iter().any(|(name, template)| resource.is(name) && *template != OWN)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::Catalog;

    #[test]
    fn every_row_names_built_in_resources_and_a_path_that_parses() {
        let catalog = Catalog::built_in();
        for target in COPIES.map(|row| row.0).into_iter().chain(COPIES_FROM_PODS.map(|row| row.0)).map(Resource::named)
        {
            let sources = KeyKind::ALL.into_iter().flat_map(|kind| origins(&target, kind));
            assert!(sources.into_iter().all(|(resource, _)| catalog.get(&resource).is_some()), "{target}");
        }
    }
}
