//! Which workloads have an autoscaler.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, PoisonError, RwLock},
};

/// In order of precedence: KEDA drives an HPA of its own, but also scales to zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AutoscalerKind {
    ScaledObject,
    HorizontalPodAutoscaler,
}

/// A workload, named in one string to keep a large cluster's index small.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target(Arc<str>);

impl Target {
    pub fn new(namespace: &str, group: &str, kind: &str, name: &str) -> Self {
        Self([namespace, group, kind, name].join("/").into())
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().0
    }

    /// Kubernetes also resolves a kind that is all in lower case. The other parts have no capitals.
    fn spellings(&self) -> [Self; 2] {
        [self.clone(), Self(self.0.to_ascii_lowercase().into())]
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Autoscaler {
    pub kind: AutoscalerKind,
    pub name: Box<str>,
    pub at_zero: AtZero,
    /// Whether its status shows that it has ever set the count.
    pub has_scaled: bool,
    /// Whether its status shows that it has metrics to scale by.
    pub is_active: bool,
    /// The Helm release, or Fleet's bundle, that has deployed it.
    pub release: Option<Box<str>>,
}

/// What an autoscaler does with a workload whose count is zero, in order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AtZero {
    Wakes,
    /// It may scale to zero, but as things stand it would leave the workload there.
    Sleeps,
    /// Zero is how users switch a plain HPA off.
    SwitchesOff,
}

impl fmt::Display for Autoscaler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?}", self.kind, self.name)
    }
}

/// The live autoscalers, by target.
#[derive(Debug, Default)]
pub struct Autoscalers(RwLock<Index>);

#[derive(Debug, Default)]
struct Index {
    /// Keyed by `namespace/name`.
    targets: HashMap<(AutoscalerKind, Box<str>), Target>,
    by_target: HashMap<Target, Vec<Autoscaler>>,
}

impl Autoscalers {
    pub fn of(&self, target: &Target) -> Option<Autoscaler> {
        let index = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let found = target.spellings().into_iter().filter_map(|spelling| index.by_target.get(&spelling)).flatten();
        found.min_by_key(|autoscaler| (autoscaler.at_zero, autoscaler.kind)).cloned()
    }

    pub fn insert(&self, namespace: &str, autoscaler: Autoscaler, target: Target) {
        let mut index = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let key = (autoscaler.kind, format!("{namespace}/{}", autoscaler.name).into());
        index.remove(&key);
        index.targets.insert(key, target.clone());
        index.by_target.entry(target).or_insert_with(|| Vec::with_capacity(1)).push(autoscaler);
    }

    pub fn remove(&self, kind: AutoscalerKind, namespace: &str, name: &str) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).remove(&(kind, format!("{namespace}/{name}").into()));
    }

    /// Forgets each autoscaler of this kind whose `namespace/name` is not to be kept.
    pub fn retain(&self, kind: AutoscalerKind, keep: impl Fn(&str) -> bool) {
        let mut index = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let gone: Vec<_> = index.targets.keys().filter(|(of, name)| *of == kind && !keep(name)).cloned().collect();
        for key in gone {
            index.remove(&key);
        }
    }
}

impl Index {
    fn remove(&mut self, key: &(AutoscalerKind, Box<str>)) {
        let Some(target) = self.targets.remove(key) else { return };
        let name = key.1.split_once('/').unwrap_or_default().1;
        let others = self.by_target.entry(target.clone()).or_default();
        others.retain(|autoscaler| (autoscaler.kind, &*autoscaler.name) != (key.0, name));
        if others.is_empty() {
            self.by_target.remove(&target);
        }
    }
}
