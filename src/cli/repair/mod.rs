//! `fieldwarden repair`.

mod job;
mod one_off;

use std::{collections::BTreeSet, process::ExitCode};

use job::Job;
use serde::Serialize;

use super::{
    COULD_NOT_RUN, Error,
    connection::Connection,
    output::{BAD, BOLD, GOOD, NOTABLE, Output, PLAIN, StoredFinding, Text, counted},
    session::{Session, type_and_name},
    values::parse_path,
};
use crate::{
    fields::PathPattern,
    glob::Pattern,
    guards::{Check, Finding, Inspection, Remedy, leftovers},
    kubernetes::{Kind, Resource},
    object::{Object, Stored},
    policy::MigrateRule,
    text::summarize,
};

/// Mend who owns what. Never changes a value or a reference
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fieldwarden repair -A --dry-run
  fieldwarden repair deploy/web -n shop --from kubectl-set --to helm
  fieldwarden repair -A --release    # before uninstalling")]
pub struct Arguments {
    /// Only this object: a type as kubectl takes it, then a slash and a name
    #[arg(value_name = "TYPE/NAME", conflicts_with = "all_namespaces")]
    object: Option<String>,
    /// The name, if it is not after a slash
    name: Option<String>,
    /// Hand what this manager's Update entry owns to --to, and mend nothing else; can be repeated
    #[arg(long, value_name = "MANAGER", requires = "to", conflicts_with = "release", value_parser = parse_pattern)]
    from: Vec<Pattern>,
    /// The applier whose next apply may then overwrite or prune it
    #[arg(long, value_name = "MANAGER", requires = "from", value_parser = parse_pattern)]
    to: Option<Pattern>,
    /// Hand over only this field; can be repeated [default: *]
    #[arg(long = "field", value_name = "PATH", requires = "from", value_parser = parse_path, allow_hyphen_values = true)]
    fields: Vec<PathPattern>,
    #[command(flatten)]
    connection: Connection,
    /// Repair every namespace, and cluster-scoped objects
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Print the plan and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Return handed-back counts and fields, and remove the records, for an uninstall
    #[arg(long)]
    release: bool,
    #[command(flatten)]
    output: Output,
}

fn parse_pattern(text: &str) -> Result<Pattern, &'static str> {
    Pattern::try_from(text.to_owned())
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Planned,
    Repaired,
    /// It needs a person's decision.
    Left,
    Failed,
}

#[derive(Serialize)]
struct Item {
    status: Status,
    #[serde(flatten)]
    finding: StoredFinding,
    /// Whether the next apply may overwrite or prune its fields.
    #[serde(skip)]
    is_migration: bool,
}

#[derive(Serialize)]
struct Report<'s> {
    items: Vec<Item>,
    caution: Option<String>,
    unread: &'s BTreeSet<String>,
}

pub async fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    if arguments.object.is_some() {
        arguments.connection.require_no_selector()?;
    }
    let mut session = Session::open(&arguments.connection, arguments.all_namespaces).await?;
    if session.is_policy_guessed {
        return Err(
            "the cluster's policy cannot be read, and repairing by another could do harm; pass --policy-file".into()
        );
    }
    let job = Job {
        inspection: if arguments.release { Inspection::Release } else { Inspection::Ownership },
        one_off: one_off_rule(arguments)?,
    };
    let mut caution =
        (session.installation.is_registered == Some(false) && !arguments.release && job.one_off.is_none())
            .then(|| "fieldwarden is not installed, so nothing is handed back.".into());
    let plans = match &arguments.object {
        Some(object) => {
            vec![plan_one(&mut session, &job, type_and_name(object, arguments.name.as_deref())?, &mut caution).await?]
        }
        None => plan_all(&mut session, &job, one_off_rule(arguments)?).await?,
    };
    let mut items = Vec::new();
    for (kind, mut of_object) in plans {
        if let Some(Item { finding, .. }) =
            of_object.iter().find(|item| item.status == Status::Planned).filter(|_| !arguments.dry_run)
        {
            let result = job.mend(&session, &kind, &finding.namespace, &finding.name).await;
            for item in of_object.iter_mut().filter(|item| item.status == Status::Planned) {
                item.status = if result.is_ok() { Status::Repaired } else { Status::Failed };
                item.finding.message.extend(result.as_ref().err().map(|error| format!(" This failed: {error}")));
            }
        }
        items.append(&mut of_object);
    }

    let report = Report { items, caution, unread: &session.summary.gaps };
    let count = |status| report.items.iter().filter(|item| item.status == status).count();
    arguments.output.print(&report, |report, text| {
        let sections = [
            (Status::Planned, "Would repair", NOTABLE),
            (Status::Repaired, "Repaired", GOOD),
            (Status::Left, "Left alone", NOTABLE),
            (Status::Failed, "Failed", BAD),
        ];
        for (status, title, style) in sections.into_iter().filter(|(status, ..)| count(*status) > 0) {
            text.heading(title);
            let items = report.items.iter().filter(|item| item.status == status);
            text.table(items.map(|item| (style, [item.finding.check.clone(), item.finding.message.clone()])));
        }
        list_migrated(text, &report.items);
        text.list("Not read, so not repaired", BAD, report.unread);
        text.gap();
        let (done, verb) =
            if arguments.dry_run { (count(Status::Planned), "planned") } else { (count(Status::Repaired), "made") };
        text.line(
            BOLD,
            format!(
                "{} {verb} among {} {}.",
                counted(done, "repair"),
                counted(session.summary.objects, "object"),
                session.extent()
            ),
        );
        if let Some(caution) = &report.caution {
            text.line(NOTABLE, caution);
        }
    })?;
    if count(Status::Failed) > 0 {
        return Ok(COULD_NOT_RUN.into());
    }
    Ok(session.exit_code(count(Status::Repaired) < report.items.len()))
}

