//! The `protect` rules, compiled into the places where a protected key can be written.

use std::collections::BTreeMap;

use super::{Mode, OnViolation, format, identity::Owner};
use crate::{
    change::User,
    fields::Path,
    glob::{PatternIndex, Patterns},
    kubernetes::{
        KeyKind, KeyPlace, Resource, copies,
        server_set::{self, Moment},
    },
    object::Subject,
};

#[derive(Debug, Default)]
pub struct Protection {
    pub rules: Vec<ProtectRule>,
    /// The guard and its CEL condition both work from these.
    pub sites: BTreeMap<Resource, Vec<Site>>,
}

#[derive(Debug)]
pub struct ProtectRule {
    pub name: String,
    pub mode: Mode,
    pub namespaces: Patterns,
    pub owners: Vec<Owner>,
    pub on_violation: OnViolation,
    pub fails_closed: bool,
    keys: [Patterns; KeyKind::ALL.len()],
}

/// A place in one resource's objects, and the rules that cover it. A rule on the labels of `pods`
/// has a site in Pods, one in the pod template of Deployments, and so on.
#[derive(Debug)]
pub struct Site {
    pub place: KeyPlace,
    /// Positions in [`Protection::rules`].
    pub rules: Vec<usize>,
    index: PatternIndex,
}

impl Protection {
    pub(super) fn compile(rules: Vec<format::ProtectRule>, top_mode: Mode) -> Self {
        let mut protection = Self::default();
        for rule in rules.into_iter().filter(|rule| rule.mode.min(top_mode) != Mode::Off) {
            for kind in KeyKind::ALL.into_iter().filter(|&kind| !rule.patterns(kind).is_empty()) {
                for (resource, place) in rule.resources.iter().flat_map(|target| copies::origins(target, kind)) {
                    protection.cover(resource, place, rule.patterns(kind));
                }
            }
            protection.rules.push(ProtectRule {
                keys: KeyKind::ALL.map(|kind| rule.patterns(kind).clone()),
                name: rule.name,
                mode: rule.mode.min(top_mode),
                namespaces: rule.namespaces,
                owners: rule.owners,
                on_violation: rule.on_violation,
                fails_closed: !rule.fail_open,
            });
        }
        protection
    }

    /// Files the rule that is about to be added under one of its places.
    fn cover(&mut self, resource: Resource, place: KeyPlace, keys: &Patterns) {
        let (position, sites) = (self.rules.len(), self.sites.entry(resource).or_default());
        let at = sites.iter().position(|site| site.place == place).unwrap_or_else(|| {
            sites.push(Site { place, rules: Vec::new(), index: PatternIndex::default() });
            sites.len() - 1
        });
        let site = &mut sites[at];
        if site.rules.last() != Some(&position) {
            site.rules.push(position);
            keys.iter().for_each(|pattern| site.index.insert(pattern, position));
        }
    }

    pub fn sites_in(&self, resource: &Resource) -> &[Site] {
        self.sites.get(resource).map_or(&[], Vec::as_slice)
    }

    /// The rules that protect the key at `path`, with their positions.
    pub fn rules_at(
        &self,
        subject: &Subject<'_>,
        site: &Site,
        path: &Path,
        moment: Moment,
    ) -> Vec<(usize, &ProtectRule)> {
        let key = site.place.kind.key_in(path);
        let rules = site.rules_for(key).into_iter().map(|position| (position, &self.rules[position]));
        let rules: Vec<_> = rules.filter(|(_, rule)| rule.namespaces.matches(&subject.namespace)).collect();
        let is_set_by_server =
            || server_set::patterns(&subject.resource, site.place.kind, moment).any(|it| it.matches(key));
        if rules.is_empty() || is_set_by_server() { Vec::new() } else { rules }
    }

    /// The rules that protect one of an object's own keys.
    pub fn own_rules(&self, subject: &Subject<'_>, kind: KeyKind, path: &Path, moment: Moment) -> Vec<&ProtectRule> {
        let sites = self.sites_in(&subject.resource).iter().filter(|site| site.place.is_own && site.place.kind == kind);
        sites.flat_map(|site| self.rules_at(subject, site, path, moment)).map(|(_, rule)| rule).collect()
    }
}

impl Site {
    /// The positions of the rules that protect `key` here, in any namespace.
    pub fn rules_for(&self, key: &str) -> Vec<usize> {
        self.index.matching(key)
    }
}

impl ProtectRule {
    pub fn patterns(&self, kind: KeyKind) -> &Patterns {
        &self.keys[kind as usize]
    }

    /// Whether the writer is an owner. Where its `manager` cannot be told, identity alone decides.
    pub fn permits(&self, manager: Option<&str>, user: &User<'_>) -> bool {
        self.owners.iter().any(|owner| {
            let proven = owner.identities.as_ref().map(|identities| identities.includes(user));
            match owner.managers.as_ref().zip(manager) {
                Some((managers, manager)) => managers.matches(manager) && proven != Some(false),
                None => proven == Some(true),
            }
        })
    }

    pub fn lists_manager(&self, manager: &str) -> bool {
        self.owners.iter().flat_map(|owner| &owner.managers).any(|managers| managers.matches(manager))
    }

    /// Whether `manager` is surely not an owner's, which only a rule that names them all can tell.
    pub fn rules_out_manager(&self, manager: &str) -> bool {
        !self.owners.is_empty()
            && self.owners.iter().all(|owner| owner.managers.is_some())
            && !self.lists_manager(manager)
    }

    /// The owners in words.
    pub fn owners_text(&self) -> String {
        if self.owners.is_empty() {
            return "an exempt identity".into();
        }
        self.owners.iter().map(Owner::to_string).collect::<Vec<_>>().join(", or ")
    }
}
