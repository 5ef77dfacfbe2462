//! Writes to the workload itself.

use std::borrow::Cow;

use super::{Hold, count_field, hand_back, hand_back_is_on, is_deployer, owns_count};
use crate::{
    facts::{LookupFailed, Metadata, Target},
    fields::{Entry, FieldPath},
    guards::{Case, Check, Finding, Remedy, restore_owners},
    json::Json,
    kinds::Kind,
    review::{Denial, Edit, Object},
};

const ANNOTATION: &str = Metadata::REPLICAS_ANNOTATION;
const HAND_EDITORS: [&str; 3] = ["kubectl-edit", "kubectl-patch", "kubectl-set"];

pub(super) fn judge(case: Case<'_, '_>, kind: &Kind, path: &[String], findings: &mut Vec<Finding>) {
    let Case { policy, write, .. } = case;
    if write.user.is_built_in() {
        return;
    }
    let change = CountChange::of(case, kind, path);
    let annotation = write.new.annotation(ANNOTATION);
    if let Some(value) = annotation.as_deref().filter(|value| !matches!(*value, "hold" | "release"))
        && (change.is_some() || annotation != write.old.annotation(ANNOTATION))
    {
        findings.push(Finding {
            check: Check::UNKNOWN_ANNOTATION,
            mode: policy.document.replicas.mode,
            problem: format!("{} has the annotation {ANNOTATION}={value:?}, which means nothing.", write.subject()),
            advice: "Use \"hold\" or \"release\".".into(),
            remedy: Remedy::Tell,
        });
    }

    let Some(change) = change.filter(|_| annotation.as_deref() != Some("release")) else { return };
    let manager = write.manager(Some(&FieldPath::of(path)));
    // A replace wipes what someone else annotated, which is no decision to let the count go.
    let annotated = || FieldPath::of(&["metadata", "annotations", ANNOTATION]);
    let is_wiped = |value: &Cow<'_, str>| {
        value == "hold" && write.old.owners_of(&annotated()).all(|owner| Some(&*owner.manager.name) != manager)
    };
    let annotation = annotation.or_else(|| write.old.annotation(ANNOTATION).filter(is_wiped));
    let hold = Hold::on(policy, case.facts, kind, (&write.namespace, &write.name), annotation.as_deref());

    if let Some(applier) = manager.filter(|manager| policy.document.replicas.is_applier(manager)) {
        return findings.extend(change.by_applier(applier, hold));
    }
    findings.extend(hold.as_ref().and_then(|hold| change.by_unlisted_manager(manager, hold)));
    if hand_back_is_on(policy, hold.as_ref(), annotation.as_deref()) {
        findings.extend(change.hand_back());
    }
}

/// A write that changes a workload's count.
struct CountChange<'c, 'a> {
    case: Case<'c, 'a>,
    kind: &'c Kind,
    path: &'c [String],
    live: i64,
    /// Nothing if the write drops the count, and the kind has no default for it.
    wanted: Option<i64>,
}

impl<'c, 'a> CountChange<'c, 'a> {
    fn of(case: Case<'c, 'a>, kind: &'c Kind, path: &'c [String]) -> Option<Self> {
        let count = |object: &Object<'_>| object.at(path).and_then(Json::read::<i64>);
        let (live, wanted) = (count(&case.write.old)?, count(&case.write.new));
        // A count of another type is left for the API server to refuse.
        let is_changed = wanted.map_or_else(|| can_hold_a_count(&case.write.new, path), |wanted| wanted != live);
        is_changed.then_some(Self { case, kind, path, live, wanted })
    }

    fn by_applier(&self, applier: &str, cached: Option<Hold>) -> Option<Finding> {
        let Case { write, facts, .. } = self.case;
        // The watch can be behind, and after a hand-back no 409 would catch that mistake.
        let confirm = || {
            let target = Target::new(&write.namespace, &self.kind.resource.group, &self.kind.name, &write.name);
            facts.live_autoscaler_of(&target).map(|found| found.map(Hold::Autoscaler))
        };
        match cached.filter(|hold| self.is_covered_by(hold)).map_or_else(confirm, |hold| Ok(Some(hold))) {
            Ok(Some(hold)) => self.is_covered_by(&hold).then(|| self.held(applier, &hold)),
            _ if self.stopped_declaring(applier) => Some(self.kept(applier)),
            Ok(None) => None,
            Err(LookupFailed) => self.unconfirmed(applier),
        }
    }

    fn is_covered_by(&self, hold: &Hold) -> bool {
        hold.keeps(self.live) && !(self.wanted == Some(0) && hold.is_switched_off_by_zero())
    }

    fn held(&self, applier: &str, hold: &Hold) -> Finding {
        let keeps_ownership =
            self.case.policy.document.replicas.hands_back_to(applier) && !self.stopped_declaring(applier);
        let owners = if keeps_ownership { Vec::new() } else { self.previous_owners(applier) };
        self.finding(
            Check::HELD,
            format!("{} {hold}, but {applier} changes {}.", self.case.write.subject(), self.in_words()),
            format!("To set it, use kubectl scale or annotate {ANNOTATION}=release."),
            self.put_back(owners, format!("The count is held at {}.", self.live)),
        )
    }

