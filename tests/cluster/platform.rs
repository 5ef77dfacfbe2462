//! A platform that restricts webhooks, as GKE Autopilot does.
//!
//! The API server calls no webhook for webhook configurations, so a filter in front of it does the refusing.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};

use crate::{
    planes::{Exclusive, events_about, exclusive},
    support::{
        Install, Object, Process, Server, Tool, binary, eventually, free_port,
        objects::{config_map, secret},
        policy, wait_until,
    },
};

#[derive(Default)]
struct Platform {
    /// A configuration that has any of these texts is refused.
    refused: Vec<&'static str>,
    writes: usize,
}

/// Passes requests on, and in each written configuration excludes one more namespace from the entries that it sees in full.
fn filter(client: &TcpStream, mut upstream: TcpStream, platform: &Mutex<Platform>) -> io::Result<()> {
    let (mut from, mut to) = (upstream.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut from, &mut to));
    let mut requests = BufReader::new(client);
    loop {
        let mut head: Vec<String> =
            (&mut requests).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        head.retain(|line| !line.starts_with("content-length"));
        let (Some(first), mut body) = (head.first(), String::new()) else {
            return upstream.shutdown(std::net::Shutdown::Both);
        };
        (&mut requests).take(length.unwrap_or(0)).read_to_string(&mut body)?;
        if first.starts_with("PATCH") && first.contains("webhookconfigurations") {
            let mut platform = platform.lock().unwrap();
            if platform.refused.iter().any(|text| body.contains(text)) {
                let status =
                    json!({"kind": "Status", "status": "Failure", "code": 400, "message": "the platform says no"})
                        .to_string();
                write!(&*client, "HTTP/1.1 400 No\r\ncontent-length: {}\r\n\r\n{status}", status.len())?;
                continue;
            }
            platform.writes += usize::from(!first.contains("dryRun"));
            body = body.replace(r#""values":["kube-system""#, r#""values":["managed","kube-system""#);
        }
        write!(upstream, "{}\r\ncontent-length: {}\r\n\r\n{body}", head.join("\r\n"), body.len())?;
    }
}

/// The server under its own account, which `kubectl proxy` logs in to.
fn serve_behind(plane: &Exclusive, platform: Arc<Mutex<Platform>>) -> (Server, Process) {
    let (account, port) = (plane.kubeconfig_of_account("fieldwarden", "fieldwarden"), free_port());
    let mut kubectl = plane.command(&Tool::Kubectl.path());
    let proxy = Process::start(kubectl.env("KUBECONFIG", &account).args(["proxy", &format!("--port={port}")]));
    wait_until("kubectl proxy", || proxy.log().contains("Starting to serve"));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let filtered = account.with_extension("filtered");
    let config: Value = serde_json::from_str(&fs::read_to_string(account).unwrap()).unwrap();
    let cluster = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
    fs::write(&filtered, config.with("/clusters/0/cluster", cluster).to_string()).unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let platform = platform.clone();
            thread::spawn(move || filter(&client, TcpStream::connect(("127.0.0.1", port))?, &platform));
        }
    });
    (Server::start(Server::command(binary()).env("FIELDWARDEN_KUBECONFIG", filtered)), proxy)
}

fn rules(resources: &str) -> String {
    format!("protect: [{{name: tier, resources: [{resources}], labels: [tier], owners: []}}]")
}

#[test]
fn a_refused_rule_keeps_neither_the_others_nor_a_new_ca_from_being_registered() {
    let plane = exclusive();
    let (install, ns) = (plane.install(), plane.namespace("platform"));
    install.apply_manifests();
    install.write_policy(&policy(&rules("nodes, configmaps, persistentvolumes")));
    let platform = Arc::new(Mutex::new(Platform { refused: vec!["\"nodes\"", "\"persistentvolumes\""], writes: 0 }));
    let is_guarded = |server: &Server| {
        install.route_to(server.address.port());
        wait_until("the rule on ConfigMaps", || {
            ns.dry_run().create(&config_map("a").label("tier", "gold")).message().contains("protectedKeys/changed")
        });
    };

    let (server, proxy) = serve_behind(&plane, platform.clone());
    let event = eventually("the Event", || {
        events_about(&plane.admin, &Install::shells()[0])
            .into_iter()
            .find(|it| it.text("/message").contains("platform"))
    });
    assert_eq!(
        event["message"],
        "The policy is registered, but not for nodes and persistentvolumes: the platform says no"
    );
    is_guarded(&server);
    assert!(server.metric("registered", &[]) == 0 && !install.entry("keys")["rules"].to_string().contains("nodes"));
    let has_ca = || !install.entry("enforced-keys").text("/clientConfig/caBundle").is_empty();
    wait_until("the CA", has_ca);
    let wipe = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    plane.admin.patch("json", &Install::shells()[1], &wipe).ok();
    wait_until("the CA to be back", has_ca);

    // Here it refuses something that no choice of resources avoids, while the CA is replaced.
    drop((server, proxy));
    platform.lock().unwrap().refused = vec!["refused-everywhere"];
    install.write_policy(&policy(&format!("exempt: {{namespaces: [refused-everywhere]}}\n{}", rules("configmaps"))));
    plane.home().delete(&secret("fieldwarden-tls")).ok();
    let (server, _proxy) = serve_behind(&plane, platform.clone());
    server.wait_for_log("the previous rules stay in force");
    is_guarded(&server);

    // Its rewriting of our selectors starts no fight.
    install.set_policy(&server, &rules("configmaps"));
    assert!(install.entry("handed-back")["namespaceSelector"].to_string().contains("managed"));
    let writes = platform.lock().unwrap().writes;
    for _ in 0..3 {
        crate::replicas::wait_for_the_next_second(&ns);
    }
    assert_eq!((platform.lock().unwrap().writes, server.metric("registered", &[])), (writes, 1));
}
