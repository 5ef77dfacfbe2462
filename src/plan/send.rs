//! A deploy's request, as a dry run.

use serde_json::Value;

use super::{
    ask::Planner,
    client_side::{self, Last},
    conflicts, shared_keys,
    way::Way,
};
use crate::{
    cluster::{
        dry_run::{DryRun, Reply},
        lookups::LookupError,
        schemas,
    },
    fields::{Patching, Path},
};

const UNSUPPORTED_MEDIA_TYPE: u16 = 415;

fn read(text: &str) -> Result<Value, LookupError> {
    serde_json::from_str(text).map_err(|error| LookupError::Failed(error.to_string()))
}

impl Planner<'_> {
    /// The answer to the deploy, forced if need be, and what it would conflict with otherwise.
    pub async fn send(
        &self,
        target: DryRun<'_>,
        (way, manager): (Way, &str),
        (deployed, last): (&Value, &Last),
        live: Option<&str>,
    ) -> Result<(Reply, Vec<conflicts::Cause>), LookupError> {
        let reply = match (way, live) {
            (Way::ServerSide, _) => target.apply(deployed, manager, false).await?,
            (Way::ClientSide, Some(live)) => {
                let (stored, patching) = (read(live)?, self.patching(target).await?);
                let reply = target.merge(&client_side::patch(deployed, last, &stored, patching), true, manager).await?;
                if reply.result.as_ref().is_err_and(|status| status.code == UNSUPPORTED_MEDIA_TYPE) {
                    target.merge(&client_side::merge_patch(deployed, last, &stored), false, manager).await?
                } else {
                    reply
                }
            }
            (Way::Replace, Some(live)) => {
                let mut object = deployed.clone();
                object["metadata"]["resourceVersion"] = read(live)?["metadata"]["resourceVersion"].take();
                target.replace(&object, manager).await?
            }
            // The annotation can be too long for the object.
            (Way::ClientSide, None) if matches!(last, Last::InAnnotation) => {
                target.create(&client_side::with_last_applied(deployed.clone()), manager).await?
            }
            (Way::ClientSide | Way::Replace, None) => target.create(deployed, manager).await?,
        };
        let causes = reply.result.as_ref().err().map(|status| conflicts::causes(status)).unwrap_or_default();
        let reply = if causes.is_empty() { reply } else { target.apply(deployed, manager, true).await? };
        Ok((reply, causes))
    }

    /// What a client-side deploy declares and does not store.
    pub async fn lost_items(
        &self,
        target: DryRun<'_>,
        deployed: &Value,
        [live, result]: [&str; 2],
    ) -> Result<Vec<Path>, LookupError> {
        Ok(shared_keys::lost(self.patching(target).await?, [deployed, &read(live)?, &read(result)?]))
    }

    async fn patching(&self, DryRun { client, kind, .. }: DryRun<'_>) -> Result<Patching<'_>, LookupError> {
        let Some(document) = self.schemas.get(kind.api_version().as_str()) else { return Ok(Patching::default()) };
        let document = document.get_or_try_init(|| schemas::read(client, kind)).await?;
        Ok(document.as_ref().map(|it| it.patching(&kind.name)).unwrap_or_default())
    }
}
