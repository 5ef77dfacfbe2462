//! The dry runs for one object.

use kube::core::Status;
use serde_json::Value;

use super::{
    conflicts, helm, leftovers, prunes, remedy,
    report::{Action, Finding, Plan},
};
use crate::{
    cli::{manifests::Manifest, session::Session},
    cluster::{dry_run::DryRun, lookups::LookupError},
    guards::{Check, Depth},
    kubernetes::{Kind, split_api_version},
    object::{Object, Stored},
    review::join_warnings,
};

const ATTEMPTS: usize = 3;

pub struct Planner<'p> {
    pub session: &'p Session,
    pub manager: &'p str,
    pub force: bool,
    pub input: &'p [Manifest],
}

/// An object before and after the apply.
pub struct Applied<'a> {
    pub live: &'a Stored<'a>,
    pub result: &'a Object<'a>,
    pub manifest: &'a Object<'a>,
    pub manager: &'a str,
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
            _ if helm::is_hook(manifest, self.manager) => {
                (Action::Skip, "It is a Helm hook, which is created anew.".into())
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
            let deployed = helm::as_deployed(manifest, &live.object, self.manager);

            let mut reply = target.apply(&deployed, self.manager, false).await?;
            let causes = reply.result.as_ref().err().map(|status| conflicts::causes(status)).unwrap_or_default();
            if !causes.is_empty() {
                reply = target.apply(&deployed, self.manager, true).await?;
            }
            let result = reply.result.as_deref().ok().map(parse).transpose()?;
            // Someone else's write in between would look like this one's doing.
            let has_moved =
                result.as_ref().is_some_and(|it| it.meta("resourceVersion") != live.object.meta("resourceVersion"));
            if has_moved && text.is_some() && attempt < ATTEMPTS {
                continue;
            }

            note_warnings(plan, kind, reply.warnings);
            if let Err(status) = &reply.result {
                self.note_refusal(plan, manifest, kind, status)?;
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

    /// Without a `result`, the apply is refused.
    async fn compare(
        &self,
        plan: &mut Plan,
        target: DryRun<'_>,
        (live, deployed, result): (&Stored<'_>, &Value, Option<&Object<'_>>),
        causes: &[conflicts::Cause],
    ) -> Result<(), LookupError> {
        let (deployed, manager) = (deployed.to_string(), self.manager);
        let updates = helm::deploys_by_update(&live.object, manager);
        let applied =
            Applied { live, result: result.unwrap_or(&live.object), manifest: &parse(&deployed)?, manager, updates };
        let contested = conflicts::find(&applied, causes);
        plan.takes = contested.iter().filter(|it| it.is_taken).map(|it| it.shown.clone()).collect();
        let conflicts = if self.force || updates { &[] } else { contested.as_slice() };
        plan.conflicts = conflicts.iter().map(|it| it.shown.clone()).collect();
        let mut leftovers = Vec::new();
        if result.is_some() {
            plan.prunes = prunes::find(&applied);
            leftovers = leftovers::find(&applied, self.session, target).await?;
            plan.action = if prunes::changes_a_value(&applied) { Action::Update } else { Action::Unchanged };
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

    fn note_refusal(
        &self,
        plan: &mut Plan,
        manifest: &Manifest,
        kind: &Kind,
        status: &Status,
    ) -> Result<(), LookupError> {
        let message = &status.message;
        let is_ours = message.contains(".fieldwarden.io\" denied the request: ");
        let is_awaited = |other: &&Manifest| message.contains(&format!("{:?} not found", other.text("/metadata/name")));
        let needed = self.input.iter().filter(|other| !std::ptr::eq(*other, manifest) && !is_ours).find(is_awaited);
        let is_forbidden = status.code == 403 && message.contains(" cannot ") && message.contains(" resource \"");
        if let Some(other) = needed {
            plan.action = Action::Skip;
            plan.notes.push(format!(
                "It needs {} {}, which is in this input.",
                other.text("/kind"),
                other.text("/metadata/name")
            ));
        } else if message.contains("field not declared in schema") && self.defines(manifest) {
            plan.action = Action::Skip;
            plan.notes.push("It has a field that the cluster's CRD lacks, and its CRD is in this input.".into());
        } else if is_forbidden || matches!(status.code, 401 | 429 | 504) {
            return Err(LookupError::Failed(message.clone()));
        } else {
            plan.action = Action::Fail;
            plan.denial = Some(if kind.resource.is("secrets") && !is_ours && status.code != 404 {
                without_values(status)
            } else {
                message.clone()
            });
            plan.remedies
                .extend(is_ours.then(|| "Leave that out of the manifest, or allow this writer in the policy.".into()));
        }
        Ok(())
    }

    /// Whether the input has the CRD of this object.
    fn defines(&self, manifest: &Manifest) -> bool {
        let wanted =
            ["CustomResourceDefinition", split_api_version(manifest.text("/apiVersion")).0, manifest.text("/kind")];
        self.input.iter().any(|other| ["/kind", "/spec/group", "/spec/names/kind"].map(|it| other.text(it)) == wanted)
    }
}

pub fn parse(text: &str) -> Result<Object<'_>, LookupError> {
    Object::parse(text).map_err(|_| LookupError::Failed("the API server's answer is not JSON".into()))
}

fn note_warnings(plan: &mut Plan, kind: &Kind, warnings: Vec<String>) {
    let code_of =
        |line: &str| Check::all().map(|it| it.to_string()).find(|code| line.starts_with(&format!("{code}: ")));
    for warning in join_warnings(warnings, |line| code_of(line).is_some()) {
        match code_of(&warning) {
            Some(check) => plan.findings.push(Finding { message: warning[check.len() + 2..].into(), check }),
            None if kind.resource.is("secrets") => {
                plan.notes.push("There is a warning, which may quote the Secret.".into());
            }
            None => plan.notes.push(warning),
        }
    }
}

/// The API server and other webhooks quote what they refuse.
fn without_values(status: &Status) -> String {
    let fields: Vec<&str> =
        status.details.iter().flat_map(|it| &it.causes).map(|it| &*it.field).filter(|it| !it.is_empty()).collect();
    let place = if fields.is_empty() { String::new() } else { format!(" at {}", fields.join(", ")) };
    format!(
        "It is refused with {} {}{place}. The message may quote the Secret; `kubectl apply --server-side --dry-run=server` shows it.",
        status.code, status.reason
    )
}
