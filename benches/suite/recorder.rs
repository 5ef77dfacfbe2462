//! Reviews as a real API server sends them.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{ControlPlane, Object, mock_webhook, objects};

/// A webhook that keeps the last dry run of an update. Its name sorts before ours, so it sees what we are sent.
pub struct Recorder(Arc<Mutex<Value>>);

impl Recorder {
    pub fn register(plane: &ControlPlane) -> Self {
        let last = Arc::new(Mutex::new(Value::Null));
        let seen = last.clone();
        let server = mock_webhook(move |request| {
            *seen.lock().unwrap() = request.clone();
            json!({"allowed": true})
        });
        let resources = ["deployments", "configmaps", "ingresses"];
        let rules =
            json!([{"operations": ["UPDATE"], "apiGroups": ["*"], "apiVersions": ["v1"], "resources": resources}]);
        let configuration =
            objects::webhook_configuration("MutatingWebhookConfiguration", "a-recorder", &server, &rules)
                .with("/webhooks/0/matchConditions", json!([{"name": "dry", "expression": "request.dryRun"}]));
        plane.admin.create(&configuration).ok();
        plane.settle_webhooks();
        Self(last)
    }

    pub fn object(&self) -> Value {
        self.0.lock().unwrap()["object"].clone()
    }

    /// As if it had been no dry run.
    pub fn take_review(&self) -> String {
        let mut request = self.0.lock().unwrap().take().with("/dryRun", false);
        let uid = request.as_object_mut().unwrap().remove("uid").unwrap();
        // The API server puts the uid first.
        format!(
            r#"{{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{{"uid":{uid},{}}}"#,
            &request.to_string()[1..]
        )
    }
}
