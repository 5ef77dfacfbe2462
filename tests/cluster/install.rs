//! What the manifests install, and what the server makes of them.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    planes::{exclusive, shared},
    support::{Install, Object, Tool, objects, run, wait_until},
};

#[test]
fn the_account_may_write_only_its_secret_its_webhooks_and_events() {
    let plane = &shared().plane;
    let allows = |verb: &str, resource: &str, namespace: &str, name: &str| {
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let attributes =
            json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"}).with(
            "/spec",
            json!({"user": "system:serviceaccount:fieldwarden:fieldwarden", "resourceAttributes": attributes}),
        );
        plane.admin.create(&review).ok()["status"]["allowed"] == true
    };
    let resources = plane.kubectl("api-resources -o name").ok().stdout;
    let mut writable = Vec::new();
    for resource in resources.lines() {
        for name in ["", "fieldwarden", "fieldwarden-tls"] {
            let verbs = ["create", "update", "patch", "delete"]
                .into_iter()
                .filter(|verb| allows(verb, resource, "fieldwarden", name));
            writable.extend(verbs.map(|verb| format!("{verb} {} {name}", resource.split('.').next().unwrap())));
        }
    }
    writable.retain(|permission| !permission.starts_with("create events"));
    assert_eq!(
        writable,
        [
            "create secrets fieldwarden-tls",
            "patch secrets fieldwarden-tls",
            "patch mutatingwebhookconfigurations fieldwarden",
            "patch validatingwebhookconfigurations fieldwarden",
        ]
    );
    assert!(!allows("patch", "secrets", "default", "fieldwarden-tls"));
}

#[test]
fn the_account_can_neither_read_nor_create_other_secrets() {
    let plane = &shared().plane;
    plane.admin.in_namespace("fieldwarden").apply(&objects::secret("other")).ok();
    let kubeconfig = plane.kubeconfig_of_account("fieldwarden", "fieldwarden");
    let kubectl = |arguments: &str| {
        run(plane.command(&Tool::Kubectl.path()).env("KUBECONFIG", &kubeconfig).args(arguments.split(' ')), "")
    };

    kubectl("get secret fieldwarden-tls -n fieldwarden").ok();
    kubectl("get secret other -n fieldwarden").fails_with("cannot get resource");
    kubectl("get secrets -n fieldwarden").fails_with("cannot list resource");
    kubectl("get secrets -A").fails_with("cannot list resource");
    kubectl("create secret generic new -n fieldwarden").fails_with("cannot create resource");
}

#[test]
fn the_registration_is_narrow_and_fails_open_but_for_enforced_keys_and_handed_back_counts() {
    let plane = &shared().plane;
    let secret = plane.admin.in_namespace("fieldwarden").get(&objects::secret("fieldwarden-tls"));
    assert!(STANDARD.decode(secret.text("/data/ca.crt")).unwrap().starts_with(b"-----BEGIN CERTIFICATE-----"));

    for name in [
        "replicas",
        "references",
        "keys",
        "handed-back",
        "held-fields",
        "handed-back-fields",
        "enforced-keys",
        "fail-open-keys",
    ] {
        let entry = Install(plane).entry(name);
        assert_eq!(entry["clientConfig"]["caBundle"], secret["data"]["ca.crt"]);
        let expected = match name {
            "handed-back" | "handed-back-fields" => json!(["Fail", 5]),
            "enforced-keys" => json!(["Fail", 3]),
            _ => json!(["Ignore", 1]),
        };
        assert_eq!(json!([entry["failurePolicy"], entry["timeoutSeconds"]]), expected);
        assert_eq!(entry["namespaceSelector"]["matchExpressions"][0]["values"], json!(["kube-system", "fieldwarden"]));
        let rules = entry["rules"].as_array().cloned().unwrap_or_default();
        assert_eq!(rules.is_empty(), name == "fail-open-keys" || name.ends_with("-fields"));
        for rule in rules {
            let named = json!([rule["operations"], rule["apiGroups"], rule["resources"]]).to_string();
            assert!(["*", "DELETE", "leases", "events"].iter().all(|never| !named.contains(never)), "{named}");
        }
    }
}

#[test]
fn the_deployment_makes_two_pods_at_the_restricted_level() {
    let home = shared().plane.admin.in_namespace("fieldwarden");
    assert_eq!(
        home.get(&objects::namespace("fieldwarden")).label_value("pod-security.kubernetes.io/enforce"),
        "restricted"
    );
    wait_until("both pods to be admitted", || home.list("v1", "Pod").len() == 2);
}

#[test]
fn applying_the_shells_again_neither_conflicts_nor_unregisters() {
    let plane = exclusive();
    let _server = plane.install().complete("");
    let registration = || Install::shells().map(|shell| plane.admin.get(&shell)["webhooks"].clone());
    let before = registration();

    let manifests = include_str!("../../manifests/install.yaml");
    let shells: Vec<&str> = manifests.split("\n---\n").filter(|document| document.contains("\nwebhooks:")).collect();
    assert_eq!(shells.len(), 2);
    plane.run(Tool::Kubectl, "apply --server-side -f -", &shells.join("\n---\n")).ok();

    assert_eq!(registration(), before);
}

#[test]
fn deleting_the_configurations_is_the_off_switch() {
    let plane = exclusive();
    let server = plane.install().complete("");
    let is_guarded = plane.takeover_probe();
    assert!(is_guarded());

    plane.kubectl("delete mutatingwebhookconfiguration,validatingwebhookconfiguration fieldwarden").ok();
    wait_until("the server to notice", || server.logged("so its guards are off").len() == 2);
    plane.install().write_policy(&crate::support::policy("mode: warn"));
    wait_until("the edit to load", || server.logged("policy loaded").len() == 2);
    plane.settle_webhooks();

    assert!(!is_guarded());
    assert!(Install::shells().iter().all(|shell: &Value| !plane.admin.exists(shell)));
    assert_eq!((server.probe("/readyz").0, server.metric("registered", &[])), (200, 0));
}
