//! What replicas and workers have in common.

mod handle;
pub(crate) mod staging;

pub(crate) use handle::Machine;
#[cfg(test)]
pub(crate) use handle::sample;
