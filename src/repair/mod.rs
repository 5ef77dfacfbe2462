//! Mends who owns what in stored objects, and reads each back.

mod job;
mod one_off;

use std::collections::BTreeSet;

pub use job::Job;
use serde::Serialize;

use crate::{
    advice::{Advisor, Loss, StoredFinding},
    facts::{Facts, Unguarded},
    fields::PathPattern,
    guards::{Check, Finding, Remedy},
    kubernetes::Kind,
    object::{Object, Stored},
    session::{Error, Session},
    text::summarize,
};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Planned,
    Repaired,
    /// It needs a person's decision.
    Left,
    Failed,
}

#[derive(Serialize)]
pub struct Item {
    pub status: Status,
    #[serde(flatten)]
    pub finding: StoredFinding,
    /// What the next apply may overwrite or prune after it.
    pub loses: Vec<Loss>,
}

#[derive(Serialize)]
pub struct Report {
    pub items: Vec<Item>,
    pub caution: Option<String>,
    pub unread: BTreeSet<String>,
}

impl Report {
    pub fn count(&self, status: Status) -> usize {
        self.items.iter().filter(|item| item.status == status).count()
    }
}

/// `object` is a type and a name. Without one, all objects of the session are repaired.
pub async fn run(session: &mut Session, job: &Job, object: Option<(&str, &str)>) -> Result<Report, Error> {
    if !session.installation.is_policy_known {
        return Err(
            "the cluster's policy cannot be read, and repairing by another could do harm; pass --policy-file".into()
        );
    }
    let mut caution = None;
    if session.installation.is_registered == Some(false) && job.hands_back() {
        caution = Some(format!("{}, so nothing is handed back.", Unguarded::NotInstalled));
    }
    let plans = match object {
        Some(object) => vec![plan_one(session, job, object, &mut caution).await?],
        None => plan_all(session, job).await?,
    };
    let mut items = Vec::new();
    for (kind, mut of_object) in plans {
        if let (Some(Item { finding, .. }), false) =
            (of_object.iter().find(|item| item.status == Status::Planned), job.dry_run)
        {
            let result = job.mend(session, &kind, &finding.namespace, &finding.name).await;
            for item in of_object.iter_mut().filter(|item| item.status == Status::Planned) {
                item.status = if result.is_ok() { Status::Repaired } else { Status::Failed };
                item.finding.message.extend(result.as_ref().err().map(|error| format!(" This failed: {error}")));
            }
        }
        items.append(&mut of_object);
    }
    Ok(Report { items, caution, unread: session.summary.gaps.clone() })
}

async fn plan_one(
    session: &mut Session,
    job: &Job,
    (type_name, name): (&str, &str),
    caution: &mut Option<String>,
) -> Result<(Kind, Vec<Item>), Error> {
    let kind = session.kind(type_name).await?;
    let text = session.object(&kind, name, job.depth(session, &kind)).await?;
    let stored = Stored::new(&kind, Object::parse(&text)?);
    let findings = job.findings(session, &stored).await?;
    let facts = Facts::new(&session.caches);
    let advisor = session.advisor(&stored, &facts);
    let mut items = planned(advisor, &findings);
    let unguarded = session.installation.why_nothing_is_guarded(&session.policy, &stored.subject);
    if let (Some(cause), true) = (unguarded, job.hands_back()) {
        *caution = Some(format!("Nothing is handed back, because {cause}."));
    }
    if let Some(rule) = &job.one_off {
        let left = one_off::left_behind(advisor.case, rule, &findings);
        // Whoever names no field asks for all that can go.
        if items.is_empty() || !rule.fields.iter().any(PathPattern::is_whole_object) {
            items.extend(left.into_iter().map(|finding| Item { status: Status::Left, finding, loses: Vec::new() }));
        } else if !left.is_empty() {
            *caution = Some(left.into_iter().map(|finding| finding.message).collect::<Vec<_>>().join(" "));
        }
        if items.is_empty() {
            let managers = summarize(stored.object.entries().iter().map(|entry| &entry.manager));
            *caution = Some(format!("{} owns no such field. The object's managers are {managers}.", rule.from));
        }
        // A migration needs neither the autoscalers nor other kinds.
        session.summary.gaps.clear();
    }
    session.summary.objects = 1;
    Ok((kind, items))
}

/// The audit finds the objects. What is to be done is planned for each, as it is read for the patch.
async fn plan_all(session: &mut Session, job: &Job) -> Result<Vec<(Kind, Vec<Item>)>, Error> {
    let kinds = session.served(job.one_off.as_ref().map_or(&[], |rule| &rule.resources)).await;
    if let Some(rule) = &job.one_off {
        session.policy.migrations = vec![rule.clone()];
    }
    let candidate = |kind: &Kind, Stored { subject, .. }: &Stored<'_>, findings: Vec<Finding>| {
        let is_meant = job.one_off.is_none() || findings.iter().any(|it| matches!(it.check, Check::Migration(_)));
        is_meant.then(|| (kind.clone(), subject.home().to_owned(), subject.name.to_string(), findings))
    };
    let mut plans = Vec::new();
    for (kind, namespace, name, mut findings) in
        session.audit(job.inspection, &kinds, candidate).await?.into_iter().flatten()
    {
        let Some(text) = session.lookups.object(&kind, &namespace, &name, job.depth(session, &kind)).await? else {
            continue;
        };
        let stored = Stored::new(&kind, Object::parse(&text)?);
        if job.one_off.is_some() {
            findings = job.findings(session, &stored).await?;
        }
        let items = planned(session.advisor(&stored, &Facts::new(&session.caches)), &findings);
        plans.push((kind, items));
    }
    Ok(plans)
}

fn planned(advisor: Advisor<'_, '_>, findings: &[Finding]) -> Vec<Item> {
    let item = |(finding, described): (&Finding, StoredFinding)| {
        if !matches!(finding.remedy, Remedy::Mend(_)) {
            return Item { status: Status::Left, finding: described, loses: Vec::new() };
        }
        let message = format!("{} {}", finding.words.problem, finding.words.done);
        Item {
            status: Status::Planned,
            finding: StoredFinding { message, advice: Vec::new(), ..described },
            loses: advisor.losses_by(finding),
        }
    };
    advisor.for_findings(findings).into_iter().map(item).collect()
}
