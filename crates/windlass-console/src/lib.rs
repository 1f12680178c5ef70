//! The web console. It runs inside the hub, renders on the server, and decides nothing itself.
//!
//! ```text
//! browser ─► guard ─► session ─┬─► pages:   the hub's objects that the store lets this user list ─► `explain`
//!                              └─► actions: form ─► plan ─► `windlass-actions`, as this user ─► store, hub
//! ```
//!
//! A page works without its script. The script asks for the page again, and the answer waits until that has changed.

mod actions;
mod backend;
mod disk;
mod entrance;
mod html;
mod pages;
mod report;
mod serve;
mod visit;

pub use backend::Backend;
pub use entrance::{Entrance, Settings, User};
pub use report::report_file;
pub use serve::serve;
