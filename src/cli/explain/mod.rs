//! `fieldwarden explain`.

mod chain;
mod count;
mod managers;

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use serde::Serialize;

use super::{
    Error, exit_code,
    output::{BAD, BOLD, Output, PLAIN, StoredFinding, Text},
    session::{Connection, Session},
};
use crate::{
    change::{owned_as, selected},
    cluster::discovery,
    facts::Facts,
    guards::{self, Depth, Inspection, StoredCase, hold},
    kubernetes::{KeyKind, KeyPlace, server_set::Moment},
    object::{Object, Stored},
    policy::KeyRules,
};

const LOOKUP_DEADLINE: Duration = Duration::from_secs(30);

/// Show who owns what on one object, and what its next deploy would do
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fieldwarden explain deploy/web -n shop
  fieldwarden explain namespace shop -o json")]
pub struct Arguments {
    /// A type as kubectl takes it, then a slash and a name
    #[arg(value_name = "TYPE/NAME")]
    object: String,
    /// The name, if it is not after a slash
    name: Option<String>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'s> {
    object: String,
    managers: Vec<managers::Summary>,
    replicas: Option<count::Summary>,
    owners: Vec<chain::Link>,
    protected_keys: Vec<ProtectedKey>,
    held_fields: Vec<HeldField>,
    next_deploy: Vec<String>,
    findings: Vec<StoredFinding>,
    unread: &'s BTreeSet<String>,
}

#[derive(Serialize)]
struct ProtectedKey {
    kind: &'static str,
    key: String,
    rule: String,
    /// Who may write it.
    allowed: String,
    /// Who owns it now.
    managers: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HeldField {
    field: String,
    rule: String,
    set_by: String,
    owners: Vec<String>,
}

pub async fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let (type_name, name) = match (arguments.object.split_once('/'), &arguments.name) {
        (Some(both), None) => both,
        (None, Some(name)) => (arguments.object.as_str(), name.as_str()),
        _ => return Err("name one object, as deploy/web or as deploy web".into()),
    };
    let session = Session::open(&arguments.connection, false).await?;
    let found = discovery::resolve(&session.lookups.client, type_name).await?;
    let found = found.ok_or_else(|| format!("the server has no resource type {type_name:?}"))?;
    let kind = session.caches.catalog.load().get(&found.resource).cloned().unwrap_or(found);
    let namespace = session.namespace.as_deref().unwrap_or_default();
    let place = if kind.namespaced { format!(" in namespace {namespace}") } else { String::new() };
    // A Secret's data is only fetched if a rule names fields in it.
    let has_rule = session.policy.named_fields.iter().any(|field| field.resources.contains(&kind.resource));
    let depth = if kind.resource.is("secrets") && !has_rule { Depth::Metadata } else { Depth::Whole };
    let text = session.lookups.object(&kind, namespace, name, depth).await?;
    let text = text.ok_or_else(|| format!("{} {name:?} does not exist{place}", kind.name))?;
    let stored = &Stored::new(&kind, Object::parse(&text)?);

    let explain = |facts: &Facts<'_>| {
        let (policy, installation) = (&session.policy, &session.installation);
        let case = StoredCase { policy, stored, facts, installation, inspection: Inspection::Everything };
        Report {
            object: stored.subject.to_string(),
            managers: managers::summarize(&stored.object),
            replicas: count::summarize(case),
            owners: chain::above(facts, stored),
            protected_keys: protected_keys(case),
            held_fields: hold::held_fields(policy, stored)
                .into_iter()
                .map(|it| HeldField {
                    field: it.path.without_values().to_string(),
                    rule: it.rule.name.clone(),
                    set_by: it.setter,
                    owners: it.owners,
                })
                .collect(),
            next_deploy: count::next_deploy(case),
            findings: guards::inspect(case).iter().map(|finding| StoredFinding::new(stored, finding)).collect(),
            unread: &session.summary.gaps,
        }
    };
    let (report, errors) = session.lookups.settle(&mut Facts::new(&session.caches), LOOKUP_DEADLINE, explain).await;
    let unread = session.summary.gaps.iter().cloned().chain(errors.iter().map(ToString::to_string)).collect();
    let report = Report { unread: &unread, ..report };
    arguments.output.print(&report, describe_report)?;
    Ok(exit_code(!report.findings.is_empty()))
}

fn protected_keys(
    StoredCase { policy, stored: Stored { subject, object }, .. }: StoredCase<'_, '_>,
) -> Vec<ProtectedKey> {
    let mut found = Vec::new();
    let key_rules = KeyRules::new(&policy.protection, subject, object, Moment::STORED);
    for kind in KeyKind::ALL {
        for path in selected(object, &KeyPlace::own(kind).pattern) {
            found.extend(key_rules.on(&path).into_iter().map(|rule| ProtectedKey {
                kind: kind.noun(),
                key: kind.key_in(&path).into(),
                rule: rule.name.clone(),
                allowed: rule.owners_text(),
                managers: object.owner_names(if kind.is_listed() { kind.container() } else { &path }),
            }));
        }
    }
    found.extend(policy.protection.fields_in(subject, object).into_iter().map(|(path, _, rule)| {
        let owned = owned_as(&[object], &path);
        let owners = object.entries().iter().filter(|entry| entry.set().reaches(&owned));
        ProtectedKey {
            kind: "field",
            key: path.without_values().to_string(),
            rule: rule.name.clone(),
            allowed: rule.owners_text(),
            managers: owners.map(|entry| entry.manager.to_string()).collect(),
        }
    }));
    found
}

fn or_nobody(managers: &[String]) -> String {
    if managers.is_empty() { "nobody".into() } else { managers.join(" and ") }
}

fn describe_report(report: &Report<'_>, text: &mut Text) {
    text.line(BOLD, &report.object);
    text.heading("Managers");
    text.table(
        report
            .managers
            .iter()
            .map(|manager| (PLAIN, [manager.name.clone(), manager.operation.clone(), manager.owns.join(", ")])),
    );
    if report.managers.is_empty() {
        text.line(PLAIN, "  None is recorded.");
    }
    text.list("Replicas", PLAIN, report.replicas.iter().flat_map(count::Summary::sentences));
    if !report.owners.is_empty() {
        text.heading("Owners");
        text.line(PLAIN, format!("  {}", report.object));
        chain::draw(text, &report.owners, "  ");
    }
    if !report.protected_keys.is_empty() {
        text.heading("Protected keys");
        text.table(report.protected_keys.iter().map(|ProtectedKey { kind, key, rule, allowed, managers }| {
            (
                PLAIN,
                [
                    format!("{kind} {key}"),
                    format!("owned by {}", or_nobody(managers)),
                    format!("rule {rule:?} allows {allowed}"),
                ],
            )
        }));
    }
    let held = report.held_fields.iter().map(|HeldField { field, rule, set_by, owners }| {
        format!("{field} was set by {set_by}, is owned by {} and is under rule {rule:?}.", or_nobody(owners))
    });
    text.list("Held fields", PLAIN, held);
    text.list("Next deploy", PLAIN, &report.next_deploy);
    text.findings(&report.findings);
    text.list("Not read", BAD, report.unread);
}
