//! Times as they are stored on objects and shown to people.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

/// The last second of the year 9999, after which RFC 3339 has no spelling.
const LATEST: u64 = 253_402_300_799;

/// A time in whole seconds. It is spelled as in managedFields: `2027-01-02T03:04:05Z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Time(u64);

impl Time {
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    pub fn from_unix_seconds(seconds: u64) -> Self {
        Self(seconds.min(LATEST))
    }

    pub fn unix_seconds(self) -> u64 {
        self.0
    }

    /// A part of a second counts as a whole one.
    pub fn plus(self, duration: Duration) -> Self {
        Self::from_unix_seconds(self.0.saturating_add(whole_seconds(duration)))
    }

    /// Zero if `earlier` is later.
    pub fn after(self, earlier: Self) -> Duration {
        Duration::from_secs(self.0.saturating_sub(earlier.0))
    }
}

fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs().saturating_add(u64::from(duration.subsec_nanos() > 0))
}

/// Reads a length of time such as `30s` or `1h30m`, in whole seconds and more than none.
pub fn positive_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if !duration.is_zero() => Ok(Duration::from_secs(whole_seconds(duration).min(LATEST))),
        _ => Err(format!("`{text}` is not a positive duration; write a number and a unit, such as 30s, 45m or 2h")),
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self::from_unix_seconds(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
    }
}

impl FromStr for Time {
    type Err = humantime::TimestampError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        humantime::parse_rfc3339(text).map(Self::from)
    }
}

impl TryFrom<String> for Time {
    type Error = humantime::TimestampError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.to_string()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(self.0)).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_positive_duration_gives_a_later_time_that_can_be_spelled() {
        let start: Time = "2027-01-02T03:04:05Z".parse().unwrap();
        let later = |text| start.plus(positive_duration(text).unwrap()).to_string();
        assert_eq!(later("1h30m"), "2027-01-02T04:34:05Z");
        assert_eq!(later("1ms"), "2027-01-02T03:04:06Z");
        assert_eq!(later("500000000000y"), "9999-12-31T23:59:59Z");
        for text in ["0s", "0", "-1h", "2", "", "soon"] {
            assert!(positive_duration(text).unwrap_err().contains("not a positive duration"), "{text}");
        }
    }
}
