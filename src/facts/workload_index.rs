//! The workloads of every namespace, as watches have shown them.
//!
//! It only names suspects: a live read confirms each before it becomes a finding. So a create
//! can be entered when it is admitted, ahead of the watch.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::{PoisonError, RwLock, RwLockWriteGuard},
    time::{Duration, Instant},
};

use super::Workload;
use crate::kubernetes::Resource;

/// These bound the reads for one resource. A message names fewer.
const MAX_WATCHED_SUSPECTS: usize = 8;
const MAX_ADMITTED_SUSPECTS: usize = 4;
/// A usual workload takes 450 bytes.
const MAX_WORKLOAD_BYTES: usize = 12 << 20;
const MAX_ADMITTED_BYTES: usize = 256 << 10;
/// Longer than a dead watch goes unnoticed.
const ADMITTED_FOR: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct WorkloadIndex(RwLock<Index>);

#[derive(Debug, Default)]
struct Index {
    slots: HashMap<Resource, HashMap<Box<str>, Slot>>,
    /// The resources that are listed in full, and whose watch is open.
    current: HashSet<Resource>,
    bytes: usize,
    /// Oldest first.
    admitted: VecDeque<Admitted>,
}

/// One resource in one namespace.
#[derive(Debug, Default)]
struct Slot {
    by_name: BTreeMap<Box<str>, Box<Workload>>,
    bytes: usize,
    /// It was the largest when the index was full, and stays empty until the next list.
    is_given_up: bool,
}

#[derive(Debug)]
struct Admitted {
    resource: Resource,
    namespace: Box<str>,
    workload: Workload,
    at: Instant,
}

impl WorkloadIndex {
    /// The names of some workloads that pass `test`. Nothing if the index cannot tell.
    pub fn suspects(
        &self,
        resource: &Resource,
        namespace: &str,
        test: impl Fn(&Workload) -> bool,
    ) -> Option<Vec<String>> {
        let index = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let empty = Slot::default();
        let slot = index.slots.get(resource).and_then(|namespaces| namespaces.get(namespace)).unwrap_or(&empty);
        if slot.is_given_up || !index.current.contains(resource) {
            return None;
        }
        let watched = slot.by_name.values().map(AsRef::as_ref).filter(|it| test(it)).take(MAX_WATCHED_SUSPECTS);
        // The newest first: one that the watch has still not shown was most likely never stored.
        let admitted = index.admitted.iter().rev().filter(|it| it.is_in(resource, namespace)).map(|it| &it.workload);
        let admitted = admitted.filter(|it| test(it)).take(MAX_ADMITTED_SUSPECTS);
        Some(watched.chain(admitted).map(|it| it.name.to_string()).collect())
    }

    /// A create that has passed, and that may or may not be stored.
    pub fn admit(&self, resource: &Resource, namespace: &str, workload: Workload, now: Instant) {
        let admitted = &mut self.write().admitted;
        admitted.push_back(Admitted { resource: resource.clone(), namespace: namespace.into(), workload, at: now });
        let bytes_of = |it: &Admitted| it.workload.bytes() + it.namespace.len();
        let mut bytes: usize = admitted.iter().map(bytes_of).sum();
        while let Some(oldest) = admitted.pop_front_if(|_| bytes > MAX_ADMITTED_BYTES) {
            bytes -= bytes_of(&oldest);
        }
    }

    /// Forgets the creates that a watch would have shown by `now`.
    pub fn expire(&self, now: Instant) {
        self.write().admitted.retain(|it| now.saturating_duration_since(it.at) <= ADMITTED_FOR);
    }

    /// Returns what had to be given up to make room, as a resource and a namespace.
    pub fn store(&self, resource: &Resource, namespace: &str, workload: Workload) -> Option<(Resource, Box<str>)> {
        let mut index = self.write();
        index.remove(resource, namespace, &workload.name);
        index.admitted.retain(|it| it.workload.name != workload.name || !it.is_in(resource, namespace));
        if !workload.competes_for_pods() {
            return None;
        }
        let slot = index.slots.entry(resource.clone()).or_default().entry(namespace.into()).or_default();
        if slot.is_given_up {
            return None;
        }
        let bytes = workload.bytes();
        slot.by_name.insert(workload.name.clone(), Box::new(workload));
        slot.bytes += bytes;
        index.bytes += bytes;
        if index.bytes > MAX_WORKLOAD_BYTES { index.give_up_largest() } else { None }
    }

    pub fn remove(&self, resource: &Resource, namespace: &str, name: &str) {
        self.write().remove(resource, namespace, name);
    }

    pub fn is_current(&self, resource: &Resource) -> bool {
        self.0.read().unwrap_or_else(PoisonError::into_inner).current.contains(resource)
    }

