//! `fieldwarden plan`.

mod markdown;
mod text;

use std::{path::PathBuf, process::ExitCode};

use super::{
    COULD_NOT_RUN, Error,
    connection::Connection,
    exit_code, input,
    output::{Output, print},
};
use crate::{
    kubernetes::managers::MAX_NAME_LENGTH,
    plan::{self, Action, Plan, Request},
};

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
    /// The Helm release that the input is for [default: the one that its labels show]
    #[arg(long, value_name = "NAME")]
    helm_release: Option<String>,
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
    if !(1..=MAX_NAME_LENGTH).contains(&manager.len()) || manager.contains(char::is_control) {
        return Err(format!("--manager takes 1 to {MAX_NAME_LENGTH} printable characters").into());
    }
    let mut objects = Vec::new();
    for file in &arguments.files {
        objects.extend(input::objects(file)?);
    }
    // A renderer that failed leaves an empty pipe, which must not pass for a clean deploy.
    if objects.is_empty() {
        return Err("the input has no objects".into());
    }
    let request = Request {
        manager,
        force: arguments.force,
        server_side: arguments.server_side,
        namespace: arguments.connection.namespace(),
        helm_release: arguments.helm_release.as_deref(),
    };
    let report = plan::run(&arguments.connection.open(false).await?, request, &objects).await?;
    match arguments.output {
        Format::Markdown => print(&markdown::render(&report))?,
        format => Output::as_json(format == Format::Json).print(&report, text::describe)?,
    }
    let has_problem = report.objects.iter().any(Plan::has_problem);
    let is_incomplete = report.objects.iter().any(|plan| plan.action == Action::Unknown);
    Ok(if is_incomplete && !has_problem { COULD_NOT_RUN.into() } else { exit_code(has_problem) })
}
