//! What one run of `repair` is to mend, and the patching of one object.

use crate::{
    advice::Advisor,
    change::json_patch,
    cluster::edits,
    guards::{self, Depth, Finding, Inspection, StoredCase, migration},
    kubernetes::{Kind, managers},
    object::{Object, Stored},
    policy::MigrateRule,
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
            let findings = self.findings(session, &stored).await?;
            let operations = json_patch(findings.iter().flat_map(Finding::edits), &stored.object, &Object::default());
            if operations.is_empty() {
                return Ok(());
            }
            if was_accepted {
                return Err(
                    "the patch was accepted, but the stored object still needs it; a webhook may have undone it".into(),
                );
            }
            was_accepted =
                edits::patch_metadata(&session.lookups, (kind, &stored), &operations, managers::REPAIR).await?;
        }
        Err("the object kept changing".into())
    }
}
