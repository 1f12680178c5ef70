//! Clusters: each is in one phase, and is ready when all of its parts are.

use std::collections::BTreeSet;

use windlass_api::objects::{Admitted, Cluster, Cni, Judged, Member, NodePool, loses_writes};
use windlass_api::{Code, MachineId, Meta};

use crate::backup::automatic;
use crate::control_plane::{adoption, bootstrap, restore};
use crate::engine::{Action, Pass};
use crate::facts::memory::Ledger;
use crate::facts::{Draining, View, addons, csi, health, keys, scaling, traffic, usability};
use crate::network::services::ServiceRefusals;
use crate::network::{avi, probes, services};
use crate::template::follow;
use crate::wait::Wait;
use crate::{admit, control_plane, rotation, sleep};

/// Returns why its Services do not get what they ask for, which its spoke is to tell them.
pub(crate) fn plan<'v>(
    pass: &mut Pass<'v>,
    cluster: &'v Cluster,
    draining: &Draining,
    memory: &mut Ledger,
) -> ServiceRefusals {
    let view = pass.view;
    if follow::plan_transition(pass, cluster) || !pass.hold(cluster) {
        return ServiceRefusals::new();
    }
    let Some(mut waits) = pass.admit(cluster) else {
        return ServiceRefusals::new();
    };
    let mut status = cluster.status.clone().unwrap_or_default();
    let mut notices = notices(view, cluster);
    let mut refusals = ServiceRefusals::new();
    let pools = view.pools_of(cluster).into_iter();
    let wanted = pools.clone().filter(|pool| !pool.is_deleting());
    let workers = wanted.map(|pool| pool.size()).sum();

    if let Err(unreadable) = view.readable(cluster.id()) {
        waits.push(unreadable);
    } else if cluster.is_deleting() {
        waits.extend(remove(pass, cluster));
    } else if !cluster.has_accepted_spec() {
        // Its objections are all that there is to say.
    } else if cluster.is_frozen() {
        waits.push(Wait::new(Code::Frozen));
    } else if let Some(nap) = cluster.nap() {
        waits.extend(follow::apply(pass, cluster, &mut status).err());
        waits.extend(sleep::plan(pass, cluster, nap, &mut status, memory));
        notices.extend(automatic::schedule(pass, cluster));
        notices.extend(waits.is_empty().then(|| Wait::new(Code::Asleep)));
    } else if let Some(asked) = &cluster.spec.adoption
        && (cluster.unfinished_adoption().is_some() || !cluster.is_initialized())
    {
        waits.extend(adoption::plan(pass, cluster, asked, &mut status));
    } else if let Some(ordered) = restore::newly_ordered(view, cluster, &status) {
        status.restore = Some(ordered);
        waits.push(restore::restoring("it is about to begin"));
    } else if !cluster.is_initialized() {
        waits.extend(follow::apply(pass, cluster, &mut status).err());
        // Keys that are about to be made need no rotation.
        status.keys.requested = cluster.spec.rotation.as_ref().and_then(|it| it.requested);
        let step = bootstrap::plan(pass, cluster, &mut status);
        waits.push(step.err().unwrap_or(Wait::new(Code::Allocating)));
    } else if let Some(progress) = cluster.restore() {
        waits.extend(restore::plan(pass, cluster, progress, &mut status).err());
    } else {
        let services = services::plan(pass, cluster);
        notices.extend(services.notices);
        notices.extend(automatic::schedule(pass, cluster));
        let (next, mut of_control_plane) = control_plane::plan(pass, cluster, &status, draining);
        let rotation = rotation::plan(
            pass,
            cluster,
            control_plane::is_calm(&status, &next, cluster),
        );
        status = next;
        status.keys = rotation.keys;
        of_control_plane.extend(rotation.wait);
        notices.extend(rotation.notice);
        waits.extend(follow::apply(pass, cluster, &mut status).err());
        waits.extend(shortfalls(view, cluster, workers, of_control_plane));
        waits.extend(services.wait);
        refusals = services.refusals;
        adoption::forget_nodes(view, cluster, &mut status);
        status.has_vsphere_csi = csi::may_be_there(view, cluster);
        notices.extend(scaling::unserved_pods(
            view,
            cluster,
            &view.pools_of(cluster),
        ));
        sleep::explain_waking(pass, cluster, &mut waits);
        notices.extend(sleep::consider(pass, cluster, &mut status, &mut waits));
    }
    let puts_off_a_change = cluster.nap().is_some_and(|nap| nap.awaits_window);
    follow::judge_trial(pass, &mut status, waits.is_empty() && !puts_off_a_change);
    // Avi goes on sending calls to a replica that sleeps.
    let is_left_alone = cluster.is_frozen() || (cluster.nap().is_some() && !cluster.is_deleting());
    if view.readable(cluster.id()).is_ok() && cluster.has_accepted_spec() && !is_left_alone {
        let troubles = avi::plan(pass, cluster, &mut status);
        waits.extend(troubles.waits);
        let is_news = |notice: &Wait| waits.iter().all(|wait| wait.text() != notice.text());
        notices.extend(troubles.notices.into_iter().filter(is_news));
    }

    status.workers = workers;
    let counts = pools.flat_map(|pool| &pool.status);
    status.ready_workers = counts.map(|status| status.ready_replicas).sum();
    status.struck_off = struck_off(view, cluster, &status.members);
    let mut next = cluster.clone();
    next.status = Some(status);
    pass.conclude(cluster, next, waits, notices);
    refusals
}

