//! What may be said of a file that cannot be read. Its Secrets are not known then, so the text has to show where they may be.

use serde_saphyr::Error;

fn may_hold_a_secret(text: &str) -> bool {
    let is_punctuation = |c: char| c.is_whitespace() || ":\"'".contains(c);
    text.contains("stringData")
        || text.split("kind").skip(1).any(|rest| rest.trim_start_matches(is_punctuation).starts_with("Secret"))
}

/// Whether the line with this number can be shown. Beside a Secret, only the document with the policy can.
pub fn may_quote_line(file: &str, number: usize) -> bool {
    let lines: Vec<&str> = file.lines().collect();
    let (before, after) = lines.split_at(number.min(lines.len()));
    let is_inside = |line: &&&str| line.trim_end() != "---";
    let start = before.len() - before.iter().rev().take_while(is_inside).count();
    let end = before.len() + after.iter().take_while(is_inside).count();
    let document = lines[start..end].join("\n");
    !may_hold_a_secret(file) || (document.contains("fieldwarden.io/v1") && !may_hold_a_secret(&document))
}

/// Words in place of the parser's, if those may quote a Secret in `file`.
pub fn yaml_fault(error: &Error, file: &str) -> Option<String> {
    if may_hold_a_secret(file) { yaml_fault_among_secrets(error) } else { None }
}

fn yaml_fault_among_secrets(error: &Error) -> Option<String> {
    match error.without_snippet() {
        // The scanner's words are fixed, but for a character in backticks.
        Error::ExternalMessage { msg, .. } => {
            Some(msg.split('`').next().unwrap_or_default().trim_end_matches([':', ' ']).into())
        }
        Error::DuplicateMappingKey { .. } => Some("this key is a duplicate of an earlier one".into()),
        Error::UnknownAnchor { .. } => Some("a value that starts with * needs quotes".into()),
        Error::Eof { .. }
        | Error::Unexpected { .. }
        | Error::Budget { .. }
        | Error::SerdeUnknownField { .. }
        | Error::SerdeUnknownVariant { .. }
        | Error::SerdeMissingField { .. } => None,
        _ => Some("this value cannot be read as it stands; if it is text, put it in quotes".into()),
    }
}

/// The parser's message with its place, and with no value in it.
pub fn yaml_message(error: &Error) -> String {
    let error = error.without_snippet();
    let place = error.location().map(|it| format!(" at line {}, column {}", it.line(), it.column()));
    yaml_fault_among_secrets(error).map_or_else(|| error.to_string(), |words| words + &place.unwrap_or_default())
}
