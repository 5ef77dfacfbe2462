//! The dry runs for one object.

use std::collections::BTreeMap;

use serde_json::Value;
use tokio::sync::OnceCell;

use super::{
    applied::{Applied, parse},
    client_side::{self, Last},
    conflicts, helm,
    refusal::note_warnings,
    report::{Action, Plan},
    way::{Request, Way},
};
use crate::{
    cluster::{
        dry_run::{DryRun, Reply},
        lookups::LookupError,
        schemas,
    },
    fields::Schemas,
    guards::Depth,
    kubernetes::{Kind, split_api_version},
    manifests::Manifest,
    object::Stored,
    session::Session,
    tools::helm::deploys_by_update,
};

const ATTEMPTS: usize = 3;

pub struct Planner<'p> {
    pub session: &'p Session,
    pub request: Request<'p>,
    pub input: &'p [Manifest],
    /// By API version. Each is read when a client-side apply first needs it.
    pub schemas: BTreeMap<&'p str, OnceCell<Option<Schemas>>>,
    pub releases: helm::Releases,
}

impl Planner<'_> {
    /// `served` has the kinds of the manifest's API version.
    pub async fn plan(&self, manifest: &Manifest, served: Result<&[Kind], &String>) -> Plan {
        let (kind_name, name) = (manifest.text("/kind"), manifest.text("/metadata/name"));
        let kind = served.ok().and_then(|kinds| kinds.iter().find(|kind| kind.name == kind_name));
        let given = Some(manifest.text("/metadata/namespace")).filter(|it| !it.is_empty());
        let namespace = given.or(self.session.namespace.as_deref()).filter(|_| kind.is_some_and(|it| it.namespaced));
        let place = namespace.map(|it| format!("{it}/")).unwrap_or_default();
        let mut plan = Plan { object: format!("{kind_name} {place}{name}"), ..Plan::default() };

        let (action, note) = match (kind, served) {
            _ if helm::is_hook(manifest, self.request.manager) => {
                (Action::Skip, "It is a Helm hook, which is created anew.".into())
            }
            _ if self.request.is_hook_of_argo_cd(manifest) => {
                (Action::Skip, "It is a hook of Argo CD, which is created anew.".into())
            }
            _ if name.is_empty() => (Action::Skip, "It has no name, so it is created and not applied.".into()),
            (None, Err(error)) => (Action::Unknown, format!("Its API could not be read: {error}")),
            (None, _) if self.defines(manifest.text("/apiVersion"), kind_name) => {
                (Action::Skip, "Its CRD is in this input.".into())
            }
            (None, _) => {
                let denial = format!("The cluster serves no kind {kind_name} in {}.", manifest.text("/apiVersion"));
                return Plan { action: Action::Fail, denial: Some(denial), ..plan };
            }
            (Some(kind), _) => {
                let target = DryRun {
                    client: &self.session.lookups.client,
                    kind,
                    namespace: namespace.unwrap_or_default(),
                    name,
                };
                match self.ask(target, manifest, &mut plan).await {
                    Ok(()) => return plan,
                    Err(error) => (Action::Unknown, format!("It could not be planned: {error}")),
                }
            }
        };
        plan.notes.push(note);
        Plan { action, ..plan }
    }

    async fn ask(&self, target: DryRun<'_>, manifest: &Manifest, plan: &mut Plan) -> Result<(), LookupError> {
        let DryRun { kind, namespace, name, .. } = target;
        for attempt in 1.. {
            let text = self.session.lookups.object(kind, namespace, name, Depth::Whole).await?;
            let live = &Stored::new(kind, parse(text.as_deref().unwrap_or("{}"))?);
            let mut deployed = self.request.as_deployed(manifest, &live.object);
            let sent = deployed.to_string();
            let sent = &parse(&sent)?;
            if let Some(reason) = self.request.why_it_is_not_updated(sent, &live.object) {
                plan.action = Action::Skip;
                plan.notes.push(reason.into());
                break;
            }
            plan.method = self.request.way(sent, &live.object);
            let manager = self.request.manager_for(plan.method);
            if plan.method == Way::ServerSide {
                self.request.announce_switch(&mut deployed, &live.object);
            }
            let updates = deploys_by_update(&live.object, manager);
            let last = if updates && plan.method == Way::ClientSide {
                self.releases.last_manifest(self.session, live, &deployed, manager).await?
            } else {
                Last::InAnnotation
            };
            let (reply, causes) =
                self.send(target, (plan.method, manager), (&deployed, &last), text.as_deref()).await?;
            let result = reply.result.as_deref().ok().map(parse).transpose()?;
            // Someone else's write in between would look like this one's doing.
            let has_moved =
                result.as_ref().is_some_and(|it| it.meta("resourceVersion") != live.object.meta("resourceVersion"));
            let is_stale = reply.result.as_ref().is_err_and(|status| status.code == 409);
            if (has_moved || is_stale) && text.is_some() && attempt < ATTEMPTS {
                continue;
            }

            note_warnings(plan, kind, reply.warnings);
            plan.release = text.as_ref().and_then(|_| helm::Membership::of(&live.object, manifest, manager));
            let is_guessed = matches!(last, Last::Guessed(_));
            if is_guessed {
                plan.not_known.push("What Helm would remove, since its stored release could not be read.".into());
            }
            let deployed = deployed.to_string();
            let applied = Applied {
                live,
                result: result.as_ref().unwrap_or(&live.object),
                manifest: &parse(&deployed)?,
                manager,
                way: plan.method,
                updates,
                target,
            };
            match &reply.result {
                // It may only be invalid beside what Helm would remove.
                Err(status) if status.code == 422 && is_guessed => {
                    plan.action = Action::Skip;
                    break;
                }
                Err(status) if status.code == 422 && text.is_some() && self.request.recreates(sent, status) => {
                    plan.action = Action::Skip;
                    plan.notes.push("It cannot be updated, so it is deleted and created again.".into());
                    break;
                }
                Err(status) => self.note_refusal(plan, &applied, status).await?,
                Ok(_) if text.is_none() => plan.action = Action::Create,
                Ok(_) => {}
            }
            if text.is_some() {
                self.note_outcome(plan, &applied, result.is_some(), &causes).await?;
            }
            break;
        }
        Ok(())
    }

    /// The answer to the deploy, forced if need be, and what it would conflict with otherwise.
    async fn send(
        &self,
        target: DryRun<'_>,
        (way, manager): (Way, &str),
        (deployed, last): (&Value, &Last),
        live: Option<&str>,
    ) -> Result<(Reply, Vec<conflicts::Cause>), LookupError> {
        const UNSUPPORTED_MEDIA_TYPE: u16 = 415;
        let stored = || {
            serde_json::from_str::<Value>(live.unwrap_or_default())
                .map_err(|error| LookupError::Failed(error.to_string()))
        };
        let reply = match (way, live) {
            (Way::ClientSide, Some(_)) => {
                let (stored, unread) = (stored()?, OnceCell::new());
                let document = self.schemas.get(target.kind.api_version().as_str()).unwrap_or(&unread);
                let document = document.get_or_try_init(|| schemas::read(target.client, target.kind)).await?;
                let patching = document.as_ref().map(|it| it.patching(&target.kind.name)).unwrap_or_default();
                let reply = target.merge(&client_side::patch(deployed, last, &stored, patching), true, manager).await?;
                if reply.result.as_ref().is_err_and(|status| status.code == UNSUPPORTED_MEDIA_TYPE) {
                    target.merge(&client_side::merge_patch(deployed, last, &stored), false, manager).await?
                } else {
                    reply
                }
            }
            // The annotation can be too long for the object.
            (Way::ClientSide, None) => {
                target.apply(&client_side::with_last_applied(deployed.clone()), manager, false).await?
            }
            (Way::Replace, Some(_)) => {
                let mut object = deployed.clone();
                object["metadata"]["resourceVersion"] = stored()?["metadata"]["resourceVersion"].take();
                target.replace(&object, manager).await?
            }
            (Way::ServerSide | Way::Replace, _) => target.apply(deployed, manager, false).await?,
        };
        let causes = reply.result.as_ref().err().map(|status| conflicts::causes(status)).unwrap_or_default();
        let reply = if causes.is_empty() { reply } else { target.apply(deployed, manager, true).await? };
        Ok((reply, causes))
    }

    /// Whether the input has the CRD of this kind.
    pub fn defines(&self, api_version: &str, kind: &str) -> bool {
        let wanted = ["CustomResourceDefinition", split_api_version(api_version).0, kind];
        self.input.iter().any(|other| ["/kind", "/spec/group", "/spec/names/kind"].map(|it| other.text(it)) == wanted)
    }
}
