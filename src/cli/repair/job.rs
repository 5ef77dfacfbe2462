//! What one run of `repair` is to mend, and the patching of one object.

use kube::api::{Patch, PatchParams};

use crate::{
    change::json_patch,
    cli::{Error, session::Session},
    cluster::{describe, lookups::collection, status_of},
    facts::Facts,
    guards::{self, Depth, Finding, Inspection, StoredCase, migration},
    json::quote,
    kubernetes::{Kind, managers},
    object::{Object, Stored},
    policy::MigrateRule,
};

const MAX_CONFLICTS: usize = 10;

pub struct Job {
    pub inspection: Inspection,
    /// With this, nothing else is mended.
    pub one_off: Option<MigrateRule>,
}

impl Job {
    pub fn findings(&self, session: &Session, stored: &Stored<'_>) -> Vec<Finding> {
        let (policy, installation, facts) = (&session.policy, &session.installation, &Facts::new(&session.caches));
        let case = StoredCase { policy, stored, facts, installation, inspection: self.inspection };
        self.one_off.as_ref().map_or_else(|| guards::inspect(case), |rule| migration::one_off(case, rule))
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
            let Some(patch) = self.patch_for(session, &Stored::new(kind, Object::parse(&text)?)) else {
                return Ok(());
            };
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
                Err(error) => return Err(describe(&error).into()),
            }
        }
        Err("the object kept changing".into())
    }

    fn patch_for(&self, session: &Session, stored: &Stored<'_>) -> Option<String> {
        let findings = self.findings(session, stored);
        let operations = json_patch(findings.iter().flat_map(Finding::edits), &stored.object, &Object::default());
        // Writing these is how a JSON patch makes them preconditions that fail with a 409.
        let preconditions = ["uid", "resourceVersion"].map(|field| {
            format!(
                r#"{{"op":"replace","path":"/metadata/{field}","value":{}}}"#,
                quote(&stored.object.meta_text(field))
            )
        });
        (!operations.is_empty()).then(|| format!("[{},{}]", preconditions.join(","), operations.join(",")))
    }
}
