//! A worker, and what each change of its tuning or release does to it.

use windlass_api::forecast::Verb;
use windlass_api::protocol::{
    Component, MachineAssignment, MachineReport, NapState, Routing, Withdrawal, WorkerDuty,
};
use windlass_api::tuning::{Disruption, Tuning};
use windlass_api::{HostId, MachineId};

use crate::hosts::{Hosts, failing, routing, serving};

impl Hosts {
    pub(crate) fn run_worker(
        &mut self,
        host: HostId,
        machine: MachineId,
        assignment: &MachineAssignment,
        duty: &WorkerDuty,
    ) -> MachineReport {
        if let Some(order) = duty.nap {
            return MachineReport {
                nap: Some((order, NapState::Asleep)),
                ..MachineReport::default()
            };
        }
        let cluster = assignment.cluster.uid;
        let has_started = self.all[&host].started.contains(&machine);
        if self.switch(machine, assignment.release_uid) && has_started {
            let version = assignment.release.kubernetes;
            let detail = format!("containerd, kubelet and kube-proxy, on {version}");
            self.record(machine, Verb::Restart, detail);
        }
        self.tune(machine, &duty.tuning, has_started);
        let report = if self.is_mistuned(machine) {
            failing(Component::Kubelet)
        } else if let Some(report) = self.ailing.get(&machine) {
            report.clone()
        } else if duty.tunnels.is_empty() && !has_started {
            MachineReport::default()
        } else {
            self.start(host, machine);
            if self.has_quorum(cluster) {
                self.clusters.entry(cluster).or_default().register(machine);
            }
            MachineReport {
                images: duty.images.iter().map(|image| image.sha256).collect(),
                paths: self.paths.get(&machine).cloned(),
                ..serving(&Component::WORKER)
            }
        };
        if duty.attempt.is_some_and(|attempt| attempt.is_drained) {
            self.astray.remove(&machine);
        }
        MachineReport {
            needs_drain: self.astray.contains(&machine),
            released: duty.balancing.releases.clone(),
            routing: routing(assignment).map(|routing| Routing {
                draws_traffic: duty.balancing.withdrawal != Some(Withdrawal::All),
                ..routing
            }),
            tuned: duty.attempt.map(|attempt| (attempt, Ok(()))),
            ..report
        }
    }

    fn tune(&mut self, machine: MachineId, new: &Tuning, has_started: bool) {
        let old = self
            .tunings
            .insert(machine, new.clone())
            .unwrap_or_default();
        if old == *new {
            return;
        }
        let restarts = Vec::from_iter(new.restarts_from(&old).into_iter().map(Component::as_str));
        if new.disruption_from(&old) == Disruption::Reboot {
            self.record(machine, Verb::Reboot, "for its kernel arguments");
        } else if !has_started {
            self.record(machine, Verb::Tune, "before it takes pods");
        } else if restarts.is_empty() {
            self.record(machine, Verb::Tune, "nothing restarts");
        } else {
            self.record(machine, Verb::Restart, restarts.join(", "));
        }
    }
}
