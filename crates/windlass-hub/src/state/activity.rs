//! What the hub counts as it works. Its other metrics are read from the world at each scrape.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

pub(crate) struct Activity {
    pub plans: Histogram,
    pub writes: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Activity {
    pub fn new() -> Self {
        let activity = Self {
            plans: Histogram::new(exponential_buckets(0.001, 4.0, 7)),
            writes: Family::default(),
        };
        // Each series is there from the start, so that its first increase shows in a rate.
        for outcome in ["done", "conflict", "failed"] {
            activity.count_writes(outcome, 0);
        }
        activity
    }

    pub fn count_writes(&self, outcome: &'static str, count: u64) {
        let labels = [("outcome", outcome)];
        self.writes.get_or_create(&labels).inc_by(count);
    }
}
