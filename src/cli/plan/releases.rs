//! What a plan says of whole Helm releases: a few rows for one, and a table for several.

use std::collections::BTreeSet;

use anstyle::Style;
use serde::Serialize;

use crate::{
    advice,
    cli::output::{BAD, BOLD, GOOD, NOTABLE, PLAIN, Text},
    plan::{Report, Upgrade, Verdict},
    session::Session,
    text::counted,
    tools::helm::ReleaseName,
};

pub const HEADER: [&str; 8] =
    ["NAMESPACE", "RELEASE", "REVISION", "STATUS", "UPGRADE", "CONFLICTS", "LOST EDITS", "RESTARTS"];

#[derive(Serialize)]
pub struct Overview<'o> {
    releases: &'o [Report<'o>],
    pub unread: &'o BTreeSet<String>,
    /// The command that shows the first release which is not ready.
    #[serde(skip)]
    details: Option<String>,
}

impl<'o> Overview<'o> {
    /// `arguments` are the flags that say which upgrade is meant.
    pub fn new(releases: &'o [Report<'o>], session: &'o Session, arguments: &str) -> Self {
        let first = releases.iter().flat_map(|report| &report.release).find(|it| it.verdict != Verdict::Ready);
        let name = first.map(|it| ReleaseName { namespace: it.namespace.clone(), name: it.name.clone() });
        let details = name.map(|name| advice::releases::command("plan", &name, arguments, &session.flags));
        Self { releases, unread: &session.summary.gaps, details }
    }

    pub fn upgrades(&self) -> impl Iterator<Item = &Upgrade> {
        self.releases.iter().flat_map(|report| &report.release)
    }

    pub fn summary(&self) -> String {
        let mut counts = Vec::new();
        for verdict in [Verdict::Ready, Verdict::Overwrites, Verdict::Fails, Verdict::Unknown] {
            let count = self.upgrades().filter(|upgrade| upgrade.verdict == verdict).count();
            if count > 0 {
                counts.push(format!("{}: {count}", word_for(verdict).1));
            }
        }
        format!("{}; {}.", counted(self.releases.len(), "release"), counts.join(", "))
    }
}

pub fn describe(overview: &Overview<'_>, text: &mut Text) {
    let rows = overview.upgrades().map(|upgrade| (word_for(upgrade.verdict).0, cells(upgrade)));
    text.table([(BOLD, HEADER.map(String::from))].into_iter().chain(rows));
    text.list("Not read", BAD, overview.unread);
    text.gap();
    text.line(BOLD, overview.summary());
    if let Some(command) = &overview.details {
        text.line(PLAIN, "To see why, plan one release, such as:");
        text.line(GOOD, command);
    }
}

pub fn cells(upgrade: &Upgrade) -> [String; 8] {
    [
        upgrade.namespace.clone(),
        upgrade.name.clone(),
        upgrade.newest_revision.to_string(),
        upgrade.status.clone(),
        word_for(upgrade.verdict).1.into(),
        upgrade.conflicts.to_string(),
        upgrade.lost_edits.to_string(),
        upgrade.restarts.to_string(),
    ]
}

fn word_for(verdict: Verdict) -> (Style, &'static str) {
    match verdict {
        Verdict::Ready => (GOOD, "ready"),
        Verdict::Overwrites => (NOTABLE, "overwrites"),
        Verdict::Fails => (BAD, "fails"),
        Verdict::Unknown => (NOTABLE, "not known"),
    }
}

pub fn title(upgrade: &Upgrade) -> String {
    format!("Helm release {}/{}, revision {}", upgrade.namespace, upgrade.name, upgrade.revision)
}

/// One without a label adds to the one before.
pub fn rows(upgrade: &Upgrade) -> Vec<(Style, &'static str, String)> {
    let (style, word) = word_for(upgrade.verdict);
    let mut rows = vec![(style, "upgrade", word.to_owned())];
    for deleted in &upgrade.deletes {
        rows.push(match &deleted.deployed_by {
            Some(other) => (BAD, "deletes", format!("{}, although {other} has it now", deleted.object)),
            None => (NOTABLE, "deletes", deleted.object.clone()),
        });
    }
    rows.extend(upgrade.refusal.iter().map(|refusal| (BAD, "refused", refusal.clone())));
    rows.extend(upgrade.notes.iter().map(|note| (PLAIN, "note", note.clone())));
    for remedy in &upgrade.advice {
        rows.push((GOOD, "to end it", remedy.text.clone()));
        rows.extend(remedy.command.iter().map(|command| (GOOD, "", command.clone())));
    }
    rows
}

/// The last sentences of a plan's summary.
pub fn conclusion(upgrade: &Upgrade) -> String {
    let mut words = String::from(match upgrade.verdict {
        Verdict::Ready => "The upgrade passes.",
        Verdict::Overwrites => "The upgrade passes, and overwrites something that is live.",
        Verdict::Fails => "The upgrade fails.",
        Verdict::Unknown => "Whether the upgrade passes is not known.",
    });
    if !upgrade.deletes.is_empty() {
        words = format!("{words} Helm deletes {}.", counted(upgrade.deletes.len(), "object"));
    }
    words
}
