//! What a custom resource's other API versions mean for a rule.
//!
//! The API server reads the stored object in the writer's version and stores the result. So a write in a version that has no place
//! for a field drops it, and both objects of the review lack it. Only a read of the stored object shows that, or else its entries.

use super::{
    changes::{Changes, Covered},
    rules::Rules,
    wording::Act,
};
use crate::{
    change::{Located, Verb, for_each_selected},
    facts::{Answer, ObjectKey, Query},
    fields::{Cursor, Entry, Item, Literal, Path, PathPattern, Step},
    guards::{Case, Hook},
    json::Json,
    kubernetes::{
        Kind, Subresource, join_api_version,
        versions::{Conversion, Version},
    },
    object::Object,
    policy::{ProtectRule, Site},
};

fn follow<'p>(pattern: &'p PathPattern, steps: &[Step]) -> Option<Cursor<'p>> {
    steps.iter().try_fold(pattern.start(), Cursor::enter_schema)
}

/// Whether a write has to be seen in the version at this position. A conversion that the write would not need by itself fails it
/// while the CRD's webhook is down, in every namespace. So only a path that the stored version does not have asks for one.
pub(super) fn is_needed(kind: &Kind, position: usize, site: &Site) -> bool {
    let Some(version) = kind.versions.get(position) else { return false };
    let is_named = |added: &Path| {
        follow(&site.pattern, added.steps()).is_some()
            && follow(&site.pattern, added.up(1).steps()).is_some_and(|above| !above.is_selected())
    };
    match kind.conversion {
        Conversion::BuiltIn => true,
        Conversion::None => false,
        Conversion::Webhook => position == 0 || version.adds.iter().any(is_named),
    }
}

fn lacking<'v>(version: &'v Version, site: &'v Site) -> impl Iterator<Item = &'v Path> {
    version.lacks.iter().filter(|path| follow(&site.pattern, path.steps()).is_some())
}

/// The versions in which a write that `hook` sees can drop what is at `site`.
pub(super) fn dropping(hook: &Hook, kind: &Kind, site: &Site, rule: &ProtectRule) -> Vec<String> {
    let may_drop = |(position, version): &(usize, &Version)| match (kind.conversion, hook.converts_to) {
        (Conversion::None, None) => lacking(version, site).next().is_some(),
        (Conversion::Webhook, Some(seen_in)) => *position != seen_in,
        _ => false,
    };
    if site.keys.is_some() || !rule.verbs.contains(&Verb::Remove) {
        return Vec::new();
    }
    kind.versions.iter().enumerate().filter(may_drop).map(|(_, version)| version.name.clone()).collect()
}

pub(super) fn add_dropped<'c>(rules: &Rules<'c, '_>, changes: &mut Changes<'c, '_>) {
    let Case { write, facts, .. } = rules.case;
    let Some(kind) = facts.catalog.get(&write.subject.resource).filter(|kind| kind.custom && !write.is_create()) else {
        return;
    };
    let unconverted =
        kind.versions.iter().find(|it| kind.conversion == Conversion::None && it.name == write.subject.version);
    let whole_in = match (unconverted, &write.converted_from) {
        (Some(version), _) if !version.lacks.is_empty() => join_api_version(&kind.resource.group, &kind.version),
        (None, Some(_)) => write.subject.api_version(),
        _ => return,
    };
    let manager = write.manager(changes.written.as_ref());
    for (position, site) in rules.sites.iter().enumerate().filter(|(_, site)| site.keys.is_none()) {
        let lacking: Option<Vec<&Path>> = unconverted.map(|version| lacking(version, site).collect());
        if lacking.as_ref().is_some_and(Vec::is_empty) {
            continue;
        }
        // An owner's write needs no lookup.
        let is_refused = |rule: &ProtectRule| rule.verbs.contains(&Verb::Remove) && !rule.permits(manager, &write.user);
        for rule in rules.of(position).filter(|&rule| is_refused(rule.1) && rules.selects(position, rule)) {
            let dropping =
                Dropping { case: rules.case, site, rule: rule.1, whole_in: &whole_in, lacking: lacking.as_deref() };
            if let Some(path) = dropping.find(kind) {
                changes.add(Covered { site, rule, path, act: Act::Drop { whole_in: whole_in.clone() }, change: None });
            }
        }
    }
}

