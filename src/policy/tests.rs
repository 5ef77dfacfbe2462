use super::*;

const HEADER: &str = "apiVersion: fieldwarden.io/v1\nkind: Policy\n";

fn parse(body: &str) -> Result<Policy, Problem> {
    Policy::parse(&format!("{HEADER}{body}"))
}

fn document(text: &str) -> String {
    format!("{:?}", source::Source::find(text).unwrap().document().unwrap())
}

fn rejection(body: &str) -> String {
    parse(body).unwrap_err().to_string()
}

fn warnings(body: &str) -> Vec<String> {
    let policy = parse(body).unwrap();
    policy.warnings.iter().chain(&policy.guesses).map(Problem::to_string).collect()
}

#[test]
fn accepts_every_field_without_a_warning() {
    let policy = Policy::parse(include_str!("../../examples/policies/every-field.yaml")).unwrap();
    assert_eq!(policy.warnings, []);
    assert_eq!(policy.protection.rules.len(), 3);
}

#[test]
fn omitted_and_empty_sections_take_their_defaults() {
    let defaults = format!("{:?}", Document::default());
    for body in ["", "replicas:\ncontrollerRefs:\nprotect:\nmigrate:\nexempt:\n", "replicas: {}\nprotect: []\n"] {
        assert_eq!(document(&format!("{HEADER}{body}")), defaults, "{body}");
    }
}

#[test]
fn the_built_in_transfers_load() {
    let listed: Vec<format::Transfer> = serde_saphyr::from_str(include_str!("transfers.yaml")).unwrap();
    assert_eq!(references::BUILT_IN_TRANSFERS.len(), listed.len());
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = format!("{HEADER}mode: \"off\"\nexempt:\n  namespaces: [a]\nreplicas:\n  appliers: [a]\n");
    let utf16: Vec<u8> = [0xFEFF].into_iter().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let indented = clean.replace('\n', "\n    ");
    let saved = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        format!("# comment\n---\n{clean}---\n"),
        clean.replace("\"off\"", "off  # bare"),
        clean.replace("\"off\"", "false"),
        clean.replacen("[a]", "&names [a]", 1).replace("appliers: [a]", "appliers: *names"),
        r#"{"apiVersion": "fieldwarden.io/v1", "kind": "Policy", "mode": "off", "exempt": {"namespaces": ["a"]}, "replicas": {"appliers": ["a"]}}"#.into(),
        format!("kind: Namespace\n---\nkind: ConfigMap\ndata:\n  policy.yaml: |\n    {indented}"),
        decode_text(&utf16).unwrap(),
    ];
    let expected = document(&clean);
    for text in saved {
        assert_eq!(document(&text), expected, "{text}");
    }
}

#[test]
fn rejections_name_the_line_the_field_and_the_cause() {
    let rule = "protect:\n  - name: a\n    resources: [namespaces]\n    labels: [a]\n";
    let cases = [
        (
            "replicas:\n  apliers: [helm]\n".into(),
            "line 4, column 3: replicas.apliers: unknown field `apliers`; did you mean `appliers`?",
        ),
        ("mode: enforcing\n".into(), "line 3, column 7: mode: unknown value `enforcing`; did you mean `enforce`?"),
        ("mode: warn\nmode: off\n".into(), "line 4, column 1: duplicate key `mode`"),
        ("---\nmode: warn\n".into(), "line 4, column 1: a second YAML document"),
        (
            "replicas:\n  handBackTo: [helm, terraform]\n".into(),
            "line 4, column 22: replicas.handBackTo[1]: `terraform` is not covered by `appliers`",
        ),
        ("replicas:\n  handBackTo: [\"helm*\"]\n".into(), "`helm*` is not covered by `appliers`"),
        (
            "controllerRefs:\n  resources: [pods, deployment]\n".into(),
            "line 4, column 21: controllerRefs.resources[1]: unknown resource `deployment` (did you mean `deployments.apps`?)",
        ),
        ("controllerRefs:\n  resources: [deployments.v1.apps]\n".into(), "without a version"),
        ("controllerRefs:\n  resources: [\"*\"]\n".into(), "`*` is a pattern"),
        ("controllerRefs:\n  resources: [leases]\n".into(), "`leases` cannot be guarded"),
        ("exempt:\n  identities: [{}]\n".into(), "exempt.identities[0]: an identity needs"),
        ("replicas:\n  appliers: helm\n".into(), "line 4, column 13: replicas.appliers: expected a list"),
        ("mode:\u{a0}warn\nprotect: []\n".into(), "line 3 has the invisible character U+00A0"),
        ("mode:\n".into(), "mode: the value is missing"),
        (rule.into(), "missing field `owners`"),
        (
            format!("{rule}    owners: []\n    fields: [spec.type, /spec/ports/0]\n"),
            "line 8, column 25: protect[0].fields[1]: `/spec/ports/0` is not a field path: it has to start with the name of \
             a top-level field, or be *. Did you mean `spec.ports[0]`?",
        ),
        (format!("{rule}    verbs: [removed]\n"), "unknown value `removed`; did you mean `remove`?"),
        (format!("{rule}    owners: []\n    selector: {{tier: data}}\n"), "unknown field `tier`"),
        (
            format!("{rule}    owners: []\n    selector: {{matchLabels: {{a: \"b*\"}}}}\n"),
            "a selector takes no patterns",
        ),
        (
            format!("{rule}    owners: []\n    selector: {{matchExpressions: [{{key: a, operator: In}}]}}\n"),
            "the operator In on `a` needs values",
        ),
        (format!("{rule}    owners: []\n    message: {}\n", "x".repeat(301)), "a message can have 300 characters"),
        (format!("{rule}    owners: [{{}}]\n"), "line 7, column 14: protect[0].owners[0]: an owner needs"),
        (format!("{rule}    owners: [{{managers: [], groups: [a]}}]\n"), "`managers` is empty"),
        (
            format!("{rule}    owners:\n      - managers: [a]\n        groups:\n"),
            "users, groups and serviceAccounts are empty",
        ),
        (format!("{rule}    owners: [{{serviceAccounts: [rancher]}}]\n"), "write it as namespace/name"),
        (
            format!("{rule}    owners: []\n  - {{name: a, resources: [], owners: []}}\n"),
            "line 8, column 12: protect[1].name: another rule is already named `a`",
        ),
    ];
    for (body, expected) in cases {
        let found = rejection(&body);
        assert!(found.contains(expected), "{body}\nexpected: {expected}\n   found: {found}");
    }
    assert!(Policy::parse("# nothing\n").unwrap_err().message.starts_with("the policy is empty"));
    assert_eq!(
        decode_text(b"a\nb\xe9").unwrap_err().to_string(),
        "line 2, column 2: this is not UTF-8; save the file as UTF-8"
    );
}

