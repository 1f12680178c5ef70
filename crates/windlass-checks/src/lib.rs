//! Pure health checks over Kubernetes objects. Each says what is wrong, in a sentence, or nothing.

pub mod apis;
pub mod etcd;
pub mod fit;
mod nodes;
pub mod obstacles;
mod pods;
pub mod workloads;

pub use nodes::{has_disk_pressure, is_within_skew, node_trouble, places_of};
pub use pods::{
    blocks_drains, condition as pod_condition, containers, deployment_troubles, has_finished,
    has_operator, is_bare, must_be_evicted, pod_name, pod_trouble, waiting_reason,
};
