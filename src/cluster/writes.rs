//! The metadata of each object of a resource, as it is written. It lists nothing and reads no values.

use std::{pin::pin, time::Duration};

use futures::{AsyncBufReadExt, AsyncReadExt};
use kube::{
    Client,
    api::{ListParams, WatchParams},
    runtime::utils::Backoff,
};

use super::{
    lookups::{LookupError, MAX_OBJECT_BYTES, collection},
    status_of,
    watch::{LIFETIME_SECONDS, backoff},
};
use crate::{
    json::{Json, Reader, text_of},
    kubernetes::Kind,
    object::{Object, Stored},
};

/// How long new permissions can take to show.
const RETRY_FORBIDDEN: Duration = Duration::from_secs(15);

pub enum Signal<'s> {
    /// The watch is open, for the first time or again.
    Open,
    Written(&'s Stored<'s>),
    Deleted {
        uid: &'s str,
    },
    /// It is tried again.
    Failed(LookupError),
}

/// Never returns.
pub async fn follow(client: &Client, kind: &Kind, namespace: Option<&str>, tell: impl Fn(Signal<'_>)) {
    let (mut version, mut waits) = (None, backoff());
    loop {
        let Err(error) = watch(client, kind, namespace, &mut version, &tell).await else {
            waits.reset();
            continue;
        };
        let is_refused = matches!(status_of(&error), Some(403 | 404));
        tell(Signal::Failed(match status_of(&error) {
            Some(403) => LookupError::Forbidden { verb: "list and watch", resource: kind.resource.clone() },
            _ => error.into(),
        }));
        tokio::time::sleep(waits.next().filter(|_| !is_refused).unwrap_or(RETRY_FORBIDDEN)).await;
    }
}

/// Until the API server ends it. Where it cannot be resumed, `version` is left empty, and what is missed stays missed.
async fn watch(
    client: &Client,
    kind: &Kind,
    namespace: Option<&str>,
    version: &mut Option<String>,
    tell: &impl Fn(Signal<'_>),
) -> kube::Result<()> {
    let collection = collection(kind, namespace);
    if version.is_none() {
        // The shortest list says where now is. Asking the watch for no initial events takes a feature gate before 1.34.
        let list = client
            .request_text(collection.list_metadata(&ListParams::default().limit(1)).map_err(kube::Error::BuildRequest)?)
            .await?;
        *version = Some(Object::parse(&list).unwrap_or_default().meta_text("resourceVersion").into());
    }
    let request = collection
        .watch_metadata(&WatchParams::default().timeout(LIFETIME_SECONDS), version.as_deref().unwrap_or_default());
    let events = client.request_stream(request.map_err(kube::Error::BuildRequest)?).await;
    let mut events =
        pin!(events.inspect_err(|error| drop(version.take_if(|_| status_of(error).is_some_and(|code| code != 429))))?);
    tell(Signal::Open);
    loop {
        let mut line = String::new();
        if events.as_mut().take(MAX_OBJECT_BYTES).read_line(&mut line).await.map_err(kube::Error::ReadEvents)? == 0 {
            return Ok(());
        }
        let (change, object) = read_event(&line).unwrap_or_default();
        match &*change {
            "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK" => {
                *version = Some(object.meta_text("resourceVersion").into());
            }
            // Mostly that the version has expired.
            _ => {
                *version = None;
                tokio::time::sleep(Duration::from_millis(200)).await;
                return Ok(());
            }
        }
        match &*change {
            "DELETED" => tell(Signal::Deleted { uid: &object.meta_text("uid") }),
            "BOOKMARK" => {}
            _ => tell(Signal::Written(&Stored::new(kind, object))),
        }
        // A burst must not keep the server's other background work waiting.
        tokio::task::consume_budget().await;
    }
}

fn read_event(line: &str) -> Option<(String, Object<'_>)> {
    let (mut change, mut object) = (None::<Json<'_>>, Object::default());
    let read = Reader::whole(line, |reader| {
        reader.object(|key, reader| match &*key {
            "type" => reader.value().map(|value| change = Some(value)),
            "object" => Object::read(reader, &Object::default()).map(|read| object = read),
            _ => reader.skip(),
        })
    });
    read.ok().map(|_| (text_of(change).into(), object))
}
