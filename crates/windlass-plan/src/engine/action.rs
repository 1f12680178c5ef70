//! The planner's whole output.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use windlass_api::balancing::BalancerOrder;
use windlass_api::objects::{AddonVersion, KeyKind, KeySet, Object};
use windlass_api::protocol::Assignment;
use windlass_api::provisioning::Order;
use windlass_api::{
    AddonId, BackupId, ClusterId, Finding, HostId, Key, Reason, Reference, ReleaseId, Subject, Uid,
    Version,
};

use crate::world::World;

/// What to do next.
#[derive(Debug, Default)]
pub struct Plan {
    /// Each action, with the UID of the object on whose behalf it is taken.
    pub actions: Vec<(Uid, Action)>,
    /// Why those actions delete or restart what they do.
    pub decisions: Vec<Decision>,
    /// What each host should run.
    pub assignments: BTreeMap<HostId, Assignment>,
    /// When to plan again even if nothing happens, because a deadline passes.
    pub wake: Option<Timestamp>,
}

/// A deletion or a restart, with its reason. The hub records an Event for it once the write has succeeded.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// The object whose write in this plan brings it about.
    pub write: Subject,
    /// What is deleted or restarted.
    pub about: Reference,
    /// Why.
    pub reason: Reason,
}

/// One step. The executor has no choice left to make.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Write an object in the store.
    Write(Write, Object),
    /// Make the first keys of this cluster, unless it has them.
    CreateKeys(Reference<ClusterId>),
    /// Give this cluster this set of the keys of the spare with this UID, unless it has that.
    CopyKeys(ClusterId, Reference<ClusterId>, KeySet),
    /// Make this set of a cluster's keys, unless it has that: the set before it, with new keys of these kinds.
    RenewKeys(Reference<ClusterId>, KeySet, Vec<KeyKind>),
    /// Delete a set of keys that a rotation has replaced.
    DropKeys(ClusterId, KeySet, Key),
    /// Delete a set of keys, and the kubeconfigs, of the cluster that has, or had, this UID.
    DeleteKeys(ClusterId, KeySet, Key),
    /// List the kubeconfigs of this cluster. It is asked for until the world shows them.
    ListKubeconfigs(ClusterId),
    /// Record that a wait of this object has passed its deadline.
    Announce(Reference, Finding),
    /// Download and unpack this Release. It is asked for until it is done.
    FetchRelease(ReleaseId),
    /// Make a Release of what upstream has published for this version. It is asked for until the world shows the outcome.
    LookUpRelease(Version),
    /// Get the chart of this Addon, which is now as the version says. It is asked for until the world shows the outcome.
    FetchChart(AddonId, AddonVersion),
    /// Delete the file of this Backup. It is asked for until it is done.
    EraseBackup(BackupId),
    /// Have the provider of this Host, which may be gone, do this. It is asked for until the world shows the outcome.
    Provision(Order, HostId),
    /// Make an Avi controller match this order. It is asked for until the world shows the outcome.
    Balance(Arc<BalancerOrder>),
}

/// A way to write an object. All but `Create` fail if the object has changed since it was seen, unless the hub can
/// tell that no change matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// Store a new object.
    Create,
    /// Replace its metadata and spec.
    Update,
    /// Replace its finalizers alone.
    Finalizers,
    /// Replace its status.
    Status,
    /// Ask for its deletion.
    Delete,
}

impl Action {
    /// The object that it writes, if it writes one.
    pub fn target(&self) -> Option<Subject> {
        match self {
            Self::Write(_, object) => Some(object.subject()),
            _ => None,
        }
    }

    /// Whether `world` has caught up with this write. The hub plans again only when it has.
    ///
    /// Every write replaces the version that the planner saw, so any other version is that write or comes after it.
    pub fn shows_in(&self, world: &World) -> bool {
        match self {
            Self::Write(_, object) => {
                let subject = object.subject();
                let present = world.objects.metadata(&subject);
                let version = present.and_then(|metadata| metadata.resource_version.as_ref());
                let seen = object.metadata().resource_version.as_ref();
                version != seen || world.unreadable.contains_key(&subject)
            }
            Self::CreateKeys(cluster) => world.keys_of(cluster.uid).next().is_some(),
            Self::CopyKeys(_, cluster, set) | Self::RenewKeys(cluster, set, _) => {
                world.keys.contains_key(&(cluster.uid, *set))
            }
            Self::DropKeys(cluster, set, _) | Self::DeleteKeys(cluster, set, _) => {
                !world.keys.contains_key(&(*cluster, *set))
            }
            _ => true,
        }
    }
}