    fn kept(&self, applier: &str) -> Finding {
        let subject = self.case.write.subject();
        self.finding(
            Check::KEPT,
            format!("{applier} no longer declares the replicas of {subject}, which changes {}.", self.in_words()),
            "To set it, declare it again or use kubectl scale.".into(),
            self.put_back(self.previous_owners(applier), format!("The count is kept at {}.", self.live)),
        )
    }

    /// Fails just the writes that would fail if the webhook were down.
    fn unconfirmed(&self, applier: &str) -> Option<Finding> {
        let settings = &self.case.policy.document.replicas;
        let lowers = self.wanted.is_none_or(|wanted| wanted < self.live);
        (lowers && settings.hands_back_to(applier) && !settings.fail_open).then(|| {
            let problem = format!(
                "{applier} changes {} on {}, and fieldwarden could not read whether an autoscaler holds that count.",
                self.in_words(),
                self.case.write.subject()
            );
            self.finding(Check::UNCONFIRMED, problem, "Please retry.".into(), Remedy::Deny(Denial::Unavailable))
        })
    }

    fn by_unlisted_manager(&self, manager: Option<&str>, hold: &Hold) -> Option<Finding> {
        let Case { policy, write, .. } = self.case;
        if !self.is_covered_by(hold) {
            return None;
        }
        // Listing a downscaler or a person's kubectl would stop it from ever changing the count.
        let deploys = |name: &&str| {
            let mut entries = write.new.entries().iter().filter(|entry| entry.manager.name == *name);
            !HAND_EDITORS.contains(name) && entries.any(|entry| is_deployer(self.kind, &write.new, entry))
        };
        let advice = manager.filter(deploys).map_or_else(
            || "The new count is stored.".into(),
            |name| {
                let lines = policy.document.replicas.lines_to_add(name);
                format!("If it is a deploy tool that should leave the count alone, set {lines} under replicas.")
            },
        );
        let writer = manager.map_or_else(|| write.user.username.to_string(), |name| format!("manager {name:?}"));
        let problem = format!("{} {hold}, and {writer} changed {}.", write.subject(), self.in_words());
        Some(self.finding(Check::UNLISTED_MANAGER, problem, advice, Remedy::Tell))
    }

    /// An edit of the count is a scale by another route.
    fn hand_back(&self) -> Option<Finding> {
        hand_back(self.case, self.kind, self.wanted?, |entry| count_field(self.kind, entry))
    }

    fn finding(&self, check: Check, problem: String, advice: String, remedy: Remedy) -> Finding {
        Finding { check, mode: self.case.policy.document.replicas.mode, problem, advice, remedy }
    }

    fn in_words(&self) -> String {
        let wanted = self.wanted.map_or_else(|| "none".into(), |wanted| wanted.to_string());
        format!("its count from {} to {wanted}", self.live)
    }

    fn put_back(&self, owners: Vec<Edit>, done: String) -> Remedy {
        let value = Edit::Set { path: self.path.into(), value: self.live.to_string() };
        Remedy::Mend { edits: [vec![value], owners].concat(), done }
    }

    /// Whether the new count is a default and not the manifest's. After a server-side apply nobody
    /// owns a default, and `kubectl apply` records its manifest. Other writes leave no such trace.
    fn stopped_declaring(&self, applier: &str) -> bool {
        let (write, kind, path) = (self.case.write, self.kind, self.path);
        let declared = |entry: &Entry<'_>| {
            entry.manager.applies_object() && entry.manager.name == applier && owns_count(kind, entry)
        };
        let last_applied_has_count = |object: &Object<'_>| {
            let manifest = object.annotation("kubectl.kubernetes.io/last-applied-configuration")?;
            Some(Json::parse(&manifest).ok()?.at(path).is_some())
        };
        write.new.at(path).is_none()
            || (write.old.entries().iter().any(declared)
                && !write.new.entries().iter().any(|entry| owns_count(kind, entry)))
            || (last_applied_has_count(&write.old), last_applied_has_count(&write.new)) == (Some(true), Some(false))
    }

    /// Gives the count back to its owners, except to an applier that has just let go of it.
    fn previous_owners(&self, applier: &str) -> Vec<Edit> {
        let mut edits = restore_owners(self.case.write, |entry: &Entry<'_>| count_field(self.kind, entry));
        edits.retain(|edit| !matches!(edit, Edit::Grant { manager, .. } if manager.name == applier && manager.subresource.is_empty()));
        edits
    }
}

/// Whether the count is absent, with nothing but objects on the way to where it belongs.
fn can_hold_a_count(object: &Object<'_>, path: &[String]) -> bool {
    object.at(path).is_none() && (1..path.len()).all(|depth| object.at(&path[..depth]).is_none_or(Json::is_object))
}
