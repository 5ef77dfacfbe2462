//! Ways to a cluster that kubectl takes. Each is tried with kubectl too, so that the set-up is known to be right.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use axum::{Router, extract::Request, http::StatusCode, response::Redirect, routing::any};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};

use crate::{
    planes::{exclusive, namespace, shared},
    support::{Object, Output, Process, Tool, binary, free_port, mock_server, objects, run, scratch_dir, wait_until},
};

/// A name that only our proxies know.
const HIDDEN: &str = "cluster.invalid";

fn kubeconfig(edit: impl FnOnce(Value) -> Value) -> PathBuf {
    let admin: Value = serde_json::from_str(&fs::read_to_string(&shared().plane.kubeconfig).unwrap()).unwrap();
    let path = scratch_dir().join("kubeconfig");
    fs::write(&path, edit(admin).to_string()).unwrap();
    path
}

fn with_variables(program: &Path, arguments: &str, variables: &[(&str, &str)]) -> Output {
    let mut command = shared().plane.command(program);
    for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
        command.env_remove(name);
    }
    run(command.args(arguments.split(' ')).envs(variables.iter().copied()), "")
}

#[track_caller]
fn both_reach_it(variables: &[(&str, &str)]) {
    with_variables(&Tool::Kubectl.path(), "get namespace default", variables).ok();
    let explained = with_variables(binary(), "explain namespace default", variables).ok().stdout;
    assert!(explained.contains("Namespace default"), "{explained}");
}

/// A proxy on loopback that leads to the API server, whatever is asked for, once `greet` has let the client in.
fn gate(greet: fn(&mut TcpStream) -> io::Result<bool>) -> SocketAddr {
    let (listener, backend) = (TcpListener::bind("127.0.0.1:0").unwrap(), shared().plane.address);
    let address = listener.local_addr().unwrap();
    let serve = move |mut client: TcpStream| {
        if greet(&mut client)? {
            let mut server = TcpStream::connect(backend)?;
            let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
            thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(std::net::Shutdown::Both)));
            io::copy(&mut server, &mut client)?;
        }
        io::Result::Ok(())
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(thread::spawn(move || serve(client)))));
    address
}

fn http_greeting(client: &mut TcpStream) -> io::Result<bool> {
    let head: Vec<String> =
        BufReader::new(&*client).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    // ada:p@ss
    let is_known = head.iter().any(|line| line.ends_with("Basic YWRhOnBAc3M="));
    client.write_all(if is_known { b"HTTP/1.1 200 OK\r\n\r\n" } else { b"HTTP/1.1 407 Who\r\n\r\n" })?;
    Ok(is_known)
}

fn socks_greeting(client: &mut TcpStream) -> io::Result<bool> {
    // Passes over `skipped` bytes, and then reads a length and that many more.
    let counted = |mut client: &TcpStream, skipped: usize| {
        let mut head = vec![0; skipped + 1];
        client.read_exact(&mut head)?;
        let mut text = vec![0; head[skipped].into()];
        client.read_exact(&mut text).map(|()| text)
    };
    counted(client, 1)?;
    client.write_all(&[5, 2])?;
    let is_known = [counted(client, 1)?, counted(client, 0)?] == [&b"ada"[..], b"p@ss"];
    client.write_all(&[1, u8::from(!is_known)])?;
    let host = counted(client, 4)?;
    client.read_exact(&mut [0; 2])?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(is_known && host == HIDDEN.as_bytes())
}