fn one_off_rule(arguments: &Arguments) -> Result<Option<MigrateRule>, Error> {
    let Some(to) = arguments.to.clone() else { return Ok(None) };
    let fields = if arguments.fields.is_empty() { vec!["*".parse()?] } else { arguments.fields.clone() };
    let resources = leftovers::COMMON.map(Resource::named).into();
    Ok(Some(MigrateRule::one_off(resources, arguments.from.iter().cloned().collect(), to, fields)))
}

async fn plan_one(
    session: &mut Session,
    job: &Job,
    (type_name, name): (&str, &str),
    caution: &mut Option<String>,
) -> Result<(Kind, Vec<Item>), Error> {
    let kind = session.kind(type_name).await?;
    let text = session.object(&kind, name, job.depth(session, &kind)).await?;
    let stored = Stored::new(&kind, Object::parse(&text)?);
    let findings = job.findings(session, &stored);
    let mut items: Vec<Item> = findings.iter().map(|finding| planned(&stored, finding)).collect();
    if let Some(rule) = &job.one_off {
        let left = one_off::obstacle(rule, &stored, &findings);
        items.extend(left.map(|finding| Item { status: Status::Left, finding, is_migration: false }));
        let managers = summarize(stored.object.entries().iter().map(|entry| &entry.manager));
        *caution = items
            .is_empty()
            .then(|| format!("{} owns no such field. The object's managers are {managers}.", rule.from));
        // A migration needs neither the autoscalers nor other kinds.
        session.summary.gaps.clear();
    }
    session.summary.objects = 1;
    Ok((kind, items))
}

async fn plan_all(
    session: &mut Session,
    job: &Job,
    one_off: Option<MigrateRule>,
) -> Result<Vec<(Kind, Vec<Item>)>, Error> {
    let kinds = session.served(one_off.as_ref().map_or(&[], |rule| &rule.resources)).await;
    let Some(rule) = one_off else {
        let plan = |kind: &Kind, object: &Stored<'_>, findings: Vec<Finding>| {
            (kind.clone(), findings.iter().map(|finding| planned(object, finding)).collect::<Vec<_>>())
        };
        return session.audit(job.inspection, &kinds, plan).await;
    };
    // As a rule of the policy it has the audit find the objects. What it then moves is planned for each.
    session.policy.migrations = vec![rule];
    let candidate = |kind: &Kind, Stored { subject, .. }: &Stored<'_>, findings: Vec<Finding>| {
        let is_migrated = findings.iter().any(|finding| matches!(finding.check, Check::Migration(_)));
        is_migrated.then(|| (kind.clone(), subject.home().to_owned(), subject.name.to_string()))
    };
    let mut plans = Vec::new();
    for (kind, namespace, name) in session.audit(job.inspection, &kinds, candidate).await?.into_iter().flatten() {
        let Some(text) = session.lookups.object(&kind, &namespace, &name, job.depth(session, &kind)).await? else {
            continue;
        };
        let stored = Stored::new(&kind, Object::parse(&text)?);
        let items = job.findings(session, &stored).iter().map(|finding| planned(&stored, finding)).collect();
        plans.push((kind, items));
    }
    Ok(plans)
}

/// Pruning deletes data, so no field is left to "and 3 more".
fn list_migrated(text: &mut Text, items: &[Item]) {
    for Item { finding, .. } in items.iter().filter(|item| item.is_migration && item.status != Status::Failed) {
        let (applier, place) = (finding.parties.manager.as_deref().unwrap_or_default(), &finding.name);
        let title = format!("The next apply by {applier} may overwrite or prune, in {}/{place}", finding.resource);
        text.list(&title, PLAIN, finding.parties.fields.iter().map(ToString::to_string));
    }
}

fn planned(object: &Stored<'_>, finding: &Finding) -> Item {
    let described = StoredFinding::new(object, finding);
    match &finding.remedy {
        Remedy::Mend(_) => Item {
            status: Status::Planned,
            is_migration: matches!(finding.check, Check::Migration(_)),
            finding: StoredFinding {
                message: format!("{} {}", finding.words.problem, finding.words.done),
                ..described
            },
        },
        _ => Item { status: Status::Left, finding: described, is_migration: false },
    }
}
