//! Hosts: each obeys its last assignment and reports, as an agent and its spoke would.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};

use windlass_api::forecast::Verb;
use windlass_api::objects::{Inventory, Provider};
use windlass_api::protocol::{
    Assignment, Component, Disk, Duty, LEVEL, MachineAssignment, MachineReport, Probe, Probed,
    ProcessState, Report,
};
use windlass_api::tuning::Tuning;
use windlass_api::{Architecture, Digest, Mac, Uid, Version};

use super::Inside;
use crate::{Action, Contact, Fetch, Sandbox, World};

pub struct Host {
    /// The Machine that a sandbox or a VM was made for; none, for a joined host.
    pub made_for: Option<Uid>,
    pub address: Ipv4Addr,
    pub is_on: bool,
    pub inventory: Inventory,
    pub machines: BTreeMap<Uid, Box<MachineAssignment>>,
    pub wiped: BTreeSet<Uid>,
    pub probes: BTreeMap<Uid, Probe>,
    pub low_disk: Option<Disk>,
    /// The Machines whose etcd or kubelet has been started.
    pub started: BTreeSet<Uid>,
}

#[derive(Default)]
pub struct Hosts {
    /// By the Host's UID.
    pub all: BTreeMap<Uid, Host>,
    /// By the Cluster's UID.
    pub clusters: BTreeMap<Uid, Inside>,
    /// The Hosts whose VMs exist.
    pub vms: BTreeSet<Uid>,
    /// Those whose guests do nothing although they are powered on.
    pub hung: BTreeSet<Uid>,
    /// What vCenter answers, and goes on answering, to every order for a Host's VM.
    pub vcenter_troubles: BTreeMap<Uid, (crate::Code, String)>,
    /// The addresses that machines outside Windlass answer for.
    pub squatted: BTreeSet<Ipv4Addr>,
    /// What each worker's host has been tuned with.
    pub tunings: BTreeMap<Uid, Tuning>,
    /// The reports of Machines that do not work, and stay so.
    pub ailing: BTreeMap<Uid, MachineReport>,
    /// Whether a tuning keeps a kubelet from starting.
    pub stops_kubelet: Option<fn(&Tuning) -> bool>,
    /// The Releases on which no API server starts, and those on which no kubelet does.
    pub stops_api: BTreeSet<Uid>,
    pub stops_workers: BTreeSet<Uid>,
    /// The Releases with which a kubelet works, but no pod starts.
    pub stops_pods: BTreeSet<Uid>,
    /// The workers that run something else than the hub remembers.
    pub astray: BTreeSet<Uid>,
    /// The Release that each Machine has been started from, and the last on which each replica has served.
    pub releases: BTreeMap<Uid, Uid>,
    pub served: BTreeMap<Uid, (Uid, Version)>,
    /// All that has been done to Machines that run, in order.
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub machine: Uid,
    pub action: Verb,
    pub detail: String,
}

/// The digest of the key of a host's agent.
pub fn key_of(host: Uid) -> Digest {
    Digest(std::array::from_fn(|index| host.0.as_bytes()[index % 16]))
}

impl Host {
    pub fn new(made_for: Option<Uid>, address: Ipv4Addr) -> Self {
        let (machines, wiped, probes, started) = Default::default();
        let (kernel, agent_version, host_name, os, disks, interfaces) = Default::default();
        let inventory = Inventory {
            architecture: Architecture::NATIVE,
            cpus: 1,
            memory: 1 << 40,
            protocol: LEVEL,
            takes_kernel_args: made_for.is_none(),
            system_uuid: None,
            kernel,
            agent_version,
            host_name,
            os,
            disks,
            interfaces,
        };
        Self {
            made_for,
            address,
            is_on: true,
            inventory,
            machines,
            wiped,
            probes,
            low_disk: None,
            started,
        }
    }
}

