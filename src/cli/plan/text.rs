//! A plan in rows, for a terminal and for Markdown.

use std::collections::HashSet;

use anstyle::Style;

use super::releases;
use crate::{
    cli::output::{BAD, BOLD, GOOD, NOTABLE, PLAIN, Text},
    plan::{Action, Contested, EndedHold, Finding, Leftover, Plan, Pruned, Report, Undone},
    redact::Shown,
    text::{counted, summarize},
};

pub fn describe(report: &Report<'_>, text: &mut Text) {
    for plan in report.objects.iter().filter(|plan| is_notable(plan)) {
        text.heading(&plan.object);
        for (style, label, line) in rows(plan) {
            text.line(style, format!("  {label:10}{line}"));
        }
    }
    if let Some(upgrade) = &report.release {
        text.heading(&releases::title(upgrade));
        for (style, label, line) in releases::rows(upgrade) {
            text.line(style, format!("  {label:10}{line}"));
        }
    }
    text.gap();
    text.line(BOLD, summary(report, str::to_owned));
}

pub fn is_notable(plan: &Plan) -> bool {
    let lists = [
        plan.takes.len(),
        plan.undoes.len(),
        plan.prunes.len(),
        plan.findings.len(),
        plan.ended_holds.len(),
        plan.not_known.len(),
    ];
    plan.has_problem()
        || plan.is_news_to_its_release
        || plan.action == Action::Unknown
        || lists.iter().any(|&length| length > 0)
}

/// One without a label adds to the one before.
pub fn rows(plan: &Plan) -> Vec<(Style, &'static str, String)> {
    let mut rows = Vec::new();
    let mut row = |style, label, line: String| rows.push((style, label, line));
    let (contested, label, style) =
        if plan.conflicts.is_empty() { (&plan.takes, "takes", NOTABLE) } else { (&plan.conflicts, "conflict", BAD) };
    let wipes: HashSet<&String> = plan.wipes.iter().collect();
    for Contested { field, owners, live, wanted } in contested {
        let [live, wanted] = live.beside(wanted);
        let (style, label) = if wipes.contains(field) { (BAD, "wipes") } else { (style, label) };
        row(style, label, field.clone());
        row(PLAIN, "", format!("owned by {}", summarize(owners)));
        row(PLAIN, "", format!("live {live}, wanted {wanted}"));
    }
    for item in &plan.lost_items {
        row(BAD, "loses", format!("{item}, since a client-side deploy cannot tell items with one key apart"));
    }
    for Undone { field, live } in &plan.undoes {
        let state = if *live == Shown::Absent { "has been removed".into() } else { format!("is {}", live.short()) };
        row(NOTABLE, "restores", format!("{field}, which {state}"));
    }
    for Leftover { field, owners, live, .. } in &plan.leftovers {
        row(BAD, "leftover", field.clone());
        row(PLAIN, "", format!("owned by {}", summarize(owners)));
        row(PLAIN, "", format!("stays {}", live.short()));
    }
    for Pruned { field, live, becomes } in plan.prunes.iter().filter(|it| !wipes.contains(&it.field)) {
        let [live, default] = live.beside(becomes);
        let default = if *becomes == Shown::Absent { String::new() } else { format!(", and falls back to {default}") };
        let is_reset = plan.resets.as_ref().is_some_and(|count| count.field == *field);
        let (style, label) = if is_reset { (BAD, "resets") } else { (NOTABLE, "prunes") };
        row(style, label, format!("{field}, which is {live}{default}"));
    }
    for EndedHold { field, rule, set_by, live, becomes } in &plan.ended_holds {
        let [before, after] = live.beside(becomes);
        let stays = live == becomes && *live != Shown::Hidden;
        row(NOTABLE, "hold ends", format!("{field}, which rule {rule:?} holds for {set_by}"));
        row(PLAIN, "", if stays { format!("stays {before}") } else { format!("live {before}, becomes {after}") });
    }
    if plan.restarts_pods {
        row(NOTABLE, "restarts", "its pods, since their template changes".into());
    }
    for Finding { check, message } in &plan.findings {
        row(NOTABLE, "webhook", format!("{check}: {message}"));
    }
    plan.denial.iter().for_each(|denial| row(BAD, "denied", denial.clone()));
    plan.cause.iter().for_each(|cause| row(PLAIN, "cause", cause.clone()));
    plan.notes.iter().for_each(|note| row(PLAIN, "note", note.clone()));
    plan.not_known.iter().for_each(|what| row(NOTABLE, "not known", what.clone()));
    for remedy in &plan.advice {
        row(GOOD, "to end it", remedy.text.clone());
        remedy.command.iter().for_each(|command| row(GOOD, "", command.clone()));
    }
    rows
}

/// `quoted` shows a name that comes from the user or the cluster.
pub fn summary(report: &Report<'_>, quoted: fn(&str) -> String) -> String {
    let manager = quoted(report.manager);
    let having = |action| report.objects.iter().filter(|plan| plan.action == action).count();
    let actions = [
        (Action::Create, "new"),
        (Action::Update, "changed"),
        (Action::Unchanged, "unchanged"),
        (Action::Fail, "failing"),
        (Action::Skip, "not checked"),
        (Action::Unknown, "not known"),
    ];
    let actions = actions.into_iter().filter(|(action, _)| having(*action) > 0);
    let actions: Vec<String> = actions.map(|(action, word)| format!("{} {word}", having(action))).collect();
    let total = |of: fn(&Plan) -> usize| report.objects.iter().map(of).sum::<usize>();
    let problems = [
        (total(|it| it.conflicts.len()), "conflict"),
        (total(|it| it.leftovers.len()), "leftover"),
        (total(|it| it.wipes.len()), "wiped value"),
        (total(|it| it.lost_items.len()), "lost item"),
        (total(|it| it.resets.iter().count()), "count reset"),
        (total(|it| it.denial.iter().count()), "denial"),
    ];
    let problems: Vec<String> =
        problems.into_iter().filter(|it| it.0 > 0).map(|(count, noun)| counted(count, noun)).collect();
    let verdict = if problems.is_empty() { "No conflict, leftover or denial".into() } else { summarize(problems) };
    let (objects, actions) = (counted(report.objects.len(), "object"), actions.join(", "));
    let mut sentences = Vec::new();
    if !report.objects.is_empty() {
        sentences.push(format!("{verdict} for {manager} in {objects}: {actions}."));
    }
    let (restarts, doubts) = (total(|it| it.restarts_pods.into()), total(|it| it.not_known.len()));
    if restarts > 0 {
        sentences.push(format!("The pods of {} will restart.", counted(restarts, "workload")));
    }
    if doubts > 0 {
        sentences.push(format!("{} could not be checked.", counted(doubts, "thing")));
    }
    sentences.extend(report.release.as_ref().map(releases::conclusion));
    if let Some(release) = &report.guessed_release {
        sentences.push(format!("This is for the Helm release {}; --helm-release names another.", quoted(release)));
    }
    sentences.join(" ")
}
