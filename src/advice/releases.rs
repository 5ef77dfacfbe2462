//! The commands that are advised for a whole Helm release.

use super::{Flags, Remedy, Way, flag};
use crate::{
    object::Subject,
    tools::helm::{self, ReleaseName},
};

/// A `fieldwarden` command on one release.
pub fn command(verb: &str, release: &ReleaseName, arguments: &str, flags: &Flags) -> String {
    let [name, namespace] = [flag("helm-release", &release.name), flag("namespace", &release.namespace)];
    format!("fieldwarden {verb}{name}{namespace}{arguments}{}{}", flags.cluster, flags.policy_file)
}

pub fn compare(release: &ReleaseName, flags: &Flags) -> Remedy {
    let purpose = "To see the live values beside the release's, and how to keep or overwrite them";
    Remedy::run(purpose, command("move", release, " --to helm --dry-run", flags))
}

/// Helm has other names for the flags that choose a cluster, so its commands are only named.
pub fn end_pending(release: &ReleaseName, deployed: Option<u64>) -> Remedy {
    let way_out = match deployed {
        Some(number) => format!("roll {} back to revision {number}, which also undoes hand edits", release.name),
        None => "delete the Secret of that revision, and install again".into(),
    };
    Remedy::new(Way::Edit, format!("Wait for that operation. If it was stopped, {way_out}."))
}

pub fn keep(subject: &Subject<'_>, flags: &Flags) -> Remedy {
    Remedy::run(&format!("To keep {subject}"), keeping(subject, &flags.cluster))
}

/// The command after which no upgrade by Helm deletes the object.
pub fn keeping(subject: &Subject<'_>, cluster_flags: &str) -> String {
    format!(
        "kubectl annotate {} {}={} --overwrite{}",
        subject.as_arguments(),
        helm::RESOURCE_POLICY,
        helm::KEEP,
        cluster_flags
    )
}
