# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: 'fieldwarden_policy_valid{pod="a"}'
        values: 1+0x10 stale
    alert_rule_test:
      - {alertname: FieldwardenDown, eval_time: 9m, exp_alerts: []}
      - alertname: FieldwardenDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No fieldwarden replica is being scraped."}
  - interval: 1m
    input_series:
      - series: 'apiserver_admission_webhook_fail_open_count{name="keys.fieldwarden.io"}'
        values: 0+0x10 1+1x20
      - series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: FieldwardenFailingOpen, eval_time: 9m, exp_alerts: []}
      - alertname: FieldwardenFailingOpen
        eval_time: 25m
        exp_alerts:
          - exp_labels: {name: keys.fieldwarden.io, severity: warning}
            exp_annotations: {summary: "Writes are passing unchecked, because calls to keys.fieldwarden.io fail."}
  - interval: 1m
    input_series:
      - series: 'apiserver_admission_webhook_rejection_count{name="enforced-keys.fieldwarden.io",error_type="calling_webhook_error"}'
        values: 0+0x10 1+1x20
      - series: 'apiserver_admission_webhook_rejection_count{name="keys.fieldwarden.io",error_type="no_error"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: FieldwardenBlockingWrites, eval_time: 9m, exp_alerts: []}
      - alertname: FieldwardenBlockingWrites
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Changes to protected keys, or deploys that could undo a hand-back, are failing, because the webhook cannot be reached."}
  - interval: 1m
    input_series:
      - series: 'fieldwarden_registered{pod="a"}'
        values: 0+0x30
      - series: 'fieldwarden_registered{pod="b"}'
        values: 1+0x14 0+0x15
    alert_rule_test:
      - {alertname: FieldwardenNotRegistered, eval_time: 14m, exp_alerts: []}
      - alertname: FieldwardenNotRegistered
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A webhook configuration is missing or does not match the policy."}
  - interval: 1m
    input_series:
      - series: 'fieldwarden_policy_valid{pod="a"}'
        values: 1+0x10 0+0x20
    alert_rule_test:
      - {alertname: FieldwardenPolicyRejected, eval_time: 9m, exp_alerts: []}
      - alertname: FieldwardenPolicyRejected
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The newest policy is invalid or missing. A replica that restarts will not become ready."}
  - interval: 1m
    input_series:
      - series: 'fieldwarden_certificate_expiry_timestamp_seconds{pod="a"}'
        values: 605640+0x30
      - series: 'fieldwarden_certificate_expiry_timestamp_seconds{pod="starting"}'
        values: 0+0x30
    alert_rule_test:
      - {alertname: FieldwardenCertificateExpiring, eval_time: 13m, exp_alerts: []}
      - alertname: FieldwardenCertificateExpiring
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The serving certificate expires in less than 7 days."}
  - interval: 1m
    input_series:
      - series: 'fieldwarden_lookups_total{result="failed"}'
        values: 0+0x12 5+5x20
      - series: 'fieldwarden_lookups_total{result="forbidden"}'
        values: 0+5x32
    alert_rule_test:
      - {alertname: FieldwardenLookupsFailing, eval_time: 12m, exp_alerts: []}
      - alertname: FieldwardenLookupsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over a tenth of lookups fail, so checks that need them are skipped."}
  - interval: 1m
    input_series:
      - series: 'fieldwarden_findings_total{guard="controllerRefs",check="takeover",action="denied"}'
        values: 0+2x80 180+20x20
    alert_rule_test:
      - {alertname: FieldwardenDenialsRising, eval_time: 79m, exp_alerts: []}
      - alertname: FieldwardenDenialsRising
        eval_time: 98m
        exp_alerts:
          - exp_labels: {guard: controllerRefs, check: takeover, severity: warning}
            exp_annotations: {summary: "Far more writes are denied by controllerRefs/takeover than an hour ago."}
  - interval: 1m
    input_series:
      - series: 'fieldwarden_fights{resource="services",pod="a"}'
        values: 0+0x5 2+0x30
      - series: 'fieldwarden_fights{resource="services",pod="b"}'
        values: 0+0x5 2+0x30
      # A burst, which counts for ten minutes.
      - series: 'fieldwarden_fights{resource="configmaps",pod="a"}'
        values: 0+0x15 1+0x10 0+0x10
    alert_rule_test:
      - {alertname: FieldwardenOwnershipFight, eval_time: 15m, exp_alerts: []}
      - alertname: FieldwardenOwnershipFight
        eval_time: 26m
        exp_alerts:
          - exp_labels: {resource: services, severity: warning}
            exp_annotations: {summary: "Tools keep undoing each other's changes to services, in 2 fights."}
  - interval: 1m
    input_series:
      - series: 'fieldwarden_holds{rule="incidents",state="expired",pod="a"}'
        values: 0+0x5 2+0x40
      - series: 'fieldwarden_holds{rule="incidents",state="expired",pod="b"}'
        values: 0+0x5 2+0x40
      - series: 'fieldwarden_holds{rule="images",state="held",pod="a"}'
        values: 3+0x45
      # A deploy undoes it in time.
      - series: 'fieldwarden_holds{rule="tuning",state="expired",pod="a"}'
        values: 0+0x5 1+0x20 0+0x20
    alert_rule_test:
      - {alertname: FieldwardenExpiredHoldIsLive, eval_time: 30m, exp_alerts: []}
      - alertname: FieldwardenExpiredHoldIsLive
        eval_time: 40m
        exp_alerts:
          - exp_labels: {rule: incidents, severity: warning}
            exp_annotations: {summary: "2 holds under rule incidents have expired, and no deploy has undone them."}
