//! The command or the rule that ends each problem.

use std::collections::BTreeMap;

use kube::core::Status;

use super::{ask::Applied, conflicts::Conflict, leftovers::Leftover, prunes, report::Finding, way::Way};
use crate::{
    change::Located,
    cli::{session::Session, values::Owner},
    facts::Facts,
    fields::{Entry, Manager, Path, Step},
    glob::{Pattern, Patterns},
    guards::{Check, Inspection, Remedy, StoredCase, hold, migration},
    kubernetes::{KeyKind, managers::HELD_FIELDS},
    object::{Object, Stored},
    policy::{MigrateRule, Policy, Stray, draft::Draft},
    text::{shell_word, summarize},
};

/// With more, a command names none and hands over all that the manager owns.
const MAX_FLAGS: usize = 6;

pub fn all(session: &Session, applied: &Applied<'_>, conflicts: &[Conflict], leftovers: &[Leftover]) -> Vec<String> {
    let Applied { live, manager, .. } = applied;
    let (policy, facts) = (&session.policy, &Facts::new(&session.caches));
    let case = StoredCase {
        policy,
        stored: live,
        facts,
        installation: &session.installation,
        inspection: Inspection::Ownership,
    };
    let count = facts.catalog.get(&live.subject.resource).and_then(|kind| kind.count_path(&live.subject.version));

    let mut remedies = Vec::new();
    let (lasting, leftovers): (Vec<_>, Vec<_>) = leftovers.iter().partition(|it| it.is_lasting);
    if !lasting.is_empty() {
        let fields = summarize(lasting.iter().map(|it| &it.shown.field));
        remedies.push(format!("Declare {fields} in the manifest. The API server refuses to have that removed."));
    }
    let (mut of_strays, mut of_controllers) = (BTreeMap::<&str, Vec<Path>>::new(), BTreeMap::<&str, Vec<Path>>::new());
    let contested = conflicts.iter().filter_map(|it| Some((it.path.as_ref()?, &it.shown.owners, true)));
    for (path, owners, is_conflict) in contested.chain(leftovers.iter().map(|it| (&it.path, &it.shown.owners, false))) {
        if Some(path) == count {
            let is_by_hand = owners.iter().all(|owner| policy.stray(&entry_of(owner), manager).is_some());
            remedies.push(for_count(case, manager, is_conflict, is_by_hand));
            continue;
        }
        for owner in owners {
            let group =
                if policy.stray(&entry_of(owner), manager).is_some() { &mut of_strays } else { &mut of_controllers };
            group.entry(&owner.manager).or_default().push(path.clone());
        }
    }
    remedies.extend(of_strays.iter().map(|(from, fields)| for_strays(case, applied, from, fields)));
    remedies.extend(of_controllers.iter().map(|(setter, fields)| for_controller(case, manager, setter, fields)));
    if !conflicts.is_empty() {
        let (taken, held): (Vec<_>, Vec<_>) = conflicts.iter().partition(|it| it.is_taken);
        let fields = |all: Vec<&Conflict>| summarize(all.iter().map(|it| &it.shown.field));
        let moved = if taken.is_empty() { "nothing".into() } else { fields(taken) };
        let stays = if held.is_empty() { String::new() } else { format!(", and {} stays as it is", fields(held)) };
        remedies.push(format!(
            "{} the apply, which takes {moved}{stays}.",
            if remedies.is_empty() { "Force" } else { "Or force" }
        ));
    }
    remedies
}

/// A manifest that is valid by itself can clash with what stays beside it, such as a second port of one name.
pub fn for_invalid(policy: &Policy, Stored { subject, object }: &Stored<'_>, manager: &str) -> Vec<String> {
    let remedy = |entry: &Entry<'_>| {
        let mut paths = entry.set().paths_where(Path::is_item);
        paths.extend(entry.set().leaves());
        paths.retain(|path| Stray::counts(&subject.resource, path) && KeyKind::of(path).is_none());
        paths.sort();
        let (from, fields) = (&entry.manager.name, summarize(Path::worth_naming(&paths)));
        let command = format!(
            "fieldwarden repair {} --from {} --to {} --dry-run",
            subject.as_arguments(),
            shell_word(from),
            shell_word(manager)
        );
        (!paths.is_empty()).then(|| {
            format!(
                "It may clash with {fields}, which {} set and the apply leaves. See: {command}",
                Owner::of(&entry.manager)
            )
        })
    };
    object.entries().iter().filter(|entry| policy.stray(&entry.manager, manager).is_some()).filter_map(remedy).collect()
}

/// Or it clashes with a value that a `hold` rule has put back, in a way that only the API server knows of.
pub fn for_held(findings: &[Finding], live: &Stored<'_>) -> Option<String> {
    let held = Check::Hold(hold::Check::Held).to_string();
    findings.iter().any(|finding| finding.check == held).then(|| {
        format!(
            "A held value may be the cause, since it is stored in place of the manifest's. To end this object's holds, so that the \
             deploy overwrites those values: kubectl annotate {} {HELD_FIELDS}-",
            live.subject.as_arguments()
        )
    })
}