/// The replicas that are being deleted, and are not among the members that are stored in the same write.
fn struck_off(view: &View, cluster: &Cluster, members: &[Member]) -> Vec<MachineId> {
    let is_member = |id: &MachineId| members.iter().any(|member| member.machine.uid == *id);
    let replicas = view.control_plane_of(cluster.id());
    let going = replicas.filter(|replica| replica.is_deleting());
    going.map(Meta::id).filter(|id| !is_member(id)).collect()
}

fn notices(view: &View, cluster: &Cluster) -> Vec<Wait> {
    let mut notices = Vec::new();
    let release = cluster.release().and_then(|bound| view.release(bound));
    if cluster.backup_plan().enabled && release.is_some_and(|release| !release.spec.can_restore()) {
        notices.push(Wait::new(Code::RestoreToolMissing));
    }
    if cluster.spec.control_plane.replicas == 1
        && release
            .and_then(|release| release.spec.etcd())
            .is_some_and(loses_writes)
    {
        notices.push(Wait::new(Code::EtcdLosesWrites));
    }
    if let Some(spoke) = view.spoke_of(cluster.id()) {
        if cluster.spec.cni == Cni::Builtin && spoke.has_network_policies {
            let machines = view.machines_of(cluster.id()).iter();
            let hosts = machines.filter_map(|machine| view.host_of(machine));
            let too_old = hosts.filter(|host| view.is_too_old(host));
            let too_old = too_old.map(|host| host.subject().to_string());
            notices.extend(Wait::if_any(Code::NetworkPolicyIgnored, too_old));
        }
        if cluster.spec.load_balancer.is_none() && spoke.has_unserved_services {
            notices.push(Wait::new(Code::NoLoadBalancer));
        }
        let strays = spoke.strays.iter().map(|node| format!("node {node}"));
        notices.extend(Wait::if_any(Code::StrayNode, strays));
    }
    let replicas = view.control_plane_of(cluster.id());
    let lax = replicas.filter(|replica| view.reports(replica, |report| report.ignores_revocations));
    let names = lax.map(|replica| replica.subject().to_string());
    notices.extend(Wait::if_any(Code::RevocationInactive, names));
    let conflicts = probes::conflicts(view.claims_of(cluster.id()).iter());
    notices.extend(Wait::if_any(Code::AddressConflict, conflicts));
    notices.extend(traffic::notices(view, cluster));
    notices.extend(crate::facts::adoption::notice(view, cluster));
    let hosts = view
        .control_plane_of(cluster.id())
        .filter_map(|replica| view.host_of(replica));
    notices.extend(hosts.filter_map(|host| view.tending_trouble(host)).take(1));
    notices
}

