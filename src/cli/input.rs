//! The files and paths that commands read.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use super::Error;
use crate::{
    fields::PathPattern,
    glob::Pattern,
    kubernetes::managers::MAX_NAME_LENGTH,
    manifests::{self, Manifest},
    policy::{Policy, decode_text},
    redact,
    session::InvalidPolicy,
};

pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() }
}

/// `-` is standard input.
pub fn bytes(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = if path == Path::new("-") {
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    Ok(read.map_err(|error| format!("cannot read {}: {error}", name_of(path)))?)
}

pub fn text(path: &Path) -> Result<String, Error> {
    Ok(decode_text(&bytes(path)?).map_err(|problem| format!("{}: {problem}", name_of(path)))?)
}

pub fn policy(path: &Path) -> Result<Policy, Error> {
    let policy = decode_text(&bytes(path)?).and_then(|text| Policy::parse(&text));
    Ok(policy.map_err(|problem| InvalidPolicy(name_of(path), problem))?)
}

/// A folder is read with those inside it.
pub fn objects(path: &Path) -> Result<Vec<Manifest>, Error> {
    let mut objects = Vec::new();
    for file in if path.is_dir() { files_in(path)? } else { vec![path.into()] } {
        objects.extend(manifests::parse(&text(&file)?).map_err(|fault| name_of(&file) + &fault)?);
    }
    for object in &objects {
        redact::remember(&object.0);
    }
    Ok(objects)
}

pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let unreadable = |error| format!("cannot read {}: {error}", folder.display());
    let mut entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(unreadable)?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    let mut files = Vec::new();
    for entry in entries.iter().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')) {
        let path = entry.path();
        let is_manifest = path
            .extension()
            .is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it.eq_ignore_ascii_case(known)));
        // A link to a folder is not followed, since it can lead in a circle.
        if entry.file_type().map_err(unreadable)?.is_dir() {
            files.extend(files_in(&path)?);
        } else if is_manifest && path.file_stem().is_some_and(|stem| stem != "kustomization") {
            files.push(path);
        }
    }
    Ok(files)
}

pub fn check_manager(flag: &str, name: &str) -> Result<(), Error> {
    if !(1..=MAX_NAME_LENGTH).contains(&name.len()) || name.contains(char::is_control) {
        return Err(format!("{flag} takes 1 to {MAX_NAME_LENGTH} printable characters").into());
    }
    Ok(())
}

/// For clap.
pub fn parse_pattern(text: &str) -> Result<Pattern, &'static str> {
    Pattern::try_from(text.to_owned())
}

/// For clap. A 409 lists several fields each after a dash.
pub fn parse_path(text: &str) -> Result<PathPattern, String> {
    PathPattern::from_user(text.trim().trim_start_matches("- "))
}

/// The type and the name in `deploy/web`, or in `deploy` and `web`.
pub fn type_and_name<'t>(first: &'t str, second: Option<&'t str>) -> Result<(&'t str, &'t str), Error> {
    match (first.split_once('/'), second) {
        (Some(both), None) => Ok(both),
        (None, Some(name)) => Ok((first, name)),
        _ => Err("name one object, as deploy/web or as deploy web".into()),
    }
}
