//! Patterns that select fields.

use std::fmt;

use super::{Literal, Path, Step};
use crate::{glob::Pattern, json::Json};

/// Selects fields, each with all that is under it.
///
/// ```text
/// spec.suspend                              one field
/// spec.template.spec.containers[*].image    that field in each item
/// ports[containerPort=80,protocol="TCP"]    one item; also [0], and [="value"] in a set
/// metadata.annotations["example.com/*"]     keys by pattern
/// *                                         all but the status and the API server's own metadata
/// ```
#[derive(Clone, Debug)]
pub struct PathPattern {
    pub(super) text: String,
    pub(super) parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub(super) enum Part {
    Name {
        name: Pattern,
        /// This and all later parts as one key. A 409 spells the label `a.io/b` as `.labels.a.io/b`.
        with_the_rest: Option<Pattern>,
    },
    AnyItem,
    /// An item in which each of these fields has one of its values. A bare `80` is a number or a string.
    Item(Vec<(String, Vec<Literal>)>),
    Value(Literal),
    Index(usize),
}

/// An item of a list, for patterns that select by position or by a field that is not the list's key.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub index: usize,
    pub value: Json<'a>,
}

/// How far a path has come through a pattern.
#[derive(Clone, Copy)]
pub struct Cursor<'p> {
    pattern: &'p PathPattern,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// This many parts are matched.
    Matched(usize),
    /// The pattern is `*`, which selects only the labels and annotations here.
    InMetadata,
}

impl PathPattern {
    pub fn start(&self) -> Cursor<'_> {
        Cursor { pattern: self, state: State::Matched(0) }
    }

    /// Whether `path` is a selected field or lies under one.
    pub fn selects(&self, path: &Path) -> bool {
        let follow = |cursor: Option<_>, step| cursor.and_then(|cursor: Cursor<'_>| cursor.enter(step, None));
        path.steps().iter().fold(Some(self.start()), follow).is_some_and(Cursor::is_selected)
    }

    /// The runs of plain names between the wildcards and item selectors: for `spec.volumes[*].a["*"]`,
    /// `spec.volumes` and `a`.
    pub fn fixed_runs(&self) -> Vec<Path> {
        let plain = |part: &Part| match part {
            Part::Name { name, .. } if name.is_literal() => Some(Step::field(name.as_str())),
            _ => None,
        };
        let runs = self.parts.split(|part| plain(part).is_none()).filter(|run| !run.is_empty());
        runs.map(|run| run.iter().filter_map(plain).collect()).collect()
    }
}

impl Cursor<'_> {
    pub fn is_selected(self) -> bool {
        self.state == State::Matched(self.pattern.parts.len())
    }

    /// Nothing if the pattern selects nothing at or under that member.
    pub fn enter_field(self, name: &str) -> Option<Self> {
        let parts = &self.pattern.parts;
        let matched = match self.state {
            State::InMetadata => matches!(name, "labels" | "annotations").then_some(parts.len())?,
            State::Matched(0) if self.pattern.text == "*" => match name {
                "metadata" => return Some(Self { state: State::InMetadata, ..self }),
                "status" | "apiVersion" | "kind" => return None,
                _ => parts.len(),
            },
            State::Matched(at) => match parts.get(at) {
                None => at,
                Some(Part::Name { with_the_rest: Some(key), .. }) if name.contains('.') && key.matches(name) => {
                    parts.len()
                }
                Some(Part::Name { name: wanted, .. }) if wanted.matches(name) => at + 1,
                Some(_) => return None,
            },
        };
        Some(Self { state: State::Matched(matched), ..self })
    }

    /// Like [`Self::enter_field`], for any step. A field set knows no `item`, only its step.
    pub fn enter(self, step: &Step, item: Option<Item<'_>>) -> Option<Self> {
        let at = match (step, self.state) {
            (Step::Field(name), _) => return self.enter_field(name),
            (_, State::InMetadata) => return None,
            (_, State::Matched(at)) => at,
        };
        let field = |name: &str| match (step, item) {
            (_, Some(item)) if item.value.get(name).is_some() => item.value.get(name).map(Literal::of),
            (Step::Key(fields), _) => fields.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone()),
            _ => None,
        };
        let is_match = match self.pattern.parts.get(at) {
            None => return Some(self),
            Some(Part::Name { .. }) => false,
            Some(Part::AnyItem) => true,
            Some(Part::Item(wanted)) => {
                wanted.iter().all(|(name, values)| field(name).is_some_and(|it| values.contains(&it)))
            }
            Some(Part::Value(wanted)) => {
                matches!(step, Step::Value(value) if value == wanted)
                    || item.is_some_and(|item| Literal::of(item.value) == *wanted)
            }
            Some(Part::Index(wanted)) => {
                *step == Step::Index(*wanted) || item.is_some_and(|item| item.index == *wanted)
            }
        };
        is_match.then_some(Self { state: State::Matched(at + 1), ..self })
    }
}

impl PartialEq for PathPattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
