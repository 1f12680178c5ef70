//! The planner's whole input.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use serde_json::Value;
use windlass_api::objects::{BackupFile, Cluster, Host, KeySet, Machine, Object, SourceKind};
use windlass_api::operator::Credential;
use windlass_api::protocol::{AgentOrder, LEVEL, MachineReport, Report};
use windlass_api::{
    AddonId, Architecture, BackupId, ClusterId, CredentialId, Digest, Flaw, HostId, Key, Memory,
    Meta, NetworkId, ReleaseId, Subject, Uid, Version,
};

use super::index::Index;
use super::objects::Objects;
use super::observed::{
    AviObservation, ChartFetch, Contact, FailedLookup, Fetch, Import, Observation, Sandbox,
};
use super::unreadable::Unreadable;

/// A snapshot of the store, and of what the hub has seen for itself.
#[derive(Clone, Debug)]
pub struct World {
    /// The store's objects, each with the last spec that was accepted, if any was.
    pub objects: Objects,
    /// Those of them that have been edited since: as they are stored, or why that cannot be read.
    pub edits: BTreeMap<Subject, Result<Object, Flaw>>,
    /// Objects that are in the store but could not be read. They are unknown, not absent.
    pub unreadable: BTreeMap<Subject, Unreadable>,
    /// Where each set of each cluster's keys is.
    pub keys: BTreeMap<(ClusterId, KeySet), Key>,
    /// The kubeconfigs of the clusters for which they have been listed, until one is issued or revoked.
    pub kubeconfigs: BTreeMap<ClusterId, Vec<Credential>>,
    /// The resource version of each ConfigMap and Secret that add-ons may read.
    pub sources: BTreeMap<(SourceKind, Key), String>,
    /// The kubeconfigs that have been revoked.
    pub revoked: BTreeSet<(ClusterId, CredentialId)>,
    /// Each preflight that a user waits for, with an ID of the call's own.
    pub preflights: BTreeSet<(ClusterId, Uid)>,
    /// The latest from each host. A host that is missing here is unknown.
    pub contacts: BTreeMap<HostId, Contact>,
    /// Every sandbox of which anything exists.
    pub sandboxes: BTreeMap<HostId, Sandbox>,
    /// What came of the last order for each VM.
    pub vms: BTreeMap<HostId, Observation>,
    /// What came of the last order for each cluster's objects in Avi, on each Network.
    pub avi: BTreeMap<(ClusterId, NetworkId), AviObservation>,
    /// How far each Release's download is.
    pub fetches: BTreeMap<ReleaseId, Fetch>,
    /// The versions that have been looked up upstream in vain.
    pub failed_lookups: BTreeMap<Version, FailedLookup>,
    /// What has come of getting each Addon's chart.
    pub charts: BTreeMap<AddonId, ChartFetch>,
    /// Each preview of an add-on that a user waits for, by an ID of its own.
    pub previews: BTreeMap<Uid, (ClusterId, AddonId)>,
    /// The uploads that the hub holds. A Restore waits until its snapshot is among them.
    pub snapshots: BTreeSet<Digest>,
    /// The files that the hub has stored, of Backups whose statuses may not name them yet.
    pub stored_backups: BTreeMap<BackupId, BackupFile>,
    /// The Backups whose files have been deleted.
    pub erased: BTreeSet<BackupId>,
    /// The binary that `hub upgrade` has told agents to become, if it is this hub's own.
    pub agent_order: Option<AgentOrder>,
    /// Why the last action on behalf of an object failed, by the object's UID.
    pub failures: BTreeMap<Uid, String>,
    /// Whether the hub backs clusters up unasked. A forecast does not, since a schedule never comes to rest.
    pub makes_backups: bool,
    /// The network of the sandboxes' bridge, if this hub runs sandboxes.
    pub subnet: Option<Ipv4Net>,
    /// The architecture of the hub's machine, and so of its sandboxes.
    pub architecture: Architecture,
    /// The processors and the memory of the hub's machine, which its sandboxes share.
    pub machine_size: (u32, Memory),
}

