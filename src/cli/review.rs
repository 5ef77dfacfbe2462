//! `fieldwarden review`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Error, exit_code, input, manifests,
    output::{BAD, GOOD, NOTABLE, Output, PLAIN, Text},
};
use crate::{
    change::Write,
    facts::{AtZero, Autoscaler, AutoscalerKind, Caches, Facts, Installation, Query, Target},
    guards::{self, Case, Parties, Route, Verdict},
    kubernetes::{Catalog, Resource, managers, split_api_version, usual_plural},
};

/// Say what would happen to a write, with no cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fieldwarden review --policy-file policy.yaml review.json
  fieldwarden review --policy-file policy.yaml --old live.yaml --new next.yaml --as alice --manager helm --autoscaled")]
pub struct Arguments {
    #[arg(long, value_name = "FILE")]
    policy_file: PathBuf,
    /// An AdmissionReview, or - for standard input
    #[arg(value_name = "REVIEW_JSON", required_unless_present = "new", conflicts_with_all = ["old", "new", "user", "groups", "manager", "resource", "namespace"])]
    review: Option<PathBuf>,
    /// The stored object; without it, the write is a create
    #[arg(long, value_name = "FILE", requires = "new")]
    old: Option<PathBuf>,
    /// The whole object as it is written
    #[arg(long, value_name = "FILE", requires = "user")]
    new: Option<PathBuf>,
    /// The writer's username
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group of the writer; can be repeated
    #[arg(long = "as-group", value_name = "GROUP")]
    groups: Vec<String>,
    /// The writer's field manager
    #[arg(long, value_name = "NAME")]
    manager: Option<String>,
    /// The namespace, for manifests that name none
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// The plural of a custom kind, where it is not the usual one
    #[arg(long, value_name = "PLURAL")]
    resource: Option<String>,
    /// Assume that a HorizontalPodAutoscaler targets the object
    #[arg(long)]
    autoscaled: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    verdict: &'static str,
    findings: Vec<Finding>,
    patch: Option<Value>,
    /// What would be stored, unless the write is refused.
    object: Option<Value>,
    skipped_lookups: Vec<String>,
}

#[derive(Serialize)]
struct Finding {
    check: String,
    action: &'static str,
    #[serde(flatten)]
    parties: Parties,
    message: String,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let policy = input::policy(&arguments.policy_file)?;
    let body = match (&arguments.review, &arguments.new) {
        (Some(review), _) => input::text(review)?,
        (None, Some(new)) => review_of_manifests(arguments, new)?.to_string(),
        (None, None) => return Err("pass an AdmissionReview, or --new".into()),
    };
    let write = Write::parse(body.as_bytes())?;
    let caches = Caches::default();
    if arguments.autoscaled {
        let catalog = caches.catalog.load();
        let kind = catalog.get(&write.subject.resource).map_or(&*write.subject.kind, |kind| &kind.name);
        let hpa = Autoscaler {
            kind: AutoscalerKind::HorizontalPodAutoscaler,
            name: write.subject.name.as_ref().into(),
            at_zero: AtZero::SwitchesOff,
            has_scaled: true,
            is_active: true,
        };
        caches.autoscalers.insert(
            &write.subject.namespace,
            hpa,
            Target::new(&write.subject.namespace, &write.subject.resource.group, kind, &write.subject.name),
        );
    }
    let mut facts = Facts::new(&caches);
    let findings = guards::judge(Case { policy: &policy, write: &write, facts: &facts, route: Route::MUTATE });
    let Verdict { response, outcomes } = Verdict::new(&write, findings);

    let questions = facts.take_questions().into_keys().filter(|query| !matches!(query, Query::Autoscalers { .. }));
    let mut skipped_lookups: Vec<String> = questions.map(|query| query.to_string()).collect();
    if facts.was_asked_for_an_autoscaler() && !arguments.autoscaled {
        skipped_lookups.push("whether an autoscaler targets it (--autoscaled assumes so)".into());
    }
    if facts.catalog.get(&write.subject.resource).is_none() {
        skipped_lookups.push(format!("whether {} have a replica count, and where", write.subject.resource));
    }

    if facts.catalog.get(&write.subject.resource).is_none() && write.subject.namespace.is_empty() {
        skipped_lookups.push(format!(
            "whether {} are namespaced; this one is taken to be cluster-scoped (-n says otherwise)",
            write.subject.resource
        ));
    }
    if Installation::default().excludes(&write.subject.namespace) {
        skipped_lookups.push(format!(
            "whether the webhook is called for namespace {}; as shipped, it is not",
            write.subject.namespace
        ));
    }

    // An object that nests too deep for a `Value` still gets its verdict, without a diff.
    let mut request = serde_json::from_str::<Value>(&body).unwrap_or_default()["request"].take();
    let (old, sent) = (request["oldObject"].take(), request["object"].take());
    let patch: Option<Value> = response.patch_text().and_then(|patch| serde_json::from_str(&patch).ok());
    let mut result = sent.clone();
    if let Some(patch) = patch.as_ref().filter(|_| !sent.is_null()) {
        json_patch::patch(&mut result, &serde_json::from_value::<json_patch::Patch>(patch.clone())?)?;
    }
    let (verdict, style, is_stored) = match &response.denial {
        Some(_) => ("denied", BAD, false),
        None if write.is_stale() => ("stale", NOTABLE, false),
        None if !response.patch.is_empty() => ("patched", NOTABLE, true),
        None => ("allowed", GOOD, true),
    };
    let findings = outcomes.into_iter().map(|outcome| Finding {
        check: outcome.check.to_string(),
        action: outcome.action.name(),
        parties: outcome.parties,
        message: outcome.message,
    });
    let report =
        Report { verdict, findings: findings.collect(), patch, object: is_stored.then_some(result), skipped_lookups };

