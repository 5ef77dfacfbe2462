//! The policy: its format, its validation and its compiled matchers.

mod appliers;
mod format;
mod identity;
mod pattern;
mod problem;
mod resources;
mod server_set;
mod sites;
mod source;
mod validate;

use std::{collections::BTreeMap, sync::LazyLock};

pub use appliers::is_known_to_force;
pub use format::{Document, HandBackWhen, MigrateRule, Mode, OnDanglingOwner, OnViolation, ProtectRule, Transfer};
pub use identity::{Identities, Writer};
pub use pattern::{Pattern, Patterns};
pub use problem::Problem;
pub use server_set::SERVER_SET;
pub use sites::{KeyKind, Place, Site};
pub use source::{CONFIG_MAP_KEY, decode_text};

use crate::kinds::Resource;

/// A valid policy, ready to be matched against writes.
#[derive(Debug)]
pub struct Policy {
    pub document: Document,
    /// What is legal but probably not meant.
    pub warnings: Vec<Problem>,
    /// What may be a mistake or may be right, which only a cluster can tell.
    pub notes: Vec<Problem>,
    sites: BTreeMap<Resource, Vec<Site>>,
}

impl Policy {
    /// Reads a policy, bare or inside its ConfigMap.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        Self::read(text).map_err(|problem| source::with_invisible_cause(text, problem))
    }

    fn read(text: &str) -> Result<Self, Problem> {
        let source = source::Source::find(text)?;
        let document = source.document()?;
        validate::errors(&document).map_err(|flaw| source.locate(flaw))?;
        let warnings = source.locate_all(validate::warnings(&document));
        let notes = source.locate_all(validate::notes(&document));
        Ok(Self { warnings, notes, ..Self::compile(document) })
    }

    fn compile(document: Document) -> Self {
        Self { sites: sites::compile(&document), document, warnings: Vec::new(), notes: Vec::new() }
    }

    /// The mode that applies where a section, check or rule asks for `mode`.
    pub fn effective(&self, mode: Mode) -> Mode {
        self.document.mode.min(mode)
    }

    pub fn exempts(&self, namespace: &str, writer: &impl Writer) -> bool {
        let identities = &self.document.exempt.identities;
        self.exempts_namespace(namespace)
            || (!writer.username().is_empty() && identities.iter().any(|identities| identities.includes(writer)))
    }

    pub fn exempts_namespace(&self, namespace: &str) -> bool {
        !namespace.is_empty() && self.document.exempt.namespaces.matches(namespace)
    }

    pub fn replicas_mode(&self) -> Mode {
        self.effective(self.document.replicas.mode)
    }

    /// How this policy stops holding counts that the `previous` one may have handed back.
    pub fn exposes_counts_of(&self, previous: &Self) -> Option<String> {
        if previous.replicas_mode() != Mode::Enforce {
            return None;
        }
        if self.replicas_mode() != Mode::Enforce {
            return Some("the replicas mode is no longer enforce".into());
        }
        let (now, before) = (&self.document, &previous.document);
        let mut handed_back = before.replicas.hand_back_lists().into_iter().flat_map(|[list, _]| list.iter());
        let is_dropped = |name: &&Pattern| {
            before.replicas.hands_back_to(name.as_str()) && !now.replicas.all_appliers().any(|kept| kept.covers(name))
        };
        if let Some(name) = handed_back.find(is_dropped) {
            return Some(format!("{name} is no longer an applier"));
        }
        let was_exempt = |added: &&Pattern| before.exempt.namespaces.iter().any(|old| old.covers(added));
        let added = now.exempt.namespaces.iter().find(|pattern| !was_exempt(pattern))?;
        Some(format!("the namespace {added} is now exempt"))
    }

    /// Where objects of `resource` can hold a protected key.
    pub fn sites(&self, resource: &Resource) -> &[Site] {
        self.sites.get(resource).map_or(&[], Vec::as_slice)
    }

    pub fn all_sites(&self) -> &BTreeMap<Resource, Vec<Site>> {
        &self.sites
    }

    /// The hand-overs that are meant: the built-in ones and the policy's.
    pub fn transfers(&self) -> impl Iterator<Item = &Transfer> {
        // A test proves that this file parses.
        static BUILT_IN: LazyLock<Vec<Transfer>> =
            LazyLock::new(|| serde_saphyr::from_str(include_str!("transfers.yaml")).unwrap_or_default());
        BUILT_IN.iter().chain(&self.document.controller_refs.transfers)
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::compile(Document::default())
    }
}

#[cfg(test)]
mod tests;
