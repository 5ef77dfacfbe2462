//! The `controllerRefs` section, compiled.

use std::sync::LazyLock;

use super::{
    Mode, OnDanglingOwner,
    format::{self, Transfer},
};
use crate::{change::User, kubernetes::Resource, object::OwnerRef};

#[derive(Debug)]
pub struct References {
    /// The resources whose references are judged. Empty if the section is off.
    pub resources: Vec<Resource>,
    pub modes: ReferenceModes,
    pub on_dangling_owner: OnDanglingOwner,
    transfers: Vec<Transfer>,
}

#[derive(Debug)]
pub struct ReferenceModes {
    pub multiple: Mode,
    pub takeover: Mode,
    pub hand_over: Mode,
    pub dangling_owner: Mode,
    pub release: Mode,
    pub bad_adoption: Mode,
    pub scope: Mode,
    pub cycle: Mode,
    pub selector_overlap: Mode,
}

impl References {
    pub(super) fn compile(section: format::ControllerRefs, top_mode: Mode) -> Self {
        let (strictest, checks) = (section.mode.min(top_mode), section.checks);
        let resolve = |mode: Mode| mode.min(strictest);
        let modes = ReferenceModes {
            multiple: resolve(checks.multiple),
            takeover: resolve(checks.takeover),
            // These writes were once takeovers, so a policy that lowered that check meant them too.
            hand_over: resolve(checks.hand_over.unwrap_or(checks.takeover.min(Mode::Warn))),
            dangling_owner: resolve(checks.dangling_owner),
            release: resolve(checks.release),
            bad_adoption: resolve(checks.bad_adoption),
            scope: resolve(checks.scope),
            cycle: resolve(checks.cycle),
            selector_overlap: resolve(checks.selector_overlap),
        };
        let resources = if strictest == Mode::Off { Vec::new() } else { section.resources };
        Self { resources, modes, on_dangling_owner: section.on_dangling_owner, transfers: section.transfers }
    }

    /// Whether a transfer lets `user` move an object between these controllers. Without `to`, whether
    /// letting go of it is the first half of one.
    pub fn allows_transfer(
        &self,
        resource: &Resource,
        from: &OwnerRef,
        to: Option<&OwnerRef>,
        user: &User<'_>,
    ) -> bool {
        BUILT_IN_TRANSFERS.iter().chain(&self.transfers).any(|transfer| {
            transfer.resources.contains(resource)
                && transfer.from.matches(&from.qualified_kind())
                && to.is_none_or(|to| transfer.to.matches(&to.qualified_kind()))
                && transfer.by.as_ref().is_none_or(|by| by.iter().any(|who| who.includes(user)))
        })
    }
}

/// A test proves that this file parses.
pub(super) static BUILT_IN_TRANSFERS: LazyLock<Vec<Transfer>> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("transfers.yaml")).unwrap_or_default());
