//! The field manager names that well-known writers use.

/// Deploy tools that apply without force, so that a count which a scaler owns gives them a 409.
pub const APPLY_UNFORCED: [&str; 4] = [HELM, KUBECTL, "fleetagent", "pulumi-kubernetes*"];
/// Deploy tools that force every apply.
pub const APPLY_FORCED: [&str; 3] = ["argocd-*", "helm-controller", "kustomize-controller"];
/// Deploy tools that update, which never conflicts.
pub const UPDATE: [&str; 4] = [CLIENT_SIDE_APPLY, REPLACE, "terraform-provider-helm*", "pulumi-resource-kubernetes"];

/// All three kinds, each of which names itself in every write.
pub fn deploy_tools() -> impl Iterator<Item = &'static str> {
    APPLY_UNFORCED.into_iter().chain(APPLY_FORCED).chain(UPDATE)
}

/// What makes a resource of Terraform's Kubernetes provider leave the count alone. The provider compares
/// what it sent with what was stored, so holding the count would give it an error or a lasting diff.
pub fn terraform_setting(manager: &str) -> Option<&'static str> {
    match manager {
        "Terraform" => Some(r#""spec.replicas" in computed_fields"#),
        "HashiCorp" => Some("spec[0].replicas in ignore_changes"),
        _ => None,
    }
}

/// A person at a terminal, who may change a count.
pub const HAND_EDITS: [&str; 3] = ["kubectl-edit", "kubectl-patch", "kubectl-set"];

/// The same for any field. Most of kubectl's commands go by `kubectl-<verb>`, and a web console by its browser.
pub const BY_HAND: [&str; 6] = ["kubectl", "kubectl-*", "oc", "k9s", "dashboard", "Mozilla"];
/// Ways to make a whole object other than with a deploy tool, and the entry for one that had none.
pub const MAKERS: [&str; 5] =
    ["kubectl-create", "kubectl-run", "kubectl-expose", "kubectl-autoscale", BEFORE_FIRST_APPLY];

pub const HELM: &str = "helm";
/// What Helm adds to each object as it deploys, and `helm template` leaves out.
pub const HELM_LABEL: &str = "app.kubernetes.io/managed-by";
pub const HELM_ANNOTATIONS: [&str; 2] = ["meta.helm.sh/release-name", "meta.helm.sh/release-namespace"];
pub const HELM_HOOK: &str = "helm.sh/hook";

pub const CLIENT_SIDE_APPLY: &str = "kubectl-client-side-apply";
pub const REPLACE: &str = "kubectl-replace";
/// The annotation in which `kubectl apply` keeps the manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The annotation that `kubectl rollout restart` puts on a pod template. Removing it rolls the pods again.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// Annotations that change hands in the normal course of deploys and of leader election.
pub const BOOKKEEPING: [&str; 4] = [
    LAST_APPLIED,
    "control-plane.alpha.kubernetes.io/leader",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
];
/// The annotation in which a `hold` rule keeps its record.
pub const HELD_FIELDS: &str = "fieldwarden.io/held-fields";

/// `kubectl apply --server-side` names itself so. It is also what `kubectl rollout undo` is called for naming nothing.
pub const KUBECTL: &str = "kubectl";
pub const ANNOTATE: &str = "kubectl-annotate";
/// The manager of `fieldwarden repair`.
pub const REPAIR: &str = "fieldwarden-repair";
/// The manager of every built-in controller.
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";
pub const KEDA: &str = "keda";
/// ServiceAccounts of scalers that name no manager, each with the name that its User-Agent gives it.
pub const SCALER_ACCOUNTS: [(&str, &str); 1] = [("keda-operator", KEDA)];
/// The names under which the control plane, which is never judged, owns the keys that it sets or copies.
pub const CONTROL_PLANE: [&str; 4] = [CONTROLLER_MANAGER, "kube-scheduler", "kube-apiserver", "k3s"];

/// The entry that the API server makes up for an object that had none.
pub const BEFORE_FIRST_APPLY: &str = "before-first-apply";
/// The entry into which it folds the oldest `Update` entries, once there are [`MAX_UPDATE_ENTRIES`].
pub const ANCIENT_CHANGES: &str = "ancient-changes";
pub const MAX_UPDATE_ENTRIES: usize = 10;
/// The longest name that it accepts, in bytes.
pub const MAX_NAME_LENGTH: usize = 128;