#[test]
fn proxies_come_from_the_kubeconfig_or_the_environment() {
    let hidden = |proxy: Option<&str>| {
        let path = kubeconfig(|config| {
            let cluster = "/clusters/0/cluster";
            config
                .with(&format!("{cluster}/server"), format!("https://{HIDDEN}:6443"))
                .with(&format!("{cluster}/tls-server-name"), "127.0.0.1")
                .with(&format!("{cluster}/proxy-url"), proxy)
        });
        path.display().to_string()
    };
    let http = format!("http://ada:p%40ss@{}", gate(http_greeting));
    let socks = format!("socks5://ada:p%40ss@{}", gate(socks_greeting));

    both_reach_it(&[("KUBECONFIG", &hidden(None)), ("HTTPS_PROXY", &http), ("NO_PROXY", "example.com")]);
    both_reach_it(&[("KUBECONFIG", &hidden(Some(&http))), ("NO_PROXY", "*")]);
    both_reach_it(&[("KUBECONFIG", &hidden(Some(&socks)))]);
    both_reach_it(&[("HTTPS_PROXY", "http://127.0.0.1:1"), ("NO_PROXY", "127.0.0.0/8")]);

    let wrong = hidden(Some(&http.replace("p%40ss", "guess")));
    let refused =
        with_variables(binary(), "audit", &[("KUBECONFIG", &wrong)]).fails_with("through the proxy 127.0.0.1");
    assert!(refused.code == Some(2) && !refused.stderr.contains("guess"), "{refused:?}");
}

#[test]
fn a_missing_file_in_the_list_is_passed_over_and_a_broken_one_is_named() {
    let (real, folder) = (shared().plane.kubeconfig.display(), scratch_dir());
    let [missing, empty, broken] = ["missing", "empty", "broken"].map(|name| folder.join(name).display().to_string());
    fs::write(&empty, "current-context: ''").unwrap();
    fs::write(&broken, "clusters: [").unwrap();
    both_reach_it(&[("KUBECONFIG", &format!("{real}:{missing}"))]);
    both_reach_it(&[("KUBECONFIG", &format!("{missing}::{empty}:{real}"))]);
    with_variables(binary(), "audit", &[("KUBECONFIG", &missing)]).fails_with(&format!("there is no file {missing}"));
    with_variables(binary(), "audit", &[("KUBECONFIG", &format!("{real}:{broken}"))]).fails_with(&broken);
}

#[test]
fn a_kubeconfig_may_be_as_untidy_as_kubectl_allows_and_a_plugin_runs_once() {
    let (folder, cluster) = (scratch_dir(), "/clusters/0/cluster");
    let untidy = kubeconfig(|config| {
        let authority = STANDARD.encode(fs::read(config.text(&format!("{cluster}/certificate-authority"))).unwrap());
        fs::write(folder.join("token"), format!("{}\n", config.text("/users/0/user/token"))).unwrap();
        let user = json!({"token": "stale", "tokenFile": folder.join("token"), "client-certificate-data": "", "client-key-data": "",
            "client-certificate": "", "client-key": "", "username": "", "password": "", "as": ""});
        config
            .with(&format!("{cluster}/certificate-authority"), "")
            .with(
                &format!("{cluster}/certificate-authority-data"),
                format!("{}\n{}", &authority[..64], &authority[64..]),
            )
            .with("/users/0/user", user)
    });
    both_reach_it(&[
        ("KUBECONFIG", untidy.to_str().unwrap()),
        ("HTTPS_PROXY", "http://ada:p^ss@gate"),
        ("NO_PROXY", "*"),
    ]);

    let with_plugin = kubeconfig(|config| {
        let version = "client.authentication.k8s.io/v1";
        let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": config["users"][0]["user"]});
        let arguments = json!(["-c", r#"echo run >>"$0"; echo "$1""#, folder.join("runs"), credential.to_string()]);
        config.with(
            "/users/0/user",
            json!({"exec": {"apiVersion": version, "command": "sh", "args": arguments, "interactiveMode": "Never"}}),
        )
    });
    with_variables(binary(), "explain namespace default", &[("KUBECONFIG", with_plugin.to_str().unwrap())]).ok();
    assert_eq!(fs::read_to_string(folder.join("runs")).unwrap(), "run\n");

    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "absent-login", "installHint": "Ask for it.", "interactiveMode": "Never"});
    let without_plugin = kubeconfig(|config| config.with("/users/0/user", json!({"exec": plugin})));
    with_variables(binary(), "audit", &[("KUBECONFIG", without_plugin.to_str().unwrap())])
        .fails_with("plugin \"absent-login\"")
        .fails_with("Ask for it.");
}

