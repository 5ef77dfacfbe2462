//! A cursor that checks JSON as it passes over it, without recursion and without copying.

#![allow(clippy::inline_always, reason = "left to itself, the compiler makes a call for every string")]

use std::{borrow::Cow, ops::ControlFlow};

use super::{Json, Position};

/// The API server stores up to 10,000 levels, and a review adds a few.
const MAX_DEPTH: usize = 12_000;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{fault} at byte {at}")]
pub struct SyntaxError {
    fault: &'static str,
    at: usize,
}

type Result<T> = std::result::Result<T, SyntaxError>;

pub struct Reader<'a> {
    text: &'a str,
    at: usize,
}

/// The objects and arrays that are open, as one bit each. The innermost 64 need no allocation.
#[derive(Default)]
struct Open {
    depth: usize,
    is_object: u64,
    outer: Vec<u64>,
}

impl Open {
    #[inline(always)]
    fn push(&mut self, bracket: u8) {
        if self.depth > 0 && self.depth.is_multiple_of(64) {
            self.outer.push(self.is_object);
        }
        (self.depth, self.is_object) = (self.depth + 1, self.is_object << 1 | u64::from(bracket == b'{'));
    }

    #[inline(always)]
    fn pop(&mut self) {
        (self.depth, self.is_object) = (self.depth - 1, self.is_object >> 1);
        if self.depth > 0 && self.depth.is_multiple_of(64) {
            self.is_object = self.outer.pop().unwrap_or_default();
        }
    }

    /// The bracket that closes the innermost.
    #[inline(always)]
    fn closing(&self) -> Option<u8> {
        (self.depth > 0).then_some(if self.is_object & 1 == 1 { b'}' } else { b']' })
    }
}

