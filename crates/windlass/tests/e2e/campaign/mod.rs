//! Random edits under random faults, on real sandboxes. `WINDLASS_SEED` chooses them, and `WINDLASS_FAULTS` how many.
//!
//! A seed fixes what is done, but not how it interleaves with the clusters' own work.

mod checks;
mod clusters;
mod dice;
mod edits;
mod faults;
mod hubs;
