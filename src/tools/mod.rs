//! What we know about the tools that deploy to Kubernetes. Supporting another tool is one file, and a line in [`ALL`].

pub mod argo_cd;
pub mod fleet;
pub mod flux;
pub mod helm;
pub mod kubectl;
mod other;
mod pulumi;
mod terraform;

use std::{borrow::Cow, fmt};

use crate::{
    fields::{Entry, Manager, Path},
    glob::{Pattern, Patterns},
    kubernetes::{KeyKind, managers::LAST_APPLIED},
    object::{Object, Stored},
};

/// The first tool with a matching manager decides, so `other` comes last.
const ALL: [&Tool; 8] = [
    &helm::TOOL,
    &kubectl::TOOL,
    &fleet::TOOL,
    &pulumi::TOOL,
    &argo_cd::TOOL,
    &flux::TOOL,
    &terraform::TOOL,
    &other::TOOL,
];

pub struct Tool {
    /// The names that it writes under, the most exact first. A last `*` stands for any text.
    managers: &'static [(&'static str, Role)],
    /// The labels and annotations that it adds to each object, and that are in no manifest.
    adds: &'static [(KeyKind, &'static str)],
    /// The labels and annotations by which a person tells it not to delete or change an object.
    obeys: &'static [&'static str],
    /// Whether this manager of its keeps its own data in an object, such as a signing key.
    keeps_data_in: fn(&str, &Stored<'_>) -> bool,
    /// The release that deploys an object, in words, as those keys name it.
    release: fn(&Object<'_>) -> Option<String>,
    /// The same where the keys leave no doubt, and tell it from any other release.
    claim: fn(&Object<'_>) -> Option<Claim>,
    /// Which of its managers folds whose entries into its own before it applies, each by the start of its name.
    takes_over: &'static [(&'static str, &'static str)],
    /// Nothing if it does not look for drift, or asks the API server, whose answer has the held value.
    pub drift: Option<Drift>,
    /// Whether its comparison with a dry run leaves out the fields that it would not own.
    pub compares_only_its_own: bool,
    /// Whether it can be set to send a field's live value in place of the manifest's.
    pub copies_live_values: bool,
    /// The managers that run Helm charts, by the start of their names.
    runs_charts: &'static [&'static str],
}

/// A release that deploys an object. All releases of one tool write as one manager, so only a key tells them apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// What the tool calls a release.
    pub noun: &'static str,
    pub name: String,
    /// The label or annotation that has the name.
    pub key: (KeyKind, &'static str),
}

impl Claim {
    fn new(noun: &'static str, name: String, key: (KeyKind, &'static str)) -> Self {
        Self { noun, name, key }
    }

    pub fn path(&self) -> Path {
        self.key.0.container().field(self.key.1)
    }

    pub fn paths_of_name_and_namespace(&self) -> Vec<Path> {
        let (kind, key) = self.key;
        let of_namespace = key.strip_suffix("name").map(|stem| kind.container().field(&format!("{stem}namespace")));
        [self.path()].into_iter().chain(of_namespace).collect()
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {}", self.noun, self.name)
    }
}

/// One for each tool at most.
pub fn claims_on(object: &Object<'_>) -> Vec<Claim> {
    ALL.iter().filter_map(|tool| (tool.claim)(object)).collect()
}

/// How a tool shows a held value that differs from the manifest's.
#[derive(Clone, Copy)]
pub struct Drift {
    pub tool: &'static str,
    pub status: &'static str,
    /// What its release needs against that.
    pub setting: &'static str,
}

/// What a manager does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It deploys with server-side apply and no force, so a field that another manager owns gives it a 409.
    AppliesUnforced,
    /// It forces each server-side apply. Any other write of its own is made in the given way.
    AppliesForced(Update),
    /// It deploys with updates, which never conflict.
    Updates(Update),
    /// It compares what it sent with what was stored, so a held count would give it an error or a
    /// lasting diff. The text is the setting that makes it leave the count alone.
    Compares(&'static str),
    /// A person at a terminal or in a console.
    Person,
    /// It makes a whole object, once.
    Maker,
    Unknown,
}

/// How a write that is no server-side apply is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Update {
    /// The manifest is in the last-applied annotation.
    ClientSideApply,
    /// The whole manifest is sent.
    Replace,
    /// A patch of whatever its dry run has that the object lacks.
    Correction,
    Patch,
}

