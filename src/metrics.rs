//! What `/metrics` shows. No label takes a value that a client can choose.

use std::collections::BTreeSet;

use prometheus::{
    Gauge, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
    core::Collector,
};
use strum::VariantArray;

use crate::guards::{Action, Check, FoundIn};

/// From 25 µs, a review with nothing to find, to the webhook's timeout.
const DURATION_BUCKETS: [f64; 13] =
    [25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.5, 1.0, 3.0];

pub struct Metrics {
    registry: Registry,
    pub requests: IntCounterVec,
    pub duration: HistogramVec,
    pub findings: IntCounterVec,
    pub rule_findings: IntCounterVec,
    pub fights: IntGaugeVec,
    pub fights_unwatched: IntGaugeVec,
    pub fights_forgotten: IntCounter,
    pub lookups: IntCounterVec,
    pub lookups_saved: IntCounter,
    pub workloads_indexed: IntGaugeVec,
    pub events: IntCounterVec,
    pub sync_errors: IntCounterVec,
    pub policy_valid: IntGauge,
    pub registered: IntGauge,
    pub certificate_expiry: Gauge,
    pub audit_findings: IntGaugeVec,
    pub holds: IntGaugeVec,
    pub audit_gaps: IntGauge,
    pub dropped_log_lines: IntCounter,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        fn listed<C: Collector + Clone + 'static>(registry: &Registry, metric: C) -> prometheus::Result<C> {
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let registry = Registry::new_custom(Some("fieldwarden".into()), None)?;
        let counter = |name: &str, help: &str, labels: &[&str]| {
            listed(&registry, IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let by_resource =
            |name: &str, help: &str| listed(&registry, IntGaugeVec::new(Opts::new(name, help), &["resource"])?);
        let duration = HistogramOpts::new("admission_duration_seconds", "Time from a complete request to its answer.")
            .buckets(DURATION_BUCKETS.into());
        let audit = Opts::new("audit_findings", "What the latest audit of stored objects found.");
        let holds = Opts::new("holds", "Recorded fields under each rule: held, or expired and still live.");
        let metrics = Self {
            requests: counter(
                "admission_requests_total",
                "Admission requests, by route and result.",
                &["route", "result"],
            )?,
            findings: counter(
                "findings_total",
                "Findings, by what was done about them.",
                &["guard", "check", "action"],
            )?,
            rule_findings: counter(
                "rule_findings_total",
                "Findings under each rule of the policy.",
                &["rule", "action"],
            )?,
            fights: by_resource("fights", "Fields that have gone back and forth, and moved within ten minutes.")?,
            fights_unwatched: by_resource("fights_unwatched", "1 while a resource cannot be watched for fights.")?,
            fights_forgotten: listed(
                &registry,
                IntCounter::new(
                    "fights_forgotten_total",
                    "Quiet objects that the full tracker of fights has dropped.",
                )?,
            )?,
            lookups: counter("lookups_total", "Live reads for a guard, by result.", &["result"])?,
            lookups_saved: listed(
                &registry,
                IntCounter::new("lookups_saved_total", "Questions that another review's live read has answered.")?,
            )?,
            workloads_indexed: by_resource(
                "workloads_indexed",
                "1 while a resource's selectors are known from a watch.",
            )?,
            events: counter("events_total", "Events to be written, by result.", &["result"])?,
            sync_errors: counter("sync_errors_total", "Failures of background work, which is retried.", &["task"])?,
            duration: listed(&registry, HistogramVec::new(duration, &["route"])?)?,
            policy_valid: listed(
                &registry,
                IntGauge::new("policy_valid", "0 while the newest policy is rejected or missing.")?,
            )?,
            registered: listed(
                &registry,
                IntGauge::new("registered", "1 while both webhook configurations exist and match the policy.")?,
            )?,
            certificate_expiry: listed(
                &registry,
                Gauge::new("certificate_expiry_timestamp_seconds", "When the serving certificate expires.")?,
            )?,
            audit_findings: listed(&registry, IntGaugeVec::new(audit, &["guard", "check"])?)?,
            holds: listed(&registry, IntGaugeVec::new(holds, &["rule", "state"])?)?,
            audit_gaps: listed(
                &registry,
                IntGauge::new("audit_gaps", "How many things the latest audit could not read.")?,
            )?,
            dropped_log_lines: listed(
                &registry,
                IntCounter::new("log_lines_dropped_total", "Log lines that were lost because nothing read them.")?,
            )?,
            registry,
        };
        // Prometheus cannot see the first increase of a series that does not start at zero.
        for check in Check::all().filter(|check| matches!(check.about().found_in, FoundIn::Writes | FoundIn::Both)) {
            for action in Action::VARIANTS {
                metrics.findings.with_label_values(&[check.guard(), check.name(), action.name()]);
            }
        }
        for result in ["answered", "forbidden", "failed"] {
            metrics.lookups.with_label_values(&[result]);
        }
        for task in ["watch", "registration", "certificate", "audit"] {
            metrics.sync_errors.with_label_values(&[task]);
        }
        Ok(metrics)
    }

    /// Starts the series of new rules at zero, and drops those of rules that are gone.
    pub fn follow_rules(&self, now: &BTreeSet<&str>, before: &BTreeSet<&str>) {
        for action in Action::VARIANTS {
            for rule in before.difference(now) {
                let _ = self.rule_findings.remove_label_values(&[rule, action.name()]);
            }
            for rule in now {
                self.rule_findings.with_label_values(&[rule, action.name()]);
            }
        }
    }

    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
