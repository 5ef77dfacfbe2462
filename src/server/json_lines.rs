//! The log as JSON. Every finding has a line, and `tracing-subscriber`'s own format takes three times as long.

use std::{
    fmt::{self, Write as _},
    time::SystemTime,
};

use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

use crate::json::push_quoted;

/// `{"timestamp":"2026-01-31T12:00:00.000000Z","level":"INFO","message":"listening","listener":"admin"}`
pub struct JsonLines;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for JsonLines {
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        const USUAL_BYTES: usize = 1000;
        let mut line = Line(String::with_capacity(USUAL_BYTES));
        let (now, level) = (humantime::format_rfc3339_micros(SystemTime::now()), event.metadata().level().as_str());
        write!(line.0, r#"{{"timestamp":"{now}","level":"{level}""#)?;
        event.record(&mut line);
        writer.write_str(&(line.0 + "}\n"))
    }
}

struct Line(String);

impl Line {
    /// Field names are identifiers, which need no escapes.
    fn start(&mut self, field: &Field) -> &mut String {
        self.0.extend([",\"", field.name(), "\":"]);
        &mut self.0
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        push_quoted(self.start(field), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.start(field).push_str(if value { "true" } else { "false" });
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.start(field).push_str(&value.to_string());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.start(field).push_str(&value.to_string());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.start(field).push_str(&serde_json::Value::from(value).to_string());
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, sync::Arc};

    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn each_field_keeps_its_type_and_text_stays_text() {
        let (file, path) = tempfile::NamedTempFile::new().unwrap().into_parts();
        let subscriber = tracing_subscriber::fmt().event_format(JsonLines).with_writer(Arc::new(file)).finish();
        let text = "\",\"level\":\"ERROR\\\n\u{1b}é";
        tracing::subscriber::with_default(subscriber, || {
            tracing::warn!(text, shown = %text, absent = None::<&str>, flag = true, count = 7_usize, less = -1, rate = 0.5, "{text}");
        });
        let written = fs::read_to_string(path).unwrap();
        let mut line: Value = serde_json::from_str(&written).unwrap();
        humantime::parse_rfc3339(line["timestamp"].take().as_str().unwrap()).unwrap();
        let expected = json!({
            "timestamp": null, "level": "WARN", "message": text, "text": text, "shown": text, "flag": true, "count": 7, "less": -1, "rate": 0.5,
        });
        assert_eq!((line, written.lines().count()), (expected, 1));
    }
}
