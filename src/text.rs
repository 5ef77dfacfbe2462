//! Text for people: safe to show, short enough, and with a guess at what a slip meant.

use std::borrow::Cow;

/// Like `""`, but in mapped memory. With AVX-512, glibc's `memcmp` takes many times as long on the
/// dangling pointer of an empty string, so this is for those that every review compares.
pub const EMPTY: &str = " ".split_at(0).0;

/// Whether a character can move a cursor, reorder a line or hide in one.
fn is_deceptive(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
        || matches!(character, '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// `text` with each deceptive character spelled out.
pub fn printable(text: &str) -> String {
    into_printable(text.into())
}

pub fn into_printable(text: String) -> String {
    // Unlike `all`, a fold is vectorised.
    if text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~')) {
        return text;
    }
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        if is_deceptive(character) { out.extend(character.escape_default()) } else { out.push(character) }
    }
    out
}

/// The same for JSON text, which keeps its meaning. Its encoder has escaped those that come before a space.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    if json.is_ascii() && !json.contains('\u{7f}') {
        return json.into();
    }
    let mut out = String::with_capacity(json.len());
    for character in json.chars() {
        if character > ' ' && is_deceptive(character) {
            out.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            out.push(character);
        }
    }
    out.into()
}

/// `text` as one word for a POSIX shell.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// The first few items, and how many more there are: `a, b, c and 2 more`.
pub fn summarize<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 3;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match (shown.as_slice(), items.count()) {
        ([first @ .., last], 0) if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        (_, 0) => shown.concat(),
        (_, more) => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1 object`, `2 objects`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'c>(word: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    // Below this, suggestions are more often noise than help.
    const SIMILAR: f64 = 0.8;
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word.to_lowercase(), &candidate.to_lowercase()), candidate));
    scored.filter(|(score, _)| *score >= SIMILAR).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_deceptive_character_is_left_raw_and_json_keeps_its_meaning() {
        let text = "é\u{1b}\u{7f}\u{9b}\u{202e}\u{2066}\u{2028}\u{e0041}";
        let json = serde_json::to_string(text).unwrap();
        for shown in [printable(text), printable_json(&json).into()] {
            assert!(
                shown.replace('é', "").bytes().all(|byte| byte.is_ascii_graphic()) && shown.contains('é'),
                "{shown:?}"
            );
        }
        assert_eq!(serde_json::from_str::<String>(&printable_json(&json)).unwrap(), text);
    }
}
