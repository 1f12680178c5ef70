//! The hub's metrics and health, for Prometheus and for probes.

mod gauges;
mod server;

pub(crate) use server::{StartedHub, serve};
