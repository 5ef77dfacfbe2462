//! The dry runs for one object.

use std::collections::BTreeMap;

use serde_json::Value;
use tokio::sync::OnceCell;

use super::{
    client_side, conflicts, helm, leftovers, prunes,
    refusal::note_warnings,
    remedy,
    report::{Action, Plan},
    takeover,
    way::{Deploy, Way},
};
use crate::{
    cli::{manifests::Manifest, session::Session},
    cluster::{
        dry_run::{DryRun, Reply},
        lookups::LookupError,
        schemas,
    },
    fields::{Patching, Schemas},
    guards::Depth,
    kubernetes::{Kind, split_api_version},
    object::{Object, Stored},
    tools::helm::deploys_by_update,
};

const ATTEMPTS: usize = 3;

pub struct Planner<'p> {
    pub session: &'p Session,
    pub deploy: Deploy<'p>,
    pub input: &'p [Manifest],
    /// By API version. Each is read when a client-side apply first needs it.
    pub schemas: BTreeMap<&'p str, OnceCell<Option<Schemas>>>,
}

/// An object before and after the apply.
pub struct Applied<'a> {
    pub live: &'a Stored<'a>,
    pub result: &'a Object<'a>,
    pub manifest: &'a Object<'a>,
    pub manager: &'a str,
    pub way: Way,
    /// Whether the manager's own `Update` entry is how it deploys, and so no leftover.
    pub updates: bool,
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
            _ if helm::is_hook(manifest, self.deploy.manager) => {
                (Action::Skip, "It is a Helm hook, which is created anew.".into())
            }
            _ if self.deploy.is_hook_of_argo_cd(manifest) => {
                (Action::Skip, "It is a hook of Argo CD, which is created anew.".into())
            }
            _ if name.is_empty() => (Action::Skip, "It has no name, so it is created and not applied.".into()),
            (None, Err(error)) => (Action::Unknown, format!("Its API could not be read: {error}")),
            (None, _) if self.defines(manifest) => (Action::Skip, "Its CRD is in this input.".into()),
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
            let mut deployed = self.deploy.as_deployed(manifest, &live.object);
            let sent = deployed.to_string();
            let sent = &parse(&sent)?;
            if let Some(reason) = self.deploy.why_it_is_not_updated(sent, &live.object) {
                plan.action = Action::Skip;
                plan.notes.push(reason.into());
                break;
            }
            plan.method = self.deploy.way(sent, &live.object);
            let manager = self.deploy.manager_for(plan.method);
            if plan.method == Way::ServerSide {
                self.deploy.announce_switch(&mut deployed, &live.object);
            }
            let (reply, causes) = self.send(target, plan.method, &deployed, text.as_deref(), manager).await?;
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
            match &reply.result {
                // An apply keeps what the last update set, and the next update may not.
                Err(status) if status.code == 422 && deploys_by_update(&live.object, manager) => {
                    plan.action = Action::Skip;
                    plan.notes.push(
                        "Helm updates this release, and whether that is valid cannot be told by a dry run of an apply."
                            .into(),
                    );
                    break;
                }
                Err(status) if status.code == 422 && text.is_some() && self.deploy.recreates(sent, status) => {
                    plan.action = Action::Skip;
                    plan.notes.push("It cannot be updated, so it is deleted and created again.".into());
                    break;
                }
                Err(status) => self.note_refusal(plan, manifest, kind, status)?,
                Ok(_) => {}
            }
            if let Some(status) = reply.result.as_ref().err().filter(|it| it.code == 422 && plan.denial.is_some()) {
                plan.remedies.extend(remedy::for_held(&plan.findings, live));
                plan.remedies.extend(remedy::for_pruned(&live.object, &parse(&deployed.to_string())?, manager, status));
                if plan.method == Way::ServerSide {
                    plan.remedies.extend(remedy::for_invalid(&self.session.policy, live, manager));
                }
            }
            if text.is_none() {
                plan.action = if result.is_some() { Action::Create } else { plan.action };
            } else {
                self.compare(plan, target, (live, &deployed, result.as_ref()), &causes).await?;
            }
            break;
        }
        Ok(())
    }

    /// The answer to the deploy, forced if need be, and what it would conflict with otherwise.
    async fn send(
        &self,
        target: DryRun<'_>,
        way: Way,
        deployed: &Value,
        live: Option<&str>,
        manager: &str,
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
                let reply = target.merge(&client_side::patch(deployed, &stored, patching), true, manager).await?;
                if reply.result.as_ref().is_err_and(|status| status.code == UNSUPPORTED_MEDIA_TYPE) {
                    target.merge(&client_side::patch(deployed, &stored, Patching::default()), false, manager).await?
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

    /// Without a `result`, the apply is refused.
    async fn compare(
        &self,
        plan: &mut Plan,
        target: DryRun<'_>,
        (live, deployed, result): (&Stored<'_>, &Value, Option<&Object<'_>>),
        causes: &[conflicts::Cause],
    ) -> Result<(), LookupError> {
        let (deployed, manager) = (deployed.to_string(), self.deploy.manager_for(plan.method));
        let updates = deploys_by_update(&live.object, manager);
        let applied = Applied {
            live,
            result: result.unwrap_or(&live.object),
            manifest: &parse(&deployed)?,
            manager,
            way: plan.method,
            updates,
        };
        let is_applied = plan.method == Way::ServerSide;
        let taken = if is_applied { Vec::new() } else { conflicts::taken_by_update(&applied) };
        let contested = conflicts::find(&applied, if is_applied { causes } else { &taken });
        plan.takes = contested.iter().filter(|it| it.is_taken).map(|it| it.shown.clone()).collect();
        let conflicts = if self.deploy.forces() || updates || !is_applied { &[] } else { contested.as_slice() };
        plan.conflicts = conflicts.iter().map(|it| it.shown.clone()).collect();
        let mut leftovers = Vec::new();
        if result.is_some() {
            plan.prunes = prunes::find(&applied);
            let (folded, going) = match takeover::prunes(&applied, self.session, target).await? {
                Ok(pruned) => pruned,
                Err(status) => {
                    plan.notes.push(format!(
                        "{manager} first takes over what kubectl has set, and prunes what the manifest lacks."
                    ));
                    return self.note_refusal(plan, &Manifest(Value::Null), target.kind, &status);
                }
            };
            let is_changed = prunes::changes_a_value(&applied) || !folded.is_empty();
            plan.prunes.extend(folded);
            leftovers = leftovers::find(&applied, &going, self.session, target).await?;
            plan.action = if is_changed { Action::Update } else { Action::Unchanged };
        }
        if !conflicts.is_empty() {
            plan.action = Action::Fail;
        }
        if updates {
            plan.notes
                .push("Helm updates this release, which never conflicts. What it would remove is not known.".into());
        }
        plan.remedies.extend(remedy::all(self.session, &applied, conflicts, &leftovers));
        plan.leftovers = leftovers.into_iter().map(|it| it.shown).collect();
        Ok(())
    }

    /// Whether the input has the CRD of this object.
    pub fn defines(&self, manifest: &Manifest) -> bool {
        let wanted =
            ["CustomResourceDefinition", split_api_version(manifest.text("/apiVersion")).0, manifest.text("/kind")];
        self.input.iter().any(|other| ["/kind", "/spec/group", "/spec/names/kind"].map(|it| other.text(it)) == wanted)
    }
}

pub fn parse(text: &str) -> Result<Object<'_>, LookupError> {
    Object::parse(text).map_err(|_| LookupError::Failed("the API server's answer is not JSON".into()))
}
