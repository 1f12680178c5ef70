//! What can go wrong with a call to an API server or to the hub.

use kube::config::KubeconfigError;

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong with a call to an API server or to the hub.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server has answered, and said no.
    #[error("{message}")]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The server's own words.
        message: String,
    },
    /// A call to an API server has failed in another way.
    #[error(transparent)]
    Kube(kube::Error),
    /// A call to the hub has failed in another way.
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    /// A kubeconfig cannot be used.
    #[error(transparent)]
    Kubeconfig(#[from] KubeconfigError),
    /// A key or a certificate cannot be used.
    #[error(transparent)]
    Pki(#[from] windlass_pki::Error),
    /// A file or a record cannot be used.
    #[error(transparent)]
    Linux(#[from] windlass_linux::Error),
    /// Anything else.
    #[error(transparent)]
    Failed(#[from] windlass_linux::Failure),
}

impl Error {
    /// The HTTP status of a refusal.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(refusal) => Self::Refused {
                status: refusal.code,
                message: refusal.message,
            },
            other => Self::Kube(other),
        }
    }
}
