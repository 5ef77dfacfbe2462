//! Why the API server refuses a deploy, and the way out.

use std::collections::BTreeSet;

use kube::core::Status;
use serde_json::{Value, json};

use super::{Advisor, Deploy, Loss, Obstacle, Remedy, Way, remedy::in_words};
use crate::{
    change::Located,
    fields::{Entry, Owner, Path, Step},
    guards::{StoredCase, hold},
    json::Json,
    kubernetes::{KeyKind, lists, managers::HELD_FIELDS},
    object::{Object, Stored},
    policy::Stray,
    redact::{self, Shown},
    text::{shell_word, summarize},
    tools::argo_cd,
};

const UNDECLARED: &str = ": field not declared in schema";
/// How a refusal of the manifest by itself starts.
const OF_THE_MANIFEST: &str = "failed to create typed patch object";
/// What the API server allows for all of an object's annotations.
const MOST_ANNOTATION_BYTES: usize = 256 * 1024;

#[derive(Clone, Copy)]
pub struct Refusal<'r> {
    pub deploy: Deploy<'r>,
    pub status: &'r Status,
    /// Whether the webhook has put a held value back into the refused object.
    pub has_held_values: bool,
}

pub struct Diagnosis {
    /// One sentence.
    pub cause: String,
    pub remedies: Vec<Remedy>,
    pub proofs: Vec<Proof>,
}

/// The patch of a remedy, or one with its effect. The diagnosis only stands if a dry run of that passes.
pub enum Proof {
    Json(Vec<String>),
    Merge(Value),
}

impl Refusal<'_> {
    pub fn is_of_an_unknown_field(self) -> bool {
        let message = &self.status.message;
        (message.contains(UNDECLARED) && message.contains(OF_THE_MANIFEST)) || message.contains("unknown field \"")
    }

    /// For each line of the message that has `fault`, the field before that and the text after it.
    fn fields_with(&self, fault: &str) -> Vec<(&str, &str)> {
        let lines = self.status.message.lines().filter_map(|line| line.split_once(fault));
        lines.map(|(before, after)| (before.find(": .").map_or(before, |at| &before[at + 2..]).trim(), after)).collect()
    }

    /// The names on the way to each field that is invalid. The API server spells one like `spec.containers[0].image`.
    fn blamed(&self) -> Vec<Vec<&str>> {
        let causes = self.status.details.iter().flat_map(|it| &it.causes).filter(|cause| !cause.field.is_empty());
        causes.map(|it| it.field.split('.').filter_map(|step| step.split('[').next()).collect()).collect()
    }
}

fn names(path: &Path) -> Vec<&str> {
    path.steps().iter().filter_map(Step::name).collect()
}

fn found(cause: String, remedies: Vec<Remedy>) -> Diagnosis {
    Diagnosis { cause, remedies, proofs: Vec::new() }
}

impl Advisor<'_, '_> {
    /// The likeliest first.
    pub fn for_refusal(self, refusal: Refusal<'_>) -> Vec<Diagnosis> {
        let mut all =
            vec![repeated_item(refusal), shared_key(refusal), too_large(refusal), self.unknown_field(refusal)];
        if refusal.status.code == 422 && self.case.stored.object.is_stored() {
            all.extend([self.pruned(refusal), self.held(refusal), self.left_in_a_struct(refusal), self.clash(refusal)]);
        }
        all.into_iter().flatten().collect()
    }

    /// For the items that a client-side deploy loses.
    pub fn for_shared_keys(items: &[Path]) -> Option<Remedy> {
        let is_a_variable = |item: &Path| lists::is_variable(item.steps());
        match items {
            [] => None,
            _ if items.iter().any(is_a_variable) => Some(go_server_side().of(items)),
            _ => Some(Remedy::new(Way::Edit, "Deploy this server-side, which tells them apart.").of(items)),
        }
    }

