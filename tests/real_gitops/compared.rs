//! A program and its replay side by side. After each step they must show the same and have stored the same.

use serde_json::Value;

use crate::{
    replay::{GitOps, Replay, Shown, Tool},
    support::{Client, Object, objects::without_times},
    table::settled,
};

pub struct Compared {
    /// The program, and then the replay.
    tools: [Box<dyn GitOps>; 2],
    namespaces: [Client; 2],
}

impl Compared {
    pub fn new(real: Box<dyn GitOps>, ns: Client, tool: Tool, spare: Client) -> Self {
        Self { tools: [real, Box::new(Replay::new(tool, spare.clone()))], namespaces: [ns, spare] }
    }

    fn assert_same(&self) {
        let [real, replayed] = self.namespaces.each_ref().map(comparable);
        assert!(real == replayed, "the replay differs by {}\nfrom {real}", json_patch::diff(&real, &replayed));
    }
}

/// Without what differs between any two objects: the namespace, the UID, dates, and the order of entries that follows from those.
fn comparable(ns: &Client) -> Value {
    let stored = settled(ns);
    let text = stored.to_string().replace(&ns.namespace, "NAMESPACE").replace(stored.text("/metadata/uid"), "UID");
    let mut object: Value = serde_json::from_str(&without_times(&text)).unwrap();
    let entries = object["metadata"]["managedFields"].as_array().unwrap().iter().map(|entry| {
        (
            ["manager", "operation", "subresource"].map(|key| entry[key].as_str().unwrap_or_default()).join(" "),
            entry["fieldsV1"].clone(),
        )
    });
    object["metadata"]["managedFields"] = entries.collect();
    object.without("/metadata/creationTimestamp").without("/metadata/generation")
}

impl GitOps for Compared {
    fn pass(&mut self, manifest: &Value) -> Shown {
        let [real, replayed] = self.tools.each_mut().map(|tool| tool.pass(manifest));
        assert_eq!(real, replayed, "the replay shows something else, in {}", self.namespaces[0].namespace);
        self.assert_same();
        real
    }

    fn deploy_and_roll_back(&mut self, manifest: &Value) {
        for tool in &mut self.tools {
            tool.deploy_and_roll_back(manifest);
        }
        self.assert_same();
    }

    fn scale_in_ui(&mut self, object: &Value, count: i64) {
        for tool in &mut self.tools {
            tool.scale_in_ui(object, count);
        }
        self.assert_same();
    }

    fn on_each_copy(&self, write: &dyn Fn(&Client)) {
        for tool in &self.tools {
            tool.on_each_copy(write);
        }
    }
}
