//! What the hub puts in its store before it starts, and keeps there.

mod address;
mod fixture;
mod fixtures;
mod lease;
mod migration;
mod protection;

pub(crate) use address::{create_system_namespace, publish_address};
pub(crate) use fixtures::Fixtures;
pub(crate) use lease::{Candidate, Lease, Outcome, Pace};

/// A service account with the least rights that a hub needs in a store that is not its own, and the roles for teams.
pub const RBAC: &str = concat!(
    "apiVersion: v1\nkind: Namespace\nmetadata: {name: windlass-system}\n---\n",
    include_str!("../../../../chart/templates/rbac.yaml"),
    "---\n",
    include_str!("../../../../chart/templates/teams.yaml")
);
