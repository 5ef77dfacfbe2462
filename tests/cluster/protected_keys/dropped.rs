//! What a write loses by the schema of its API version, beside what the API server alone then stores.

use serde_json::{Value, json};

use super::{
    CHANGED,
    detours::{custom, define_versions, let_the_server_read, namespace, number},
    keeper, mallory,
};
use crate::support::Object;

fn object(properties: Value) -> Value {
    json!({"type": "object"}).with("/properties", properties)
}

fn map_of(member: Value) -> Value {
    json!({"type": "object"}).with("/additionalProperties", member)
}

fn list_of(item: Value) -> Value {
    json!({"type": "array"}).with("/items", item)
}

fn open(schema: Value) -> Value {
    schema.with("/x-kubernetes-preserve-unknown-fields", true)
}

/// A name, the stored version's schema of `spec.<name>`, that of the writer's, and some values for it.
fn shapes() -> Vec<(&'static str, Value, Value, Vec<Value>)> {
    let (both, memory) = (object(number("cpu").with("/memory/type", "integer")), object(number("memory")));
    let usual = both.clone().with("/properties/cpu/default", 3);
    let any = open(json!({"type": "object"}));
    let only_a = |member: &Value| object(json!({"a": member}));
    let atomic = |schema: Value| schema.with("/x-kubernetes-map-type", "atomic");
    let (full, spare) = (json!({"cpu": 1, "memory": 1}), json!({"memory": 1}));
    let in_a = vec![json!({"a": full}), json!({"a": spare})];
    let in_list = vec![json!([full]), json!([spare])];
    let deep = |end: &Value| (0..55).fold(end.clone(), |inner, _| only_a(&inner));
    let deep_values = [&full, &spare].map(|end| (0..55).fold(end.clone(), |inner, _| json!({"a": inner})));
    let of_x = [
        ("maps", map_of(both.clone()), map_of(memory.clone()), in_a.clone()),
        ("structAndMap", only_a(&both), map_of(memory.clone()), in_a.clone()),
        ("openAndClosed", any.clone(), only_a(&memory), in_a.clone()),
        ("bothOpen", any.clone(), open(only_a(&memory)), in_a.clone()),
        ("openAndMap", any.clone(), map_of(memory.clone()), in_a.clone()),
        ("mapAndOpen", map_of(both.clone()), open(only_a(&memory)), in_a.clone()),
        ("openAndAnyName", any.clone(), map_of(json!(true)), vec![json!({"a": full}), json!({"a": 1})]),
        ("atomicMaps", atomic(map_of(both.clone())), atomic(map_of(memory.clone())), in_a.clone()),
        ("openAndList", open(json!({})), list_of(memory.clone()), in_list.clone()),
        ("openAroundList", any, only_a(&list_of(memory.clone())), vec![json!({"a": [full]})]),
        ("openList", open(list_of(json!({"type": "object"}))), list_of(memory.clone()), in_list.clone()),
        ("mapAndText", map_of(json!({"type": "integer"})), json!({"type": "string"}), vec![spare.clone()]),
        ("listAndText", list_of(memory.clone()), json!({"type": "string"}), vec![json!([spare])]),
        ("defaultInMap", map_of(usual.clone()), map_of(memory.clone()), in_a),
        ("defaultInList", list_of(usual.clone()), list_of(memory.clone()), in_list),
        ("deep", deep(&both), deep(&memory), deep_values.into()),
    ];
    let around = |(name, stored, other, values): (&'static str, Value, Value, Vec<Value>)| {
        let values = values.into_iter().map(|value| json!({"x": value})).collect();
        (name, object(json!({"x": stored})), object(json!({"x": other})), values)
    };
    let mut all: Vec<_> = of_x.into_iter().map(around).collect();
    let default_list = list_of(usual.clone()).with("/default", json!([spare]));
    all.push((
        "defaultList",
        object(json!({"x": default_list})),
        object(json!({})),
        vec![json!({}), json!({"x": [full]})],
    ));
    let hosts = list_of(json!({"type": "string"})).with("/default", json!(["a", "b"]));
    let counts = map_of(json!({"type": "integer"})).with("/default", json!({"a": 1}));
    for (name, schema, less) in
        [("emptyList", &hosts, json!([])), ("shortList", &hosts, json!(["a"])), ("emptyMap", &counts, json!({}))]
    {
        all.push((name, object(json!({"x": schema})), object(json!({})), vec![json!({}), json!({"x": less})]));
    }
    let default_struct = usual.with("/default", json!({}));
    all.push((
        "sibling",
        object(json!({"y": default_struct, "z": both.with("/default", json!({"cpu": 3}))})),
        object(json!({})),
        vec![json!({"y": spare}), json!({"y": full}), json!({"z": spare})],
    ));
    all
}

