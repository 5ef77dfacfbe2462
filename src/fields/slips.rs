//! Reads a path that a user wrote, and says how to mend one in another tool's syntax.

use super::{Literal, PathPattern, pattern::Part};

impl PathPattern {
    /// Stricter than `parse`: a JSON pointer or a JSONPath filter would read as an odd key, and select nothing.
    pub fn from_user(text: &str) -> Result<Self, String> {
        checked(text).map_err(|fault| {
            let advice = match guesses(text).into_iter().find(|guess| checked(guess).is_ok()) {
                Some(guess) => format!("Did you mean `{guess}`?"),
                None => r#"Paths look like spec.containers[name=app].image or data["a.yaml"]"#.into(),
            };
            format!("`{text}` is not a field path: {fault}. {advice}")
        })
    }
}

fn checked(text: &str) -> Result<PathPattern, String> {
    let pattern: PathPattern = text.parse::<PathPattern>().map_err(|error| error.to_string())?;
    let is_word = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let starts_with_name = matches!(pattern.parts.first(), Some(Part::Name { name, .. }) if is_word(name.as_str()));
    if !starts_with_name && !pattern.is_whole_object() {
        return Err("it has to start with the name of a top-level field, or be *".into());
    }
    for part in &pattern.parts {
        let Part::Item(fields) = part else { continue };
        if !fields.iter().all(|(name, _)| is_word(name)) {
            return Err("an item is selected by name=value".into());
        }
        let mut texts = fields.iter().flat_map(|(_, values)| values).filter_map(Literal::text);
        if texts.any(|text| text.starts_with(['\'', '=', ' ']) || text.contains('*')) {
            return Err("an item's value is a bare word or in double quotes, and has no wildcard".into());
        }
    }
    let unquoted = || text.split('"').step_by(2);
    if unquoted().any(|piece| piece.replace("data..", "").replace("Data..", "").contains("..")) {
        return Err("it has two dots in a row".into());
    }
    if unquoted().any(|piece| piece.replace(", ", ",").contains(char::is_whitespace)) {
        return Err("a key with a space needs brackets and double quotes".into());
    }
    Ok(pattern)
}

/// What `text` would mean as a JSON pointer, as JSONPath or jq, or with a slip in it.
fn guesses(text: &str) -> Vec<String> {
    let text = text.trim();
    if let Some(pointer) = text.strip_prefix('/') {
        let step = |token: &str| match token.replace("~1", "/").replace("~0", "~") {
            index if index == "*" || index.parse::<usize>().is_ok() => format!("[{index}]"),
            key if key.contains(['.', '/']) => format!("[{key:?}]"),
            name => format!(".{name}"),
        };
        return vec![pointer.split('/').map(step).collect::<String>().trim_start_matches('.').into()];
    }
    let mut guess = text.trim_start_matches(['{', '$', '.']).trim_end_matches(['}', '.']).to_owned();
    for (foreign, ours) in
        [(" ", ""), ("'", "\""), ("[]", "[*]"), ("[?(@.", "["), (")]", "]"), ("==", "="), ("..", "."), (".[", "[")]
    {
        guess = guess.replace(foreign, ours);
    }
    let bracketed = |open: &str, close: &str| {
        let (start, rest) = guess.rsplit_once('[')?;
        let (word, end) = rest.split_once(']')?;
        (!start.is_empty() && !word.contains(['=', '"'])).then(|| format!("{start}[{open}{word}{close}]{end}"))
    };
    let as_key_or_item = if guess.ends_with(']') { bracketed("\"", "\"") } else { bracketed("name=", "") };
    [Some(guess.clone()), Some(format!("{guess}]")), as_key_or_item].into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_in_another_syntax_is_refused_with_its_spelling_in_ours() {
        for (written, meant) in [
            ("/spec/containers/0/image", "spec.containers[0].image"),
            ("/metadata/labels/a.io~1b", r#"metadata.labels["a.io/b"]"#),
            ("{.spec.type}", "spec.type"),
            ("$.spec.type", "spec.type"),
            (".spec.containers[].image", "spec.containers[*].image"),
            (r#"spec.containers[?(@.name=="app")].image"#, r#"spec.containers[name="app"].image"#),
            ("spec.containers[name='app']", r#"spec.containers[name="app"]"#),
            ("spec.containers[name = app]", "spec.containers[name=app]"),
            ("spec.containers[app].image", "spec.containers[name=app].image"),
            ("data['a.yaml']", r#"data["a.yaml"]"#),
            ("data[a.yaml]", r#"data["a.yaml"]"#),
            ("spec.ports[port=80", "spec.ports[port=80]"),
            ("spec..type", "spec.type"),
            ("spec. type", "spec.type"),
        ] {
            let error = PathPattern::from_user(written).unwrap_err();
            assert!(error.ends_with(&format!("Did you mean `{meant}`?")), "{error}");
        }
        for hopeless in ["", "*.image", "[0]", "spec.containers[name=app-*]"] {
            assert!(PathPattern::from_user(hopeless).unwrap_err().contains("Paths look like"), "{hopeless}");
        }
        for fine in ["*", ".spec.type", r#"data["a b"]"#, "spec.ports[port=80, protocol=TCP]", "data.*", ".data..env"] {
            PathPattern::from_user(fine).unwrap();
        }
    }
}
