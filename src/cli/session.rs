//! What the cluster commands share: a client, the policy in force and filled caches.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use super::{
    Error, InvalidPolicy, connection::Connection, input, label_selector::LabelSelector, output::show_progress,
};
use crate::{
    NAME,
    audit::{Audit, Extent, Observer, Summary},
    cluster::{
        self, autoscalers, catalog, discovery, installation,
        listing::Selection,
        lookups::{LookupError, Lookups},
        policy_map,
    },
    facts::{AutoscalerKind, Caches, Installation},
    guards::{Depth, Finding, Inspection},
    kubernetes::{Kind, Resource},
    object::Stored,
    policy::Policy,
};

/// The type and the name in `deploy/web`, or in `deploy` and `web`.
pub fn type_and_name<'t>(first: &'t str, second: Option<&'t str>) -> Result<(&'t str, &'t str), Error> {
    match (first.split_once('/'), second) {
        (Some(both), None) => Ok(both),
        (None, Some(name)) => Ok((first, name)),
        _ => Err("name one object, as deploy/web or as deploy web".into()),
    }
}

pub struct Session {
    pub lookups: Lookups,
    pub caches: Caches,
    pub policy: Policy,
    /// Where the policy came from, in words.
    pub policy_source: String,
    /// Whether the cluster may have a policy that could not be read.
    pub is_policy_guessed: bool,
    pub are_autoscalers_read: bool,
    pub installation: Installation,
    /// All of them, if none.
    pub namespace: Option<String>,
    selector: Option<LabelSelector>,
    /// What could not be read.
    pub summary: Summary,
}

impl Session {
    pub async fn open(connection: &Connection, all_namespaces: bool) -> Result<Self, Error> {
        let from_file = connection
            .policy_file
            .as_deref()
            .map(|path| input::policy(path).map(|policy| (policy, input::name_of(path))))
            .transpose()?;
        let client = connection.client().await?;
        let installation = installation::read(&client)
            .await
            .map_err(|error| format!("cannot reach the cluster: {}", cluster::describe(&error)))?;
        let mut session = Self {
            namespace: (!all_namespaces).then(|| connection.namespace().unwrap_or(client.default_namespace()).into()),
            selector: connection.selector.clone(),
            lookups: Lookups::for_command(client),
            caches: Caches::default(),
            policy: Policy::default(),
            policy_source: "the default policy".into(),
            is_policy_guessed: false,
            are_autoscalers_read: true,
            installation,
            summary: Summary::default(),
        };
        match from_file {
            Some(given) => {
                (session.policy, session.policy_source) = given;
                session.read_running_policy().await;
            }
            None => session.read_policy().await?,
        }
        session.fill_caches().await;
        Ok(session)
    }

    async fn read_policy(&mut self) -> Result<(), Error> {
        let namespace = &self.installation.namespace;
        let source = format!("ConfigMap {namespace}/{NAME}");
        match self.policy_map().await {
            Ok(Some(config_map)) => {
                self.installation.has_policy_map = true;
                self.policy = policy_map::policy_in(Some(&config_map))
                    .map_err(|problem| InvalidPolicy(source.clone(), problem))?;
                self.policy_source = source;
            }
            Ok(None) => self.is_policy_guessed = self.installation.is_registered == Some(true),
            Err(error) => {
                self.is_policy_guessed = true;
                self.summary.note(&"the policy", &error.into());
            }
        }
        Ok(())
    }

    async fn policy_map(&self) -> kube::Result<Option<ConfigMap>> {
        Api::namespaced(self.lookups.client.clone(), &self.installation.namespace).get_opt(NAME).await
    }

    /// A policy file says what to look for, but only the cluster's policy holds a count. Where that
    /// cannot be read, the file is taken to be what the server runs.
    async fn read_running_policy(&mut self) {
        if let Ok(Some(config_map)) = self.policy_map().await {
            self.installation.has_policy_map = true;
            self.installation.running_policy = policy_map::policy_in(Some(&config_map)).ok();
        }
    }

    async fn fill_caches(&mut self) {
        let client = &self.lookups.client;
        match catalog::read(client).await {
            Ok(catalog) => self.caches.catalog.store(Arc::new(catalog)),
            Err(error) => self.summary.note(&"CustomResourceDefinitions", &error.into()),
        }
        for kind in [AutoscalerKind::HorizontalPodAutoscaler, AutoscalerKind::ScaledObject] {
            let Some(resource) = autoscalers::resource_of(kind, &self.caches.catalog.load()) else { continue };
            if let Err(error) =
                autoscalers::read(client, kind, &resource, self.namespace.as_deref(), &self.caches.autoscalers).await
            {
                self.are_autoscalers_read = false;
                self.summary.note(&resource.resource, &error.into());
            }
        }
    }

