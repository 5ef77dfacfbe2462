//! Manifests to write, and ways to read what comes back.

use serde_json::{Value, json};

pub const CLUSTER_SCOPED: &[&str] = &[
    "APIService",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "ManagedCluster",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "StorageClass",
    "SubjectAccessReview",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

pub const COUNT: &[&str] = &["spec", "replicas"];

pub trait Object: Sized {
    /// Sets the value at a JSON pointer, making the maps on the way.
    #[must_use]
    fn with(self, pointer: &str, value: impl Into<Value>) -> Self;
    #[must_use]
    fn without(self, pointer: &str) -> Self;
    /// The string at a JSON pointer, or the empty one.
    fn text(&self, pointer: &str) -> &str;
    /// The managers that own a field, with the subresource if there is one.
    fn owners_of(&self, field: &[&str]) -> Vec<String>;

    #[must_use]
    fn replicas(self, count: i64) -> Self {
        self.with("/spec/replicas", count)
    }

    #[must_use]
    fn image(self, image: &str) -> Self {
        self.with("/spec/template/spec/containers/0/image", image)
    }

    #[must_use]
    fn label(self, key: &str, value: impl Into<Value>) -> Self {
        self.with(&format!("/metadata/labels/{}", escape(key)), value)
    }

    #[must_use]
    fn annotation(self, key: &str, value: impl Into<Value>) -> Self {
        self.with(&format!("/metadata/annotations/{}", escape(key)), value)
    }

    #[must_use]
    fn owned_by(self, references: &[Value]) -> Self {
        self.with("/metadata/ownerReferences", references)
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    fn stored_image(&self) -> &str {
        self.text("/spec/template/spec/containers/0/image")
    }

    fn label_value(&self, key: &str) -> &str {
        self.text(&format!("/metadata/labels/{}", escape(key)))
    }

    fn annotation_value(&self, key: &str) -> &str {
        self.text(&format!("/metadata/annotations/{}", escape(key)))
    }

    fn label_owners(&self, key: &str) -> Vec<String> {
        self.owners_of(&["metadata", "labels", key])
    }
}

impl Object for Value {
    fn with(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        let slot = pointer.split('/').skip(1).fold(&mut self, |at, step| match step.parse::<usize>() {
            Ok(index) if at.is_array() => &mut at[index],
            _ => &mut at[unescape(step)],
        });
        *slot = value.into();
        self
    }

    fn without(mut self, pointer: &str) -> Self {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        self.pointer_mut(parent).and_then(Value::as_object_mut).and_then(|map| map.remove(&unescape(key)));
        self
    }

    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn owners_of(&self, field: &[&str]) -> Vec<String> {
        let owns =
            |entry: &&Value| field.iter().fold(&entry["fieldsV1"], |set, name| &set[format!("f:{name}")]).is_object();
        let name = |entry: &Value| match entry.text("/subresource") {
            "" => entry.text("/manager").to_owned(),
            subresource => format!("{} ({subresource})", entry.text("/manager")),
        };
        let mut owners: Vec<String> =
            self["metadata"]["managedFields"].as_array().into_iter().flatten().filter(owns).map(name).collect();
        owners.sort();
        owners
    }
}

pub fn is_sealed(stored: &Value) -> bool {
    stored["metadata"]["managedFields"].as_array().unwrap().iter().any(|entry| entry["manager"] == "fieldwarden-seal")
}

pub fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

fn unescape(step: &str) -> String {
    step.replace("~1", "/").replace("~0", "~")
}

pub fn named(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn namespace(name: &str) -> Value {
    named("v1", "Namespace", name)
}

pub fn config_map(name: &str) -> Value {
    named("v1", "ConfigMap", name)
}

pub fn secret(name: &str) -> Value {
    named("v1", "Secret", name)
}

pub fn pod(name: &str) -> Value {
    named("v1", "Pod", name).with("/spec", json!({"containers": [{"name": "app", "image": "app:v1"}]}))
}

pub fn deployment(name: &str) -> Value {
    workload("Deployment", name)
}

/// Any kind that makes pods, which it labels `app: <name>`. It declares no count.
pub fn workload(kind: &str, name: &str) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod(name)["spec"]});
    let job = json!({"template": template.clone().with("/spec/restartPolicy", "Never")});
    let selecting = json!({"selector": {"matchLabels": labels}, "template": template});
    let (api_version, spec) = match kind {
        "ReplicationController" => ("v1", selecting.with("/selector", labels)),
        "Job" => ("batch/v1", job),
        "CronJob" => ("batch/v1", json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job}})),
        // There is no kubelet to make the first pod ready.
        "StatefulSet" => ("apps/v1", selecting.with("/podManagementPolicy", "Parallel")),
        "DaemonSet" => ("apps/v1", selecting.with("/template/spec/tolerations", json!([{"operator": "Exists"}]))),
        _ => ("apps/v1", selecting),
    };
    named(api_version, kind, name).with("/spec", spec)
}

pub fn claim_template(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}})
}

pub fn hpa(target: &Value, minimum: i64) -> Value {
    let reference = json!({"apiVersion": target["apiVersion"], "kind": target["kind"], "name": target.name()});
    named("autoscaling/v2", "HorizontalPodAutoscaler", target.name())
        .with("/spec", json!({"scaleTargetRef": reference, "minReplicas": minimum, "maxReplicas": 20}))
}

/// A reference to a stored object.
pub fn owner(stored: &Value) -> Value {
    json!({"apiVersion": stored["apiVersion"], "kind": stored["kind"], "name": stored.name(), "uid": stored["metadata"]["uid"]})
}

pub fn controller(stored: &Value) -> Value {
    owner(stored).with("/controller", true)
}

pub fn plural(kind: &str) -> String {
    let lower = kind.to_lowercase();
    match lower.strip_suffix('y') {
        _ if kind == "Endpoints" => lower,
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
        _ if lower.ends_with('s') => format!("{lower}es"),
        _ => format!("{lower}s"),
    }
}

/// A definition with one version, `v1`, that accepts any content.
pub fn crd(group: &str, kind: &str) -> Value {
    let plural = plural(kind);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group,
        "scope": if CLUSTER_SCOPED.contains(&kind) { "Cluster" } else { "Namespaced" },
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    named("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}")).with("/spec", spec)
}

/// An aggregated API whose Service does not exist.
pub fn dead_api(group: &str) -> Value {
    let service = json!({"namespace": "default", "name": "absent"});
    let spec =
        json!({"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": service});
    named("apiregistration.k8s.io/v1", "APIService", &format!("v1.{group}")).with("/spec", spec)
}

pub fn cluster_role_binding(name: &str, role: &str, group: &str) -> Value {
    named("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", name)
        .with("/roleRef", json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}))
        .with("/subjects", json!([{"kind": "Group", "name": group}]))
}

/// A configuration with one entry, which fails closed.
pub fn webhook_configuration(kind: &str, name: &str, client_config: &Value, rules: &Value) -> Value {
    let hook = json!({
        "name": format!("{name}.example.com"),
        "clientConfig": client_config,
        "rules": rules,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    named("admissionregistration.k8s.io/v1", kind, name).with("/webhooks", json!([hook]))
}

/// The text without the times of holds, which differ between a dry run and a write, or between two objects.
pub fn without_times(text: &str) -> String {
    let mut rest = text.to_owned();
    let is_a_time =
        |word: &&str| humantime::parse_rfc3339(word).is_ok() || (word.len() == 10 && word.parse::<u64>().is_ok());
    for time in text.split(['"', '\\', '|']).filter(is_a_time) {
        rest = rest.replace(time, "TIME");
    }
    rest
}
