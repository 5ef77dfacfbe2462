//! Each check: what it finds, what it says and what it lets through.

use serde_json::json;

use super::{config_maps, custom, owner_names, set_owners, terminating};
use crate::{
    planes::{define, exclusive, namespace, shared, wait_for_events},
    support::{
        Object,
        objects::{config_map, controller, crd, deployment, named, owner, pod, secret, workload},
        unique, wait_until,
    },
};

#[test]
fn two_controllers_get_a_422_that_names_both() {
    let ns = namespace("refs");
    let [web, api] = config_maps(&ns, ["web", "api"]);
    let parts = ["controllerRefs/multiple", "ConfigMap \"web\" and ConfigMap \"api\"", "set controller: true on one"];

    ns.create(&secret("tls").owned_by(&[controller(&web), controller(&api)])).refused(422, &parts);
    ns.by("first").apply(&secret("tls").owned_by(&[controller(&web)])).clean();
    ns.by("second").apply(&secret("tls").owned_by(&[controller(&api)])).refused(422, &parts);
    ns.by("second").apply(&secret("tls").owned_by(&[owner(&api)])).clean();
    assert_eq!(owner_names(&ns, &secret("tls")), ["web", "api"]);
}

#[test]
fn a_takeover_is_denied_by_every_route_and_even_to_its_first_writer() {
    let ns = namespace("refs").as_account("operators/one").by("operator");
    let [web, api] = config_maps(&ns, ["web", "api"]);
    let child = deployment("child").replicas(0);
    ns.apply(&child.clone().owned_by(&[controller(&web)])).clean();
    let stolen = child.clone().owned_by(&[controller(&api)]);

    let replies = [
        ns.apply(&stolen),
        set_owners(&ns, &child, &[controller(&api)]),
        set_owners(&ns, &child, &[owner(&web), controller(&api)]),
        ns.edit(&child, |stored| stored.owned_by(&[controller(&api)])),
        set_owners(&ns.through("status"), &child, &[controller(&api)]),
        // An add-on's account is no built-in controller.
        set_owners(&ns.as_account("kube-system/some-addon"), &child, &[controller(&api)]),
    ];
    for reply in replies {
        reply.denied(
            "controllerRefs/takeover",
            &["ConfigMap \"web\", which still exists", "ConfigMap \"api\" cannot", "controllerRefs.transfers"],
        );
    }
    assert_eq!(owner_names(&ns, &child), ["web"]);
    assert_eq!(wait_for_events(&ns, &child, || ns.apply(&stolen))[0]["reason"], "WriteDenied");
}

#[test]
fn a_takeover_needs_no_permission_to_read_the_owner_and_covers_custom_children() {
    let ns = namespace("refs");
    let [web, api] = ["web", "api"].map(|name| custom(&ns, "refs.example.com/v1", "Certificate", name));
    let part = custom(&ns, "refs.example.com/v1", "Part", "part");
    set_owners(&ns, &part, &[controller(&web)]).clean();

    set_owners(&ns, &part, &[controller(&api)])
        .denied("controllerRefs/takeover", &["Certificate \"web\"", "Certificate \"api\""]);
    assert_eq!(owner_names(&ns, &part), ["web"]);
}

#[test]
fn replacing_a_controller_that_is_terminating_gone_or_recreated_is_no_takeover() {
    let ns = namespace("refs");
    let [heir] = config_maps(&ns, ["heir"]);
    // The garbage collector drops a dead reference but spares an object with a living one.
    let child_of = |name: &str, stored| ns.create(&secret(name).owned_by(&[controller(stored), owner(&heir)])).ok();

    let leaving = terminating(&ns, config_map("leaving"));
    set_owners(&ns, &child_of("a", &leaving), &[controller(&heir)]).clean();

    let [gone] = config_maps(&ns, ["gone"]);
    let child = child_of("b", &gone);
    ns.delete(&gone).ok();
    set_owners(&ns, &child, &[controller(&heir)]).clean();

    let first = custom(&ns, "refs.example.com/v1", "Certificate", "again");
    let child = child_of("c", &first);
    ns.delete(&first).ok();
    let second = custom(&ns, "refs.example.com/v1", "Certificate", "again");
    set_owners(&ns, &child, &[controller(&second)]).clean();
    assert_eq!(ns.get(&child)["metadata"]["ownerReferences"][0]["uid"], second["metadata"]["uid"]);
}

