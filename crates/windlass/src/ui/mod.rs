//! The terminal. Results go to standard output; progress, questions and errors go to standard error.

pub mod findings;
mod output;
mod progress;
pub mod timeline;
pub mod trees;

pub use output::*;
pub use progress::{Progress, Spinner, Tally};
