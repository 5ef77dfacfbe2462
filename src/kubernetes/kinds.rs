//! Which resources exist, what their objects are called and where they keep a replica count.

use std::{collections::BTreeMap, fmt};

use compact_str::CompactString;

use super::versions::{Conversion, Version};
use crate::fields::Path;

/// A resource as kubectl spells it: `pods`, `deployments.apps`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource {
    pub group: CompactString,
    pub plural: CompactString,
}

impl Resource {
    pub fn new(group: &str, plural: &str) -> Self {
        Self { group: group.into(), plural: plural.into() }
    }

    /// Splits `plural.group`, without checking it.
    pub fn named(name: &str) -> Self {
        let (plural, group) = name.split_once('.').unwrap_or((name, ""));
        Self::new(group, plural)
    }

    pub fn is(&self, name: &str) -> bool {
        name.split_once('.').unwrap_or((name, "")) == (&self.plural, &self.group)
    }

    /// Whether the cluster must be able to write this while any webhook is down.
    pub fn is_vital(&self) -> bool {
        NEVER_GUARDED.iter().any(|name| self.is(name))
    }

    pub fn bypasses_webhooks(&self) -> bool {
        self.group == ADMISSION_GROUP
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&qualified(&self.plural, &self.group))
    }
}

/// `name.group`, or just `name` in the core group.
pub fn qualified(name: &str, group: &str) -> String {
    if group.is_empty() { name.into() } else { format!("{name}.{group}") }
}

/// The group and version in an `apiVersion`.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

pub fn join_api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.into() } else { format!("{group}/{version}") }
}

/// One served resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    pub resource: Resource,
    pub name: String,
    /// A version that is served.
    pub version: String,
    /// All that are served, the stored one first. Empty if there is only one.
    pub versions: Vec<Version>,
    pub conversion: Conversion,
    pub namespaced: bool,
    /// Defined by a CustomResourceDefinition.
    pub custom: bool,
    /// The path of the replica count, for each version with a scale subresource.
    pub counts: BTreeMap<String, Path>,
}

impl Kind {
    /// A kind as discovery shows it, which says nothing of counts.
    pub fn discovered(resource: Resource, name: String, version: String, namespaced: bool) -> Self {
        Self {
            resource,
            name,
            version,
            versions: Vec::new(),
            conversion: Conversion::BuiltIn,
            namespaced,
            custom: false,
            counts: BTreeMap::new(),
        }
    }

    pub fn api_version(&self) -> String {
        join_api_version(&self.resource.group, &self.version)
    }

    pub fn count_path(&self, version: &str) -> Option<&Path> {
        self.counts.get(version)
    }
}

/// The well-known built-in resources, and the custom ones that were added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Catalog {
    by_resource: BTreeMap<Resource, Kind>,
}

impl Catalog {
    pub fn built_in() -> Self {
        Self::with_custom([])
    }

    pub fn with_custom(custom: impl IntoIterator<Item = Kind>) -> Self {
        let kinds = built_in_kinds().chain(custom);
        Self { by_resource: kinds.map(|kind| (kind.resource.clone(), kind)).collect() }
    }

    pub fn get(&self, resource: &Resource) -> Option<&Kind> {
        self.by_resource.get(resource)
    }

    pub fn find(&self, group: &str, kind: &str) -> Option<&Kind> {
        let from_group = self.by_resource.range(Resource::new(group, "")..);
        from_group
            .map(|(_, found)| found)
            .take_while(|found| found.resource.group == group)
            .find(|found| is_spelling_of(&found.name, kind))
    }

    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.by_resource.values()
    }

    pub fn is_custom(&self, resource: &Resource) -> bool {
        self.get(resource).is_some_and(|kind| kind.custom)
    }

    /// Without a cluster, or before its CRD is seen, a kind's group has to tell.
    pub fn is_custom_kind(&self, group: &str, kind: &str) -> bool {
        self.find(group, kind).map_or_else(|| group.contains('.') && !group.ends_with(".k8s.io"), |kind| kind.custom)
    }
}

