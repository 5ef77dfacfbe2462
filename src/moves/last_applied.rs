//! A client-side apply prunes by the last-applied annotation, and not by managedFields. Argo CD syncs that way by default. So
//! what moves to such a tool goes into the annotation too. A server-side apply prunes the annotation itself.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{handover::Handover, parties::is_a_tools_key};
use crate::{
    change::{Edit, Located, is_declared},
    fields::Path,
    json::{Json, quote},
    kubernetes::{KeyKind, managers::LAST_APPLIED},
    object::Object,
    tools::{self, Update, argo_cd},
};

/// The API server allows 256 KiB for all annotations.
const MAX_ANNOTATIONS: usize = 240 << 10;

pub struct TooLarge;

impl Handover<'_, '_> {
    /// Adds those of the `given` fields that the annotation lacks.
    pub fn add_to_last_applied(&self, given: &BTreeSet<Path>) -> Result<Option<Edit>, TooLarge> {
        let (object, subject, heir) = (&self.live.object, &self.live.subject, &self.parties.heir);
        let applies_server_side = (heir.is_apply() && self.parties.has_heir_deployed(object))
            || argo_cd::has_option(object, argo_cd::SYNC_OPTIONS, argo_cd::SERVER_SIDE_APPLY);
        if tools::way_to_update(&heir.name) != Update::ClientSideApply || applies_server_side {
            return Ok(None);
        }
        let stored = object.annotation(LAST_APPLIED).unwrap_or_default();
        let known = Object::parse(&stored).unwrap_or_default();
        let (held, mut missing) = (self.mover.held_fields(self.live), Vec::new());
        let has_labels = given.iter().any(|path| KeyKind::of(path) == Some(KeyKind::Label) && !is_a_tools_key(path));
        let mut paths = given.iter().peekable();
        while let Some(path) = paths.next() {
            let is_a_leaf = paths.peek().is_none_or(|next| !next.is_within(path));
            let is_lacking = !is_declared(&known, path);
            // Where a manifest lacks a map that the annotation has, the apply removes all of it, also the keys of others.
            let is_helms_label = is_a_tools_key(path) && KeyKind::of(path) == Some(KeyKind::Label);
            if is_a_leaf && is_lacking && (!is_helms_label || has_labels) {
                missing.extend(self.declared_value(path, &held).map(|value| (self.as_declared(path), value)));
            }
        }
        if missing.is_empty() {
            return Ok(None);
        }
        let header =
            json!({"apiVersion": subject.api_version(), "kind": subject.kind, "metadata": {"name": subject.name}});
        let mut manifest = serde_json::from_str(&stored).ok().filter(Value::is_object).unwrap_or(header);
        for (path, value) in missing {
            path.put_into(&mut manifest, value);
        }
        let text = format!("{manifest}\n");
        if object.meta("annotations").map_or(0, |all| all.raw().len()) + text.len() > MAX_ANNOTATIONS + stored.len() {
            return Err(TooLarge);
        }
        let pointer = KeyKind::Annotation.container().field(LAST_APPLIED);
        Ok((text != stored).then(|| Edit::Set { pointer, value: quote(&text) }))
    }

    /// A key of a Secret's `data` goes under `stringData` if the manifest has it there.
    fn as_declared(&self, path: &Path) -> Path {
        match (path.steps(), self.manifest) {
            ([_, key], Some((_, manifest))) if manifest.has_string_data_for(path) => {
                Path::of(&["stringData"]).then(key.clone())
            }
            _ => path.clone(),
        }
    }

    /// Only the key decides what is pruned, so a Secret's values are left out.
    fn declared_value(&self, path: &Path, held: &[Path]) -> Option<Value> {
        let (object, subject) = (&self.live.object, &self.live.subject);
        let place = subject.place_of_value(path);
        let live = Located::value_at(object, &place)?;
        let is_a_holder = object.entries().iter().any(|entry| entry.set().reaches_under(path))
            || KeyKind::IN_METADATA.iter().any(|kind| kind.container() == path);
        if is_a_holder || KeyKind::of(path).is_some_and(|kind| kind.key_in(path) == LAST_APPLIED) {
            return None;
        }
        if subject.resource.is("secrets") && place.is_within(&Path::of(&["data"])) {
            return live.text().map(|_| json!(""));
        }
        match self.manifest.and_then(|(_, manifest)| Located::value_at(manifest, path)).and_then(Json::non_null) {
            Some(declared) => declared.read(),
            // The webhook would take a held value in there for one that Git has caught up with.
            None if held.iter().any(|held| held.overlaps(path)) => None,
            None => live.non_null()?.read(),
        }
    }
}
