//! Whatever is sent gets an answer, and never a way round a rule.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    RULES, Webhook,
    support::{
        Object,
        objects::{config_map, deployment},
        review_of,
    },
};

const MIB: usize = 1024 * 1024;

#[test]
fn what_is_not_a_review_gets_a_400_that_names_the_cause() {
    let webhook = Webhook::start("", &[]);
    let review = review_of("shop", &config_map("c"), &config_map("c"));
    let text = |review: Value| review.to_string().into_bytes();
    let cases = [
        (Vec::new(), "the body is empty"),
        (text(review.clone())[..100].to_vec(), "not valid JSON: it ends too early at byte 100"),
        (b"{\"kind\": \"\xff\"}".to_vec(), "not UTF-8"),
        (b"apiVersion: v1".to_vec(), "not valid JSON"),
        ("[".repeat(MIB).into(), "nested more than"),
        (format!("{{\"request\":{{\"object\":{{\"spec\":{}", "{\"a\":".repeat(MIB)).into(), "nested more than"),
        (text(config_map("c")), "its `kind` must be AdmissionReview"),
        (text(review.clone().with("/apiVersion", "admission.k8s.io/v9")), "its `apiVersion` must be"),
        (text(review.clone().without("/request")), "no `request`"),
        (text(review.clone().without("/request/uid")), "no `request.uid`"),
        (text(review.clone().with("/request/operation", "EXPLODE")), "`request.operation` must be"),
        (text(review.with("/request/object", "a secret")), "must be objects"),
    ];
    for (body, cause) in &cases {
        let (status, answer) = webhook.connect().post("/mutate", body);
        assert!(status == 400 && answer.contains(cause), "{cause}: {status} {answer}");
    }
    assert_eq!(webhook.server.metric("admission_requests_total", &["malformed"]), cases.len() as u64);
}

#[test]
fn a_body_over_24_mib_gets_a_413_before_it_is_sent_and_one_of_that_size_passes() {
    let webhook = Webhook::start(RULES, &[]);
    let mut declared = webhook.connect();
    declared
        .send(format!("POST /mutate HTTP/1.1\r\nhost: a\r\ncontent-length: {}\r\n\r\n", 24 * MIB + 1).as_bytes())
        .unwrap();
    assert_eq!(declared.receive().unwrap().0, 413);

    let mut chunked = webhook.connect();
    chunked
        .send(
            format!("POST /mutate HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n", 25 * MIB)
                .as_bytes(),
        )
        .unwrap();
    chunked.send(&vec![b' '; 24 * MIB + 1]).unwrap();
    assert_eq!(chunked.receive().unwrap().0, 413);
    assert_eq!(webhook.server.metric("admission_requests_total", &["too_large"]), 2);

    let large = config_map("c").with("/data/page", "<".repeat(MIB));
    let mut review =
        review_of("shop", &large, &large.clone().label("tier", "gold")).to_string().replace('<', "\\u003c");
    review += &" ".repeat(24 * MIB - review.len());
    assert!(webhook.ask("/mutate", &review).text("/status/message").contains("protectedKeys/changed"));
}

#[test]
fn large_bodies_wait_for_their_budget_while_small_ones_and_probes_go_on() {
    let webhook = Webhook::start("", &[]);
    let small = review_of("shop", &config_map("c"), &config_map("c"));
    let large = small.to_string() + &" ".repeat(13 * MIB);
    let head =
        format!("POST /mutate HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n", large.len());
    let [mut first, mut second] = [(); 2].map(|()| webhook.connect());
    first.send(head.as_bytes()).unwrap();
    assert_eq!(first.receive().unwrap().0, 100);
    second.send(head.as_bytes()).unwrap();

    assert_eq!(webhook.ask("/mutate", &small)["allowed"], true);
    assert_eq!(webhook.server.probe("/readyz").0, 200);
    assert!(second.is_silent_for(Duration::from_millis(200)), "both bodies together exceed the budget");

    first.send(large.as_bytes()).unwrap();
    assert_eq!((first.receive().unwrap().0, second.receive().unwrap().0), (200, 100));
    // The second never sends its body.
    assert_eq!(second.receive().unwrap().0, 408);
    assert_eq!(
        ["stalled", "malformed"].map(|result| webhook.server.metric("admission_requests_total", &[result])),
        [1, 0]
    );
}

