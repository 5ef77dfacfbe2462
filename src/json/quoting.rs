//! Text into JSON strings, and out of them.

use super::tokens;

/// Undoes `\"`, usually the only escape in a field set's keys and in our record. Nothing if there is another.
pub(super) fn unescape_quotes(escaped: &str) -> Option<String> {
    let (mut text, mut start, mut at) = (String::with_capacity(escaped.len()), 0, 0);
    loop {
        at = tokens::skip_plain_text(escaped.as_bytes(), at);
        text.push_str(escaped.get(start..at)?);
        match escaped.as_bytes().get(at..)? {
            [] => return Some(text),
            [b'\\', b'"', ..] => (start, at) = (at + 1, at + 2),
            _ => return None,
        }
    }
}

/// Splits `text` before the first character that a JSON string would escape.
pub fn split_plain(text: &str) -> (&str, &str) {
    text.split_at(tokens::skip_plain_text(text.as_bytes(), 0))
}

/// `text` as a JSON string literal.
pub fn quote(text: &str) -> String {
    let mut literal = String::with_capacity(text.len() + 2);
    push_quoted(&mut literal, text);
    literal
}

/// Messages are mostly plain text, which this passes over much faster than `serde_json` does.
pub fn push_quoted(out: &mut String, mut text: &str) {
    out.reserve(text.len() + 2);
    out.push('"');
    loop {
        let (plain, rest) = split_plain(text);
        out.push_str(plain);
        text = match rest.split_at_checked(1) {
            None => return out.push('"'),
            Some((special @ ("\"" | "\\"), rest)) => {
                out.extend(["\\", special]);
                rest
            }
            Some(_) => return out.push_str(serde_json::to_string(rest).unwrap_or_default().get(1..).unwrap_or("\"")),
        };
    }
}