    /// Runs an audit with a progress line, and keeps what `keep` makes of each object's findings.
    /// With no `kinds`, it reads those that the guards ask for.
    pub async fn audit<T>(
        &mut self,
        inspection: Inspection,
        kinds: &[Kind],
        keep: impl Fn(&Kind, &Stored<'_>, Vec<Finding>) -> T,
    ) -> Result<Vec<T>, Error> {
        if let Some(namespace) = &self.namespace {
            let is_release = inspection == Inspection::Release && !self.installation.always_excludes(namespace);
            if self.installation.excludes(namespace) && !is_release {
                return Err(format!(
                    "the webhook is never called for namespace {namespace}, so nothing there is guarded"
                )
                .into());
            }
        }
        self.check_namespace().await?;
        let audit = Audit {
            policy: &self.policy,
            caches: &self.caches,
            lookups: &self.lookups,
            namespace: self.namespace.as_deref(),
            labels: self.selector.as_ref().map(|selector| &*selector.text),
            installation: &self.installation,
            inspection,
            notes_owner_kinds: true,
            extent: match kinds {
                [] if inspection == Inspection::Ownership => Extent::Guarded,
                [] => Extent::Everything,
                named => Extent::Named(named),
            },
        };
        let mut collector = Collector { keep, kept: Vec::new() };
        let summary = audit.run(&mut collector).await;
        show_progress("");
        let earlier_gaps = std::mem::replace(&mut self.summary, summary).gaps;
        self.summary.gaps.extend(earlier_gaps);
        Ok(collector.kept)
    }

    /// An empty list would make a misspelt namespace look clean.
    pub async fn check_namespace(&self) -> Result<(), Error> {
        let catalog = self.caches.catalog.load_full();
        let Some((kind, namespace)) = catalog.get(&Resource::named("namespaces")).zip(self.namespace.as_ref()) else {
            return Ok(());
        };
        match self.lookups.object(kind, "", namespace, Depth::Metadata).await {
            Ok(None) => Err(format!("namespace {namespace:?} does not exist").into()),
            Ok(Some(_)) | Err(LookupError::Forbidden { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Those of a policy's `resources` that the cluster has.
    pub async fn served(&self, resources: &[Resource]) -> Vec<Kind> {
        let mut kinds = Vec::new();
        for resource in resources.iter().collect::<BTreeSet<_>>() {
            let known = self.caches.catalog.load().get(resource).cloned();
            kinds.extend(if known.is_some() { known } else { self.kind(&resource.to_string()).await.ok() });
        }
        kinds
    }

    /// The kind that kubectl would take `name` for.
    pub async fn kind(&self, name: &str) -> Result<Kind, Error> {
        let found = discovery::resolve(&self.lookups.client, name).await?;
        let found = found.ok_or_else(|| format!("the server has no resource type {name:?}"))?;
        let known = self.caches.catalog.load().get(&found.resource).cloned();
        // A version counts only if the user has named it.
        Ok(match known {
            Some(known) if name.split('.').nth(1) != Some(&found.version) => known,
            Some(known) => Kind { version: found.version, ..known },
            None => found,
        })
    }

    /// Those that `names` list, also with commas.
    pub async fn kinds(&self, names: &[String]) -> Result<Vec<Kind>, Error> {
        let mut kinds: Vec<Kind> = Vec::new();
        for name in names.iter().flat_map(|list| list.split(',')) {
            let kind = self.kind(name).await?;
            kinds.extend(kinds.iter().all(|known| known.resource != kind.resource).then_some(kind));
        }
        Ok(kinds)
    }

    /// The objects of a kind that the flags choose.
    pub fn selection<'s>(&'s self, kind: &'s Kind, depth: Depth) -> Selection<'s> {
        let labels = self.selector.as_ref().map(|selector| &*selector.text);
        Selection { kind, namespace: self.namespace.as_deref(), labels, depth }
    }

    /// One object of the session's namespace, as JSON.
    pub async fn object(&self, kind: &Kind, name: &str, depth: Depth) -> Result<String, Error> {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        let place = if kind.namespaced { format!(" in namespace {namespace}") } else { String::new() };
        let text = self.lookups.object(kind, namespace, name, depth).await?;
        Ok(text.ok_or_else(|| format!("{} {name:?} does not exist{place}", kind.name))?)
    }

    /// `in namespace shop under the default policy`.
    pub fn extent(&self) -> String {
        let place =
            self.namespace.as_ref().map_or_else(|| "the cluster".into(), |namespace| format!("namespace {namespace}"));
        let labels = self.selector.as_ref().map(|selector| format!(" with {}", selector.text)).unwrap_or_default();
        format!("in {place}{labels} under {}", self.policy_source)
    }

    /// Findings come first. Without any, what could not be read keeps the run from counting as clean.
    pub fn exit_code(&self, has_findings: bool) -> std::process::ExitCode {
        if has_findings || self.summary.gaps.is_empty() {
            super::exit_code(has_findings)
        } else {
            super::COULD_NOT_RUN.into()
        }
    }
}

struct Collector<F, T> {
    keep: F,
    kept: Vec<T>,
}

impl<F: Fn(&Kind, &Stored<'_>, Vec<Finding>) -> T, T> Observer for Collector<F, T> {
    fn found(&mut self, kind: &Kind, object: &Stored<'_>, findings: Vec<Finding>) {
        self.kept.push((self.keep)(kind, object, findings));
    }

    fn progressed(&mut self, resource: &Resource, objects: usize) {
        show_progress(&format!("{objects} objects read, now {resource}"));
    }
}
