//! The objects of the twin test, and the places in them that get written.

use serde_json::{Value, json};

use crate::support::{
    Object,
    objects::{config_map, deployment, hpa, named, secret},
};

pub struct Kind {
    pub name: &'static str,
    pub resource: &'static str,
    pub base: Value,
    pub knobs: Vec<Knob>,
    /// The same object in another API version.
    pub convert: Option<fn(Value) -> Value>,
}

/// One place. In its path, a step such as `name=app` is an item.
pub struct Knob {
    pub path: String,
    /// What is compared, where another knob lies inside this one.
    read: String,
    pub values: Vec<Value>,
    pub is_required: bool,
    /// The atomic map or list that it is in, which has one owner.
    pub atomic: Option<&'static str>,
}

fn knob(path: &str, values: impl IntoIterator<Item = impl Into<Value>>) -> Knob {
    let values = values.into_iter().map(Into::into).collect();
    Knob { path: path.into(), read: path.into(), values, is_required: false, atomic: None }
}

impl Knob {
    fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    fn read_at(self, inside: &str) -> Self {
        Self { read: format!("{}/{inside}", self.path), ..self }
    }

    fn within(self, atomic: &'static str) -> Self {
        Self { atomic: Some(atomic), ..self }
    }

    pub fn get(&self, object: &Value) -> Value {
        value_at(object, &self.read)
    }

    /// With the knobs that lie inside it.
    pub fn whole(&self, object: &Value) -> Value {
        value_at(object, &self.path)
    }

    /// Null removes it. Nothing is set in an item or a probe that is not there.
    pub fn set(&self, mut object: Value, value: &Value) -> Value {
        put(&mut object, &self.path.split('/').collect::<Vec<_>>(), value);
        object
    }
}

fn value_at(object: &Value, path: &str) -> Value {
    path.split('/').fold(object, |at, step| position(at, step).map_or(&at[step], |index| &at[index])).clone()
}

/// Of several items with one name, the last one counts.
fn position(list: &Value, step: &str) -> Option<usize> {
    let Some((key, value)) = step.split_once('=') else { return step.parse().ok() };
    list.as_array()?.iter().rposition(|item| item[key] == value)
}

fn put(at: &mut Value, steps: &[&str], value: &Value) {
    let is_item = |step: &str| step.contains('=') || step.parse::<usize>().is_ok();
    let (step, rest) = steps.split_first().unwrap();
    match (position(at, step), rest) {
        (Some(_), []) if value.is_null() => {
            while let Some(index) = position(at, step) {
                at.as_array_mut().unwrap().remove(index);
            }
        }
        (Some(index), []) => at[index] = value.clone(),
        (Some(index), _) => put(&mut at[index], rest, value),
        (None, []) if is_item(step) && !value.is_null() => {
            let mut items = at.as_array().cloned().unwrap_or_default();
            // In front, so that the other items move.
            items.insert(0, value.clone());
            *at = items.into();
        }
        (None, _) if is_item(step) || (*step == "readinessProbe" && !rest.is_empty() && at[step].is_null()) => {}
        (None, _) => {
            let mut member = value.clone();
            if !rest.is_empty() {
                member = at[step].clone();
                put(&mut member, rest, value);
            }
            if member.is_null() || member == json!([]) {
                at.as_object_mut().map(|map| map.remove(*step));
            } else {
                at[step] = member;
            }
        }
    }
}

const TEXTS: [&str; 3] = ["v1", "v2", "v3"];
pub const APP: &str = "spec/template/spec/containers/name=app";

fn keys() -> [Knob; 2] {
    [knob("metadata/labels/team", TEXTS), knob("metadata/annotations/note", TEXTS)]
}

fn workload() -> Vec<Knob> {
    const SIDECAR: &str = "spec/template/spec/containers/name=side";
    let variable = |name: &str| TEXTS.map(|value| json!({"name": name, "value": value}));
    let rolling = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2}});
    vec![
        knob(&format!("{APP}/image"), TEXTS).required(),
        knob(&format!("{APP}/env/name=A"), variable("A")),
        knob(&format!("{APP}/readinessProbe"), [80, 81].map(|port| json!({"tcpSocket": {"port": port}})))
            .read_at("tcpSocket"),
        knob(&format!("{APP}/readinessProbe/timeoutSeconds"), [2, 3]),
        knob(SIDECAR, TEXTS.map(|image| json!({"name": "side", "image": image}))).read_at("image"),
        knob(&format!("{SIDECAR}/env/name=B"), variable("B")),
        knob("spec/strategy", [json!({"type": "Recreate"}), json!({"type": "RollingUpdate"}), rolling]).read_at("type"),
        knob("spec/revisionHistoryLimit", [3, 5]),
        knob("spec/replicas", [2, 3, 4]),
    ]
}

