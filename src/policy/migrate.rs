//! A `migrate` rule, compiled.

use super::{Mode, format};
use crate::{
    change::{Direction, Shift, Write},
    fields::{Manager, Step},
    glob::{Pattern, Patterns},
    kubernetes::Resource,
    object::Object,
};

#[derive(Debug)]
pub struct MigrateRule {
    pub name: String,
    pub mode: Mode,
    pub resources: Vec<Resource>,
    pub from: Patterns,
    pub to: Pattern,
    abandoned: Patterns,
}

impl MigrateRule {
    pub(super) fn compile(rule: format::MigrateRule, top_mode: Mode) -> Option<Self> {
        let format::MigrateRule { name, mode, resources, from, to, abandoned } = rule;
        Some(Self { name, mode: mode.min(top_mode), resources, from, to, abandoned })
            .filter(|rule| rule.mode != Mode::Off)
    }

    /// Whether this is an old entry, which gives keys up.
    pub fn is_legacy(&self, manager: &Manager<'_>) -> bool {
        !manager.is_apply() && self.from.matches(&manager.name)
    }

    pub fn is_applier(&self, manager: &Manager<'_>) -> bool {
        manager.applies_object() && self.to.matches(&manager.name)
    }

    /// Whether the key that `steps` end in is handed over although the applier does not declare it.
    pub fn abandons(&self, steps: &[Step]) -> bool {
        steps.last().and_then(Step::name).is_some_and(|key| self.abandoned.matches(key))
    }

    /// Whether this rule would make the same `shift`, so that `repair` may.
    pub fn explains(&self, write: &Write<'_>, Shift { manager, path, direction }: &Shift<'_, '_>) -> bool {
        let applier_owns = |object: &Object<'_>| object.owners_of(path).any(|entry| self.is_applier(&entry.manager));
        let legacy_owns = |object: &Object<'_>| object.owners_of(path).any(|entry| self.is_legacy(&entry.manager));
        let is_abandoned = self.abandons(path.steps());
        match direction {
            Direction::Loss => {
                self.is_legacy(manager) && applier_owns(&write.new) && (is_abandoned || applier_owns(&write.old))
            }
            Direction::Gain => {
                self.is_applier(manager) && is_abandoned && legacy_owns(&write.old) && !legacy_owns(&write.new)
            }
        }
    }
}
