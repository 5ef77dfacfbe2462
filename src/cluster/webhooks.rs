//! Applies `caBundle`, `rules` and `matchConditions` into the two webhook shells. It never creates
//! them: deleting them is the off switch.
//!
//! Replicas can disagree for a while, about the policy or by version. So a replica writes at once
//! only when its own idea changes or someone else has tampered; what a sibling wrote is left alone
//! unless it has stood for [`PATIENCE`].

use std::{pin::pin, sync::atomic::Ordering, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::StreamExt;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::time::Instant;
use tracing::{info, warn};

use super::{
    describe,
    events::{Events, Notice},
    hooks::{self, Part},
    status_of,
    watch::follow_one,
};
use crate::{
    NAME,
    guards::{Event, Phase},
    live::{Live, Registration},
    registration::{self, Entry},
    text::printable,
};

const PATIENCE: Duration = Duration::from_mins(1);
const HEALING_PAUSE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(2);
/// A new policy is tried at once, and one that was refused only this often.
const RETRY_REFUSED: Duration = Duration::from_secs(15);

/// What this replica wants registered.
#[derive(PartialEq)]
struct Wanted {
    entries: Vec<Entry>,
    ca_bundle: Option<String>,
}

pub async fn maintain(live: &Live, client: Client, events: Events) {
    let mut shells = [
        Shell::new(&client, ApiResource::erase::<MutatingWebhookConfiguration>(&()), Phase::Mutating),
        Shell::new(&client, ApiResource::erase::<ValidatingWebhookConfiguration>(&()), Phase::Validating),
    ];
    let watch = |index: usize| {
        follow_one(live, shells[index].api.clone(), NAME, "a webhook configuration").map(move |state| (index, state))
    };
    let mut states = pin!(futures::stream::select(watch(0), watch(1)));
    let mut wanted = None;
    let mut changes = live.changed.subscribe();
    changes.mark_changed();
    loop {
        tokio::select! {
            Some((index, state)) = states.next() => shells[index].observe(state),
            _ = changes.changed() => {
                let next = Wanted::now(live);
                if next != wanted {
                    wanted = next;
                    for shell in &mut shells {
                        (shell.owes_write, shell.refusal) = (true, None);
                    }
                }
            }
            () = tokio::time::sleep(RETRY) => {}
        }
        for shell in &mut shells {
            if let Some(wanted) = &wanted {
                shell.reconcile(live, &events, wanted).await;
            }
        }
        let is_current = wanted.is_some() && !changes.has_changed().unwrap_or(true);
        live.set_registration(if shells.iter().any(|shell| shell.refusal.is_some()) {
            Registration::Refused
        } else if is_current && shells.iter().all(|shell| shell.stored.is_some() && shell.differs_since.is_none()) {
            Registration::Done
        } else {
            Registration::Pending
        });
    }
}

impl Wanted {
    fn now(live: &Live) -> Option<Self> {
        let policy = live.policy.load_full().filter(|_| live.missing().is_none())?;
        Some(Self {
            entries: registration::entries(&policy, &live.caches.catalog.load()),
            ca_bundle: live.ca_bundle.load_full().map(|pem| STANDARD.encode(pem.as_bytes())),
        })
    }
}

struct Shell {
    api: Api<DynamicObject>,
    resource: ApiResource,
    phase: Phase,
    stored: Option<DynamicObject>,
    owes_write: bool,
    differs_since: Option<Instant>,
    refusal: Option<Refusal>,
}

struct Refusal {
    cause: String,
    at: Instant,
}

impl Shell {
    fn new(client: &Client, resource: ApiResource, phase: Phase) -> Self {
        Self {
            api: Api::all_with(client.clone(), &resource),
            resource,
            phase,
            stored: None,
            owes_write: true,
            differs_since: None,
            refusal: None,
        }
    }

    fn observe(&mut self, state: Option<DynamicObject>) {
        if state.is_none() {
            warn!("{} {NAME} does not exist, so its guards are off", self.resource.kind);
        }
        self.stored = state;
    }

    async fn reconcile(&mut self, live: &Live, events: &Events, wanted: &Wanted) {
        let Some(stored) = &self.stored else { return };
        let entries = wanted.entries.iter().filter(|entry| entry.hook.phase == self.phase);
        let parts: Vec<Part> =
            entries.filter_map(|entry| Part::of(entry, hooks_in(stored), wanted.ca_bundle.as_deref())).collect();
        let mut differences: Vec<Difference> =
            parts.iter().filter_map(|part| difference(stored, &parts, part)).collect();
        // An entry that we added goes with its model, by no longer being applied.
        let is_orphan =
            |name: &str| hooks::named(hooks_in(stored), name).is_some() && parts.iter().all(|part| part.name != name);
        differences.extend(wanted.entries.iter().any(|entry| is_orphan(entry.hook.entry)).then_some(Difference::Other));
        if differences.is_empty() {
            (self.owes_write, self.differs_since, self.refusal) = (false, None, None);
            return;
        }
        // While the newest policy is rejected, replicas may each keep another good one for ever.
        let is_overdue = self.differs_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE
            && live.is_policy_current.load(Ordering::Acquire);
        let is_due = self.owes_write || is_overdue || differences.contains(&Difference::Other);
        if !is_due || self.refusal.as_ref().is_some_and(|refusal| refusal.at.elapsed() < RETRY_REFUSED) {
            return;
        }

        let applied = json!({
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "metadata": {"name": NAME, "uid": stored.metadata.uid, "resourceVersion": stored.metadata.resource_version},
            "webhooks": parts.iter().map(Part::to_json).collect::<Vec<_>>(),
        });
        let action = format!("update {} {NAME}", self.resource.kind);
        match self.api.patch(NAME, &PatchParams::apply(NAME).force(), &Patch::Apply(applied)).await {
            Ok(stored) => {
                info!("{} {NAME} is registered", self.resource.kind);
                // Someone who keeps undoing our writes must not set off a tight loop.
                if !self.owes_write {
                    tokio::time::sleep(HEALING_PAUSE).await;
                }
                (self.stored, self.owes_write, self.differs_since, self.refusal) = (Some(stored), false, None, None);
            }
            // The watch is about to bring the newer version.
            Err(error) if status_of(&error) == Some(409) => {}
            Err(error) if is_refusal(&error) => {
                let cause = shorten(&describe(&error));
                if self.refusal.as_ref().is_some_and(|refusal| refusal.cause == cause) {
                    live.metrics.sync_errors.with_label_values(&["registration"]).inc();
                } else {
                    live.sync_failed("registration", &action, &cause);
                }
                events.post(Notice {
                    object: stored.object_ref(&self.resource),
                    event: Event::Warning("RegistrationRefused"),
                    message: printable(&format!(
                        "The policy is not registered, so the previous rules stay in force: {cause}"
                    )),
                });
                self.refusal = Some(Refusal { cause, at: Instant::now() });
            }
            Err(error) => live.sync_failed("registration", &action, &shorten(&describe(&error))),
        }
    }
}

/// Whose doing it is that an entry is not as this replica wants it.
#[derive(PartialEq)]
enum Difference {
    Sibling,
    Other,
}

fn difference(stored: &DynamicObject, all: &[Part], part: &Part) -> Option<Difference> {
    let Some(hook) = hooks::named(hooks_in(stored), part.name) else {
        // An older replica drops the entry that the server adds, and then registers its model differently too.
        let model = all.iter().find(|other| Some(other.name) == part.modelled_on);
        return model.and_then(|model| difference(stored, all, model)).or(Some(Difference::Other));
    };
    if !part.has_inherited_settings(hook) {
        return Some(Difference::Other);
    }
    let mut entries = stored.metadata.managed_fields.iter().flatten();
    let ours =
        entries.find(|entry| entry.manager.as_deref() == Some(NAME) && entry.operation.as_deref() == Some("Apply"));
    let is_still_ours =
        ours.and_then(|entry| entry.fields_v1.as_ref()).is_some_and(|fields| part.is_owned_in(&fields.0, hook));
    (!part.has_own_settings(hook)).then_some(if is_still_ours { Difference::Sibling } else { Difference::Other })
}

fn hooks_in(configuration: &DynamicObject) -> &[Value] {
    configuration.data["webhooks"].as_array().map_or(&[], Vec::as_slice)
}

/// An answer that the same request would get again. etcd's refusal of a large object is a 500.
fn is_refusal(error: &kube::Error) -> bool {
    matches!(status_of(error), Some(400 | 403 | 413 | 422 | 500))
}

/// The API server quotes a whole expression before it says what is wrong with it.
fn shorten(message: &str) -> String {
    const MAX_QUOTED: usize = 80;
    const MAX_BYTES: usize = 400;
    let first_line = message.lines().next().unwrap_or_default().replace("\\\"", "'");
    let is_long_quotation = |index: usize, piece: &str| index % 2 == 1 && piece.len() > MAX_QUOTED;
    let pieces = first_line
        .split('"')
        .enumerate()
        .map(|(index, piece)| if is_long_quotation(index, piece) { "..." } else { piece });
    let mut short = pieces.collect::<Vec<_>>().join("\"");
    short.truncate(short.floor_char_boundary(MAX_BYTES));
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_keeps_its_cause_and_loses_the_expression() {
        let expression = "'a \\\"b\\\"' && ".repeat(9000);
        let message = format!(
            "X \"fieldwarden\" is invalid: Invalid value: \"{expression}\": compilation failed\n | {expression}"
        );
        assert_eq!(shorten(&message), "X \"fieldwarden\" is invalid: Invalid value: \"...\": compilation failed");
    }
}
