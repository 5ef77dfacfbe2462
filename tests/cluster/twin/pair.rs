//! One object under the policy, its twin under Kubernetes alone, and the comparison of the two.
//!
//! The guarded object keeps values that its twin loses, and so the two would soon differ in everything. After each
//! write the twin is therefore given the guarded object's values, each by the manager that last set it.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicUsize, Ordering},
};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    kinds::{Kind, Knob},
    steps::Tool,
    world::{Fault, World},
};
use crate::support::{Client, Object, Reply};

/// The `from` of the `migrate` rule.
pub const HAND_EDIT: &str = "kubectl-edit";

static WRITES: AtomicUsize = AtomicUsize::new(0);

/// How many have been compared so far.
pub fn writes() -> usize {
    WRITES.load(Ordering::Relaxed)
}

/// A write to one of the two, which it reads for itself. The flag asks a deploy to force.
pub type Write<'w> = &'w dyn Fn(&Client, bool) -> Reply;

/// Who makes a write.
#[derive(Clone, Copy, PartialEq)]
pub enum By<'b> {
    Deploy,
    Manager(&'b str),
}

pub struct Pair<'k> {
    pub kind: &'k Kind,
    pub tool: Tool,
    pub base: Value,
    /// The guarded namespace, and the exempt one.
    pub sides: [Client; 2],
    /// For each knob, with null for one that is not declared.
    pub manifest: Vec<Value>,
    /// The last manifest that was stored.
    pub deployed: Vec<Value>,
    pub is_in_other_version: bool,
    setters: Vec<String>,
    /// Whether each knob's value may go: its hold was ended on purpose, or the `migrate` rule names it.
    may_go: Vec<bool>,
    story: Vec<String>,
    /// Of each side, before the last write.
    last_entries: [Value; 2],
    findings: BTreeSet<String>,
}

impl<'k> Pair<'k> {
    pub fn start(world: &World, kind: &'k Kind, name: String, rng: &mut Rng) -> Self {
        let mut manifest = Vec::new();
        for knob in &kind.knobs {
            let is_protected = knob.path.ends_with("team");
            manifest.push(if knob.is_required || (rng.bool() && !is_protected) {
                knob.values[0].clone()
            } else {
                Value::Null
            });
        }
        let pair = Self {
            kind,
            tool: Tool::any(rng),
            base: kind.base.clone().with("/metadata/name", name),
            sides: world.namespaces(),
            deployed: manifest.clone(),
            manifest,
            is_in_other_version: false,
            setters: vec!["janitor".into(); kind.knobs.len()],
            may_go: vec![false; kind.knobs.len()],
            story: Vec::new(),
            last_entries: Default::default(),
            findings: BTreeSet::new(),
        };
        for side in &pair.sides {
            pair.tool.install(side, &pair.rendered()).ok();
        }
        pair
    }

    pub fn rendered(&self) -> Value {
        self.render(&self.manifest)
    }

    fn render(&self, values: &[Value]) -> Value {
        self.kind.knobs.iter().zip(values).fold(self.base.clone(), |object, (knob, value)| knob.set(object, value))
    }

    /// The `values` of a manifest, without those in an item or a probe that it lacks.
    pub fn declared(&self, values: &[Value]) -> Vec<Value> {
        let manifest = self.render(values);
        let of_knob =
            |(knob, value): (&Knob, &Value)| if knob.whole(&manifest).is_null() { Value::Null } else { value.clone() };
        self.kind.knobs.iter().zip(values).map(of_knob).collect()
    }

    fn values_in(&self, stored: &Value) -> Vec<Value> {
        self.kind.knobs.iter().map(|knob| knob.get(stored)).collect()
    }

    pub fn tell(&mut self, line: String) {
        self.story.push(line);
    }

    pub fn story(&self) -> String {
        let stored = self.sides.each_ref().map(|side| side.get(&self.base)["metadata"].to_string());
        let ([guarded, plain], [guarded_before, plain_before]) = (stored, &self.last_entries);
        let (tool, story) = (self.tool, self.story.join("\n"));
        format!(
            "Deployed by {tool:?}:\n{story}\nguarded: {guarded}\nplain: {plain}\nbefore, guarded: {guarded_before}\nbefore, plain: {plain_before}"
        )
    }

    pub fn finish(self) -> BTreeSet<String> {
        for side in &self.sides {
            side.delete(&self.base).ok();
        }
        self.findings
    }

    /// Ending a hold also frees the rest of an atomic map, which has one owner.
    pub fn end_holds(&mut self, record: &str) {
        for (at, knob) in self.kind.knobs.iter().enumerate() {
            let is_named =
                knob.path.split(['/', '=']).skip(1).last().is_some_and(|name| record.contains(&format!("\"{name}\"")));
            self.may_go[at] |=
                is_named || knob.atomic.is_some() || (knob.path == "spec/metrics" && record.contains("targetCPU"));
        }
    }

