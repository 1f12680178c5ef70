//! An object of any kind, and what the kinds have in common.

use kube::core::ObjectMeta;
use serde::Serialize;
use serde_json::Value;

use super::{
    Addon, AddressClaim, Backup, Cluster, ClusterTemplate, Health, Host, Image, Judged, Machine,
    Network, NodePolicy, NodePool, Release, Restore,
};
use crate::id::*;
use crate::{Flaw, Kind, Meta, Name, Reference, Subject};

macro_rules! kinds {
    ($($kind:ident: $id:ident),*) => {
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
                match self { $(Self::$kind(object) => object.reference().untyped()),* }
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
                type Id = $id;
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
    Release: ReleaseId,
    Network: NetworkId,
    ClusterTemplate: TemplateId,
    Cluster: ClusterId,
    NodePolicy: PolicyId,
    NodePool: PoolId,
    Addon: AddonId,
    Backup: BackupId,
    Image: ImageId,
    Restore: RestoreId,
    Machine: MachineId,
    Host: HostId,
    AddressClaim: ClaimId
);

/// An object that belongs to one Cluster. It binds to that Cluster's UID once, and never to a later one of its name.
pub trait Part: Meta {
    /// The name of its Cluster.
    fn cluster_name(&self) -> &Name;

    /// The Cluster that it is bound to, once it is.
    fn bound_cluster(&self) -> Option<&Reference<ClusterId>>;

    /// Where the Cluster that it names is, was or will be.
    fn cluster_subject(&self) -> Subject {
        Subject {
            kind: Kind::Cluster,
            key: self.key().sibling(self.cluster_name()),
        }
    }
}

macro_rules! parts {
    (bound in status: $($late:ident),*; bound in spec: $($early:ident),*) => {
        $(impl Part for $late {
            fn cluster_name(&self) -> &Name {
                &self.spec.cluster
            }

            fn bound_cluster(&self) -> Option<&Reference<ClusterId>> {
                self.status.as_ref()?.cluster.as_ref()
            }
        })*
        $(impl Part for $early {
            fn cluster_name(&self) -> &Name {
                &self.spec.cluster.name
            }

            fn bound_cluster(&self) -> Option<&Reference<ClusterId>> {
                Some(&self.spec.cluster)
            }
        })*
    };
}

parts!(bound in status: NodePool, Backup; bound in spec: Image, Restore, Machine);

impl Object {
    pub fn subject(&self) -> Subject {
        self.reference().subject()
    }

    /// The UID of the Cluster that it is, or is bound to.
    pub fn cluster(&self) -> Option<ClusterId> {
        let bound = match self {
            Self::Cluster(cluster) => return Some(cluster.id()),
            Self::NodePool(pool) => pool.bound_cluster(),
            Self::Addon(addon) => addon.bound_cluster(),
            Self::Backup(backup) => backup.bound_cluster(),
            Self::Image(image) => image.bound_cluster(),
            Self::Restore(restore) => restore.bound_cluster(),
            Self::Machine(machine) => machine.bound_cluster(),
            _ => None,
        };
        Some(bound?.uid)
    }

    /// The object that it is deleted with, once it is bound to that.
    pub fn owner(&self) -> Option<Reference> {
        match self {
            Self::NodePool(pool) => pool.bound_cluster().map(Reference::untyped),
            Self::Addon(addon) => addon.bound_cluster().map(Reference::untyped),
            Self::Image(image) => Some(image.spec.cluster.untyped()),
            Self::Restore(restore) => Some(restore.spec.cluster.untyped()),
            Self::NodePolicy(policy) => policy.bound_pool().map(Reference::untyped),
            Self::Machine(machine) => Some(machine.spec.owner()),
            Self::Host(host) => host.owner().map(Reference::untyped),
            _ => None,
        }
    }

    /// Reads a stored object with the spec that is in force: the last one that was accepted, if any was.
    pub fn with_accepted_spec(
        kind: Kind,
        mut stored: Value,
    ) -> Result<Self, serde_path_to_error::Error<serde_json::Error>> {
        let accepted = &stored["status"]["accepted"];
        if accepted.is_object() {
            stored["spec"] = accepted.clone();
        }
        Self::from_json(kind, &stored)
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
            Self::ClusterTemplate(template) => template.flaws(),
            Self::Cluster(cluster) => cluster.flaws(),
            Self::NodePolicy(policy) => policy.flaws(),
            Self::NodePool(pool) => pool.flaws(),
            Self::Addon(addon) => addon.flaws(),
            Self::Backup(backup) => {
                let destinations = backup.spec.destination.iter();
                destinations
                    .filter_map(|to| to.flaw("spec.destination"))
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}

macro_rules! judged {
    ($($kind:ident),*) => {
        $(impl Judged for $kind {
            fn health(&self) -> Option<&Health> {
                self.status.as_ref().map(|status| &status.health)
            }

            fn health_mut(&mut self) -> &mut Health {
                &mut self.status.get_or_insert_default().health
            }
        })*

        impl Object {
            /// What the hub last said of it. An AddressClaim has no conditions.
            pub fn health(&self) -> Option<&Health> {
                match self {
                    $(Self::$kind(object) => object.health(),)*
                    Self::AddressClaim(_) => None,
                }
            }

            /// Whether the hub has seen the present spec and found it met.
            pub fn is_ready(&self) -> bool {
                match self {
                    $(Self::$kind(object) => object.is_ready(),)*
                    Self::AddressClaim(claim) => !claim.is_deleting(),
                }
            }
        }
    };
}

judged!(
    Release,
    Network,
    ClusterTemplate,
    Cluster,
    NodePolicy,
    NodePool,
    Addon,
    Backup,
    Image,
    Restore,
    Machine,
    Host
);