    /// An apply is checked in the version of each entry, so one in an older version refuses every field that is newer.
    fn unknown_field(self, refusal: Refusal<'_>) -> Option<Diagnosis> {
        let fields = summarize(refusal.fields_with(UNDECLARED).into_iter().map(|(field, _)| field));
        let Stored { subject, object } = self.case.stored;
        if fields.is_empty() {
            return None;
        }
        if refusal.is_of_an_unknown_field() {
            let remedy =
                Remedy::new(Way::Edit, "Check its spelling and its indentation, or take it out of the manifest.");
            let fields = redact::unknown_name(&subject.resource, fields);
            return Some(found(format!("This kind has no field {fields} in {}.", subject.api_version()), vec![remedy]));
        }
        let (version, entries, mut patch) = (subject.api_version(), object.managed_fields(), Vec::new());
        let older: Vec<_> =
            entries.iter().enumerate().filter(|(_, entry)| entry.manager.api_version != version).collect();
        for (at, entry) in &older {
            let pointer = format!("/metadata/managedFields/{at}/apiVersion");
            patch.push(json!({"op": "test", "path": pointer, "value": entry.manager.api_version}).to_string());
            patch.push(json!({"op": "replace", "path": pointer, "value": version}).to_string());
        }
        let (_, Entry { manager, .. }) = older.first()?;
        let command =
            self.kubectl("patch", &format!("--type json -p {}", shell_word(&format!("[{}]", patch.join(",")))));
        Some(Diagnosis {
            cause: format!(
                "The managedFields entry of {manager} is in {}, which has no field {fields}.",
                manager.api_version
            ),
            remedies: vec![Remedy::run(&format!("To move the entries to {version}, which changes no value"), command)],
            proofs: vec![Proof::Json(patch)],
        })
    }

    fn pruned(self, refusal: Refusal<'_>) -> Option<Diagnosis> {
        let (object, deploy, blamed) = (&self.case.stored.object, refusal.deploy, refusal.blamed());
        let own =
            object.entries().iter().find(|it| it.manager.applies_object() && it.manager.name == deploy.manager)?;
        let mut pruned = own.set().leaves();
        pruned.retain(|path| {
            blamed.iter().any(|field| names(path).starts_with(field))
                && Located::value_at(object, path).is_some()
                && !deploy.declares(path)
                && object.owners_of(path).count() == 1
        });
        let cause = format!("The apply prunes {}, which may not be removed.", summarize(&pruned));
        (!pruned.is_empty()).then(|| found(cause, vec![self.declare(&pruned)]))
    }

    /// A held value can clash with the manifest in a way that only the API server knows of.
    fn held(self, refusal: Refusal<'_>) -> Option<Diagnosis> {
        let held = hold::held_fields(self.case.policy, self.case.stored);
        let loses: Vec<Loss> = held.iter().map(|field| self.loss(&field.path)).collect();
        let purpose = format!("To end this object's holds, so that the deploy overwrites {}", in_words(&loses));
        let remedy = Remedy::run(&purpose, self.kubectl("annotate", &format!("{HELD_FIELDS}-"))).losing(loses);
        let cause = "A held value is stored in place of the manifest's, and the object is invalid with it.";
        refusal.has_held_values.then(|| found(cause.into(), vec![remedy]))
    }

