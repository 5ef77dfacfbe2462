//! Rejects owner references that conflict, steal an object or would get it garbage-collected.

mod adoption;
mod controller;
mod overlap;
mod owner;
mod wording;

use strum::{IntoStaticStr, VariantArray};
use wording::Problem;

use super::{
    About, Call, Case, Code, Depth, Event, Finding, Guard, Hook, Inspection, Interest, Parties, Remedy, StoredCase,
    hook::REFERENCES,
};
use crate::{
    cel,
    change::{Operation, Write},
    facts::{Answer, Facts, ObjectKey, Query},
    kubernetes::{Catalog, Resource, Subresource, workloads},
    object::{Object, OwnerRef, Subject},
    policy::{Mode, Policy},
    review::Denial,
};

/// Bounds the reads that one write can cause. Real objects have an owner or two.
const MAX_CHANGED_REFERENCES: usize = 32;

pub struct ControllerRefs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "camelCase")]
pub enum Check {
    Multiple,
    Takeover,
    HandOver,
    DanglingOwner,
    Release,
    BadAdoption,
    Scope,
    Cycle,
    SelectorOverlap,
}

impl Code for Check {
    fn about(self) -> About {
        match self {
            Self::Multiple | Self::Takeover | Self::HandOver | Self::Release | Self::BadAdoption => About::WRITES,
            Self::DanglingOwner => About { event: Some(Event::Warning("ReferenceDropped")), ..About::BOTH },
            Self::Scope | Self::Cycle | Self::SelectorOverlap => About::BOTH,
        }
    }
}

impl Check {
    fn mode_in(self, policy: &Policy) -> Mode {
        let modes = &policy.references.modes;
        match self {
            Self::Multiple => modes.multiple,
            Self::Takeover => modes.takeover,
            Self::HandOver => modes.hand_over,
            Self::DanglingOwner => modes.dangling_owner,
            Self::Release => modes.release,
            Self::BadAdoption => modes.bad_adoption,
            Self::Scope => modes.scope,
            Self::Cycle => modes.cycle,
            Self::SelectorOverlap => modes.selector_overlap,
        }
    }

    fn is_on(self, policy: &Policy) -> bool {
        self.mode_in(policy).is_on()
    }
}

impl Guard for ControllerRefs {
    const NAME: &'static str = "controllerRefs";
    const HOOKS: &'static [&'static Hook] = &[&REFERENCES];
    type Check = Check;

    fn wants(_: &Hook, policy: &Policy, catalog: &Catalog) -> Interest {
        let mut calls = Vec::new();
        let references = |object: &str| format!("{object}.?metadata.?ownerReferences.orValue([])");
        let mut condition =
            format!("{} != (oldObject == null ? [] : {})", references("object"), references("oldObject"));
        if Check::VARIANTS.iter().any(|check| *check != Check::SelectorOverlap && check.is_on(policy)) {
            for resource in &policy.references.resources {
                let routes = Subresource::with_metadata(resource, catalog.is_custom(resource)).iter();
                let subresources = routes.filter(|(_, stores)| stores.references).map(|(it, _)| *it).collect();
                calls.push(Call { operations: Call::WRITES, resource: resource.clone(), subresources });
            }
        }
        if Check::SelectorOverlap.is_on(policy) {
            calls.extend(workloads::all().map(|resource| Call {
                operations: &[Operation::Create],
                resource,
                subresources: Vec::new(),
            }));
            let names = cel::list(workloads::all().iter().map(cel::resource_key));
            let (resource, switch) = workloads::GENERATED_SELECTOR;
            let key = cel::string(&cel::resource_key(&Resource::named(resource)));
            let may_overlap = format!("({} != {key} || object.?spec.?{switch}.orValue(false))", cel::RESOURCE);
            condition = format!(
                "(request.operation == 'CREATE' && {} in {names} && {may_overlap}) || {condition}",
                cel::RESOURCE
            );
        }
        Interest { calls, conditions: vec![condition], ..Interest::default() }
    }

    fn judge(Case { policy, write, facts, route }: Case<'_, '_>) -> Vec<Finding> {
        let Write { subject, new, old, .. } = write;
        let mut checks = Checks {
            policy,
            facts,
            subject,
            object: new,
            write: Some(write),
            can_patch: route.mutates(),
            findings: Vec::new(),
        };
        if new.meta("ownerReferences") != old.meta("ownerReferences")
            && policy.references.resources.contains(&subject.resource)
            && write.stores(&facts.catalog).references
        {
            let (old, new) = (old.references(), new.references());
            controller::judge(&mut checks, write, &old, &new);
            owner::judge(&mut checks, &old, &new);
            adoption::judge(&mut checks, write, &old, &new);
        }
        if write.is_create() && write.subresource == Subresource::None {
            overlap::judge(&mut checks);
        }
        checks.findings
    }

    fn audits(policy: &Policy, _: &Catalog, inspection: Inspection) -> Vec<(Resource, Depth)> {
        if inspection != Inspection::Everything {
            return Vec::new();
        }
        let selecting = workloads::all().into_iter().filter(|_| Check::SelectorOverlap.is_on(policy));
        let referring = policy.references.resources.iter().map(|resource| (resource.clone(), Depth::Metadata));
        referring.chain(selecting.map(|resource| (resource, Depth::Whole))).collect()
    }

    /// The checks that need no change to judge: every reference counts as new.
    fn inspect(StoredCase { policy, stored, facts, inspection, .. }: StoredCase<'_, '_>) -> Vec<Finding> {
        if inspection != Inspection::Everything {
            return Vec::new();
        }
        let (subject, object) = (&stored.subject, &stored.object);
        let mut checks = Checks { policy, facts, subject, object, write: None, can_patch: false, findings: Vec::new() };
        if policy.references.resources.contains(&subject.resource) {
            owner::judge(&mut checks, &[], &object.references());
        }
        overlap::judge(&mut checks);
        checks.findings
    }
}

/// The checks of one written or stored object, and their findings so far.
struct Checks<'c, 'a> {
    policy: &'c Policy,
    facts: &'c Facts<'c>,
    subject: &'c Subject<'a>,
    /// As it is written, or as it is stored.
    object: &'c Object<'a>,
    /// Nothing in an audit.
    write: Option<&'c Write<'a>>,
    can_patch: bool,
    findings: Vec<Finding>,
}

impl Checks<'_, '_> {
    /// Asked before any lookup, so that a check that is off costs nothing.
    fn is_on(&self, check: Check) -> bool {
        check.is_on(self.policy)
    }

    fn deny(&mut self, problem: &Problem<'_>) {
        self.report(problem, Remedy::Deny(Denial::Forbidden));
    }

    fn report(&mut self, problem: &Problem<'_>, remedy: Remedy) {
        let field = problem.field();
        let parties = match self.write {
            Some(write) => Parties::of_write(write, field),
            None => Parties { owners: self.object.owner_names(&field), fields: vec![field], ..Parties::default() },
        };
        self.findings.push(Finding::new(
            problem,
            self.subject,
            problem.own_check().mode_in(self.policy),
            parties,
            remedy,
        ));
    }

    /// The owner, for the sake of these checks.
    fn look_up(&self, reference: &OwnerRef, checks: &[Check]) -> Answer {
        let mode = checks.iter().map(|check| check.mode_in(self.policy)).max().unwrap_or(Mode::Off);
        self.facts.ask(Query::Metadata(ObjectKey::of(reference, self.subject.home())), mode)
    }
}

fn controller_of(references: &[OwnerRef]) -> Option<&OwnerRef> {
    references.iter().find(|reference| reference.controller)
}
