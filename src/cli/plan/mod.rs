//! `fieldwarden plan`.

mod markdown;
mod releases;
mod text;

use std::{path::PathBuf, process::ExitCode};

use super::{
    COULD_NOT_RUN, Error,
    connection::Connection,
    exit_code, input,
    output::{Output, print, say},
};
use crate::{
    advice::flag,
    plan::{self, Action, Plan, Report, Request, Verdict},
    session::EVERY_RELEASE,
    tools::helm,
};

/// Say what a deploy would conflict with, prune or leave behind. Changes nothing, and needs no install
#[derive(clap::Args)]
#[command(after_help = "Examples:
  helm template web chart -n shop | fieldwarden plan -f - --manager helm -n shop
  fieldwarden plan -f manifests/ --manager argocd-controller -o markdown
  fieldwarden plan --helm-release '*' -A --server-side    # which releases break under Helm 4?")]
pub struct Arguments {
    /// A file, a folder, or - for standard input; can be repeated
    #[arg(short, long = "filename", value_name = "FILE", required_unless_present = "helm_release")]
    files: Vec<PathBuf>,
    /// The field manager of the tool that will deploy, which also says how it deploys
    #[arg(long, value_name = "NAME", required_unless_present = "helm_release")]
    manager: Option<String>,
    /// Plan an apply that takes fields from their owners
    #[arg(long)]
    force: bool,
    /// Plan a server-side apply, also where the tool has deployed client-side so far
    #[arg(long)]
    server_side: bool,
    /// Plan the next upgrade of this stored release, or of each with '*'. Without -f, its own manifests are the input
    #[arg(long, value_name = "NAME")]
    helm_release: Option<String>,
    #[command(flatten)]
    connection: Connection,
    /// Look for the release in every namespace
    #[arg(short = 'A', long, requires = "helm_release", conflicts_with = "files")]
    all_namespaces: bool,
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
    let request = Request {
        manager: arguments.manager.as_deref().unwrap_or(helm::MANAGER),
        force: arguments.force,
        server_side: arguments.server_side,
        namespace: arguments.connection.namespace(),
        helm_release: arguments.helm_release.as_deref(),
    };
    input::check_manager("--manager", request.manager)?;
    match request.helm_release {
        Some(name) if arguments.files.is_empty() => forecast(arguments, request, name).await,
        Some(EVERY_RELEASE) => Err("-f is the input of one release, so name that".into()),
        _ => plan_input(arguments, request).await,
    }
}

async fn plan_input(arguments: &Arguments, mut request: Request<'_>) -> Result<ExitCode, Error> {
    let mut objects = Vec::new();
    for file in &arguments.files {
        objects.extend(input::objects(file)?);
    }
    // A renderer that failed leaves an empty pipe, which must not pass for a clean deploy.
    if objects.is_empty() {
        return Err("the input has no objects".into());
    }
    let (mut session, mut release) = (arguments.connection.open(false).await?, None);
    if let Some(name) = request.helm_release
        && helm::keeps_releases(request.manager)
    {
        match session.open_release(name).await {
            Ok(stored) => release = Some(stored),
            Err(cause) => say(&format!("warning: {cause}. So what Helm would delete is not listed.")),
        }
    }
    if let (Some(release), None) = (&release, &arguments.manager) {
        request.manager = release.revisions.compared().manager;
    }
    let report = plan::run(&session, request, &objects, release.as_ref()).await?;
    print_one(arguments.output, &report)?;
    let mut deleted = report.release.iter().flat_map(|upgrade| &upgrade.deletes);
    let has_problem = report.objects.iter().any(Plan::has_problem)
        || has_verdict(&report, &[Verdict::Fails])
        || deleted.any(|object| object.deployed_by.is_some());
    let is_incomplete =
        report.objects.iter().any(|plan| plan.action == Action::Unknown) || has_verdict(&report, &[Verdict::Unknown]);
    Ok(status(has_problem, is_incomplete))
}

async fn forecast(arguments: &Arguments, request: Request<'_>, name: &str) -> Result<ExitCode, Error> {
    if arguments.connection.selector.is_some() {
        return Err("a release is upgraded whole, so -l needs -f".into());
    }
    let mut session = arguments.connection.open(arguments.all_namespaces).await?;
    // The dry runs show what the webhook does, whatever else may not be read.
    session.summary.gaps.clear();
    let stored = session.releases(name).await?;
    let reports = plan::forecast(&session, (request, arguments.manager.as_deref()), stored).await;
    match reports.as_slice() {
        [report] if name != EVERY_RELEASE && !arguments.all_namespaces => print_one(arguments.output, report)?,
        _ => {
            let overview = releases::Overview::new(&reports, &session, &arguments.repeated_flags());
            match arguments.output {
                Format::Markdown => print(&markdown::overview(&overview))?,
                format => Output::as_json(format == Format::Json).print(&overview, releases::describe)?,
            }
        }
    }
    let any = |verdicts: &[Verdict]| reports.iter().any(|report| has_verdict(report, verdicts));
    Ok(status(
        any(&[Verdict::Fails, Verdict::Overwrites]),
        any(&[Verdict::Unknown]) || !session.summary.gaps.is_empty(),
    ))
}

impl Arguments {
    /// Those that the plan of a single release needs too.
    fn repeated_flags(&self) -> String {
        let mut flags = self.manager.iter().map(|name| flag("manager", name)).collect::<String>();
        for (is_set, name) in [(self.server_side, " --server-side"), (self.force, " --force")] {
            if is_set {
                flags.push_str(name);
            }
        }
        flags
    }
}

fn print_one(format: Format, report: &Report<'_>) -> std::io::Result<()> {
    match format {
        Format::Markdown => print(&markdown::render(report)),
        format => Output::as_json(format == Format::Json).print(report, text::describe),
    }
}

fn has_verdict(report: &Report<'_>, verdicts: &[Verdict]) -> bool {
    report.release.as_ref().is_some_and(|upgrade| verdicts.contains(&upgrade.verdict))
}

fn status(has_problem: bool, is_incomplete: bool) -> ExitCode {
    if is_incomplete && !has_problem { COULD_NOT_RUN.into() } else { exit_code(has_problem) }
}
