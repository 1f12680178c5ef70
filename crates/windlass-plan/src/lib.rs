//! The planner: a pure function from a [`World`] and a time to a [`Plan`].
//!
//! It has no client, clock, key or runtime. Each kind of object has a file here that reads like its rules. A rule
//! either acts, or returns the [`Wait`] that keeps the object from being ready. A plan writes each object at most
//! once, against the version that it saw, so its actions may run in any order and any of them may be lost.

mod addon;
mod address;
mod admit;
pub mod agents;
mod api_server;
mod assignment;
mod backup;
mod claim;
mod cluster;
mod health;
mod host;
mod limits;
mod machine;
mod maintenance;
mod membership;
pub mod model;
mod narration;
mod network;
mod pass;
mod placement;
mod policy;
mod pool;
mod readiness;
pub mod recall;
mod release;
mod removal;
mod renewal;
mod replicas;
mod restore;
mod rollout;
mod scope;
mod services;
mod table;
mod ties;
mod unreadable;
pub mod upgrade;
mod view;
mod vm;
mod wait;
mod world;

use std::collections::BTreeMap;

pub use address::taken_without_claim;
pub use admit::{Refusal, admit};
pub use health::root_causes;
use jiff::Timestamp;
pub use scope::Scope;
pub use table::Table;
pub use unreadable::Unreadable;
pub use wait::{Code, Wait};
use windlass_api::objects::Object;
use windlass_api::protocol::Assignment;
use windlass_api::{Finding, Key, Meta, Reference, Subject, Uid};
pub use world::{Contact, Fetch, Objects, Sandbox, Sighting, VmOrder, VmState, World};

/// What to do next.
#[derive(Debug, Default)]
pub struct Plan {
    /// Each action, with the UID of the object on whose behalf it is taken.
    pub actions: Vec<(Uid, Action)>,
    /// What each host should run, by the Host's UID.
    pub assignments: BTreeMap<Uid, Assignment>,
    /// When to plan again even if nothing happens, because a deadline passes.
    pub wake: Option<Timestamp>,
}

/// One step. The executor has no choice left to make.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Write an object in the store.
    Write(Write, Object),
    /// Make the keys of this cluster, unless it has them.
    CreateKeys(Reference),
    /// Delete the keys of the cluster that has, or had, this UID.
    DeleteKeys(Uid, Key),
    /// Record that a wait of this object has passed its deadline.
    Announce(Reference, Finding),
    /// Download and unpack this Release. It is asked for until it is done.
    FetchRelease(Reference),
    /// Make this Host's sandbox, or start it again. It is asked for until it is done.
    StartSandbox(Reference),
    /// Power off the sandbox of the Host with this UID. It is asked for until it is done.
    StopSandbox(Uid),
    /// Destroy the sandbox of the Host that has, or had, this UID. It is asked for until it is done.
    DestroySandbox(Uid),
    /// Delete the file of this Backup. It is asked for until it is done.
    EraseBackup(Reference),
    /// Do this with the VM of this Host. It is asked for until there is a [`Sighting`] from it.
    Vm(VmOrder, Reference),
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
                let present = world
                    .objects
                    .metadata(&object.subject())
                    .and_then(|it| it.resource_version.as_ref());
                present != object.metadata().resource_version.as_ref()
                    || world.unreadable.contains_key(&object.subject())
            }
            Self::CreateKeys(cluster) => world.keys.contains_key(&cluster.uid),
            Self::DeleteKeys(cluster, _) => !world.keys.contains_key(cluster),
            _ => true,
        }
    }
}

/// Decides what to do next.
pub fn plan(world: &World, now: Timestamp) -> Plan {
    plan_within(world, now, &Scope::Everything)
}

/// The same, without the assignments and deadlines that `scope` shows to be as they were. Owners go before what they
/// own, so that their orders come first.
pub fn plan_within(world: &World, now: Timestamp, scope: &Scope) -> Plan {
    let view = view::View::new(world, now);
    let mut pass = pass::Pass::new(&view);
    let objects = &world.objects;
    pass.draining = maintenance::next_to_drain(&view);
    pass.upgrading = agents::next(&view);
    let due = scope::Due::new(&pass, scope);
    let thawed = |owner: Option<&Reference>| owner.is_none_or(|owner| !view.is_frozen(owner));

    release::plan_all(&mut pass);
    objects
        .networks
        .values()
        .for_each(|network| network::plan(&mut pass, network));
    due.clusters
        .into_iter()
        .for_each(|cluster| cluster::plan(&mut pass, cluster));
    for pool in due.pools {
        if thawed(Some(&pool.reference())) {
            pool::plan(&mut pass, pool)
        } else {
            pass.leave_frozen(pool)
        }
    }
    objects
        .policies
        .values()
        .for_each(|policy| policy::plan(&mut pass, policy));
    due.addons
        .into_iter()
        .filter(|it| thawed(it.bound_cluster()))
        .for_each(|addon| addon::plan(&mut pass, addon));
    due.backups
        .into_iter()
        .for_each(|backup| backup::plan(&mut pass, backup));
    for machine in due.machines {
        if thawed(Some(&machine.spec.cluster)) {
            machine::plan(&mut pass, machine)
        } else {
            pass.leave_frozen(machine)
        }
    }
    for &host in &due.hosts {
        if view.is_frozen_host(host) {
            pass.leave_frozen(host)
        } else {
            host::plan(&mut pass, host)
        }
    }
    due.claims
        .into_iter()
        .filter(|it| thawed(Some(&it.spec.owner)))
        .for_each(|claim| claim::plan(&mut pass, claim));
    cluster::remove_orphaned_keys(&mut pass);
    host::destroy_orphaned_sandboxes(&mut pass);

    Plan {
        assignments: assignment::of_hosts(&pass, &due.hosts),
        ..pass.finish()
    }
}