    pub fn set_current(&self, resource: &Resource, is_current: bool) {
        let current = &mut self.write().current;
        if is_current {
            current.insert(resource.clone());
        } else {
            current.remove(resource);
        }
    }

    pub fn clear(&self, resource: &Resource) {
        let mut index = self.write();
        index.current.remove(resource);
        let namespaces = index.slots.remove(resource).unwrap_or_default();
        index.bytes -= namespaces.values().map(|slot| slot.bytes).sum::<usize>();
    }

    fn write(&self) -> RwLockWriteGuard<'_, Index> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Admitted {
    fn is_in(&self, resource: &Resource, namespace: &str) -> bool {
        *self.namespace == *namespace && self.resource == *resource
    }
}

impl Index {
    fn remove(&mut self, resource: &Resource, namespace: &str, name: &str) {
        let Some(namespaces) = self.slots.get_mut(resource) else { return };
        let Some(slot) = namespaces.get_mut(namespace) else { return };
        let bytes = slot.by_name.remove(name).map_or(0, |workload| workload.bytes());
        slot.bytes -= bytes;
        self.bytes -= bytes;
        if slot.by_name.is_empty() && !slot.is_given_up {
            namespaces.remove(namespace);
        }
    }

    /// So that one namespace cannot crowd out the others.
    fn give_up_largest(&mut self) -> Option<(Resource, Box<str>)> {
        let all = self
            .slots
            .iter_mut()
            .flat_map(|(resource, namespaces)| namespaces.iter_mut().map(move |it| (resource, it)));
        let (resource, (namespace, slot)) = all.max_by_key(|(_, (_, slot))| slot.bytes)?;
        self.bytes -= std::mem::replace(slot, Slot { is_given_up: true, ..Slot::default() }).bytes;
        Some((resource.clone(), namespace.clone()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;
    use crate::object::Object;

    fn workload(name: &str, labels: usize) -> Workload {
        let labels: Map<_, _> = (0..labels).map(|number| (number.to_string(), json!(""))).collect();
        let text =
            json!({"metadata": {"name": name}, "spec": {"template": {"metadata": {"labels": labels}}}}).to_string();
        Workload::of("Deployment", &Object::parse(&text).unwrap())
    }

    fn current() -> (WorkloadIndex, Resource) {
        let (index, resource) = (WorkloadIndex::default(), Resource::named("deployments.apps"));
        index.set_current(&resource, true);
        (index, resource)
    }

    fn names(index: &WorkloadIndex, namespace: &str) -> Option<String> {
        index.suspects(&Resource::named("deployments.apps"), namespace, |_| true).map(|names| names.concat())
    }

    #[test]
    fn it_answers_only_while_it_is_current() {
        let (index, resource) = current();
        for name in ["a", "b", "a"] {
            index.store(&resource, "shop", workload(name, 1));
        }
        index.remove(&resource, "shop", "b");
        assert_eq!([names(&index, "shop"), names(&index, "empty")], [Some("a".into()), Some(String::new())]);
        index.set_current(&resource, false);
        assert_eq!(names(&index, "shop"), None);
        index.clear(&resource);
        assert_eq!(index.write().bytes, 0);
    }

    #[test]
    fn the_largest_namespace_is_given_up_and_no_other() {
        let (index, resource) = current();
        index.store(&resource, "shop", workload("a", 1));
        let given_up: Vec<_> =
            (0..20).filter_map(|number| index.store(&resource, "hog", workload(&number.to_string(), 50_000))).collect();
        assert_eq!(given_up, [(resource, "hog".into())]);
        assert_eq!([names(&index, "shop"), names(&index, "hog")], [Some("a".into()), None]);
        assert_eq!(index.write().bytes, workload("a", 1).bytes());
    }

    #[test]
    fn the_newest_admitted_creates_are_suspects_until_the_watch_shows_them_or_should_have() {
        let ((index, resource), start) = (current(), Instant::now());
        for name in ["a", "b", "c", "d", "e"] {
            index.admit(&resource, "shop", workload(name, 1), start);
        }
        index.admit(&resource, "shop", workload("f", 1), start + ADMITTED_FOR);
        assert_eq!([names(&index, "shop").unwrap(), names(&index, "other").unwrap()], ["fedc", ""]);
        index.store(&resource, "shop", workload("e", 1));
        index.remove(&resource, "shop", "e");
        assert_eq!(names(&index, "shop").unwrap(), "fdcb");
        index.expire(start + ADMITTED_FOR * 2);
        assert_eq!(names(&index, "shop").unwrap(), "f");
        index.admit(&resource, "shop", workload("huge", 50_000), start);
        assert_eq!(names(&index, "shop").unwrap(), "");
    }
}
