//! What each host should run. What runs follows from stored objects alone, so a new hub changes none of it.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;

use windlass_api::objects::{Admitted, Binding, Cluster, Host, Machine, Role, Stage};
use windlass_api::protocol::{
    Assignment, ClusterFacts, ControlPlaneDuty, Duty, MachineAssignment, Peer, Probe, Replication,
    WorkerDuty,
};
use windlass_api::{Meta, Uid};

use crate::pass::Pass;
use crate::removal::order_for;
use crate::rollout::orders;
use crate::view::View;
use crate::{addon, claim, services, upgrade};

pub(crate) fn of_hosts(pass: &Pass, hosts: &[&Host]) -> BTreeMap<Uid, Assignment> {
    let objects = &pass.view.world.objects;
    let mut assignments: BTreeMap<_, _> = hosts
        .iter()
        .map(|host| (host.id(), of_host(pass, host)))
        .collect();
    for claim in objects.claims.values() {
        if let Some(host) = claim::prober(pass.view, claim)
            && let (Some(from), Some(assignment)) =
                (host.spec.address, assignments.get_mut(&host.id()))
        {
            assignment.probes.insert(
                claim.id(),
                Probe {
                    address: claim.spec.address,
                    from,
                },
            );
        }
    }
    assignments
}

fn of_host(pass: &Pass, host: &Host) -> Assignment {
    let view = pass.view;
    let mut assignment = Assignment {
        agent: crate::agents::order(view, host),
        ..Assignment::default()
    };
    if view.is_too_old(host) {
        return assignment;
    }
    let may_run = |machine: &windlass_api::Reference| {
        let runs = || {
            view.host_report(host)
                .is_some_and(|report| report.machines.contains_key(&machine.uid))
        };
        !view.is_frozen(machine) && (!host.has_flag(windlass_api::FROZEN) || runs())
    };
    for binding in host.spec.bindings.iter().filter(|_| host.spec.approved) {
        // A Machine's own sandbox or VM is destroyed whole, so it needs no wipe.
        if view.is_released(host, binding) && !host.spec.provider.is_for_one_machine() {
            assignment.wipes.insert(binding.machine.uid);
        } else if may_run(&binding.machine) {
            assignment
                .machines
                .extend(of_machine(pass, host, binding).map(|it| (binding.machine.uid, it.into())));
        }
    }
    assignment
}

/// Nothing, if any part is unknown. The agent then leaves the Machine as it is.
fn of_machine(pass: &Pass, host: &Host, binding: &Binding) -> Option<MachineAssignment> {
    let view = pass.view;

    let machine = view.machine(&binding.machine).filter(|machine| {
        machine
            .spec
            .host
            .as_ref()
            .is_some_and(|it| host.is_named(it))
    })?;
    let cluster = view.cluster(&machine.spec.cluster)?;
    let status = cluster.status.as_ref()?;
    let is_sound = cluster.has_accepted_spec() || cluster.flaws().is_empty();
    if !is_sound || view.unreadable_part_of(cluster.id()).is_some() {
        return None;
    }
    let machines = view.machines_of(cluster.id());
    let duty = match machine.spec.role {
        Role::ControlPlane => {
            Duty::ControlPlane(replica_duty(pass, cluster, machine, host, binding)?)
        }
        // A kubelet waits for its tunnel, so no Node registers before the hub knows that there can be any, nor
        // after it has found that there is none to drain.
        Role::Worker => Duty::Worker(WorkerDuty {
            pod_cidr: machine.spec.pod_cidr?,
            labels: machine.spec.labels(),
            tunnels: view
                .control_plane_of(cluster.id())
                .filter(|_| {
                    !orders::is_held_back(view, machine)
                        && !machine.status.as_ref().is_some_and(|it| it.drained)
                })
                .filter_map(|replica| tunnel(view, replica))
                .collect(),
            tuning: view
                .pool(machine.spec.pool.as_ref()?)
                .map(|_| orders::tuning(view, machine).into())?,
            attempt: orders::attempt(view, machine),
            is_on_vsphere: host.spec.vm.is_some(),
            restored: status.restored,
            images: status.images.clone(),
            balancing: services::balancing(view, cluster, machine),
        }),
    };
    let release = view.release(upgrade::orders::release(view, cluster, machine))?;
    Some(MachineAssignment {
        name: machine.name(),
        revision: machine.spec.revision,
        address: host.spec.address?,
        cluster: ClusterFacts {
            uid: cluster.id(),
            name: cluster.name(),
            endpoint: status.endpoint.clone()?,
            own_endpoint: status.own_endpoint,
            pod_cidr: cluster.spec.pod_cidr(),
            service_cidr: cluster.spec.service_cidr(),
            cni: cluster.spec.cni,
            kube_proxy: cluster.spec.kube_proxy,
            certificate_seconds: cluster.spec.certificate_seconds,
        },
        release: release.spec.clone(),
        release_uid: Some(release.id()),
        staged: upgrade::orders::staged(view, cluster, machine),
        workers: machines
            .iter()
            .filter_map(|worker| Some((worker.id(), peer(view, worker)?)))
            .collect(),
        duty,
    })
}

