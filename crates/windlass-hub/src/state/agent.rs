//! The hub's side of its conversation with one host's agent.

use std::collections::HashMap;

use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use windlass_api::Uid;
use windlass_api::protocol::{Issued, LogRequest};

/// The lines of a log, or why there are none.
pub(crate) type Log = Result<Vec<String>, String>;

pub(crate) struct Agent {
    pub outbox: watch::Sender<Outbox>,
    /// The run and number of its latest call.
    pub last_call: Option<(Uid, u64)>,
    /// When that call came, or else when this hub began to listen for it.
    pub heard: Instant,
    /// The operators who wait for a log from this host, by the ID of their request.
    pub log_readers: HashMap<Uid, oneshot::Sender<Log>>,
}

/// What waits for an agent's next call.
pub(crate) struct Outbox {
    pub issued: Issued,
    pub logs: Vec<LogRequest>,
}

impl Agent {
    pub fn new(issued: Issued) -> Self {
        let logs = Vec::new();
        Self {
            outbox: watch::Sender::new(Outbox { issued, logs }),
            last_call: None,
            heard: Instant::now(),
            log_readers: HashMap::new(),
        }
    }
}
