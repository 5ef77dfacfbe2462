//! Applies the mode to finished findings, once and in one place.

use strum::{IntoStaticStr, VariantArray};

use super::{Check, Finding, Parties, Remedy, Words};
use crate::{
    change::{Write, json_patch},
    policy::Mode,
    review::Response,
    text::into_printable,
};

/// What was done about a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Denied,
    Patched,
    Warned,
    Audited,
}

impl Action {
    pub fn name(self) -> &'static str {
        self.into()
    }

    fn of(finding: &Finding) -> Option<Self> {
        Some(match (finding.mode, &finding.remedy) {
            (Mode::Off, _) => return None,
            (Mode::Audit, _) => Self::Audited,
            (Mode::Warn, _) | (Mode::Enforce, Remedy::Tell) => Self::Warned,
            (Mode::Enforce, Remedy::Deny(_)) => Self::Denied,
            (Mode::Enforce, Remedy::Mend(_) | Remedy::Upkeep(_)) => Self::Patched,
        })
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub check: Check,
    pub action: Action,
    pub parties: Parties,
    pub message: String,
    is_upkeep: bool,
}

/// The answer to a write, and an account of each finding.
///
/// ```text
/// replicas/held in enforce    allowed, with a patch and a warning; the outcome is Patched
/// replicas/held in audit      allowed; the outcome is Audited
/// ```
#[derive(Debug, Default)]
pub struct Verdict {
    pub response: Response,
    pub outcomes: Vec<Outcome>,
}

impl Verdict {
    pub fn new(write: &Write<'_>, findings: Vec<Finding>) -> Self {
        let mut acted: Vec<(Action, Finding)> =
            findings.into_iter().filter_map(|finding| Some((Action::of(&finding)?, finding))).collect();
        let denial = acted.iter().find_map(|(action, finding)| match finding.remedy {
            Remedy::Deny(denial) if *action == Action::Denied => Some(denial),
            _ => None,
        });
        if denial.is_some() {
            // Nothing is stored, so nothing was mended.
            acted.retain(|(action, _)| *action != Action::Patched);
        }

        let edits =
            acted.iter().filter(|(action, _)| *action == Action::Patched).flat_map(|(_, finding)| finding.edits());
        let mut response = Response { patch: json_patch(edits, &write.new, &write.old), ..Response::default() };
        let outcome = |(action, finding): (Action, Finding)| Outcome {
            check: finding.check,
            action,
            message: message(&finding, action),
            is_upkeep: matches!(finding.remedy, Remedy::Upkeep(_)),
            parties: finding.parties,
        };
        let outcomes: Vec<Outcome> = acted.into_iter().map(outcome).collect();

        let messages = |actions: &[Action]| -> Vec<String> {
            outcomes
                .iter()
                .filter(|outcome| actions.contains(&outcome.action) && !outcome.is_upkeep)
                .map(|outcome| outcome.message.clone())
                .collect()
        };
        response.denial = denial.map(|denial| (denial, messages(&[Action::Denied]).join(" ")));
        response.warnings = messages(&[Action::Patched, Action::Warned]);
        for Outcome { check, action, message, .. } in &outcomes {
            // The API server puts the webhook's name and a slash in front, so the key can have none.
            let note = response.audit_annotations.entry([check.guard(), ".", check.name()].concat()).or_default();
            note.reserve(16 + message.len());
            note.extend([if note.is_empty() { "" } else { " " }, action.name(), ": ", message]);
        }
        Self { response, outcomes }
    }
}

fn message(finding: &Finding, action: Action) -> String {
    // A write can name things at any length; a message has to fit a log line and an Event.
    const MAX_PROBLEM_BYTES: usize = 1500;
    let Finding { check, remedy, words: Words { problem, done, advice }, .. } = finding;
    let result = match action {
        Action::Patched => done,
        Action::Denied => "",
        Action::Warned | Action::Audited if matches!(remedy, Remedy::Tell) => "",
        Action::Warned | Action::Audited => "This is not enforced.",
    };
    let shown = &problem[..problem.floor_char_boundary(MAX_PROBLEM_BYTES)];
    let sentences = [shown, if shown.len() < problem.len() { "[...]" } else { "" }, result, advice];
    let mut message = String::with_capacity(64 + sentences.iter().map(|text| text.len()).sum::<usize>());
    message.extend([check.guard(), "/", check.name(), ":"]);
    message.extend(sentences.into_iter().filter(|text| !text.is_empty()).flat_map(|text| [" ", text]));
    into_printable(message)
}
