//! The recipes in `examples/recipes`, against the writes of their controllers, and as `suggest` prints them.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    cli::{fieldwarden, json_of},
    gitops::replay::{self, Replay},
    planes::{define, exclusive},
    support::{
        Client, ControlPlane, Install, Object, ROOT, Reply,
        objects::{config_map, crd, deployment, named, secret, workload},
        unique,
    },
};

const DEPLOYERS: [&str; 5] = [
    "helm",
    "argocd ServerSideDiff=true",
    "argocd ServerSideDiff=true Replace=true",
    "kustomize-controller",
    "helm-controller",
];
const CONVERSION_CA: &str = "/spec/conversion/webhook/clientConfig/caBundle";

/// A controller sets a field of a manifest.
struct Case {
    manager: &'static str,
    manifest: Value,
    pointer: &'static str,
    value: Value,
}

fn cases() -> Vec<Case> {
    let case = |manager, manifest: &Value, pointer, value| Case { manager, manifest: manifest.clone(), pointer, value };
    let ca = json!(STANDARD.encode(rcgen::generate_simple_self_signed(["ca".into()]).unwrap().cert.pem()));
    let (web, set) = (deployment("web").replicas(2), workload("StatefulSet", "web").replicas(2));
    let service =
        named("v1", "Service", "web").with("/spec", json!({"ports": [{"port": 80}], "selector": {"app": "web"}}));
    let routes = json!([{"route": [{"destination": {"host": "a"}, "weight": 100}, {"destination": {"host": "b"}, "weight": 0}]}]);
    let mesh = named("networking.istio.io/v1", "VirtualService", "web").with("/spec/http", routes);
    let job = workload("CronJob", "web").with("/spec/suspend", false);
    let webhook =
        json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1/", "caBundle": ""}});
    let definition = crd("GROUP", "Thing").with("/spec/conversion", json!({"strategy": "Webhook", "webhook": webhook}));
    let api =
        json!({"group": "GROUP", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "caBundle": ""});
    let api = named("apiregistration.k8s.io/v1", "APIService", "v1.GROUP")
        .with("/spec", api)
        .with("/spec/service", json!({"namespace": "default", "name": "absent"}));
    let variable = json!([{"name": "STAKATER_APP_CONFIGMAP", "value": "1"}]);
    vec![
        case("Reloader", &web, "/spec/template/spec/containers/0/env", variable),
        case(
            "Reloader",
            &set,
            "/spec/template/metadata/annotations/reloader.stakater.com~1last-reloaded-from",
            json!("{}"),
        ),
        case("rollouts-controller", &service, "/spec/selector/rollouts-pod-template-hash", json!("abc")),
        case("rollouts-controller", &mesh, "/spec/http/0/route/0/weight", json!(80)),
        case("flagger", &web, "/spec/replicas", json!(0)),
        case("flagger", &service, "/spec/selector/app", json!("web-primary")),
        case("kube-green", &set, "/spec/replicas", json!(0)),
        case("kube-green", &job, "/spec/suspend", json!(true)),
        case("cert-manager-cainjector", &definition, CONVERSION_CA, ca.clone()),
        case("cert-manager-cainjector", &api, "/spec/caBundle", ca.clone()),
        case("agent", &service, "/metadata/annotations/field.cattle.io~1publicEndpoints", json!("[]")),
        case(
            "service-ca-operator",
            &config_map("ca").with("/data/service-ca.crt", ""),
            "/data/service-ca.crt",
            json!("ca"),
        ),
        case("service-ca-operator", &definition, CONVERSION_CA, ca.clone()),
        case("service-ca-operator", &api, "/spec/caBundle", ca),
    ]
}

fn deploy(ns: &Client, tool: &str, manifest: &Value) -> Reply {
    match tool {
        "helm" => ns.by("helm").apply(manifest),
        _ => Replay::new(replay::Tool::named(tool), ns.clone()).deploy(manifest),
    }
}

impl Case {
    /// Deploys it, has the controller write, and gives the manifest.
    fn start(&self, ns: &Client, tool: &str) -> Value {
        let group = format!("{}.example.com", unique("recipe"));
        let manifest: Value = serde_json::from_str(&self.manifest.to_string().replace("GROUP", &group)).unwrap();
        deploy(ns, tool, &manifest).ok();
        let controller =
            ns.as_account(if self.manager == "agent" { "cattle-system/cattle" } else { "some/controller" });
        if self.manager == "kube-green" {
            let part = named(manifest.text("/apiVersion"), manifest.text("/kind"), manifest.name());
            controller.by(self.manager).force_apply(&part.with(self.pointer, self.value.clone())).ok();
        } else {
            controller.by_agent(self.manager).edit(&manifest, |live| live.with(self.pointer, self.value.clone())).ok();
        }
        manifest
    }
}

