//! A borrowed view of JSON text that is parsed one level at a time, and only when asked.
//!
//! Users' objects do not go through `serde_json`. Its `Value` copies everything and refuses deep
//! nesting, and its `RawValue` refuses one reserved map key that any custom resource can hold.

mod blocks;
mod differences;
mod items;
mod quoting;
mod reader;
mod tokens;

use std::{borrow::Cow, ops::ControlFlow};

pub use differences::{Level, differences};
pub use items::ItemSplitter;
pub use quoting::{push_quoted, quote, split_plain};
pub use reader::Reader;
use serde::de::DeserializeOwned;
pub use tokens::SyntaxError;

use crate::text::EMPTY;

/// Valid JSON text. Reading it as a type that it is not gives nothing, never an error.
///
/// ```text
/// let json = Json::parse(r#"{"a": {"b": 1}}"#)?;
/// json.at(&["a", "b"])    1
/// json.items()            nothing, since it is no array
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json<'a>(&'a str);

/// Where a value is in the object or array that holds it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position<'k> {
    Key(&'k str),
    Index(usize),
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        Reader::whole(text, Reader::value)
    }

    pub fn raw(self) -> &'a str {
        self.0
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn non_null(self) -> Option<Self> {
        (self.0 != "null").then_some(self)
    }

    pub fn read<T: DeserializeOwned>(self) -> Option<T> {
        serde_json::from_str(self.0).ok()
    }

    pub fn text(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        let is_plain = tokens::skip_plain_text(self.0.as_bytes(), 1) > inner.len();
        if is_plain {
            Some(inner.into())
        } else {
            quoting::unescape_quotes(inner).or_else(|| self.read()).map(Cow::Owned)
        }
    }

    /// The text before and after `part`, which was found in this one.
    pub fn around(self, part: Self) -> Option<(&'a str, &'a str)> {
        let start = part.0.as_ptr().addr().checked_sub(self.0.as_ptr().addr())?;
        Some((self.0.get(..start)?, self.0.get(start + part.0.len()..)?))
    }

    /// The value that was found at these bytes of this one.
    pub fn part(self, bytes: std::ops::Range<usize>) -> Option<Self> {
        self.0.get(bytes).map(Self)
    }

    // The text has been read once already, so the walks below cannot fail.

    pub fn items(self) -> Vec<Self> {
        let mut items = Vec::new();
        let _ = Reader::of(self).array(|reader| reader.value().map(|item| items.push(item)));
        items
    }

    pub fn members(self) -> Vec<(Cow<'a, str>, Self)> {
        let mut members = Vec::new();
        let _ = Reader::of(self).object(|key, reader| reader.value().map(|value| members.push((key, value))));
        members
    }

    /// The value under `key`, unless it is null.
    pub fn get(self, key: &str) -> Option<Self> {
        self.at(&[key])
    }

    /// The value under these keys, unless it is null.
    pub fn at(self, keys: &[&str]) -> Option<Self> {
        self.descend(keys, |wanted, position| position == Position::Key(wanted))
    }

    /// Takes one step for each of `steps`, to the first member or item that `is_wanted`. It reads no
    /// further than the value itself, and gives nothing for a null.
    pub fn descend<S>(self, steps: &[S], is_wanted: impl Fn(&S, Position<'_>) -> bool) -> Option<Self> {
        if steps.is_empty() {
            return Some(self);
        }
        self.reader_at(steps, is_wanted)?.value().ok()?.non_null()
    }

    /// A reader whose next value is the one that [`Self::descend`] would give.
    pub fn reader_at<S>(self, steps: &[S], is_wanted: impl Fn(&S, Position<'_>) -> bool) -> Option<Reader<'a>> {
        let mut reader = Reader::of(self);
        for step in steps {
            if reader.seek(|position| is_wanted(step, position)).ok()? == ControlFlow::Continue(()) {
                return None;
            }
        }
        Some(reader)
    }
}

/// The string in an optional value, or the empty string.
pub fn text_of(json: Option<Json<'_>>) -> Cow<'_, str> {
    json.and_then(Json::text).unwrap_or(Cow::Borrowed(EMPTY))
}
