//! Everything that talks to the API server.

pub mod access;
pub mod apis;
pub mod applications;
pub mod autoscalers;
pub mod catalog;
pub mod connection;
pub mod discovery;
pub mod dry_run;
pub mod edits;
pub mod events;
pub mod installation;
pub mod listing;
pub mod lookups;
pub mod policy_map;
pub mod releases;
pub mod schemas;
pub mod seals;
pub mod secret;
mod watch;
pub mod webhooks;
pub mod workloads;
pub mod writes;

/// The HTTP status of a refusal by the API server.
pub fn status_of(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// An error in one line, with its causes.
pub fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    // kube wraps what our own layers report.
    let error: &dyn std::error::Error = match error {
        kube::Error::Service(inner) => &**inner,
        _ => error,
    };
    let innermost = std::iter::successors(Some(error), |error| error.source()).last();
    let (outer, inner) = (error.to_string(), innermost.map(ToString::to_string).unwrap_or_default());
    let text = if outer.contains(&inner) { outer } else { format!("{outer}: {inner}") };
    if text.contains("CaUsedAsEndEntity") {
        return format!(
            "{text}; the server presents a CA's certificate as its own, so give it one that this CA has signed"
        );
    }
    text
}

pub fn api_resource(kind: &crate::kubernetes::Kind) -> kube::api::ApiResource {
    let gvk = kube::api::GroupVersionKind::gvk(&kind.resource.group, &kind.version, &kind.name);
    kube::api::ApiResource::from_gvk_with_plural(&gvk, &kind.resource.plural)
}
