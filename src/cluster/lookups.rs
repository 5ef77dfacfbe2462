//! Live reads that answer the guards' questions.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::{AsyncRead, AsyncReadExt};
use kube::{
    Client, Resource as _,
    api::{DynamicObject, GetParams, ListParams, Request},
};
use tokio::{sync::Semaphore, time::Instant};
use tracing::warn;

use super::{api_resource, autoscalers, describe, status_of};
use crate::{
    facts::{Answer, Facts, Metadata, ObjectKey, Query, Workload},
    guards::Depth,
    json::{Json, Reader},
    kubernetes::{Catalog, Kind, Resource, is_spelling_of, split_api_version},
    metrics::Metrics,
    object::Object,
    text::printable,
};

const MAX_IN_FLIGHT: usize = 16;
/// How long a refusal is taken for granted, and so how long new RBAC can take to show.
const FORBIDDEN_FOR: Duration = Duration::from_secs(30);
const LOG_FAILURES_EVERY: Duration = Duration::from_mins(1);
/// Page sizes to try in turn, each with the bytes that its page may take. Objects can be megabytes.
const PAGES: [(u32, u64); 3] = [(100, 2 << 20), (10, 2 << 20), (1, MAX_OBJECT_BYTES)];
/// What the API server stores, swollen sixfold by escaping.
pub(super) const MAX_OBJECT_BYTES: u64 = 10 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("forbidden to {verb} {resource}")]
    Forbidden { verb: &'static str, resource: Resource },
    #[error("the API server did not answer in time")]
    Late,
    #[error("the API server's answer is too large")]
    TooLarge,
    #[error("{0}")]
    Failed(String),
}

impl From<kube::Error> for LookupError {
    fn from(error: kube::Error) -> Self {
        Self::Failed(describe(&error))
    }
}

