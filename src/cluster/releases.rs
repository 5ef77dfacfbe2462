//! Reads a release from the Secrets or ConfigMaps in which Helm keeps its revisions.

use std::io::Read;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::read::GzDecoder;
use serde::Deserialize;

use super::{
    listing::{Listing, Selection},
    lookups::{LookupError, Lookups},
};
use crate::{
    facts::{Release, ReleaseKey, Revision},
    fields::Path,
    guards::Depth,
    kubernetes::{Catalog, Kind, Resource},
    manifests,
    object::Object,
};

/// A megabyte of gzip can hold a gigabyte.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    manifest: String,
    apply_method: String,
    info: Info,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    status: String,
}

/// Nothing if it is not stored in this cluster, may not be read or is damaged.
pub async fn read(lookups: &Lookups, catalog: &Catalog, key: &ReleaseKey) -> Result<Option<Release>, LookupError> {
    // Both come from annotations, and go into a URL.
    let is_a_name =
        |text: &&String| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    if ![&key.name, &key.namespace].iter().all(is_a_name) {
        return Ok(None);
    }
    for kind in ["secrets", "configmaps"].into_iter().filter_map(|name| catalog.get(&Resource::named(name))) {
        match stored_in(lookups, kind, key).await {
            Ok(Some(text)) => return Ok(unpack(kind, &key.namespace, &text)),
            Ok(None) | Err(LookupError::Forbidden { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

async fn stored_in(lookups: &Lookups, kind: &Kind, key: &ReleaseKey) -> Result<Option<String>, LookupError> {
    let labels = format!("owner=helm,name={}", key.name);
    let selection = Selection { kind, namespace: Some(&key.namespace), labels: Some(&labels), depth: Depth::Metadata };
    let (mut listing, mut best) = (Listing::new(lookups, selection), None);
    while let Some(batch) = listing.next().await? {
        for revision in batch.objects()? {
            let labels = revision.labels();
            let is_preferred =
                key.revision == Revision::Deployed && labels.get("status").is_some_and(|it| it == "deployed");
            let number = labels.get("version").and_then(|it| it.parse::<u64>().ok());
            best = best.max(Some((is_preferred, number, revision.meta_text("name").into_owned())));
        }
    }
    let Some((_, _, name)) = best else { return Ok(None) };
    lookups.object(kind, &key.namespace, &name, Depth::Whole).await
}

/// Helm compresses and encodes a release, and a Secret's data is encoded once more.
fn unpack(kind: &Kind, namespace: &str, stored: &str) -> Option<Release> {
    let mut bytes =
        STANDARD.decode(&*Object::parse(stored).ok()?.get(&Path::of(&["data", "release"]))?.text()?).ok()?;
    if kind.resource.is("secrets") {
        bytes = STANDARD.decode(bytes).ok()?;
    }
    let mut json = Vec::new();
    GzDecoder::new(bytes.as_slice()).take(MAX_BYTES).read_to_end(&mut json).ok()?;
    let Record { manifest, apply_method, info } = serde_json::from_slice(&json).ok()?;
    Some(Release::new(namespace, &manifests::parse(&manifest).ok()?, &apply_method, &info.status))
}
