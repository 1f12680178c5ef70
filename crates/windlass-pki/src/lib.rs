//! Keys, certificates and TLS.

mod error;
pub mod keys;
pub mod tls;

pub use error::{Error, Result};