/// One write that may drop what one rule protects.
struct Dropping<'d, 'c, 'a> {
    case: Case<'c, 'a>,
    site: &'d Site,
    rule: &'d ProtectRule,
    /// The API version that has the field.
    whole_in: &'d str,
    /// What the schemas show. Nothing if a webhook converts, since only that knows.
    lacking: Option<&'d [&'d Path]>,
}

impl Dropping<'_, '_, '_> {
    fn find(&self, kind: &Kind) -> Option<Path> {
        let Case { write, facts, .. } = self.case;
        let key = ObjectKey {
            api_version: self.whole_in.into(),
            kind: kind.name.clone(),
            namespace: write.subject.home().into(),
            name: write.subject.name.to_string(),
        };
        let Answer::Object(text) = facts.ask(Query::Object(key), self.rule.mode) else { return self.by_entries() };
        let Ok(stored) = Object::parse(&text) else { return self.by_entries() };
        if let Some(lacking) = self.lacking {
            let whole = stored.get(&Path::default())?;
            return lacking
                .iter()
                .find_map(|path| selected_at(whole, self.site.pattern.start(), path.steps(), &Path::default()));
        }
        // The API server will start again with the newer object, so this write is never stored.
        if stored.meta("resourceVersion") != write.old.meta("resourceVersion") {
            return None;
        }
        let mut dropped = None;
        for_each_selected(&stored, &self.site.pattern, |field| {
            if dropped.is_none() && write.old.get(&field.pointer).map(Literal::of) != field.new.map(Literal::of) {
                dropped = Some(field.path);
            }
        });
        dropped
    }

    /// For an object that the server may not read.
    fn by_entries(&self) -> Option<Path> {
        let write = self.case.write;
        let is_whole = |entry: &&Entry<'_>| entry.manager.api_version == self.whole_in;
        let Some(lacking) = self.lacking else {
            let mut claimed = write.old.entries().iter().filter(is_whole).flat_map(|entry| entry.set().leaves());
            return claimed
                .find(|path| self.site.pattern.leads_through(path) && Located::value_at(&write.old, path).is_none());
        };
        let in_own_version = |entry: &&Entry<'_>| entry.manager.api_version == write.subject.api_version();
        let claimed: Vec<Path> = write
            .old
            .entries()
            .iter()
            .filter(|it| !in_own_version(it))
            .flat_map(|entry| entry.set().leaves())
            .collect();
        // An entry names an atomic list as a whole.
        let overlaps = |a: &Path, b: &Path| a.steps().iter().zip(b.steps()).all(|(a, b)| a.name() == b.name());
        // A Scale has none of these entries, and under a rule that guards no owners anyone can remove them.
        let shows_nothing = write.subresource == Subresource::Scale || !self.rule.guards_ownership();
        lacking
            .iter()
            .find(|path| shows_nothing || claimed.iter().any(|leaf| overlaps(leaf, path)))
            .map(|&path| path.clone())
    }
}

/// The first place that `steps` lead to from `value` and that has something selected. `path` leads to `value`.
fn selected_at(value: Json<'_>, cursor: Cursor<'_>, steps: &[Step], path: &Path) -> Option<Path> {
    match steps.split_first() {
        None => cursor.selects_in(value).then(|| path.clone()),
        Some((Step::Field(name), rest)) => {
            selected_at(value.get(name)?, cursor.enter_field(name)?, rest, &path.field(name))
        }
        Some((_, rest)) => value.items().into_iter().enumerate().find_map(|(index, value)| {
            let step = Step::Index(index);
            selected_at(value, cursor.enter(&step, Some(Item { index, value }))?, rest, &path.then(step))
        }),
    }
}
