//! Fields of built-in kinds that are only valid together. A patch that changes one of them has to look at the others.

use serde_json::Value;

use super::Resource;
use crate::fields::{Literal, Path, Step};

const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
const HANDLERS: [&str; 4] = ["exec", "httpGet", "tcpSocket", "grpc"];
const ONLY_FOR_LOAD_BALANCERS: [&str; 3] =
    ["allocateLoadBalancerNodePorts", "loadBalancerClass", "loadBalancerSourceRanges"];
/// Every field that takes part in a constraint is at or under one of these, or is directly in `spec`.
const PLACES: [&str; 7] = ["strategy", "updateStrategy", "env", "volumes", "volumeMounts", "resources", "ports"];
/// A pod's containers are seven levels down in a CronJob.
const MAX_DEPTH: usize = 16;

/// False if no constraint is about this field, which saves reading the object.
pub fn may_involve(path: &Path) -> bool {
    let mut names = path.steps().iter().filter_map(Step::name);
    let is_whole = path.steps().len() == 2 || path.is_item();
    names.next() == Some("spec") && (is_whole || names.any(|name| PLACES.contains(&name) || PROBES.contains(&name)))
}

/// The probe that a field is a part of.
pub fn probe_around(path: &Path) -> Option<Path> {
    let is_a_probe =
        |above: &Path| above.steps().last().and_then(Step::name).is_some_and(|name| PROBES.contains(&name));
    path.and_above().skip(1).find(is_a_probe)
}

/// Whether it has one handler, with the port that it needs. The API server shows a missing port as 0.
pub fn is_a_whole_probe(probe: &Value) -> bool {
    let handlers: Vec<&str> = HANDLERS.into_iter().filter(|handler| has(probe, handler)).collect();
    matches!(handlers[..], [only] if only == "exec" || (has(&probe[only], "port") && probe[only]["port"] != 0))
}

/// A probe is invalid unless it has one of these.
pub fn targets_of(probe: &Path) -> [Path; 4] {
    HANDLERS.map(|handler| probe.field(handler).field(if handler == "exec" { "command" } else { "port" }))
}

/// For each constraint that an object with this `spec` breaks, the fields that take part, present or not.
pub fn broken(resource: &Resource, spec: &Value) -> Vec<Vec<Path>> {
    let (mut found, at) = (Vec::new(), Path::of(&["spec"]));
    let mut report = |names: &[&str]| found.push(names.iter().map(|name| at.field(name)).collect());
    if resource.is("horizontalpodautoscalers.autoscaling")
        && spec["minReplicas"].as_i64() > spec["maxReplicas"].as_i64()
    {
        report(&["minReplicas", "maxReplicas"]);
    }
    if resource.is("poddisruptionbudgets.policy") && has(spec, "minAvailable") && has(spec, "maxUnavailable") {
        report(&["minAvailable", "maxUnavailable"]);
    }
    if resource.is("services") {
        found.extend(of_service(spec, &at));
    }
    visit(spec, &at, &mut found);
    found
}

fn of_service(spec: &Value, at: &Path) -> Vec<Vec<Path>> {
    let kind = spec["type"].as_str().unwrap_or("ClusterIP");
    let mut surplus: Vec<Path> = Vec::new();
    if kind != "LoadBalancer" {
        surplus.extend(ONLY_FOR_LOAD_BALANCERS.iter().filter(|name| has(spec, name)).map(|name| at.field(name)));
    }
    if kind == "ClusterIP" {
        if has(spec, "externalTrafficPolicy") && !has(spec, "externalIPs") {
            surplus.push(at.field("externalTrafficPolicy"));
        }
        for port in items(&spec["ports"]).filter(|port| has(port, "nodePort")) {
            surplus.push(at.field("ports").then(key_of(port, &["port", "protocol"])).field("nodePort"));
        }
    }
    surplus.into_iter().map(|field| vec![at.field("type"), field]).collect()
}

