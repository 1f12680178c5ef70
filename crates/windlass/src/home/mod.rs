//! What Windlass keeps on this machine, and the environment variables that say where and how.

mod folders;
mod site;
pub mod variables;

pub use folders::{Home, KEEPER_SOCKET};
pub use site::{Runner, Site};
