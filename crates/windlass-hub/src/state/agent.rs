//! The hub's side of its conversation with one host's agent.

use std::collections::HashMap;

use axum::body::Bytes;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use windlass_api::protocol::{Issued, LogRequest, MeasurementRequest};
use windlass_api::{Digest, Uid};

pub(crate) struct Agent {
    pub outbox: watch::Sender<Outbox>,
    /// The run and number of its latest call.
    pub last_call: Option<(Uid, u64)>,
    /// When that call came, or else when this hub began to listen for it.
    pub heard: Instant,
    /// The digest of the directory that it had then.
    pub knows: Option<Digest>,
    /// The operators who wait for an answer from this host, by the ID of their request.
    pub askers: HashMap<Uid, oneshot::Sender<Bytes>>,
}

/// What waits for an agent's next call.
pub(crate) struct Outbox {
    pub issued: Issued,
    pub logs: Vec<LogRequest>,
    pub measurements: Vec<MeasurementRequest>,
}

impl Agent {
    pub fn new(issued: Issued) -> Self {
        Self {
            outbox: watch::Sender::new(Outbox {
                issued,
                logs: Vec::new(),
                measurements: Vec::new(),
            }),
            last_call: None,
            knows: None,
            heard: Instant::now(),
            askers: HashMap::new(),
        }
    }
}