#[test]
fn a_new_api_version_for_the_same_owner_is_no_change() {
    let ns = namespace("refs");
    let web = ns.create(&deployment("web").replicas(0)).clean();
    let child = ns.create(&secret("tls").owned_by(&[controller(&web)])).clean();
    set_owners(&ns, &child, &[controller(&web).with("/apiVersion", "apps/v1beta2")]).clean();

    set_owners(&ns, &child, &[controller(&web), controller(&web)]).clean();
    // The next write could replace a controller that leads nowhere.
    let bent = controller(&web).with("/apiVersion", "nowhere.example.com/v1");
    set_owners(&ns, &child, &[bent]).denied("controllerRefs/takeover", &[]);
}

#[test]
fn a_listed_transfer_passes_for_its_writer_only() {
    let ns = namespace("refs");
    let [from, other] = config_maps(&ns, ["from", "other"]);
    let to = ns.create(&deployment("to").replicas(0)).clean();
    let child = ns.create(&secret("tls").owned_by(&[controller(&from)])).clean();
    let mover = ns.as_account("movers/m");

    set_owners(&ns, &child, &[controller(&to)]).denied("controllerRefs/takeover", &[]);
    set_owners(&mover, &child, &[controller(&other)]).denied("controllerRefs/takeover", &[]);
    set_owners(&mover, &child, &[controller(&to)]).clean();
    assert_eq!(owner_names(&ns, &child), ["to"]);
}

#[test]
fn the_built_in_transfers_pass() {
    let claim = named("v1", "PersistentVolumeClaim", "c")
        .with("/spec", crate::support::objects::claim_template("c")["spec"].clone());
    let cases = [
        (
            secret("s"),
            ("bootstrap.cluster.x-k8s.io/v1", "KubeadmConfig"),
            ("controlplane.cluster.x-k8s.io/v1", "KubeadmControlPlane"),
            "capi-kubeadm-control-plane-system/capi-kubeadm-control-plane-manager",
        ),
        (
            secret("s"),
            ("pkg.crossplane.io/v1", "ProviderRevision"),
            ("pkg.crossplane.io/v1", "ProviderRevision"),
            "crossplane-system/crossplane",
        ),
        (claim, ("cdi.kubevirt.io/v1", "DataVolume"), ("kubevirt.io/v1", "VirtualMachine"), "cdi/cdi-sa"),
        (config_map("c"), ("flagger.app/v1", "Canary"), ("flagger.app/v1", "Canary"), "flagger-system/flagger"),
        (secret("s"), ("flagger.app/v1", "Canary"), ("flagger.app/v1", "Canary"), "istio-system/flagger"),
    ];
    for (child, from, to, account) in cases {
        let ns = namespace("refs");
        let [from, to] = [(from, "from"), (to, "to")].map(|((api_version, kind), name)| {
            // These groups are reserved, and need a word on why they are used.
            let group = api_version.trim_end_matches("/v1");
            let definition = crate::support::objects::crd(group, kind)
                .annotation("api-approved.kubernetes.io", "unapproved, for a test");
            crate::planes::define(&shared().plane, &definition);
            controller(&ns.create(&named(api_version, kind, name)).ok())
        });
        ns.create(&child.clone().owned_by(&[from])).clean();

        let namesake = ns.as_account(&format!("{}/{}", ns.namespace, account.split_once('/').unwrap().1));
        set_owners(&namesake, &child, std::slice::from_ref(&to)).denied("controllerRefs/takeover", &[]);
        set_owners(&ns.as_account(account), &child, &[to]).clean();
        assert_eq!(owner_names(&ns, &child), ["to"]);
    }
}

#[test]
fn an_operator_may_hand_its_own_object_to_another_of_its_kinds_or_to_a_pod() {
    let ns = namespace("refs");
    let [installation, twin] =
        ["default", "twin"].map(|name| custom(&ns, "operator.example.com/v1", "Installation", name));
    let whisker = custom(&ns, "operator.example.com/v1", "Whisker", "default");
    let foreign = custom(&ns, "refs.example.com/v1", "Certificate", "web");
    let [pod, set] = [pod("pod"), workload("ReplicaSet", "set").replicas(0)].map(|each| ns.create(&each).ok());
    // Operators name no field manager, so it has to be told from the entries.
    let operator = ns.as_account("operators/one").by_agent("operator/v1");
    let moves = |writer: &crate::support::Client, from: &serde_json::Value, to: &serde_json::Value| {
        let child = operator.create(&secret(&unique("pull")).owned_by(&[controller(from)])).clean();
        writer.update(&child.owned_by(&[controller(to)]))
    };

    for heir in [&whisker, &pod] {
        let stored =
            moves(&operator, &installation, heir).warned("controllerRefs/handOver", &["Installation \"default\""]);
        assert_eq!(ns.get(&stored)["metadata"]["ownerReferences"][0]["uid"], heir["metadata"]["uid"]);
    }
    for reply in [
        moves(&operator, &installation, &twin),
        moves(&operator, &installation, &foreign),
        moves(&operator, &set, &pod),
        moves(&operator.by_agent("other/v1"), &installation, &whisker),
    ] {
        assert!(!reply.message().contains("Delete"), "{reply:?}");
        reply.denied("controllerRefs/takeover", &["controllerRefs.transfers"]);
    }
}

