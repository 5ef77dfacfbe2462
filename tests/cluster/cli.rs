//! `explain`, `audit` and `repair`.

use serde_json::{Value, json};

use crate::{
    planes::{exclusive, namespace, shared},
    support::{
        Client, ControlPlane, Object, Output, Tool, binary, mock_webhook,
        objects::{self, COUNT, config_map, controller, deployment, hpa, named, owner, secret},
        run, scratch_dir, wait_until,
    },
};

const POLICY: &str = "
protect:
  - {name: tier, resources: [configmaps, namespaces], labels: [tier], owners: [{managers: [keeper], groups: [keepers]}]}
  - {name: undecidable, resources: [configmaps], labels: [team], owners: [{groups: [keepers]}]}
migrate:
  - {name: agent, resources: [configmaps], from: [old-agent], to: new-agent}
";

pub fn fieldwarden(plane: &ControlPlane, arguments: &str) -> Output {
    run(plane.command(binary()).args(arguments.split_whitespace()), "")
}

pub fn json_of(output: &Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

/// `check name`, with the status in front if there is one, and without a namespace's number.
fn gist(items: &Value) -> Vec<String> {
    let line = |item: &Value| {
        format!("{} {} {}", item.text("/status"), item.text("/check"), item.text("/name"))
            .trim()
            .trim_end_matches(|c: char| c == '-' || c.is_ascii_digit())
            .to_owned()
    };
    let mut lines: Vec<String> = items.as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

/// Faults in managedFields, made while nothing guards the cluster.
fn make_ownership_faults(ns: &Client) {
    for name in ["lost", "shared", "manual"] {
        ns.by("helm").apply(&deployment(name).replicas(2)).ok();
        ns.by("scaler").scale(&deployment(name), 3).ok();
        if name != "manual" {
            ns.create(&hpa(&deployment(name), 1)).ok();
        }
    }
    ns.by("helm").apply(&deployment("edited").replicas(2)).ok();
    ns.by("kubectl-edit").merge(&deployment("edited"), &json!({}).replicas(3)).ok();
    ns.by("stray").apply(&objects::namespace(&ns.namespace).label("tier", "gold")).ok();
    ns.by("kubectl").apply(&named("apps/v1", "Deployment", "shared").with("/spec/minReadySeconds", 1)).ok();
    for manager in ["keeper", "stray"] {
        ns.by(manager).apply(&config_map("claimed").label("tier", "gold").label("team", "a")).ok();
    }
    ns.by("old-agent").create(&config_map("legacy").label("a", "b")).ok();
    ns.by("new-agent").apply(&config_map("legacy").label("a", "b")).ok();
}

fn policy_file() -> String {
    policy_flag(POLICY)
}

/// `--policy-file` with a file that holds `body`.
pub fn policy_flag(body: &str) -> String {
    let path = scratch_dir().join("policy.yaml");
    std::fs::write(&path, crate::support::policy(body)).unwrap();
    format!("--policy-file {}", path.display())
}

fn versions(ns: &Client) -> Vec<String> {
    ns.list("v1", "ConfigMap")
        .iter()
        .filter(|map| map.name() != "kube-root-ca.crt")
        .map(|map| map.version().to_owned())
        .collect()
}

#[test]
fn audit_finds_what_was_wrong_before_the_install_and_the_server_exports_it() {
    let plane = exclusive();
    let ns = plane.namespace("audit");
    let audit = |more: &str| fieldwarden(&plane, &format!("audit -n {} {more}", ns.namespace));
    assert!(audit("").ok().stdout.ends_with("under the default policy.\n"));

    make_ownership_faults(&ns);
    // More than a page, with the faults after it.
    for index in 0..110 {
        ns.create(&config_map(&format!("a-{index}"))).ok();
    }
    let [x, y] = ["x", "y"].map(|name| ns.create(&config_map(name)).ok());
    ns.merge(&x, &json!({}).owned_by(&[owner(&y)])).ok();
    ns.merge(&y, &json!({}).owned_by(&[owner(&x)])).ok();
    let unserved = owner(&x).with("/kind", "Gadget").with("/uid", "1");
    // The garbage collector gives up on an object at the first owner that it cannot resolve.
    let elsewhere = owner(&plane.namespace("audit").create(&config_map("far")).ok());
    ns.create(&secret("stranded").owned_by(&[unserved, elsewhere])).ok();
    ns.create(&deployment("lost").replicas(0).with("/metadata/name", "twin")).ok();
    let before = versions(&ns);

    let output = audit(&format!("{} -o json", policy_file()));
    let expected = [
        "controllerRefs/cycle x",
        "controllerRefs/cycle y",
        "controllerRefs/danglingOwner stranded",
        "controllerRefs/scope stranded",
        "controllerRefs/selectorOverlap lost",
        "controllerRefs/selectorOverlap twin",
        "migration/legacyEntry legacy",
        "protectedKeys/wrongOwner audit",
        "protectedKeys/wrongOwner claimed",
        "replicas/conflict edited",
        "replicas/conflict lost",
        "replicas/conflict manual",
        "replicas/conflict shared",
    ];
    assert_eq!((gist(&json_of(&output)["findings"]), output.code), (expected.map(String::from).into(), Some(1)));
    let findings = json_of(&output)["findings"].as_array().unwrap().clone();
    let parties = |name: &str| {
        let finding = findings
            .iter()
            .rfind(|finding| finding["name"] == name && finding["repairable"] == (name == "claimed"))
            .unwrap();
        let mut owners: Vec<String> = serde_json::from_value(finding["owners"].clone()).unwrap();
        owners.sort();
        json!([finding["rule"], finding["field"], finding["manager"], owners])
    };
    assert_eq!(parties("claimed"), json!(["tier", ".metadata.labels.tier", "stray", ["keeper", "stray"]]));
    assert_eq!(parties("manual"), json!([null, ".spec.replicas", "helm", ["scaler (scale)"]]));
    assert_eq!((versions(&ns), output.stderr.as_str()), (before, ""));

    let server = plane.install().complete(POLICY);
    let text = audit("").stdout;
    assert!(
        text.contains("replicas/conflict (4)")
            && text.contains("13 findings")
            && text.contains("ConfigMap fieldwarden/fieldwarden"),
        "{text}"
    );
    assert!(!text.contains('\x1b'));
    server.wait_for_log("audit finished");
    assert_eq!(server.metric("audit_findings", &["check=\"cycle\""]), 2);
    assert!(server.metric("audit_gaps", &[]) > 0, "the shipped RBAC cannot list Secrets");
    drop(server);

    let server = plane.install().serve(plane.install().server_command().arg("--audit-interval=1s"));
    server.wait_for_log("audit finished");
    ns.delete(&objects::namespace(&ns.namespace)).ok();
    wait_until("the next audit", || server.metric("audit_findings", &["check=\"cycle\""]) == 0);
}

#[test]
fn audit_does_not_call_clean_what_it_could_not_read() {
    let (plane, ns) = (&shared().plane, namespace("audit"));
    let limited = plane.kubeconfig_of_account("fieldwarden", "fieldwarden");
    let output =
        fieldwarden(plane, &format!("audit -n {} --kubeconfig {} --context loopback", ns.namespace, limited.display()));
    assert!(
        output.code == Some(2)
            && output.stdout.contains("not known to be clean")
            && output.stdout.contains("forbidden to list secrets"),
        "{output:?}"
    );

    for (arguments, cause) in
        [("-n absent", "does not exist"), ("-n kube-system", "never called"), ("--context absent", "absent")]
    {
        assert_eq!(fieldwarden(plane, &format!("audit {arguments}")).fails_with(cause).code, Some(2));
    }
}

#[test]
fn repair_mends_only_managed_fields_with_the_webhook_and_without() {
    let plane = exclusive();
    let namespaces = [plane.namespace("repair"), plane.namespace("repair")];
    namespaces.iter().for_each(make_ownership_faults);
    let mut server = None;

    for (ns, policy) in namespaces.iter().zip([policy_file(), String::new()]) {
        let repair = |more: &str| fieldwarden(&plane, &format!("repair -n {} -o json {policy} {more}", ns.namespace));
        let values = || {
            ["claimed", "legacy"].map(|name| {
                ns.get(&config_map(name)).without("/metadata/managedFields").without("/metadata/resourceVersion")
            })
        };
        let (values_before, versions_before) = (values(), versions(ns));
        // Without the webhook, a count that was handed back would be reset by the next deploy.
        let (unheld, handed_back) =
            if server.is_some() { (None, Some("replicas/conflict lost")) } else { (Some("lost"), None) };
        let left = ["edited"].into_iter().chain(unheld).chain(["manual", "shared"]);
        let left: Vec<String> = left.map(|name| format!("left replicas/conflict {name}")).collect();
        let mended = |status: &str| -> Vec<String> {
            let keys =
                ["migration/legacyEntry legacy", "protectedKeys/wrongOwner claimed", "protectedKeys/wrongOwner repair"];
            keys.into_iter().chain(handed_back).map(|item| format!("{status} {item}")).collect()
        };

        assert_eq!(gist(&json_of(&repair("--dry-run"))["items"]), [&left[..], &mended("planned")].concat());
        assert_eq!(versions(ns), versions_before);
        assert_eq!(gist(&json_of(&repair(""))["items"]), [&left[..], &mended("repaired")].concat());

        assert_eq!(values(), values_before);
        assert_eq!(
            ["tier", "team"].map(|key| ns.get(&config_map("claimed")).label_owners(key).join(" ")),
            ["keeper", "keeper stray"]
        );
        assert_eq!(ns.get(&config_map("legacy")).label_owners("a"), ["new-agent"]);
        let lost = ns.get(&deployment("lost"));
        assert_eq!(
            (&lost["spec"]["replicas"], lost.owners_of(COUNT)),
            (&json!(3), vec![if server.is_some() { "helm" } else { "scaler (scale)" }.into()])
        );
        assert_eq!(ns.get(&deployment("shared")).owners_of(COUNT), ["scaler (scale)"]);

        let repaired = versions(ns);
        assert_eq!((gist(&json_of(&repair(""))["items"]), versions(ns)), (left, repaired));
        server.get_or_insert_with(|| plane.install().complete(POLICY));
    }
}

#[test]
fn repair_retries_a_conflict_and_checks_what_was_stored() {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use base64::{Engine, engine::general_purpose::STANDARD};

    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let plane = exclusive();
    let ns = plane.namespace("repair");
    for (name, manager) in ["raced", "undone"].into_iter().flat_map(|name| [(name, "keeper"), (name, "stray")]) {
        ns.by(manager).apply(&config_map(name).label("tier", "gold").label("meddle", "me")).ok();
    }
    let rival = ns.clone();
    let meddler = mock_webhook(move |request| match (request.text("/options/fieldManager"), request.text("/name")) {
        ("fieldwarden-repair", "undone") => {
            let patch = json!([{"op": "replace", "path": "/metadata/managedFields", "value": request["oldObject"]["metadata"]["managedFields"]}]);
            json!({"allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string())})
        }
        ("fieldwarden-repair", _) if CALLS.fetch_add(1, Ordering::Relaxed) == 0 => {
            rival.by("rival").merge(&config_map("raced"), &json!({}).label("late", "x")).ok();
            json!({"allowed": true})
        }
        _ => json!({"allowed": true}),
    });
    let rules =
        json!([{"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}]);
    let meddler = objects::webhook_configuration("MutatingWebhookConfiguration", "meddler", &meddler, &rules)
        .with("/webhooks/0/objectSelector", json!({"matchLabels": {"meddle": "me"}}));
    plane.admin.create(&meddler).ok();
    plane.settle_webhooks();

    let output = fieldwarden(&plane, &format!("repair -n {} -o json {}", ns.namespace, policy_file()));

    assert_eq!(
        gist(&json_of(&output)["items"]),
        ["failed protectedKeys/wrongOwner undone", "repaired protectedKeys/wrongOwner raced"]
    );
    assert!(output.code == Some(2) && output.stdout.contains("may have undone it"));
    let raced = ns.get(&config_map("raced"));
    assert_eq!((raced.label_owners("tier"), raced.label_owners("late")), (vec!["keeper".into()], vec!["rival".into()]));

    let sent = CALLS.load(Ordering::Relaxed);
    fieldwarden(&plane, &format!("repair -n {} {}", ns.namespace, policy_file()));
    assert_eq!(CALLS.load(Ordering::Relaxed), sent, "nothing is sent for an object that needs nothing");
    plane.admin.delete(&meddler).ok();
}

#[test]
fn repair_rescues_a_helm_release_and_release_prepares_an_uninstall() {
    let plane = exclusive();
    let ns = plane.namespace("rescue");
    let helm = |arguments: &str| {
        plane.run(Tool::Helm4, &format!("{arguments} web examples/demo/chart -n {}", ns.namespace), "")
    };
    let explain = || fieldwarden(&plane, &format!("explain deploy/web -n {}", ns.namespace)).stdout;
    let web = deployment("web");
    helm("install").ok();
    ns.autoscale(&web, 4);
    let server = plane.install().complete("mode: warn");
    assert!(fieldwarden(&plane, &format!("repair -n {}", ns.namespace)).stdout.contains("mode is not enforce"));
    plane.install().set_policy(&server, "");
    helm("upgrade --set image=app:v2").fails_with("conflict");
    assert!(explain().contains("helm fails with a 409"));

    fieldwarden(&plane, &format!("repair -n {}", ns.namespace)).ok();

    assert!(explain().contains("helm succeeds, and the count stays at 4."));
    helm("upgrade --set image=app:v2").ok();
    assert_eq!((&ns.get(&web)["spec"]["replicas"], ns.get(&web).stored_image()), (&json!(4), "app:v2"));

    fieldwarden(&plane, "repair -A --release").ok();
    drop(server);
    plane.install().remove();

    assert_eq!(ns.get(&web).owners_of(COUNT), ["kube-controller-manager (scale)"]);
    helm("upgrade --set image=app:v3").fails_with("conflict");
    assert_eq!(ns.get(&web)["spec"]["replicas"], 4);
}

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

#[test]
fn repair_hands_back_a_custom_resources_nested_count() {
    let (plane, ns) = (&shared().plane, namespace("custom"));
    let scale = json!({"scale": {"specReplicasPath": ".spec.deep.size", "statusReplicasPath": ".status.size"}});
    crate::planes::define(
        plane,
        &objects::crd("repair.example.com", "Herd").with("/spec/versions/0/subresources", scale),
    );
    wait_until("the registration", || {
        crate::support::Install(plane).entry("handed-back")["rules"].to_string().contains("herds")
    });
    let herd = named("repair.example.com/v1", "Herd", "h")
        .annotation("fieldwarden.io/replicas", "hold")
        .with("/spec", json!({"deep": {"size": 2}, "a": 1}));
    ns.by("helm").apply(&herd).ok();
    ns.as_user("sam", &["break-glass"]).by("scaler").scale(&herd, 5).clean();

    fieldwarden(plane, &format!("repair -n {}", ns.namespace)).ok();

    let stored = ns.get(&herd);
    assert_eq!(
        (&stored["spec"]["deep"]["size"], stored.owners_of(&["spec", "deep", "size"])),
        (&json!(5), vec!["helm".into()])
    );
}

#[test]
fn rules_that_would_do_nothing_load_and_are_named_in_the_log_and_by_audit() {
    let plane = exclusive();
    for (group, kind) in [("names.example.com", "Certificate"), ("v1.login.example.com", "Realm")] {
        crate::planes::define(&plane, &objects::crd(group, kind));
    }
    let flock = objects::crd("names.example.com", "Sheep").with("/spec/names/plural", "sheep");
    crate::planes::define(&plane, &flock.with("/metadata/name", "sheep.names.example.com"));
    let causes = [
        ("certificate.names.example.com", "write certificates.names.example.com"),
        ("certificates.v1.names.example.com", "write certificates.names.example.com"),
        ("validatingwebhookconfigurations.admissionregistration.k8s.io", "calls no webhook"),
        ("validatingadmissionpolicies.admissionregistration.k8s.io", "calls no webhook"),
        ("gadgets.absent.example.com", "does not serve it"),
    ];
    let resources = causes.map(|(resource, _)| resource).join(", ");
    let server = plane.install().complete(&format!(
        "protect: [{{name: a, resources: [{resources}, realms.v1.login.example.com, sheep.names.example.com], labels: [a], owners: []}}]"
    ));
    let ns = plane.namespace("names");

    let audit = fieldwarden(&plane, &format!("audit -n {}", ns.namespace)).ok().stdout;
    for (resource, cause) in causes {
        let is_named = |line: &str| line.contains(&format!(" {resource}")) && line.contains(cause);
        assert!(audit.lines().any(is_named), "{resource}: {audit}");
        wait_until(resource, || server.logged("policy").iter().any(|record| is_named(record.text("/message"))));
    }
    assert!(["realms", "sheep"].iter().all(|name| !audit.contains(name) && server.logged(name).is_empty()));
    ns.create(&named("v1.login.example.com/v1", "Realm", "r").label("a", "x")).denied("protectedKeys/changed", &[]);
}

#[test]
fn audit_lists_the_owner_kinds_that_the_server_may_not_read_with_a_rule_that_grants_them() {
    let plane = exclusive();
    let _server = plane.install().complete("");
    let ns = plane.namespace("owners");
    crate::planes::define(&plane, &objects::crd("unread.example.com", "Safe"));
    let owners = [named("unread.example.com/v1", "Safe", "safe"), config_map("readable")]
        .map(|each| owner(&ns.create(&each).ok()));
    ns.create(&secret("child").owned_by(&owners)).clean();
    let audit = |flags: &str| fieldwarden(&plane, &format!("audit -n {} {flags}", ns.namespace)).ok();
    let listed = || json_of(&audit("-o json"))["unreadableOwners"]["kinds"].as_array().unwrap().clone();

    let [kind] = &listed()[..] else { panic!("{:?}", listed()) };
    assert_eq!(kind["resource"], "safes.unread.example.com");
    assert!(audit("").stdout.contains(&format!("- {}\n", kind.text("/rule"))));

    let grant: Value = serde_saphyr::from_str(kind.text("/rule")).unwrap();
    let role = named("rbac.authorization.k8s.io/v1", "ClusterRole", "safes")
        .label("fieldwarden.io/aggregate-to-reader", "true");
    ns.create(&role.clone().with("/rules", json!([grant]))).ok();
    wait_until("the grant", || listed().is_empty());
    ns.delete(&role).ok();
}
