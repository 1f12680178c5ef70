//! The real binary with real etcd, API servers, kubelets and pods. `.ci/test` installs what they need.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod addons;
mod applications;
mod backups;
mod balancer;
mod campaign;
mod certificates;
mod charts;
mod console;
mod crashes;
mod demo;
mod doctor;
mod etcd;
mod failover;
mod faults;
mod fleet;
mod formats;
mod hosts;
mod input;
mod joining;
mod journey;
mod lab;
mod laptop;
mod lifecycle;
mod maintenance;
mod mistakes;
mod monitoring;
mod network;
mod recovery;
mod registry;
mod releases;
mod replicas;
mod revocation;
mod store;
mod succession;
mod teams;
mod today;
mod trust;
mod tuning;
mod upgrades;
mod volumes;
mod vsphere;
mod witness;
