//! A workload's count, and what the next deploy would do to it.

use serde::Serialize;

use super::or_nobody;
use crate::{
    facts::{Installation, Metadata},
    fields::Entry,
    guards::{Case, replicas::stored::Count, summarize as list},
    json::Json,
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

pub fn summarize(case: Case<'_, '_>) -> Option<Summary> {
    let stored = Count::of(case)?;
    let count = case.write.new.at(stored.kind.count_path(&case.write.version)?).and_then(Json::read);
    let is_released = case.write.new.annotation(Metadata::REPLICAS_ANNOTATION).as_deref() == Some("release");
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
pub fn next_deploy(case: Case<'_, '_>, installation: &Installation) -> Vec<String> {
    let (Some(stored), Some(summary)) = (Count::of(case), summarize(case)) else { return Vec::new() };
    let Case { policy, write, .. } = case;
    let settings = &policy.document.replicas;
    let why_not_held = installation.why_counts_are_unguarded(policy, &write.resource, &write.namespace);

    let outcome = |applier: &Entry<'_>| {
        let name = &applier.manager.name;
        let rivals: Vec<_> =
            stored.owners.iter().map(|owner| &owner.manager).filter(|owner| !owner.is(&applier.manager)).collect();
        match (summary.held, why_not_held, summary.count) {
            _ if !rivals.is_empty() && stored.unforced.iter().any(|unforced| unforced.manager.is(&applier.manager)) => {
                format!("{name} fails with a 409 if it declares another count, which is owned by {}.", list(rivals))
            }
            (true, None, Some(count)) => format!("{name} succeeds, and the count stays at {count}."),
            (true, Some(why), _) => format!("{name} resets the count to the one it declares, because {why}."),
            _ => format!("{name} sets the count that it declares."),
        }
    };
    let appliers = write
        .new
        .entries()
        .iter()
        .filter(|entry| entry.manager.subresource.is_empty() && settings.is_applier(&entry.manager.name));
    let outcomes: Vec<String> = appliers.map(outcome).collect();
    if outcomes.is_empty() {
        vec!["None of replicas.appliers has written it. Any other manager sets the count that it sends.".into()]
    } else {
        outcomes
    }
}