#[test]
fn whatever_the_api_server_can_store_gets_a_verdict_and_no_way_round_a_rule() {
    let webhook = Webhook::start(RULES, &[]);
    let deep = |key: &str| format!("{}{{}}{}", format!("{{\"{key}\":").repeat(5000), "}".repeat(5000));
    let entry = |fields: &str| {
        format!(r#"{{"manager":"helm","operation":"Apply","apiVersion":"apps/v1","fieldsV1":{fields}}}"#)
    };
    let oddities = [
        ("/request/object/spec", deep("a")),
        ("/request/object/spec", "\"text\"".into()),
        ("/request/object/spec", "[1]".into()),
        ("/request/object/spec/replicas", "\"many\"".into()),
        ("/request/object/spec/replicas", "1e999".into()),
        ("/request/object/spec", r#"{"$serde_json::private::RawValue":"x","":1,"a/~b\u0000":2}"#.into()),
        ("/request/object/unknown", deep("b")),
        ("/request/options", "null".into()),
        ("/request/userInfo/groups", "null".into()),
        ("/request/unknown", "{}".into()),
        ("/request/object/metadata/ownerReferences", "[null,7,{}]".into()),
        ("/request/object/metadata/managedFields", format!("[{}]", entry(&deep("f:a")))),
        ("/request/object/metadata/managedFields", format!("[{0},{0}]", entry(r#"{"f:spec":{"f:replicas":{}}}"#))),
        (
            "/request/object/metadata/managedFields",
            format!("[{{}},null,7,{},{}]", entry("7"), entry(r#"{"f:metadata":{"f:labels":[]}}"#)),
        ),
        ("/request/object/metadata/managedFields", "\"text\"".into()),
    ];
    let web = deployment("web").annotation("fieldwarden.io/replicas", "hold");
    for (pointer, oddity) in oddities {
        for (new, is_allowed) in
            [(web.clone().replicas(2), true), (web.clone().replicas(2).label("tier", "gold"), false)]
        {
            let review = review_of("shop", &web.clone().replicas(4), &new)
                .with(pointer, "ODDITY")
                .to_string()
                .replace("\"ODDITY\"", &oddity);
            for path in ["/mutate", "/validate"] {
                let response = webhook.ask(path, &review);
                assert_eq!(response["allowed"], is_allowed, "{pointer} {oddity:.60}");
                assert_eq!(response.text("/status/message").contains("protectedKeys/changed"), !is_allowed);
            }
        }
    }
    let escaped = review_of("shop", &web, &web.clone().label("tier", "gold"))
        .to_string()
        .replace("\"tier\"", r#""\u0074ier""#)
        .replace("\"labels\"", r#""l\u0061bels""#);
    assert_eq!(webhook.ask("/mutate", &escaped)["status"]["code"], 403);
}

#[test]
fn warnings_fit_the_api_servers_limits_and_have_no_control_characters() {
    let rule = |index| format!("  - {{name: \"r{index}\\n\", resources: [configmaps], labels: [\"*\"], owners: []}}\n");
    let webhook =
        Webhook::start(&format!("mode: warn\nprotect:\n{}", (0..40).map(rule).collect::<Vec<_>>().concat()), &[]);
    let review = review_of("shop", &config_map("c"), &config_map("c").label(&"é\r".repeat(300), "x"))
        .with("/request/userInfo/username", json!("a\u{0}\u{85}b"));

    let warnings: Vec<String> = serde_json::from_value(webhook.ask("/mutate", &review)["warnings"].take()).unwrap();

    assert!(warnings.len() > 10 && warnings.concat().len() <= 4096);
    assert!(warnings.iter().all(|warning| warning.len() <= 256 && !warning.contains(char::is_control)), "{warnings:?}");
}
