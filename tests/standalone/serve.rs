//! Routes, files, listeners and shutdown.

use std::{fs, io::Read, net::TcpStream, os::unix::fs::symlink, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    RULES, Webhook,
    support::{
        Connection, Object, Server, binary, dev_pair, http_post,
        objects::{config_map, deployment, secret},
        policy, review_of, run, wait_until,
    },
};

fn relabelling() -> Value {
    review_of("shop", &config_map("c"), &config_map("c").label("tier", "gold"))
}

fn rescaling() -> Value {
    let web = deployment("web").annotation("fieldwarden.io/replicas", "hold");
    review_of("shop", &web.clone().replicas(4), &web.replicas(2))
}

#[test]
fn mutate_and_validate_run_every_guard_and_only_mutate_patches() {
    let webhook = Webhook::start(RULES, &[]);
    let controlled = |name: &str| {
        secret("s")
            .owned_by(&[json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "controller": true})])
    };
    for path in ["/mutate", "/validate"] {
        for (review, check) in [
            (relabelling(), "protectedKeys.changed"),
            (review_of("shop", &controlled("a"), &controlled("b")), "controllerRefs.takeover"),
        ] {
            let response = webhook.ask(path, &review);
            assert_eq!(
                (&response["uid"], &response["allowed"], &response["status"]["code"]),
                (&json!("the-uid"), &json!(false), &json!(403))
            );
            assert_eq!(response["auditAnnotations"][check], format!("denied: {}", response.text("/status/message")));
        }
    }

    let held = webhook.ask("/mutate", &rescaling());
    assert_eq!(held["patchType"], "JSONPatch");
    assert_eq!(STANDARD.decode(held.text("/patch")).unwrap(), br#"[{"op":"add","path":"/spec/replicas","value":4}]"#);
    assert_eq!(webhook.ask("/validate", &rescaling()), json!({"uid": "the-uid", "allowed": true}));
    assert_eq!(
        webhook
            .ask("/mutate", &relabelling().with("/request/operation", "DELETE").with("/request/object", Value::Null))["allowed"],
        true
    );

    assert_eq!(
        ["denied", "patched", "allowed"].map(|result| webhook.server.metric("admission_requests_total", &[result])),
        [4, 1, 2]
    );
    assert_eq!(webhook.server.metric("admission_duration_seconds_count", &[]), 7);
}

#[test]
fn a_finding_is_one_log_line_without_the_object() {
    let webhook = Webhook::start(RULES, &[]);
    for format in ["json", "text"] {
        let mut command = Server::command(binary());
        let flags = [
            "--no-cluster",
            "--policy-file=policy.yaml",
            "--tls-cert=tls.crt",
            "--tls-key=tls.key",
            "--log-format",
            format,
        ];
        let address = format!("127.0.0.1:{}", crate::support::free_port());
        let process = crate::support::Process::start(
            command.args(flags).args(["--listen", &address]).current_dir(&webhook.folder),
        );
        wait_until("it to start", || process.log().contains("policy loaded"));

        let review = relabelling()
            .with("/request/object/data/password", "hunter2")
            .with("/request/userInfo/username", "mal\nlory\u{1b}[2J");
        Connection::open(address.parse().unwrap(), &webhook.folder.join("tls.crt"))
            .unwrap()
            .post("/mutate", review.to_string().as_bytes());

        let log = process.log();
        let lines: Vec<&str> = log.lines().filter(|line| line.contains("lory")).collect();
        assert!(matches!(lines[..], [line] if line.contains("protectedKeys") && line.contains("shop")), "{log}");
        assert!(!log.contains("hunter2") && !log.contains("gold") && !log.contains('\u{1b}'), "{log}");
    }
}

#[test]
fn a_findings_log_line_has_its_rule_field_manager_and_owners() {
    let webhook = Webhook::start(RULES, &[]);
    let entry =
        json!({"manager": "keeper", "operation": "Apply", "fieldsV1": {"f:metadata": {"f:labels": {"f:tier": {}}}}});
    let stored = config_map("c").label("tier", "silver").with("/metadata/managedFields", json!([entry]));
    webhook.ask("/mutate", &relabelling().with("/request/oldObject", stored));

    let record = webhook.server.wait_for_log("protectedKeys/changed");
    assert_eq!(
        ["rule", "field", "manager", "owners"].map(|key| record[key].clone()),
        ["tier", ".metadata.labels.tier", "helm", "keeper"]
    );
}

#[test]
fn a_policy_file_is_reloaded_and_a_bad_one_is_not() {
    let webhook = Webhook::start("", &[]);
    let is_denied = || webhook.ask("/mutate", &relabelling())["allowed"] == false;
    assert!(!is_denied());

    fs::write(webhook.folder.join("policy.yaml"), policy(RULES)).unwrap();
    wait_until("the rule to apply", is_denied);

    fs::write(webhook.folder.join("policy.yaml"), policy("mode: loud")).unwrap();
    assert_eq!(webhook.server.wait_for_log("unknown value `loud`")["line"], 3);
    assert!(is_denied() && webhook.server.metric("policy_valid", &[]) == 0);
}

