//! `fieldwarden repair`.

use std::{collections::BTreeSet, process::ExitCode};

use kube::api::{Patch, PatchParams};
use serde::Serialize;

use super::{
    COULD_NOT_RUN, Error,
    output::{BAD, BOLD, GOOD, NOTABLE, Output, StoredFinding, counted},
    session::{Connection, Session},
};
use crate::{
    change::json_patch,
    cluster::{describe, lookups::collection, status_of},
    facts::Facts,
    guards::{self, Depth, Finding, Inspection, Remedy, StoredCase},
    json::quote,
    kubernetes::{Kind, managers},
    object::{Object, Stored},
};

const MAX_CONFLICTS: usize = 10;

/// Mend who owns what. Never changes a value or a reference
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fieldwarden repair -A --dry-run
  fieldwarden repair -n shop
  fieldwarden repair -A --release    # before uninstalling")]
pub struct Arguments {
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
}

#[derive(Serialize)]
struct Report<'s> {
    items: Vec<Item>,
    caution: Option<&'static str>,
    unread: &'s BTreeSet<String>,
}

pub async fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let mut session = Session::open(&arguments.connection, arguments.all_namespaces).await?;
    if session.is_policy_guessed {
        return Err(
            "the cluster's policy cannot be read, and repairing by another could do harm; pass --policy-file".into()
        );
    }
    let inspection = if arguments.release { Inspection::Release } else { Inspection::Ownership };
    let plan = |kind: &Kind, object: &Stored<'_>, findings: Vec<Finding>| {
        (kind.clone(), findings.iter().map(|finding| planned(object, finding)).collect::<Vec<_>>())
    };
    let mut items = Vec::new();
    for (kind, mut of_object) in session.audit(inspection, plan).await? {
        if let Some(Item { finding, .. }) =
            of_object.iter().find(|item| item.status == Status::Planned).filter(|_| !arguments.dry_run)
        {
            let result = mend(&session, inspection, &kind, &finding.namespace, &finding.name).await;
            for item in of_object.iter_mut().filter(|item| item.status == Status::Planned) {
                item.status = if result.is_ok() { Status::Repaired } else { Status::Failed };
                item.finding.message.extend(result.as_ref().err().map(|error| format!(" This failed: {error}")));
            }
        }
        items.append(&mut of_object);
    }

    let caution = (session.installation.is_registered == Some(false) && !arguments.release)
        .then_some("fieldwarden is not installed, so nothing is handed back.");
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
        if let Some(caution) = report.caution {
            text.line(NOTABLE, caution);
        }
    })?;
    if count(Status::Failed) > 0 {
        return Ok(COULD_NOT_RUN.into());
    }
    Ok(session.exit_code(count(Status::Repaired) < report.items.len()))
}

fn planned(object: &Stored<'_>, finding: &Finding) -> Item {
    let described = StoredFinding::new(object, finding);
    match &finding.remedy {
        Remedy::Mend(_) => Item {
            status: Status::Planned,
            finding: StoredFinding {
                message: format!("{} {}", finding.words.problem, finding.words.done),
                ..described
            },
        },
        _ => Item { status: Status::Left, finding: described },
    }
}

/// Reads, plans and patches, until a fresh read of the object leaves nothing to do.
async fn mend(
    session: &Session,
    inspection: Inspection,
    kind: &Kind,
    namespace: &str,
    name: &str,
) -> Result<(), Error> {
    let depths = guards::audited(&session.policy, &session.caches.catalog.load(), inspection);
    // Only the whole object shows whether a record is still true. A Secret's has no digests to compare.
    let as_audited = depths.get(&kind.resource).copied().unwrap_or(Depth::Metadata);
    let depth = if kind.resource.is("secrets") { as_audited } else { Depth::Whole };
    let mut was_accepted = false;
    for _ in 0..=MAX_CONFLICTS {
        let Some(text) = session.lookups.object(kind, namespace, name, depth).await? else { return Ok(()) };
        let Some(patch) = patch_for(session, inspection, &Stored::new(kind, Object::parse(&text)?)) else {
            return Ok(());
        };
        if was_accepted {
            return Err(
                "the patch was accepted, but the stored object still needs it; a webhook may have undone it".into()
            );
        }
        let params = PatchParams { field_manager: Some(managers::REPAIR.into()), ..PatchParams::default() };
        let mut request = collection(kind, Some(namespace)).patch_metadata(
            name,
            &params,
            &Patch::Json::<()>(json_patch::Patch::default()),
        )?;
        // Sent as text, because field sets can nest deeper than a `Value` may.
        *request.body_mut() = patch.into_bytes();
        match session.lookups.client.request_text(request).await {
            Ok(_) => was_accepted = true,
            Err(error) if matches!(status_of(&error), Some(404 | 409)) => {}
            Err(error) => return Err(describe(&error).into()),
        }
    }
    Err("the object kept changing".into())
}

fn patch_for(session: &Session, inspection: Inspection, stored: &Stored<'_>) -> Option<String> {
    let (policy, installation, facts) = (&session.policy, &session.installation, &Facts::new(&session.caches));
    let findings = guards::inspect(StoredCase { policy, stored, facts, installation, inspection });
    let operations = json_patch(findings.iter().flat_map(Finding::edits), &stored.object, &Object::default());
    // Writing these is how a JSON patch makes them preconditions that fail with a 409.
    let preconditions = ["uid", "resourceVersion"].map(|field| {
        format!(r#"{{"op":"replace","path":"/metadata/{field}","value":{}}}"#, quote(&stored.object.meta_text(field)))
    });
    (!operations.is_empty()).then(|| format!("[{},{}]", preconditions.join(","), operations.join(",")))
}