#[test]
fn a_rejection_inside_a_config_map_points_into_the_file() {
    let file = "kind: ConfigMap\ndata:\n  policy.yaml: |\n    apiVersion: fieldwarden.io/v1\n    kind: Policy\n    mod: warn\n";
    let problem = Policy::parse(file).unwrap_err();
    assert_eq!((problem.line, problem.column, problem.field.as_str()), (6, 5, "mod"));
}

#[test]
fn rejects_aliases_that_expand_without_bound() {
    let levels =
        (1..12).map(|level| format!("l{level}: &l{level} [{}]\n", vec![format!("*l{}", level - 1); 9].join(", ")));
    let message = rejection(&format!("l0: &l0 [a]\n{}", levels.collect::<String>()));
    assert!(message.contains("too large or too complex"), "{message}");
}

#[test]
fn narrowing_the_appliers_narrows_the_default_hand_back() {
    let replicas = parse("replicas:\n  appliers: [helm]\n").unwrap().replicas;
    assert_eq!(["helm", "kubectl"].map(|manager| replicas.hands_back_to(manager)), [true, false]);
}

#[test]
fn a_built_in_resource_needs_no_group() {
    let policy = parse("controllerRefs:\n  resources: [deployments]\n").unwrap();
    assert_eq!(policy.references.resources, [Resource::named("deployments.apps")]);
}

#[test]
fn warns_of_owners_without_an_identity_and_of_rules_that_cannot_match() {
    let cases = [
        (
            "resources: [pods], labels: [a], owners: [{managers: [m]}]",
            "protect[0].owners[0]: this owner has no identity",
        ),
        ("resources: [], labels: [a], owners: []", "it lists no resource"),
        ("resources: [pods], owners: []", "it lists no labels"),
        ("resources: [pods], labels: [a], verbs: []", "it lists no verb"),
        ("resources: [pods], fields: [metadata.name], owners: []", "of the metadata, only labels"),
        ("resources: [deployments], annotations: [prometheus.io/port], owners: []", "it is read from pods"),
        ("resources: [jobs], fields: [metadata.labels.sidecar.istio.io/inject], owners: []", "it is read from pods"),
        ("resources: [pods], labels: [\"a=b\"], owners: []", "no label key looks like `a=b`"),
        ("resources: [pods], taints: [a], owners: []", "only nodes and custom resources have taints"),
        ("resources: [nodes], taints: [\"a:NoSchedule\"], owners: []", "only the taint's key is matched"),
        ("resources: [nodes], namespaces: [a], labels: [a], owners: []", "nodes are in no namespace"),
        ("resources: [pods], namespaces: [scratch-1], labels: [a], owners: []", "no namespace that is not exempt"),
    ];
    for (rule, expected) in cases {
        let found = warnings(&format!("exempt: {{namespaces: [\"scratch-*\"]}}\nprotect:\n  - {{name: r, {rule}}}\n"));
        assert!(
            matches!(found.as_slice(), [only] if only.starts_with("line 5") && only.contains(expected)),
            "{rule}: {found:?}"
        );
    }
}

