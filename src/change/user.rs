//! Who the API server says is writing.

use std::borrow::Cow;

use crate::{
    json::{Json, text_of},
    kubernetes::{identities, managers},
};

/// An authenticated identity. Unlike a field manager's name, a client cannot choose it.
#[derive(Debug, Default)]
pub struct User<'a> {
    pub username: Cow<'a, str>,
    pub groups: Vec<Cow<'a, str>>,
}

impl<'a> User<'a> {
    pub fn read(user_info: Json<'a>) -> Self {
        let groups = user_info.get("groups").map(Json::items).unwrap_or_default();
        Self {
            username: text_of(user_info.get("username")),
            groups: groups.into_iter().filter_map(Json::text).collect(),
        }
    }

    pub fn is_built_in(&self) -> bool {
        identities::is_built_in(&self.username)
    }

    pub fn is_kubelet(&self) -> bool {
        self.groups.iter().any(|group| group == identities::KUBELET_GROUP)
    }

    pub fn is_kubelet_of(&self, node: &str) -> bool {
        self.username.strip_prefix("system:node:") == Some(node) && self.is_kubelet()
    }

    /// A field manager name for a writer that sent none.
    pub fn manager_name(&self) -> String {
        if self.is_built_in() {
            return managers::CONTROLLER_MANAGER.into();
        }
        let account = self.username.strip_prefix(identities::ACCOUNT_PREFIX).and_then(|rest| rest.split_once(':'));
        let name = account.map_or(self.username.as_ref(), |(_, name)| name);
        let known = managers::SCALER_ACCOUNTS.iter().find(|(known, _)| account.is_some() && *known == name);
        let name = known.map_or(name, |(_, manager)| manager);
        // The API server refuses what Go calls unprintable, which no letter or digit is.
        let mut name = name.replace(|c: char| !c.is_alphanumeric() && !c.is_ascii_graphic(), "-");
        name.truncate(name.floor_char_boundary(managers::MAX_NAME_LENGTH));
        if name.is_empty() { "unknown".into() } else { name }
    }
}
