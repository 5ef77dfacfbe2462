//! What this guard can find, and how it is put into words.

use super::Check;
use crate::{
    fields::Path,
    guards::{self, Violation, Words},
    kubernetes::KeyKind,
    object::Subject,
    policy::MigrateRule,
    text::summarize,
};

pub(super) struct LegacyEntry<'p> {
    pub rule: &'p MigrateRule,
    pub applier: &'p str,
    pub keys: &'p [(KeyKind, Path)],
}

impl Violation for LegacyEntry<'_> {
    fn check(&self) -> guards::Check {
        guards::Check::Migration(Check::LegacyEntry)
    }

    fn words(&self, subject: &Subject<'_>) -> Words {
        let Self { rule, applier, keys } = self;
        let keys = summarize(keys.iter().map(|(kind, path)| format!("the {} {:?}", kind.noun(), kind.key_in(path))));
        Words::new(format!("An old entry of {} keeps {applier} from pruning {keys} on {subject}.", rule.from), "")
            .mended(format!("Rule {:?} hands that over; the next apply prunes what it does not declare.", rule.name))
    }
}
