//! This crate's error.

use ipnet::Ipv4Net;

/// Why something failed, outside an order. An order fails with a `ProviderError`, which becomes a Host's wait.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No subnet is left for sandboxes.
    #[error("routes cover every usual subnet; name one with --subnet")]
    NoFreeSubnet,
    /// Something else on this machine uses the sandboxes' subnet.
    #[error(
        "the sandbox subnet {subnet} overlaps this machine's route to {route}; stop what made that route (another hub, perhaps), or give a new hub another --subnet"
    )]
    SubnetInUse {
        /// The sandboxes' subnet.
        subnet: Ipv4Net,
        /// Where the other route leads.
        route: ipnet::IpNet,
    },
    /// A user's Secret has no usable value under this key.
    #[error("it has no line of text as `{0}`")]
    SecretLacks(String),
    /// A system call failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A task on another thread did not finish.
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
    /// This machine's kernel, files or programs failed.
    #[error(transparent)]
    Linux(#[from] windlass_linux::Error),
    /// Anything else, which is only shown.
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error's message, followed by those of its causes.
pub(crate) fn with_causes(error: impl Into<anyhow::Error>) -> String {
    format!("{:#}", error.into())
}