fn ingress() -> Kind {
    let backend = |name: &str| json!({"service": {"name": name, "port": {"number": 80}}});
    let rule = |host: &str| json!({"host": host, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend("v1")}]}});
    let service =
        |host: &str| knob(&format!("spec/rules/host={host}/http/paths/0/backend/service/name"), TEXTS).required();
    let path = knob("spec/rules/host=a/http/paths/0/path", ["/", "/other"]).required();
    let knobs = [service("a"), service("b"), path, knob("spec/rules/host=c", [rule("c")])].map(|it| it.within("rules"));
    let base = named("networking.k8s.io/v1", "Ingress", "").with("/spec/rules", [rule("a"), rule("b")]);
    Kind { name: "Ingress", resource: "ingresses", base, knobs: knobs.into(), convert: None }
}

fn autoscaler() -> Kind {
    let cpu = |percent| json!([{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": percent}}}]);
    let as_v1 = |object: Value| {
        let target = object["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"].clone();
        let object = object.with("/apiVersion", "autoscaling/v1").without("/spec/metrics").without("/status");
        object.with("/spec/targetCPUUtilizationPercentage", target)
    };
    let knobs = vec![
        knob("spec/metrics", [50, 60, 70].map(cpu)).required(),
        knob("spec/minReplicas", [2, 3, 4]),
        knob("spec/maxReplicas", [8, 9]).required(),
    ];
    Kind {
        name: "HPA",
        resource: "hpa",
        base: hpa(&deployment("absent"), 1).without("/spec/minReplicas"),
        knobs,
        convert: Some(as_v1),
    }
}

pub fn all() -> Vec<Kind> {
    let kind = |name, resource, base, knobs: Vec<Knob>| Kind { name, resource, base, knobs, convert: None };
    let data = ["a", "b", "c", "p"].map(|key| knob(&format!("data/{key}"), TEXTS)).into_iter().chain(keys());
    let selector = ["role", "tier"].map(|key| knob(&format!("spec/selector/{key}"), TEXTS).within("selector"));
    let service =
        named("v1", "Service", "").with("/spec", json!({"ports": [{"port": 80}], "selector": {"app": "web"}}));
    let lists = [json!(["x"]), json!(["x", "y"]), json!({"z": 1})];
    let custom = || {
        vec![knob("spec/tuned/level", [1, 2, 3]), knob("spec/tuned/shape", lists.clone()), knob("spec/other", TEXTS)]
    };
    let gear = named("twin.example.com/v1", "Gear", "").with("/spec/size", 1);
    let mut mirrored = workload();
    mirrored.truncate(2);
    vec![
        kind("Deployment", "deploy", deployment("web"), workload().into_iter().chain(keys()).collect()),
        kind("ConfigMap", "cm", config_map("").label("app", "web"), data.collect()),
        kind("Deployment behind a mirror", "deploy", deployment("web").label("mirrored", "yes"), mirrored),
        kind(
            "Service",
            "svc",
            service,
            selector.into_iter().chain([knob("metadata/annotations/note", TEXTS)]).collect(),
        ),
        ingress(),
        autoscaler(),
        kind("Gear", "gears", gear.clone(), custom()),
        // Where an applier drops a map, Kubernetes itself prunes the members that others own in another version. So this one keeps it.
        Kind {
            convert: Some(|it| it.with("/apiVersion", "twin.example.com/v2")),
            ..kind("Gear in two versions", "gears", gear.with("/spec/tuned/fixed", 1), custom())
        },
        kind(
            "Secret",
            "secret",
            secret(""),
            ["a", "b"].map(|key| knob(&format!("data/{key}"), ["MQ==", "Mg==", "Mw=="])).into(),
        ),
    ]
}
