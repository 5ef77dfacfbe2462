//! What a tool prunes because it first takes other managers' entries over, as Flux does with kubectl's.
//!
//! That is a write of its own, and a dry run cannot build on another. So one dry run shows what the tool would get, and a second
//! one what becomes of the part that its manifest lacks.

use kube::core::Status;

use super::{
    applied::{Applied, parse},
    prunes,
    report::Pruned,
    way::Way,
};
use crate::{
    change::{Edit, Located, json_patch, json_pointer},
    cluster::lookups::LookupError,
    fields::{Entry, FieldSet, Manager, Path},
    json::quote,
    kubernetes::{KeyKind, managers::LAST_APPLIED, server_set},
    object::Object,
    session::Session,
    tools::{self, flux},
};

pub fn is_taken(Applied { live, manifest, manager, way, .. }: &Applied<'_>, entry: &Manager<'_>) -> bool {
    let is_switched_off = [&live.object, *manifest].into_iter().any(flux::leaves_entries);
    *way == Way::ServerSide && tools::takes_over(manager, entry) && !is_switched_off
}

/// Also returns all that goes with them. The inner error is the API server's refusal of the object without them.
pub async fn prunes(
    applied: &Applied<'_>,
    session: &Session,
) -> Result<Result<(Vec<Pruned>, FieldSet<'static>), Box<Status>>, LookupError> {
    let Applied { live, result, manager, target, .. } = applied;
    let taken: Vec<&Entry<'_>> = live.object.entries().iter().filter(|it| is_taken(applied, &it.manager)).collect();
    if taken.is_empty() {
        return Ok(Ok(Default::default()));
    }
    let api_version = live.subject.api_version().into();
    let heir = Manager { name: (*manager).into(), operation: "Apply".into(), api_version, ..Manager::default() };
    let mut folding = Vec::new();
    for entry in &taken {
        for path in entry.set().paths() {
            folding.extend([Edit::revoke(&entry.manager, &path), Edit::grant(&heir, &path)]);
        }
    }
    let folded = match target.patch(&json_patch(&folding, &live.object, &live.object), manager).await?.result {
        Ok(text) => text,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let folded = parse(&folded)?;

    let others = folded.entries().iter().filter(|entry| !entry.manager.is(&heir));
    let declared = result.entries().iter().filter(|entry| entry.manager.is(&heir));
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
    let removals: Vec<Edit> = going.paths().iter().filter_map(|it| Located::find(result, it)?.removal(it)).collect();
    if removals.is_empty() {
        return Ok(Ok(Default::default()));
    }
    let operations = [content_of(result), json_patch(&removals, result, result)].concat();
    Ok(match target.patch(&operations, manager).await?.result {
        Ok(text) => Ok((prunes::among(&going, live, &parse(&text)?, |_| false), going)),
        Err(refusal) => Err(refusal),
    })
}

/// The operations of a JSON patch that gives an object all that a manifest can decide of this one.
fn content_of(object: &Object<'_>) -> Vec<String> {
    let top = object.parsed_members(&[]).unwrap_or_default();
    let content =
        top.iter().map(|(name, _)| Path::default().field(name)).filter(|path| !server_set::is_never_deployed(path));
    let keys = KeyKind::IN_METADATA.map(|kind| kind.container().clone());
    let add = |path: Path| {
        Some(format!(r#"{{"op":"add","path":{},"value":{}}}"#, quote(&json_pointer(&path)), object.get(&path)?.raw()))
    };
    content.filter(|path| *path != Path::of(&["metadata"])).chain(keys).filter_map(add).collect()
}
