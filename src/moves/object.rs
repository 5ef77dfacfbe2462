//! Moves one object: reads it, works out one patch and sends that, until a fresh read leaves nothing to do.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    Fate, Moved, Mover, Status,
    comparison::Comparison,
    handover::Handover,
    parties::{LastManifest, is_a_tools_key, is_declared, last_sent},
    sources::Candidate,
    values,
};
use crate::{
    advice::patch_that_keeps,
    change::{Edit, json_patch},
    cluster::edits,
    fields::{Ledger, Path},
    guards::{Depth, Inspection},
    kubernetes::{Kind, managers},
    object::{Object, Stored},
    policy::Stray,
    repair::Job,
    session::Error,
    text::summarize,
    tools::{self, Role, helm},
};

/// The API server credits us with each key that we set, which a second patch passes on. The rest is for others' writes.
const MAX_ROUNDS: usize = 12;

/// What one read of the object shows.
struct Round {
    /// Those of a JSON patch.
    operations: Vec<String>,
    /// Nothing for an object that only has the labels.
    found: Option<Moved>,
}

impl Mover<'_> {
    pub async fn move_object(self, candidate: &Candidate) -> Option<Moved> {
        self.try_to_move(candidate).await.unwrap_or_else(|error| {
            Some(Moved { status: Status::Failed, problem: Some(error.to_string()), ..Moved::of(candidate.in_words()) })
        })
    }

    async fn try_to_move(
        self,
        candidate @ Candidate { kind, namespace, name, .. }: &Candidate,
    ) -> Result<Option<Moved>, Error> {
        let (mut so_far, mut is_repaired) = (None::<Moved>, false);
        for _ in 0..MAX_ROUNDS {
            let Some(text) = self.session.lookups.object(kind, namespace, name, Depth::Whole).await? else {
                return Ok(Some(Moved { notes: vec!["It does not exist.".into()], ..Moved::of(candidate.in_words()) }));
            };
            let live = Stored::new(kind, Object::parse(&text)?);
            let Round { operations, found } = self.round(candidate, &live).await?;
            let Some(mut found) = found else { return Ok(None) };
            let awaits_hand_back = self.awaits_hand_back(&found);
            if self.order.dry_run {
                if !operations.is_empty() {
                    found.status = Status::Planned;
                }
                return Ok(Some(found));
            }
            if !operations.is_empty() {
                if edits::patch_metadata(&self.session.lookups, (kind, &live), &operations, managers::MOVE).await? {
                    so_far = Some(Moved { status: Status::Moved, ..found.after(so_far) });
                }
            } else if awaits_hand_back && !is_repaired && self.session.installation.is_policy_known {
                let job = Job { inspection: Inspection::Ownership, one_off: None, dry_run: false };
                job.mend(self.session, kind, namespace, name).await?;
                is_repaired = true;
            } else {
                if awaits_hand_back {
                    let problem = "A held field gives the next deploy a 409, and could not be handed back. `fieldwarden plan` says why.";
                    found.problem.get_or_insert(problem.into());
                }
                return Ok(Some(found.after(so_far)));
            }
        }
        Err("It keeps changing, or a webhook undoes the move.".into())
    }

    fn awaits_hand_back(self, found: &Moved) -> bool {
        let can_conflict = !matches!(tools::role(&self.order.to), Role::AppliesForced(_) | Role::Updates(_));
        can_conflict && found.differences.iter().any(|difference| difference.fate == Fate::Held)
    }

    async fn round(self, Candidate { kind, is_by_label, .. }: &Candidate, live: &Stored<'_>) -> Result<Round, Error> {
        let mut found = Moved::of(live.subject.to_string());
        let nothing_to_do = |found| Ok(Round { operations: Vec::new(), found });
        if let Some(other) = self.other_release(live) {
            found.notes.push(format!("It is in the Helm release {other} now, and stays there."));
            return nothing_to_do(Some(found));
        }
        let membership = self.membership(live).await;
        let released = LastManifest::released(&membership, live, kind);
        let parties = match self.parties(live, released.is_some()) {
            Ok(parties) => parties,
            Err(problem) => return nothing_to_do(Some(found.left(problem))),
        };
        let is_deployed =
            !parties.former.is_empty() || parties.heirs_entry(&live.object).is_some() || released.is_some();
        if *is_by_label && !is_deployed {
            return nothing_to_do(None);
        }
        if self.order.to == helm::MANAGER && membership.joins.is_none() {
            return nothing_to_do(Some(found.left("It is in no Helm release. Name one with --to-release.".into())));
        }

        // Until these are rewritten, no apply passes, not even the dry run that compares.
        let mut ledger = Ledger::new(&live.object.managed_fields());
        let outdated = self.update_versions(live, &mut ledger).await?;
        if !outdated.is_empty() {
            found.notes.push(format!(
                "Its entries in {} go over to {}.",
                summarize(outdated),
                live.subject.api_version()
            ));
            return Ok(Round { operations: operations(live, &[], ledger), found: Some(found) });
        }
        if !is_deployed && membership.joins.is_none() {
            let managers = summarize(live.object.entries().iter().map(|entry| &entry.manager));
            let wanted = if self.order.from.is_empty() { "No deploy tool" } else { "No such manager" };
            let problem = format!("{wanted} has an entry. Name one with --from; it has these: {managers}.");
            return nothing_to_do(Some(found.left(problem)));
        }

        let last = released.or_else(|| parties.last_applied(live, kind));
        let last_text = last.as_ref().map(|manifest| manifest.value.to_string());
        let manifest = last_text.as_deref().map(Object::parse).transpose()?;
        let is_heirs = last.as_ref().is_some_and(|last| last.released_by == Some(&self.order.to));
        // Once the new tool has deployed, the old manifest is out of date.
        let comparison = match &last {
            Some(last) if is_heirs || !parties.has_heir_deployed(&live.object) => {
                self.compare((kind, live), last, &parties).await?
            }
            _ => Comparison::default(),
        };
        if let (Some(release), None) = (&membership.unread, &membership.listed_in) {
            found.notes.push(format!("The Helm release {release} cannot be read, so it was not compared with that."));
        }
        let handover = Handover {
            mover: self,
            live,
            parties: &parties,
            manifest: last.as_ref().zip(manifest.as_ref()),
            comparison: &comparison,
            membership: &membership,
        };
        let (given, mut keys) = (handover.edit(&mut ledger), membership.edits(&live.object));
        match handover.add_to_last_applied(&given) {
            Ok(edit) => keys.extend(edit),
            Err(_) => {
                found
                    .notes
                    .push("It is too large for a client-side apply, so only a server-side one prunes it.".into());
            }
        }
        match &comparison.refusal {
            Some(refusal) if is_heirs => {
                found.problem = Some(format!("A server-side apply of its manifest fails. {refusal}"));
            }
            Some(refusal) => found.notes.push(format!("Not all of it could be compared with its manifest. {refusal}")),
            None => {}
        }
        handover.describe(&mut found, kind, &given);
        Ok(Round { operations: operations(live, &keys, ledger), found: Some(found) })
    }

    /// For an object that the moving release lists, and that has gone to a third one.
    fn other_release(self, live: &Stored<'_>) -> Option<helm::ReleaseName> {
        let (source, present) = (self.source?, helm::ReleaseName::of(&live.object)?);
        let is_expected = present == *source || Some(&present) == self.order.to_release.as_ref();
        if is_expected { None } else { Some(present) }
    }
}