/// Every way in which a cluster that runs falls short of its spec.
fn shortfalls(
    view: &View,
    cluster: &Cluster,
    workers: u32,
    of_control_plane: Vec<Wait>,
) -> Vec<Wait> {
    let mut waits = Vec::new();
    for flaw in admit::late_changes(cluster, cluster, view.world) {
        let cause = format!("{} {}", flaw.field, flaw.problem);
        waits.push(Wait::new(Code::ChangeUnsupported).cause(cause));
    }
    waits.extend(keys::lost(view, cluster));
    let works = |waits: &[Wait]| waits.iter().all(Wait::is_planned);
    waits.extend(of_control_plane);
    let has_worker = view.workers_of(cluster.id()).any(Judged::is_ready);
    let pools = view.pools_of(cluster).into_iter();
    waits.extend(pools.filter_map(|pool| for_pool(pool, has_worker)));
    waits.extend(usability::of_cluster(view, cluster).err());
    if works(&waits) && workers > 0 && view.spoke_of(cluster.id()).is_none() {
        let holder = view.spoke_holder(cluster.id());
        let is_planned = health::is_spoke_moving(view, cluster);
        waits.extend(holder.map(|(replica, _)| Wait::on(replica).planned(is_planned)));
    }
    if works(&waits) {
        waits.extend(usability::has_open_node(view, cluster).err());
        waits.extend(addons::troubles(view, cluster));
        if works(&waits) {
            waits.extend(usability::resolves_names(view, cluster).err());
        }
    } else if workers > 0 {
        // An add-on that cannot be applied may be what the nodes are waiting for, as a pod network is.
        for addon in view.addons_of(cluster) {
            if let Err(Code::AddonRefused | Code::AddonSourceMissing) =
                addons::healthy(view, cluster, addon).map_err(|wait| wait.code)
            {
                waits.push(Wait::on(addon));
            }
        }
    }
    // A wait that only points to another object is needless after one that says why that matters.
    let mut named = BTreeSet::new();
    waits.retain(|wait| {
        let is_first = wait
            .subject()
            .is_none_or(|other| named.insert(other.clone()));
        is_first || wait.code != Code::DependencyNotReady
    });
    waits
}

/// Without a worker that serves, maintenance leaves pods nowhere to run.
fn for_pool(pool: &NodePool, has_worker: bool) -> Option<Wait> {
    if pool.is_at_rest() {
        return None;
    }
    let wait = Wait::on(pool);
    if !pool.is_ready() {
        return Some(wait);
    }
    // One that follows its pods is without a worker for as long as its first takes to start.
    let has_worker = has_worker || pool.spec.autoscaling.is_some();
    let state = if has_worker {
        "works, and waits only for what is planned"
    } else {
        "is out for maintenance, and no worker is left"
    };
    let cause = format!("{} {state}", pool.subject());
    Some(wait.cause(cause).planned(has_worker))
}

/// Each part sees that its owner is going, and goes. The keys go last.
fn remove(pass: &mut Pass, cluster: &Cluster) -> Vec<Wait> {
    let view = pass.view;
    let mut waits: Vec<_> = view.pools_of(cluster).into_iter().map(Wait::on).collect();
    let has_pools = !waits.is_empty();
    for machine in view.machines_of(cluster.id()).iter() {
        if machine.spec.pool.is_none() || !has_pools {
            waits.push(Wait::on(machine));
        }
    }
    waits.extend(view.addons_of(cluster).into_iter().map(Wait::on));
    let images = view.parts_of(&view.objects.images, cluster);
    waits.extend(images.into_iter().map(Wait::on));
    let restores = view.parts_of(&view.objects.restores, cluster);
    waits.extend(restores.into_iter().map(Wait::on));
    if waits.is_empty() {
        waits.extend(view.claims_of(cluster.id()).iter().map(Wait::on));
        if let Some((set, place)) = view.world.keys_of(cluster.id()).next() {
            pass.act(
                cluster.id(),
                Action::DeleteKeys(cluster.id(), set, place.clone()),
            );
            waits.push(Wait::new(Code::DependencyDeleting).cause("its keys are being deleted"));
        }
    }
    waits
}

/// For a cluster whose finalizer was removed by hand.
pub(crate) fn remove_orphaned_keys(pass: &mut Pass) {
    let world = pass.view.world;
    for (&(cluster, set), place) in &world.keys {
        let is_gone =
            world.objects.clusters.with_uid(cluster).is_none() && !world.cannot_read(cluster);
        if is_gone && !pass.view.changes_hands(cluster) {
            pass.act(cluster, Action::DeleteKeys(cluster, set, place.clone()));
        }
    }
}
