//! `audit`, and the audit that the server runs.

use serde_json::{Value, json};

use super::{POLICY, fieldwarden, gist, json_of, make_ownership_faults, policy_file, versions};
use crate::{
    planes::{define, exclusive, namespace, shared},
    support::{
        Object,
        objects::{self, config_map, crd, deployment, named, owner, secret},
        wait_until,
    },
};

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
    let text = audit("-o wide").stdout;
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

#[test]
fn a_path_that_no_schema_has_is_named_in_the_log_and_by_audit() {
    let plane = exclusive();
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}, "free": {"x-kubernetes-preserve-unknown-fields": true}}});
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    define(&plane, &crd("schemas.example.com", "Box").with("/spec/versions/0/schema/openAPIV3Schema", schema));
    wait_until("its schema", || {
        plane.admin.send("GET", "/openapi/v3/apis/schemas.example.com/v1", "", "").status == 200
    });
    let body = r#"
protect:
  - name: good
    resources: [deployments.apps, configmaps, boxs.schemas.example.com]
    fields: ["*", "spec.template.spec.containers[name=a].resources.limits.cpu", data.app.yaml, "spec.free.a[0].b",
             spec.template.metadata.annotations.a.io/b, "spec.*.spec.hostNetwork", metadata.labels.a]
    verbs: [remove]
  - {name: typo, resources: [deployments.apps], fields: [spec.replica, spec.template.spec.containers.image], verbs: [remove]}
migrate:
  - {name: custom, resources: [boxs.schemas.example.com], from: [a], to: b, fields: [spec.colour, "spec.size[*]"]}
"#;
    let server = plane.install().complete(body);
    let report = json_of(&fieldwarden(&plane, "audit -n default -o json"));
    let warnings = report["policyWarnings"].as_array().unwrap();
    let expected = [
        "path `spec.replica` of rule \"typo\" selects nothing in a Deployment of apps/v1: there is no `replica` at that place; did you mean `replicas`?",
        "a list comes before `image`; write [*] after it",
        "in a Box of schemas.example.com/v1: there is no `colour`",
        "it selects an item of what is no list",
    ];
    assert_eq!(warnings.len(), expected.len(), "{warnings:#?}");
    for (warning, part) in warnings.iter().zip(expected) {
        assert!(warning.text("").contains(part), "{warning}");
    }
    server.wait_for_log("did you mean `replicas`?");
}
