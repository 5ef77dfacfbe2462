//! The places where a protected key or field can be written.

use std::collections::BTreeMap;

use crate::{
    fields::{Path, PathPattern},
    glob::{PatternIndex, Patterns},
    kubernetes::{KeyKind, KeyPlace},
};

/// A place in one resource's objects, and the rules that cover it. A rule on the labels or the `spec` of `pods` has a
/// site in Pods, one in the pod template of Deployments, and so on.
///
/// Each path of a rule is a site of its own. All rules on one map of keys share a site, since there can be hundreds.
#[derive(Debug)]
pub struct Site {
    /// Selects the field, or each key.
    pub pattern: PathPattern,
    pub keys: Option<KeyPlace>,
    /// False in a template.
    pub is_own: bool,
    /// Positions among the policy's `protect` rules.
    pub rules: Vec<usize>,
    index: PatternIndex,
    /// For each rule, the labels that its selector is matched against.
    labels: BTreeMap<usize, Vec<KeyPlace>>,
}

impl Site {
    pub(super) fn of_keys(place: KeyPlace) -> Self {
        Self {
            pattern: place.pattern.clone(),
            is_own: place.is_own,
            keys: Some(place),
            rules: Vec::new(),
            index: PatternIndex::default(),
            labels: BTreeMap::new(),
        }
    }

    pub(super) fn of_field(pattern: PathPattern, rule: usize, labels: KeyPlace) -> Self {
        Self {
            pattern,
            keys: None,
            is_own: labels.is_own,
            rules: vec![rule],
            index: PatternIndex::default(),
            labels: [(rule, vec![labels])].into(),
        }
    }

    pub(super) fn add_keys(&mut self, rule: usize, keys: &Patterns, labels: Vec<KeyPlace>) {
        self.labels.entry(rule).or_default().extend(labels);
        if self.rules.last() != Some(&rule) {
            self.rules.push(rule);
            keys.iter().for_each(|pattern| self.index.insert(pattern, rule));
        }
    }

    pub fn kind(&self) -> Option<KeyKind> {
        self.keys.as_ref().map(|place| place.kind)
    }

    /// The map, if this is the object's own labels or annotations.
    pub fn own_metadata(&self) -> Option<&'static Path> {
        let place = self.keys.as_ref().filter(|place| place.is_own_metadata())?;
        Some(place.kind.container())
    }

    /// Whether it matters who owns what is here. A template is only a source of copies, and taints have no owners of their own.
    pub fn has_owners(&self) -> bool {
        self.is_own && !self.kind().is_some_and(KeyKind::is_listed)
    }

    pub fn labels_for(&self, rule: usize) -> &[KeyPlace] {
        self.labels.get(&rule).map_or(&[], Vec::as_slice)
    }

    /// The positions of the rules that protect `key` here, in any namespace.
    pub fn rules_for(&self, key: &str) -> Vec<usize> {
        self.index.matching(key)
    }
}
