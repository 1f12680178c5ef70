//! What each host should run. It follows from stored objects alone, so a new hub asks for what the last one did.

use std::{collections::BTreeMap, net::SocketAddrV4};

use windlass_api::{
    Meta, Uid,
    objects::{Binding, Host, Machine, Provider, Role},
    protocol::{Assignment, ClusterFacts, ControlPlaneDuty, Duty, MachineAssignment, Peer, WorkerDuty},
};

use crate::{removal::order_for, view::View};

pub(crate) fn of_every_host(view: &View) -> BTreeMap<Uid, Assignment> {
    view.world.objects.hosts.values().map(|host| (host.id(), of_host(view, host))).collect()
}

fn of_host(view: &View, host: &Host) -> Assignment {
    let mut assignment = Assignment::default();
    for binding in host.spec.bindings.iter().filter(|_| host.spec.approved) {
        // A Machine's own sandbox is destroyed whole, so it needs no wipe.
        if view.is_released(host, binding) && host.spec.provider != Provider::Sandbox {
            assignment.wipes.insert(binding.machine.uid);
        } else {
            assignment.machines.extend(of_machine(view, host, binding).map(|it| (binding.machine.uid, it)));
        }
    }
    assignment
}

/// Nothing, if any part is unknown. The agent then leaves the Machine as it is.
fn of_machine(view: &View, host: &Host, binding: &Binding) -> Option<MachineAssignment> {
    let machine = view.machine(&binding.machine).filter(|machine| machine.spec.host == Some(host.name()))?;
    let cluster = view.cluster(&machine.spec.cluster)?;
    let status = cluster.status.as_ref()?;
    let machines = view.machines_of(cluster.id());
    let duty = match machine.spec.role {
        Role::ControlPlane => Duty::ControlPlane(ControlPlaneDuty {
            limits: cluster.spec.control_plane.limits,
            ports: binding.ports?,
            user: binding.user?,
            found: !status.founded,
            orders: machines.iter().filter_map(|worker| Some((worker.id(), order_for(view, worker)?))).collect(),
        }),
        // A kubelet waits for its tunnel, so no Node registers before the hub knows that there can be any.
        Role::Worker => Duty::Worker(WorkerDuty {
            pod_cidr: machine.spec.pod_cidr?,
            labels: machine.spec.labels(),
            tunnels: view
                .control_plane_of(cluster.id())
                .filter(|_| status.founded)
                .filter_map(|it| tunnel(view, it))
                .collect(),
            images: status.images.clone(),
        }),
    };
    Some(MachineAssignment {
        name: machine.name(),
        revision: machine.spec.revision,
        address: host.spec.address?,
        cluster: ClusterFacts {
            uid: cluster.id(),
            name: cluster.name(),
            endpoint: status.endpoint?,
            pod_cidr: cluster.spec.pod_cidr(),
            service_cidr: cluster.spec.service_cidr(),
            cni: cluster.spec.cni,
            kube_proxy: cluster.spec.kube_proxy,
        },
        release: view.release(&machine.spec.release)?.spec.clone(),
        workers: machines.iter().filter_map(|worker| Some((worker.id(), peer(view, worker)?))).collect(),
        duty,
    })
}

fn peer(view: &View, worker: &Machine) -> Option<Peer> {
    Some(Peer { name: worker.name(), address: view.host_of(worker)?.spec.address?, pod_cidr: worker.spec.pod_cidr? })
}

fn tunnel(view: &View, replica: &Machine) -> Option<SocketAddrV4> {
    let host = view.host_of(replica)?;
    let binding = host.spec.bindings.iter().find(|binding| binding.machine.uid == replica.id())?;
    Some(SocketAddrV4::new(host.spec.address?, binding.ports?.tunnel))
}