pub fn peer_of(assignment: &MachineAssignment) -> Option<SocketAddrV4> {
    Some(SocketAddrV4::new(
        assignment.address,
        assignment.replica_duty()?.ports.etcd_peer,
    ))
}

impl Hosts {
    pub fn machines(&self) -> impl Iterator<Item = (&Uid, &MachineAssignment)> {
        self.all
            .values()
            .flat_map(|host| &host.machines)
            .map(|(uid, machine)| (uid, &**machine))
    }

    pub fn is_on(&self, machine: Uid) -> bool {
        self.all
            .values()
            .any(|host| host.is_on && host.machines.contains_key(&machine))
    }

    /// Where a cluster's etcd runs.
    pub(super) fn up(&self, cluster: Uid) -> BTreeSet<SocketAddrV4> {
        let on = self.all.values().filter(|host| host.is_on);
        let started = on.flat_map(|host| {
            host.machines
                .iter()
                .filter(|(uid, _)| host.started.contains(uid) && !self.ailing.contains_key(uid))
        });
        started
            .filter(|(_, it)| it.cluster.uid == cluster)
            .filter_map(|(_, it)| peer_of(it))
            .collect()
    }

    pub fn has_quorum(&self, cluster: Uid) -> bool {
        self.clusters
            .get(&cluster)
            .is_some_and(|inside| inside.has_quorum(&self.up(cluster)))
    }

    /// Carries out an action, if it is one of the hub's jobs, and has `world` show it.
    pub fn perform(&mut self, action: &Action, world: &mut World) {
        match action {
            Action::FetchRelease(release) => drop(world.fetches.insert(release.uid, Fetch::Done)),
            Action::StartSandbox(host) => {
                let Some(spec) = world
                    .objects
                    .hosts
                    .get(&host.subject().key)
                    .map(|host| &host.spec)
                else {
                    return;
                };
                let machine = spec
                    .bindings
                    .first()
                    .filter(|_| spec.provider == Provider::Sandbox)
                    .map(|it| it.machine.uid);
                let address = spec.address.unwrap_or(Ipv4Addr::UNSPECIFIED);
                self.all
                    .entry(host.uid)
                    .or_insert(Host::new(machine, address))
                    .is_on = true;
                world.sandboxes.insert(
                    host.uid,
                    Sandbox {
                        machine,
                        address,
                        running: Some(key_of(host.uid)),
                    },
                );
            }
            Action::Vm(order, host) => self.perform_on_vm(*order, host, world),
            Action::EraseBackup(backup) => _ = world.erased.insert(backup.uid),
            Action::StopSandbox(host) => self.power_off(*host, world),
            Action::DestroySandbox(host) => {
                self.all.remove(host);
                world.sandboxes.remove(host);
                world.contacts.remove(host);
            }
            _ => {}
        }
    }

    pub fn power_off(&mut self, host: Uid, world: &mut World) {
        self.all.entry(host).and_modify(|host| host.is_on = false);
        world
            .vms
            .entry(host)
            .and_modify(|sighting| sighting.is_stale = true);
        match world.sandboxes.get_mut(&host) {
            Some(sandbox) => {
                sandbox.running = None;
                world.contacts.remove(&host);
            }
            None => drop(world.contacts.insert(host, Contact::Silent)),
        }
    }

