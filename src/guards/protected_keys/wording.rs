//! What this guard can find, and how each is put into words.

use std::fmt;

use super::{Check, tally::Response};
use crate::{
    change::Verb,
    fields::{Path, Step},
    guards::{self, Violation, Words},
    kubernetes::{KeyKind, KeyPlace},
    object::Subject,
    policy::ProtectRule,
    text::summarize,
};

pub(super) enum Problem<'p> {
    Write {
        rule: &'p ProtectRule,
        response: Response,
        username: &'p str,
        manager: Option<&'p str>,
        changes: &'p [KeyChange],
    },
    WrongOwner {
        rule: &'p ProtectRule,
        manager: &'p str,
        kind: KeyKind,
        key: &'p str,
    },
}

/// What a write does to one key.
pub(super) struct KeyChange {
    pub path: Path,
    kind: KeyKind,
    is_own: bool,
    act: Act,
}

pub(super) enum Act {
    Value(Verb),
    Claim,
    GiveTo(String),
    TakeFrom(String),
}

impl KeyChange {
    pub fn new(place: &KeyPlace, path: &Path, act: Act) -> Self {
        Self { path: path.clone(), kind: place.kind, is_own: place.is_own, act }
    }
}

impl Violation for Problem<'_> {
    fn check(&self) -> guards::Check {
        guards::Check::ProtectedKeys(match self {
            Self::Write { response: Response::Deny | Response::Restore | Response::Tolerate, .. } => Check::Changed,
            Self::Write { response: Response::DropClaim, .. } => Check::Claimed,
            Self::Write { response: Response::RestoreOwner, .. } => Check::OwnershipForged,
            Self::WrongOwner { .. } => Check::WrongOwner,
        })
    }

    fn words(&self, subject: &Subject<'_>) -> Words {
        match self {
            Self::Write { rule, response, username, manager, changes } => {
                let manager = manager.map(|manager| format!(" (manager {manager:?})")).unwrap_or_default();
                let problem =
                    format!("{username}{manager} {} on {subject}, against rule {:?}.", summarize(*changes), rule.name);
                Words::new(problem, format!("Leave that to {}.", rule.owners_text())).mended(match response {
                    Response::Restore => "That is undone, and the rest is stored.",
                    Response::DropClaim => "The claim is dropped.",
                    Response::RestoreOwner => "The owner is put back.",
                    Response::Deny | Response::Tolerate => "",
                })
            }
            Self::WrongOwner { rule, manager, kind, key } => Words::new(
                format!(
                    "Manager {manager:?} owns the {} {key:?} of {subject}, against rule {:?}.",
                    kind.noun(),
                    rule.name
                ),
                "Check its value, and run fieldwarden repair.",
            )
            .mended("The claim is dropped; the value stays."),
        }
    }
}

/// Such as `adds the label "tier" in spec.template.metadata`.
impl fmt::Display for KeyChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = format!("the {} {:?}", self.kind.noun(), self.kind.key_in(&self.path));
        match &self.act {
            Act::Value(Verb::Add) => write!(f, "adds {key}"),
            Act::Value(Verb::Change) => write!(f, "changes {key}"),
            Act::Value(Verb::Remove) => write!(f, "removes {key}"),
            Act::Claim => write!(f, "claims {key}"),
            Act::GiveTo(manager) => write!(f, "gives {key} to manager {manager:?}"),
            Act::TakeFrom(manager) => write!(f, "takes {key} from manager {manager:?}"),
        }?;
        if self.is_own {
            return Ok(());
        }
        // What holds the map, or else the list that it is in.
        let holder = self.path.up(2);
        write!(f, " in {}", holder.steps().iter().map_while(Step::name).collect::<Vec<_>>().join("."))
    }
}
