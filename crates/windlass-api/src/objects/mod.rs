//! The objects of `windlass.dev/v1alpha1`. Their doc comments are the descriptions in the CRDs.
#![expect(
    missing_docs,
    reason = "kube derives the fields of each root type without comments"
)]

mod accepted;
mod addon;
mod adoption;
mod api_access;
mod api_server;
mod autoscaling;
mod avi;
mod backup;
mod bgp;
mod chart;
mod claim;
mod cluster;
mod control_plane;
mod controller_flags;
mod definitions;
pub(crate) mod fields;
mod health;
mod host;
mod image;
mod machine;
mod maintenance;
mod network;
mod object;
mod policy;
mod policy_flaws;
mod pool;
mod provider;
mod release;
mod release_parts;
mod restore;
mod rollout;
mod rotation;
mod rules;
mod sleep;
mod template;
mod template_schema;
mod upgrade;
mod vm;
mod vsphere;
mod vsphere_flaws;

pub use accepted::Admitted;
pub use addon::*;
pub use adoption::*;
pub use api_access::*;
pub use api_server::*;
pub use autoscaling::*;
pub use avi::*;
pub use backup::*;
pub use bgp::*;
pub use chart::*;
pub use claim::*;
pub use cluster::*;
pub use control_plane::*;
pub use definitions::definition;
pub use fields::{LONGEST_OWNER_NAME, is_open_to};
pub use health::*;
pub use host::*;
pub use image::*;
pub use machine::*;
pub use maintenance::*;
pub use network::*;
pub use object::{Object, Part};
pub use policy::*;
pub use pool::*;
pub use provider::*;
pub use release::*;
pub use release_parts::*;
pub use restore::*;
pub use rollout::*;
pub use rotation::*;
pub use sleep::*;
pub use template::*;
pub use upgrade::*;
pub use vm::*;
pub use vsphere::*;
pub use vsphere_flaws::SHARED_CLOUD_INIT_LISTS;

pub use crate::Flaw;
