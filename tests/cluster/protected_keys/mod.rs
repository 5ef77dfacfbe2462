mod concurrency;
mod copies;
mod detours;
mod dropped;
mod fail_closed;
mod field_migration;
mod fields;
mod fields_closed;
mod migration;
mod modes;
mod nodes;
mod ownership;
mod pruning;
mod recipes;
mod routes;
mod subresources;

use crate::support::Client;

const DENY: &str = "deny.example.com/key";
const RESTORE: &str = "restore.example.com/key";
const CHANGED: &str = "protectedKeys/changed";

/// The owner of the shared policy's `deny` and `restore` rules.
fn keeper(ns: &Client) -> Client {
    ns.as_account("platform/keeper").by("keeper")
}

fn mallory(ns: &Client) -> Client {
    ns.as_user("mallory", &[]).by("mallory")
}
