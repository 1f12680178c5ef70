//! A host's agent, which obeys its last assignment and reports.

use std::collections::BTreeMap;

use windlass_api::forecast::Verb;
use windlass_api::objects::KeyGeneration;
use windlass_api::protocol::{Assignment, Duty, MachineAssignment, MachineReport, Probed, Report};
use windlass_api::{HostId, Mac, MachineId};

use crate::hosts::Hosts;
use crate::inside::Inside;

impl Hosts {
    /// Gives a host its orders.
    pub fn obey(&mut self, host: HostId, assignment: Assignment) {
        let Some(host) = self.all.get_mut(&host) else {
            return;
        };
        let wipes = assignment.wipes;
        host.machines.retain(|machine, _| !wipes.contains(machine));
        host.wiped = wipes.clone();
        host.probes = assignment.probes;
        let mut changes = Vec::new();
        for (machine, offered) in assignment.machines {
            if let Some(held) = host.machines.insert(machine, offered.clone()) {
                changes.push((machine, held, offered));
            }
        }
        for machine in wipes {
            let tuning = self.tunings.remove(&machine);
            if tuning.is_some_and(|tuning| !tuning.boot_arguments().is_empty()) {
                self.record(machine, Verb::Reboot, "to be rid of its kernel arguments");
            }
        }
        for (machine, held, offered) in changes {
            self.record_restarts(machine, &held, &offered);
        }
    }

    fn record_restarts(
        &mut self,
        machine: MachineId,
        held: &MachineAssignment,
        offered: &MachineAssignment,
    ) {
        let duties = held.replica_duty().zip(offered.replica_duty());
        if duties.is_some_and(|(old, new)| old.limits.etcd_size != new.limits.etcd_size) {
            self.record(machine, Verb::Restart, "etcd, for its new size limit");
        }
        if held.revision != offered.revision {
            let has_new_settings =
                duties.is_some_and(|(old, new)| old.api_server != new.api_server);
            let first = if has_new_settings {
                "kube-apiserver"
            } else {
                "etcd"
            };
            let detail = format!("{first}, kube-controller-manager, kube-scheduler");
            self.record(machine, Verb::Restart, detail);
        }
    }

    /// Lets a host that is on do what it was last told, and returns what it then sees.
    pub fn work(&mut self, id: HostId) -> Report {
        let mut machines = BTreeMap::new();
        for (machine, assignment) in self.all[&id].machines.clone() {
            machines.insert(machine, self.run(id, machine, &assignment).into());
        }
        let host = &self.all[&id];
        let mut probed = BTreeMap::new();
        for (claim, probe) in &host.probes {
            if self.squatted.contains(&probe.address) {
                probed.insert(*claim, Probed::Answered(Mac([2; 6])));
            } else {
                probed.insert(*claim, Probed::Free);
            }
        }
        Report {
            inventory: host.inventory.clone(),
            machines,
            wiped: host.wiped.clone(),
            probed,
            low_disk: host.low_disk.clone(),
            minutes_ahead: None,
            upgraded: None,
        }
    }

    /// The keys that a Machine has once it has obeyed. A real one that is new may begin with newer ones.
    fn take_keys(&mut self, machine: MachineId, assignment: &MachineAssignment) -> KeyGeneration {
        let held = *self.keys.entry(machine).or_insert(assignment.keys);
        if held >= assignment.keys {
            return held;
        }
        self.keys.insert(machine, assignment.keys);
        let processes = match assignment.duty {
            Duty::ControlPlane(_) => "its control plane",
            Duty::Worker(_) => "kubelet and kube-proxy",
        };
        self.record(
            machine,
            Verb::Restart,
            format!("{processes}, to {}", assignment.keys.role.aim()),
        );
        assignment.keys
    }

    fn run(
        &mut self,
        host: HostId,
        machine: MachineId,
        assignment: &MachineAssignment,
    ) -> MachineReport {
        let keys = self.take_keys(machine, assignment);
        let report = match &assignment.duty {
            Duty::Worker(duty) => self.run_worker(host, machine, assignment, duty),
            Duty::ControlPlane(duty) => match self.ailing.get(&machine) {
                Some(report) => report.clone(),
                None => self.run_replica(host, machine, assignment, duty),
            },
        };
        let staged = assignment.staged.keys().map(|release| (*release, Ok(())));
        let limits = assignment.replica_duty().map(|duty| duty.limits);
        let inside = self.clusters.get(&assignment.cluster.uid);
        MachineReport {
            keys: Some(keys),
            keyring: limits.and(inside).map(Inside::keyring),
            revision: Some(assignment.revision),
            staged: staged.collect(),
            served: self.served.get(&machine).map(|(release, _)| *release),
            limits: report.limits.or(limits),
            ..report
        }
    }
}