fn aggregated_role(ns: &Client, tool: &str) -> (Value, Value) {
    let selector = json!([{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]);
    let role = named("rbac.authorization.k8s.io/v1", "ClusterRole", &unique("aggregated"))
        .with("/aggregationRule/clusterRoleSelectors", selector)
        .with("/rules", json!([]));
    deploy(ns, tool, &role).ok();
    let filled = ns.wait_for(&role, |stored| stored["rules"][0].is_object());
    (role, filled["rules"].clone())
}

fn recipe(name: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(format!("{ROOT}/examples/recipes/{name}.yaml")).unwrap()).unwrap()
}

#[test]
fn suggest_prints_each_controllers_whole_recipe_and_those_hold_under_each_tool() {
    let plane = ControlPlane::start();
    define(&plane, &crd("networking.istio.io", "VirtualService"));
    let suggested = || json_of(&fieldwarden(&plane, "suggest -A -o json"));
    let stranger = plane.namespace("stranger");
    stranger.by("agent").create(&config_map("c").label("a", "b")).ok();
    assert_eq!(suggested()["suggestions"], json!([]));
    for case in cases() {
        let (ns, is_an_api) = (plane.namespace("found"), case.manifest["kind"] == "APIService");
        // An API that is down would stall the discovery of everything after it.
        if !is_an_api {
            case.start(&ns, "helm");
        }
    }
    aggregated_role(&plane.admin, "kustomize-controller");

    let policy = suggested().text("/policy").replace("    mode: audit\n", "");
    let names = [
        "reloader",
        "argo-rollouts",
        "flagger",
        "kube-green",
        "cert-manager",
        "rancher",
        "openshift-service-ca",
        "role-aggregation",
    ];
    let whole: Vec<Value> = names.iter().flat_map(|name| recipe(name)["hold"].as_array().unwrap().clone()).collect();
    assert_eq!(serde_saphyr::from_str::<Value>(&policy).unwrap()["hold"], json!(whole), "{policy}");
    let _server = Install(&plane).complete(policy.split_once("kind: Policy\n").unwrap().1);
    assert_eq!(suggested()["suggestions"], json!([]));

    for (case, tool) in cases().iter().flat_map(|case| DEPLOYERS.map(|tool| (case, tool))) {
        let ns = plane.namespace("held");
        let manifest = case.start(&ns, tool).label("release", "2");
        deploy(&ns, tool, &manifest).ok();
        let stored = ns.get(&manifest);
        let kept = (stored.pointer(case.pointer), stored.label_value("release"));
        assert_eq!(kept, (Some(&case.value), "2"), "{} under {tool}", case.manager);
        if case.manager == "kube-green" {
            let awake = case.manifest.pointer(case.pointer).unwrap();
            ns.by_agent("kube-green").merge(&manifest, &json!({}).with(case.pointer, awake.clone())).ok();
            deploy(&ns, tool, &manifest).ok();
            assert_eq!(ns.get(&manifest).pointer(case.pointer), Some(awake));
        }
        ns.delete(&manifest).ok();
    }
    for tool in &DEPLOYERS[1..] {
        let (role, rules) = aggregated_role(&plane.admin, tool);
        assert_eq!(deploy(&plane.admin, tool, &role.label("release", "2")).ok()["rules"], rules, "{tool}");
    }
    let (role, _) = aggregated_role(&plane.admin, "helm");
    deploy(&plane.admin, "helm", &role).refused(409, &[".rules"]);
    deploy(&plane.admin, "helm", &role.without("/rules")).ok();
}

#[test]
fn a_generated_password_stays_and_an_operator_no_longer_strips_an_annotation() {
    let plane = exclusive();
    let (password, annotation) = (recipe("generated-password"), recipe("stripped-annotation"));
    let rules = format!("protect: {}\nhold: [{}, {}]", password["protect"], password["hold"][0], annotation["hold"][0]);
    let _server = plane.install().complete(&rules);
    for tool in DEPLOYERS {
        let ns = plane.namespace("db");
        let rendered = |password: &str| {
            secret("db")
                .label("app.kubernetes.io/name", "postgresql")
                .with("/data", json!({"password": password, "user": password}))
        };
        deploy(&ns, tool, &rendered("MQ==")).clean();
        assert_eq!(
            deploy(&ns, tool, &rendered("Mg==")).ok()["data"],
            json!({"password": "MQ==", "user": "Mg=="}),
            "{tool}"
        );
        let admin = ns.as_user("ada", &["database-admins"]).by("kubectl-patch");
        admin.merge(&secret("db"), &json!({"data": {"password": "Mw=="}})).ok();
        deploy(&ns, tool, &rendered("NA==")).ok();
        assert_eq!(ns.get(&secret("db")).text("/data/password"), "Mw==", "{tool}");
    }

    let (ns, key) = (plane.namespace("operated"), "dns.example.com/target");
    let (operator, service) =
        (ns.by_agent("my-operator/v1"), named("v1", "Service", "web").with("/spec/ports", json!([{"port": 1}])));
    operator.create(&service).ok();
    let annotated = ns.by_agent("dns-controller/v1").merge(&service, &json!({}).annotation(key, "lb")).ok();
    let stored = operator.edit(&service, |live| live.without("/metadata/annotations")).warned("hold/held", &[key]);
    assert_eq!(stored.version(), annotated.version());
}
