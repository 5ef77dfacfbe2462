//! What this guard can find, and how each is put into words.

use std::fmt;

use super::{Check, record::Damage};
use crate::{
    facts::Unguarded,
    fields::Path,
    guards::{self, Violation, Words},
    kubernetes::{KeyKind, in_words, managers::HELD_FIELDS},
    object::Subject,
    text::summarize,
};

pub(super) enum Problem<'p> {
    Write { act: &'p Act, rule: Option<&'p str>, writer: &'p str, fields: &'p [Path] },
    Damaged(Damage),
    Conflict { setter: &'p str, applier: &'p str, fields: &'p [Path], cure: Cure },
    Exposed { applier: &'p str, fields: &'p [Path], cause: &'p Unprotected },
    Released { fields: &'p [Path] },
}

/// What a write does to some fields.
#[derive(PartialEq)]
pub(super) enum Act {
    /// A deploy would undo them. `is_final` if a changed manifest does not end the hold.
    Hold {
        setter: String,
        is_final: bool,
    },
    Set {
        is_handed_back: bool,
    },
    /// A setter applies the value that an applier owns.
    Claim,
    /// They are set by a writer that could be taken for a setter or a deployer.
    Borrow,
    Repair,
    End,
    /// Their items have moved.
    Follow,
    /// It cannot be told where their items have gone.
    Refuse,
    /// The record has no room for them.
    Overflow,
    /// The write would change the record.
    KeepRecord,
}

pub(super) enum Cure {
    HandBack,
    Wait(Unprotected),
    /// There are several appliers, or too many fields to record.
    Force,
}

/// Why a field that was handed back would not be safe.
#[derive(PartialEq)]
pub(super) enum Unprotected {
    Unguarded(Unguarded),
    NoRule,
    Mode { rule: String },
    FailsOpen,
    Unknown,
}

impl Violation for Problem<'_> {
    fn check(&self) -> guards::Check {
        guards::Check::Hold(match self {
            Self::Write { act: Act::Hold { .. }, .. } => Check::Held,
            Self::Write { act: Act::Set { .. } | Act::Claim | Act::Borrow | Act::Repair | Act::Follow, .. } => {
                Check::Recorded
            }
            Self::Write { act: Act::End, .. } => Check::Ended,
            Self::Write { act: Act::Overflow, .. } => Check::RecordFull,
            Self::Write { act: Act::KeepRecord, .. } => Check::RecordKept,
            Self::Write { act: Act::Refuse, .. } => Check::Unclear,
            Self::Damaged(_) => Check::DamagedRecord,
            Self::Conflict { .. } => Check::Conflict,
            Self::Exposed { .. } => Check::Exposed,
            Self::Released { .. } => Check::Released,
        })
    }

    fn words(&self, subject: &Subject<'_>) -> Words {
        match self {
            Self::Write { act, rule, writer, fields } => of_write(act, rule.unwrap_or_default(), writer, &listed(fields), subject),
            Self::Damaged(damage) => Words::new(
                format!("The annotation {HELD_FIELDS} of {subject} {damage}, so it is ignored."),
                "Check the fields that it held, and remove it with kubectl annotate.",
            ),
            Self::Conflict { setter, applier, fields, cure } => Words::new(
                format!(
                    "Manager {setter:?} owns {} of {subject}, so an apply by {applier} that declares another value gets a 409.",
                    listed(fields)
                ),
                cure.to_string(),
            )
            .mended(format!("That goes to {applier}, and its next deploy is held.")),
            Self::Exposed { applier, fields, cause } => Words::new(
                format!(
                    "{applier} was handed back {} of {subject}, and {cause}. The next deploy can reset that without a 409.",
                    listed(fields)
                ),
                "Have a hold rule enforce here, or run fieldwarden repair --release.",
            ),
            Self::Released { fields: [] } => {
                Words::new(format!("{subject} has the annotation {HELD_FIELDS}."), "").mended("It is removed.")
            }
            Self::Released { fields } => Words::new(format!("An applier was handed back {} of {subject}.", listed(fields)), "")
                .mended("That goes to the manager that set it, and the record is removed."),
        }
    }
}

fn of_write(act: &Act, rule: &str, writer: &str, fields: &str, subject: &Subject<'_>) -> Words {
    let end_it = format!("remove the annotation {HELD_FIELDS} with kubectl annotate");
    let sets = || format!("{writer} sets {fields} on {subject}, under rule {rule:?}.");
    match act {
        Act::Hold { setter, is_final } => Words::new(
            format!("{writer} would undo {fields} on {subject}, which rule {rule:?} holds for {setter}."),
            if *is_final { format!("To set it, {end_it}.") } else { "To set it, change it in the manifest.".into() },
        )
        .mended("The live value stays."),
        Act::Set { is_handed_back: true } => {
            Words::new(sets(), "").mended("It is held through deploys, and its ownership is handed back.")
        }
        Act::Set { is_handed_back: false } => Words::new(sets(), "").mended("It is held through deploys."),
        Act::Claim => {
            Words::new(format!("{writer} claims {fields} on {subject}, which would give a deploy a 409."), "")
                .mended(format!("Rule {rule:?} drops the claim."))
        }
        Act::Borrow => {
            Words::new(format!("{writer} sets {fields} on {subject}, but is no setter under rule {rule:?}."), "")
                .mended("It is stored, and not held.")
        }
        Act::Repair => Words::new(format!("{writer} hands back {fields} on {subject}, under rule {rule:?}."), "")
            .mended("It is held through deploys."),
        Act::End => Words::new(format!("This write by {writer} ends the hold on {fields} of {subject}."), ""),
        Act::Follow => Words::new(format!("{writer} moves a held item of {subject}, to {fields}."), "")
            .mended("The hold follows it."),
        Act::Refuse => Words::new(
            format!(
                "{writer} edits and also adds or removes items around {fields} of {subject}, which rule {rule:?} holds. They have no key, so the held one cannot be told."
            ),
            format!("Deploy the two changes one after the other, or {end_it}."),
        ),
        Act::Overflow => Words::new(
            format!("The record of {subject} has no room for {fields}, so rule {rule:?} does not hold that."),
            format!("Narrow the rule's fields, or {end_it}."),
        ),
        Act::KeepRecord => Words::new(
            format!(
                "{writer} changes or claims the annotation {HELD_FIELDS} of {subject}, which only fieldwarden writes."
            ),
            "To end the holds, remove it with kubectl annotate.",
        )
        .mended("It stays as it was."),
    }
}

fn listed(fields: &[Path]) -> String {
    summarize(fields.iter().map(|path| in_words(KeyKind::of(path), path)))
}

impl fmt::Display for Cure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HandBack => f.write_str("Run fieldwarden repair."),
            Self::Wait(cause) => {
                write!(f, "It is not handed back, because {cause}. Run fieldwarden repair once a rule enforces.")
            }
            Self::Force => {
                f.write_str("With several appliers or this many fields it cannot be handed back: force the next apply.")
            }
        }
    }
}

impl fmt::Display for Unprotected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unguarded(cause) => cause.fmt(f),
            Self::NoRule => f.write_str("no hold rule keeps it from that applier"),
            Self::Mode { rule } => write!(f, "the mode of rule {rule:?} is not enforce"),
            Self::FailsOpen => {
                f.write_str("that applier is not in handBackTo, so nothing stops it while the webhook is down")
            }
            Self::Unknown => {
                f.write_str("you may not read the webhook configuration, which shows whether fieldwarden would hold it")
            }
        }
    }
}
