//! Go clients keep an idle connection for 90 s, and get an EOF if the server closes it sooner.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests fail as tests do")]

#[path = "../support/mod.rs"]
mod support;

use support::{Connection, Server, binary, objects::config_map, policy, review_of};

#[test]
fn an_idle_connection_outlasts_90_seconds() {
    let (server, folder) = Server::standalone(Server::command(binary()), &policy(""));
    let body = review_of("shop", &config_map("c"), &config_map("c")).to_string();
    let mut idle = Connection::open(server.address, &folder.join("tls.crt")).unwrap();
    assert_eq!(idle.post("/mutate", body.as_bytes()).0, 200);

    // Waits for a close that must not come, for as long as the read timeout of 90 s.
    assert_eq!(idle.receive().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    assert_eq!(idle.post("/mutate", body.as_bytes()).0, 200);
}
