//! What a lookup keeps of another object's metadata. An audit holds many, so each is of bounded size.

use crate::object::{Object, OwnerRef};

/// Room for thirty references of the usual length, or as many appliers of the longest.
const MAX_LIST_BYTES: usize = 6000;
/// Only `hold` and `release` mean anything.
const MAX_ANNOTATION_CHARACTERS: usize = 64;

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
        let annotation = object.annotation(Self::REPLICAS_ANNOTATION);
        Self {
            uid: object.meta_text("uid").into(),
            terminating: object.is_terminating(),
            references: first_that_fit(&object.references(), |it| {
                it.api_version.len() + it.kind.len() + it.name.len() + it.uid.len()
            }),
            replicas_annotation: annotation.map(|value| value.chars().take(MAX_ANNOTATION_CHARACTERS).collect()),
            appliers: first_that_fit(
                &appliers.map(|manager| manager.name.to_string()).collect::<Vec<_>>(),
                String::len,
            ),
        }
    }
}

fn first_that_fit<T: Clone>(items: &[T], text_bytes: impl Fn(&T) -> usize) -> Vec<T> {
    let mut used = 0;
    let fits = |item: &&T| {
        used += size_of::<T>() + text_bytes(item);
        used <= MAX_LIST_BYTES
    };
    items.iter().take_while(fits).cloned().collect()
}
