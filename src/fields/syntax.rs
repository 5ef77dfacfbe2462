//! Reads the text of a [`PathPattern`].

use std::str::FromStr;

use serde_json::Value;

use super::{Literal, PathPattern, pattern::Part};
use crate::glob::Pattern;

/// Far deeper than any schema, and it bounds the recursion of whatever follows a pattern.
const MAX_PARTS: usize = 64;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault} at character {at}")]
pub struct PathError {
    fault: &'static str,
    /// Counted from 1.
    at: usize,
}

impl FromStr for PathPattern {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let mut parser = Parser { text, rest: text.strip_prefix('.').unwrap_or(text) };
        // Each part, and whether it is a bare name.
        let mut parts = Vec::new();
        while parts.is_empty() || !parser.rest.is_empty() {
            if parts.len() == MAX_PARTS {
                return Err(parser.error("the path has more than 64 steps"));
            }
            parts.push(if parser.take("[") {
                (parser.bracketed()?, false)
            } else if parts.is_empty() || parser.take(".") {
                // A key can start with a dot: `.data..dockerconfigjson`.
                let dot = if !parts.is_empty() && parser.take(".") { "." } else { "" };
                (name_part(&[dot, parser.word(&['.', '[', ']'], "expected a field name")?].concat()), true)
            } else {
                return Err(parser.error("expected . or ["));
            });
        }
        let mut rest: Option<String> = None;
        // No object has a top-level member with a dot in its name.
        for (part, is_bare) in parts.iter_mut().skip(1).rev() {
            let (Part::Name { name, with_the_rest }, true) = (part, *is_bare) else { break };
            let key = rest.as_ref().map_or_else(|| name.to_string(), |rest| format!("{name}.{rest}"));
            *with_the_rest = rest.is_some().then(|| Pattern::new(&key));
            rest = Some(key);
        }
        Ok(Self { text: text.trim_start_matches('.').into(), parts: parts.into_iter().map(|(part, _)| part).collect() })
    }
}

fn name_part(name: &str) -> Part {
    Part::Name { name: Pattern::new(name), with_the_rest: None }
}

struct Parser<'t> {
    text: &'t str,
    rest: &'t str,
}

impl<'t> Parser<'t> {
    /// What follows a `[`, up to and with its `]`.
    fn bracketed(&mut self) -> Result<Part, PathError> {
        let part = if self.rest.starts_with('"') {
            name_part(self.json()?.text().unwrap_or_default())
        } else if self.take("=") {
            Part::Value(self.values()?.swap_remove(0))
        } else {
            let first = self.word(&['=', ']'], "expected *, a position, a quoted key or name=value")?;
            match (first, first.parse()) {
                _ if self.rest.starts_with('=') => self.item(first)?,
                ("*", _) => Part::AnyItem,
                (_, Ok(index)) => Part::Index(index),
                _ => return Err(self.error("a key in brackets needs double quotes, and an item needs name=value")),
            }
        };
        if self.take("]") { Ok(part) } else { Err(self.error("expected ]")) }
    }

    fn item(&mut self, first_name: &'t str) -> Result<Part, PathError> {
        let (mut fields, mut name) = (Vec::new(), first_name);
        loop {
            if !self.take("=") {
                return Err(self.error("expected ="));
            }
            fields.push((name.trim().to_owned(), self.values()?));
            if !self.take(",") {
                return Ok(Part::Item(fields));
            }
            name = self.word(&['=', ']'], "expected a field name")?;
        }
    }

    /// What the next value can mean, the likeliest first.
    fn values(&mut self) -> Result<Vec<Literal>, PathError> {
        if self.rest.starts_with(['"', '{', '[']) {
            return Ok(vec![self.json()?]);
        }
        let word = self.word(&[',', ']'], "expected a value")?;
        Ok(Literal::parse(word).into_iter().chain([Literal::Text(word.into())]).collect())
    }

    fn json(&mut self) -> Result<Literal, PathError> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter::<Value>();
        let value =
            values.next().and_then(Result::ok).ok_or_else(|| self.error("a quote or a bracket is not closed"))?;
        self.rest = &self.rest[values.byte_offset()..];
        Ok(value.into())
    }

    fn word(&mut self, ends: &[char], fault: &'static str) -> Result<&'t str, PathError> {
        let (word, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        if word.is_empty() {
            return Err(self.error(fault));
        }
        self.rest = rest;
        Ok(word)
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn error(&self, fault: &'static str) -> PathError {
        PathError { fault, at: self.text[..self.text.len() - self.rest.len()].chars().count() + 1 }
    }
}
