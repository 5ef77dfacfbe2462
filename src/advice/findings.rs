//! A finding about a stored object, with what to do about it.

use serde::Serialize;

use super::{Advisor, Loss, Remedy, Way, deploy::to_let, remedy::in_words};
use crate::{
    fields::{Entry, age},
    guards::{self, Check, Finding, Parties, hold, leftovers, replicas},
    object::Stored,
    redact::Shown,
};

#[derive(Serialize)]
pub struct StoredFinding {
    pub check: String,
    pub resource: String,
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub parties: Parties,
    /// With the advice.
    pub message: String,
    pub advice: Vec<Remedy>,
    pub repairable: bool,
    pub confirmed: bool,
}

impl StoredFinding {
    /// With only what its guard says.
    pub fn new(Stored { subject, .. }: &Stored<'_>, finding: &Finding) -> Self {
        let when =
            finding.parties.since.as_deref().and_then(age).map(|age| format!("That was {age}. ")).unwrap_or_default();
        Self {
            check: finding.check.to_string(),
            resource: subject.resource.to_string(),
            namespace: subject.home().into(),
            name: subject.name.to_string(),
            parties: finding.parties.clone(),
            message: format!("{} {when}{}", finding.words.problem, finding.words.advice).trim_end().into(),
            advice: Vec::new(),
            repairable: matches!(finding.remedy, guards::Remedy::Mend(_)),
            confirmed: finding.is_confirmed,
        }
    }

    /// Whether its advice shows values, and so needs more of the object than its metadata.
    pub fn needs_content(finding: &Finding) -> bool {
        matches!(finding.check, Check::Leftovers(_))
    }
}

impl Advisor<'_, '_> {
    /// One for each of the object's `findings`, but for those that are only a guess at the policy.
    pub fn for_findings<'f>(self, findings: &'f [Finding]) -> Vec<(&'f Finding, StoredFinding)> {
        let describe = |finding: &'f Finding| {
            let mut described = StoredFinding::new(self.case.stored, finding);
            if self.case.installation.is_policy_known {
                described.advice = self.for_finding(finding, findings);
                described
                    .message
                    .extend(described.advice.iter().flat_map(Remedy::lines).map(|line| format!(" {line}")));
                return Some((finding, described));
            }
            let message = finding.words.problem.clone();
            let unadvised = match finding.check {
                Check::ControllerRefs(_) => described,
                Check::Replicas(replicas::Check::Conflict) => StoredFinding { message, repairable: false, ..described },
                // A rule may hold that.
                Check::Leftovers(_) => StoredFinding { message, confirmed: false, ..described },
                _ => return None,
            };
            Some((finding, unadvised))
        };
        findings.iter().filter_map(describe).collect()
    }

    fn for_finding(self, finding: &Finding, all: &[Finding]) -> Vec<Remedy> {
        let remedy = match finding.check {
            Check::Leftovers(_) => return self.for_leftover(&finding.parties),
            Check::Hold(hold::Check::Exposed) | Check::Replicas(replicas::Check::Exposed) => Remedy::run(
                "To undo all hand-backs on this object, so that a 409 protects them again",
                self.repair(" --release"),
            ),
            _ if matches!(finding.remedy, guards::Remedy::Mend(_)) => self.repair_all("To mend that", all),
            _ => return Vec::new(),
        };
        vec![remedy.of(&finding.parties.fields)]
    }

    fn for_leftover(self, Parties { fields, manager, since, .. }: &Parties) -> Vec<Remedy> {
        let (policy, object) = (self.case.policy, &self.case.stored.object);
        let is_the_one = |Entry { manager: it, .. }: &&Entry<'_>| {
            manager.as_deref() == Some(&it.name) && since.as_deref().unwrap_or_default() == it.time
        };
        let deployer = leftovers::deployer_of(policy, object);
        let mut entries = object.entries().iter().filter(is_the_one);
        let entry = entries.find(|entry| deployer.is_some_and(|it| !it.manager.is(&entry.manager)));
        let keep =
            |more: &str| Remedy::new(Way::Declare, format!("To keep that, put it into the manifest.{more}")).of(fields);
        let (Some(deployer), Some(entry)) = (deployer, entry) else { return vec![keep("")] };
        let (applier, from) = (&*deployer.manager.name, [&entry.manager]);
        if !deployer.manager.is_apply() {
            return vec![keep(" What the manifest does not declare stays until someone removes it.")];
        }
        // Without the values, it cannot be said what would be lost.
        if !object.has_content() && fields.iter().any(|path| self.live(path) == Shown::Absent) {
            return vec![keep("")];
        }
        let handed = match self.hand_over(&from, applier, fields) {
            Ok(handed) => handed,
            Err(cause) => return vec![keep(&format!(" It cannot be handed to {applier}, because {cause}."))],
        };
        let undeclared = handed.fields.iter().filter(|path| !deployer.set().reaches(path)).chain(&handed.others);
        let loses: Vec<Loss> = undeclared.map(|path| self.loss(path)).collect();
        if loses.is_empty() {
            let purpose = format!("{} a later apply change or prune that", to_let(&from));
            return vec![Remedy::run(&purpose, handed.command).of(&handed.fields)];
        }
        let purpose = format!("{} the next apply overwrite or prune {}", to_let(&from), in_words(&loses));
        vec![keep(""), Remedy::run(&purpose, handed.command).of(&handed.fields).losing(loses)]
    }
}