#[test]
fn a_write_is_denied_just_where_it_would_drop_something_and_with_no_read_at_least_there() {
    let shapes = shapes();
    let stored: Value = shapes.iter().map(|(name, stored, ..)| (*name, stored.clone())).collect();
    let other: Value = shapes.iter().map(|(name, _, other, _)| (*name, other.clone())).collect();
    for (kind, is_readable) in [("Pot", true), ("Pan", false)] {
        define_versions(kind, [stored.clone(), other.clone()], json!({"strategy": "None"}), "enforced-keys");
        if is_readable {
            let_the_server_read("pots");
        }
        let (guarded, alone) = (namespace("shapes"), namespace("alone"));
        let (older, label) = (custom(kind, "v2", json!({})), json!({}).label("a", "b"));
        let mut denials = 0;
        for (name, value) in shapes.iter().flat_map(|(name, _, _, values)| values.iter().map(move |it| (name, it))) {
            let whole = custom(kind, "v1", json!({*name: value}));
            let protected = |object: Value| {
                let place = &object["spec"][name];
                json!([place["x"], if is_readable { &place["y"]["cpu"] } else { &Value::Null }])
            };
            let before = protected(keeper(&alone).apply(&whole).ok());
            mallory(&alone).merge(&older, &label).ok();
            let is_dropped = protected(alone.get(&whole)) != before;

            keeper(&guarded).apply(&whole).clean();
            let reply = mallory(&guarded).merge(&older, &label);
            assert_eq!(protected(guarded.get(&whole)), before, "{kind} {name} {value}");
            if is_dropped {
                let verb = if is_readable { "drops" } else { "may drop" };
                reply.denied(CHANGED, &[&format!("{verb} the field .spec.{name}")]);
                denials += 1;
            } else if is_readable {
                assert_eq!(reply.status, 200, "{name} {value}: {}", reply.message());
            }
            for ns in [&guarded, &alone] {
                ns.delete(&whole).ok();
            }
        }
        assert_eq!(denials, shapes.len() - usize::from(!is_readable), "each shape has one value that is dropped");
    }
}

#[test]
fn an_owners_entry_in_a_third_version_shows_a_drop() {
    define_versions("Urn", ["size", "other", "size"].map(number), json!({"strategy": "None"}), "enforced-keys");
    let (ns, older) = (namespace("third"), custom("Urn", "v2", json!({"free": 1})));
    keeper(&ns).apply(&custom("Urn", "v3", json!({"size": 1}))).clean();
    mallory(&ns).merge(&older, &older).denied(CHANGED, &["may drop the field .spec.size"]);
}

#[test]
fn with_no_read_a_write_passes_where_nothing_can_be_dropped() {
    let stored = json!({"any": open(json!({"type": "object"})), "list": list_of(object(number("a")))});
    let texts = list_of(json!({"type": "string"}));
    let known = object(json!({"hosts": texts, "rows": list_of(texts.clone())}));
    let named = json!({"any": open(known), "list": list_of(object(number("b")))});
    let [stored, named] = [stored, named].map(|it| json!({"size": object(it)}));
    define_versions("Jar", [stored, named], json!({"strategy": "None"}), "enforced-keys");
    let stored = json!({"size": object(number("a").with("/b/type", "integer"))});
    let [lacking, third] =
        [number("a"), number("a").with("/old/type", "integer")].map(|it| json!({"size": object(it)}));
    define_versions("Mug", [stored, lacking, third], json!({"strategy": "None"}), "enforced-keys");

    for (kind, version, size) in [
        ("Jar", "v1", json!({"any": {"hosts": ["a", "{{ .Host }}"]}})),
        ("Jar", "v1", json!({"any": {"rows": [["a"], ["b"]]}})),
        ("Jar", "v1", json!({"any": {}})),
        ("Jar", "v1", json!({})),
        ("Mug", "v3", json!({"a": 1, "old": 1})),
    ] {
        let (ns, whole) = (namespace("kept"), custom(kind, version, json!({"size": size})));
        let before = keeper(&ns).apply(&whole).ok();
        mallory(&ns).merge(&custom(kind, "v2", json!({})), &json!({}).label("a", "b")).ok();
        assert_eq!(ns.get(&whole)["spec"], before["spec"]);
        mallory(&ns).merge(&whole, &json!({"spec": {"size": null}})).denied(CHANGED, &[".spec.size"]);
    }
}
