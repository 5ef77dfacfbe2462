//! What this guard can find, and how each is put into words.

use std::fmt;

use super::{Check, tally::Response};
use crate::{
    change::Verb,
    fields::{Path, Step},
    guards::{self, Violation, Words},
    kubernetes::{KeyKind, KeyPlace, in_words},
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
    Sheltered {
        owner: &'p str,
        applier: &'p str,
        fields: &'p [Path],
    },
    WrongOwner {
        rule: &'p ProtectRule,
        manager: &'p str,
        /// No kind stands for a field.
        owned: &'p [(Option<KeyKind>, Path)],
    },
}

/// What a write does to one key or field.
pub(super) struct KeyChange {
    pub path: Path,
    kind: Option<KeyKind>,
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
        Self { path: path.clone(), kind: Some(place.kind), is_own: place.is_own, act }
    }

    pub fn field(path: &Path, act: Act) -> Self {
        Self { path: path.without_values(), kind: None, is_own: true, act }
    }

    /// Whether this is a label or an annotation of the object itself, which is in no atomic list.
    pub fn has_own_owners(&self) -> bool {
        self.is_own && self.kind.is_some_and(|kind| !kind.is_listed())
    }

    pub fn is_key(&self) -> bool {
        self.kind.is_some()
    }
}

impl Violation for Problem<'_> {
    fn check(&self) -> guards::Check {
        guards::Check::ProtectedKeys(match self {
            Self::Write { response: Response::Deny | Response::Restore | Response::Tolerate, .. } => Check::Changed,
            Self::Write { response: Response::DropClaim, .. } => Check::Claimed,
            Self::Write { response: Response::RestoreOwner, .. } => Check::OwnershipForged,
            Self::Sheltered { .. } => Check::Sheltered,
            Self::WrongOwner { .. } => Check::WrongOwner,
        })
    }

    fn words(&self, subject: &Subject<'_>) -> Words {
        match self {
            Self::Write { rule, response, username, manager, changes } => {
                let manager = manager.map(|manager| format!(" (manager {manager:?})")).unwrap_or_default();
                let problem =
                    format!("{username}{manager} {} on {subject}, against rule {:?}.", summarize(*changes), rule.name);
                let advice = format!("Leave that to {}. {}", rule.owners_text(), rule.message.trim());
                Words::new(problem, advice.trim_end()).mended(match response {
                    Response::Restore => "That is undone, and the rest is stored.",
                    Response::DropClaim => "The claim is dropped.",
                    Response::RestoreOwner => "The owner is put back.",
                    Response::Deny | Response::Tolerate => "",
                })
            }
            Self::Sheltered { owner, applier, fields } => {
                let fields = summarize(fields.iter().map(|path| in_words(KeyKind::of(path), path)));
                Words::new(format!("{applier} would take {fields} of {subject} over from {owner}, and prune that."), "")
                    .mended("It goes to an entry that is not taken over.")
            }
            Self::WrongOwner { rule, manager, owned } => Words::new(
                format!(
                    "Manager {manager:?} owns {} of {subject}, against rule {:?}.",
                    summarize(owned.iter().map(|(kind, path)| in_words(*kind, path))),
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
        let key = in_words(self.kind, &self.path);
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