#[test]
fn empty_flags_are_passed_over_and_a_server_needs_no_scheme() {
    let flags = "--context= --kubeconfig= --as= --namespace= --request-timeout=18446744073709551615";
    with_variables(binary(), &format!("explain serviceaccount default {flags}"), &[]).ok();

    let port = free_port();
    let proxy =
        Process::start(shared().plane.command(&Tool::Kubectl.path()).args(["proxy", &format!("--port={port}")]));
    wait_until("kubectl proxy", || proxy.log().contains("Starting to serve"));
    let bare = kubeconfig(|config| config.with("/clusters/0/cluster", json!({"server": format!("127.0.0.1:{port}")})));
    both_reach_it(&[("KUBECONFIG", bare.to_str().unwrap())]);
}

#[test]
fn a_read_is_repeated_if_its_connection_is_dropped() {
    static IS_FIRST: AtomicBool = AtomicBool::new(true);
    let address = gate(|client| {
        let is_first = IS_FIRST.swap(false, Ordering::Relaxed);
        if is_first {
            client.peek(&mut [0])?;
        }
        Ok(!is_first)
    });
    let through_gate = kubeconfig(|config| config.with("/clusters/0/cluster/server", format!("https://{address}")));
    with_variables(binary(), "explain namespace default", &[("KUBECONFIG", through_gate.to_str().unwrap())]).ok();
}

#[test]
fn an_x509_v1_client_certificate_works() {
    let (folder, authority) = (scratch_dir(), shared().plane.folder.join("client-ca").display().to_string());
    let openssl = |arguments: &str| run(Command::new("openssl").args(arguments.split(' ')).current_dir(&folder), "");
    openssl("req -new -newkey rsa:2048 -nodes -keyout key -subj /O=system:masters/CN=ada -out request").ok();
    let sign = format!("-in request -CA {authority}.crt -CAkey {authority}.key -set_serial 1 -out crt");
    // OpenSSL makes v1 by default before 3.2, and from then on when asked.
    if openssl(&format!("req -x509v1 -config /dev/null {sign}")).code != Some(0) {
        openssl(&format!("x509 -req {sign}")).ok();
    }
    assert!(openssl("x509 -in crt -text").ok().stdout.contains("Version: 1 "));
    let user = json!({"client-certificate": folder.join("crt"), "client-key": folder.join("key")});
    both_reach_it(&[("KUBECONFIG", kubeconfig(|config| config.with("/users/0/user", user)).to_str().unwrap())]);
}