    /// The hold on the field at `path` has expired or was ended. Positions and other API versions spell a path differently.
    pub fn let_go(&mut self, path: &str) {
        for (at, knob) in self.kind.knobs.iter().enumerate() {
            let overlaps = knob.path.starts_with(path) || path.starts_with(&knob.path);
            self.may_go[at] |=
                overlaps || knob.atomic.is_some() || (knob.path == "spec/metrics" && path.contains("targetCPU"));
        }
    }

    /// Behind a mirror, a writer comes to own an image even if the same one is stored. After a hand edit, the `migrate` rule names it.
    pub fn note_owner_of_a_mirrored_image(&mut self) {
        if self.base.label_value("mirrored") != "yes" {
            return;
        }
        let plain = self.sides[1].get(&self.base);
        let mut entries = plain["metadata"]["managedFields"].as_array().into_iter().flatten();
        let owner = entries.find(|entry| entry["fieldsV1"].to_string().contains("f:image"));
        if let Some(at) = self.kind.knobs.iter().position(|knob| knob.path.ends_with("image")) {
            self.may_go[at] = owner.is_some_and(|entry| entry["manager"] == HAND_EDIT);
        }
    }

    /// Makes a write twice, and checks that the second time stores nothing.
    pub fn write_twice(&mut self, world: &World, what: &str, by: By<'_>, write: Write<'_>) -> Result<(), String> {
        let first = self.write(world, what, by, write)?;
        // A value that is held only once goes back to its setter, and a forced deploy then overwrites it.
        if first.status >= 300 || first.warnings.concat().contains("owns it again") {
            return Ok(());
        }
        let before = self.sides[0].get(&self.base);
        self.write(world, "  again", by, write)?;
        let after = self.sides[0].get(&self.base);
        // Behind a mirror, an update of the image is a change each time, and so gets a new date with no webhook too.
        let is_only_redated = self.base.label_value("mirrored") == "yes" && undated(&before) == undated(&after);
        // On an object with no entries, the API server makes one up at an apply. It owns all that is there, the record too.
        let has_no_entries = before["metadata"]["managedFields"].is_null();
        let is_as_alone = has_no_entries
            && undated(&before).0 == undated(&after).0
            && made_up(&after) == made_up(&self.sides[1].get(&self.base));
        if after.version() != before.version() && !is_only_redated && !is_as_alone {
            let difference = json_patch::diff(&before, &after);
            return Err(format!(
                "a repeated write was stored: {difference}\nfirst: {} {:?}",
                before["metadata"], first.warnings
            ));
        }
        Ok(())
    }

    pub fn write(&mut self, world: &World, what: &str, by: By<'_>, write: Write<'_>) -> Result<Reply, String> {
        WRITES.fetch_add(1, Ordering::Relaxed);
        let stored = self.sides.each_ref().map(|side| side.get(&self.base));
        let before = stored.each_ref().map(|object| self.values_in(object));
        self.last_entries = stored.map(|mut object| object["metadata"]["managedFields"].take());
        let reply = write(&self.sides[0], false);
        let is_stored = reply.status < 300;
        let plain = write(&if is_stored { self.sides[1].clone() } else { self.sides[1].dry_run() }, false);
        let after = self.sides.each_ref().map(|side| self.values_in(&side.get(&self.base)));
        self.findings.extend(reply.findings().into_iter().map(String::from));
        let (findings, values) = (reply.findings(), Value::from(after[0].clone()));
        self.tell(format!("{what}: {} {findings:?}, alone {} => {values}", reply.status, plain.status));

        let message = reply.message();
        let fails_closed = world.fault == Fault::Down && message.contains("failed calling webhook");
        if !is_stored && plain.status < 300 && !fails_closed && !message.contains("protectedKeys/") {
            return Err(format!("Kubernetes alone accepts this write: {message}"));
        }
        // A write that is invalid by itself shows nothing of what Kubernetes would keep.
        let compared = if plain.status == 422 { 0 } else { before[0].len() };
        for at in 0..compared {
            let value = &before[0][at];
            let is_kept_alone = !value.is_null() && before[1][at] == *value && after[1][at] == *value;
            if is_kept_alone && after[0][at] != *value && !self.may_lose(world, at, by) {
                return Err(format!("{} was {value}, and is {}", self.kind.knobs[at].path, after[0][at]));
            }
        }
        if is_stored {
            self.remember(by, &before[0], &after[0]);
            if plain.status == 422 && by == By::Deploy {
                self.clear_the_way();
            }
            // If the twin cannot take this deploy, its values come from another manager there, and are never pruned.
            if plain.status >= 300 && write(&self.sides[1], true).status == 422 && by == By::Deploy {
                for at in (0..after[0].len()).filter(|&at| before[0][at] != after[0][at]) {
                    self.may_go[at] = true;
                }
            }
            self.align(&reply);
        }
        Ok(reply)
    }

