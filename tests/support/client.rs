//! Writes to the API server as a named manager and identity, and reads what was stored.

use serde_json::Value;
use ureq::{Agent, http::Request};

use super::{Object, control_plane::WRITERS, eventually, objects};

const JSON: &str = "application/json";

#[derive(Clone)]
pub struct Client {
    pub namespace: String,
    agent: Agent,
    url: String,
    token: String,
    identity: Vec<(&'static str, String)>,
    user_agent: String,
    field_manager: Option<String>,
    dry_run: bool,
    subresource: String,
}

/// The API server's answer.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Client {
    pub fn new(agent: Agent, url: &str, token: &str) -> Self {
        Self {
            namespace: "default".into(),
            agent,
            url: url.into(),
            token: token.into(),
            identity: Vec::new(),
            user_agent: "test".into(),
            field_manager: Some("test".into()),
            dry_run: false,
            subresource: String::new(),
        }
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    pub fn by(&self, manager: &str) -> Self {
        Self { field_manager: Some(manager.into()), ..self.clone() }
    }

    /// Sends no `fieldManager`, so that the API server derives one from the User-Agent.
    pub fn by_agent(&self, user_agent: &str) -> Self {
        Self { field_manager: None, user_agent: user_agent.into(), ..self.clone() }
    }

    pub fn as_user(&self, name: &str, groups: &[&str]) -> Self {
        let groups = groups.iter().chain(&[WRITERS]).map(|&group| ("Impersonate-Group", group.to_owned()));
        Self { identity: groups.chain([("Impersonate-User", name.to_owned())]).collect(), ..self.clone() }
    }

    /// `account` is `namespace/name`.
    pub fn as_account(&self, account: &str) -> Self {
        self.as_user(&format!("system:serviceaccount:{}", account.replace('/', ":")), &[])
    }

    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    pub fn through(&self, subresource: &str) -> Self {
        Self { subresource: format!("/{subresource}"), ..self.clone() }
    }

    pub fn create(&self, object: &Value) -> Reply {
        self.write("POST", &self.collection(object), JSON, object, false)
    }

    pub fn update(&self, object: &Value) -> Reply {
        self.write("PUT", &self.path(object), JSON, object, false)
    }

    pub fn apply(&self, object: &Value) -> Reply {
        self.apply_to(object, object, false)
    }

    pub fn force_apply(&self, object: &Value) -> Reply {
        self.apply_to(object, object, true)
    }

    /// For a subresource whose `body` is of another kind.
    pub fn apply_to(&self, object: &Value, body: &Value, force: bool) -> Reply {
        self.write("PATCH", &self.path(object), "application/apply-patch+yaml", body, force)
    }

    pub fn post_to(&self, object: &Value, body: &Value) -> Reply {
        self.write("POST", &self.path(object), JSON, body, false)
    }

    pub fn merge(&self, object: &Value, patch: &Value) -> Reply {
        self.patch("merge", object, patch)
    }

    /// `style` is `merge`, `json` or `strategic-merge`.
    pub fn patch(&self, style: &str, object: &Value, patch: &Value) -> Reply {
        self.write("PATCH", &self.path(object), &format!("application/{style}-patch+json"), patch, false)
    }

    pub fn scale(&self, object: &Value, count: i64) -> Reply {
        self.through("scale").merge(object, &serde_json::json!({"spec": {"replicas": count}}))
    }

    pub fn delete(&self, object: &Value) -> Reply {
        self.delete_with(object, "Background")
    }

    pub fn delete_with(&self, object: &Value, propagation: &str) -> Reply {
        self.send("DELETE", &format!("{}?propagationPolicy={propagation}", self.path(object)), "", "")
    }

    /// The stored object of the same kind and name.
    #[track_caller]
    pub fn get(&self, object: &Value) -> Value {
        self.send("GET", &self.path(object), "", "").ok()
    }

    pub fn exists(&self, object: &Value) -> bool {
        self.send("GET", &self.path(object), "", "").status == 200
    }

    pub fn list(&self, api_version: &str, kind: &str) -> Vec<Value> {
        let list = self.send("GET", &self.collection(&objects::named(api_version, kind, "")), "", "").ok();
        let items = list["items"].as_array().into_iter().flatten().cloned();
        items.map(|item| item.with("/apiVersion", api_version).with("/kind", kind)).collect()
    }

    /// The stored object, once it exists and satisfies `condition`.
    #[track_caller]
    pub fn wait_for(&self, object: &Value, condition: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{} {}", object["kind"], object.name()), || {
            let reply = self.send("GET", &self.path(object), "", "");
            (reply.status == 200 && condition(&reply.body)).then_some(reply.body)
        })
    }

    /// Reads, changes and writes back, as a controller does, again if someone else was faster.
    pub fn edit(&self, object: &Value, change: impl Fn(Value) -> Value) -> Reply {
        let reader = Self { subresource: String::new(), ..self.clone() };
        eventually("an update without a conflict", || {
            Some(self.update(&change(reader.get(object)))).filter(|reply| reply.status != 409)
        })
    }

    /// Has the real HPA controller take `target` to `count`. Without metrics, it still enforces the minimum.
    pub fn autoscale(&self, target: &Value, count: i64) {
        self.by("test").force_apply(&objects::hpa(target, count)).ok();
        self.through("scale").wait_for(target, |scale| scale["spec"]["replicas"] == count);
    }

    fn collection(&self, object: &Value) -> String {
        let (api_version, kind) = (object.text("/apiVersion"), object.text("/kind"));
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let scope = if objects::CLUSTER_SCOPED.contains(&kind) {
            String::new()
        } else {
            format!("namespaces/{}/", self.namespace)
        };
        let plural = objects::plural(kind);
        format!("/{root}/{api_version}/{scope}{plural}")
    }

    pub fn path(&self, object: &Value) -> String {
        format!("{}/{}{}", self.collection(object), object.name(), self.subresource)
    }

    fn write(&self, method: &str, path: &str, content_type: &str, body: &Value, force: bool) -> Reply {
        let manager = self.field_manager.as_ref().map(|manager| format!("fieldManager={manager}"));
        let options = [manager, self.dry_run.then(|| "dryRun=All".into()), force.then(|| "force=true".into())];
        let query = options.into_iter().flatten().collect::<Vec<_>>().join("&");
        self.send(method, &format!("{path}?{query}"), content_type, &body.to_string())
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, content_type: &str, body: &str) -> Reply {
        self.try_send(method, path, content_type, body).unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    pub fn try_send(&self, method: &str, path: &str, content_type: &str, body: &str) -> Result<Reply, ureq::Error> {
        let headers = [
            ("Authorization", format!("Bearer {}", self.token)),
            ("User-Agent", self.user_agent.clone()),
            ("Content-Type", content_type.into()),
        ];
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            headers.iter().chain(&self.identity).fold(request, |request, (name, value)| request.header(*name, value));
        let mut response = self.agent.run(request.body(body)?)?;
        // A warning is `299 - "text"`, quoted much as JSON is.
        let unquote = |header: &ureq::http::HeaderValue| serde_json::from_slice(&header.as_bytes()[6..]).unwrap();
        let warnings = response.headers().get_all("warning").iter().map(unquote).collect();
        let text = response.body_mut().with_config().limit(u64::MAX).read_to_string()?;
        Ok(Reply {
            status: response.status().as_u16(),
            body: serde_json::from_str(&text).unwrap_or(Value::String(text)),
            warnings,
        })
    }
}

