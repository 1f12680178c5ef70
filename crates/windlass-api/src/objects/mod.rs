//! The objects of `windlass.dev/v1alpha1`. Their doc comments are the descriptions in the CRDs.

#![expect(
    missing_docs,
    reason = "kube derives the fields of each root type without comments"
)]

mod accepted;
mod addon;
mod api_server;
mod backup;
mod claim;
mod cluster;
mod control_plane;
mod definitions;
mod health;
mod host;
mod machine;
mod maintenance;
mod network;
mod policy;
mod pool;
mod release;
mod rollout;
mod rules;
mod upgrade;
mod vsphere;

pub use accepted::Admitted;
pub use addon::*;
pub use api_server::*;
pub use backup::*;
pub use claim::*;
pub use cluster::*;
pub use control_plane::*;
pub use definitions::definition;
pub use health::*;
pub use host::*;
use kube::core::ObjectMeta;
pub use machine::*;
pub use maintenance::*;
pub use network::*;
pub use policy::*;
pub use pool::*;
pub use release::*;
pub use rollout::*;
use serde::Serialize;
pub use upgrade::*;
pub use vsphere::*;

use crate::{Kind, Meta, Reference, Subject};

/// Something wrong with one field of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    /// The field, as `spec.podCidrs[0]`.
    pub field: String,
    /// What is wrong with it.
    pub problem: String,
    /// How to put it right.
    pub fix: String,
}

impl Flaw {
    pub fn new(
        field: impl Into<String>,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            field: field.into(),
            problem: problem.into(),
            fix: fix.into(),
        }
    }
}

fn is_certificate(text: &str) -> bool {
    text.contains("-----BEGIN CERTIFICATE-----") && !text.contains("PRIVATE KEY")
}

/// Whether what is limited to `namespaces` may be used by an object in that place.
pub fn is_open_to(namespaces: &[crate::Name], user: &crate::Key) -> bool {
    namespaces.is_empty()
        || user
            .namespace
            .as_ref()
            .is_none_or(|namespace| namespaces.contains(namespace))
}

macro_rules! kinds {
    ($($kind:ident),*) => {
        /// An object of any kind.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Object {
            $($kind(Box<$kind>)),*
        }

        impl Object {
            /// Reads an object of a known kind. The error says which field is at fault.
            pub fn from_json(
                kind: Kind,
                json: &serde_json::Value,
            ) -> Result<Self, serde_path_to_error::Error<serde_json::Error>> {
                match kind {
                    $(Kind::$kind => serde_path_to_error::deserialize(json).map(Self::$kind)),*
                }
            }

            pub fn reference(&self) -> Reference {
                match self { $(Self::$kind(object) => object.reference()),* }
            }

            pub fn metadata(&self) -> &ObjectMeta {
                match self { $(Self::$kind(object) => &object.metadata),* }
            }

            pub fn metadata_mut(&mut self) -> &mut ObjectMeta {
                match self { $(Self::$kind(object) => &mut object.metadata),* }
            }
        }

        $(
            impl Meta for $kind {
                const KIND: Kind = Kind::$kind;
            }

            impl From<$kind> for Object {
                fn from(object: $kind) -> Self {
                    Self::$kind(Box::new(object))
                }
            }
        )*
    };
}

kinds!(
    Release,
    Network,
    Cluster,
    NodePolicy,
    NodePool,
    Addon,
    Backup,
    Machine,
    Host,
    AddressClaim
);

impl Object {
    pub fn subject(&self) -> Subject {
        self.reference().subject()
    }

    /// The UID of the Cluster that it is, or is bound to.
    pub fn cluster(&self) -> Option<crate::Uid> {
        match self {
            Self::Cluster(cluster) => Some(cluster.id()),
            Self::NodePool(pool) => Some(pool.status.as_ref()?.cluster.as_ref()?.uid),
            Self::Addon(addon) => Some(addon.bound_cluster()?.uid),
            Self::Backup(backup) => Some(backup.bound_cluster()?.uid),
            Self::Machine(machine) => Some(machine.spec.cluster.uid),
            _ => None,
        }
    }

    /// Whether the store refuses to delete it, because it holds a cluster's only data and cannot hand that on.
    pub fn is_only_copy(&self) -> bool {
        match self {
            Self::Machine(machine) => machine
                .status
                .as_ref()
                .is_some_and(|status| status.only_copy),
            Self::Host(host) => host.status.as_ref().is_some_and(|status| status.only_copy),
            _ => false,
        }
    }

    /// What is wrong with it that its types cannot express.
    pub fn flaws(&self) -> Vec<Flaw> {
        match self {
            Self::Release(release) => release.flaws(),
            Self::Network(network) => network.flaws(),
            Self::Cluster(cluster) => cluster.flaws(),
            Self::NodePolicy(policy) => policy.flaws(),
            Self::NodePool(pool) => pool.flaws(),
            Self::Addon(addon) => addon.flaws(),
            Self::Backup(backup) => Vec::from_iter(
                backup
                    .spec
                    .destination
                    .as_ref()
                    .and_then(|it| it.flaw("spec.destination")),
            ),
            Self::Machine(_) | Self::Host(_) | Self::AddressClaim(_) => Vec::new(),
        }
    }
}