/// It can also be invalid for what it no longer declares. Only fields at or under one that `refusal` blames count.
pub fn for_pruned(live: &Object<'_>, manifest: &Object<'_>, manager: &str, refusal: &Status) -> Option<String> {
    let causes = refusal.details.iter().flat_map(|it| &it.causes);
    // A cause is spelled like `spec.containers[0].image`.
    let blamed: Vec<Vec<&str>> =
        causes.map(|it| it.field.split('.').filter_map(|step| step.split('[').next()).collect()).collect();
    let is_blamed = |path: &Path| {
        let names: Vec<&str> = path.steps().iter().filter_map(Step::name).collect();
        blamed.iter().any(|field| names.starts_with(field))
    };
    let is_dropped =
        |path: &Path| Located::value_at(live, path).is_some() && Located::value_at(manifest, path).is_none();
    let mut pruned = prunes::declared(live, manager).leaves();
    pruned.retain(|path| is_blamed(path) && is_dropped(path) && live.owners_of(path).count() == 1);
    (!pruned.is_empty())
        .then(|| format!("Declare {} in the manifest, since the apply prunes that.", summarize(&pruned)))
}

fn entry_of(owner: &Owner) -> Manager<'_> {
    Manager {
        name: owner.manager.as_str().into(),
        operation: owner.operation.as_str().into(),
        subresource: owner.subresource.as_str().into(),
        ..Manager::default()
    }
}

fn for_count(
    StoredCase { policy, stored, .. }: StoredCase<'_, '_>,
    manager: &str,
    is_conflict: bool,
    is_by_hand: bool,
) -> String {
    if !is_conflict {
        return "Declare the count in the manifest, or set it with kubectl scale, which leaves no leftover.".into();
    }
    if is_by_hand {
        return "Declare the live count in the manifest.".into();
    }
    let listed = if policy.replicas.hands_back_to(manager) {
        String::new()
    } else {
        format!(" with {}", policy.replicas.lines_to_add(manager))
    };
    format!(
        "Drop the count from the manifest. Or, if it is autoscaled, have fieldwarden hold it{listed} and run: fieldwarden repair {}",
        stored.subject.as_arguments()
    )
}

fn for_strays(case: StoredCase<'_, '_>, applied: &Applied<'_>, from: &str, fields: &[Path]) -> String {
    let (subject, to) = (&case.stored.subject, applied.manager);
    let patterns: Vec<String> = fields.iter().map(Path::to_pattern).collect();
    let parsed = patterns.iter().filter_map(|it| it.parse().ok()).collect();
    let rule = MigrateRule::one_off(Vec::new(), Patterns::of([from]), Pattern::new(to), parsed);
    // Before its first apply, or after losing all that it had, the applier has no entry to hand anything to.
    let has_applied = case.stored.object.entries().iter().any(|entry| rule.is_applier(&entry.manager));
    let can_move = || migration::one_off(case, &rule).iter().any(|it| matches!(it.remedy, Remedy::Mend(_)));
    if applied.updates || applied.way != Way::ServerSide || (has_applied && !can_move()) {
        return format!(
            "Declare what {from} set in the manifest, or remove it with: kubectl edit {}",
            subject.as_arguments()
        );
    }
    let flags =
        patterns.iter().filter(|_| patterns.len() <= MAX_FLAGS).map(|it| format!(" --field {}", shell_word(it)));
    format!(
        "{}fieldwarden repair {} --from {} --to {}{}",
        if has_applied { "" } else { "Once an apply has passed, if need be by force: " },
        subject.as_arguments(),
        shell_word(from),
        shell_word(to),
        flags.collect::<Vec<_>>().concat()
    )
}

fn for_controller(
    StoredCase { policy, stored, .. }: StoredCase<'_, '_>,
    manager: &str,
    setter: &str,
    fields: &[Path],
) -> String {
    let (subject, repair) = (&stored.subject, format!("fieldwarden repair {}", stored.subject.as_arguments()));
    let mut rules = policy
        .holds_on(subject)
        .filter(|rule| rule.knows_by_name(setter) && rule.is_deployer(manager) && rule.selects(&[&stored.object]));
    if let Some(rule) = rules.find(|rule| fields.iter().all(|path| rule.fields.iter().any(|it| it.leads_through(path))))
    {
        let run = if rule.is_enforced() { "Run" } else { "Once it enforces, run" };
        return format!("Rule {:?} is for that. {run}: {repair}", rule.name);
    }
    if policy.replicas.is_applier(setter) {
        return format!("{setter} deploys this object too. Leave it to one tool.");
    }
    let mut rule = Draft::hold(policy, (&subject.resource, &[]), fields, setter, manager);
    rule.members.retain(|(name, _)| *name != "against");
    let listed = if policy.replicas.hands_back_to(manager) {
        String::new()
    } else {
        format!(" and, under replicas, {}", policy.replicas.lines_to_add(manager))
    };
    format!("To keep what {setter} sets, add `{}`{listed} to the policy, and run: {repair}", rule.to_line())
}