impl Reply {
    pub fn message(&self) -> &str {
        self.body.text("/message")
    }

    /// The check codes in the warnings.
    pub fn findings(&self) -> Vec<&str> {
        let codes = self.warnings.iter().filter_map(|warning| Some(warning.split_once(": ")?.0));
        codes.filter(|code| code.contains('/') && !code.contains([' ', '.'])).collect()
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.status < 300, "{self:#?}");
        self.body
    }

    /// Accepted, without a word from fieldwarden.
    #[track_caller]
    pub fn clean(self) -> Value {
        assert!(self.findings().is_empty(), "{:#?}", self.warnings);
        self.ok()
    }

    /// Accepted with one finding, whose warning has all of `parts`.
    #[track_caller]
    pub fn warned(self, check: &str, parts: &[&str]) -> Value {
        assert_eq!(self.findings(), [check], "{} {}", self.status, self.message());
        assert_has(&self.warnings.join(" "), parts);
        self.ok()
    }

    #[track_caller]
    pub fn refused(self, status: u16, parts: &[&str]) {
        assert_eq!(self.status, status, "{self:#?}");
        assert_has(self.message(), parts);
    }

    #[track_caller]
    pub fn denied(self, check: &str, parts: &[&str]) {
        self.refused(403, &[&[check], parts].concat());
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
