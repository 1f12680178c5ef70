//! What users ask for, as the command line and the console both carry it out.
//!
//! Each action goes through a [`Connection`], and so has the rights of its user. It checks first, and prints nothing.

pub mod backup;
pub mod calls;
mod connection;
pub mod delete;
pub mod edit;
pub mod host;
pub mod manifest;
mod refusal;
pub mod restore;
pub mod token;
pub mod upgrade;
pub mod words;

pub use connection::Connection;
pub use refusal::BadInput;

/// A list in the groups that are sent to the store at once. A short one goes one by one, and so stops at its first refusal.
pub fn batches<T>(all: &[T]) -> std::slice::Chunks<'_, T> {
    all.chunks((all.len() / 25).clamp(1, 8))
}
