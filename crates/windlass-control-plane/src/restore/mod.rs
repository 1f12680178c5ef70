//! Starting etcd from a snapshot.

mod data;
mod rehearsal;

pub use rehearsal::{end_rehearsal, end_rehearsals, rehearse};
