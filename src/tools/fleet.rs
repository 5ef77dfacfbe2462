//! Fleet deploys each bundle as a Helm release, and compares it with the cluster without a dry run.

use super::{Role, Tool, helm};

pub(super) const TOOL: Tool = Tool {
    managers: &[("fleetagent", Role::AppliesUnforced)],
    adds: &helm::ADDS,
    release: |object| Some(format!("the bundle {}", object.annotation(helm::RELEASE_NAME)?)),
    against_drift: Some("diff.comparePatches for the held fields"),
    runs_charts: &["fleetagent"],
    ..Tool::PLAIN
};