/// A verb and a resource.
type Permission = (&'static str, Resource);

pub struct Lookups {
    pub client: Client,
    in_flight: Semaphore,
    /// Apart from the others, because a deploy fails if its count cannot be confirmed.
    confirming: Semaphore,
    /// When each permission was last refused in a namespace.
    refusals: Mutex<HashMap<Permission, HashMap<String, Instant>>>,
    last_failure_logged: Mutex<Option<Instant>>,
    metrics: Option<Arc<Metrics>>,
}

impl Lookups {
    /// For admission. Failures are counted and logged, since no caller can be told.
    pub fn urgent(client: Client, metrics: Arc<Metrics>) -> Self {
        Self::new(client, MAX_IN_FLIGHT, Some(metrics))
    }

    /// For audits and commands, which report failures themselves.
    pub fn patient(client: Client) -> Self {
        Self::new(client, MAX_IN_FLIGHT / 4, None)
    }

    /// Runs `guards`, and again with the answers, until they have no questions left.
    pub async fn settle<T>(
        &self,
        facts: &mut Facts<'_>,
        within: Duration,
        guards: impl Fn(&Facts<'_>) -> T,
    ) -> (T, Vec<LookupError>) {
        let (mut deadline, mut errors) = (None, Vec::new());
        loop {
            let result = guards(facts);
            let questions = facts.take_questions();
            if questions.is_empty() {
                return (result, errors);
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + within);
            // Boxed, so that the many reviews without a lookup do not carry its state.
            errors.extend(Box::pin(self.answer_all(facts, questions, deadline)).await);
        }
    }

    fn new(client: Client, max_in_flight: usize, metrics: Option<Arc<Metrics>>) -> Self {
        Self {
            client,
            in_flight: Semaphore::new(max_in_flight),
            confirming: Semaphore::new(max_in_flight),
            refusals: Mutex::default(),
            last_failure_logged: Mutex::default(),
            metrics,
        }
    }

    /// Answers all `questions` at once. One that fails or misses the `deadline` is answered as
    /// unknown, and its error is returned.
    async fn answer_all(&self, facts: &mut Facts<'_>, questions: Vec<Query>, deadline: Instant) -> Vec<LookupError> {
        let catalog = facts.catalog.clone();
        let in_time = |query| tokio::time::timeout_at(deadline, self.answer(&catalog, query));
        let results = futures::future::join_all(questions.iter().map(in_time)).await;
        let mut errors = Vec::new();
        for (query, result) in questions.into_iter().zip(results) {
            let result = result.unwrap_or(Err(LookupError::Late));
            self.account(&query, &result);
            facts.learn(
                query,
                result.unwrap_or_else(|error| {
                    errors.push(error);
                    Answer::Unknown
                }),
            );
        }
        errors
    }

    async fn answer(&self, catalog: &Catalog, query: &Query) -> Result<Answer, LookupError> {
        let limit = if matches!(query, Query::Autoscalers { .. }) { &self.confirming } else { &self.in_flight };
        let _permit = limit.acquire().await;
        match query {
            Query::Autoscalers { namespace } => {
                Ok(Answer::Autoscalers(Arc::new(autoscalers::read_live(&self.client, catalog, namespace).await?)))
            }
            Query::Metadata(key) => self.get(catalog, key, Depth::Metadata).await,
            Query::Workload(key) => self.get(catalog, key, Depth::Whole).await,
            Query::Workloads { resource, namespace } => {
                let Some(kind) = catalog.get(resource) else { return Ok(Answer::NotServed) };
                let (mut workloads, mut token) = (Vec::new(), None);
                loop {
                    let page = self.page(kind, Some(namespace), Depth::Whole, token).await?;
                    let (objects, next) = read_page(&page)?;
                    workloads.extend(objects.iter().map(|object| Workload::of(&kind.name, object)));
                    token = next;
                    if token.is_none() {
                        return Ok(Answer::Workloads(workloads.into()));
                    }
                }
            }
        }
    }

    async fn get(&self, catalog: &Catalog, key: &ObjectKey, depth: Depth) -> Result<Answer, LookupError> {
        let Some(kind) = self.kind_named(catalog, &key.api_version, &key.kind).await? else {
            return Ok(Answer::NotServed);
        };
        if kind.namespaced && key.namespace.is_empty() {
            return Ok(Answer::Namespaced);
        }
        let Some(text) = self.object(&kind, &key.namespace, &key.name, depth).await? else {
            return Ok(Answer::Missing);
        };
        let object = Object::parse(&text).map_err(unreadable)?;
        Ok(match depth {
            Depth::Metadata => Answer::Found(Arc::new(Metadata::of(&object))),
            Depth::Whole => Answer::Workloads([Workload::of(&kind.name, &object)].into()),
        })
    }

    /// One object as JSON, or nothing if it does not exist.
    pub async fn object(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        depth: Depth,
    ) -> Result<Option<String>, LookupError> {
        // No object can have such a name, and it would lead to another URL.
        if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
            return Ok(None);
        }
        let namespace = Some(namespace).filter(|_| kind.namespaced);
        let (collection, params) = (collection(kind, namespace), GetParams::default());
        let request =
            if depth == Depth::Whole { collection.get(name, &params) } else { collection.get_metadata(name, &params) };
        match self.send("get", kind, namespace, request, MAX_OBJECT_BYTES).await? {
            Ok(text) => Ok(Some(text)),
            // A 404 that does not name the object is about the API, which may be mid-change.
            Err(kube::Error::Api(status))
                if status.code == 404 && status.details.as_ref().is_some_and(|details| details.name == name) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// One page of a list as JSON, for [`read_page`].
    pub async fn page(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        depth: Depth,
        token: Option<String>,
    ) -> Result<String, LookupError> {
        let collection = collection(kind, namespace);
        for (limit, max_bytes) in PAGES {
            let params = ListParams { continue_token: token.clone(), limit: Some(limit), ..ListParams::default() };
            let request =
                if depth == Depth::Whole { collection.list(&params) } else { collection.list_metadata(&params) };
            match self.send("list", kind, namespace, request, max_bytes).await {
                Err(LookupError::TooLarge) => {}
                result => return Ok(result??),
            }
        }
        Err(LookupError::TooLarge)
    }

    async fn send(
        &self,
        verb: &'static str,
        kind: &Kind,
        namespace: Option<&str>,
        request: Result<axum::http::Request<Vec<u8>>, kube::core::request::Error>,
        max_bytes: u64,
    ) -> Result<kube::Result<String>, LookupError> {
        let permission = (verb, kind.resource.clone());
        let namespace = namespace.unwrap_or_default();
        let refusals = || self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
        let forbidden = || LookupError::Forbidden { verb, resource: kind.resource.clone() };
        if refusals()
            .get(&permission)
            .and_then(|refused| refused.get(namespace))
            .is_some_and(|at| at.elapsed() < FORBIDDEN_FOR)
        {
            return Err(forbidden());
        }
        match self.client.request_stream(request.map_err(kube::Error::BuildRequest)?).await {
            Ok(body) => return read_at_most(body, max_bytes).await.map(Ok),
            Err(error) if status_of(&error) != Some(403) => return Ok(Err(error)),
            Err(_) => {}
        }
        let mut refusals = refusals();
        if self.metrics.is_some() && !refusals.contains_key(&permission) {
            let resource = &kind.resource;
            let grant = "grant it in a ClusterRole labelled fieldwarden.io/aggregate-to-reader=true";
            warn!(verb, %resource, "not allowed to {verb} {resource}, so checks that need it are skipped; {grant}");
        }
        let refused = refusals.entry(permission).or_default();
        refused.retain(|_, at| at.elapsed() < FORBIDDEN_FOR);
        refused.insert(namespace.into(), Instant::now());
        Err(forbidden())
    }

    /// Asks the API server about a kind that the catalog lacks: a newer or aggregated one, or one
    /// that was defined a moment ago.
    pub async fn kind_named(
        &self,
        catalog: &Catalog,
        api_version: &str,
        name: &str,
    ) -> Result<Option<Kind>, LookupError> {
        if let Some(known) = catalog.find(split_api_version(api_version).0, name) {
            return Ok(Some(known.clone()));
        }
        Ok(self.kinds_in(api_version).await?.into_iter().find(|kind| is_spelling_of(&kind.name, name)))
    }

    /// What one API version serves, which is nothing if there is no such version.
    pub async fn kinds_in(&self, api_version: &str) -> Result<Vec<Kind>, LookupError> {
        let (group, version) = split_api_version(api_version);
        let is_name = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        };
        let listed = match group {
            "" if is_name(version) => self.client.list_core_api_resources(version).await,
            _ if is_name(version) && is_name(group) => self.client.list_api_group_resources(api_version).await,
            _ => return Ok(Vec::new()),
        };
        let resources = match listed {
            Err(error) if status_of(&error) == Some(404) => Vec::new(),
            listed => listed?.resources,
        };
        let kinds = resources.into_iter().filter(|found| !found.name.contains('/')).map(|found| {
            Kind::discovered(Resource::new(group, &found.name), found.kind, version.into(), found.namespaced)
        });
        Ok(kinds.collect())
    }

    fn account(&self, query: &Query, result: &Result<Answer, LookupError>) {
        let Some(metrics) = &self.metrics else { return };
        let label = match result {
            Ok(_) => "answered",
            Err(LookupError::Forbidden { .. }) => "forbidden",
            Err(cause) => {
                let mut last = self.last_failure_logged.lock().unwrap_or_else(PoisonError::into_inner);
                if last.is_none_or(|at| at.elapsed() > LOG_FAILURES_EVERY) {
                    *last = Some(Instant::now());
                    warn!(
                        "{}",
                        printable(&format!("cannot read {query}, so checks that need it are skipped: {cause}"))
                    );
                }
                "failed"
            }
        };
        metrics.lookups.with_label_values(&[label]).inc();
    }
}

async fn read_at_most(body: impl AsyncRead, max_bytes: u64) -> Result<String, LookupError> {
    let (mut body, mut bytes) = (pin!(body.take(max_bytes)), Vec::new());
    body.read_to_end(&mut bytes).await.map_err(|error| LookupError::Failed(error.to_string()))?;
    if body.limit() == 0 { Err(LookupError::TooLarge) } else { String::from_utf8(bytes).map_err(unreadable) }
}

/// The objects of a page, and the token for the next one.
pub fn read_page(text: &str) -> Result<(Vec<Object<'_>>, Option<String>), LookupError> {
    let (mut objects, mut token) = (Vec::new(), None);
    Reader::whole(text, |reader| {
        reader.object(|key, reader| match &*key {
            "items" => reader
                .array(|reader| Object::read(reader, &Object::default()).map(|object| objects.push(object)))
                .map(drop),
            "metadata" => reader.value().map(|metadata| token = metadata.get("continue").and_then(Json::text)),
            _ => reader.skip(),
        })
    })
    .map_err(unreadable)?;
    Ok((objects, token.filter(|token| !token.is_empty()).map(Into::into)))
}

pub fn collection(kind: &Kind, namespace: Option<&str>) -> Request {
    Request::new(DynamicObject::url_path(&api_resource(kind), namespace.filter(|_| kind.namespaced)))
}

fn unreadable(_: impl std::error::Error) -> LookupError {
    LookupError::Failed("the API server's answer is not a Kubernetes object".into())
}
