//! What the hub, the agent and the sandboxes all need from the machine that they run on.

pub mod arp;
pub mod cgroup;
pub mod files;
pub mod kernel;
pub mod keys;
pub mod network;
pub mod process;
pub mod programs;
pub mod socket;
pub mod systemd;
pub mod tls;

use std::time::Duration;

/// Pauses that double, for trying again after a failure. Each is cut by up to half at random, so that hosts that have
/// failed together do not come back together.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    /// Starts at `first` and never passes `longest`.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self {
            first,
            longest,
            next: first,
        }
    }

    /// How long to pause after one more failure.
    pub fn pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause * 2).min(self.longest);
        let [chance] = keys::random().unwrap_or_default();
        pause - pause * u32::from(chance) / 512
    }

    /// Forgets the failures so far.
    pub fn reset(&mut self) {
        self.next = self.first;
    }
}

/// A task that ends when its handle is dropped.
#[derive(Debug)]
pub struct Task(tokio::task::JoinHandle<()>);

impl Task {
    /// Starts it on the current runtime.
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }

    /// Ends it, and waits until it has ended.
    pub async fn end(mut self) {
        self.0.abort();
        let _ = (&mut self.0).await;
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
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
