//! The real binary with real etcd, API servers, kubelets and pods. `.ci/test` installs what they need.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod crashes;
mod demo;
mod hosts;
mod input;
mod joining;
mod lab;
mod laptop;
mod lifecycle;
mod store;
mod trust;