impl Role {
    fn deploys(self) -> bool {
        matches!(self, Self::AppliesUnforced | Self::AppliesForced(_) | Self::Updates(_))
    }
}

impl Tool {
    /// For the files to start from.
    const PLAIN: Self = Self {
        managers: &[],
        adds: &[],
        obeys: &[],
        keeps_data_in: |_, _| false,
        release: |_| None,
        claim: |_| None,
        takes_over: &[],
        drift: None,
        compares_only_its_own: false,
        copies_live_values: false,
        runs_charts: &[],
    };

    pub fn release_of(&self, object: &Object<'_>) -> Option<String> {
        (self.release)(object)
    }

    /// Such as "Argo CD shows that as OutOfSync, unless the Application web has ...".
    pub fn drift_in_words(&self, object: &Object<'_>) -> Option<String> {
        let Drift { tool, status, setting } = self.drift?;
        let release = self.release_of(object).unwrap_or_else(|| "its release".into());
        Some(format!("{tool} shows a value that is held as {status}, unless {release} has {setting}."))
    }

    pub fn added_keys(&self) -> &'static [(KeyKind, &'static str)] {
        self.adds
    }

    pub fn writes_as(&self, manager: &str) -> bool {
        self.role_of(manager).is_some()
    }

    fn role_of(&self, manager: &str) -> Option<Role> {
        let matches = |name: &str| name.strip_suffix('*').map_or(name == manager, |start| manager.starts_with(start));
        self.managers.iter().find(|(name, _)| matches(name)).map(|(_, role)| *role)
    }
}

/// The tool that writes under this name.
pub fn of(manager: &str) -> &'static Tool {
    ALL.into_iter().find(|tool| tool.role_of(manager).is_some()).unwrap_or(&other::TOOL)
}

pub fn role(manager: &str) -> Role {
    ALL.iter().find_map(|tool| tool.role_of(manager)).unwrap_or(Role::Unknown)
}

/// Whether a person is at work. `kubectl` is also the name of a deploy, but only of one that `applies` server-side.
pub fn is_person(manager: &str, applies: bool) -> bool {
    role(manager) == Role::Person || (manager == kubectl::SERVER_SIDE_APPLY && !applies)
}

/// Whether this is a console that writes under an identity of its own, whoever uses it.
pub fn hides_the_person(manager: &str) -> bool {
    manager == argo_cd::SERVER
}

pub fn is_deployer(manager: &str) -> bool {
    role(manager).deploys()
}

/// Whether a field that another manager owns gives this one a 409.
pub fn can_conflict(manager: &str) -> bool {
    !matches!(role(manager), Role::AppliesForced(_) | Role::Updates(_))
}

pub fn forces(manager: &str) -> bool {
    matches!(role(manager), Role::AppliesForced(_))
}

/// Whether `applier` takes what `manager` owns before it applies, so that it prunes what its manifest lacks.
pub fn takes_over(applier: &str, manager: &Manager<'_>) -> bool {
    let is_own = manager.is_apply() && manager.name == applier;
    let is_meant = |(own, other): &(&str, &str)| applier.starts_with(own) && manager.name.starts_with(other);
    !is_own && !manager.is_shelter && manager.subresource.is_empty() && of(applier).takes_over.iter().any(is_meant)
}

/// The manager that deploys an object, if it is of a tool that shows a held value as drift.
pub fn that_shows_drift<'o>(object: &'o Object<'_>) -> Option<&'o str> {
    let mut names = object.entries().iter().map(|entry| &*entry.manager.name);
    names.find(|name| is_deployer(name) && of(name).drift.is_some())
}

/// The last manifest of `deployer`, if it applied that client-side and has not applied server-side since.
pub fn last_manifest<'a>(object: &Object<'a>, deployer: &str) -> Option<Cow<'a, str>> {
    let path = KeyKind::Annotation.container().field(LAST_APPLIED);
    let updater = &object.owners_of(&path).find(|it| it.manager.name == deployer && !it.manager.is_apply())?.manager;
    let is_later = |Entry { manager, .. }: &Entry<'_>| {
        manager.is_apply() && manager.name == deployer && manager.time >= updater.time
    };
    if object.entries().iter().any(is_later) { None } else { object.annotation(LAST_APPLIED) }
}

/// What `test` says of that manifest.
pub fn has_declared(object: &Object<'_>, deployer: &str, test: impl Fn(&Object<'_>) -> bool) -> Option<bool> {
    Some(test(&Object::parse(&last_manifest(object, deployer)?).ok()?))
}