#[test]
fn a_reference_that_is_no_controllers_cannot_be_bent_or_dropped_by_another_manager_unseen() {
    let ns = namespace("refs");
    let web = ns.create(&deployment("web").replicas(0)).clean();
    define(&shared().plane, &crd("bent.example.com", "Deployment"));
    let child = ns.by("operator").create(&secret("tls").owned_by(&[owner(&web)])).clean();
    let rival = ns.by("rival").dry_run();

    let bent = |api_version: &str| set_owners(&rival, &child, &[owner(&web).with("/apiVersion", api_version)]);
    bent("nowhere.example.com/v1").warned("controllerRefs/scope", &["serves no such kind"]);
    let role = named("rbac.authorization.k8s.io/v1", "ClusterRole", "bent")
        .label("fieldwarden.io/aggregate-to-reader", "true");
    ns.create(
        &role.with(
            "/rules",
            json!([{"apiGroups": ["bent.example.com"], "resources": ["deployments"], "verbs": ["get"]}]),
        ),
    )
    .ok();
    ns.wait_for(&named("rbac.authorization.k8s.io/v1", "ClusterRole", "fieldwarden-reader"), |role| {
        role["rules"].is_array()
    });
    wait_until("the lookup to be allowed", || bent("bent.example.com/v1").status == 403);
    bent("bent.example.com/v1").denied("controllerRefs/danglingOwner", &["does not exist"]);

    set_owners(&rival, &child, &[]).warned("controllerRefs/release", &["Deployment \"web\"", "set by operator"]);
    set_owners(&ns.by("operator").dry_run(), &child, &[]).clean();
    set_owners(&ns.by_agent("operator/v1").dry_run(), &child, &[]).clean();
}

#[test]
fn a_reference_to_an_owner_that_is_not_there_is_denied() {
    let ns = namespace("refs");
    let [here, deleted] = config_maps(&ns, ["here", "deleted"]);
    let [elsewhere] = config_maps(&namespace("refs"), ["elsewhere"]);
    ns.delete(&deleted).ok();
    let data = ns.create(&secret("data").owned_by(&[owner(&here)])).clean();

    let cases = [
        (owner(&here).with("/uid", "1234"), "not 1234"),
        (controller(&elsewhere), "does not exist in namespace"),
        (owner(&deleted), "does not exist"),
        (owner(&here).with("/name", "../secrets/x"), "does not exist"),
        (owner(&deleted).with("/kind", "configmap"), "does not exist"),
    ];
    for (reference, fault) in cases {
        let references = [reference];
        for reply in [ns.create(&secret("new").owned_by(&references)), set_owners(&ns, &data, &references)] {
            reply.denied("controllerRefs/danglingOwner", &["would be garbage-collected", fault]);
        }
    }
    assert_eq!(owner_names(&ns, &data), ["here"]);
}

#[test]
fn with_strip_a_restore_from_backup_succeeds_and_survives() {
    let plane = exclusive();
    let _server = plane
        .install()
        .complete("controllerRefs: {onDanglingOwner: strip}\nexempt: {identities: [{users: [unguarded]}]}");
    let ns = plane.namespace("restore");
    let [living] = config_maps(&ns, ["living"]);
    let lost = |name: &str| owner(&living).with("/name", name).with("/uid", name);

    let mixed = secret("mixed").owned_by(&[lost("a"), owner(&living), lost("b")]);
    assert_eq!(ns.by("velero").apply(&mixed).findings(), ["controllerRefs/danglingOwner"; 2]);
    ns.by("velero")
        .create(&secret("alone").owned_by(&[lost("a")]))
        .warned("controllerRefs/danglingOwner", &["reference is dropped"]);

    let control = ns.as_user("unguarded", &[]).create(&secret("control").owned_by(&[lost("a")])).clean();
    wait_until("the garbage collector", || !ns.exists(&control));
    assert_eq!((owner_names(&ns, &mixed), owner_names(&ns, &secret("alone"))), (vec!["living".into()], vec![]));
    let stored = ns.get(&mixed);
    assert_eq!(
        stored["metadata"]["managedFields"][0]["fieldsV1"]["f:metadata"]["f:ownerReferences"]
            .as_object()
            .unwrap()
            .len(),
        1
    );
    ns.by("velero").apply(&mixed).ok();
    assert_eq!(ns.get(&mixed).version(), stored.version());
}

