//! The remedies for what is in the way of one deploy.

use std::collections::{BTreeMap, HashMap};

use super::{Advisor, Loss, Remedy, Way, hand_back::Taken, remedy::in_words};
use crate::{
    change::Located,
    facts::Metadata,
    fields::{Entry, Manager, Owner, Path},
    guards::{StoredCase, replicas::Count},
    object::Object,
    redact::Shown,
    text::summarize,
    tools,
};

#[derive(Clone, Copy)]
pub struct Deploy<'d> {
    pub manager: &'d str,
    pub manifest: &'d Object<'d>,
    /// False if it updates the object, and so has no entry that a field could be handed to.
    pub applies: bool,
}

/// A conflict or a leftover.
#[derive(Clone)]
pub struct Obstacle {
    pub path: Path,
    pub owners: Vec<Owner>,
    /// The manifest's value, for a conflict.
    pub wanted: Option<Shown>,
    /// Whether that is empty, as in a chart that leaves a CA for a job to fill in.
    pub is_a_placeholder: bool,
    /// Whether the API server refuses to have it taken out.
    pub is_lasting: bool,
}

impl Deploy<'_> {
    pub fn declares(self, path: &Path) -> bool {
        Located::value_at(self.manifest, path).is_some() || self.manifest.has_string_data_for(path)
    }
}

impl Advisor<'_, '_> {
    /// Those that keep the live values come first.
    pub fn for_obstacles(self, deploy: Deploy<'_>, obstacles: &[Obstacle]) -> Vec<Remedy> {
        let StoredCase { policy, stored, .. } = self.case;
        let entries = stored.object.entries();
        let is_stray =
            |entry: &Entry<'_>| policy.stray_on(stored, entry, deploy.manager, |it| deploy.declares(it)).is_some();
        let known: Vec<(Owner, bool)> =
            entries.iter().map(|entry| (Owner::of(&entry.manager), is_stray(entry))).collect();
        // Obstacles with the same owners have the same remedies.
        let mut groups: BTreeMap<(Vec<usize>, bool), Vec<&Obstacle>> = BTreeMap::new();
        let mut remedies = Vec::new();
        for obstacle in obstacles {
            let owners: Vec<usize> =
                (0..known.len()).filter(|&at| obstacle.owners.iter().any(|it| it.is(&known[at].0))).collect();
            if Some(&obstacle.path) == self.count_path() {
                remedies.extend(self.for_count(deploy, obstacle, owners.iter().all(|&at| known[at].1)));
                continue;
            }
            groups.entry((owners, obstacle.is_a_placeholder)).or_default().push(obstacle);
        }
        for ((owners, is_a_placeholder), obstacles) in groups {
            let setter = owners.iter().find(|&&at| !known[at].1).map(|&at| &*entries[at].manager.name);
            let owners: Vec<&Manager<'_>> = owners.iter().map(|&at| &entries[at].manager).collect();
            if setter.is_some() || is_a_placeholder {
                remedies.extend(self.for_a_setter(deploy, &owners, setter, &obstacles));
            } else {
                remedies.extend(self.for_strays(deploy, &owners, &obstacles));
            }
        }
        remedies.sort_by_key(|remedy| !remedy.loses.is_empty());
        remedies
    }

    fn count_path(&self) -> Option<&Path> {
        let subject = &self.case.stored.subject;
        self.case.facts.catalog.get(&subject.resource)?.count_path(&subject.version)
    }

    pub(super) fn declare(self, fields: &[Path]) -> Remedy {
        let values: Vec<Loss> = fields.iter().map(|path| self.loss(path)).collect();
        Remedy::new(Way::Declare, format!("To keep {}, put that into the manifest.", in_words(&values))).of(fields)
    }

