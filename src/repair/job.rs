//! What one run of `repair` is to mend, and the patching of one object.

use kube::api::{Patch, PatchParams};

use crate::{
    advice::Advisor,
    change::json_patch,
    cluster::{describe, lookups::collection, status_of},
    guards::{self, Depth, Finding, Inspection, StoredCase, migration},
    json::quote,
    kubernetes::{Kind, managers},
    object::{Object, Stored},
    policy::MigrateRule,
    redact,
    session::{Error, Session},
};

const MAX_CONFLICTS: usize = 10;

pub struct Job {
    pub inspection: Inspection,
    /// With this, nothing else is mended.
    pub one_off: Option<MigrateRule>,
    pub dry_run: bool,
}

impl Job {
    pub fn hands_back(&self) -> bool {
        self.inspection != Inspection::Release && self.one_off.is_none()
    }

    /// Fails if a lookup does, since its answer may have shown that a field must not be handed back.
    pub async fn findings(&self, session: &Session, stored: &Stored<'_>) -> Result<Vec<Finding>, Error> {
        let inspect = |advisor: Advisor<'_, '_>| {
            let case = StoredCase { inspection: self.inspection, ..advisor.case };
            self.one_off.as_ref().map_or_else(|| guards::inspect(case), |rule| migration::one_off(case, rule))
        };
        let (findings, mut errors) = session.settle(stored, inspect).await;
        errors.pop().map_or(Ok(findings), |error| Err(error.into()))
    }

    /// Only the whole object shows whether a record is still true. A Secret's data is only read if a path may be in it.
    pub fn depth(&self, session: &Session, kind: &Kind) -> Depth {
        if !kind.resource.is("secrets") || self.one_off.is_some() {
            return Depth::Whole;
        }
        let depths = guards::audited(&session.policy, &session.caches.catalog.load(), self.inspection);
        depths.get(&kind.resource).copied().unwrap_or(Depth::Metadata)
    }

    /// Reads, plans and patches, until a fresh read of the object leaves nothing to do.
    pub async fn mend(&self, session: &Session, kind: &Kind, namespace: &str, name: &str) -> Result<(), Error> {
        let (depth, mut was_accepted) = (self.depth(session, kind), false);
        for _ in 0..=MAX_CONFLICTS {
            let Some(text) = session.lookups.object(kind, namespace, name, depth).await? else { return Ok(()) };
            let stored = Stored::new(kind, Object::parse(&text)?);
            let Some(patch) = patch_for(&self.findings(session, &stored).await?, &stored) else { return Ok(()) };
            if was_accepted {
                return Err(
                    "the patch was accepted, but the stored object still needs it; a webhook may have undone it".into(),
                );
            }
            let params = PatchParams { field_manager: Some(managers::REPAIR.into()), ..PatchParams::default() };
            let mut request = collection(kind, Some(namespace)).patch_metadata(
                name,
                &params,
                &Patch::Json::<()>(json_patch::Patch::default()),
            )?;
            // Sent as text, because field sets can nest deeper than a `Value` may.
            *request.body_mut() = patch.into_bytes();
            match session.lookups.client.request_text(request).await {
                Ok(_) => was_accepted = true,
                Err(error) if matches!(status_of(&error), Some(404 | 409)) => {}
                Err(kube::Error::Api(status)) => return Err(redact::refusal(&kind.resource, &status).into()),
                Err(error) => return Err(describe(&error).into()),
            }
        }
        Err("the object kept changing".into())
    }
}

fn patch_for(findings: &[Finding], stored: &Stored<'_>) -> Option<String> {
    let operations = json_patch(findings.iter().flat_map(Finding::edits), &stored.object, &Object::default());
    // Writing these is how a JSON patch makes them preconditions that fail with a 409.
    let preconditions = ["uid", "resourceVersion"].map(|field| {
        format!(r#"{{"op":"replace","path":"/metadata/{field}","value":{}}}"#, quote(&stored.object.meta_text(field)))
    });
    (!operations.is_empty()).then(|| format!("[{},{}]", preconditions.join(","), operations.join(",")))
}
