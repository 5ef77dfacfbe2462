//! Who the API server says is writing.

use std::borrow::Cow;

use crate::{
    json::{Json, text_of},
    policy::Writer,
};

pub const KUBE_SYSTEM_ACCOUNT: &str = "system:serviceaccount:kube-system:";
/// The field manager of every built-in controller.
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";
pub const KUBELET_GROUP: &str = "system:nodes";

/// The controller manager without per-controller accounts, the scheduler, and the API server's own
/// controllers. Only names that no tenant can get belong here: Kubernetes reserves `system:`, while
/// a plain username or an add-on's namespace is anyone's on a cluster without that add-on.
pub const BUILT_IN_USERS: [&str; 3] = ["system:kube-controller-manager", "system:kube-scheduler", "system:apiserver"];

/// The accounts in `kube-system` that the controller manager runs its controllers under. Other
/// accounts there belong to add-ons, and are judged like anyone else.
pub const CONTROLLER_ACCOUNTS: &[&str] = &[
    "attachdetach-controller",
    "bootstrap-signer",
    "certificate-controller",
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "device-taint-eviction-controller",
    "disruption-controller",
    "endpoint-controller",
    "endpointslice-controller",
    "endpointslicemirroring-controller",
    "ephemeral-volume-controller",
    "expand-controller",
    "generic-garbage-collector",
    "horizontal-pod-autoscaler",
    "job-controller",
    "kube-apiserver-serving-clustertrustbundle-publisher",
    "legacy-service-account-token-cleaner",
    "namespace-controller",
    "node-controller",
    "persistent-volume-binder",
    "pod-garbage-collector",
    "podcertificaterequestcleaner",
    "pv-protection-controller",
    "pvc-protection-controller",
    "replicaset-controller",
    "replication-controller",
    "resource-claim-controller",
    "resourcequota-controller",
    "root-ca-cert-publisher",
    "route-controller",
    "selinux-warning-controller",
    "service-account-controller",
    "service-cidrs-controller",
    "service-controller",
    "statefulset-controller",
    "storage-version-garbage-collector",
    "storage-version-migrator-controller",
    "token-cleaner",
    "ttl-after-finished-controller",
    "ttl-controller",
    "validatingadmissionpolicy-status-controller",
    "volumeattributesclass-protection-controller",
];

/// An authenticated identity.
#[derive(Debug, Default)]
pub struct User<'a> {
    pub username: Cow<'a, str>,
    groups: Vec<Cow<'a, str>>,
}

impl Writer for User<'_> {
    fn username(&self) -> &str {
        &self.username
    }

    fn groups(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().map(AsRef::as_ref)
    }
}

impl<'a> User<'a> {
    pub fn read(user_info: Json<'a>) -> Self {
        let groups = user_info.get("groups").map(Json::items).unwrap_or_default();
        Self {
            username: text_of(user_info.get("username")),
            groups: groups.into_iter().filter_map(Json::text).collect(),
        }
    }

    pub fn is_built_in(&self) -> bool {
        match self.username.strip_prefix(KUBE_SYSTEM_ACCOUNT) {
            Some(account) => CONTROLLER_ACCOUNTS.contains(&account),
            None => BUILT_IN_USERS.contains(&self.username.as_ref()),
        }
    }

    pub fn is_kubelet_of(&self, node: &str) -> bool {
        self.username.strip_prefix("system:node:") == Some(node) && self.groups().any(|group| group == KUBELET_GROUP)
    }

    /// A field manager name for a writer that sent none.
    pub fn manager_name(&self) -> String {
        // The API server's limit on a manager name.
        const MAX_BYTES: usize = 128;
        if self.is_built_in() {
            return CONTROLLER_MANAGER.into();
        }
        let account = self.username.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        let name = account.map_or(self.username.as_ref(), |(_, name)| name);
        // It also refuses what Go calls unprintable, which no letter or digit is.
        let mut name = name.replace(|c: char| !c.is_alphanumeric() && !c.is_ascii_graphic(), "-");
        name.truncate(name.floor_char_boundary(MAX_BYTES));
        if name.is_empty() { "unknown".into() } else { name }
    }
}
