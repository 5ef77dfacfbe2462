//! What this guard can find, and how it is put into words.

use super::Check;
use crate::{
    fields::{Manager, Path},
    guards::{self, Violation, Words},
    kubernetes::{KeyKind, in_words},
    object::Subject,
    policy::Stray,
    text::{shell_word, summarize},
};

pub(super) struct Problem<'p> {
    pub stray: Stray,
    pub manager: &'p Manager<'p>,
    pub deployer: &'p Manager<'p>,
    pub fields: &'p [Path],
}

impl Violation for Problem<'_> {
    fn check(&self) -> guards::Check {
        guards::Check::Leftovers(match self.stray {
            Stray::HandEdit => Check::HandEdit,
            Stray::Legacy => Check::LegacyEntry,
        })
    }

    fn words(&self, subject: &Subject<'_>) -> Words {
        let Self { stray, manager: Manager { name: manager, api_version, .. }, deployer, fields } = self;
        let (fields, applier) =
            (summarize(fields.iter().map(|path| in_words(KeyKind::of(path), path))), &deployer.name);
        let problem = match stray {
            Stray::HandEdit => {
                format!("Manager {manager:?} set {fields} by hand on {subject}, which {applier} deploys.")
            }
            Stray::Legacy => {
                format!("An old entry of {manager:?} still owns {fields} of {subject}, which {applier} now applies.")
            }
        };
        if !deployer.is_apply() {
            return Words::new(
                problem,
                "What the manifest does not declare stays: put it there, or remove it by hand.",
            );
        }
        if *api_version != deployer.api_version {
            let advice = format!(
                "It wrote in {api_version}, so that cannot be handed over: declare it in the manifest, or remove it by hand."
            );
            return Words::new(problem, advice);
        }
        let command = format!(
            "fieldwarden repair {} --from {} --to {}",
            subject.as_arguments(),
            shell_word(manager),
            shell_word(applier)
        );
        Words::new(problem, format!("To let the next apply overwrite or prune that, run: {command}"))
    }
}