#[test]
fn releasing_from_a_living_controller_is_warned_of() {
    let ns = namespace("refs");
    let [web] = config_maps(&ns, ["web"]);
    let leaving = terminating(&ns, config_map("leaving"));
    let child = ns.create(&secret("tls").owned_by(&[controller(&web)])).clean();

    set_owners(&ns, &child, &[]).warned("controllerRefs/release", &["ConfigMap \"web\"", "not enforced"]);
    set_owners(&ns, &child, &[controller(&leaving)])
        .warned("controllerRefs/badAdoption", &["that owner is terminating"]);
    set_owners(&ns, &child, &[]).clean();
}

#[test]
fn adopting_what_is_terminating_or_not_selected_is_warned_of() {
    let ns = namespace("refs");
    let [web] = config_maps(&ns, ["web"]);
    set_owners(&ns, &terminating(&ns, secret("leaving")), &[controller(&web)])
        .warned("controllerRefs/badAdoption", &["it is terminating"]);

    let set = ns.create(&workload("ReplicaSet", "set").replicas(0)).clean();
    let stray = ns.create(&pod("stray").label("app", "other")).clean();
    set_owners(&ns, &stray, &[controller(&set)])
        .warned("controllerRefs/badAdoption", &["ReplicaSet \"set\"", "selector does not match"]);
    ns.create(&pod("fitting").label("app", "set").owned_by(&[controller(&set)])).clean();
    ns.create(&secret("not-by-selector").owned_by(&[controller(&set)])).clean();
}

#[test]
fn an_owner_out_of_scope_or_not_served_is_warned_of() {
    let ns = namespace("refs");
    let [web] = config_maps(&ns, ["web"]);
    let role = || named("rbac.authorization.k8s.io/v1", "ClusterRole", &unique("scoped"));

    ns.create(&role().owned_by(&[owner(&web)]))
        .warned("controllerRefs/scope", &["cluster-scoped", "ConfigMap \"web\""]);
    ns.create(&role().owned_by(&[owner(&ns.get(&named("v1", "Namespace", &ns.namespace)))])).clean();
    for (name, api_version) in [("a", "v1"), ("b", "absent.example.com/v1")] {
        let unserved = owner(&web).with("/apiVersion", api_version).with("/kind", "Gadget");
        ns.create(&secret(name).owned_by(&[unserved])).warned("controllerRefs/scope", &["serves no such kind"]);
    }
}

#[test]
fn closing_a_cycle_is_warned_of_and_the_walk_is_bounded() {
    let ns = namespace("refs");
    let [a, b, c, outsider] = config_maps(&ns, ["a", "b", "c", "outsider"]);
    set_owners(&ns, &b, &[owner(&a)]).clean();
    set_owners(&ns, &c, &[owner(&b)]).clean();

    let chain = "owned by ConfigMap \"c\", which is owned by ConfigMap \"b\", which is owned by ConfigMap \"a\"";
    set_owners(&ns, &a, &[owner(&c)]).warned("controllerRefs/cycle", &[chain]);
    set_owners(&ns, &outsider, &[owner(&a)]).clean();
    set_owners(&ns, &outsider, &[owner(&outsider)]).warned("controllerRefs/cycle", &["would own itself"]);
    ns.merge(&a, &json!({}).label("unrelated", "edit")).clean();

    let [root] = config_maps(&ns, ["root"]);
    let leaf = (0..20).fold(root.clone(), |parent, depth| {
        ns.create(&config_map(&format!("level-{depth}")).owned_by(&[owner(&parent)])).clean()
    });
    set_owners(&ns, &root, &[owner(&leaf)]).clean();
}

#[test]
fn a_stale_update_gets_its_409() {
    let ns = namespace("refs");
    let [web, api] = config_maps(&ns, ["web", "api"]);
    let stale = ns.create(&secret("tls")).clean();
    set_owners(&ns, &stale, &[controller(&web)]).clean();
    ns.update(&stale.owned_by(&[controller(&api)])).refused(409, &["has been modified"]);
}
