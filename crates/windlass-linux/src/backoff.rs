//! Pauses between tries.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Pauses that double, for trying again after a failure. Each is cut by up to half at random, so that hosts that have
/// failed together do not come back together.
#[derive(Debug)]
pub struct Backoff {
    settings: ExponentialBuilder,
    pauses: ExponentialBackoff,
}

impl Backoff {
    /// Starts at `first` and never passes `longest`.
    pub fn new(first: Duration, longest: Duration) -> Self {
        // The jitter makes a pause up to twice as long.
        let settings = ExponentialBuilder::new()
            .with_min_delay(first / 2)
            .with_max_delay(longest / 2)
            .with_jitter()
            .without_max_times();
        let pauses = settings.build();
        Self { settings, pauses }
    }

    /// How long to pause after one more failure.
    pub fn pause(&mut self) -> Duration {
        self.pauses.next().expect("the tries have no limit")
    }

    /// Forgets the failures so far.
    pub fn reset(&mut self) {
        self.pauses = self.settings.build();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_that_fail_together_try_again_at_different_times_within_the_bound() {
        let (first, longest) = (Duration::from_secs(4), Duration::from_secs(6));
        let second_pause = |_| {
            let mut backoff = Backoff::new(first, longest);
            backoff.pause();
            backoff.pause()
        };
        let pauses = std::collections::BTreeSet::from_iter((0..200).map(second_pause));
        assert!(
            pauses.len() > 20
                && pauses
                    .iter()
                    .all(|pause| (longest / 2..=longest).contains(pause)),
            "{pauses:?}"
        );
    }
}
