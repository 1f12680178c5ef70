//! All that the planner knows.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use windlass_api::objects::{
    Addon, AddressClaim, Backup, Cluster, Flaw, Host, Machine, Network, NodePolicy, NodePool,
    Object, Release, SourceKind, VmId,
};
use windlass_api::protocol::Report;
use windlass_api::{Architecture, Digest, Key, Kind, Reference, Subject, Uid};

use crate::{Table, Unreadable};

/// A snapshot of the store, and of what the hub has seen for itself.
#[derive(Clone, Debug)]
pub struct World {
    /// The store's objects, each with the last spec that was accepted, if any was.
    pub objects: Objects,
    /// Those of them that have been edited since: as they are stored, or why that cannot be read.
    pub edits: BTreeMap<Subject, Result<Object, Flaw>>,
    /// Objects that are in the store but could not be read. They are unknown, not absent.
    pub unreadable: BTreeMap<Subject, Unreadable>,
    /// Where each cluster's keys are, by the Cluster's UID.
    pub keys: BTreeMap<Uid, Key>,
    /// The resource version of each ConfigMap and Secret that add-ons may read.
    pub sources: BTreeMap<(SourceKind, Key), String>,
    /// Each preflight that an operator waits for: the Cluster's UID, and one of the call's own.
    pub preflights: BTreeSet<(Uid, Uid)>,
    /// The latest from each host, by the Host's UID. A host that is missing here is unknown.
    pub contacts: BTreeMap<Uid, Contact>,
    /// Every sandbox of which anything exists, by the Host's UID.
    pub sandboxes: BTreeMap<Uid, Sandbox>,
    /// What came of the last order for each VM, by the Host's UID.
    pub vms: BTreeMap<Uid, Sighting>,
    /// How far each Release's download is, by its UID.
    pub fetches: BTreeMap<Uid, Fetch>,
    /// The Backups whose files have been deleted.
    pub erased: BTreeSet<Uid>,
    /// The binary that `hub upgrade` has told agents to become, if it is this hub's own.
    pub agent_order: Option<windlass_api::protocol::AgentOrder>,
    /// Why the last action on behalf of an object failed, by the object's UID.
    pub failures: BTreeMap<Uid, String>,
    /// The network of the sandboxes' bridge, if this hub runs sandboxes.
    pub subnet: Option<Ipv4Net>,
    /// The architecture of the hub's machine, and so of its sandboxes.
    pub architecture: Architecture,
}

impl World {
    /// A world in which nothing exists.
    pub fn new(subnet: Option<Ipv4Net>, architecture: Architecture) -> Self {
        Self {
            objects: Objects::default(),
            edits: BTreeMap::new(),
            unreadable: BTreeMap::new(),
            keys: BTreeMap::new(),
            sources: BTreeMap::new(),
            preflights: BTreeSet::new(),
            contacts: BTreeMap::new(),
            sandboxes: BTreeMap::new(),
            vms: BTreeMap::new(),
            fetches: BTreeMap::new(),
            erased: BTreeSet::new(),
            agent_order: None,
            failures: BTreeMap::new(),
            subnet,
            architecture,
        }
    }

    /// Takes in an object as it is stored. An edit that has not been accepted is set aside, so that no rule sees it.
    pub fn put(&mut self, stored: Object) {
        let subject = stored.subject();
        self.remove(&subject);
        match stored.before_its_edit() {
            Some(accepted) => {
                self.objects.insert(accepted);
                self.edits.insert(subject, Ok(stored));
            }
            None => self.objects.insert(stored),
        }
    }

    /// The same, for an object that may not be readable. If only an edit is not, the accepted spec stays in force.
    pub fn put_json(&mut self, subject: Subject, mut stored: serde_json::Value) {
        let flaw = match Object::from_json(subject.kind, &stored) {
            Ok(object) => return self.put(object),
            Err(error) => Flaw::new(
                error.path().to_string(),
                error.inner().to_string(),
                "correct that field",
            ),
        };
        let unreadable = Unreadable::of(&stored);
        stored["spec"] = stored["status"]["accepted"].clone();
        self.remove(&subject);
        match Object::from_json(subject.kind, &stored) {
            Ok(accepted) => {
                self.objects.insert(accepted);
                self.edits.insert(subject, Err(flaw));
            }
            Err(_) => _ = self.unreadable.insert(subject, unreadable),
        }
    }

    /// Forgets whatever is in that place.
    pub fn remove(&mut self, subject: &Subject) {
        self.objects.remove(subject);
        self.edits.remove(subject);
        self.unreadable.remove(subject);
    }