    /// A controller would set its value again after each deploy, so the two need a lasting peace.
    fn for_a_setter(
        self,
        deploy: Deploy<'_>,
        owners: &[&Manager<'_>],
        setter: Option<&str>,
        obstacles: &[&Obstacle],
    ) -> Vec<Remedy> {
        let fields: Vec<Path> = obstacles.iter().map(|it| it.path.clone()).collect();
        let text = format!("To keep what {} sets, drop {} from the manifest.", summarize(owners), summarize(&fields));
        let drop = Remedy::new(Way::Drop, text).of(&fields);
        match setter
            .map(|setter| self.hand_back(Taken { applier: deploy.manager, setter: Some(setter), fields: &fields }))
        {
            Some(Ok(hand_back)) => vec![hand_back, drop],
            Some(Err(cause)) => vec![Remedy { text: format!("{} {cause}", drop.text).trim_end().into(), ..drop }],
            None => vec![drop],
        }
    }

    pub(super) fn for_strays(
        self,
        deploy: Deploy<'_>,
        owners: &[&Manager<'_>],
        obstacles: &[&Obstacle],
    ) -> Vec<Remedy> {
        let paths = |is_meant: fn(&Obstacle) -> bool| -> Vec<Path> {
            obstacles.iter().filter(|it| is_meant(it)).map(|it| it.path.clone()).collect()
        };
        let (mut declare, removable) = (self.declare(&paths(|_| true)), paths(|it| !it.is_lasting));
        let handed = if removable.is_empty() {
            Err("the API server refuses to have it removed".into())
        } else if deploy.applies {
            self.hand_over(owners, deploy.manager, &removable)
        } else {
            Err(format!("{} does not apply server-side", deploy.manager))
        };
        let handed = match handed {
            Ok(handed) => handed,
            Err(cause) => {
                declare.text = format!("{} It cannot be handed to {}, because {cause}.", declare.text, deploy.manager);
                return vec![declare];
            }
        };
        let wanted: HashMap<&Path, &Option<Shown>> = obstacles.iter().map(|it| (&it.path, &it.wanted)).collect();
        let loss = |path: &Path| Loss {
            becomes: wanted.get(path).map(|it| (*it).clone().unwrap_or(Shown::Absent)),
            ..self.loss(path)
        };
        let loses: Vec<Loss> = handed.fields.iter().chain(&handed.others).map(loss).collect();
        let is_pruned = |loss: &Loss| loss.becomes == Some(Shown::Absent);
        let verb = match (loses.iter().any(is_pruned), loses.iter().all(is_pruned)) {
            (_, true) => "prune",
            (false, _) if handed.others.is_empty() => "overwrite",
            _ => "overwrite or prune",
        };
        let purpose = format!("{} the apply {verb} {}", to_let(owners), in_words(&loses));
        vec![declare, Remedy::run(&purpose, handed.command).of(&handed.fields).losing(loses)]
    }

    /// `is_strays` if it would be a leftover once the manifest has dropped it.
    fn for_count(self, deploy: Deploy<'_>, obstacle: &Obstacle, is_strays: bool) -> Vec<Remedy> {
        let fields = std::slice::from_ref(&obstacle.path);
        let drop = |text: String| Remedy::new(Way::Drop, text).of(fields);
        if obstacle.wanted.is_none() {
            return vec![self.declare(fields)];
        }
        let Some(hold) = Count::of(self.case).and_then(|count| count.hold) else {
            let text = format!("To go on scaling it by hand, drop {} from the manifest.", obstacle.path);
            return if is_strays { vec![self.declare(fields)] } else { vec![self.declare(fields), drop(text)] };
        };
        let text = format!("It {hold}. To keep the live count, drop {} from the manifest.", obstacle.path);
        match self.hand_back(Taken { applier: deploy.manager, setter: None, fields }) {
            Ok(hand_back) => vec![hand_back, drop(text)],
            Err(cause) => vec![drop(format!("{text} {cause}").trim_end().into())],
        }
    }

    /// Why a count conflicts, if nothing holds it. Only then is it known that no autoscaler has set it.
    pub fn cause_of(self, obstacle: &Obstacle) -> Option<String> {
        if Some(&obstacle.path) != self.count_path()
            || obstacle.wanted.is_none()
            || Count::of(self.case)?.hold.is_some()
        {
            return None;
        }
        let owners = summarize(obstacle.owners.iter().map(|owner| &owner.manager));
        Some(format!(
            "It was scaled by hand to {}, with {owners}, and no autoscaler holds its count.",
            self.live(&obstacle.path)
        ))
    }

    /// For a count that falls to its default, because the manifest no longer declares it.
    pub fn for_reset(self, deploy: Deploy<'_>, count: &Path) -> Vec<Remedy> {
        let StoredCase { policy, stored, installation, .. } = self.case;
        let (fields, mut remedies) = (std::slice::from_ref(count), Vec::new());
        let running = installation.running_policy.as_ref().unwrap_or(policy);
        if installation.why_it_cannot_hold(policy, stored, "", []).is_none()
            && installation.why_counts_are_unguarded(policy, &stored.subject).is_none()
            && running.replicas.is_applier(deploy.manager)
        {
            let command = self.kubectl("annotate", &format!("{}=hold --overwrite", Metadata::REPLICAS_ANNOTATION));
            remedies
                .push(Remedy::run("To have fieldwarden keep the live count through every deploy", command).of(fields));
        }
        remedies.push(self.declare(fields));
        remedies
    }

    /// `taken` is what a forced apply changes of the conflicting `fields`.
    pub fn force(fields: Vec<String>, taken: Vec<Loss>) -> Remedy {
        let text = if taken.is_empty() {
            "Forcing the apply changes none of these values.".into()
        } else {
            format!("To overwrite {}, force the apply.", in_words(&taken))
        };
        Remedy { fields, ..Remedy::new(Way::Force, text).losing(taken) }
    }
}

/// The start of a sentence. A tool that still deploys the object would only take its fields again.
pub(super) fn to_let(owners: &[&Manager<'_>]) -> String {
    match owners.iter().find(|owner| owner.is_apply()) {
        Some(tool) => format!("If {} no longer deploys this object, then to let", tool.name),
        None => "To let".into(),
    }
}
