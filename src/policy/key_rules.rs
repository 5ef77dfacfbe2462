//! Which `protect` rules cover which keys of one object.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeSet, HashMap},
};

use super::{ProtectRule, Protection, Site};
use crate::{
    change::selected,
    fields::Path,
    kubernetes::server_set::Moment,
    object::{Object, Subject},
};

/// Remembers what it has read of the object, since that can have thousands of keys.
pub struct KeyRules<'c, 'a> {
    protection: &'c Protection,
    subject: &'c Subject<'a>,
    object: &'c Object<'a>,
    moment: Moment,
    sites: Vec<Known<'c>>,
}

struct Known<'c> {
    site: &'c Site,
    keys: OnceCell<BTreeSet<Path>>,
    /// Whether the selector of the rule at each position matches.
    selected: RefCell<HashMap<usize, bool>>,
}

impl<'c, 'a> KeyRules<'c, 'a> {
    pub fn new(protection: &'c Protection, subject: &'c Subject<'a>, object: &'c Object<'a>, moment: Moment) -> Self {
        let known = |site| Known { site, keys: OnceCell::new(), selected: RefCell::default() };
        Self {
            protection,
            subject,
            object,
            moment,
            sites: protection.sites_in(&subject.resource).iter().map(known).collect(),
        }
    }

    /// The rules that protect a key at or under `path`, be it the object's own or a template's.
    /// Whoever owns an atomic list or map, such as the taints, answers for every key in it.
    pub fn on(&self, path: &Path) -> Vec<&'c ProtectRule> {
        let mut rules = Vec::new();
        for known in self.sites.iter().filter(|known| known.site.place.pattern.leads_through(path)) {
            let pattern = &known.site.place.pattern;
            if pattern.selects(path) {
                rules.extend(self.on_key(known, path));
                continue;
            }
            let keys = known.keys.get_or_init(|| selected(self.object, pattern).into_iter().collect());
            rules.extend(
                keys.range(path..).take_while(|key| key.is_within(path)).flat_map(|key| self.on_key(known, key)),
            );
        }
        rules
    }

    fn on_key(&self, Known { site, selected, .. }: &Known<'_>, key: &Path) -> Vec<&'c ProtectRule> {
        let rules = self.protection.rules_at(self.subject, site, key, self.moment).into_iter();
        let selects = |&(position, rule): &(usize, &ProtectRule)| {
            let decide = || rule.selects(&[self.object], site.labels_for(position));
            *selected.borrow_mut().entry(position).or_insert_with(decide)
        };
        rules.filter(selects).map(|(_, rule)| rule).collect()
    }
}
