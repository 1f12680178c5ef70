//! The order in which the rules run.

use std::collections::BTreeMap;

use jiff::Timestamp;
use windlass_api::Meta;
use windlass_api::objects::Part;

use crate::control_plane::restore;
use crate::engine::{Due, Pass, Plan, Scope};
use crate::facts::memory::Ledger;
use crate::facts::sleep::sleeps;
use crate::facts::{View, drains};
use crate::host::{agents, sandbox};
use crate::machine::placement::Placer;
use crate::network::claim;
use crate::pool::policy;
use crate::world::World;
use crate::{
    addon, assignment, backup, cluster, host, image, machine, network, pool, release, template,
};

/// Decides what to do next.
pub fn plan(world: &World, now: Timestamp) -> Plan {
    plan_within(world, now, &Scope::Everything)
}

/// The same, without the assignments and deadlines that `scope` shows to be as they were. Owners go before what they
/// own, since the first write of an object is the one that counts.
pub fn plan_within(world: &World, now: Timestamp, scope: &Scope) -> Plan {
    let view = &View::new(world, now);
    let pass = &mut Pass::new(view);
    let draining = drains::next_to_drain(view);
    let upgrading = agents::next(pass);
    let due = Due::new(&world.objects, scope, &upgrading);

    release::plan_all(pass);
    for network in world.objects.networks.values() {
        network::plan(pass, network);
    }
    for template in world.objects.templates.values() {
        template::plan(pass, template);
    }
    let mut memory = Ledger::default();
    let mut refusals = BTreeMap::new();
    for cluster in due.clusters {
        let refused = cluster::plan(pass, cluster, &draining, &mut memory);
        refusals.insert(cluster.id(), refused);
    }
    for pool in due.pools {
        if !view.changes_hands(pool.id()) && !sleeps(view, pool.bound_cluster()) {
            pool::plan(pass, pool, &draining);
        }
    }
    for policy in world.objects.policies.values() {
        let pool = world.objects.pools.get(&policy.pool_subject().key);
        if !sleeps(view, pool.and_then(Part::bound_cluster)) {
            policy::plan(pass, policy);
        }
    }
    for addon in due.addons {
        if !sleeps(view, addon.bound_cluster()) {
            addon::plan(pass, addon);
        }
    }
    for backup in due.backups {
        backup::plan(pass, backup);
    }
    for image in due.images {
        if !sleeps(view, image.bound_cluster()) {
            image::plan(pass, image);
        }
    }
    for order in due.restores {
        restore::plan_order(pass, order);
    }
    let mut placer = Placer::new(memory);
    for machine in due.machines {
        if !view.changes_hands(machine.id()) {
            machine::plan(pass, &mut placer, machine);
        }
    }
    for &host in &due.hosts {
        host::plan(pass, host, upgrading.contains(&host.id()));
    }
    for claim in due.claims {
        claim::plan(pass, claim);
    }
    cluster::remove_orphaned_keys(pass);
    sandbox::destroy_orphans(pass);

    pass.finish(assignment::of_hosts(view, &due.hosts, &refusals))
}
