//! Backups of a cluster or of a hub, and where they are kept.
//!
//! A backup is a tar of one versioned record and some files, compressed with zstd and encrypted with age.
#![expect(
    deprecated,
    reason = "the recipient of a post-quantum key has 2,000 characters, and users put it in manifests"
)]

mod access;
mod archive;
mod contents;
mod error;
mod key;
mod storage;

pub use access::Access;
pub use archive::{EXTENSION, Opened, SNAPSHOT, decrypt, open, seal};
pub use contents::{Contents, OfCluster};
pub use error::{Error, Result};
pub use key::Key;
pub use storage::{MARKER, Storage, check_room};
