//! Keys that no writer is to blame for.

use super::{KeyKind, Resource, managers};
use crate::{
    fields::{Path, Step},
    glob::Pattern,
};

/// Keys that the API server, kubectl or fieldwarden puts on an object, which never count against the writer.
struct Row {
    /// Empty for every resource.
    resources: &'static [&'static str],
    kind: KeyKind,
    keys: &'static [&'static str],
    on_create_only: bool,
    /// Set after the mutating webhooks, which can therefore still judge what the writer sent.
    late: bool,
}

const SERVER_SET: &[Row] = &[
    Row {
        resources: &["namespaces"],
        kind: KeyKind::Label,
        keys: &["kubernetes.io/metadata.name"],
        on_create_only: false,
        late: false,
    },
    Row {
        resources: &["jobs.batch"],
        kind: KeyKind::Label,
        keys: &["job-name", "controller-uid", "batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid"],
        on_create_only: true,
        late: true,
    },
    Row {
        resources: &["pods", "bindings"],
        kind: KeyKind::Label,
        keys: &["topology.kubernetes.io/zone", "topology.kubernetes.io/region"],
        on_create_only: true,
        late: false,
    },
    Row {
        resources: &["pods"],
        kind: KeyKind::Annotation,
        keys: &["kubernetes.io/limit-ranger"],
        on_create_only: true,
        late: false,
    },
    Row {
        resources: &["pods"],
        kind: KeyKind::Annotation,
        keys: &["container.apparmor.security.beta.kubernetes.io/*"],
        on_create_only: true,
        late: true,
    },
    Row {
        resources: &["daemonsets.apps"],
        kind: KeyKind::Annotation,
        keys: &["deprecated.daemonset.template.generation"],
        on_create_only: false,
        late: false,
    },
    Row {
        resources: &[],
        kind: KeyKind::Annotation,
        keys: &[managers::LAST_APPLIED, managers::HELD_FIELDS],
        on_create_only: false,
        late: false,
    },
    Row {
        resources: &["nodes"],
        kind: KeyKind::Taint,
        keys: &["node.kubernetes.io/not-ready"],
        on_create_only: true,
        late: false,
    },
];

/// Whether `path` is metadata other than finalizers and references: keys, or what the API server keeps.
pub fn is_key_or_bookkeeping(path: &Path) -> bool {
    let mut names = path.steps().iter().map(Step::name);
    names.next() == Some(Some("metadata")) && !matches!(names.next(), Some(Some("finalizers" | "ownerReferences")))
}

/// Whether `path` is in the status, or is metadata that no manifest decides.
pub fn is_never_deployed(path: &Path) -> bool {
    match KeyKind::of(path) {
        Some(kind) => [managers::LAST_APPLIED, managers::HELD_FIELDS].contains(&kind.key_in(path)),
        None => is_key_or_bookkeeping(path) || path.steps().first().and_then(Step::name) == Some("status"),
    }
}

/// When an object is looked at, which decides what the API server has added to it.
#[derive(Clone, Copy)]
pub struct Moment {
    pub is_create: bool,
    /// At the mutating webhooks, and not at the validating ones.
    pub is_early: bool,
}

impl Moment {
    pub const STORED: Self = Self { is_create: false, is_early: true };
}

pub fn patterns(resource: &Resource, kind: KeyKind, moment: Moment) -> impl Iterator<Item = Pattern> {
    let applies = move |row: &&Row| {
        row.kind == kind
            && (row.resources.is_empty() || row.resources.iter().any(|name| resource.is(name)))
            && (moment.is_create || !row.on_create_only)
            && !(row.late && moment.is_early)
    };
    SERVER_SET.iter().filter(applies).flat_map(|row| row.keys).map(|key| Pattern::new(key))
}
