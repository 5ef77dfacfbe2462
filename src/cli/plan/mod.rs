//! `fieldwarden plan`.

mod ask;
mod client_side;
mod conflicts;
mod helm;
mod leftovers;
mod markdown;
mod prunes;
mod refusal;
mod remedy;
mod report;
mod takeover;
mod way;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::PathBuf,
    process::ExitCode,
};

use ask::Planner;
use futures::StreamExt;
use report::{Action, Report};
use tokio::sync::OnceCell;
use way::Deploy;

use super::{
    COULD_NOT_RUN, Error,
    connection::Connection,
    exit_code,
    manifests::{self, Manifest},
    output::{Output, print, show_progress},
    session::Session,
};
use crate::kubernetes::managers::MAX_NAME_LENGTH;

/// Objects that are asked about at once.
const AT_ONCE: usize = 8;

/// Say what a deploy would conflict with, prune or leave behind. Changes nothing, and needs no install
#[derive(clap::Args)]
#[command(after_help = "Examples:
  helm template web chart -n shop | fieldwarden plan -f - --manager helm -n shop
  fieldwarden plan -f manifests/ --manager argocd-controller -o markdown")]
pub struct Arguments {
    /// A file, a folder, or - for standard input; can be repeated
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The field manager of the tool that will deploy, which also says how it deploys
    #[arg(long, value_name = "NAME")]
    manager: String,
    /// Plan an apply that takes fields from their owners
    #[arg(long)]
    force: bool,
    /// Plan a server-side apply, also where the tool has deployed client-side so far
    #[arg(long)]
    server_side: bool,
    #[command(flatten)]
    connection: Connection,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// For a comment on a pull request
    Markdown,
}

pub async fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let manager = &arguments.manager;
    let deploy = Deploy { manager, force: arguments.force, server_side: arguments.server_side };
    if !(1..=MAX_NAME_LENGTH).contains(&manager.len()) || manager.contains(char::is_control) {
        return Err(format!("--manager takes 1 to {MAX_NAME_LENGTH} printable characters").into());
    }
    let mut input = Vec::new();
    for file in &arguments.files {
        input.extend(manifests::read(file)?);
    }
    // A renderer that failed leaves an empty pipe, which must not pass for a clean deploy.
    if input.is_empty() {
        return Err("the input has no objects".into());
    }
    let is_chosen = |manifest: &&Manifest| {
        let labels = || serde_json::from_value(manifest.0["metadata"]["labels"].clone()).unwrap_or_default();
        arguments.connection.selector.as_ref().is_none_or(|selector| selector.matches(&labels()))
    };
    let chosen: Vec<&Manifest> = input.iter().filter(is_chosen).collect();
    if chosen.is_empty() {
        return Err("no object of the input has those labels".into());
    }
    let session = Session::open(&arguments.connection, false).await?;
    let mut kinds = BTreeMap::new();
    for manifest in &chosen {
        if let Entry::Vacant(slot) = kinds.entry(manifest.text("/apiVersion")) {
            let served = session.lookups.kinds_in(slot.key()).await;
            slot.insert(served.map_err(|error| error.to_string()));
        }
    }

    let schemas = kinds.keys().map(|version| (*version, OnceCell::new())).collect();
    let planner = Planner { session: &session, deploy, input: &input, schemas };
    let plans = futures::stream::iter(&chosen).map(|it| planner.plan(it, kinds[it.text("/apiVersion")].as_deref()));
    let (mut plans, mut objects) = (plans.buffered(AT_ONCE), Vec::new());
    while let Some(plan) = plans.next().await {
        objects.push(plan);
        show_progress(&format!("{} of {} objects planned", objects.len(), chosen.len()));
    }
    show_progress("");

    helm::refuse_strangers(&mut objects);
    let report = Report { manager, force: deploy.forces(), objects };
    match arguments.output {
        Format::Markdown => print(&markdown::render(&report))?,
        format => Output::as_json(format == Format::Json).print(&report, Report::describe)?,
    }
    let has_problem = report.objects.iter().any(report::Plan::has_problem);
    let is_incomplete = report.objects.iter().any(|plan| plan.action == Action::Unknown);
    Ok(if is_incomplete && !has_problem { COULD_NOT_RUN.into() } else { exit_code(has_problem) })
}