    /// Gives a host its orders.
    pub fn obey(
        &mut self,
        host: Uid,
        Assignment {
            machines,
            wipes,
            probes,
            ..
        }: Assignment,
    ) {
        let Some(host) = self.all.get_mut(&host) else {
            return;
        };
        host.machines.retain(|machine, _| !wipes.contains(machine));
        for machine in &wipes {
            if self
                .tunings
                .remove(machine)
                .is_some_and(|tuning| !tuning.boot_arguments().is_empty())
            {
                let detail = "to be rid of its kernel arguments".into();
                self.events.push(Event {
                    machine: *machine,
                    action: Verb::Reboot,
                    detail,
                });
            }
        }
        (host.wiped, host.probes) = (wipes, probes);
        for (machine, offered) in machines {
            let held = host.machines.insert(machine, offered.clone());
            let etcd_size =
                |it: &MachineAssignment| it.replica_duty().map(|duty| duty.limits.etcd_size);
            if held
                .as_ref()
                .is_some_and(|held| etcd_size(held) != etcd_size(&offered))
            {
                self.events.push(Event {
                    machine,
                    action: Verb::Restart,
                    detail: "etcd, for its new size limit".into(),
                });
            }
            if let Some(held) = held.filter(|held| held.revision != offered.revision) {
                let settings =
                    |it: &MachineAssignment| it.replica_duty().map(|duty| duty.api_server.clone());
                let first = if settings(&held) == settings(&offered) {
                    "etcd"
                } else {
                    "kube-apiserver"
                };
                let detail = format!("{first}, kube-controller-manager, kube-scheduler");
                self.events.push(Event {
                    machine,
                    action: Verb::Restart,
                    detail,
                });
            }
        }
    }

    /// Lets a host that is on do what it was last told, and returns what it then sees.
    pub fn work(&mut self, uid: Uid) -> Report {
        let assignments = self.all[&uid].machines.clone();
        let machines = assignments
            .iter()
            .map(|(machine, assignment)| (*machine, self.run(uid, *machine, assignment).into()));
        let (machines, host) = (machines.collect(), &self.all[&uid]);
        let answer = |it: &Probe| {
            if self.squatted.contains(&it.address) {
                Probed::Answered(Mac([2; 6]))
            } else {
                Probed::Free
            }
        };
        let probed = host
            .probes
            .iter()
            .map(|(claim, probe)| (*claim, answer(probe)))
            .collect();
        Report {
            inventory: host.inventory.clone(),
            machines,
            wiped: host.wiped.clone(),
            probed,
            low_disk: host.low_disk.clone(),
            upgraded: None,
        }
    }

    /// Notes that a Machine's processes have been started, and says whether that is news.
    pub(super) fn start(&mut self, host: Uid, machine: Uid) -> bool {
        self.all
            .get_mut(&host)
            .is_some_and(|host| host.started.insert(machine))
    }

    /// Notes the Release that a Machine is started from, and says whether it ran another before.
    pub(super) fn switch(&mut self, machine: Uid, assignment: &MachineAssignment) -> bool {
        assignment.release_uid.is_some_and(|new| {
            self.releases
                .insert(machine, new)
                .is_some_and(|old| old != new)
        })
    }

    fn run(&mut self, host: Uid, machine: Uid, assignment: &MachineAssignment) -> MachineReport {
        let report = match &assignment.duty {
            Duty::Worker(duty) => self.run_worker(host, machine, assignment, duty),
            Duty::ControlPlane(duty) => match self.ailing.get(&machine) {
                Some(report) => report.clone(),
                None => self.run_replica(host, machine, assignment, duty),
            },
        };
        let staged = assignment
            .staged
            .keys()
            .map(|release| (*release, Ok(())))
            .collect();
        let served = self.served.get(&machine).map(|(release, _)| *release);
        let limits = assignment.replica_duty().map(|duty| duty.limits);
        MachineReport {
            revision: Some(assignment.revision),
            staged,
            served,
            limits: report.limits.or(limits),
            ..report
        }
    }
}

pub(super) fn serving(components: &[Component]) -> MachineReport {
    let components = components
        .iter()
        .map(|component| (*component, ProcessState::Running))
        .collect();
    MachineReport {
        components,
        serving: true,
        ..MachineReport::default()
    }
}

pub(super) fn failing(component: Component) -> MachineReport {
    let state = ProcessState::Failing {
        exit: "exited with status 1".into(),
        log: vec!["bad setting".into()],
    };
    MachineReport {
        components: [(component, state)].into(),
        ..MachineReport::default()
    }
}