    /// An apply leaves a default such as `rollingUpdate`, which nobody owns, when the manifest switches to `Recreate`.
    fn left_in_a_struct(self, refusal: Refusal<'_>) -> Option<Diagnosis> {
        let (object, manifest) = (&self.case.stored.object, refusal.deploy.manifest);
        let is_left =
            |path: &Path| path.steps().len() > 2 && object.get(path).is_some() && manifest.get(path).is_none();
        let left =
            refusal.blamed().iter().map(|names| names.iter().map(|name| Step::field(name)).collect()).find(is_left)?;
        let holder = left.up(1);
        let (mut patch, mut loses) = (json!({}), vec![Loss { becomes: Some(Shown::Absent), ..self.loss(&left) }]);
        let mut set =
            |path: &Path, value: Value| *names(path).into_iter().fold(&mut patch, |at, name| &mut at[name]) = value;
        set(&left, Value::Null);
        let mut switched = vec![left.clone()];
        for (name, value) in manifest.get(&holder)?.members() {
            let member = holder.field(&name);
            if !value.is_object() && !value.is_array() && object.get(&member) != Some(value) {
                set(&member, value.read()?);
                let becomes = Shown::of(&self.case.stored.subject.resource, &member, Some(value));
                loses.push(Loss { becomes: Some(becomes), ..self.loss(&member) });
                switched.push(member);
            }
        }
        let mut proofs = vec![Proof::Merge(patch.clone())];
        let in_place_of = format!("in place of {}", in_words(&loses));
        let (purpose, arguments) = match handing_over(object, refusal.deploy.manager, &holder, &switched) {
            Some(operations) => {
                let arguments = format!("--type json -p {}", shell_word(&format!("[{}]", operations.join(","))));
                proofs.push(Proof::Json(operations));
                (format!("To let the apply make that switch, {in_place_of}"), arguments)
            }
            // Before its first apply, an applier has no entry to be handed anything.
            None => (
                format!(
                    "A patch can make that one switch first, but a later switch back then conflicts with it. To make it, {in_place_of}"
                ),
                format!("--type merge -p {}", shell_word(&patch.to_string())),
            ),
        };
        let remedy = Remedy::run(&purpose, self.kubectl("patch", &arguments));
        Some(Diagnosis {
            cause: format!("The apply leaves {left}, which is invalid beside what the manifest has in {holder}."),
            remedies: vec![remedy.of(&switched).losing(loses)],
            proofs,
        })
    }

    /// A manifest that is valid by itself can clash with what stays beside it, such as a second port of one name.
    fn clash(self, refusal: Refusal<'_>) -> Option<Diagnosis> {
        let StoredCase { policy, stored, .. } = self.case;
        let (deploy, blamed) = (refusal.deploy, refusal.blamed());
        let is_beside = |path: &Path| {
            let names = names(path);
            blamed.iter().any(|field| {
                field.starts_with(&names) || (field.len() > 2 && names.starts_with(&field[..field.len() - 1]))
            })
        };
        let mut strays = stored
            .object
            .entries()
            .iter()
            .filter(|it| policy.stray_on(stored, it, deploy.manager, |path| deploy.declares(path)).is_some());
        strays.find_map(|entry| {
            let mut paths = entry.set().paths_where(|path| {
                let is_there = Located::value_at(&stored.object, path).is_some();
                is_there
                    && is_beside(path)
                    && !deploy.declares(path)
                    && KeyKind::of(path).is_none()
                    && Stray::counts(&stored.subject.resource, path)
            });
            paths.dedup_by(|later, earlier| later.is_within(earlier));
            let obstacle = |path: &Path| Obstacle {
                path: path.clone(),
                owners: vec![Owner::of(&entry.manager)],
                wanted: None,
                is_a_placeholder: false,
                is_lasting: false,
            };
            let obstacles: Vec<Obstacle> = paths.iter().map(obstacle).collect();
            let text =
                format!("To keep {}, put that into the manifest in place of what it clashes with.", summarize(&paths));
            let mut remedies = vec![Remedy::new(Way::Edit, text).of(&paths)];
            remedies.extend(self.for_strays(deploy, &[&entry.manager], &Vec::from_iter(&obstacles)));
            let cause = format!(
                "The manifest clashes with {}, which {} set and the deploy leaves.",
                summarize(&paths),
                entry.manager
            );
            (!paths.is_empty()).then(|| found(cause, remedies))
        })
    }
}

