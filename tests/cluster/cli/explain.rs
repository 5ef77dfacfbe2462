//! `explain`.

use super::{fieldwarden, json_of};
use crate::{
    planes::{namespace, shared},
    support::{
        Object,
        objects::{config_map, controller, deployment, named, owner, secret},
    },
};

#[test]
fn explain_puts_an_objects_ownership_in_words() {
    let (plane, ns) = (&shared().plane, namespace("keys"));
    let explain = |arguments: &str| fieldwarden(plane, &format!("explain {arguments} -n {}", ns.namespace));
    let root = ns.create(&config_map("root")).ok();
    let web = deployment("web").replicas(2).annotation("deny.example.com/key", "x").owned_by(&[controller(&root)]);
    ns.as_user("sam", &["break-glass"]).by("helm").apply(&web.clone().without("/metadata/annotations")).ok();
    ns.as_account("platform/keeper")
        .by("keeper")
        .apply(&named("apps/v1", "Deployment", "web").annotation("deny.example.com/key", "x"))
        .ok();
    ns.autoscale(&web, 4);

    let text = explain("deploy/web").ok().stdout;
    for part in [
        "spec.replicas, spec.selector, spec.template (",
        "The count is 4, owned by helm.",
        "Held: it is scaled by HorizontalPodAutoscaler \"web\".",
        "└─ controlled by ConfigMap root",
        "annotation deny.example.com/key  owned by keeper  rule \"deny\" allows manager keeper as ServiceAccount platform/keeper",
        "helm succeeds, and the count stays at 4.",
    ] {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
    for spelling in ["deployment web", "deployments.apps/web", "Deployment.v1.apps/web"] {
        assert_eq!(json_of(&explain(&format!("{spelling} -o json")))["replicas"]["count"], 4);
    }

    let set = crate::support::eventually("a ReplicaSet", || ns.list("apps/v1", "ReplicaSet").pop());
    let references =
        [owner(&root).with("/kind", "Gadget").with("/uid", "1"), owner(&root).with("/uid", "2"), controller(&set)];
    ns.as_user("sam", &["break-glass"]).create(&secret("leaf").owned_by(&references)).ok();
    let output = explain("secret/leaf");
    let tree = format!(
        "  ├─ owned by Gadget root  [BROKEN: its kind is not served]\n  ├─ owned by ConfigMap root  [BROKEN: has another UID now]\n  \
         └─ controlled by ReplicaSet {}\n     └─ controlled by Deployment web\n        └─ controlled by ConfigMap root\n",
        set.name()
    );
    assert!(output.stdout.contains(&tree) && output.code == Some(1), "{}", output.stdout);

    for (arguments, cause) in
        [("deploy/absent", "does not exist"), ("gizmo/web", "no resource type"), ("web", "name one object")]
    {
        assert_eq!(explain(arguments).fails_with(cause).code, Some(2));
    }
}