/// Whether it creates a chart's hooks anew each time, as Helm does.
pub fn runs_charts(manager: &str) -> bool {
    of(manager).runs_charts.iter().any(|own| manager.starts_with(own))
}

pub fn way_to_update(manager: &str) -> Update {
    match role(manager) {
        Role::AppliesForced(way) | Role::Updates(way) => way,
        _ => Update::Patch,
    }
}

/// The setting that makes this manager leave a count alone, if holding the count would upset it.
pub fn setting_for_counts(manager: &str) -> Option<&'static str> {
    if let Role::Compares(setting) = role(manager) { Some(setting) } else { None }
}

/// The managers that deploy, each of which names itself in every write. They are the default `appliers`.
pub fn deployers() -> impl Iterator<Item = &'static str> {
    let all = managers_that(Role::deploys);
    let has_wider = |name: &str| {
        let mut starts =
            managers_that(|role| matches!(role, Role::AppliesForced(_))).filter_map(|it| it.strip_suffix('*'));
        !name.ends_with('*') && starts.any(|start| name.starts_with(start))
    };
    all.filter(move |name| !has_wider(name))
}

pub fn unforced_appliers() -> impl Iterator<Item = &'static str> {
    managers_that(|role| role == Role::AppliesUnforced)
}

/// Whether a list of deployers means `manager`. A tool's own pattern, such as `argocd-*`, does not mean its people.
pub fn is_among(listed: &Patterns, manager: &str) -> bool {
    let excepts_it = |pattern: &Pattern| {
        !pattern.is_literal() && role(manager) == Role::Person && deployers().any(|own| own == pattern.as_str())
    };
    listed.iter().any(|pattern| pattern.matches(manager) && !excepts_it(pattern))
}

/// Whether a tool adds this label or annotation to the objects that it deploys.
pub fn adds(kind: KeyKind, key: &str) -> bool {
    ALL.iter().any(|tool| tool.adds.contains(&(kind, key)))
}

/// Whether this label or annotation tells a tool to leave its object alone. Pruning it could get the object deleted.
pub fn is_obeyed(path: &Path) -> bool {
    KeyKind::of(path).is_some_and(|kind| ALL.iter().any(|tool| tool.obeys.contains(&kind.key_in(path))))
}

pub fn keeps_data_in(manager: &str, stored: &Stored<'_>) -> bool {
    (of(manager).keeps_data_in)(manager, stored)
}

fn managers_that(is_wanted: fn(Role) -> bool) -> impl Iterator<Item = &'static str> {
    ALL.into_iter().flat_map(|tool| tool.managers).filter(move |(_, role)| is_wanted(*role)).map(|(name, _)| *name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_appliers_are_the_released_ones_and_mean_no_person() {
        let mut names: Vec<&str> = deployers().collect();
        names.sort_unstable();
        assert_eq!(
            names.join(" "),
            "argocd-* fleetagent helm helm-controller kubectl kubectl-client-side-apply kubectl-replace \
             kustomize-controller pulumi-kubernetes* pulumi-resource-kubernetes terraform-provider-helm*"
        );
        let defaults = Patterns::of(names);
        assert!(is_among(&defaults, "argocd-controller") && !is_among(&defaults, "argocd-server"));
        assert!(is_among(&Patterns::of(["argocd-server"]), "argocd-server"));
        assert!(is_among(&Patterns::of(["kubectl-*"]), "kubectl-edit"));
    }

    #[test]
    fn each_tool_names_its_release() {
        let cases = [
            ("helm", r#""annotations":{"meta.helm.sh/release-name":"web"}"#, "the Helm release web"),
            (
                "argocd-controller",
                r#""annotations":{"argocd.argoproj.io/tracking-id":"web:apps/Deployment:a/b"}"#,
                "the Application web",
            ),
            ("kustomize-controller", r#""labels":{"kustomize.toolkit.fluxcd.io/name":"web"}"#, "the Kustomization web"),
            ("helm-controller", r#""labels":{"helm.toolkit.fluxcd.io/name":"web"}"#, "the HelmRelease web"),
            ("fleetagent", r#""annotations":{"meta.helm.sh/release-name":"web"}"#, "the bundle web"),
        ];
        for (manager, keys, release) in cases {
            let text = format!(r#"{{"metadata":{{{keys}}}}}"#);
            assert_eq!(of(manager).release_of(&Object::parse(&text).unwrap()).as_deref(), Some(release));
        }
    }
}
