//! A workload's count, and what the next deploy would do to it.

use serde::Serialize;

use super::or_nobody;
use crate::{
    facts::Metadata,
    fields::Entry,
    guards::{StoredCase, replicas::Count},
    json::Json,
    text::summarize as list,
};

#[derive(Serialize)]
pub struct Summary {
    count: Option<i64>,
    owners: Vec<String>,
    held: bool,
    reason: String,
}

impl Summary {
    pub fn sentences(&self) -> [String; 2] {
        let count = self.count.map_or_else(|| "No count is set".into(), |count| format!("The count is {count}"));
        [
            format!("{count}, owned by {}.", or_nobody(&self.owners)),
            format!("{}: it {}.", if self.held { "Held" } else { "Not held" }, self.reason),
        ]
    }
}

pub fn summarize(case: StoredCase<'_, '_>) -> Option<Summary> {
    let stored = Count::of(case)?;
    let count = case.stored.object.get(stored.kind.count_path(&case.stored.subject.version)?).and_then(Json::read);
    let is_released = case.stored.object.annotation(Metadata::REPLICAS_ANNOTATION).as_deref() == Some("release");
    let (held, reason) = match &stored.hold {
        Some(hold) if count.is_some_and(|count| !hold.keeps(count)) => {
            (false, format!("{hold}, which would not wake it from 0"))
        }
        Some(hold) => (true, hold.to_string()),
        None if is_released => (false, format!("is annotated {}=release", Metadata::REPLICAS_ANNOTATION)),
        None => (false, "has no autoscaler, and neither its annotation nor the policy holds it".into()),
    };
    Some(Summary { count, owners: stored.owners.iter().map(|owner| owner.manager.to_string()).collect(), held, reason })
}

/// One sentence for each deploy tool that has written the workload.
pub fn next_deploy(case: StoredCase<'_, '_>) -> Vec<String> {
    let (Some(stored), Some(summary)) = (Count::of(case), summarize(case)) else { return Vec::new() };
    let why_not_held = case.installation.why_counts_are_unguarded(case.policy, &case.stored.subject);

    let outcome = |applier: &Entry<'_>| {
        let name = &applier.manager.name;
        let rivals: Vec<_> =
            stored.owners.iter().map(|owner| &owner.manager).filter(|owner| !owner.is(&applier.manager)).collect();
        if !rivals.is_empty() && stored.unforced.iter().any(|unforced| unforced.manager.is(&applier.manager)) {
            return format!(
                "{name} fails with a 409 if it declares another count, which is owned by {}.",
                list(rivals)
            );
        }
        if let Some(why) = why_not_held.filter(|_| summary.held) {
            return format!("{name} resets the count to the one it declares, because {why}.");
        }
        match summary.count.filter(|_| summary.held) {
            Some(count) => format!("{name} succeeds, and the count stays at {count}."),
            None => format!("{name} sets the count that it declares."),
        }
    };
    let appliers = case.stored.object.entries().iter().filter(|entry| {
        entry.manager.subresource.is_empty() && case.policy.replicas.appliers.matches(&entry.manager.name)
    });
    let outcomes: Vec<String> = appliers.map(outcome).collect();
    if outcomes.is_empty() {
        vec!["None of replicas.appliers has written it. Any other manager sets the count that it sends.".into()]
    } else {
        outcomes
    }
}
