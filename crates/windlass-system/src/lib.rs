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

/// Pauses that double, for trying again after a failure.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    /// Starts at `first` and never passes `longest`.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first }
    }

    /// How long to pause after one more failure.
    pub fn pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause * 2).min(self.longest);
        pause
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
