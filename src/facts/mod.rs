//! What guards know about the cluster.
//!
//! Guards are synchronous, so they cannot wait for a lookup. A question with no answer yet reads
//! as unknown and is noted; whoever runs the guards answers the notes and runs them again.

mod autoscalers;
mod installation;
mod objects;

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    fmt,
    sync::Arc,
};

use arc_swap::ArcSwap;
pub use autoscalers::{AtZero, Autoscaler, AutoscalerKind, Autoscalers, Target};
pub use installation::{Installation, Unguarded};
pub use objects::{Metadata, Workload};

use crate::{
    kubernetes::{Catalog, Resource},
    object::OwnerRef,
};

/// What is kept current by watches.
#[derive(Debug)]
pub struct Caches {
    pub catalog: ArcSwap<Catalog>,
    pub autoscalers: Autoscalers,
}

impl Default for Caches {
    fn default() -> Self {
        Self { catalog: ArcSwap::from_pointee(Catalog::built_in()), autoscalers: Autoscalers::default() }
    }
}

/// An object as an owner reference names it, seen from `namespace`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn of(reference: &OwnerRef, namespace: &str) -> Self {
        let OwnerRef { api_version, kind, name, .. } = reference.clone();
        Self { api_version, kind, namespace: namespace.into(), name }
    }
}

/// A live read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Query {
    Metadata(ObjectKey),
    Workload(ObjectKey),
    Workloads { resource: Resource, namespace: String },
    Autoscalers { namespace: String },
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Metadata(key) => write!(f, "the metadata of {} {:?}", key.kind, key.name),
            Self::Workload(key) => write!(f, "the selector of {} {:?}", key.kind, key.name),
            Self::Workloads { resource, namespace } => write!(f, "the {resource} in namespace {namespace:?}"),
            Self::Autoscalers { namespace } => write!(f, "the autoscalers in namespace {namespace:?}"),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Answer {
    Found(Arc<Metadata>),
    Workloads(Arc<[Workload]>),
    Autoscalers(Arc<Autoscalers>),
    Missing,
    /// No API serves the kind.
    NotServed,
    /// The kind is namespaced, and the question came from no namespace.
    Namespaced,
    /// Not asked, forbidden or failed.
    Unknown,
}

/// A live read was tried, and gave no answer.
pub struct LookupFailed;

/// The facts for one review.
///
/// ```text
/// facts.ask(owner)                    Unknown, and the question is noted
/// facts.take_questions()              [owner], which the caller looks up
/// facts.learn(owner, Missing)
/// facts.ask(owner)                    Missing
/// ```
pub struct Facts<'c> {
    pub catalog: Arc<Catalog>,
    autoscalers: &'c Autoscalers,
    asked_for_autoscaler: Cell<bool>,
    answers: HashMap<Query, Answer>,
    asked: RefCell<Vec<Query>>,
}

impl<'c> Facts<'c> {
    pub fn new(caches: &'c Caches) -> Self {
        Self {
            catalog: caches.catalog.load_full(),
            autoscalers: &caches.autoscalers,
            asked_for_autoscaler: Cell::new(false),
            answers: HashMap::new(),
            asked: RefCell::default(),
        }
    }

    pub fn autoscaler_of(&self, target: &Target) -> Option<Autoscaler> {
        self.asked_for_autoscaler.set(true);
        self.autoscalers.of(target)
    }

    /// Asks the API server and not the cache. With no cluster to ask, there is no autoscaler.
    pub fn live_autoscaler_of(&self, target: &Target) -> Result<Option<Autoscaler>, LookupFailed> {
        let query = Query::Autoscalers { namespace: target.namespace().into() };
        let was_tried = self.answers.contains_key(&query);
        match self.ask(query) {
            Answer::Autoscalers(listed) => Ok(listed.of(target)),
            _ if was_tried => Err(LookupFailed),
            _ => Ok(None),
        }
    }

    pub fn was_asked_for_an_autoscaler(&self) -> bool {
        self.asked_for_autoscaler.get()
    }

    /// Bounds the memory of a long run.
    pub fn retain(&mut self, keep: impl Fn(&Query) -> bool) {
        self.answers.retain(|query, _| keep(query));
    }

    pub fn ask(&self, query: Query) -> Answer {
        if let Some(answer) = self.answers.get(&query) {
            return answer.clone();
        }
        self.asked.borrow_mut().push(query);
        Answer::Unknown
    }

    /// The questions that went unanswered since the last call, each once.
    pub fn take_questions(&mut self) -> Vec<Query> {
        let mut questions = self.asked.take();
        questions.sort();
        questions.dedup();
        questions
    }

    pub fn learn(&mut self, query: Query, answer: Answer) {
        self.answers.insert(query, answer);
    }
}