impl<'a> Reader<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// What `read` makes of a text that must hold one value and nothing else.
    pub fn whole<T>(text: &'a str, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut reader = Self::new(text);
        let result = read(&mut reader)?;
        let end = skip_space(text.as_bytes(), reader.at);
        if end == text.len() { Ok(result) } else { Err(SyntaxError { fault: "more text follows the value", at: end }) }
    }

    /// Passes over the next value.
    pub fn value(&mut self) -> Result<Json<'a>> {
        self.spanned(Self::skip).map(|((), json)| json)
    }

    /// The next value, unless it is null.
    pub fn optional(&mut self) -> Result<Option<Json<'a>>> {
        self.value().map(Json::non_null)
    }

    /// Like [`Self::value`]. If the value is one of `likely`, comparing it is all it takes: much of a
    /// review's old object repeats its new one.
    pub fn value_like(&mut self, likely: impl IntoIterator<Item = Json<'a>>) -> Result<Json<'a>> {
        let rest = self.text.get(self.at..).unwrap_or_default();
        // Unlike a number, an object cannot go on after its last byte.
        match likely.into_iter().find(|json| json.is_object() && rest.starts_with(json.0)) {
            Some(repeated) => {
                self.at += repeated.0.len();
                Ok(repeated)
            }
            None => self.value(),
        }
    }

    /// What `read` makes of the next value, and that value's text.
    pub fn spanned<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Json<'a>)> {
        let start = skip_space(self.text.as_bytes(), self.at);
        let result = read(self)?;
        Ok((result, Json(self.text.get(start..self.at).unwrap_or("null"))))
    }

    /// Calls `member` at each value of the next object, which it must read. Passes over anything
    /// that is no object, and says which it was.
    pub fn object(&mut self, mut member: impl FnMut(Cow<'a, str>, &mut Self) -> Result<()>) -> Result<bool> {
        self.each(b'{', |reader| member(reader.key()?, reader).map(ControlFlow::Continue)).map(|end| end.is_some())
    }

    /// Like [`Self::object`], for the items of an array.
    pub fn array(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<bool> {
        self.each(b'[', |reader| item(reader).map(ControlFlow::Continue)).map(|end| end.is_some())
    }

    /// Enters the next object or array, and breaks off at the first value that `is_wanted`.
    pub(super) fn seek(&mut self, is_wanted: impl Fn(Position<'_>) -> bool) -> Result<ControlFlow<()>> {
        let bracket = if self.peek() == Some(b'[') { b'[' } else { b'{' };
        let mut index = 0;
        let end = self.each(bracket, |reader| {
            let is_found = if bracket == b'[' {
                is_wanted(Position::Index(index))
            } else {
                is_wanted(Position::Key(&reader.key()?))
            };
            index += 1;
            if is_found { Ok(ControlFlow::Break(())) } else { reader.skip().map(ControlFlow::Continue) }
        })?;
        Ok(end.unwrap_or(ControlFlow::Continue(())))
    }

    pub fn skip(&mut self) -> Result<()> {
        let (bytes, mut open) = (self.text.as_bytes(), Open::default());
        let mut at = self.at;
        loop {
            at = skip_space(bytes, at);
            match bytes.get(at) {
                Some(b'"') => at = skip_string(bytes, at + 1)?.0,
                Some(&bracket @ (b'{' | b'[')) => {
                    at = skip_space(bytes, at + 1);
                    if bytes.get(at) != Some(&closing(bracket)) {
                        if open.depth == MAX_DEPTH {
                            return Err(SyntaxError { fault: "it is nested more than 12,000 levels deep", at });
                        }
                        open.push(bracket);
                        at = if bracket == b'{' { skip_key(bytes, at)? } else { at };
                        continue;
                    }
                    at += 1;
                }
                _ => at = skip_scalar(bytes, at)?,
            }
            // A value has ended, and with it perhaps some of what holds it.
            loop {
                let Some(bracket) = open.closing() else {
                    self.at = at;
                    return Ok(());
                };
                at = skip_space(bytes, at);
                if bytes.get(at) == Some(&b',') {
                    at = if bracket == b'}' { skip_key(bytes, at + 1)? } else { at + 1 };
                    break;
                }
                at = expect(bytes, at, bracket, "expected a comma or a closing bracket")?;
                open.pop();
            }
        }
    }

    fn peek(&mut self) -> Option<u8> {
        self.at = skip_space(self.text.as_bytes(), self.at);
        self.text.as_bytes().get(self.at).copied()
    }

    /// Nothing if the next value does not start with `bracket`.
    fn each(
        &mut self,
        bracket: u8,
        mut visit: impl FnMut(&mut Self) -> Result<ControlFlow<()>>,
    ) -> Result<Option<ControlFlow<()>>> {
        if self.peek() != Some(bracket) {
            return self.skip().map(|()| None);
        }
        self.at += 1;
        let mut has_more = self.peek() != Some(closing(bracket));
        while has_more {
            if visit(self)?.is_break() {
                return Ok(Some(ControlFlow::Break(())));
            }
            has_more = self.peek() == Some(b',');
            self.at += usize::from(has_more);
        }
        self.at = expect(self.text.as_bytes(), self.at, closing(bracket), "expected a comma or a closing bracket")?;
        Ok(Some(ControlFlow::Continue(())))
    }

    fn key(&mut self) -> Result<Cow<'a, str>> {
        let bytes = self.text.as_bytes();
        let start = expect(bytes, self.at, b'"', "expected a key")?;
        let (end, has_escapes) = skip_string(bytes, start)?;
        self.at = expect(bytes, end, b':', "expected a colon")?;
        let slice = |range| self.text.get(range).unwrap_or_default();
        let unescaped = has_escapes.then(|| Json(slice(start - 1..end)).text()).flatten();
        Ok(unescaped.unwrap_or_else(|| slice(start..end - 1).into()))
    }
}

fn closing(bracket: u8) -> u8 {
    if bracket == b'{' { b'}' } else { b']' }
}

#[cold]
fn error(bytes: &[u8], at: usize, fault: &'static str) -> SyntaxError {
    SyntaxError { fault: if at < bytes.len() { fault } else { "it ends too early" }, at: at.min(bytes.len()) }
}

#[inline(always)]
fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while bytes.get(at).is_some_and(|&byte| byte <= b' ' && matches!(byte, b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}

#[inline(always)]
fn expect(bytes: &[u8], at: usize, byte: u8, fault: &'static str) -> Result<usize> {
    // The API server sends no white space, so it is only looked for second.
    let at = if bytes.get(at) == Some(&byte) { return Ok(at + 1) } else { skip_space(bytes, at) };
    if bytes.get(at) == Some(&byte) { Ok(at + 1) } else { Err(error(bytes, at, fault)) }
}

#[inline(always)]
fn skip_key(bytes: &[u8], at: usize) -> Result<usize> {
    let (end, _) = skip_string(bytes, expect(bytes, at, b'"', "expected a key")?)?;
    expect(bytes, end, b':', "expected a colon")
}

/// From after the opening quote to after the closing one. Also says whether there were escapes.
#[inline(always)]
pub(super) fn skip_string(bytes: &[u8], at: usize) -> Result<(usize, bool)> {
    let at = skip_plain_text(bytes, at);
    if bytes.get(at) == Some(&b'"') {
        Ok((at + 1, false))
    } else {
        skip_escaped_string(bytes, at).map(|end| (end, true))
    }
}

#[inline(never)]
fn skip_escaped_string(bytes: &[u8], mut at: usize) -> Result<usize> {
    loop {
        at += match bytes.get(at..).unwrap_or_default() {
            [b'"', ..] => return Ok(at + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', rest @ ..]
                if rest.get(..4).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)) =>
            {
                6
            }
            _ => return Err(error(bytes, at, "a string has a control character or a bad escape")),
        };
        at = skip_plain_text(bytes, at);
    }
}

/// Up to the next quote, backslash or control character. Most of a review is strings, so this
/// looks at eight bytes at a time.
#[inline(always)]
pub(super) fn skip_plain_text(bytes: &[u8], mut at: usize) -> usize {
    const EACH_BYTE: u64 = u64::MAX / 255;
    // Sets the top bit of the first byte that is below `limit`, and of none before it.
    let below = |word: u64, limit: u64| word.wrapping_sub(EACH_BYTE * limit) & !word & (EACH_BYTE << 7);
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        let equal_to = |byte: u8| below(word ^ (EACH_BYTE * u64::from(byte)), 1);
        let special = below(word, 0x20) | equal_to(b'"') | equal_to(b'\\');
        if special != 0 {
            return at + special.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|&byte| byte >= 0x20 && byte != b'"' && byte != b'\\') {
        at += 1;
    }
    at
}

fn skip_scalar(bytes: &[u8], start: usize) -> Result<usize> {
    let rest = bytes.get(start..).unwrap_or_default();
    if let Some(word) = ["null", "true", "false"].into_iter().find(|word| rest.starts_with(word.as_bytes())) {
        return Ok(start + word.len());
    }
    let is_at = |at: usize, any_of: &[u8]| bytes.get(at).is_some_and(|byte| any_of.contains(byte));
    let digits = |at: usize| match bytes.iter().skip(at).take_while(|byte| byte.is_ascii_digit()).count() {
        0 => Err(error(bytes, at, "expected a value")),
        count => Ok(at + count),
    };
    let mut at = start + usize::from(is_at(start, b"-"));
    at = if is_at(at, b"0") { at + 1 } else { digits(at)? };
    if is_at(at, b".") {
        at = digits(at + 1)?;
    }
    if is_at(at, b"eE") {
        at = digits(at + 1 + usize::from(is_at(at + 1, b"+-")))?;
    }
    Ok(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bracket_is_matched_however_deep() {
        let (opening, closing): (Vec<_>, Vec<_>) =
            (0..200).map(|level| if level % 3 == 0 { ("[", "]") } else { (r#"{"a":"#, "}") }).unzip();
        let text = |closing: &[&str]| [opening.concat(), "1".into(), closing.iter().rev().copied().collect()].concat();
        assert!(Json::parse(&text(&closing)).is_ok());
        for level in 0..closing.len() {
            let mut wrong = closing.clone();
            wrong[level] = if wrong[level] == "]" { "}" } else { "]" };
            assert!(Json::parse(&text(&wrong)).is_err(), "{level}");
        }
    }
}
