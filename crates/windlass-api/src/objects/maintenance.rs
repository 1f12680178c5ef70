//! When a cluster's nodes may be disrupted.

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Flaw;

/// When the cluster's nodes may be changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Maintenance {
    /// While true, no change to a node and no drain of a host begins. One that is being applied finishes.
    #[serde(default)]
    pub paused: bool,
    /// When a restart, drain or reboot for a policy may begin. Without one, at any time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
}

/// A time of day, on some days of the week.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The days on which it opens. Without any, every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7))]
    pub days: Vec<Day>,
    /// When it opens, such as "22:00".
    #[schemars(length(max = 8))]
    pub start: String,
    /// When it closes. A time no later than `start` is on the next day.
    #[schemars(length(max = 8))]
    pub end: String,
    /// The time zone of those, such as Europe/Berlin.
    #[serde(default = "utc")]
    #[schemars(length(max = 64))]
    pub time_zone: String,
}

fn utc() -> String {
    "UTC".into()
}

/// A day of the week.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

impl Window {
    /// When the window that is open at `now` opened and closes, or else when the next one does.
    pub fn around(&self, now: Timestamp) -> Result<(Timestamp, Timestamp), Flaw> {
        let flaw = |field: &str, problem: &str, fix| {
            Flaw::new(format!("spec.maintenance.window.{field}"), problem, fix)
        };
        let time = |field, text: &str| {
            Time::strptime("%H:%M", text)
                .map_err(|_| flaw(field, "is not a time of day", "write one such as \"22:00\""))
        };
        let (start, end) = (time("start", &self.start)?, time("end", &self.end)?);
        let zone = TimeZone::get(&self.time_zone).map_err(|_| {
            flaw(
                "timeZone",
                "is not a time zone that this machine knows",
                "write one such as Europe/Berlin",
            )
        })?;
        let yesterday = now
            .saturating_sub(SignedDuration::from_hours(30))
            .unwrap_or(now)
            .to_zoned(zone.clone())
            .date();
        let opens_on = |date: &jiff::civil::Date| {
            self.days.is_empty()
                || self
                    .days
                    .iter()
                    .any(|day| *day as i8 == date.weekday().to_monday_zero_offset())
        };
        let mut windows = yesterday
            .series(1.day())
            .take(10)
            .filter(opens_on)
            .filter_map(|date| {
                let last_day = if end > start {
                    date
                } else {
                    date.tomorrow().ok()?
                };
                Some((
                    zone.to_timestamp(date.to_datetime(start)).ok()?,
                    zone.to_timestamp(last_day.to_datetime(end)).ok()?,
                ))
            });
        windows
            .find(|(_, closes)| *closes > now)
            .ok_or_else(|| flaw("days", "never come", "name a day"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn window_runs_past_midnight_and_comes_again_a_week_later() {
        let window = Window {
            days: vec![Day::Fri],
            start: "22:00".into(),
            end: "04:00".into(),
            time_zone: utc(),
        };
        let around = |now: &str| {
            window
                .around(now.parse().unwrap())
                .map(|(opens, closes)| format!("{opens} {closes}"))
        };
        assert_eq!(
            around("2027-01-02T03:59:59Z").unwrap(),
            "2027-01-01T22:00:00Z 2027-01-02T04:00:00Z"
        );
        assert_eq!(
            around("2027-01-02T04:00:00Z").unwrap(),
            "2027-01-08T22:00:00Z 2027-01-09T04:00:00Z"
        );
    }
}
