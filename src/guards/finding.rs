//! What a guard reports.

use std::fmt;

use crate::{
    policy::Mode,
    review::{Denial, Edit},
};

/// A check's code, as messages, logs and metrics show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Check {
    pub guard: &'static str,
    pub name: &'static str,
}

impl Check {
    pub const HELD: Self = Self::new("replicas", "held");
    pub const KEPT: Self = Self::new("replicas", "kept");
    pub const HANDED_BACK: Self = Self::new("replicas", "handedBack");
    pub const SCALER_RECORDED: Self = Self::new("replicas", "scalerRecorded");
    pub const UNLISTED_MANAGER: Self = Self::new("replicas", "unlistedManager");
    pub const UNCONFIRMED: Self = Self::new("replicas", "unconfirmed");
    pub const UNKNOWN_ANNOTATION: Self = Self::new("replicas", "unknownAnnotation");

    pub const MULTIPLE: Self = Self::new("controllerRefs", "multiple");
    pub const TAKEOVER: Self = Self::new("controllerRefs", "takeover");
    pub const HAND_OVER: Self = Self::new("controllerRefs", "handOver");
    pub const DANGLING_OWNER: Self = Self::new("controllerRefs", "danglingOwner");
    pub const RELEASE: Self = Self::new("controllerRefs", "release");
    pub const BAD_ADOPTION: Self = Self::new("controllerRefs", "badAdoption");
    pub const SCOPE: Self = Self::new("controllerRefs", "scope");
    pub const CYCLE: Self = Self::new("controllerRefs", "cycle");
    pub const SELECTOR_OVERLAP: Self = Self::new("controllerRefs", "selectorOverlap");

    pub const KEY_CHANGED: Self = Self::new("protectedKeys", "changed");
    pub const KEY_CLAIMED: Self = Self::new("protectedKeys", "claimed");
    pub const OWNERSHIP_FORGED: Self = Self::new("protectedKeys", "ownershipForged");

    pub const LEGACY_ENTRY: Self = Self::new("migration", "legacyEntry");

    pub const COUNT_CONFLICT: Self = Self::new("replicas", "conflict");
    pub const COUNT_EXPOSED: Self = Self::new("replicas", "exposed");
    pub const COUNT_RELEASED: Self = Self::new("replicas", "released");
    pub const WRONG_OWNER: Self = Self::new("protectedKeys", "wrongOwner");

    /// What an audit can find.
    pub const OF_STORED: [Self; 8] = [
        Self::COUNT_EXPOSED,
        Self::COUNT_CONFLICT,
        Self::DANGLING_OWNER,
        Self::SCOPE,
        Self::CYCLE,
        Self::SELECTOR_OVERLAP,
        Self::WRONG_OWNER,
        Self::LEGACY_ENTRY,
    ];

    /// What a review can find.
    pub const OF_WRITES: [Self; 20] = [
        Self::HELD,
        Self::KEPT,
        Self::HANDED_BACK,
        Self::SCALER_RECORDED,
        Self::UNLISTED_MANAGER,
        Self::UNCONFIRMED,
        Self::UNKNOWN_ANNOTATION,
        Self::MULTIPLE,
        Self::TAKEOVER,
        Self::HAND_OVER,
        Self::DANGLING_OWNER,
        Self::RELEASE,
        Self::BAD_ADOPTION,
        Self::SCOPE,
        Self::CYCLE,
        Self::SELECTOR_OVERLAP,
        Self::KEY_CHANGED,
        Self::KEY_CLAIMED,
        Self::OWNERSHIP_FORGED,
        Self::LEGACY_ENTRY,
    ];

    pub const fn new(guard: &'static str, name: &'static str) -> Self {
        Self { guard, name }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.guard, self.name)
    }
}

/// What `enforce` does about a finding.
#[derive(Clone, Debug)]
pub enum Remedy {
    Deny(Denial),
    /// `done` tells the client, and is only said if the edits are made.
    Mend {
        edits: Vec<Edit>,
        done: String,
    },
    /// Nothing but tell the client.
    Tell,
}

/// One thing that is wrong with a write.
#[derive(Clone, Debug)]
pub struct Finding {
    pub check: Check,
    /// The mode that the check's section and rule ask for. The policy's own may weaken it.
    pub mode: Mode,
    /// What happened and who owns the thing, in whole sentences.
    pub problem: String,
    /// What to do next.
    pub advice: String,
    pub remedy: Remedy,
}

impl Finding {
    pub fn edits(&self) -> &[Edit] {
        match &self.remedy {
            Remedy::Mend { edits, .. } => edits,
            _ => &[],
        }
    }
}
