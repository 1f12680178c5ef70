//! What can go wrong with a backup.

use std::path::PathBuf;

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong with a backup. Where a message says "it", the caller names the backup.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No key was given.
    #[error(
        "it is encrypted; give its key with --key. The hub's own is hub/backup.key in the state folder"
    )]
    NeedsKey,
    /// Another key was given.
    #[error("it was made for another key")]
    WrongKey,
    /// A key was given for a plain file.
    #[error("it is not an encrypted backup")]
    NotEncrypted,
    /// The file is not as it was written.
    #[error("it is cut short or has been altered ({0})")]
    Damaged(String),
    /// The file is whole, but its snapshot is not.
    #[error("its snapshot does not have the digest that etcd gave it")]
    DamagedSnapshot,
    /// The file that should hold a key does not.
    #[error("{0} holds no key; give the file that `windlass keygen` wrote")]
    NoKeyIn(PathBuf),
    /// A public key is not one.
    #[error("the recipient is mistyped: {0}")]
    Recipient(String),
    /// The disk of the scratch folder has filled up.
    #[error("there is no room to unpack it in {0}")]
    NoRoomToUnpack(PathBuf),
    /// The disk of a folder lacks this many megabytes.
    #[error("the disk of {0} has less than {1} MB free; free some, or delete older backups")]
    NoRoomToStore(PathBuf, u64),
    /// This setting for S3 has that problem.
    #[error("{0} {1}")]
    Setting(&'static str, &'static str),
    /// A bucket cannot be used.
    #[error(transparent)]
    Bucket(#[from] object_store::Error),
    /// Encryption has failed.
    #[error(transparent)]
    Encrypt(#[from] age::EncryptError),
    /// Decryption has failed.
    #[error(transparent)]
    Decrypt(#[from] age::DecryptError),
    /// A file or a record cannot be used.
    #[error(transparent)]
    Linux(#[from] windlass_linux::Error),
    /// Reading or writing has failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// Anything else.
    #[error(transparent)]
    Failed(#[from] windlass_linux::Failure),
}
