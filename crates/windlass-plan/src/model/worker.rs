//! A worker, and what each change of its tuning or release does to it.

use windlass_api::Uid;
use windlass_api::forecast::Verb;
use windlass_api::protocol::{Component, MachineAssignment, MachineReport, WorkerDuty};
use windlass_api::tuning::Disruption;

use super::hosts::{failing, serving};
use super::{Event, Hosts};

impl Hosts {
    pub(super) fn is_mistuned(&self, worker: Uid) -> bool {
        self.stops_kubelet
            .zip(self.tunings.get(&worker))
            .is_some_and(|(stops, tuning)| stops(tuning))
            || self
                .releases
                .get(&worker)
                .is_some_and(|release| self.stops_workers.contains(release))
    }

    pub(super) fn run_worker(
        &mut self,
        host: Uid,
        machine: Uid,
        assignment: &MachineAssignment,
        duty: &WorkerDuty,
    ) -> MachineReport {
        let cluster = assignment.cluster.uid;
        let old = self
            .tunings
            .insert(machine, (*duty.tuning).clone())
            .unwrap_or_default();
        let has_started = self.all[&host].started.contains(&machine);
        if self.switch(machine, assignment) && has_started {
            let detail = format!(
                "containerd, kubelet and kube-proxy, on {}",
                assignment.release.kubernetes
            );
            self.events.push(Event {
                machine,
                action: Verb::Restart,
                detail,
            });
        }
        if old != *duty.tuning {
            let restarts = Vec::from_iter(
                duty.tuning
                    .restarts_from(&old)
                    .into_iter()
                    .map(Component::as_str),
            );
            let (action, detail) = match duty.tuning.disruption_from(&old) {
                Disruption::Reboot => (Verb::Reboot, "for its kernel arguments".into()),
                _ if has_started && !restarts.is_empty() => (Verb::Restart, restarts.join(", ")),
                _ => (
                    Verb::Tune,
                    if has_started {
                        "nothing restarts"
                    } else {
                        "before it takes pods"
                    }
                    .into(),
                ),
            };
            self.events.push(Event {
                machine,
                action,
                detail,
            });
        }
        let report = match self.ailing.get(&machine).cloned() {
            _ if self.is_mistuned(machine) => failing(Component::Kubelet),
            Some(report) => report,
            None if duty.tunnels.is_empty() && !has_started => MachineReport::default(),
            None => {
                self.start(host, machine);
                if self.has_quorum(cluster) {
                    let inside = self.clusters.entry(cluster).or_default();
                    inside
                        .nodes
                        .entry(machine)
                        .or_insert(inside.drained_unborn.remove(&machine));
                }
                serving(&Component::WORKER)
            }
        };
        if duty.attempt.is_some_and(|attempt| attempt.is_drained) {
            self.astray.remove(&machine);
        }
        MachineReport {
            needs_drain: self.astray.contains(&machine),
            released: duty.balancing.releases.clone(),
            tuned: duty.attempt.map(|it| (it, Ok(()))),
            ..report
        }
    }
}
