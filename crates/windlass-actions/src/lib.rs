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
