//! One way to end a problem, as data.

use std::fmt;

use serde::Serialize;

use crate::{fields::Path, redact::Shown};

#[derive(Clone, Serialize)]
pub struct Remedy {
    pub way: Way,
    /// Whole sentences. With a command, they end in "run:".
    pub text: String,
    /// Those whose problem it ends.
    pub fields: Vec<String>,
    /// The live values that are gone after it and the next deploy.
    pub loses: Vec<Loss>,
    /// What to add to the policy first, as YAML.
    pub rule: Option<String>,
    /// For a POSIX shell.
    pub command: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Way {
    /// Put the live values into the manifest.
    Declare,
    /// Take the fields out of the manifest.
    Drop,
    /// Change the manifest as the text says.
    Edit,
    Run,
    Force,
    TakeOwnership,
}

#[derive(Clone, Serialize)]
pub struct Loss {
    pub field: String,
    pub live: Shown,
    /// Nothing if the manifest is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub becomes: Option<Shown>,
}

impl Remedy {
    pub fn new(way: Way, text: impl Into<String>) -> Self {
        Self { way, text: text.into(), fields: Vec::new(), loses: Vec::new(), rule: None, command: None }
    }

    /// `purpose` is the start of a sentence, such as "To keep it".
    pub(super) fn run(purpose: &str, command: String) -> Self {
        Self { command: Some(command), ..Self::new(Way::Run, format!("{purpose}, run:")) }
    }

    pub(super) fn of<'p>(self, fields: impl IntoIterator<Item = &'p Path>) -> Self {
        Self { fields: fields.into_iter().map(Path::to_string).collect(), ..self }
    }

    pub(super) fn losing(self, loses: Vec<Loss>) -> Self {
        Self { loses, ..self }
    }

    /// A command is a line of its own, so that no value is pasted with it.
    pub fn lines(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.text).chain(&self.command)
    }
}

/// `.data.a ("live")`.
impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [live, _] = self.live.beside(self.becomes.as_ref().unwrap_or(&Shown::Absent));
        if matches!(self.live, Shown::Value(_)) {
            write!(f, "{} ({live})", self.field)
        } else {
            write!(f, "{} {live}", self.field)
        }
    }
}

/// A list in a sentence. What is lost is named at more length than other things are.
pub(super) fn in_words(losses: &[Loss]) -> String {
    const SHOWN: usize = 10;
    let named: Vec<String> = losses.iter().take(SHOWN).map(Loss::to_string).collect();
    match losses.len().saturating_sub(SHOWN) {
        0 => named.join(", "),
        more => format!("{} and {more} more, which -o json lists", named.join(", ")),
    }
}
