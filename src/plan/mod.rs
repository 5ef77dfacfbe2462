//! What a deploy would do, as the API server's dry runs show it.

mod applied;
mod ask;
mod client_side;
mod conflicts;
mod effects;
mod helm;
mod leftovers;
mod outcome;
mod prunes;
mod refusal;
mod releases;
mod report;
mod send;
mod shared_keys;
mod takeover;
mod way;

use std::collections::{BTreeMap, btree_map::Entry};

use ask::Planner;
use futures::StreamExt;
pub use report::{Action, Contested, EndedHold, Finding, Leftover, Plan, Pruned, Report};
use tokio::sync::OnceCell;
pub use way::Request;
use way::WayFrom;

use crate::{
    kubernetes::Kind,
    manifests::Manifest,
    session::{AT_ONCE, Error, Session},
};

pub async fn run<'r>(session: &Session, request: Request<'r>, input: &[Manifest]) -> Result<Report<'r>, Error> {
    let is_chosen = |manifest: &&Manifest| {
        let labels = || serde_json::from_value(manifest.0["metadata"]["labels"].clone()).unwrap_or_default();
        session.selector.as_ref().is_none_or(|selector| selector.matches(&labels()))
    };
    let chosen: Vec<&Manifest> = input.iter().filter(is_chosen).collect();
    if chosen.is_empty() {
        return Err("no object of the input has those labels".into());
    }
    let mut kinds = BTreeMap::new();
    for manifest in &chosen {
        if let Entry::Vacant(slot) = kinds.entry(manifest.text("/apiVersion")) {
            let served = session.lookups.kinds_in(slot.key()).await;
            slot.insert(served.map_err(|error| error.to_string()));
        }
        check_namespace(manifest, request, kinds[manifest.text("/apiVersion")].as_deref().unwrap_or_default())?;
    }

    let schemas = kinds.keys().map(|version| (*version, OnceCell::new())).collect();
    let releases = releases::Releases::default();
    let mut planner = Planner { session, request, input, schemas, releases, way_of_release: None };
    let plans = futures::stream::iter(&chosen).map(|it| planner.plan(it, kinds[it.text("/apiVersion")].as_deref()));
    let (mut plans, mut objects) = (plans.buffered(AT_ONCE), Vec::new());
    while let Some(plan) = plans.next().await {
        objects.push(plan);
        (session.progress)(&format!("{} of {} objects planned", objects.len(), chosen.len()));
    }
    drop(plans);
    let ways: Vec<_> =
        objects.iter().filter(|plan| plan.way_from == WayFrom::LastDeploy).map(|plan| plan.method).collect();
    planner.way_of_release = request.way_of_release(&ways);
    if planner.way_of_release.is_some() {
        for (plan, manifest) in objects.iter_mut().zip(&chosen).filter(|(plan, _)| plan.way_from == WayFrom::Others) {
            *plan = planner.plan(manifest, kinds[manifest.text("/apiVersion")].as_deref()).await;
        }
    }
    (session.progress)("");

    let guessed_release = helm::refuse_strangers(&mut objects, &chosen, request, &planner.releases.into_read());
    Ok(Report { manager: request.manager, force: request.forces(), guessed_release, objects })
}

/// `helm template` without `-n` renders into `default`, where every object would be new and so look clean.
fn check_namespace(manifest: &Manifest, request: Request<'_>, served: &[Kind]) -> Result<(), String> {
    let [kind, name, own] = ["/kind", "/metadata/name", "/metadata/namespace"].map(|pointer| manifest.text(pointer));
    let is_cluster_scoped = served.iter().any(|it| it.name == kind && !it.namespaced);
    match request.namespace {
        Some(given) if !own.is_empty() && own != given && !is_cluster_scoped => Err(format!(
            "{kind} {name:?} is in namespace {own:?}, and -n says {given:?}. Render the input with the same -n, or leave -n out \
             here if it is for several namespaces"
        )),
        _ => Ok(()),
    }
}
