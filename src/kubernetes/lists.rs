//! Lists whose items have an identity that managedFields do not show, because the list is atomic.

use crate::fields::Step;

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
