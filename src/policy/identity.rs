//! Who a policy means: identities, which the API server proves, and managers, which are claims.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    change::User,
    glob::{Pattern, Patterns},
    kubernetes::identities::ACCOUNT_PREFIX,
};

/// A ServiceAccount pattern: namespace/name.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct ServiceAccount {
    written: String,
    username: Pattern,
}

impl TryFrom<String> for ServiceAccount {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        match written.split('/').collect::<Vec<_>>().as_slice() {
            [namespace, name] if !namespace.is_empty() && !name.is_empty() && !written.contains(':') => {
                let username = Pattern::try_from(format!("{ACCOUNT_PREFIX}{namespace}:{name}"))?;
                Ok(Self { written, username })
            }
            _ => Err(format!("`{written}` is not a ServiceAccount; write it as namespace/name")),
        }
    }
}

/// Users, groups and ServiceAccounts, of which one must match.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Identities {
    users: Patterns,
    pub groups: Patterns,
    service_accounts: Vec<ServiceAccount>,
}

impl Identities {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.usernames().next().is_none()
    }

    /// The patterns for a username, ServiceAccounts included.
    pub fn usernames(&self) -> impl Iterator<Item = &Pattern> {
        self.users.iter().chain(self.service_accounts.iter().map(|account| &account.username))
    }

    pub fn includes(&self, user: &User<'_>) -> bool {
        self.usernames().any(|pattern| pattern.matches(&user.username))
            || user.groups.iter().any(|group| self.groups.matches(group))
    }

    /// Each as `user ada`, `group ops` or `ServiceAccount shop/deployer`.
    pub(super) fn names(&self) -> Vec<String> {
        let users = self.users.iter().map(|user| format!("user {user}"));
        let groups = self.groups.iter().map(|group| format!("group {group}"));
        let accounts = self.service_accounts.iter().map(|account| format!("ServiceAccount {}", account.written));
        users.chain(groups).chain(accounts).collect()
    }
}

impl fmt::Display for Identities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names().join(" or "))
    }
}

/// A writer whom a rule means.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "OwnerEntry")]
#[schemars(with = "OwnerEntry")]
pub struct Owner {
    pub managers: Option<Patterns>,
    pub identities: Option<Identities>,
}

/// The writer must match managers, if given, and one of the identities, if any is given.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct OwnerEntry {
    #[serde(default, deserialize_with = "given")]
    managers: Option<Patterns>,
    #[serde(default, deserialize_with = "given")]
    users: Option<Patterns>,
    #[serde(default, deserialize_with = "given")]
    groups: Option<Patterns>,
    #[serde(default, deserialize_with = "given")]
    service_accounts: Option<Vec<ServiceAccount>>,
}

/// Reads a key without a value as an empty list, so that it is not taken for an omitted one.
pub(super) fn given<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

impl TryFrom<OwnerEntry> for Owner {
    type Error = &'static str;

    // An empty list must not read as "no restriction": a template that renders one would open the rule.
    fn try_from(OwnerEntry { managers, users, groups, service_accounts }: OwnerEntry) -> Result<Self, Self::Error> {
        let identities = (users.is_some() || groups.is_some() || service_accounts.is_some()).then(|| Identities {
            users: users.unwrap_or_default(),
            groups: groups.unwrap_or_default(),
            service_accounts: service_accounts.unwrap_or_default(),
        });
        match (&managers, &identities) {
            (None, None) => Err("an owner needs managers, users, groups or serviceAccounts"),
            (Some(managers), _) if managers.is_empty() => Err("`managers` is empty; list one, or leave the field out"),
            (_, Some(identities)) if identities.is_empty() => {
                Err("this owner's users, groups and serviceAccounts are empty; list one")
            }
            _ => Ok(Self { managers, identities }),
        }
    }
}

impl Owner {
    /// Where the writer's `manager` cannot be told, identity alone decides.
    pub(super) fn includes(&self, manager: Option<&str>, user: &User<'_>) -> bool {
        let proven = || self.identities.as_ref().map(|identities| identities.includes(user));
        match self.managers.as_ref().zip(manager) {
            Some((managers, manager)) => managers.matches(manager) && proven() != Some(false),
            None => proven() == Some(true),
        }
    }

    pub(super) fn lists(&self, manager: &str) -> bool {
        self.managers.as_ref().is_some_and(|managers| managers.matches(manager))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let managers = self.managers.iter().map(|managers| format!("manager {managers}"));
        let identities = self.identities.iter().map(Identities::to_string);
        f.write_str(&managers.chain(identities).collect::<Vec<_>>().join(" as "))
    }
}
