//! What the hub puts in its store before it starts, and keeps there.

mod address;
mod fixture;
mod fixtures;
mod lease;
mod migration;
mod protection;

pub(crate) use address::{create_system_namespace, publish_address};
pub(crate) use fixtures::Fixtures;
pub(crate) use lease::Lease;

/// A service account with the least rights that a hub needs in a store that is not its own, and the roles for teams.
pub const RBAC: &str = concat!(
    include_str!("rbac.yaml"),
    "---\n",
    include_str!("teams.yaml")
);
