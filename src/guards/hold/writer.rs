//! What the writer is to a rule.

use std::sync::LazyLock;

use crate::{
    change::Write,
    fields::{Entry, Manager},
    glob::Patterns,
    kubernetes::managers,
    policy::{HoldRule, Policy},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Setter,
    /// Neither, although managedFields will make it look so: it has a setter's name without its
    /// identity, or a `migrate` rule gives what it sets to a deployer.
    Lookalike,
    Deployer,
    Other,
}

pub(super) struct Writer<'c> {
    write: &'c Write<'c>,
    pub name: Option<&'c str>,
    /// Its entry after the write, if this is a server-side apply.
    pub applied: Option<&'c Entry<'c>>,
    is_migrated: bool,
}

impl<'c> Writer<'c> {
    pub fn new(policy: &Policy, write: &'c Write<'c>, name: Option<&'c str>) -> Self {
        let mut migrations = policy.migrations_of(&write.subject.resource).filter(|rule| !rule.fields.is_empty());
        let is_migrated =
            migrations.any(|rule| name.is_some_and(|name| rule.from.matches(name)) && rule.selects(&write.objects()));
        Self { write, name, applied: write.applied_entry(), is_migrated }
    }

    pub fn role(&self, rule: &HoldRule) -> Role {
        match self.name {
            name if rule.is_setter(name, &self.write.user) => Role::Setter,
            Some(name) if rule.lists_setter(name) => Role::Lookalike,
            Some(managers::KUBECTL) if self.applied.is_none() => Role::Other,
            Some(name) if rule.is_deployer(name) => Role::Deployer,
            Some(_) if self.is_migrated => Role::Lookalike,
            None if self.may_be_an_operator(rule) => Role::Deployer,
            _ => Role::Other,
        }
    }

    /// An update that names no manager and only removes fields leaves no trace of its writer. Deploy
    /// tools do name themselves, so this can only be some other deployer that updates the object.
    fn may_be_an_operator(&self, rule: &HoldRule) -> bool {
        static TOOLS: LazyLock<Patterns> = LazyLock::new(|| Patterns::of(managers::deploy_tools()));
        self.write.old.entries().iter().any(|Entry { manager, .. }| {
            !manager.is_apply()
                && manager.subresource.is_empty()
                && rule.is_deployer(&manager.name)
                && !TOOLS.matches(&manager.name)
        })
    }

    /// Its entry's identity.
    pub fn manager(&self) -> Manager<'c> {
        Manager {
            name: self.name.map_or_else(|| self.write.user.manager_name().into(), Into::into),
            operation: if self.applied.is_some() { "Apply" } else { "Update" }.into(),
            ..Manager::default()
        }
    }
}

/// The managers that own anything before or after the write, and the one that it names.
pub(super) fn names_in<'w>(write: &'w Write<'_>) -> Vec<&'w str> {
    let entries = write.new.entries().iter().chain(write.old.entries());
    let mut names: Vec<&str> =
        entries.map(|entry| &*entry.manager.name).chain(write.field_manager.as_deref()).collect();
    names.sort_unstable();
    names.dedup();
    names
}