    /// The object in that place with its newest spec that can be read, whether or not that has been accepted.
    pub fn as_edited(&self, subject: &Subject) -> Option<Object> {
        match self.edits.get(subject) {
            Some(Ok(edited)) => Some(edited.clone()),
            _ => self.objects.get(subject),
        }
    }

    /// Whether the object with this UID is there, but cannot be read.
    pub(crate) fn cannot_read(&self, uid: Uid) -> bool {
        self.unreadable
            .values()
            .any(|unreadable| unreadable.uid == uid)
    }
}

/// The latest from one host.
#[derive(Clone, Debug, PartialEq)]
pub enum Contact {
    /// Its agent keeps calling, and this is what it sees.
    Reporting(Box<Report>),
    /// Its agent has stopped calling.
    Silent,
}

/// One sandbox.
#[derive(Clone, Debug, PartialEq)]
pub struct Sandbox {
    /// The Machine that it was made for, unless it is bare.
    pub machine: Option<Uid>,
    /// Its address.
    pub address: Ipv4Addr,
    /// The digest of its agent's key, while it runs.
    pub running: Option<Digest>,
}

/// What the hub can do with a VM. Each is safe to repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VmOrder {
    /// Log in, and find all that its settings name.
    Check,
    /// Clone it, unless it exists.
    Make,
    /// Set it up if it never has been, and power it on.
    Run,
    /// Only look at it.
    Look,
    /// Power it off, detach the disks that are not its own, and destroy it.
    Destroy,
}

/// What came of an order for a VM.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    /// The order.
    pub order: VmOrder,
    /// How the VM then was, or why that is not known.
    pub outcome: Result<VmState, (crate::Code, String)>,
    /// How many times in a row vCenter has refused it.
    pub refusals: u32,
    /// Whether enough time has passed to give the same order again.
    pub is_stale: bool,
}

/// What vCenter has confirmed of a VM.
#[derive(Clone, Debug, PartialEq)]
pub enum VmState {
    /// There is none.
    Gone,
    /// It is powered off.
    Off(VmId),
    /// It is powered on, and this is what its guest has last said of joining.
    On(VmId, Vec<String>),
}

impl VmState {
    pub(crate) fn id(&self) -> Option<&VmId> {
        match self {
            Self::Gone => None,
            Self::Off(id) | Self::On(id, _) => Some(id),
        }
    }
}

/// How far a Release's download is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetch {
    /// About this many percent have arrived.
    Running(u8),
    /// It is ready for use.
    Done,
}

macro_rules! objects {
    ($($field:ident: $kind:ident),*) => {
        /// Objects of every kind, each by its place in the store.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Objects {
            $(
                #[doc = concat!("Every ", stringify!($kind), ".")]
                pub $field: Table<$kind>
            ),*
        }

        impl Objects {
            /// Adds an object, or replaces the one in its place.
            pub fn insert(&mut self, object: Object) {
                match object { $(Object::$kind(object) => self.$field.insert(*object)),* }
            }

            /// Removes whatever is in that place.
            pub fn remove(&mut self, subject: &Subject) {
                match subject.kind { $(Kind::$kind => self.$field.remove(&subject.key)),* }
            }

            /// A copy of the object in that place.
            pub fn get(&self, subject: &Subject) -> Option<Object> {
                match subject.kind { $(Kind::$kind => self.$field.get(&subject.key).cloned().map(Object::from)),* }
            }

            /// The metadata of the object in that place.
            pub fn metadata(&self, subject: &Subject) -> Option<&kube::core::ObjectMeta> {
                match subject.kind { $(Kind::$kind => self.$field.get(&subject.key).map(|object| &object.metadata)),* }
            }

            /// The metadata of that very object.
            pub fn metadata_of(&self, reference: &Reference) -> Option<&kube::core::ObjectMeta> {
                match reference.kind { $(Kind::$kind => self.$field.with_uid(reference.uid).map(|it| &it.metadata)),* }
            }

            /// The places of all objects of one kind.
            pub fn subjects(&self, kind: Kind) -> Vec<Subject> {
                let subject = |key: &Key| Subject { kind, key: key.clone() };
                match kind { $(Kind::$kind => self.$field.keys().map(subject).collect()),* }
            }
        }
    };
}

objects!(
    releases: Release,
    networks: Network,
    clusters: Cluster,
    policies: NodePolicy,
    pools: NodePool,
    addons: Addon,
    backups: Backup,
    machines: Machine,
    hosts: Host,
    claims: AddressClaim
);

impl FromIterator<Object> for Objects {
    fn from_iter<I: IntoIterator<Item = Object>>(all: I) -> Self {
        let mut objects = Self::default();
        all.into_iter().for_each(|object| objects.insert(object));
        objects
    }
}
