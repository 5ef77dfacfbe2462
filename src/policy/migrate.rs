//! A `migrate` rule, compiled.

use super::{Mode, ProtectRule, Selector, format};
use crate::{
    change::{Direction, Shift, Write},
    fields::{Manager, PathPattern, Step, marks},
    glob::{Pattern, Patterns},
    kubernetes::{KeyKind, Resource},
    object::Object,
};

#[derive(Clone, Debug)]
pub struct MigrateRule {
    pub name: String,
    pub mode: Mode,
    pub resources: Vec<Resource>,
    pub from: Patterns,
    pub to: Pattern,
    pub fields: Vec<PathPattern>,
    /// Whether an `Apply` entry of `from` gives its fields up too, which no rule of a policy lets it.
    pub takes_applied: bool,
    abandoned: Patterns,
    selector: Option<Selector>,
}

impl MigrateRule {
    /// The name of the rule that `repair --from` makes for itself.
    pub const ONE_OFF: &str = "one-off";

    pub(super) fn compile(rule: format::MigrateRule, top_mode: Mode) -> Option<Self> {
        let format::MigrateRule { name, mode, resources, from, to, abandoned, fields, selector } = rule;
        Some(Self {
            name,
            mode: mode.min(top_mode),
            resources,
            from,
            to,
            fields,
            takes_applied: false,
            abandoned,
            selector,
        })
        .filter(|rule| rule.mode != Mode::Off)
    }

    /// For one run of `repair`.
    pub fn one_off(resources: Vec<Resource>, from: Patterns, to: Pattern, fields: Vec<PathPattern>) -> Self {
        Self {
            name: Self::ONE_OFF.into(),
            mode: Mode::Enforce,
            resources,
            from,
            to,
            fields,
            takes_applied: false,
            abandoned: Patterns::default(),
            selector: None,
        }
    }

    pub fn is_as_strict_as(&self, other: &ProtectRule) -> bool {
        self.mode >= other.mode
    }

    pub fn selects(&self, objects: &[&Object<'_>]) -> bool {
        self.selector.as_ref().is_none_or(|selector| selector.matches_one_of(objects))
    }

    /// Whether this is an old entry, which gives keys up.
    pub fn is_legacy(&self, manager: &Manager<'_>) -> bool {
        self.from.matches(&manager.name) && (!manager.is_apply() || (self.takes_applied && !self.is_applier(manager)))
    }

    pub fn is_applier(&self, manager: &Manager<'_>) -> bool {
        manager.applies_object() && self.to.matches(&manager.name)
    }

    /// Whether the key that `steps` end in is handed over although the applier does not declare it.
    pub fn abandons(&self, steps: &[Step]) -> bool {
        steps.last().and_then(Step::name).is_some_and(|key| self.abandoned.matches(key))
    }

    /// Whether this rule would make the same `shift`, so that `repair` may.
    /// `fields` hand a protected field only to an applier that `may_own` it.
    pub fn explains(&self, write: &Write<'_>, shift: &Shift<'_, '_>, may_own: impl Fn(&str) -> bool) -> bool {
        let Shift { manager, path, direction } = shift;
        let applier_owns = |object: &Object<'_>| object.owners_of(path).any(|entry| self.is_applier(&entry.manager));
        let is_parked = || {
            let mut appliers = write.new.entries().iter().filter(|entry| self.is_applier(&entry.manager));
            write.new.owners_of(&marks::under(marks::PARKED, path)).any(|entry| entry.manager.is(manager))
                && self.fields.iter().any(|pattern| pattern.selects(path))
                && appliers.any(|entry| may_own(&entry.manager.name))
        };
        let legacy_owns = |object: &Object<'_>| object.owners_of(path).any(|entry| self.is_legacy(&entry.manager));
        let is_key = KeyKind::of(path).is_some();
        let goes_by_path = || {
            let mut heirs = write.new.owners_of(path).filter(|entry| self.is_applier(&entry.manager));
            self.fields.iter().any(|pattern| pattern.selects(path)) && heirs.all(|entry| may_own(&entry.manager.name))
        };
        let is_abandoned = || (is_key && self.abandons(path.steps())) || goes_by_path();
        let is_match = match direction {
            Direction::Loss if is_parked() => self.is_legacy(manager),
            Direction::Loss => {
                self.is_legacy(manager)
                    && applier_owns(&write.new)
                    && (is_abandoned() || (is_key && applier_owns(&write.old)))
            }
            Direction::Gain => {
                self.is_applier(manager) && is_abandoned() && legacy_owns(&write.old) && !legacy_owns(&write.new)
            }
        };
        is_match && self.selects(&write.objects())
    }
}