/// A reference can have any text in these, but a group is a DNS name, and a version and a kind are DNS labels.
pub fn may_be_a_kind(api_version: &str, kind: &str) -> bool {
    let (group, version) = split_api_version(api_version);
    group.len() <= 253 && version.len() <= 63 && kind.len() <= 63
}

/// The garbage collector also accepts a kind in lower case.
pub fn is_spelling_of(kind: &str, written: &str) -> bool {
    written.eq_ignore_ascii_case(kind) && (written == kind || !written.contains(char::is_uppercase))
}

/// Being called for these would put us in the path of leader election and of every log of a failure.
const NEVER_GUARDED: [&str; 3] = ["leases.coordination.k8s.io", "events", "events.events.k8s.io"];
/// The API server calls no webhook for anything in this group, so that no webhook can lock itself in.
const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";

const SCALABLE: [&str; 4] = ["replicationcontrollers", "replicasets.apps", "deployments.apps", "statefulsets.apps"];

/// Rows of API version, namespaced kinds and cluster-scoped kinds, served by every supported
/// Kubernetes version. The core group is complete; anything else is found by discovery.
const BUILT_IN: &[(&str, &[&str], &[&str])] = &[
    (
        "v1",
        &[
            "Binding",
            "ConfigMap",
            "Endpoints",
            "Event",
            "LimitRange",
            "PersistentVolumeClaim",
            "Pod",
            "PodTemplate",
            "ReplicationController",
            "ResourceQuota",
            "Secret",
            "Service",
            "ServiceAccount",
        ],
        &["Namespace", "Node", "PersistentVolume"],
    ),
    ("admissionregistration.k8s.io/v1", &[], &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]),
    ("apiextensions.k8s.io/v1", &[], &["CustomResourceDefinition"]),
    ("apps/v1", &["ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"], &[]),
    ("autoscaling/v2", &["HorizontalPodAutoscaler"], &[]),
    ("batch/v1", &["CronJob", "Job"], &[]),
    ("certificates.k8s.io/v1", &[], &["CertificateSigningRequest"]),
    ("coordination.k8s.io/v1", &["Lease"], &[]),
    ("discovery.k8s.io/v1", &["EndpointSlice"], &[]),
    ("networking.k8s.io/v1", &["Ingress", "NetworkPolicy"], &["IngressClass"]),
    ("node.k8s.io/v1", &[], &["RuntimeClass"]),
    ("policy/v1", &["PodDisruptionBudget"], &[]),
    ("rbac.authorization.k8s.io/v1", &["Role", "RoleBinding"], &["ClusterRole", "ClusterRoleBinding"]),
    ("scheduling.k8s.io/v1", &[], &["PriorityClass"]),
    ("storage.k8s.io/v1", &[], &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment"]),
];

fn built_in_kinds() -> impl Iterator<Item = Kind> {
    BUILT_IN.iter().flat_map(|&(api_version, namespaced, cluster_scoped)| {
        let (group, version) = split_api_version(api_version);
        namespaced.iter().chain(cluster_scoped).map(move |&name| {
            let resource = Resource::new(group, &usual_plural(name));
            let count = SCALABLE.iter().any(|scalable| resource.is(scalable));
            let counts = count.then(|| (version.into(), Path::of(&["spec", "replicas"])));
            let versions =
                if resource.group == "autoscaling" { [version, "v1"].map(Version::named).into() } else { Vec::new() };
            Kind {
                resource,
                versions,
                conversion: Conversion::BuiltIn,
                name: name.into(),
                version: version.into(),
                namespaced: namespaced.contains(&name),
                custom: false,
                counts: counts.into_iter().collect(),
            }
        })
    })
}

/// The plural that Kubernetes' conventions give a kind. A CRD is free to choose another.
pub fn usual_plural(kind: &str) -> String {
    let lower = kind.to_lowercase();
    match lower.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if lower == "endpoints" => lower,
        _ if lower.ends_with(['s', 'x']) || lower.ends_with("ch") || lower.ends_with("sh") => format!("{lower}es"),
        _ => format!("{lower}s"),
    }
}
