//! How a tool deploys one object, and what it adds to the manifest on the way.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    cli::manifests::Manifest,
    fields::Manager,
    json::Json,
    kubernetes::{KeyKind, managers::LAST_APPLIED},
    object::Object,
    tools::{self, Role, Update, argo_cd, helm},
};

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Way {
    #[default]
    ServerSide,
    ClientSide,
    Replace,
}

/// What the command line says of the deploy.
#[derive(Clone, Copy)]
pub struct Deploy<'d> {
    pub manager: &'d str,
    pub force: bool,
    pub server_side: bool,
}

impl<'d> Deploy<'d> {
    pub fn forces(self) -> bool {
        self.force || tools::forces(self.manager)
    }

    pub fn way(self, manifest: &Object<'_>, live: &Object<'_>) -> Way {
        if self.server_side || !live.has_content() {
            return Way::ServerSide;
        }
        match tools::role(self.manager) {
            Role::Updates(Update::ClientSideApply) => Way::ClientSide,
            Role::Updates(Update::Replace) => Way::Replace,
            Role::AppliesForced(Update::ClientSideApply) => self.way_of_argo_cd(manifest, live),
            _ => Way::ServerSide,
        }
    }

    /// The Application's options are not at hand, but its last sync shows them.
    fn way_of_argo_cd(self, manifest: &Object<'_>, live: &Object<'_>) -> Way {
        let asks_for = |option| argo_cd::has_option(manifest, argo_cd::SYNC_OPTIONS, option);
        let is_a_sync = |it: &&Manager<'_>| argo_cd::syncs_as(&it.name) && !it.is_shelter;
        let syncs = live.entries().iter().map(|entry| &entry.manager).filter(is_a_sync);
        match syncs.max_by_key(|manager| (&manager.time, manager.is_apply())) {
            _ if asks_for("Replace=true") => Way::Replace,
            _ if asks_for("ServerSideApply=false") => Way::ClientSide,
            _ if asks_for(argo_cd::SERVER_SIDE_APPLY) => Way::ServerSide,
            Some(last) if last.is_apply() => Way::ServerSide,
            Some(last) if last.name == argo_cd::REPLACER => Way::Replace,
            None if self.force => Way::ServerSide,
            _ => Way::ClientSide,
        }
    }

    /// The name that the write has in managedFields.
    pub fn manager_for(self, way: Way) -> &'d str {
        if way == Way::Replace && argo_cd::syncs_as(self.manager) { argo_cd::REPLACER } else { self.manager }
    }

    /// The manifest with the labels and annotations that this tool has added to the live object.
    pub fn as_deployed(self, manifest: &Manifest, live: &Object<'_>) -> Value {
        let (tool, mut deployed) = (tools::of(self.manager), manifest.0.clone());
        let is_argo_cd = argo_cd::syncs_as(self.manager);
        let mut keys = tool.added_keys().to_vec();
        if tools::runs_charts(self.manager) && !is_argo_cd && helm::is_in_a_release(live) {
            keys.extend(helm::ADDS);
        }
        if is_argo_cd && live.labels().get(argo_cd::INSTANCE) == argo_cd::application(live).as_ref() {
            keys.push((KeyKind::Label, argo_cd::INSTANCE));
        }
        for (kind, key) in keys.into_iter().filter(|(_, key)| *key != LAST_APPLIED) {
            let path = kind.container().field(key);
            let is_its_own = |name: &str| name == self.manager || (is_argo_cd && argo_cd::syncs_as(name));
            let has_added_it = live.owners_of(&path).any(|entry| is_its_own(&entry.manager.name))
                || (self.manager == helm::MANAGER && helm::is_in_a_release(live));
            if let (true, Some(value)) = (has_added_it, live.get(&path).and_then(Json::text)) {
                json_patch::merge(&mut deployed, &json!({"metadata": {format!("{}s", kind.noun()): {key: value}}}));
            }
        }
        deployed
    }

    /// Without this, the webhook would take a dry run on an object that is synced client-side for Argo CD's own diff.
    pub fn announce_switch(self, deployed: &mut Value, live: &Object<'_>) {
        let has_applied =
            live.entries().iter().any(|it| it.manager.applies_object() && it.manager.name == self.manager);
        if argo_cd::syncs_as(self.manager) && live.has_content() && !has_applied {
            let options = &mut deployed["metadata"]["annotations"][argo_cd::SYNC_OPTIONS];
            let all = options.as_str().into_iter().chain([argo_cd::SERVER_SIDE_APPLY]);
            *options = all.collect::<Vec<_>>().join(",").into();
        }
    }
}