    arguments.output.print(&report, |report, text| {
        let why = if verdict == "stale" { ", so the API server answers 409" } else { "" };
        text.line(style.bold(), format!("{}: {verdict}{why}", write.subject));
        text.table(report.findings.iter().map(|finding| (PLAIN, [finding.action.into(), finding.message.clone()])));
        if let Some(result) = &report.object {
            diff(text, "What fieldwarden changes in the write", &sent, result);
            diff(text, "What changes in the stored object", &old, result);
        }
        text.list("Not looked up, as there is no cluster", PLAIN, &report.skipped_lookups);
    })?;
    Ok(exit_code(!report.findings.is_empty() || !is_stored))
}

fn review_of_manifests(arguments: &Arguments, new: &Path) -> Result<Value, Error> {
    let (old, mut new) = (arguments.old.as_deref().map(manifest).transpose()?, manifest(new)?);
    if let Some(old) = &old {
        if (&old["kind"], &old["metadata"]["name"]) != (&new["kind"], &new["metadata"]["name"]) {
            return Err("--old and --new differ in kind or name, so they are not one object".into());
        }
        // The API server fills these in on an update.
        for field in ["namespace", "uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"] {
            if let (None, Some(value)) = (new["metadata"].get(field), old["metadata"].get(field)) {
                new["metadata"][field] = value.clone();
            }
        }
        if let Some(status) = old.get("status") {
            new["status"] = status.clone();
        }
    }
    default_count(&mut new, arguments.manager.as_deref(), old.as_ref());
    let (group, version) = split_api_version(new["apiVersion"].as_str().unwrap_or_default());
    let kind = new["kind"].as_str().unwrap_or_default();
    let plural =
        arguments.resource.as_deref().map_or_else(|| usual_plural(kind), |resource| Resource::named(resource).plural);
    let is_namespaced = Catalog::built_in().find(group, kind).map(|kind| kind.namespaced);
    let given = new["metadata"]["namespace"].as_str().or(arguments.namespace.as_deref());
    let namespace =
        given.filter(|_| is_namespaced != Some(false)).or(is_namespaced.unwrap_or(false).then_some("default"));

    let user = arguments.user.as_deref().unwrap_or_default();
    let mut groups = [arguments.groups.as_slice(), &["system:authenticated".into()]].concat();
    if let Some((home, _)) = user.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':')) {
        groups.extend(["system:serviceaccounts".into(), format!("system:serviceaccounts:{home}")]);
    }
    let request = json!({
        "uid": "review",
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "kind": {"group": group, "version": version, "kind": kind},
        "resource": {"group": group, "version": version, "resource": plural},
        "namespace": namespace,
        "userInfo": {"username": user, "groups": groups},
        "options": {"fieldManager": arguments.manager},
        "object": new,
        "oldObject": old,
    });
    Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}))
}

/// Defaults a missing count to 1, as the API server would, where the write leaves no sign that the
/// manifest dropped it. Elsewhere its absence stands for that sign.
fn default_count(new: &mut Value, manager: Option<&str>, old: Option<&Value>) {
    let entries = old.and_then(|old| old["metadata"]["managedFields"].as_array());
    let is_update = |entry: &Value| entry["manager"].as_str() == manager && entry["operation"] == "Update";
    let leaves_no_sign = match manager {
        Some(managers::REPLACE) => true,
        Some(managers::CLIENT_SIDE_APPLY) => false,
        _ => entries.is_some_and(|entries| entries.iter().any(is_update)),
    };
    let group = split_api_version(new["apiVersion"].as_str().unwrap_or_default()).0;
    let has_count = Catalog::built_in()
        .find(group, new["kind"].as_str().unwrap_or_default())
        .is_some_and(|kind| !kind.counts.is_empty());
    if let Some(spec) = new.get_mut("spec").and_then(Value::as_object_mut).filter(|_| leaves_no_sign && has_count) {
        spec.entry("replicas").or_insert(json!(1));
    }
}

fn manifest(path: &Path) -> Result<Value, Error> {
    let name = input::name_of(path);
    let objects = manifests::read(path)?.into_iter().map(|manifest| manifest.0);
    match <[Value; 1]>::try_from(objects.collect::<Vec<_>>()) {
        Ok([object]) => {
            flaw_in(&object).map_or(Ok(object), |flaw| Err(format!("{name} is not a Kubernetes object: {flaw}").into()))
        }
        Err(documents) => Err(format!("{name} holds {} objects, and a write is of one", documents.len()).into()),
    }
}

/// A mistyped kind would match no rule, and so pass for harmless.
fn flaw_in(object: &Value) -> Option<String> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|member| object[member].as_str().unwrap_or_default());
    let group = split_api_version(api_version).0;
    let is_custom = group.contains('.') && kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    (!is_custom && Catalog::built_in().find(group, kind).is_none())
        .then(|| format!("{api_version} has no kind {kind:?}"))
}

fn diff(text: &mut Text, title: &str, before: &Value, after: &Value) {
    if before == after {
        return;
    }
    let [before, after] = [before, after].map(|object| {
        if object.is_null() { String::new() } else { serde_saphyr::to_string(object).unwrap_or_default() }
    });
    text.heading(title);
    for line in similar::TextDiff::from_lines(&before, &after).unified_diff().context_radius(2).to_string().lines() {
        let style = match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => BAD,
            _ => PLAIN,
        };
        text.line(style, format!("  {line}"));
    }
}
