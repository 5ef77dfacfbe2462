//! What to do about a conflict, a leftover, a refusal, a finding or a fight.
//!
//! Whatever a command prints, someone will paste. So every command that is advised is made here. A `repair` that moves a field
//! is first run on the object in memory, and a patch is proved by a dry run. A remedy that keeps the live value comes first, and any other says what it loses.

mod deploy;
mod fights;
mod findings;
mod hand_back;
mod hand_over;
mod patch;
mod refusals;
pub mod releases;
mod remedy;

pub use deploy::{Deploy, Obstacle};
pub use findings::StoredFinding;
pub use patch::patch_that_keeps;
pub use refusals::{Proof, Refusal};
pub use remedy::{Loss, Remedy, Way};

use crate::{change::Located, fields::Path, guards::StoredCase, redact::Shown, text::shell_word};

/// The flags of this run that an advised command needs too, each after a space. Without them it could act on another cluster.
#[derive(Default)]
pub struct Flags {
    /// Those that kubectl takes as well.
    pub cluster: String,
    pub policy_file: String,
}

/// A flag with its value, after a space.
pub fn flag(name: &str, value: &str) -> String {
    format!(" --{name}{}{}", if value.starts_with('-') { "=" } else { " " }, shell_word(value))
}

/// Advises on one object.
#[derive(Clone, Copy)]
pub struct Advisor<'c, 'a> {
    pub case: StoredCase<'c, 'a>,
    pub flags: &'c Flags,
}

impl Advisor<'_, '_> {
    /// The object as a command names it, with its version unless that is the one which `repair` reads anyway.
    fn object(self) -> String {
        let subject = &self.case.stored.subject;
        let usual = self.case.facts.catalog.get(&subject.resource).map(|kind| kind.version.as_str());
        if usual == Some(&subject.version) { subject.as_arguments() } else { subject.as_arguments_with_version() }
    }

    fn repair(self, arguments: &str) -> String {
        format!("fieldwarden repair {}{arguments}{}{}", self.object(), self.flags.cluster, self.flags.policy_file)
    }

    fn kubectl(self, verb: &str, arguments: &str) -> String {
        format!("kubectl {verb} {} {arguments}{}", self.object(), self.flags.cluster)
    }

    fn live(self, path: &Path) -> Shown {
        let stored = self.case.stored;
        let place = stored.subject.place_of_value(path);
        Shown::of(&stored.subject.resource, &place, Located::value_at(&stored.object, &place))
    }

    /// Of a field that the next deploy overwrites or prunes.
    fn loss(self, path: &Path) -> Loss {
        Loss { field: path.to_string(), live: self.live(path), becomes: None }
    }
}
