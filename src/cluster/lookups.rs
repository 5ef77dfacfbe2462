//! Live reads that answer the guards' questions.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::{AsyncBufRead, AsyncRead, AsyncReadExt, StreamExt};
use kube::{
    Client, Resource as _,
    api::{DynamicObject, GetParams, Request},
};
use tokio::time::Instant;

use super::{
    api_resource, autoscalers, describe,
    listing::{Listing, Selection},
    releases, status_of,
};
use crate::{
    facts::{Answer, Facts, Metadata, ObjectKey, Query, Workload},
    guards::Depth,
    kubernetes::{Catalog, Kind, Resource, is_spelling_of, may_be_a_kind, split_api_version},
    object::Object,
    redact,
};

/// For an audit or a command.
const MAX_IN_FLIGHT: usize = 4;
/// How long a refusal is taken for granted, and so how long new RBAC can take to show.
const FORBIDDEN_FOR: Duration = Duration::from_secs(30);
/// What the API server stores, swollen sixfold by escaping.
pub(super) const MAX_OBJECT_BYTES: u64 = 10 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub enum LookupError {
    #[error("forbidden to {verb} {resource}")]
    Forbidden { verb: &'static str, resource: Resource },
    #[error("the API server did not answer in time")]
    Late,
    #[error("too many reviews are waiting for checks that only warn")]
    Crowded,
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

impl From<std::io::Error> for LookupError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// A verb and a resource.
type Permission = (&'static str, Resource);

pub struct Lookups {
    pub client: Client,
    /// What the selectors of one resource in one namespace may take.
    max_list_bytes: usize,
    /// The server neither reads releases nor prints values.
    is_for_a_command: bool,
    /// When each permission was last refused in a namespace.
    refusals: Mutex<HashMap<Permission, HashMap<String, Instant>>>,
}

impl Lookups {
    pub fn for_command(client: Client) -> Self {
        Self { client, max_list_bytes: usize::MAX, is_for_a_command: true, refusals: Mutex::default() }
    }

    /// One object can ask for six lists, and the server has little memory.
    pub fn for_server(client: Client) -> Self {
        Self { max_list_bytes: 1 << 20, is_for_a_command: false, ..Self::for_command(client) }
    }

    /// Runs `guards`, and again with the answers, until they have no questions left. One that fails
    /// or is not answered `within` the time counts as unknown, and its error is returned.
    pub async fn settle<T>(
        &self,
        facts: &mut Facts<'_>,
        within: Duration,
        guards: impl Fn(&Facts<'_>) -> T,
    ) -> (T, Vec<LookupError>) {
        let (deadline, catalog, mut errors) = (Instant::now() + within, facts.catalog.clone(), Vec::new());
        loop {
            let result = guards(facts);
            let questions = facts.take_questions();
            if questions.is_empty() {
                return (result, errors);
            }
            let catalog = &catalog;
            let in_time = |query: Query| async move {
                let result = tokio::time::timeout_at(deadline, self.answer(catalog, &query)).await;
                (query, result.unwrap_or(Err(LookupError::Late)))
            };
            let mut results = futures::stream::iter(questions.into_keys()).map(in_time).buffer_unordered(MAX_IN_FLIGHT);
            while let Some((query, result)) = results.next().await {
                errors.extend(result.as_ref().err().cloned());
                facts.learn(query, result.unwrap_or(Answer::Unknown));
            }
        }
    }

    /// The kind of a resource that a policy names. Nothing if the cluster does not serve it.
    pub async fn kind_of(&self, catalog: &Catalog, resource: &Resource) -> Result<Option<Kind>, LookupError> {
        if let Some(kind) = catalog.get(resource) {
            return Ok(Some(kind.clone()));
        }
        // Discovery also takes a singular or a version, which no webhook rule matches.
        Ok(super::discovery::resolve(&self.client, &resource.to_string())
            .await?
            .filter(|kind| kind.resource == *resource))
    }

    pub async fn answer(&self, catalog: &Catalog, query: &Query) -> Result<Answer, LookupError> {
        match query {
            Query::Autoscalers { namespace } => {
                Ok(Answer::Autoscalers(Arc::new(autoscalers::read_live(&self.client, catalog, namespace).await?)))
            }
            Query::Metadata(key) => {
                self.get(catalog, key, Depth::Metadata, |_, object| Answer::Found(Arc::new(Metadata::of(object)))).await
            }
            Query::Labels(key) => {
                self.get(catalog, key, Depth::Metadata, |_, object| Answer::Labels(Arc::new(object.labels()))).await
            }
            Query::Workload(key) => {
                let keep =
                    |kind: &Kind, object: &Object<'_>| Answer::Workloads([Workload::of(&kind.name, object)].into());
                self.get(catalog, key, Depth::Whole, keep).await
            }
            Query::Object(key) => {
                let Some(kind) = self.kind_named(catalog, &key.api_version, &key.kind).await? else {
                    return Ok(Answer::NotServed);
                };
                let kind = Kind { version: split_api_version(&key.api_version).1.into(), ..kind };
                let text = self.object(&kind, &key.namespace, &key.name, Depth::Whole).await?;
                Ok(text.map_or(Answer::Missing, |text| Answer::Object(text.into())))
            }
            Query::Release(key) if self.is_for_a_command => Ok(releases::read(self, catalog, key)
                .await?
                .map_or(Answer::Unknown, |it| Answer::Release(Arc::new(it)))),
            Query::Release(_) => Ok(Answer::Unknown),
            Query::Workloads { resource, namespace } => match catalog.get(resource) {
                Some(kind) => self.workloads(kind, namespace).await,
                None => Ok(Answer::NotServed),
            },
        }
    }

    async fn workloads(&self, kind: &Kind, namespace: &str) -> Result<Answer, LookupError> {
        let selection = Selection { kind, namespace: Some(namespace), labels: None, depth: Depth::Whole };
        let (mut listing, mut workloads, mut bytes) = (Listing::new(self, selection), Vec::new(), 0);
        while let Some(batch) = listing.next().await? {
            let read = batch.objects()?.into_iter().map(|object| Workload::of(&kind.name, &object));
            workloads.extend(read.filter(Workload::competes_for_pods).inspect(|workload| bytes += workload.bytes()));
            if bytes > self.max_list_bytes {
                return Err(LookupError::TooLarge);
            }
        }
        Ok(Answer::Workloads(workloads.into()))
    }

    async fn get(
        &self,
        catalog: &Catalog,
        key: &ObjectKey,
        depth: Depth,
        keep: impl FnOnce(&Kind, &Object<'_>) -> Answer,
    ) -> Result<Answer, LookupError> {
        let Some(kind) = self.kind_named(catalog, &key.api_version, &key.kind).await? else {
            return Ok(Answer::NotServed);
        };
        if kind.namespaced && key.namespace.is_empty() {
            return Ok(Answer::Namespaced);
        }
        let Some(text) = self.object(&kind, &key.namespace, &key.name, depth).await? else {
            return Ok(Answer::Missing);
        };
        Ok(keep(&kind, &Object::parse(&text).map_err(unreadable)?))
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
        match self.send("get", kind, namespace, request).await? {
            Ok(body) => {
                let text = read_object(body).await?;
                if self.is_for_a_command && kind.resource.is("secrets") {
                    redact::remember(&serde_json::from_str(&text).unwrap_or_default());
                }
                Ok(Some(text))
            }
            // A 404 that does not name the object is about the API, which may be mid-change.
            Err(kube::Error::Api(status))
                if status.code == 404 && status.details.as_ref().is_some_and(|details| details.name == name) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn send(
        &self,
        verb: &'static str,
        kind: &Kind,
        namespace: Option<&str>,
        request: Result<axum::http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<kube::Result<impl AsyncBufRead + use<>>, LookupError> {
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
            Err(error) if status_of(&error) == Some(403) => {}
            result => return Ok(result),
        }
        let mut refusals = refusals();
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
        if !may_be_a_kind(api_version, name) {
            return Ok(None);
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
}

async fn read_object(body: impl AsyncRead) -> Result<String, LookupError> {
    let (mut body, mut bytes) = (pin!(body.take(MAX_OBJECT_BYTES)), Vec::new());
    body.read_to_end(&mut bytes).await?;
    if body.limit() == 0 { Err(LookupError::TooLarge) } else { String::from_utf8(bytes).map_err(unreadable) }
}

pub fn collection(kind: &Kind, namespace: Option<&str>) -> Request {
    Request::new(DynamicObject::url_path(&api_resource(kind), namespace.filter(|_| kind.namespaced)))
}

pub(super) fn unreadable(_: impl std::error::Error) -> LookupError {
    LookupError::Failed("the API server's answer is not a Kubernetes object".into())
}
