//! The Helm releases that a flag names.

use super::{Error, Session};
use crate::cluster::releases::{self, Found, Revisions, StoredRelease};

/// In place of a name.
pub const EVERY_RELEASE: &str = "*";

impl Session {
    /// One of the session's namespace.
    pub async fn open_release(&mut self, name: &str) -> Result<StoredRelease, Error> {
        let revisions = self.releases(name).await?.swap_remove(0);
        let opened = revisions.open(&self.lookups).await;
        Ok(opened.map_err(|cause| format!("the Helm release {name:?} cannot be read: {cause}"))?)
    }

    /// There is at least one. What may be missing among several is noted as a gap.
    pub async fn releases(&mut self, name: &str) -> Result<Vec<Revisions>, Error> {
        let (catalog, namespace) = (self.caches.catalog.load_full(), self.namespace.as_deref());
        let wanted = if name == EVERY_RELEASE { None } else { Some(name) };
        let Found { mut releases, refusal } = releases::list(&self.lookups, &catalog, namespace, wanted).await?;
        let listed = releases.len();
        releases.retain(|revisions| !revisions.is_uninstalled());
        if !releases.is_empty() {
            self.summary.gaps.extend(refusal.map(|refusal| format!("the releases that are in Secrets: {refusal}")));
            return Ok(releases);
        }
        let place = namespace.map_or_else(|| "this cluster".into(), |namespace| format!("namespace {namespace}"));
        let elsewhere = "Argo CD and `helm template` store none, and neither does Helm's SQL driver";
        Err(match (refusal, wanted) {
            (Some(refusal), _) => format!("Helm keeps its releases in Secrets, and it is {refusal} in {place}"),
            (None, Some(name)) if listed > 0 => format!("the Helm release {name:?} in {place} is uninstalled"),
            (None, Some(name)) => format!("the Helm release {name:?} is not stored in {place}. {elsewhere}"),
            (None, None) => format!("no Helm release is stored in {place}. {elsewhere}"),
        }
        .into())
    }
}
