//! Events under a storm of findings.

use std::sync::{Arc, RwLock};

use serde_json::json;

use crate::{
    planes::{events_about, exclusive},
    support::{
        Object, mock_webhook,
        objects::{config_map, webhook_configuration},
        wait_until,
    },
};

const RULE: &str = "protect: [{name: a, resources: [configmaps], labels: [a], owners: []}]";

#[test]
fn like_events_are_written_once() {
    let plane = exclusive();
    let server = plane.install().complete(RULE);
    let ns = plane.namespace("storm");
    let counted = |result: &str| server.metric("events_total", &[result]);

    for _ in 0..20 {
        ns.create(&config_map("repeated").label("a", "x")).denied("protectedKeys/changed", &[]);
    }

    wait_until("each to be accounted for", || counted("written") + counted("duplicate") == 20);
    // A new window can begin among the repeats.
    assert!(matches!(events_about(&ns, &config_map("repeated")).len(), 1 | 2));
}

#[test]
fn while_no_event_can_be_written_reviews_are_answered_and_the_queue_is_bounded() {
    const QUEUE_LENGTH: u64 = 128;
    let plane = exclusive();
    let server = plane.install().complete(RULE);
    let ns = plane.namespace("storm");
    let counted = |result: &str| server.metric("events_total", &[result]);
    let gate = Arc::new(RwLock::new(()));
    let closed = gate.write().unwrap();
    let waiting = gate.clone();
    let blocker = mock_webhook(move |_| json!({"allowed": waiting.read().is_ok()}));
    let rules = json!([{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["events"]}]);
    let blocker = webhook_configuration("ValidatingWebhookConfiguration", "blocker", &blocker, &rules)
        .with("/webhooks/0/namespaceSelector/matchLabels", json!({"kubernetes.io/metadata.name": ns.namespace}));
    plane.admin.create(&blocker).ok();
    plane.settle_webhooks();

    for index in 0..200 {
        ns.create(&config_map(&format!("c-{index}")).label("a", "x")).denied("protectedKeys/changed", &[]);
    }

    // A review that waited for its Event would have timed out, and then been denied a second time.
    assert_eq!((counted("written"), server.metric("admission_requests_total", &["denied"])), (0, 200));
    // Besides the queue, one is being written, and another after each that timed out.
    assert!(counted("dropped") + counted("failed") >= 200 - QUEUE_LENGTH - 1);
    drop(closed);
    wait_until("the queue to move again", || counted("written") > 0);
    plane.admin.delete(&blocker).ok();
}
