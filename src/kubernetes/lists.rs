//! Lists whose items have an identity that we know without asking managedFields.

use crate::fields::Step;

/// A list that is atomic, so that managedFields show no key.
pub struct KnownList {
    pub path: [&'static str; 2],
    /// The fields that together tell items apart.
    pub key: [&'static str; 2],
    /// The field whose change is a change of the item. Others, such as a date, are bookkeeping.
    pub value: &'static str,
}

/// A Node's, and those of custom resources that copy the idea.
pub const TAINTS: KnownList = KnownList { path: ["spec", "taints"], key: ["key", "effect"], value: "value" };

pub fn known(path: &[Step]) -> Option<&'static KnownList> {
    [&TAINTS].into_iter().find(|list| path.iter().map(Step::name).eq(list.path.map(Some)))
}

/// The lists of a pod, wherever it is described.
const KEYED_BY_NAME: [&str; 5] = ["containers", "initContainers", "ephemeralContainers", "volumes", "env"];

pub fn is_keyed_by_name(list: &str) -> bool {
    KEYED_BY_NAME.contains(&list)
}

/// Whether this is an item of a container's `env`, which has one value besides its name.
pub fn is_variable(path: &[Step]) -> bool {
    let [.., containers, _, list, Step::Key(_)] = path else { return false };
    list.name() == Some("env") && matches!(containers.name(), Some("containers" | "initContainers"))
}
