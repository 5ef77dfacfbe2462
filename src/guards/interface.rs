//! What a guard has to provide, and what it is given.

use strum::VariantArray;

use super::{Finding, Hook, Interest, Route};
use crate::{
    change::Write,
    facts::{Facts, Installation},
    kubernetes::{Catalog, Resource},
    object::Stored,
    policy::Policy,
};

/// One kind of ownership trouble. For `migration`, the smallest:
///
/// ```text
/// wants      writes by a rule's `to`, to an object that has an entry of its `from`
/// judge      such a write, which gives the finding migration/legacyEntry
/// audits     the rules' resources
/// inspect    a stored object, which gives the same finding for `repair`
/// ```
///
/// Nothing here has a default, so that a guard which forgets a piece does not compile.
pub trait Guard {
    /// The first half of its codes: `replicas` in `replicas/held`.
    const NAME: &'static str;
    /// The webhook entries through which it gets writes.
    const HOOKS: &'static [&'static Hook];
    type Check: Code;

    /// The writes that it wants to see at one of its `HOOKS`.
    fn wants(hook: &Hook, policy: &Policy, catalog: &Catalog) -> Interest;

    fn judge(case: Case<'_, '_>) -> Vec<Finding>;

    /// The resources whose stored objects it wants to inspect.
    fn audits(policy: &Policy, catalog: &Catalog, inspection: Inspection) -> Vec<(Resource, Depth)>;

    fn inspect(case: StoredCase<'_, '_>) -> Vec<Finding>;
}

/// One guard's checks, as an enum. A variant's name in camel case is the second half of its code.
pub trait Code: Copy + VariantArray + Into<&'static str> {
    fn about(self) -> About;
}

pub struct About {
    pub found_in: FoundIn,
    /// What to post when a write is patched. Routine bookkeeping gets no Event.
    pub event: Option<Event>,
}

impl About {
    pub const WRITES: Self = Self { found_in: FoundIn::Writes, event: None };
    pub const AUDITS: Self = Self { found_in: FoundIn::Audits, event: None };
    pub const BOTH: Self = Self { found_in: FoundIn::Both, event: None };
}

/// Which metrics have a series for a check.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FoundIn {
    Writes,
    Audits,
    Both,
    /// Only a command finds it.
    Neither,
}

/// The type and the reason of a Kubernetes Event.
#[derive(Clone, Copy)]
pub enum Event {
    Normal(&'static str),
    Warning(&'static str),
}

/// A write, and everything that a guard may look at to judge it.
#[derive(Clone, Copy)]
pub struct Case<'c, 'a> {
    pub policy: &'c Policy,
    pub write: &'c Write<'a>,
    pub facts: &'c Facts<'c>,
    pub route: Route,
}

/// A stored object, and everything that a guard may look at to inspect it.
#[derive(Clone, Copy)]
pub struct StoredCase<'c, 'a> {
    pub policy: &'c Policy,
    pub stored: &'c Stored<'a>,
    pub facts: &'c Facts<'c>,
    pub installation: &'c Installation,
    pub inspection: Inspection,
}

/// What to look for in a stored object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inspection {
    Everything,
    /// Only faults in managedFields, which need no lookup.
    Ownership,
    /// Only what was handed back and is no longer held, for a namespace that is not guarded.
    Exposure,
    /// What was handed back, so that `repair --release` can return it.
    Release,
}

impl Inspection {
    pub fn looks_for_faults(self) -> bool {
        matches!(self, Self::Everything | Self::Ownership)
    }
}

/// How much of an object to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Metadata,
    Whole,
}

/// A [`Guard`] as a value, so that the guards fit into one list.
pub(super) struct Listed {
    pub hooks: &'static [&'static Hook],
    pub wants: fn(&Hook, &Policy, &Catalog) -> Interest,
    pub judge: fn(Case<'_, '_>) -> Vec<Finding>,
    pub audits: fn(&Policy, &Catalog, Inspection) -> Vec<(Resource, Depth)>,
    pub inspect: fn(StoredCase<'_, '_>) -> Vec<Finding>,
}

impl Listed {
    pub const fn of<G: Guard>() -> Self {
        Self { hooks: G::HOOKS, wants: G::wants, judge: G::judge, audits: G::audits, inspect: G::inspect }
    }
}

/// Makes `ALL`, the guards in the order in which they run, and `Check`, an enum of all their checks.
macro_rules! guards {
    ($($folder:ident::$guard:ident,)*) => {
        const ALL: &[Listed] = &[$(Listed::of::<$folder::$guard>()),*];

        /// Each guard's table of cases.
        #[cfg(test)]
        mod tables {
            $(#[test]
            fn $folder() {
                super::cases::run(include_str!(concat!(stringify!($folder), "/cases.yaml")));
            })*
        }

        /// A check of any guard. It prints as its code, such as `replicas/held`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Check {
            $($guard(<$folder::$guard as Guard>::Check),)*
        }

        impl Check {
            pub fn all() -> impl Iterator<Item = Self> {
                std::iter::empty()$(.chain(
                    <<$folder::$guard as Guard>::Check as strum::VariantArray>::VARIANTS.iter().copied().map(Self::$guard)
                ))*
            }

            pub fn guard(self) -> &'static str {
                match self { $(Self::$guard(_) => <$folder::$guard as Guard>::NAME,)* }
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$guard(check) => check.into(),)* }
            }

            pub fn about(self) -> About {
                match self { $(Self::$guard(check) => check.about(),)* }
            }
        }

        impl std::fmt::Display for Check {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}/{}", self.guard(), self.name())
            }
        }
    };
}
pub(super) use guards;
