//! What can go wrong on the machine.

use std::fmt::{self, Display};
use std::path::PathBuf;

use windlass_api::Version;

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong on the machine.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A stored record is in a format that this binary does not know.
    #[error("it has format version {0}; use the Windlass that wrote it, or a newer one")]
    UnknownFormat(u32),
    /// The host lacks a program.
    #[error("{0} is not installed")]
    NotInstalled(String),
    /// The host has this version of a program, and needs that one.
    #[error("{0} is {1}, and must be at least {2}")]
    TooOld(String, Version, Version),
    /// A program has failed, with this complaint.
    #[error("{0} failed: {1}")]
    ProgramFailed(String, String),
    /// A process cannot be ended.
    #[error("process {0} has not ended 30 s after SIGKILL; it may be stuck on a disk or mount")]
    Stuck(u32),
    /// Windlass does not have its cgroup to itself.
    #[error(
        "the cgroup {0} holds unrelated processes, so cgroup v2 lets it have no sandboxes; \
         start Windlass in a cgroup of its own, or on a machine that runs systemd"
    )]
    SharedCgroup(PathBuf),
    /// A record cannot be read or written as JSON.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    /// A key cannot be made.
    #[error(transparent)]
    Pki(#[from] windlass_pki::Error),
    /// The kernel refuses a call about the network.
    #[error(transparent)]
    Netlink(#[from] rtnetlink::Error),
    /// The kernel refuses another call.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// Anything else.
    #[error(transparent)]
    Failed(#[from] Failure),
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What could not be done, and perhaps why. It is only ever shown; `{:#}` shows its causes too.
#[derive(Debug, thiserror::Error)]
pub struct Failure {
    message: String,
    source: Option<Cause>,
}

impl Failure {
    /// One with no cause.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            source: None,
        }
    }
}

impl Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)?;
        let mut next = std::error::Error::source(self);
        while out.alternate()
            && let Some(cause) = next
        {
            write!(out, ": {cause}")?;
            next = cause.source();
        }
        Ok(())
    }
}

/// Turns an error, or an absence, into a [`Failure`].
pub trait Context<T>: Sized {
    /// With a message that is made only if it is needed.
    fn with_context(self, message: impl FnOnce() -> String) -> Result<T, Failure>;

    /// With a fixed message.
    fn context(self, message: &str) -> Result<T, Failure> {
        self.with_context(|| message.into())
    }
}

impl<T, E: Into<Cause>> Context<T> for Result<T, E> {
    fn with_context(self, message: impl FnOnce() -> String) -> Result<T, Failure> {
        self.map_err(|cause| Failure {
            message: message(),
            source: Some(cause.into()),
        })
    }
}

impl<T> Context<T> for Option<T> {
    fn with_context(self, message: impl FnOnce() -> String) -> Result<T, Failure> {
        self.ok_or_else(|| Failure::new(message()))
    }
}
