//! What each host should run. What runs follows from stored objects alone, so a new hub changes none of it.

mod replica_duty;
mod worker_duty;

use std::collections::BTreeMap;

use windlass_api::objects::{Admitted, Binding, Cluster, Host, Machine, ReleaseSpec, Role};
use windlass_api::protocol::{Assignment, ClusterFacts, Duty, MachineAssignment, Peer, Probe};
use windlass_api::{ClusterId, FROZEN, HostId, MachineId, Meta, ReleaseId};

use crate::facts::{View, adoption, keys, versions};
use crate::host::agents;
use crate::network::probes;
use crate::network::services::ServiceRefusals;

/// `refusals` are those of each cluster that this pass has planned.
pub(crate) fn of_hosts(
    view: &View,
    hosts: &[&Host],
    refusals: &BTreeMap<ClusterId, ServiceRefusals>,
) -> BTreeMap<HostId, Assignment> {
    let mut assignments = BTreeMap::new();
    for host in hosts {
        assignments.insert(host.id(), of_host(view, host, refusals));
    }
    for claim in view.objects.claims.values() {
        for host in probes::probers(view, claim) {
            if let Some(from) = host.spec.address
                && let Some(assignment) = assignments.get_mut(&host.id())
            {
                let address = claim.spec.address;
                assignment
                    .probes
                    .insert(claim.id(), Probe { address, from });
            }
        }
    }
    assignments
}

fn of_host(
    view: &View,
    host: &Host,
    refusals: &BTreeMap<ClusterId, ServiceRefusals>,
) -> Assignment {
    let order = view.world.agent_order;
    let mut assignment = Assignment {
        agent: order.filter(|order| agents::part(host, order).is_some()),
        ..Assignment::default()
    };
    if view.is_too_old(host) || !host.spec.approved {
        return assignment;
    }
    let report = view.host_report(host);
    for binding in &host.spec.bindings {
        let id = binding.machine.uid;
        let runs = report.is_some_and(|report| report.machines.contains_key(&id));
        let is_left_alone = view.is_frozen(id) || view.changes_hands(id);
        let may_run = !is_left_alone && (runs || !host.has_flag(FROZEN));
        // A Machine's own host is destroyed whole, so it needs no wipe.
        if view.is_released(host, binding) && !host.spec.provider.is_dedicated() {
            assignment.wipes.insert(id);
        } else if may_run && let Some(machine) = of_machine(view, host, binding, refusals) {
            assignment.machines.insert(id, machine.into());
        }
    }
    assignment
}

/// Nothing, if any part is unknown. The agent then leaves the Machine as it is.
fn of_machine(
    view: &View,
    host: &Host,
    binding: &Binding,
    refusals: &BTreeMap<ClusterId, ServiceRefusals>,
) -> Option<MachineAssignment> {
    let machine = view.machine(&binding.machine)?;
    let cluster = view.cluster(&machine.spec.cluster)?;
    let is_sound = cluster.has_accepted_spec() || cluster.flaws().is_empty();
    if !host.is_named(machine.spec.host.as_ref()?)
        || !is_sound
        || view.readable(cluster.id()).is_err()
    {
        return None;
    }
    let duty = match machine.spec.role {
        Role::ControlPlane => {
            let refusals = refusals.get(&cluster.id());
            Duty::ControlPlane(replica_duty::of(
                view, cluster, machine, host, binding, refusals,
            )?)
        }
        Role::Worker => Duty::Worker(worker_duty::of(view, cluster, machine, host)?),
    };
    let release = view.release(versions::ordered(view, cluster, machine))?;
    Some(MachineAssignment {
        name: adoption::node_name(view, machine),
        revision: machine.spec.revision,
        keys: keys::ordered(cluster, machine),
        address: host.spec.address?,
        cluster: ClusterFacts {
            uid: cluster.first_id(),
            name: cluster.name(),
            endpoint: cluster.endpoint()?.clone(),
            own_endpoint: cluster.status.as_ref()?.held_address().is_none(),
            pod_cidrs: cluster.spec.pod_cidrs,
            service_cidrs: cluster.spec.service_cidrs,
            dns_domain: cluster.spec.dns_domain.clone(),
            cni: cluster.spec.cni,
            kube_proxy: cluster.spec.kube_proxy,
            certificate_seconds: cluster.spec.certificate_seconds,
        },
        release: release.spec.clone(),
        release_uid: release.id(),
        staged: staged(view, cluster, machine, release.id()),
        workers: view
            .workers_of(cluster.id())
            .filter_map(|worker| peer(view, worker))
            .collect(),
        duty,
    })
}

fn peer(view: &View, worker: &Machine) -> Option<(MachineId, Peer)> {
    let peer = Peer {
        name: adoption::node_name(view, worker),
        address: view.host_of(worker)?.spec.address?,
        pod_cidrs: worker.spec.pod_cidr?,
    };
    Some((worker.id(), peer))
}

/// The Releases beside its own that a Machine may be told to run, or whose add-ons may be put on it.
fn staged(
    view: &View,
    cluster: &Cluster,
    machine: &Machine,
    own: ReleaseId,
) -> BTreeMap<ReleaseId, ReleaseSpec> {
    let mut bound = vec![versions::settled(view, machine)];
    bound.extend(cluster.release());
    if let Some(upgrade) = cluster.upgrade() {
        bound.extend([&upgrade.from, &upgrade.to]);
    }
    if let Some(rollout) = view.rollout_of(machine) {
        bound.extend(rollout.release(rollout.target));
    }
    let stored = bound.into_iter().filter_map(|bound| view.release(bound));
    let path = view.path_of(cluster).iter().copied();
    let ahead = path.filter(|release| view.is_at_hand(release));
    let others = stored.chain(ahead).filter(|release| release.id() != own);
    others
        .map(|release| (release.id(), release.spec.clone()))
        .collect()
}