#[test]
fn extra_appliers_join_the_defaults_and_are_handed_back_to_unless_that_list_is_given() {
    for (body, handed_back) in [("", [true, true, false]), (", handBackTo: [helm]", [false, true, false])] {
        let replicas = parse(&format!("replicas: {{extraAppliers: [\"ci-*\"]{body}}}")).unwrap().replicas;
        let managers = ["ci-7", "helm", "argocd-controller"];
        assert!(managers.iter().all(|manager| replicas.is_applier(manager)));
        assert_eq!(managers.map(|manager| replicas.hands_back_to(manager)), handed_back);
    }
    parse("replicas: {extraAppliers: [ci], handBackTo: [ci]}").unwrap();
}

#[test]
fn a_resource_name_that_would_match_nothing_loads_with_its_cause() {
    let rule = |resource: &str| format!("migrate: [{{name: m, resources: [{resource}], from: [a], to: b}}]\n");
    for (resource, cause) in [
        ("certificate.cert-manager.io", "did you mean `certificates.cert-manager.io`?"),
        ("ingress.networking.k8s.io", "did you mean `ingresses.networking.k8s.io`?"),
        ("mutatingwebhookconfigurations", "calls no webhook"),
        ("validatingadmissionpolicybindings.admissionregistration.k8s.io", "calls no webhook"),
    ] {
        let found = warnings(&rule(resource));
        assert!(
            matches!(&found[..], [only] if only.contains("migrate[0].resources[0]") && only.contains(cause)),
            "{found:?}"
        );
    }
    assert_eq!(warnings(&rule("eventbus.argoproj.io")), [""; 0]);
    let versioned = parse(&rule("realms.v1.login.example.com")).unwrap();
    assert!(versioned.warnings.is_empty() && versioned.notes[0].message.contains("write `realms.login.example.com`"));
}

#[test]
fn the_weakest_mode_is_resolved_into_each_rule_and_a_rule_that_is_off_is_gone() {
    let rule =
        |mode: &str| format!("{{name: {mode}-rule, mode: \"{mode}\", resources: [pods], labels: [a], owners: []}}");
    let rules = ["enforce", "off", "audit"].map(rule).join(", ");
    let policy =
        parse(&format!("mode: warn\ncontrollerRefs: {{checks: {{cycle: audit}}}}\nprotect: [{rules}]")).unwrap();
    assert_eq!(policy.protection.rules.iter().map(|rule| rule.mode).collect::<Vec<_>>(), [Mode::Warn, Mode::Audit]);
    let modes = &policy.references.modes;
    assert_eq!([policy.replicas.mode, modes.takeover, modes.cycle], [Mode::Warn, Mode::Warn, Mode::Audit]);
}

#[test]
fn a_hold_rule_that_cannot_work_says_why() {
    let rule = |rest: &str| format!("hold:\n  - {{name: r, for: [{{managers: [m]}}], {rest}}}\n");
    assert!(rejection(&rule("resources: [secrets], fields: [data]")).contains("needs `onManifestChange: hold`"));
    assert!(rejection(&rule("resources: [pods], fields: [/spec/suspend]")).contains("Did you mean `spec.suspend`?"));
    let cases = [
        ("resources: [pods], fields: []", "hold[0].fields: this can never match"),
        ("resources: [pods], fields: [spec], against: [kube-scheduler]", "kube-scheduler is the control plane"),
        ("resources: [pods], fields: [spec], against: []", "hold[0].against: this can never match"),
        ("resources: [pods], fields: [status.phase]", "no deploy writes the status"),
        ("resources: [nodes], namespaces: [a], fields: [spec]", "nodes are in no namespace"),
        ("resources: [deployments], fields: [metadata.annotations.checksum/config]", "it is read from pods"),
    ];
    for (rest, expected) in cases {
        let found = warnings(&rule(rest));
        assert!(matches!(found.as_slice(), [only] if only.contains(expected)), "{rest}: {found:?}");
    }
}

#[test]
fn a_policy_that_holds_less_than_the_last_one_says_so() {
    let with = |rest: &str| {
        parse(&format!("hold: [{{name: r, resources: [pods], for: [{{managers: [m]}}], {rest}}}]")).unwrap()
    };
    let before = with("fields: [spec.a]");
    for rest in [
        "fields: [spec.b]",
        "fields: [spec.a], mode: warn",
        "fields: [spec.a], against: [helm]",
        "fields: [spec.a], namespaces: [a]",
    ] {
        assert!(with(rest).exposes_fields_of(&before).is_some(), "{rest}");
    }
    assert_eq!(with("fields: [spec.a, spec.b]").exposes_fields_of(&before), None);
}