#[test]
fn certificate_files_are_reloaded_after_a_symlink_swap_unless_they_are_broken() {
    let [first, second, broken] = [(); 3].map(|()| dev_pair());
    fs::copy(first.join("tls.key"), broken.join("tls.key")).unwrap();
    let volume = crate::support::scratch_dir();
    let swap_to = |target| {
        symlink(target, volume.join("next")).unwrap();
        fs::rename(volume.join("next"), volume.join("data")).unwrap();
    };
    swap_to(&first);
    fs::write(volume.join("policy.yaml"), policy("")).unwrap();
    let settings = [
        ("NO_CLUSTER", "true"),
        ("POLICY_FILE", "policy.yaml"),
        ("TLS_CERT", "data/tls.crt"),
        ("TLS_KEY", "data/tls.key"),
    ];
    let server = Server::start(
        Server::command(binary())
            .current_dir(&volume)
            .envs(settings.map(|(name, value)| (format!("FIELDWARDEN_{name}"), value))),
    );
    let presents = |pair: &std::path::Path| Connection::open(server.address, &pair.join("ca.crt")).is_ok();
    assert!(presents(&first) && !presents(&second));

    swap_to(&second);
    wait_until("the new pair", || presents(&second));

    swap_to(&broken);
    server.wait_for_log("do not make a pair");
    assert!(presents(&second));
}

#[test]
fn every_serve_flag_has_a_variable_and_mistakes_exit_with_2() {
    let help = run(Server::command(binary()).arg("--help"), "").ok().stdout;
    let flags = help.lines().filter_map(|line| line.trim().strip_prefix("--")?.split(' ').next());
    let variables: Vec<String> =
        flags.map(|flag| format!("FIELDWARDEN_{}=", flag.to_uppercase().replace('-', "_"))).collect();
    assert!(variables.len() > 10 && variables.iter().all(|variable| help.contains(variable)), "{help}");

    let cases = [
        ("--no-cluster", "needs --policy-file"),
        ("--tls-cert=a", "--tls-key"),
        ("--listen=nowhere", "expected an address"),
        ("--kubeconfig=/absent", "/absent"),
        ("--no-cluster --policy-file=a --tls-cert=/absent --tls-key=b", "cannot read /absent"),
    ];
    for (flags, cause) in cases {
        assert_eq!(run(Server::command(binary()).args(flags.split(' ')), "").fails_with(cause).code, Some(2));
    }
}

#[test]
fn the_default_address_takes_both_families() {
    // Loopback in both families cannot be had from one socket without binding every address.
    let webhook = Webhook::start("", &["--listen=[::]:0"]);
    for ip in ["127.0.0.1", "::1"] {
        let address = (ip.parse::<std::net::IpAddr>().unwrap(), webhook.server.address.port()).into();
        let mut connection = Connection::open(address, &webhook.folder.join("tls.crt")).unwrap();
        assert_eq!(connection.post("/mutate", relabelling().to_string().as_bytes()).0, 200);
    }
}

#[test]
fn on_sigterm_it_turns_unready_closes_connections_politely_and_finishes_what_is_in_flight() {
    let mut webhook = Webhook::start(RULES, &["--shutdown-delay=4s"]);
    let request = http_post("/mutate", relabelling().to_string().as_bytes());
    let (mut kept, mut slow) = (webhook.connect(), webhook.connect());

    webhook.server.process.signal("TERM");
    wait_until("it to be unready", || webhook.server.probe("/readyz").0 == 503);
    kept.send(&request).unwrap();
    let (status, head, _) = kept.receive().unwrap();
    assert!(status == 200 && head.contains("connection: close"), "{head}");

    let (start, rest) = request.split_at(request.len() - 10);
    slow.send(start).unwrap();
    wait_until("it to stop listening", || TcpStream::connect(webhook.server.address).is_err());
    slow.send(rest).unwrap();
    assert!(slow.receive().unwrap().2.contains("protectedKeys/changed"));
    wait_until("it to exit", || webhook.server.process.exit_status().is_some_and(|status| status.success()));
}

#[test]
fn a_stalled_handshake_or_body_is_timed_out() {
    let webhook = Webhook::start("", &[]);
    let body = relabelling().to_string();
    let mut stalled = webhook.connect();
    let mut silent = TcpStream::connect(webhook.server.address).unwrap();
    silent.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
    stalled.send(&http_post("/mutate", body.as_bytes())[..200]).unwrap();

    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    assert_eq!(stalled.receive().unwrap().0, 408);
}

#[test]
fn a_log_that_nobody_reads_holds_up_neither_reviews_nor_the_shutdown() {
    let folder = Webhook::start(RULES, &[]).folder;
    let [address, admin] = [(); 2].map(|()| format!("127.0.0.1:{}", crate::support::free_port()));
    let (_unread, pipe) = std::io::pipe().unwrap();
    let mut command = Server::command(binary());
    command.args([
        "--no-cluster",
        "--policy-file=policy.yaml",
        "--tls-cert=tls.crt",
        "--tls-key=tls.key",
        "--shutdown-delay=0s",
    ]);
    command.args(["--listen", &address, "--admin-listen", &admin]).current_dir(&folder).stderr(pipe);
    let mut child = crate::support::supervised(&mut command).spawn().unwrap();
    let get = |path: &str| crate::support::tls_agent("").get(format!("http://{admin}{path}")).call();
    wait_until("it to be ready", || get("/readyz").is_ok_and(|reply| reply.status() == 200));

    let mut connection = Connection::open(address.parse().unwrap(), &folder.join("tls.crt")).unwrap();
    for _ in 0..3000 {
        assert!(connection.post("/mutate", relabelling().to_string().as_bytes()).1.contains("protectedKeys/changed"));
    }

    let metrics = get("/metrics").unwrap().body_mut().read_to_string().unwrap();
    let dropped = metrics.lines().find_map(|line| line.strip_prefix("fieldwarden_log_lines_dropped_total "));
    assert!(dropped.unwrap().parse::<u32>().unwrap() > 0);
    drop(connection);
    run(std::process::Command::new("sh").args(["-c", &format!("kill {}", child.id())]), "").ok();
    wait_until("it to exit", || child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
}