fn operations<'a>(live: &Stored<'a>, keys: &[Edit], ledger: Ledger<'a>) -> Vec<String> {
    let entries =
        ledger.finish(&[]).map(|value| Edit::Set { pointer: Path::of(&["metadata", "managedFields"]), value });
    // Removing the last key of a map would edit the stored entries once more, so ours come last.
    [json_patch(keys, &live.object, &Object::default()), json_patch(&entries, &live.object, &Object::default())]
        .concat()
}

impl Handover<'_, '_> {
    fn describe(&self, found: &mut Moved, kind: &Kind, given: &BTreeSet<Path>) {
        let Self { live, parties, comparison, membership, .. } = self;
        let names = parties.former.iter().map(|entry| entry.manager.name.to_string());
        found.from = names.filter(|name| name != managers::MOVE).collect();
        found.still_listed_by = membership.leaves.iter().map(ToString::to_string).collect();
        for claim in tools::claims_on(&live.object).into_iter().filter(|claim| claim.key.1 != helm::RELEASE_NAME) {
            if live
                .object
                .owners_of(&claim.path())
                .any(|entry| parties.is_former(&entry.manager) && entry.manager.name != parties.heir.name)
            {
                found.still_deployed_by.push(claim.to_string());
            }
        }
        if found.from.contains(helm::FLUX_MANAGER) && parties.heir.name != helm::FLUX_MANAGER {
            found.still_deployed_by.extend(tools::of(helm::FLUX_MANAGER).release_of(&live.object));
        }
        for (path, difference) in &comparison.differences {
            let values = membership.listed_in.as_ref().map(|release| &release.compared.values);
            let in_values = values.and_then(|values| values::place_of(values, path, &json!(difference.manifest)));
            found.differences.push(super::Difference { in_values, ..difference.clone() });
        }
        let worth_keeping =
            comparison.differences.iter().filter(|(_, it)| it.fate != Fate::Held && !it.is_a_controllers);
        found.patch = patch_that_keeps(kind, live, worth_keeping.map(|(path, _)| path));
        found.prunes = self.pruned_next(given).iter().map(Path::to_string).collect();
    }

    /// Only known if the new tool has deployed the object before.
    fn pruned_next(&self, given: &BTreeSet<Path>) -> Vec<Path> {
        let object = &self.live.object;
        let Some(entry) = self.parties.heirs_entry(object) else { return Vec::new() };
        if !self.parties.has_heir_deployed(object)
            || self.manifest.is_some_and(|(last, _)| last.released_by == Some(&entry.manager.name))
        {
            return Vec::new();
        }
        let sent = last_sent(object, &entry.manager);
        let sent = sent.as_deref().and_then(|text| Object::parse(text).ok());
        let is_lacking = |path: &&Path| {
            !entry.set().reaches(path)
                && !sent.as_ref().is_some_and(|sent| is_declared(sent, path))
                && !is_a_tools_key(path)
                && Stray::counts(&self.live.subject.resource, path)
        };
        Path::worth_naming(given.iter().filter(is_lacking))
    }
}

impl Moved {
    fn left(self, problem: String) -> Self {
        Self { status: Status::Left, problem: Some(problem), ..self }
    }

    /// With what the `earlier` rounds have done, of which the object no longer shows anything.
    fn after(mut self, earlier: Option<Self>) -> Self {
        let Some(mut earlier) = earlier else { return self };
        earlier
            .differences
            .retain(|it| it.fate == Fate::Moved && self.differences.iter().all(|own| own.field != it.field));
        earlier.notes.retain(|note| !self.notes.contains(note));
        self.differences.append(&mut earlier.differences);
        self.notes.append(&mut earlier.notes);
        self.from.append(&mut earlier.from);
        self.still_deployed_by.append(&mut earlier.still_deployed_by);
        self.patch = earlier.patch.or(self.patch);
        if self.prunes.is_empty() {
            self.prunes = earlier.prunes;
        }
        if self.status == Status::Unchanged {
            self.status = earlier.status;
        }
        self
    }
}
