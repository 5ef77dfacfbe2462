//! The identities of the control plane.

pub const ACCOUNT_PREFIX: &str = "system:serviceaccount:";
const KUBE_SYSTEM_ACCOUNT: &str = "system:serviceaccount:kube-system:";
pub const KUBELET_GROUP: &str = "system:nodes";

/// The controller manager without per-controller accounts, the scheduler, and the API server's own
/// controllers. Only names that no tenant can get belong here: Kubernetes reserves `system:`, while
/// a plain username or an add-on's namespace is anyone's on a cluster without that add-on.
const BUILT_IN_USERS: [&str; 3] = ["system:kube-controller-manager", "system:kube-scheduler", "system:apiserver"];

/// The accounts in `kube-system` that the controller manager runs its controllers under. Other
/// accounts there belong to add-ons, and are judged like anyone else.
const CONTROLLER_ACCOUNTS: &[&str] = &[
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

pub fn is_built_in(username: &str) -> bool {
    match username.strip_prefix(KUBE_SYSTEM_ACCOUNT) {
        Some(account) => CONTROLLER_ACCOUNTS.contains(&account),
        None => BUILT_IN_USERS.contains(&username),
    }
}

pub fn built_in_usernames() -> impl Iterator<Item = String> {
    let accounts = CONTROLLER_ACCOUNTS.iter().map(|account| format!("{KUBE_SYSTEM_ACCOUNT}{account}"));
    BUILT_IN_USERS.map(String::from).into_iter().chain(accounts)
}
