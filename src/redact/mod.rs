//! Keeps a Secret's values out of all that the commands print.
//!
//! A value can reach the output as one field, in a whole object or a patch, in the API server's refusal, or in a line of a file
//! that cannot be read. Each has its function here. Whatever is printed then passes through [`scrub`].

mod known;
mod shown;
mod source;

pub use known::{remember, remember_values, scrub};
use kube::core::Status;
use serde_json::Value;
pub use shown::Shown;
pub use source::{may_quote_line, yaml_fault, yaml_message};

use crate::{fields::Step, kubernetes::Resource};

const HIDDEN: &str = "(hidden)";
/// Any other member of a Secret may be a line of a value that is not indented enough.
const MEMBERS: [&str; 7] = ["apiVersion", "kind", "metadata", "type", "immutable", "data", "stringData"];

/// Whether a Secret's value at this place, or a part of it, is secret. Tools keep copies of a Secret in its annotations.
fn is_secret(steps: &[Step]) -> bool {
    let mut names = steps.iter().map(Step::name);
    match names.next().flatten() {
        Some("metadata") => matches!(names.next(), None | Some(Some("annotations"))),
        top => !matches!(top, Some("apiVersion" | "kind" | "type" | "immutable")),
    }
}

/// An object to print. Where a hidden value is not the one that it has in `before`, that much is shown.
pub fn object(resource: &Resource, object: &Value, before: &Value) -> Value {
    if resource.is("secrets") { hide(&mut Vec::new(), object, before) } else { object.clone() }
}

/// A JSON patch to print.
pub fn patch(resource: &Resource, mut patch: Value) -> Value {
    if !resource.is("secrets") {
        return patch;
    }
    for operation in patch.as_array_mut().into_iter().flatten() {
        let mut steps = operation["path"].as_str().unwrap_or_default().split('/').skip(1).map(Step::field).collect();
        if let Some(value) = operation.get_mut("value") {
            *value = hide(&mut steps, value, &Value::Null);
        }
    }
    patch
}

fn hide(steps: &mut Vec<Step>, value: &Value, before: &Value) -> Value {
    let holds_keys = steps.len() < 2 || steps.as_slice() == [Step::field("metadata"), Step::field("annotations")];
    match value {
        _ if value.is_null() || !is_secret(steps) => value.clone(),
        Value::Object(members) if holds_keys => {
            let hidden = |(name, member): (&String, &Value)| {
                steps.push(Step::field(name));
                let hidden = hide(steps, member, &before[name]);
                steps.pop();
                let is_known = !steps.is_empty() || MEMBERS.contains(&name.as_str());
                (if is_known { name.clone() } else { HIDDEN.into() }, hidden)
            };
            members.iter().map(hidden).collect()
        }
        _ if before.is_null() || before == value => HIDDEN.into(),
        _ => "(hidden, and changed)".into(),
    }
}

/// The name of a field that the kind does not have.
pub fn unknown_name(resource: &Resource, name: String) -> String {
    if resource.is("secrets") { HIDDEN.into() } else { name }
}

/// Why a write was refused. The API server and other webhooks quote what they refuse, and we do not.
pub fn refusal(resource: &Resource, status: &Status) -> String {
    if !resource.is("secrets") || is_our_denial(status) || status.code == 404 || is_for_lack_of_permission(status) {
        return status.message.clone();
    }
    let fields: Vec<&str> =
        status.details.iter().flat_map(|it| &it.causes).map(|it| &*it.field).filter(|it| !it.is_empty()).collect();
    let place = if fields.is_empty() { String::new() } else { format!(" at {}", fields.join(", ")) };
    format!(
        "It is refused with {}{place}. The message may quote the Secret; kubectl shows it with --dry-run=server.",
        format!("{} {}", status.code, status.reason).trim_end()
    )
}

/// The same for a manifest of which no value may be shown. A cause reads `Invalid value: "x": the reason`.
pub fn refusal_without_values(resource: &Resource, status: &Status) -> String {
    let causes: Vec<_> = status.details.iter().flat_map(|details| &details.causes).collect();
    let policy = status.message.split_once("ValidatingAdmissionPolicy '").and_then(|(_, rest)| rest.split('\'').next());
    if let Some(judge) = denying_webhook(status).or(policy)
        && !is_our_denial(status)
    {
        return format!("The admission check {judge:?} has denied it. Its message may quote the release.");
    }
    if status.code == 403 && status.message.contains(" denied ") && !is_our_denial(status) {
        return "An admission check has denied it. Its message may quote the release.".into();
    }
    if resource.is("secrets") || status.code != 422 || causes.is_empty() {
        return refusal(resource, status);
    }
    let describe = |cause: &&kube::core::response::StatusCause| {
        let parts: Vec<&str> = cause.message.split(": ").collect();
        match parts.as_slice() {
            [fault @ ("Forbidden" | "Required value"), .., reason] | [fault, _, .., reason] => {
                format!("{}: {fault}: {reason}", cause.field)
            }
            _ => format!("{}: {}", cause.field, parts.first().unwrap_or(&"")),
        }
    };
    format!("It is invalid: {}", causes.iter().map(describe).collect::<Vec<_>>().join("; "))
}

pub fn is_our_denial(status: &Status) -> bool {
    denying_webhook(status).is_some_and(|name| name.ends_with(".fieldwarden.io"))
}

fn denying_webhook(status: &Status) -> Option<&str> {
    status.message.strip_prefix("admission webhook \"")?.split('"').next()
}

/// Whether a dry run was refused for who sent it or when, which says nothing of the manifest.
pub fn is_no_verdict(status: &Status) -> bool {
    is_for_lack_of_permission(status) || matches!(status.code, 401 | 429 | 504)
}

pub fn is_for_lack_of_permission(status: &Status) -> bool {
    let message = &status.message;
    status.code == 403
        && message.contains("User \"")
        && message.contains(" cannot ")
        && message.contains(" resource \"")
}

/// Someone else's warning about a write.
pub fn warning(resource: &Resource, text: String) -> String {
    if resource.is("secrets") { "There is a warning, which may quote the Secret.".into() } else { text }
}
