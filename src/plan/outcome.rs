//! What a deploy does to an object that exists, and the remedies for what is in its way.

use super::{
    applied::Applied,
    ask::Planner,
    conflicts::{self, Cause, Conflict},
    effects, leftovers, prunes,
    report::{Action, Contested, Plan},
    takeover,
    way::Way,
};
use crate::{
    advice::{Advisor, Loss, Obstacle},
    cluster::lookups::LookupError,
    fields::Path,
};

impl Planner<'_> {
    /// `causes` are those of the 409 that an unforced apply gets.
    pub async fn note_outcome(
        &self,
        plan: &mut Plan,
        applied: &Applied<'_>,
        is_accepted: bool,
        causes: &[Cause],
    ) -> Result<(), LookupError> {
        let is_applied = applied.way == Way::ServerSide;
        let taken = if is_applied { Vec::new() } else { conflicts::taken_by_update(applied) };
        let contested = conflicts::find(applied, if is_applied { causes } else { &taken });
        plan.takes = contested.iter().filter(|it| it.is_taken).map(|it| it.shown.clone()).collect();
        let conflicts = if self.request.forces() || !is_applied { &[] } else { contested.as_slice() };
        plan.conflicts = conflicts.iter().map(|it| it.shown.clone()).collect();
        let mut obstacles: Vec<Obstacle> = conflicts.iter().filter_map(Conflict::as_obstacle).collect();
        // Whoever passes --force has chosen to overwrite.
        if conflicts.is_empty() && is_accepted && !self.request.force {
            let wiped = || contested.iter().filter(|it| it.is_wiped());
            plan.wipes = wiped().map(|it| it.shown.field.clone()).collect();
            obstacles.extend(wiped().filter_map(Conflict::as_obstacle));
        }
        let mut reset = None;
        if is_accepted {
            plan.prunes = prunes::find(applied);
            let (folded, going) = match takeover::prunes(applied, self.session).await? {
                Ok(pruned) => pruned,
                Err(status) => {
                    let manager = applied.manager;
                    let taken = if applied.updates { "it has set client-side" } else { "kubectl has set" };
                    plan.notes
                        .push(format!("{manager} first takes over what {taken}, and prunes what the manifest lacks."));
                    return self.note_refusal(plan, applied, &status).await;
                }
            };
            let is_changed = prunes::changes_a_value(applied) || !folded.is_empty();
            plan.action = if is_changed { Action::Update } else { Action::Unchanged };
            plan.restarts_pods = effects::restarts_pods(applied, &folded);
            plan.prunes.extend(folded);
            plan.ended_holds = effects::ended_holds(applied, self.session);
            (reset, plan.resets) = effects::reset_count(applied, self.session, &plan.prunes).unzip();
            for leftover in leftovers::find(applied, &going, self.session).await? {
                obstacles.push(leftover.as_obstacle());
                plan.leftovers.push(leftover.shown);
            }
        }
        if !conflicts.is_empty() {
            plan.action = Action::Fail;
        }
        if !obstacles.is_empty() || reset.is_some() {
            self.note_remedies(plan, applied, &obstacles, reset.as_ref()).await;
        }
        if !conflicts.is_empty() && is_accepted {
            let loss = |it: &Contested| Loss {
                field: it.field.clone(),
                live: it.live.clone(),
                becomes: Some(it.wanted.clone()),
            };
            let force = Advisor::force(
                applied.manager,
                plan.conflicts.iter().map(|it| it.field.clone()).collect(),
                plan.takes.iter().map(loss).collect(),
            );
            plan.advise([force]);
        }
        Ok(())
    }

    async fn note_remedies(
        &self,
        plan: &mut Plan,
        applied: &Applied<'_>,
        obstacles: &[Obstacle],
        reset: Option<&Path>,
    ) {
        let advise = |advisor: Advisor<'_, '_>| {
            let mut remedies = reset.map(|count| advisor.for_reset(applied.deploy(), count)).unwrap_or_default();
            remedies.extend(advisor.for_obstacles(applied.deploy(), obstacles));
            (remedies, obstacles.iter().find_map(|obstacle| advisor.cause_of(obstacle)))
        };
        let ((remedies, cause), _) = self.session.settle(applied.live, advise).await;
        if self.session.are_autoscalers_read {
            plan.cause = plan.cause.take().or(cause);
        }
        plan.advise(remedies);
    }
}
