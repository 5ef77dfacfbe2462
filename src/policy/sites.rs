//! Where a protected key can be written.
//!
//! Built-in controllers copy keys from one object to another and are never judged, so a rule on
//! the copy also has to cover every place that it is copied from.

use std::collections::BTreeMap;

use super::{Document, Mode, Patterns, ProtectRule, pattern::PatternIndex};
use crate::kinds::Resource;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum KeyKind {
    Label,
    Annotation,
    Taint,
}

impl KeyKind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Label => "label",
            Self::Annotation => "annotation",
            Self::Taint => "taint",
        }
    }
}

impl ProtectRule {
    pub fn patterns(&self, kind: KeyKind) -> &Patterns {
        match kind {
            KeyKind::Label => &self.labels,
            KeyKind::Annotation => &self.annotations,
            KeyKind::Taint => &self.taints,
        }
    }
}

/// A map of labels or annotations in an object, or its list of taints.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub kind: KeyKind,
    /// The list whose items each hold such a map, or empty if the object itself does.
    pub list: Vec<&'static str>,
    /// From the object's root, or from an item of `list`.
    pub path: Vec<&'static str>,
}

impl Place {
    /// The object's own labels, annotations or taints.
    pub fn own(kind: KeyKind) -> Self {
        Self::new(kind, &[], &[])
    }

    /// The keys in the metadata under `holder`.
    fn new(kind: KeyKind, list: &[&'static str], holder: &[&'static str]) -> Self {
        let tail = match kind {
            KeyKind::Label => ["metadata", "labels"],
            KeyKind::Annotation => ["metadata", "annotations"],
            KeyKind::Taint => ["spec", "taints"],
        };
        Self { kind, list: list.into(), path: [holder, &tail].concat() }
    }

    pub fn is_own_metadata(&self) -> bool {
        self.list.is_empty() && self.path.first() == Some(&"metadata")
    }
}

/// A place in one resource's objects, and the rules that cover it.
#[derive(Debug)]
pub struct Site {
    pub place: Place,
    /// Positions in the policy's `protect` list.
    pub rules: Vec<usize>,
    index: PatternIndex,
}

impl Site {
    /// The positions of the rules that protect `key` here, in any namespace.
    pub fn rules_for(&self, key: &str) -> Vec<usize> {
        self.index.matching(key)
    }
}

pub(super) fn compile(document: &Document) -> BTreeMap<Resource, Vec<Site>> {
    let mut all: BTreeMap<Resource, Vec<Site>> = BTreeMap::new();
    let active = document.protect.iter().enumerate().filter(|(_, rule)| rule.mode.min(document.mode) != Mode::Off);
    for (position, rule) in active {
        let kinds = [KeyKind::Label, KeyKind::Annotation, KeyKind::Taint]
            .into_iter()
            .filter(|&kind| !rule.patterns(kind).is_empty());
        for (resource, place) in
            kinds.flat_map(|kind| rule.resources.iter().flat_map(move |resource| origins(resource, kind)))
        {
            let sites = all.entry(resource).or_default();
            let at = sites.iter().position(|site| site.place == place).unwrap_or_else(|| {
                sites.push(Site { place, rules: Vec::new(), index: PatternIndex::default() });
                sites.len() - 1
            });
            let site = &mut sites[at];
            if site.rules.last() != Some(&position) {
                site.rules.push(position);
                rule.patterns(site.place.kind).iter().for_each(|pattern| site.index.insert(pattern, position));
            }
        }
    }
    all
}

const TEMPLATE: &[&str] = &["spec", "template"];
const CRON_TEMPLATE: &[&str] = &["spec", "jobTemplate", "spec", "template"];

/// Where each resource keeps the pod that it describes.
const PODS_IN: [(&str, &[&str]); 8] = [
    ("pods", &[]),
    ("replicationcontrollers", TEMPLATE),
    ("replicasets.apps", TEMPLATE),
    ("deployments.apps", TEMPLATE),
    ("statefulsets.apps", TEMPLATE),
    ("daemonsets.apps", TEMPLATE),
    ("jobs.batch", TEMPLATE),
    ("cronjobs.batch", CRON_TEMPLATE),
];

/// Every place from which a key of this kind gets onto an object of `target`.
fn origins(target: &Resource, kind: KeyKind) -> Vec<(Resource, Place)> {
    if kind == KeyKind::Taint {
        return vec![(target.clone(), Place::own(kind))];
    }
    let is_label = kind == KeyKind::Label;
    let at = |resource: &str, holder: &[&'static str]| (Resource::named(resource), Place::new(kind, &[], holder));
    let in_each =
        |resource: &str, list: &[&'static str], holder| (Resource::named(resource), Place::new(kind, list, holder));
    // A ReplicaSet or ControllerRevision gets its parent's template labels, and its own annotations.
    let from_parent = |parent| at(parent, if is_label { TEMPLATE } else { &[] });

    let mut origins = vec![(target.clone(), Place::own(kind))];
    match target.to_string().as_str() {
        "pods" => {
            origins.extend(PODS_IN.map(|(resource, pod)| at(resource, pod)));
            origins.push(at("bindings", &[]));
        }
        "persistentvolumeclaims" => {
            origins.push(in_each("statefulsets.apps", &["spec", "volumeClaimTemplates"], &[]));
            origins.extend(PODS_IN.map(|(resource, pod)| {
                in_each(resource, &[pod, &["spec", "volumes"]].concat(), &["ephemeral", "volumeClaimTemplate"])
            }));
            let selector = Place { kind, list: Vec::new(), path: vec!["spec", "selector", "matchLabels"] };
            origins.extend(is_label.then(|| (Resource::named("statefulsets.apps"), selector)));
        }
        "jobs.batch" => {
            origins.push(at("cronjobs.batch", &["spec", "jobTemplate"]));
            // A Job without labels gets those of its pod template.
            origins.extend(is_label.then(|| at("cronjobs.batch", CRON_TEMPLATE)));
        }
        "replicasets.apps" => origins.push(from_parent("deployments.apps")),
        "controllerrevisions.apps" => origins.extend(["statefulsets.apps", "daemonsets.apps"].map(from_parent)),
        "endpoints" => origins.extend(is_label.then(|| at("services", &[]))),
        "endpointslices.discovery.k8s.io" => {
            origins.push(at("endpoints", &[]));
            origins.extend(is_label.then(|| at("services", &[])));
        }
        _ => {}
    }
    origins
}
