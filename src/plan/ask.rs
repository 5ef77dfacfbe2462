//! The dry runs for one object.

use std::collections::BTreeMap;

use tokio::sync::OnceCell;

use super::{
    applied::{Applied, parse, with_protocols},
    helm,
    releases::{History, Releases},
    report::{Action, Plan},
    way::{Request, Way},
};
use crate::{
    cluster::{dry_run::DryRun, lookups::LookupError},
    fields::Schemas,
    guards::Depth,
    kubernetes::{Kind, split_api_version},
    manifests::Manifest,
    object::Stored,
    session::Session,
    tools::helm::keeps_releases,
};

const ATTEMPTS: usize = 3;

pub struct Planner<'p> {
    pub session: &'p Session,
    pub request: Request<'p>,
    pub input: &'p [Manifest],
    /// By API version. Each is read when a client-side apply first needs it.
    pub schemas: BTreeMap<&'p str, OnceCell<Option<Schemas>>>,
    pub releases: Releases,
    /// For objects that the tool has not deployed yet, which do not show how their release is deployed. Nothing for the tool's default.
    pub way_of_release: Option<Way>,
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
                    is_strict: !keeps_releases(self.request.manager),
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
        for attempt in 1..=ATTEMPTS {
            let text = self.session.lookups.object(target.kind, target.namespace, target.name, Depth::Whole).await?;
            let live = &Stored::new(target.kind, parse(text.as_deref().unwrap_or("{}"))?);
            let deployed = self.request.as_deployed(manifest, &live.object);
            let declared = with_protocols(deployed.clone(), target.kind).to_string();
            let declared = &parse(&declared)?;
            if let Some(reason) = self.request.why_it_is_not_updated(declared, &live.object) {
                plan.skip(reason);
                break;
            }
            let history = match text {
                Some(_) => self.releases.history(self.session, live, self.request.manager).await?,
                None => History { is_client_side: self.way_of_release == Some(Way::ClientSide), ..History::default() },
            };
            let way_of_release = if history.is_client_side { Some(Way::ClientSide) } else { self.way_of_release };
            let way = self.request.way(declared, &live.object, way_of_release);
            let before = Applied {
                live,
                result: &live.object,
                manifest: declared,
                manager: self.request.manager_for(way),
                way,
                is_of_an_apply: way == Way::ServerSide,
                updates: history.is_client_side || history.was_client_side,
                target,
            };
            let answer = self.deploy(&before, deployed, &history).await?;
            let result = answer.reply.result.as_deref().ok().map(parse).transpose()?;
            // Someone else's write in between would look like this one's doing.
            let has_moved =
                result.as_ref().is_some_and(|it| it.meta("resourceVersion") != live.object.meta("resourceVersion"));
            let is_stale = answer.reply.result.as_ref().is_err_and(|status| status.code == 409);
            if (has_moved || is_stale) && text.is_some() && attempt < ATTEMPTS {
                continue;
            }

            let result = result.as_ref().unwrap_or(&live.object);
            let applied = Applied { result, is_of_an_apply: answer.is_of_an_apply, ..before };
            (plan.method, plan.is_new) = (way, text.is_none());
            plan.way_from = self.request.way_from(declared, &live.object);
            if !plan.is_new {
                plan.release = helm::Membership::of(&live.object, manifest, applied.manager);
            }
            plan.not_known.extend(history.doubt_about_version(&applied));
            return self.note_answer(plan, &applied, &answer).await;
        }
        Ok(())
    }

    /// Whether the input has the CRD of this kind.
    pub fn defines(&self, api_version: &str, kind: &str) -> bool {
        let wanted = ["CustomResourceDefinition", split_api_version(api_version).0, kind];
        self.input.iter().any(|other| ["/kind", "/spec/group", "/spec/names/kind"].map(|it| other.text(it)) == wanted)
    }
}
