//! What a hub that has been restored remembers, against what its hosts run.
//!
//! A cluster whose replicas hold a newer [`Record`] is taken back from that. Whatever else has changed since the
//! backup is left as it is: a cluster is frozen, a host starts nothing, and each address that is in use gets a claim.

mod comparison;
mod record;

pub use comparison::{Comparison, compare, compare_with};
pub use record::{Record, take_back};
