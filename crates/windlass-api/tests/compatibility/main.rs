//! Names that users and stored data depend on stay as the release 166d4fd had them.
//!
//! The files in `samples` have that release's names, and are never brought up to date. The snapshots
//! show what this build writes; `INSTA_UPDATE=always` renews them.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod definitions;
mod messages;