/// A JSON patch that makes `applier` the only owner of some `fields` of `holder`, so that its next apply changes or prunes them.
/// A patch of the values would leave its writer as an owner, with whom a later switch back would conflict.
fn handing_over(object: &Object<'_>, applier: &str, holder: &Path, fields: &[Path]) -> Option<Vec<String>> {
    let (entries, mut patch) = (object.managed_fields(), Vec::new());
    let own = entries.iter().position(|it| it.manager.applies_object() && it.manager.name == applier)?;
    for (at, entry) in entries.iter().enumerate() {
        let (start, set) = (format!("/metadata/managedFields/{at}"), entry.set());
        let pointer =
            |path: &Path| names(path).iter().fold(format!("{start}/fieldsV1"), |to, name| format!("{to}/f:{name}"));
        let mut operations = Vec::new();
        if at == own {
            // A JSON patch creates no map on the way.
            let mut missing: Vec<Path> =
                holder.and_above().filter(|it| !it.steps().is_empty() && !set.reaches(it)).collect();
            missing.sort_by_key(|path| path.steps().len());
            let added = missing.iter().chain(fields);
            operations.extend(added.map(|path| json!({"op": "add", "path": pointer(path), "value": {}})));
        } else {
            let owned = fields.iter().filter(|field| set.reaches(field));
            operations.extend(owned.map(|path| json!({"op": "remove", "path": pointer(path)})));
        }
        if !operations.is_empty() {
            patch.push(json!({"op": "test", "path": format!("{start}/manager"), "value": entry.manager.stored_name()}));
            patch.extend(operations);
        }
    }
    Some(patch.iter().map(Value::to_string).collect())
}

/// An update takes one variable twice, so a chart can have done that for years.
fn repeated_item(refusal: Refusal<'_>) -> Option<Diagnosis> {
    let repeats = refusal.fields_with(": duplicate entries for key ");
    let items: Vec<String> = repeats.iter().map(|(list, key)| format!("{list}{key}")).collect();
    let are_variables = repeats.iter().all(|(list, _)| list.ends_with("].env"));
    let which = if are_variables { "only the last of them, which is the one in effect" } else { "only one of them" };
    let cause = format!("The manifest has {} more than once, which a server-side apply refuses.", summarize(&items));
    let text = format!(
        "In the manifest, keep {which}. Deploy that server-side, since a client-side deploy would delete them all."
    );
    let remedy = Remedy { fields: items, ..Remedy::new(Way::Edit, text) };
    (!repeats.is_empty() && refusal.status.message.contains(OF_THE_MANIFEST)).then(|| found(cause, vec![remedy]))
}

fn shared_key(refusal: Refusal<'_>) -> Option<Diagnosis> {
    let cause =
        "Items of one list share a key, such as a variable's name, and a client-side deploy cannot tell them apart.";
    let is_shared = refusal.status.message.contains("doesn't match $setElementOrder") || merges_variables(refusal);
    is_shared.then(|| found(cause.into(), vec![go_server_side()]))
}

/// A patch merges two variables of one name into one, which can then have both a `value` and a `valueFrom`.
fn merges_variables(refusal: Refusal<'_>) -> bool {
    let Some(manifest) = refusal.deploy.manifest.get(&Path::default()).and_then(Json::read::<Value>) else {
        return false;
    };
    let causes = refusal.status.details.iter().flat_map(|it| &it.causes);
    let mut containers =
        causes.filter(|it| it.field.ends_with(".valueFrom")).filter_map(|it| it.field.split_once(".env["));
    !refusal.deploy.applies
        && containers.any(|(container, _)| {
            let pointer = format!("/{}/env", container.replace(['.', '['], "/").replace(']', ""));
            let variables = manifest.pointer(&pointer).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            let names: BTreeSet<_> = variables.iter().map(|variable| variable["name"].as_str()).collect();
            names.len() < variables.len()
        })
}

fn too_large(refusal: Refusal<'_>) -> Option<Diagnosis> {
    let Deploy { manager, manifest, applies, .. } = refusal.deploy;
    let own = manifest.meta("annotations").map_or(0, |it| it.raw().len());
    if applies || own > MOST_ANNOTATION_BYTES || !refusal.status.message.contains("metadata.annotations: Too long") {
        return None;
    }
    let cause = "A client-side apply copies the whole manifest into an annotation, and this one is too large for that.";
    let text = if argo_cd::syncs_as(manager) {
        format!(
            "Annotate it with {}: {}. If its Application has that option already, plan with --server-side.",
            argo_cd::SYNC_OPTIONS,
            argo_cd::SERVER_SIDE_APPLY
        )
    } else {
        "Deploy it server-side.".into()
    };
    Some(found(cause.into(), vec![Remedy::new(Way::Edit, text)]))
}

fn go_server_side() -> Remedy {
    Remedy::new(Way::Edit, "Keep only the last variable of each name, and deploy this server-side.")
}
