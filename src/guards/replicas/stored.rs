//! Who owns the count of a stored workload, and what follows from that.

use super::{Hold, count_field, hand_back_is_on, is_deployer, owns_count};
use crate::{
    facts::{Installation, Metadata, Unguarded},
    fields::{Entry, FieldPath, Manager},
    guards::{Case, Check, Finding, Remedy, summarize},
    json::Json,
    kinds::Kind,
    policy::{Mode, is_known_to_force},
    review::{CONTROLLER_MANAGER, Edit},
};

/// A stored workload's count.
pub struct Count<'c, 'a> {
    case: Case<'c, 'a>,
    pub kind: &'c Kind,
    pub owners: Vec<&'c Entry<'a>>,
    /// The `handBackTo` appliers of the workload, owners or not.
    pub unforced: Vec<&'c Entry<'a>>,
    pub hold: Option<Hold>,
    hands_back: bool,
}

impl<'c, 'a> Count<'c, 'a> {
    /// Nothing for a kind that has no count.
    pub fn of(case: Case<'c, 'a>) -> Option<Self> {
        let Case { policy, write, facts, .. } = case;
        let kind = facts.catalog.get(&write.resource).filter(|kind| !kind.counts.is_empty())?;
        let annotation = write.new.annotation(Metadata::REPLICAS_ANNOTATION);
        let hold = Hold::on(policy, facts, kind, (&write.namespace, &write.name), annotation.as_deref());
        let is_unforced = |entry: &&Entry<'_>| {
            entry.manager.applies_object() && policy.document.replicas.hands_back_to(&entry.manager.name)
        };
        Some(Self {
            case,
            kind,
            owners: write.new.entries().iter().filter(|entry| owns_count(kind, entry)).collect(),
            unforced: write.new.entries().iter().filter(is_unforced).collect(),
            hands_back: hand_back_is_on(policy, hold.as_ref(), annotation.as_deref()),
            hold,
        })
    }

    /// A count that a scale or an edit has taken, on a workload that is deployed without force.
    pub(in crate::guards) fn conflicts(&self, installation: &Installation) -> Vec<Finding> {
        let Case { policy, write, .. } = self.case;
        let settings = &policy.document.replicas;
        // Whoever created the workload owns its selector, and a count that it may only have defaulted.
        let is_editor =
            |owner: &Entry<'_>| !owner.manager.is_apply() && !owner.reaches(&FieldPath::of(&["spec", "selector"]));
        let takers: Vec<&Entry<'_>> = self
            .owners
            .iter()
            .copied()
            .filter(|owner| owner.manager.subresource == "scale" || is_editor(owner))
            .collect();
        if takers.is_empty() {
            return Vec::new();
        }
        let conflict = |appliers: &[&Entry<'_>], (advice, remedy): (String, Remedy)| {
            let problem = format!(
                "The count of {} is owned by {}, so an apply by {} that declares another count gets a 409.",
                write.subject(),
                names(&takers),
                names(appliers)
            );
            let not_held =
                || ("It is not held, so force that apply, or drop replicas from the manifest.".into(), Remedy::Tell);
            let (advice, remedy) = if self.hands_back { (advice, remedy) } else { not_held() };
            Finding { check: Check::COUNT_CONFLICT, mode: settings.mode, problem, advice, remedy }
        };

        let mut findings = Vec::new();
        // One that only adds a label declares no count.
        if self.unforced.iter().any(|applier| applier.reaches(&FieldPath::of(&["spec"]))) {
            findings.push(conflict(&self.unforced, self.cure_for_conflict(&takers, installation)));
        }
        let is_overlooked =
            |entry: &&Entry<'_>| self.may_apply_unforced(entry) && !settings.hands_back_to(&entry.manager.name);
        for applier in write.new.entries().iter().filter(is_overlooked) {
            let lines = settings.lines_to_add(&applier.manager.name);
            let advice = format!("Set {lines} under replicas in the policy, and then run fieldwarden repair.");
            findings.push(conflict(&[applier], (advice, Remedy::Tell)));
        }
        findings
    }

    fn may_apply_unforced(&self, entry: &Entry<'_>) -> bool {
        entry.manager.applies_object()
            && !is_known_to_force(&entry.manager.name)
            && is_deployer(self.kind, &self.case.write.new, entry)
    }

    fn cure_for_conflict(&self, takers: &[&Entry<'_>], installation: &Installation) -> (String, Remedy) {
        let [applier] = self.unforced.as_slice() else {
            return ("It cannot be told which of them declares it: force that one's next apply.".into(), Remedy::Tell);
        };
        let why_not = if installation.is_registered.is_none() {
            Some("you may not read the webhook configuration, which shows whether fieldwarden would hold it".into())
        } else {
            self.why_unprotected(applier, installation)
        };
        if let Some(why_not) = why_not {
            let advice = format!(
                "It is not handed back, because {why_not}. Without a webhook that enforces, the next deploy would reset it. \
                 Run fieldwarden repair once there is one."
            );
            return (advice, Remedy::Tell);
        }
        let edits = [self.edits(Edit::revoke, takers), self.edits(Edit::grant, &self.unforced)].concat();
        (
            "Run fieldwarden repair.".into(),
            Remedy::Mend { edits, done: format!("The count goes to {}.", applier.manager) },
        )
    }

    fn unguarded(&self, installation: &Installation) -> Option<Unguarded> {
        let Case { policy, write, .. } = self.case;
        installation.why_counts_are_unguarded(policy, &write.resource, &write.namespace)
    }

    /// Why the webhook would let a deploy by `applier` change this count.
    fn why_unprotected(&self, applier: &Entry<'_>, installation: &Installation) -> Option<String> {
        let name = &applier.manager.name;
        let is_unlisted =
            || installation.policies(self.case.policy).any(|policy| !policy.document.replicas.is_applier(name));
        let unguarded = self.unguarded(installation).map(|cause| cause.to_string());
        unguarded.or_else(|| is_unlisted().then(|| format!("{name} is not among the policy's appliers")))
    }

    /// A held count that an applier owns while nothing holds it: no 409 stops its next deploy.
    pub(in crate::guards) fn exposure(&self, installation: &Installation) -> Option<Finding> {
        let Case { policy, write, .. } = self.case;
        let hold = self.hold.as_ref().filter(|hold| self.may_have_been_handed_back(hold, installation))?;
        let is_handed_back_to =
            |owner: &Entry<'_>| self.unforced.iter().any(|applier| applier.manager.is(&owner.manager));
        let mut appliers =
            self.owners.iter().filter(|owner| is_handed_back_to(owner) || self.may_apply_unforced(owner));
        let (applier, cause) =
            appliers.find_map(|owner| Some((&owner.manager, self.why_unprotected(owner, installation)?)))?;
        let cure = match self.unguarded(installation) {
            Some(_) => "Have fieldwarden enforce here".into(),
            None => format!("Set {} under replicas", policy.document.replicas.lines_to_add(&applier.name)),
        };
        Some(Finding {
            check: Check::COUNT_EXPOSED,
            // Lowering the mode is what causes this, so it must not silence it.
            mode: Mode::Enforce,
            problem: format!(
                "{} {hold}, but {applier} owns its count, and {cause}. The next deploy resets the count without a 409.",
                write.subject()
            ),
            advice: format!("{cure}, or run fieldwarden repair --release."),
            remedy: Remedy::Tell,
        })
    }

    /// A hand-back leaves no mark: the entries are those of a workload that was never scaled. So
    /// this takes a change since its creation, and a sign of fieldwarden or of a scale.
    fn may_have_been_handed_back(&self, hold: &Hold, installation: &Installation) -> bool {
        let is_unchanged = self.case.write.new.meta("generation").and_then(Json::read::<i64>) == Some(1);
        let was_installed = installation.is_registered == Some(true) || installation.has_policy_map;
        !is_unchanged
            && match hold {
                Hold::Annotation => true,
                Hold::Policy => was_installed,
                Hold::Autoscaler(autoscaler) => was_installed || autoscaler.has_scaled,
            }
    }

    /// Gives a held count to its scaler. It asks the policy for no names, since that may have
    /// dropped a manager after handing back to it.
    pub(in crate::guards) fn release(&self) -> Option<Finding> {
        let appliers: Vec<&Entry<'_>> =
            self.owners.iter().copied().filter(|owner| owner.manager.applies_object()).collect();
        let hold = self.hold.as_ref().filter(|_| !appliers.is_empty())?;
        // KEDA scales through an HPA too. Who scales any other held workload is recorded nowhere.
        let name = if matches!(hold, Hold::Autoscaler(_)) { CONTROLLER_MANAGER } else { "scaler" };
        let scaler = Manager::scaler(name.into(), self.kind.api_version());
        let mut edits = self.edits(Edit::revoke, &appliers);
        edits.push(Edit::grant(&scaler, &FieldPath::of(self.kind.count_path(&self.kind.version)?)));
        Some(Finding {
            check: Check::COUNT_RELEASED,
            mode: Mode::Enforce,
            problem: format!("{} {hold}, but its count is owned by {}.", self.case.write.subject(), names(&appliers)),
            advice: String::new(),
            remedy: Remedy::Mend { edits, done: format!("The count goes to {scaler}.") },
        })
    }

    fn edits(&self, edit: fn(&Manager<'_>, &FieldPath) -> Edit, entries: &[&Entry<'_>]) -> Vec<Edit> {
        entries.iter().filter_map(|entry| Some(edit(&entry.manager, &count_field(self.kind, entry)?))).collect()
    }
}

fn names(entries: &[&Entry<'_>]) -> String {
    summarize(entries.iter().map(|entry| &entry.manager))
}
