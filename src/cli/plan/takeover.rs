//! What a tool prunes because it first takes other managers' entries over, as Flux does with kubectl's.
//!
//! That is a write of its own, and a dry run cannot build on another. So one dry run shows what the tool would get, and a second
//! one what becomes of the part that its manifest lacks.

use super::{
    ask::{Applied, parse},
    leftovers::PROBE,
    prunes,
    report::Pruned,
    way::Way,
};
use crate::{
    change::{Edit, Located, json_patch},
    cli::session::Session,
    cluster::{dry_run::DryRun, lookups::LookupError},
    fields::{Entry, FieldSet, Manager, Path},
    kubernetes::managers::LAST_APPLIED,
    tools::{self, flux},
};

pub fn is_taken(Applied { live, manifest, manager, way, .. }: &Applied<'_>, entry: &Manager<'_>) -> bool {
    let is_switched_off = [&live.object, *manifest].into_iter().any(flux::only_merges);
    *way == Way::ServerSide && tools::takes_over(manager, entry) && !is_switched_off
}

/// Also returns all that goes with them.
pub async fn prunes(
    applied: &Applied<'_>,
    session: &Session,
    target: DryRun<'_>,
) -> Result<(Vec<Pruned>, FieldSet<'static>), LookupError> {
    let Applied { live, result, manager, .. } = applied;
    let taken: Vec<&Entry<'_>> = live.object.entries().iter().filter(|it| is_taken(applied, &it.manager)).collect();
    if taken.is_empty() {
        return Ok(Default::default());
    }
    let api_version = live.subject.api_version().into();
    let applier = Manager { name: (*manager).into(), operation: "Apply".into(), api_version, ..Manager::default() };
    let mut folding = Vec::new();
    for entry in &taken {
        for path in entry.set().paths() {
            folding.extend([Edit::revoke(&entry.manager, &path), Edit::grant(&applier, &path)]);
        }
    }
    let folded = patched(target, applied, &folding, manager).await?;
    let folded = parse(&folded)?;

    let others = folded.entries().iter().filter(|entry| !entry.manager.is(&applier));
    let declared = result.entries().iter().filter(|entry| entry.manager.is(&applier));
    let staying = others.chain(declared).fold(FieldSet::default(), |all, entry| all.union(&entry.set()));
    // An item goes even if someone owns a field in it.
    let stays = |path: &Path| if path.is_item() { staying.contains(path) } else { staying.reaches(path) };
    let is_guarded = session.installation.why_counts_are_unguarded(&session.policy, &live.subject).is_none();
    let catalog = session.caches.catalog.load_full();
    let count = catalog.get(&live.subject.resource).and_then(|kind| kind.count_path(&live.subject.version));
    let kept_count = if is_guarded { count } else { None };
    let mut going = FieldSet::default();
    for path in taken.iter().flat_map(|entry| entry.set().paths()) {
        let is_bookkeeping = path.steps().last().is_some_and(|step| step.name() == Some(LAST_APPLIED));
        if !stays(&path) && Some(&path) != kept_count && !is_bookkeeping && Located::value_at(result, &path).is_some() {
            going.insert(&path);
        }
    }
    let removals: Vec<Edit> =
        going.paths().iter().filter_map(|it| Located::find(&live.object, it)?.removal(it)).collect();
    if removals.is_empty() {
        return Ok(Default::default());
    }
    let pruned = patched(target, applied, &removals, PROBE).await?;
    Ok((prunes::among(&going, live, &parse(&pruned)?, |_| false), going))
}

async fn patched(
    target: DryRun<'_>,
    applied: &Applied<'_>,
    edits: &[Edit],
    manager: &str,
) -> Result<String, LookupError> {
    let object = &applied.live.object;
    let reply = target.patch(&json_patch(edits, object, object), manager).await?;
    // The message could quote a Secret.
    let refusal =
        |code| format!("what {} would take over from kubectl cannot be removed, and gets a {code}", applied.manager);
    reply.result.map_err(|status| LookupError::Failed(refusal(status.code)))
}