#[test]
fn an_expired_oidc_token_is_refreshed_once_and_saved_for_kubectl() {
    let ns = namespace("oidc");
    // It has the form of an ID token, and the API server accepts it.
    let account = shared().plane.kubeconfig_of_account(&ns.namespace, "default");
    let account: Value = serde_json::from_str(&fs::read_to_string(account).unwrap()).unwrap();
    let fresh = account.text("/users/0/user/token").to_owned();
    let group = format!("system:serviceaccounts:{}", ns.namespace);
    ns.create(&objects::cluster_role_binding(&ns.namespace, "cluster-admin", &group)).ok();

    let (grants, id_token) = (Arc::new(Mutex::new(0)), fresh.clone());
    let counted = grants.clone();
    let provider = move |request: Request| async move {
        let endpoint = format!(
            "https://{}/token",
            request.uri().authority().map_or_else(|| request.headers()["host"].to_str().unwrap(), |it| it.as_str())
        );
        let is_discovery = request.uri().path() == "/realm/.well-known/openid-configuration";
        let form = String::from_utf8(axum::body::to_bytes(request.into_body(), 4096).await.unwrap().into()).unwrap();
        if is_discovery {
            return (StatusCode::OK, json!({"token_endpoint": endpoint}).to_string());
        }
        // A public client, whose refresh token can be used once.
        let mut grants = counted.lock().unwrap();
        if *grants > 0 || !form.contains("refresh_token=first") || !form.contains("client_id=cli") {
            return (StatusCode::BAD_REQUEST, json!({"error": "invalid_grant"}).to_string());
        }
        *grants += 1;
        (StatusCode::OK, json!({"id_token": id_token, "refresh_token": "second"}).to_string())
    };
    let moved = Redirect::permanent("/realm/.well-known/openid-configuration");
    let routes = Router::new().route("/old/.well-known/openid-configuration", any(moved)).fallback(any(provider));
    let (address, certificate) = mock_server(routes);
    let (authority, expired) =
        (scratch_dir().join("ca"), format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#)));
    fs::write(&authority, certificate).unwrap();
    let settings = json!({
        "idp-issuer-url": format!("https://{address}/old"), "idp-certificate-authority": authority,
        "client-id": "cli", "id-token": expired, "refresh-token": "first",
    });
    let expired_login = || {
        let user = json!({"auth-provider": {"name": "oidc", "config": settings}});
        kubeconfig(|config| config.with("/users/0/user", user)).display().to_string()
    };

    let path = expired_login();
    let before = fs::read_to_string(&path).unwrap();
    with_variables(binary(), "explain namespace default", &[("KUBECONFIG", &path)]).ok();
    assert_eq!(fs::read_to_string(&path).unwrap(), before.replace(&expired, &fresh).replace("\"first\"", "\"second\""));
    both_reach_it(&[("KUBECONFIG", &path)]);
    assert_eq!(*grants.lock().unwrap(), 1);
    with_variables(binary(), "audit", &[("KUBECONFIG", &expired_login())])
        .fails_with("log in again: the provider answered 400 Bad Request invalid_grant");
}

#[test]
fn an_oidc_provider_is_followed_neither_into_the_clear_nor_in_circles() {
    for (target, reason) in [("http://127.0.0.1:1/", "redirects away from https"), ("/again", "keeps redirecting")] {
        let (address, certificate) = mock_server(Router::new().fallback(any(Redirect::temporary(target))));
        let settings = json!({
            "idp-issuer-url": format!("https://{address}"), "idp-certificate-authority-data": STANDARD.encode(certificate),
            "client-id": "cli", "refresh-token": "first",
        });
        let user = json!({"auth-provider": {"name": "oidc", "config": settings}});
        let login = kubeconfig(|config| config.with("/users/0/user", user));
        with_variables(binary(), "audit", &[("KUBECONFIG", login.to_str().unwrap())]).fails_with(reason);
    }
}

#[test]
fn owners_in_a_dead_aggregated_api_are_one_gap_and_the_rest_is_audited() {
    let plane = exclusive();
    let ns = plane.namespace("dead");
    let api = objects::dead_api("dead.example.com");
    ns.create(&api).ok();
    ns.wait_for(&api, |stored| stored.text("/status/conditions/0/status") == "False");
    for number in 0..40 {
        let owner =
            json!({"apiVersion": "dead.example.com/v1", "kind": "Thing", "name": number.to_string(), "uid": "1"});
        ns.create(&objects::config_map(&format!("child-{number}")).owned_by(&[owner])).ok();
    }
    let endless =
        json!({"apiVersion": format!("{}/v1", "a".repeat(500_000)), "kind": "Thing", "name": "a", "uid": "1"});
    ns.create(&objects::config_map("endless").owned_by(&[endless])).ok();
    ns.by("helm").apply(&objects::config_map("edited").with("/data/a", "1")).ok();
    ns.by("kubectl-edit").merge(&objects::config_map("edited"), &json!({"data": {"b": "2"}})).ok();

    let audit = super::fieldwarden(&plane, &format!("audit -n {}", ns.namespace));
    ns.delete(&api).ok();
    assert!(audit.stdout.contains("leftovers/handEdit") && audit.stdout.contains("controllerRefs/scope"), "{audit:?}");
    assert_eq!(
        audit.stdout.matches("/apis/dead.example.com/v1 is unavailable: it answers 503").count(),
        1,
        "{audit:?}"
    );
}
