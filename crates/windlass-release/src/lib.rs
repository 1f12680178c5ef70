//! The built-in releases, and the files that a release becomes on disk.
//!
//! ```text
//! Download ──fetch──► blobs/sha256/DIGEST ──unpack──► programs/DIGEST/NAME ──assemble──► images/RECIPE.tar
//! ```
//!
//! Each file appears whole or not at all, so a file that is there can be trusted.

mod apt;
mod blobs;
mod bundle;
mod cache;
pub mod catalogue;
pub mod chart;
mod error;
pub mod image;
pub mod logins;
pub mod mended;
pub mod official;
mod pause;
mod registry;
pub mod signatures;
mod trial;
mod unpack;
mod upstream;

pub use blobs::Blobs;
pub use bundle::Bundle;
pub use cache::{Cache, Installed};
pub use error::{Error, Result};
pub use unpack::decompressed;
pub use upstream::{MIRROR, Source, Upstream};