fn visit(value: &Value, at: &Path, found: &mut Vec<Vec<Path>>) {
    if at.steps().len() > MAX_DEPTH {
        return;
    }
    if has(value, "containers") {
        found.extend(of_pod(value, at));
    }
    for (name, member) in value.as_object().into_iter().flatten().filter(|(_, member)| member.is_object()) {
        let here = at.field(name);
        let is_strategy = matches!(name.as_str(), "strategy" | "updateStrategy");
        if is_strategy
            && has(member, "rollingUpdate")
            && matches!(member["type"].as_str(), Some("Recreate" | "OnDelete"))
        {
            found.push(vec![here.field("type"), here.field("rollingUpdate")]);
        }
        visit(member, &here, found);
    }
}

fn of_pod(pod: &Value, at: &Path) -> Vec<Vec<Path>> {
    let (mut found, volumes) = (Vec::new(), at.field("volumes"));
    for volume in items(&pod["volumes"]) {
        let sources: Vec<&String> = volume.as_object().into_iter().flatten().map(|(name, _)| name).collect();
        if sources.len() > 2 {
            let item = volumes.then(key_of(volume, &["name"]));
            found.push(sources.into_iter().filter(|name| *name != "name").map(|name| item.field(name)).collect());
        }
    }
    let volume_names: std::collections::HashSet<&Value> = items(&pod["volumes"]).map(|it| &it["name"]).collect();
    for list in ["containers", "initContainers"] {
        for container in items(&pod[list]) {
            let here = at.field(list).then(key_of(container, &["name"]));
            found.extend(of_container(container, &here));
            for mount in items(&container["volumeMounts"]).filter(|mount| !volume_names.contains(&mount["name"])) {
                let item = here.field("volumeMounts").then(key_of(mount, &["mountPath"]));
                found.push(vec![item, volumes.then(key_of(mount, &["name"]))]);
            }
        }
    }
    found
}

fn of_container(container: &Value, at: &Path) -> Vec<Vec<Path>> {
    let mut found = Vec::new();
    for variable in items(&container["env"]).filter(|it| has(it, "value") && has(it, "valueFrom")) {
        let item = at.field("env").then(key_of(variable, &["name"]));
        found.push(vec![item.field("value"), item.field("valueFrom")]);
    }
    for name in PROBES.into_iter().filter(|name| has(container, name)) {
        if !is_a_whole_probe(&container[name]) {
            found.push(vec![at.field(name)]);
        }
    }
    let resources = &container["resources"];
    for (name, request) in resources["requests"].as_object().into_iter().flatten() {
        if quantity(request).zip(quantity(&resources["limits"][name])).is_some_and(|(request, limit)| request > limit) {
            found.push(["requests", "limits"].map(|side| at.field("resources").field(side).field(name)).into());
        }
    }
    found
}

fn has(map: &Value, name: &str) -> bool {
    !map[name].is_null()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn key_of(item: &Value, names: &[&str]) -> Step {
    Step::key(names.iter().map(|&name| (name.to_owned(), Literal::from(item[name].clone()))))
}

/// A quantity such as `500m` or `2Gi`, closely enough to compare two.
fn quantity(value: &Value) -> Option<f64> {
    const POWERS: [&str; 6] = ["K", "M", "G", "T", "P", "E"];
    let text = value.as_str()?;
    let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let (base, letter): (f64, _) = suffix.strip_suffix('i').map_or((1000.0, suffix), |letter| (1024.0, letter));
    let power = match letter {
        "n" => -3,
        "u" => -2,
        "m" => -1,
        "" => 0,
        _ => (1..).zip(POWERS).find(|(_, name)| name.eq_ignore_ascii_case(letter))?.0,
    };
    Some(number.parse::<f64>().ok()? * base.powi(power))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_compare_by_value() {
        let rising =
            ["1n", "500m", "1", "1k", "1Ki", "2e3", "1M", "512Mi", "1G", "1Gi"].map(|it| quantity(&json!(it)).unwrap());
        assert!(rising.is_sorted_by(|a, b| a < b), "{rising:?}");
        assert_eq!(quantity(&json!("much")), None);
    }
}
