//! Whether the tool that deploys an object shows a value that we hold as drift, and the setting that ends that.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};

use crate::{
    change::{Located, json_pointer},
    fields::Path,
    json::{Json, text_of},
    object::{Object, Stored},
    tools::{self, argo_cd, fleet},
};

/// Argo CD's, by each name that its objects may know one by. They are often in another cluster.
#[derive(Default)]
pub struct Applications(HashMap<String, Application>);

#[derive(Clone)]
struct Application {
    /// With its namespace.
    name: String,
    compare_options: Option<String>,
    shows_no_drift: bool,
    /// Whether each object that its status lists is OutOfSync, by its kind, namespace and name.
    objects: Arc<HashMap<[String; 3], bool>>,
}

/// What to tell of some held fields.
pub struct Drift {
    /// False if the release may have the setting already.
    pub is_confirmed: bool,
    /// Such as "Argo CD shows that as OutOfSync".
    pub effect: String,
    pub advice: String,
}

impl Applications {
    pub fn insert(&mut self, object: &Object<'_>) {
        let [namespace, name] = ["namespace", "name"].map(|field| object.meta_text(field));
        let is_synced =
            object.get(&Path::of(&["status", "sync", "status"])).and_then(Json::text).as_deref() == Some("Synced");
        let listed = object.get(&Path::of(&["status", "resources"])).map(Json::items).unwrap_or_default();
        let status_of = |item: Json<'_>| {
            (
                ["kind", "namespace", "name"].map(|field| text_of(item.get(field)).into_owned()),
                text_of(item.get("status")) == "OutOfSync",
            )
        };
        let application = Application {
            objects: Arc::new(listed.into_iter().map(status_of).collect()),
            name: format!("{namespace}/{name}"),
            compare_options: object.annotation(argo_cd::COMPARE_OPTIONS).map(Into::into),
            // One that is Synced has the setting from Argo CD's own configuration, or ignores the field.
            shows_no_drift: is_synced
                || argo_cd::has_option(object, argo_cd::COMPARE_OPTIONS, argo_cd::SERVER_SIDE_DIFF),
        };
        self.0.insert(format!("{namespace}_{name}"), application.clone());
        // Only one in Argo CD's own namespace goes by its name alone.
        if namespace == "argocd" || !self.0.contains_key(&*name) {
            self.0.insert(name.into(), application);
        }
    }

    /// Nothing if no Application here says.
    pub fn is_out_of_sync(&self, Stored { subject, object }: &Stored<'_>) -> Option<bool> {
        let application = self.0.get(&argo_cd::application(object)?)?;
        application.objects.get(&[&subject.kind, &subject.namespace, &subject.name].map(ToString::to_string)).copied()
    }

    /// For `fields` whose values differ from those that `deployer` has in its manifest.
    pub fn drift(&self, deployer: &str, stored: &Stored<'_>, fields: &[Path]) -> Option<Drift> {
        let tool = tools::of(deployer);
        let (shown, release) = (tool.drift?, tool.release_of(&stored.object).unwrap_or_else(|| "its release".into()));
        let effect = format!("{} shows that as {}", shown.tool, shown.status);
        if fleet::TOOL.writes_as(deployer) {
            let advice = format!(
                "Unless {release} has it, add to diff.comparePatches in its fleet.yaml: {}",
                compare_patch(stored, fields)
            );
            return Some(Drift { is_confirmed: false, effect, advice });
        }
        let (annotation, setting) = (argo_cd::COMPARE_OPTIONS, argo_cd::SERVER_SIDE_DIFF);
        let Some(application) = argo_cd::application(&stored.object).and_then(|name| self.0.get(&name)) else {
            let advice = format!(
                "Unless {release}, which was not found here, has it, annotate that with {annotation}: {setting}"
            );
            return Some(Drift { is_confirmed: false, effect, advice });
        };
        let others = application.compare_options.iter().flat_map(|options| options.split(',')).map(str::trim);
        let options: Vec<&str> =
            others.filter(|it| !it.is_empty() && !it.starts_with("ServerSideDiff=")).chain([setting]).collect();
        let advice = format!("Annotate the Application {} with {annotation}: {}", application.name, options.join(","));
        if application.shows_no_drift || self.is_out_of_sync(stored) == Some(false) {
            None
        } else {
            Some(Drift { is_confirmed: true, effect, advice })
        }
    }
}

fn compare_patch(Stored { subject, object }: &Stored<'_>, fields: &[Path]) -> Value {
    let pointer = |path: &Path| {
        json_pointer(&Located::find(object, path).map_or_else(|| path.clone(), |at| at.own_pointer(path)))
    };
    let operations: Vec<Value> = fields.iter().map(|path| json!({"op": "remove", "path": pointer(path)})).collect();
    let mut patch = json!({"apiVersion": subject.api_version(), "kind": subject.kind, "name": subject.name, "operations": operations});
    if !subject.namespace.is_empty() {
        patch["namespace"] = subject.namespace.as_ref().into();
    }
    patch
}