/// A replica runs only as a member, and only once its host's binding reserves the address that it may hold.
fn replica_duty(
    pass: &Pass,
    cluster: &Cluster,
    replica: &Machine,
    host: &Host,
    binding: &Binding,
) -> Option<ControlPlaneDuty> {
    let (view, status, plane) = (
        pass.view,
        cluster.status.as_ref()?,
        &cluster.spec.control_plane,
    );
    status
        .members
        .iter()
        .find(|member| member.machine.uid == replica.id())?;
    if status
        .api_address()
        .is_some_and(|address| binding.holds != Some(address) || view.is_reserved(address))
    {
        return None;
    }
    let seat = view
        .seat_of(cluster.id())
        .filter(|(seated, _)| seated.id() == replica.id());
    let replication = || Replication {
        members: status.members.clone(),
        spoke_term: seat.map(|(_, term)| term),
    };
    Some(ControlPlaneDuty {
        limits: crate::limits::allowance(cluster, replica, host),
        shares_host: replica.spec.hosts.selector.is_some(),
        ports: binding.ports?,
        user: binding.user?,
        found: !status.founded,
        orders: view
            .workers_of(cluster.id())
            .filter_map(|it| Some((it.id(), order_for(view, it)?)))
            .collect(),
        certificate_names: plane.certificate_names.clone(),
        replication: replica.spec.replicated.then(replication),
        marks: view
            .workers_of(cluster.id())
            .filter_map(|it| Some((it.id(), orders::marks(view, it)?)))
            .collect(),
        services: services::grants(pass, cluster),
        built_ins: Some(addon::built_ins(view, cluster)?),
        addons: addon::orders(view, cluster),
        outdated: view
            .workers_of(cluster.id())
            .filter(|it| crate::renewal::is_outdated(view, it))
            .map(Meta::id)
            .collect(),
        api_server: replica.spec.api_server.clone().into(),
        backups: crate::backup::orders(view, cluster, replica),
        restore: status
            .restore
            .filter(|restore| replica.spec.ordinal >= restore.first_ordinal),
        survey: upgrade::orders::survey(view, cluster),
        revoked: status.revoked.iter().map(|revoked| revoked.id).collect(),
    })
}

fn peer(view: &View, worker: &Machine) -> Option<Peer> {
    Some(Peer {
        name: worker.name(),
        address: view.host_of(worker)?.spec.address?,
        pod_cidr: worker.spec.pod_cidr?,
    })
}

fn tunnel(view: &View, replica: &Machine) -> Option<SocketAddrV4> {
    let cluster = view
        .cluster(&replica.spec.cluster)
        .filter(|cluster| cluster.is_founded())?;
    let has_joined = view
        .member(replica.id())
        .is_some_and(|member| member.stage > Stage::Adding);
    (has_joined || cluster.is_deleting()).then_some(())?;
    view.ports_of(replica)
        .map(|(address, ports)| SocketAddrV4::new(address, ports.tunnel))
}
