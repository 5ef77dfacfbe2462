//! An object's owners, and theirs.

use std::collections::HashSet;

use serde::Serialize;

use crate::{
    cli::output::{BAD, PLAIN, Text},
    facts::{Answer, Facts, ObjectKey, Query},
    object::{OwnerRef, Stored},
    policy::Mode,
};

/// Keeps a tangle of references from becoming an endless drawing.
const MAX_LINKS: usize = 100;

#[derive(Serialize)]
pub struct Link {
    kind: String,
    name: String,
    controller: bool,
    broken: bool,
    note: Option<&'static str>,
    owners: Vec<Link>,
}

pub fn above(facts: &Facts<'_>, Stored { subject, object }: &Stored<'_>) -> Vec<Link> {
    let mut walk =
        Walk { facts, namespace: subject.home(), path: HashSet::from([object.meta_text("uid").into()]), links: 0 };
    walk.follow(&object.references())
}

struct Walk<'w> {
    facts: &'w Facts<'w>,
    namespace: &'w str,
    /// The UIDs from the object up to here.
    path: HashSet<String>,
    links: usize,
}

impl Walk<'_> {
    fn follow(&mut self, references: &[OwnerRef]) -> Vec<Link> {
        references.iter().map(|reference| self.link(reference)).collect()
    }

    fn link(&mut self, reference: &OwnerRef) -> Link {
        let link = |broken, note, owners| Link {
            kind: reference.kind.clone(),
            name: reference.name.clone(),
            controller: reference.controller,
            broken,
            note,
            owners,
        };
        let fault = |note| link(true, Some(note), Vec::new());
        self.links += 1;
        if self.path.contains(&reference.uid) {
            return fault("closes a cycle");
        }
        if self.links > MAX_LINKS {
            return link(false, Some("not followed"), Vec::new());
        }
        match self.facts.ask(Query::Metadata(ObjectKey::of(reference, self.namespace)), Mode::Audit) {
            Answer::Found(owner) if owner.uid == reference.uid => {
                self.path.insert(owner.uid.clone());
                let owners = self.follow(&owner.references);
                self.path.remove(&owner.uid);
                link(false, owner.terminating.then_some("terminating"), owners)
            }
            Answer::Found(_) => fault("has another UID now"),
            Answer::Missing => fault("does not exist here"),
            Answer::NotServed => fault("its kind is not served"),
            Answer::Namespaced => fault("is namespaced, and cannot own a cluster-scoped object"),
            Answer::Unknown
            | Answer::Labels(_)
            | Answer::Workloads(_)
            | Answer::Autoscalers(_)
            | Answer::Release(_)
            | Answer::Object(_) => link(false, Some("could not be read"), Vec::new()),
        }
    }
}

pub fn draw(text: &mut Text, links: &[Link], indent: &str) {
    for (index, link) in links.iter().enumerate() {
        let (branch, stem) = if index + 1 == links.len() { ("└─", "   ") } else { ("├─", "│  ") };
        let role = if link.controller { "controlled by" } else { "owned by" };
        let note = link
            .note
            .map(|note| format!("  [{}{note}]", if link.broken { "BROKEN: " } else { "" }))
            .unwrap_or_default();
        text.line(
            if link.broken { BAD } else { PLAIN },
            format!("{indent}{branch} {role} {} {}{note}", link.kind, link.name),
        );
        draw(text, &link.owners, &format!("{indent}{stem}"));
    }
}