    /// Gives the twin the manifest's value wherever one is held, since that is what makes the deploy invalid there.
    fn clear_the_way(&self) {
        let (plain, guarded, manifest) = (&self.sides[1], self.sides[0].get(&self.base), self.rendered());
        for (at, knob) in self.kind.knobs.iter().enumerate() {
            if !self.manifest[at].is_null() && knob.get(&guarded) != knob.get(&manifest) {
                plain.by(&self.setters[at]).update(&knob.set(plain.get(&self.base), &self.manifest[at]));
            }
        }
    }

    fn may_lose(&self, world: &World, at: usize, by: By<'_>) -> bool {
        let is_around = |other: usize| self.kind.knobs[at].path.starts_with(&self.kind.knobs[other].path);
        let has_changed =
            (0..self.manifest.len()).any(|other| is_around(other) && self.manifest[other] != self.deployed[other]);
        by == By::Deploy && (has_changed || self.may_go[at] || self.drops_a_migrated_map(world, at))
    }

    /// Whether the manifest drops the map around a knob that nothing holds, after the `migrate` rule has taken that map from a
    /// hand edit. Where a map has no schema, Kubernetes prunes it with all its members.
    fn drops_a_migrated_map(&self, world: &World, at: usize) -> bool {
        let Some((map, name)) = self.kind.knobs[at].path.rsplit_once('/') else { return false };
        let is_declared = |values: &[Value]| self.render(values).pointer(&format!("/{map}")).is_some();
        let has_entry = |side: usize, manager: &str, is_meant: &dyn Fn(&Value) -> bool| {
            self.last_entries[side].as_array().into_iter().flatten().any(|it| it["manager"] == manager && is_meant(it))
        };
        let claim = format!("/fieldsV1/f:{}", map.replace('/', "/f:"));
        let owns_it = |entry: &Value| entry.pointer(&claim).is_some_and(|it| *it == json!({}) || it.get(".").is_some());
        let is_migrated = has_entry(1, HAND_EDIT, &owns_it) && !has_entry(0, HAND_EDIT, &owns_it);
        let is_sealed = has_entry(0, "fieldwarden-seal", &|entry| entry.to_string().contains(name));
        let is_held = is_sealed || (world.fault == Fault::None && self.setters[at] != "operator");
        self.kind.resource == "gears"
            && is_migrated
            && !is_held
            && is_declared(&self.deployed)
            && !is_declared(&self.manifest)
    }

    fn remember(&mut self, by: By<'_>, before: &[Value], after: &[Value]) {
        let By::Manager(manager) = by else { return self.deployed.clone_from(&self.manifest) };
        for (at, knob) in self.kind.knobs.iter().enumerate().filter(|(at, _)| before[*at] != after[*at]) {
            (self.setters[at], self.may_go[at]) = (manager.into(), manager == HAND_EDIT);
            for (other, _) in
                self.kind.knobs.iter().enumerate().filter(|(_, it)| it.atomic.is_some() && it.atomic == knob.atomic)
            {
                self.may_go[other] |= manager == HAND_EDIT;
            }
        }
    }

    fn align(&self, reply: &Reply) {
        let (plain, guarded) = (&self.sides[1], self.sides[0].get(&self.base));
        let holds_the_image = reply.warnings.iter().any(|it| it.starts_with("hold/held") && it.contains(".image"));
        let mut stored = plain.get(&self.base);
        for (at, knob) in self.kind.knobs.iter().enumerate() {
            let value = knob.whole(&guarded);
            // A mirror can make two images the same, and then only their owners differ.
            let unmirrored = value.as_str().and_then(|image| image.strip_prefix("mirror/")).map(Value::from);
            if knob.get(&stored) != knob.get(&guarded) || (holds_the_image && unmirrored.is_some()) {
                plain.by(&self.setters[at]).update(&knob.set(stored, &unmirrored.unwrap_or(value)));
                stored = plain.get(&self.base);
            }
        }
    }
}

fn undated(stored: &Value) -> (Value, BTreeSet<String>) {
    let entries = stored["metadata"]["managedFields"].as_array().into_iter().flatten();
    let rest = stored.clone().without("/metadata/managedFields").without("/metadata/resourceVersion");
    (rest, entries.map(|entry| entry.clone().without("/time").to_string()).collect())
}

/// The entries, without the claim on the record that one from the API server has.
fn made_up(stored: &Value) -> BTreeSet<String> {
    const ANNOTATIONS: &str = "/fieldsV1/f:metadata/f:annotations";
    let mut stored = stored.clone();
    let entries = stored["metadata"]["managedFields"].as_array_mut().into_iter().flatten();
    for entry in entries.filter(|entry| entry["manager"] == "before-first-apply") {
        *entry = entry.take().without(&format!("{ANNOTATIONS}/f:fieldwarden.io~1held-fields"));
        for (pointer, emptied) in [(ANNOTATIONS, json!({".": {}})), ("/fieldsV1/f:metadata", json!({}))] {
            if entry.pointer(pointer) == Some(&emptied) {
                *entry = entry.take().without(pointer);
            }
        }
    }
    undated(&stored).1
}