impl World {
    /// A world in which nothing exists, on a machine that has room for anything.
    pub fn new(subnet: Option<Ipv4Net>, architecture: Architecture) -> Self {
        Self {
            objects: Objects::default(),
            edits: BTreeMap::new(),
            unreadable: BTreeMap::new(),
            keys: BTreeMap::new(),
            kubeconfigs: BTreeMap::new(),
            sources: BTreeMap::new(),
            revoked: BTreeSet::new(),
            preflights: BTreeSet::new(),
            contacts: BTreeMap::new(),
            sandboxes: BTreeMap::new(),
            vms: BTreeMap::new(),
            avi: BTreeMap::new(),
            fetches: BTreeMap::new(),
            failed_lookups: BTreeMap::new(),
            charts: BTreeMap::new(),
            previews: BTreeMap::new(),
            snapshots: BTreeSet::new(),
            stored_backups: BTreeMap::new(),
            erased: BTreeSet::new(),
            agent_order: None,
            failures: BTreeMap::new(),
            makes_backups: true,
            subnet,
            architecture,
            machine_size: (1 << 10, Memory(1 << 40)),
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
    pub fn put_json(&mut self, subject: Subject, stored: Value) {
        let error = match Object::from_json(subject.kind, &stored) {
            Ok(object) => return self.put(object),
            Err(error) => error,
        };
        let field = error.path().to_string();
        let flaw = Flaw::new(field, error.inner().to_string(), "correct that field");
        let unreadable = Unreadable::of(&stored);
        self.remove(&subject);
        if let Ok(accepted) = Object::with_accepted_spec(subject.kind, stored) {
            self.objects.insert(accepted);
            self.edits.insert(subject, Err(flaw));
        } else {
            self.unreadable.insert(subject, unreadable);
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
    pub(crate) fn cannot_read(&self, uid: impl Into<Uid>) -> bool {
        let uid = uid.into();
        self.unreadable.values().any(|object| object.uid == uid)
    }

    /// Each set of a cluster's keys that is stored, with its place.
    pub fn keys_of(&self, cluster: ClusterId) -> impl Iterator<Item = (KeySet, &Key)> {
        let own = (cluster, KeySet(0))..=(cluster, KeySet(u32::MAX));
        self.keys.range(own).map(|(&(_, set), place)| (set, place))
    }

    /// Whether every set is stored that a cluster's Machines may be given.
    pub fn has_keys(&self, cluster: &Cluster) -> bool {
        (cluster.keys().sets()).all(|set| self.keys.contains_key(&(cluster.id(), set)))
    }

    /// The kubeconfigs of one cluster that have been revoked.
    pub fn revoked_in(&self, cluster: ClusterId) -> impl Iterator<Item = CredentialId> {
        let from_first = self.revoked.range((cluster, CredentialId::default())..);
        from_first.map_while(move |&(of, id)| (of == cluster).then_some(id))
    }

    /// A late write can bind a Machine to a second host. The one that the Machine names is its own.
    pub fn host_of(&self, machine: &Machine) -> Option<&Host> {
        let named = machine.spec.host.as_ref();
        let mut hosts = self.objects.hosts.find(&Index::to(machine.id())).iter();
        hosts.find(|host| named.is_none_or(|name| host.is_named(name)))
    }

    /// What a host's agent says, while it keeps calling.
    pub fn host_report(&self, host: &Host) -> Option<&Report> {
        match self.contacts.get(&host.id())? {
            Contact::Reporting(report) => Some(report),
            Contact::Silent => None,
        }
    }

    /// What is reported of a Machine. An agent that is too old has not had the present orders, so it counts as unknown.
    pub fn report_of(&self, machine: &Machine) -> Option<&MachineReport> {
        let report = self.host_report(self.host_of(machine)?)?;
        if report.inventory.protocol < LEVEL {
            return None;
        }
        report.machines.get(&machine.id()).map(Box::as_ref)
    }

    /// How far a worker is with an archive.
    pub fn import(&self, worker: &Machine, archive: Digest) -> Import {
        let Some(host) = self.host_of(worker).and_then(|host| self.host_report(host)) else {
            return Import::Held("its host is not reporting".into());
        };
        let Some(report) = host.machines.get(&worker.id()) else {
            return Import::Running;
        };
        if report.images.contains(&archive) {
            Import::Done
        } else if let Some(why) = report.refused_images.get(&archive) {
            Import::Refused(why.clone())
        } else {
            report.error.clone().map_or(Import::Running, Import::Held)
        }
    }
}
