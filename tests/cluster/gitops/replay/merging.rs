//! What the tools work out on their own side: kubectl's three-way merge, and the folding of entries.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// The key of each list that is merged item by item, among those that the tests deploy.
fn key_of(list: &str) -> Option<&'static str> {
    match list {
        "containers" | "env" => Some("name"),
        "ports" => Some("port"),
        _ => None,
    }
}

/// `live`, with what `wanted` declares and without what only `last` declared. `name` is the field that they are of.
pub fn three_way(name: &str, last: &Value, wanted: &Value, live: &Value) -> Value {
    match (wanted, live, key_of(name)) {
        (Value::Object(members), Value::Object(stored), _) => {
            let mut merged = stored.clone();
            merged.retain(|key, _| members.contains_key(key) || last[key].is_null());
            for (key, member) in members {
                merged.insert(key.clone(), three_way(key, &last[key], member, &live[key]));
            }
            // A strategy that changes keeps only the keys that the manifest has.
            if name == "strategy" && merged != *stored {
                merged.retain(|key, _| members.contains_key(key));
            }
            merged.into()
        }
        (Value::Array(items), Value::Array(stored), Some(key)) => {
            let same_item = |list: &Value, item: &Value| {
                list.as_array().into_iter().flatten().find(|it| it[key] == item[key]).cloned().unwrap_or_default()
            };
            let declared = items.iter().map(|item| three_way("", &same_item(last, item), item, &same_item(live, item)));
            let others =
                stored.iter().filter(|item| same_item(wanted, item).is_null() && same_item(last, item).is_null());
            declared.chain(others.cloned()).collect()
        }
        _ => wanted.clone(),
    }
}

/// Each plain value of an object, by the steps that FieldsV1 would have for it.
pub fn leaves(object: &Value) -> BTreeMap<Vec<String>, Value> {
    fn walk(name: &str, value: &Value, at: &[String], found: &mut BTreeMap<Vec<String>, Value>) {
        match (value, key_of(name)) {
            (Value::Object(members), _) => {
                for (key, member) in members {
                    walk(key, member, &[at, &[format!("f:{key}")]].concat(), found);
                }
            }
            (Value::Array(items), Some(key)) => {
                for item in items {
                    walk("", item, &[at, &[format!("k:{}", json!({key: item[key]}))]].concat(), found);
                }
            }
            _ => _ = found.insert(at.into(), value.clone()),
        }
    }
    let mut found = BTreeMap::new();
    walk("", object, &[], &mut found);
    found.retain(|steps, _| {
        let names: Vec<&str> = steps.iter().map(String::as_str).collect();
        matches!(names[..], ["f:metadata", "f:labels" | "f:annotations", ..])
            || !matches!(names[0], "f:metadata" | "f:status")
    });
    found
}

/// Sets or removes one of the [`leaves`] that is there already.
pub fn with_leaf(mut object: Value, steps: &[String], value: Option<&Value>) -> Value {
    let (last, above) = steps.split_last().unwrap();
    let holder = above.iter().fold(&mut object, |at, step| match step.strip_prefix("k:") {
        Some(key) => {
            let key: BTreeMap<String, Value> = serde_json::from_str(key).unwrap();
            at.as_array_mut().unwrap().iter_mut().find(|item| key.iter().all(|(name, it)| item[name] == *it)).unwrap()
        }
        None => &mut at[&step[2..]],
    });
    json_patch::merge(holder, &json!({&last[2..]: value}));
    object
}

/// With each quantity in mebibytes spelled as its Go type would, which the tools read a manifest into before they compare it.
pub fn canonical(manifest: Value) -> Value {
    let respell = |object, (steps, value): (Vec<String>, Value)| match value
        .as_str()
        .and_then(|text| text.strip_suffix("Mi")?.parse::<u32>().ok())
    {
        Some(size) if size % 1024 == 0 => with_leaf(object, &steps, Some(&format!("{}Gi", size / 1024).into())),
        _ => object,
    };
    leaves(&manifest).into_iter().fold(manifest, respell)
}

/// Whether `manager` owns one of the [`leaves`], or the atomic map around it.
pub fn owns(object: &Value, manager: &str, steps: &[String]) -> bool {
    let has_it = |entry: &Value| {
        let mut set = &entry["fieldsV1"];
        for step in steps {
            set = &set[step];
            if *set == json!({}) {
                return true;
            }
        }
        false
    };
    entries_of(object).iter().any(|entry| entry["manager"] == manager && has_it(entry))
}

fn entries_of(object: &Value) -> Vec<Value> {
    object["metadata"]["managedFields"].as_array().cloned().unwrap_or_default()
}

/// The entries once those that `is_taken` picks have become part of the `Apply` entry of `applier`. Nothing if it picks none.
pub fn folded(object: &Value, applier: &str, is_taken: impl Fn(&Value) -> bool) -> Option<Vec<Value>> {
    let (taken, mut entries): (Vec<_>, Vec<_>) =
        entries_of(object).into_iter().partition(|entry| entry["subresource"].is_null() && is_taken(entry));
    let mut own = taken.first()?.clone();
    (own["manager"], own["operation"]) = (applier.into(), "Apply".into());
    if let Some(at) = entries.iter().position(|entry| entry["manager"] == applier && entry["operation"] == "Apply") {
        own = entries.remove(at);
    }
    for entry in &taken {
        unite(&mut own["fieldsV1"], &entry["fieldsV1"]);
    }
    entries.push(own);
    Some(entries)
}

fn unite(into: &mut Value, from: &Value) {
    // An empty set is a field that is owned itself.
    if (*into == json!({})) != (*from == json!({})) {
        into["."] = json!({});
    }
    for (key, child) in from.as_object().unwrap() {
        if into[key].is_null() { into[key] = child.clone() } else { unite(&mut into[key], child) }
    }
}
