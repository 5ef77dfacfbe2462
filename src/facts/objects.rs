//! What a lookup keeps of another object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use crate::{
    fields::Path,
    json::Json,
    object::{Object, OwnerRef},
    policy::Labels,
};

#[derive(Debug, Default)]
pub struct Metadata {
    pub uid: String,
    pub terminating: bool,
    pub references: Vec<OwnerRef>,
    /// The value of [`Self::REPLICAS_ANNOTATION`].
    pub replicas_annotation: Option<String>,
    /// The managers that have applied the object server-side.
    pub appliers: Vec<String>,
}

impl Metadata {
    pub const REPLICAS_ANNOTATION: &str = "fieldwarden.io/replicas";

    pub fn of(object: &Object<'_>) -> Self {
        let appliers = object.entries().iter().map(|entry| &entry.manager).filter(|manager| manager.applies_object());
        Self {
            uid: object.meta_text("uid").into(),
            terminating: object.is_terminating(),
            references: object.references(),
            replicas_annotation: object.annotation(Self::REPLICAS_ANNOTATION).map(Into::into),
            appliers: appliers.map(|manager| manager.name.to_string()).collect(),
        }
    }
}

/// Something that selects pods and makes them from a template.
#[derive(Debug)]
pub struct Workload {
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: Option<OwnerRef>,
    /// Neither terminating nor a finished Job.
    pub active: bool,
    pub labels: Labels,
    pub pod_labels: Labels,
    selector: Option<Selector>,
}

impl Workload {
    pub fn of(kind: &str, object: &Object<'_>) -> Self {
        let selector = object.spec("selector").and_then(|json| match kind {
            "ReplicationController" => json.read::<Labels>().map(Selector::from_iter),
            _ => json.read::<LabelSelector>()?.try_into().ok(),
        });
        let conditions = object.get(&Path::of(&["status", "conditions"])).map(Json::items).unwrap_or_default();
        let finished = kind == "Job"
            && conditions.iter().any(|condition| {
                let text = |key| crate::json::text_of(condition.get(key));
                matches!(&*text("type"), "Complete" | "Failed") && text("status") == "True"
            });
        Self {
            kind: kind.into(),
            name: object.meta_text("name").into(),
            uid: object.meta_text("uid").into(),
            controller: object.references().into_iter().find(|reference| reference.controller),
            active: !object.is_terminating() && !finished,
            labels: object.meta("labels").and_then(Json::read).unwrap_or_default(),
            pod_labels: object
                .get(&Path::of(&["spec", "template", "metadata", "labels"]))
                .and_then(Json::read)
                .unwrap_or_default(),
            selector,
        }
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}
