//! What the API server's refusals and warnings mean for a plan.

use kube::core::Status;

use super::{
    ask::Planner,
    report::{Action, Finding, Plan},
};
use crate::{
    cli::manifests::Manifest, cluster::lookups::LookupError, guards::Check, kubernetes::Kind, review::join_warnings,
};

impl Planner<'_> {
    pub fn note_refusal(
        &self,
        plan: &mut Plan,
        manifest: &Manifest,
        kind: &Kind,
        status: &Status,
    ) -> Result<(), LookupError> {
        let message = &status.message;
        let is_ours = message.contains(".fieldwarden.io\" denied the request: ");
        let needed = self
            .input
            .iter()
            .filter(|other| !std::ptr::eq(*other, manifest) && !is_ours)
            .find(|other| is_missed(message, other));
        let is_forbidden = status.code == 403 && message.contains(" cannot ") && message.contains(" resource \"");
        if let Some(other) = needed {
            plan.action = Action::Skip;
            plan.notes.push(format!(
                "It needs {} {}, which is in this input.",
                other.text("/kind"),
                other.text("/metadata/name")
            ));
        } else if message.contains("field not declared in schema") && self.defines(manifest) {
            plan.action = Action::Skip;
            plan.notes.push("It has a field that the cluster's CRD lacks, and its CRD is in this input.".into());
        } else if is_forbidden || matches!(status.code, 401 | 429 | 504) {
            return Err(LookupError::Failed(message.clone()));
        } else {
            plan.action = Action::Fail;
            plan.denial = Some(if kind.resource.is("secrets") && !is_ours && status.code != 404 {
                without_values(status)
            } else {
                message.clone()
            });
            plan.remedies
                .extend(is_ours.then(|| "Leave that out of the manifest, or allow this writer in the policy.".into()));
        }
        Ok(())
    }
}

pub fn note_warnings(plan: &mut Plan, kind: &Kind, warnings: Vec<String>) {
    let code_of =
        |line: &str| Check::all().map(|it| it.to_string()).find(|code| line.starts_with(&format!("{code}: ")));
    for warning in join_warnings(warnings, |line| code_of(line).is_some()) {
        match code_of(&warning) {
            Some(check) => plan.findings.push(Finding { message: warning[check.len() + 2..].into(), check }),
            None if kind.resource.is("secrets") => {
                plan.notes.push("There is a warning, which may quote the Secret.".into());
            }
            None => plan.notes.push(warning),
        }
    }
}

/// The API server and other webhooks quote what they refuse.
fn without_values(status: &Status) -> String {
    let fields: Vec<&str> =
        status.details.iter().flat_map(|it| &it.causes).map(|it| &*it.field).filter(|it| !it.is_empty()).collect();
    let place = if fields.is_empty() { String::new() } else { format!(" at {}", fields.join(", ")) };
    format!(
        "It is refused with {}{place}. The message may quote the Secret; `kubectl apply --server-side --dry-run=server` shows it.",
        format!("{} {}", status.code, status.reason).trim_end()
    )
}

/// Whether a message such as `namespaces "shop" not found` is about `other`.
fn is_missed(message: &str, other: &Manifest) -> bool {
    let Some((before, _)) = message.split_once(&format!(" {:?} not found", other.text("/metadata/name"))) else {
        return false;
    };
    // A binding whose role is missing is refused under its own type.
    let kind = other.text("/kind").to_lowercase().replace("clusterrole", "role");
    before.rsplit(' ').next().is_some_and(|word| word.contains(&kind))
}
