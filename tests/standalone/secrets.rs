//! No command prints a Secret's values, whatever is wrong with its file. Each value here has "hunter" or "5e31337" in it.

use serde_json::{Value, json};

use crate::{
    commands::fieldwarden,
    support::{
        Object, Output,
        objects::{config_map, secret},
        policy, review_of,
    },
};

#[track_caller]
fn assert_hidden(output: &Output) {
    let shown = format!("{}{}", output.stdout, output.stderr);
    assert!(!shown.is_empty() && !["hunter", "aHVudGVy", "31337"].iter().any(|mark| shown.contains(mark)), "{shown}");
}

fn stored(password: &str) -> Value {
    let copy = json!({"stringData": {"password": password}}).to_string();
    secret("s")
        .with("/stringData/password", password)
        .with("/data", json!({"same": "aHVudGVyMA=="}))
        .annotation("kubectl.kubernetes.io/last-applied-configuration", copy)
}

#[test]
fn review_shows_that_a_value_changes_and_not_what_it_is() {
    let restoring = "protect: [{name: a, resources: [secrets], fields: [stringData], annotations: [a], owners: [], onViolation: restore}]";
    let restoring: Value = serde_saphyr::from_str(&policy(restoring)).unwrap();
    let (old, new) = (stored("hunter1").annotation("a", "hunter3"), stored("hunter2"));
    let files = [("old", &old), ("new", &new), ("both", &json!([new, config_map("c")])), ("restoring", &restoring)];
    let review = review_of("shop", &old, &new).to_string();
    for (format, policy) in
        [("text", "policy.yaml"), ("json", "policy.yaml"), ("text", "restoring"), ("json", "restoring")]
    {
        for objects in ["--old old --new new --as ada", "--old old --new both --as ada", "--new new --as ada", "-"] {
            assert_hidden(&fieldwarden(
                &format!("review --policy-file {policy} {objects} -o {format}"),
                &files,
                &review,
            ));
        }
    }
    let diff = fieldwarden("review --policy-file policy.yaml --old old --new new --as ada", &files, "").stdout;
    assert!(diff.contains("+  password: (hidden, and changed)") && !diff.contains("+  same"), "{diff}");
}

#[test]
fn no_fault_in_a_file_quotes_a_secret() {
    let head = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n";
    let faults = [
        "  a: hunter: 2",
        "  a: \"hunter",
        "  a: *hunter",
        "  a: !!binary hunter!",
        "  a: !!int hunter",
        "  a: \"hunter\\q\"",
        "  a: [hunter",
        "  a: @hunter",
        "  a: |\n    x\nhunter\n  b: c",
        "  a: |\n    x\n---\nb: hunter: c",
        "  a: 5e31337",
        "  a: hunter1\n  a: hunter2",
        "\ta: hunter",
        "  <<: hunter",
        "  a: hunter",
    ];
    let ours = config_map("fieldwarden").with("/data/policy.yaml", policy("mode: loud"));
    let mut files: Vec<String> =
        faults.iter().flat_map(|fault| [format!("{head}{fault}\n"), format!("{ours}\n---\n{head}{fault}\n")]).collect();
    files.push(
        json!({"apiVersion": "v1", "kind": "List", "items": [secret("s").with("/stringData/a", "hunter"), ours]})
            .to_string(),
    );
    files.push(stored("hunter").to_string().replace("}}", "}"));
    for file in &files {
        for command in [
            "check -",
            "check - -o json",
            "test -",
            "review --policy-file - absent.json",
            "review --policy-file policy.yaml -",
            "review --policy-file policy.yaml --new - --as ada",
            "plan -f - --manager helm --kubeconfig absent",
            "audit --policy-file - --kubeconfig absent",
            "audit --kubeconfig /dev/stdin",
        ] {
            assert_hidden(&fieldwarden(command, &[], file));
        }
    }
    let beside =
        fieldwarden("check -", &[], &format!("{head}  a: hunter\n---\n{}", serde_saphyr::to_string(&ours).unwrap()));
    assert!(beside.stdout.contains("|     mode: loud"), "{beside:?}");
}

#[test]
fn a_failing_test_case_shows_no_value() {
    let case =
        json!({"name": "a", "old": stored("hunter1"), "new": stored("hunter2"), "as": "ada", "expect": "denied"});
    let misplaced = case.clone().with("/autoscaled", "hunter");
    for case in [case, misplaced] {
        let file = json!({"apiVersion": "fieldwarden.io/v1", "kind": "Test", "policy": "policy.yaml", "cases": [case]});
        for format in ["text", "json", "junit"] {
            assert_hidden(&fieldwarden(&format!("test a.test.yaml -o {format}"), &[("a.test.yaml", &file)], ""));
        }
    }
}
