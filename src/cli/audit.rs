//! `fieldwarden audit`.

use std::{collections::BTreeSet, process::ExitCode};

use serde::Serialize;

use super::{
    Error,
    connection::Connection,
    open_reports,
    output::{BAD, BOLD, NOTABLE, Output, StoredFinding, counted, print},
    session::Session,
    unreadable_owners,
};
use crate::{
    cluster::{applications, discovery, listing::Listing, schemas},
    guards::{Depth, Inspection},
    kubernetes::Resource,
};

/// Find what is already wrong in a cluster. Changes nothing, and needs no install
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fieldwarden audit -A
  fieldwarden audit certificates,roles -n shop
  fieldwarden audit -n shop --policy-file policy.yaml -o json
  fieldwarden audit -A -o report | kubectl apply --server-side -f -")]
pub struct Arguments {
    /// Read only these types, as kubectl takes them
    #[arg(value_name = "TYPE")]
    types: Vec<String>,
    #[command(flatten)]
    connection: Connection,
    /// Audit every namespace, and cluster-scoped objects
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// OpenReports objects, for kubectl apply
    Report,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'s> {
    policy: &'s str,
    objects: usize,
    findings: Vec<StoredFinding>,
    unread: &'s BTreeSet<String>,
    unserved: &'s [String],
    policy_warnings: Vec<String>,
    unreadable_owners: unreadable_owners::Report,
}

pub async fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    if arguments.output == Format::Report && (!arguments.types.is_empty() || arguments.connection.selector.is_some()) {
        return Err("a report replaces its namespace's last one, so -o report takes neither types nor -l".into());
    }
    let mut session = Session::open(&arguments.connection, arguments.all_namespaces).await?;
    let kinds = session.kinds(&arguments.types).await?;
    if let Some(kind) =
        kinds.iter().find(|kind| !kind.namespaced && !kind.resource.is("namespaces") && !arguments.all_namespaces)
    {
        return Err(format!("{} are in no namespace; pass -A", kind.resource).into());
    }
    // Most people may not read them, and a finding then says that it is not known.
    session.installation.applications = Some(applications::read(&session.lookups).await.unwrap_or_default());
    if arguments.output == Format::Report {
        let rows = session.audit(Inspection::Everything, &kinds, |_, object, findings| {
            findings
                .iter()
                .map(|finding| (open_reports::Row::new(object, finding), finding.is_confirmed))
                .collect::<Vec<_>>()
        });
        let (rows, confirmed): (Vec<_>, Vec<bool>) = rows.await?.into_iter().flatten().unzip();
        let status = session.exit_code(confirmed.contains(&true));
        let terminating = terminating_namespaces(&session).await;
        print(&open_reports::render(rows, &session.summary, session.namespace.as_deref(), &terminating)?)?;
        return Ok(status);
    }
    let findings = session.audit(Inspection::Everything, &kinds, |_, object, findings| {
        findings.iter().map(|finding| StoredFinding::new(object, finding)).collect::<Vec<_>>()
    });
    let findings = findings.await?.into_iter().flatten().collect();
    let report = Report {
        policy: &session.policy_source,
        objects: session.summary.objects,
        findings,
        unread: &session.summary.gaps,
        unserved: &session.summary.unserved,
        policy_warnings: policy_warnings(&session).await?,
        unreadable_owners: unreadable_owners::find(&session).await,
    };

    Output::as_json(arguments.output == Format::Json).print(&report, |report, text| {
        text.findings(&report.findings);
        text.list("Not read, so not known to be clean", BAD, report.unread);
        text.list("Policy warnings", NOTABLE, &report.policy_warnings);
        report.unreadable_owners.describe(text);
        let repair = match report.findings.iter().filter(|finding| finding.repairable).count() {
            0 => String::new(),
            repairable => format!(" `fieldwarden repair` can mend {repairable}."),
        };
        text.gap();
        text.line(
            BOLD,
            format!(
                "{} in {} {}.{repair}",
                counted(report.findings.len(), "finding"),
                counted(report.objects, "object"),
                session.extent()
            ),
        );
    })?;
    Ok(session.exit_code(report.findings.iter().any(|finding| finding.confirmed)))
}

/// As far as they can be read.
async fn terminating_namespaces(session: &Session) -> Vec<String> {
    let (catalog, mut names) = (session.caches.catalog.load_full(), Vec::new());
    let Some(kind) = catalog.get(&Resource::named("namespaces")) else { return names };
    let mut listing = Listing::new(&session.lookups, session.selection(kind, Depth::Metadata));
    while let Ok(Some(batch)) = listing.next().await {
        let objects = batch.objects().unwrap_or_default();
        names.extend(objects.iter().filter(|it| it.is_terminating()).map(|it| it.meta_text("name").to_string()));
    }
    names
}

/// What `check` warns of, and the resource names and paths that only a cluster can show to be wrong.
async fn policy_warnings(session: &Session) -> Result<Vec<String>, Error> {
    let catalog = session.caches.catalog.load_full();
    let misnamed = discovery::misnamed(&session.lookups.client, &catalog, &session.policy.named_resources).await?;
    let unknown = schemas::unknown_paths(&session.lookups.client, &catalog, &session.policy).await?;
    Ok(session.policy.warnings.iter().map(ToString::to_string).chain(misnamed).chain(unknown).collect())
}
