//! What we apply into one entry of a webhook configuration, and whether a stored entry has it.

use serde_json::{Map, Value, json};

use crate::{
    guards::{Fails, Hook, REPLICAS},
    registration::{CONDITION_PREFIX, Condition, Entry},
};

/// A failed call fails the write at once, so unlike one that fails open it cannot hold writes up in a loop.
const FAIL_CLOSED_TIMEOUT_SECONDS: u64 = 5;

/// Our part of one entry.
pub struct Part {
    pub name: &'static str,
    /// What follows from the policy and the certificate, on which replicas can disagree.
    own: Value,
    /// For an entry that is not in the manifests, what it takes from the one that it is modelled on.
    inherited: Option<Map<String, Value>>,
}

pub fn named<'h>(hooks: &'h [Value], name: &str) -> Option<&'h Value> {
    hooks.iter().find(|hook| hook["name"] == name)
}

impl Part {
    /// Nothing if the shell lacks the entry or its model, which switches it off.
    pub fn of(entry: &Entry, hooks: &[Value], ca_bundle: Option<&str>) -> Option<Self> {
        let (name, modelled_on) = (entry.hook.entry, entry.hook.modelled_on.map(|model| model.entry));
        let shell = named(hooks, modelled_on.unwrap_or(name))?;
        let mut conditions: Vec<Value> = entry.conditions.iter().map(condition_json).collect();
        let inherited = modelled_on.map(|_| {
            let theirs = conditions_in(shell).iter().filter(|condition| !is_ours(condition)).enumerate();
            conditions.extend(theirs.map(|(index, condition)| {
                let expression = condition["expression"].as_str().unwrap_or_default();
                condition_json(&Condition::new(&format!("inherited-{index}"), expression.into()))
            }));
            inherit(entry.hook, shell, ca_bundle.is_some())
        });
        // Even an empty list of rules is applied, so that owning it shows a replica's hand.
        let mut own = json!({"name": name, "rules": entry.rules});
        if !conditions.is_empty() {
            own["matchConditions"] = conditions.into();
        }
        if let Some(ca_bundle) = ca_bundle {
            own["clientConfig"] = json!({"caBundle": ca_bundle});
        }
        Some(Self { name, own, inherited })
    }

    /// With the rules and conditions that the stored `hook` has, so that only the CA and the settings change.
    pub fn with_rules_of(mut self, hook: &Value) -> Self {
        let conditions: Vec<Value> = conditions_in(hook).iter().filter(|it| is_ours(it)).cloned().collect();
        let kept = json!({"rules": rules_in(hook), "matchConditions": (!conditions.is_empty()).then_some(conditions)});
        json_patch::merge(&mut self.own, &kept);
        self
    }

    pub fn to_json(&self) -> Value {
        let mut hook = Value::Object(self.inherited.clone().unwrap_or_default());
        json_patch::merge(&mut hook, &self.own);
        hook
    }

    pub fn has_own_settings(&self, hook: &Value) -> bool {
        let (wanted, ours) = (conditions_in(&self.own), conditions_in(hook).iter().filter(|each| is_ours(each)));
        let ca_bundle = &self.own["clientConfig"]["caBundle"];
        rules_in(hook) == rules_in(&self.own)
            && ours.clone().count() == wanted.len()
            && ours.into_iter().all(|condition| wanted.contains(condition))
            && (ca_bundle.is_null() || hook["clientConfig"]["caBundle"] == *ca_bundle)
    }

    pub fn has_inherited_settings(&self, hook: &Value) -> bool {
        let mut stored = hook.clone();
        if !self.own["clientConfig"].is_null() {
            remove_ca_bundle(&mut stored["clientConfig"]);
        }
        self.inherited.iter().flatten().all(|(field, value)| stored[field] == *value)
    }

    /// Whether `fields`, the FieldsV1 of our manager, still has all that it should. Anyone else's
    /// edit takes that away, so what differs then is the work of another replica.
    pub fn is_owned_in(&self, fields: &Value, hook: &Value) -> bool {
        let item = |name: &Value| format!("k:{}", json!({"name": name}));
        let owned = &fields["f:webhooks"][item(&self.own["name"])];
        let owns = |condition: &Value| owned["f:matchConditions"][item(&condition["name"])]["f:expression"].is_object();
        let ours: Vec<&Value> = conditions_in(hook).iter().filter(|condition| is_ours(condition)).collect();
        // Older servers register the replicas entry without a condition.
        let may_have_none =
            conditions_in(&self.own).is_empty() || rules_in(hook).is_empty() || self.name == REPLICAS.entry;
        owned["f:rules"].is_object()
            && (self.own["clientConfig"].is_null() || owned["f:clientConfig"]["f:caBundle"].is_object())
            && (may_have_none || !ours.is_empty())
            && ours.into_iter().all(owns)
    }
}

/// Everything that a user can set on `model`, such as the Service and the selectors.
fn inherit(hook: &Hook, model: &Value, is_ca_ours: bool) -> Map<String, Value> {
    let mut settings = model.as_object().cloned().unwrap_or_default();
    settings.retain(|field, _| !matches!(field.as_str(), "name" | "rules" | "matchConditions"));
    settings.insert("failurePolicy".into(), if hook.fails == Fails::Closed { "Fail" } else { "Ignore" }.into());
    if hook.fails == Fails::Closed {
        let timeout = model["timeoutSeconds"].as_u64().unwrap_or(0).max(FAIL_CLOSED_TIMEOUT_SECONDS);
        settings.insert("timeoutSeconds".into(), timeout.into());
    }
    if hook.converts_to.is_some() {
        settings.insert("matchPolicy".into(), "Equivalent".into());
    }
    let has_own_route = hook.modelled_on.is_some_and(|model| model.route != hook.route);
    if has_own_route {
        let policy = if hook.is_called_again { "IfNeeded" } else { "Never" };
        settings.insert("reinvocationPolicy".into(), policy.into());
    }
    if let Some(client_config) = settings.get_mut("clientConfig") {
        if is_ca_ours {
            remove_ca_bundle(client_config);
        }
        if has_own_route {
            reroute(client_config, hook.route);
        }
    }
    settings
}

/// Keeps what a proxy may need in front of the route.
fn reroute(client_config: &mut Value, route: &str) {
    for pointer in ["/service/path", "/url"] {
        if let Some(Value::String(address)) = client_config.pointer_mut(pointer) {
            address.replace_range(address.rfind("/mutate").unwrap_or(address.len()).., route);
        }
    }
}

fn remove_ca_bundle(client_config: &mut Value) {
    if let Some(client_config) = client_config.as_object_mut() {
        client_config.remove("caBundle");
    }
}

fn condition_json(condition: &Condition) -> Value {
    json!({"name": condition.name, "expression": condition.expression})
}

fn is_ours(condition: &Value) -> bool {
    condition["name"].as_str().is_some_and(|name| name.starts_with(CONDITION_PREFIX))
}

fn rules_in(hook: &Value) -> &[Value] {
    hook["rules"].as_array().map_or(&[], Vec::as_slice)
}

fn conditions_in(hook: &Value) -> &[Value] {
    hook["matchConditions"].as_array().map_or(&[], Vec::as_slice)
}
