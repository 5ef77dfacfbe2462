//! `fieldwarden test`.

mod file;
mod junit;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::ExitCode,
};

use file::{TestCase, TestFile};
use serde::Serialize;
use serde_json::json;

use super::{
    Error, exit_code, input,
    offline::{Judgement, Outcome},
    output::{BAD, BOLD, GOOD, PLAIN, Text, print, print_json},
};
use crate::{policy::Policy, text::counted};

/// Run a policy's test cases, with no cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fieldwarden test policy.test.yaml
  fieldwarden test policies/ -o junit > results.xml")]
pub struct Arguments {
    /// A test file, or a folder that has files named *.test.yaml
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
}

#[derive(Serialize)]
struct Suite {
    file: String,
    cases: Vec<CaseResult>,
}

#[derive(Serialize)]
struct CaseResult {
    name: String,
    passed: bool,
    expected: Expected,
    /// Without the object, which can be a Secret.
    #[serde(serialize_with = "Judgement::serialize_gist")]
    got: Judgement,
}

#[derive(Serialize)]
struct Expected {
    verdict: Option<Outcome>,
    findings: Option<BTreeSet<String>>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let mut suites = Vec::new();
    for path in &arguments.files {
        for file in test_files(path)? {
            suites.push(Suite::run(&file)?);
        }
    }
    let all = || suites.iter().flat_map(|suite| &suite.cases);
    let (total, failed) = (all().count(), all().filter(|case| !case.passed).count());
    match arguments.output {
        Format::Json => print_json(&json!({"passed": total - failed, "failed": failed, "files": suites})),
        Format::Junit => print(&junit::render(&suites)),
        Format::Text => {
            let mut text = Text::default();
            for suite in &suites {
                suite.describe(&mut text);
            }
            text.gap();
            text.line(BOLD, format!("{}: {} passed, {failed} failed.", counted(total, "case"), total - failed));
            print(&text.into_string())
        }
    }?;
    Ok(exit_code(failed > 0))
}

fn test_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = input::files_in(path)?;
    files.retain(|file| file.with_extension("").extension().is_some_and(|it| it == "test"));
    if files.is_empty() { Err(format!("{} has no file named *.test.yaml", path.display()).into()) } else { Ok(files) }
}

impl Suite {
    fn run(path: &Path) -> Result<Self, Error> {
        let (file, mut cases) = (input::name_of(path), Vec::new());
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        for test in TestFile::read(path)? {
            let policy = input::policy(&folder.join(&test.policy))?;
            for case in &test.cases {
                let result = CaseResult::of(&policy, case, folder);
                cases.push(result.map_err(|error| format!("{file}: case {:?}: {error}", case.name))?);
            }
        }
        Ok(Self { file, cases })
    }

    fn describe(&self, text: &mut Text) {
        text.heading(&self.file);
        for case in &self.cases {
            let (style, mark) = if case.passed { (GOOD, "ok  ") } else { (BAD, "FAIL") };
            text.line(style, format!("  {mark}  {}", case.name));
            for line in case.explanation().iter().filter(|_| !case.passed) {
                text.line(PLAIN, format!("        {line}"));
            }
        }
    }
}

impl CaseResult {
    fn of(policy: &Policy, case: &TestCase, folder: &Path) -> Result<Self, Error> {
        let got = Judgement::of(policy, &case.review(folder)?, case.autoscaled)?;
        if got.is_excluded && !got.findings.is_empty() {
            return Err(format!("the webhook is never called for {}, so no rule applies there", got.subject).into());
        }
        let passed =
            case.expect == Some(got.verdict) && case.findings.as_ref().is_none_or(|codes| *codes == codes_in(&got));
        let expected = Expected { verdict: case.expect, findings: case.findings.clone() };
        Ok(Self { name: case.name.clone(), passed, expected, got })
    }

    /// What was expected, what came, and then why.
    fn explanation(&self) -> Vec<String> {
        let with = |codes: &BTreeSet<String>| match codes.iter().map(String::as_str).collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => " with no findings".into(),
            codes => format!(" with {codes}"),
        };
        let Expected { verdict, findings } = &self.expected;
        let verdict = verdict.map(|verdict| verdict.to_string()).unwrap_or_default();
        let mut lines = vec![
            format!("expected {verdict}{}", findings.as_ref().map(with).unwrap_or_default()),
            format!("got {}{}", self.got.verdict, with(&codes_in(&self.got))),
        ];
        lines.extend(self.got.findings.iter().map(|finding| finding.message.clone()));
        lines.extend(self.got.skipped_lookups.iter().map(|what| format!("not looked up: {what}")));
        lines
    }
}

fn codes_in(judgement: &Judgement) -> BTreeSet<String> {
    judgement.findings.iter().map(|finding| finding.check.clone()).collect()
}
