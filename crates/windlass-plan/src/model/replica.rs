//! A control-plane replica, and its spoke.

use std::collections::BTreeSet;
use std::net::SocketAddrV4;

use windlass_api::Uid;
use windlass_api::forecast::Verb;
use windlass_api::objects::Stage;
use windlass_api::protocol::{
    Component, ControlPlaneDuty, MachineAssignment, MachineReport, PodTrial, SpokeReport,
};

use super::hosts::{failing, serving};
use super::{Event, Hosts, Inside};

impl Hosts {
    pub(super) fn run_replica(
        &mut self,
        host: Uid,
        machine: Uid,
        assignment: &MachineAssignment,
        duty: &ControlPlaneDuty,
    ) -> MachineReport {
        let (cluster, peer, stage) = (
            assignment.cluster.uid,
            SocketAddrV4::new(assignment.address, duty.ports.etcd_peer),
            duty.stage(machine),
        );
        if matches!(stage, Stage::Learning | Stage::Voting) && self.start(host, machine) {
            if duty.restore.is_some() {
                let nodes = self.clusters.remove(&cluster).unwrap_or_default().nodes;
                self.clusters.insert(
                    cluster,
                    Inside {
                        nodes,
                        ..Inside::founded_by(peer)
                    },
                );
            } else if duty.found {
                self.clusters.insert(cluster, Inside::founded_by(peer));
            } else if stage == Stage::Voting {
                self.clusters
                    .entry(cluster)
                    .or_default()
                    .harm
                    .push("a voter starts without data");
            }
        }
        let is_downgrade = self
            .served
            .get(&machine)
            .is_some_and(|(_, served)| assignment.release.kubernetes < *served);
        if !is_downgrade && self.switch(machine, assignment) {
            let detail = format!("its control plane, on {}", assignment.release.kubernetes);
            self.events.push(Event {
                machine,
                action: Verb::Restart,
                detail,
            });
        }
        let release = self.releases.get(&machine).copied();
        let is_broken = release.is_some_and(|release| self.stops_api.contains(&release));
        let works = |machine: &Uid| {
            self.is_on(*machine)
                && !self.ailing.contains_key(machine)
                && !self.is_mistuned(*machine)
        };
        let (up, on) = (
            self.up(cluster),
            BTreeSet::from_iter(self.machines().map(|it| *it.0).filter(works)),
        );
        let Some(inside) = self.clusters.get_mut(&cluster) else {
            return MachineReport::default();
        };
        let has_yielded = stage > Stage::Voting || duty.is_resting(machine);
        let serves = stage == Stage::Voting
            && !has_yielded
            && !is_broken
            && inside.has_quorum(&up)
            && inside.members.contains_key(&peer);
        inside.holder = inside
            .holder
            .filter(|it| on.contains(it) && (*it != machine || serves));
        if is_broken && !has_yielded {
            return failing(Component::ApiServer);
        } else if !serves {
            return MachineReport {
                has_yielded,
                ..MachineReport::default()
            };
        }
        self.served.extend(
            release
                .filter(|_| !is_downgrade)
                .map(|it| (machine, (it, assignment.release.kubernetes))),
        );
        let floats = duty.replication.is_some() && assignment.cluster.api_address().is_some();
        let holds_api_address = floats && *inside.holder.get_or_insert(machine) == machine;
        let spoke = duty
            .spoke_term()
            .filter(|term| *term >= inside.term)
            .map(|term| {
                inside.term = term;
                inside.publish(duty.services.as_ref());
                let marked = duty
                    .marks
                    .iter()
                    .map(|(it, marks)| (*it, inside.mark(*it, marks, duty.orders.get(it))))
                    .collect();
                let mut node = |worker: &Uid| {
                    let was_open =
                        inside.nodes.contains_key(worker) && !inside.is_cordoned(*worker);
                    let state = inside.node(*worker, on.contains(worker), duty.orders.get(worker));
                    if was_open && inside.is_cordoned(*worker) {
                        self.events.push(Event {
                            machine: *worker,
                            action: Verb::Drain,
                            detail: String::new(),
                        });
                    }
                    (*worker, state)
                };
                SpokeReport {
                    term,
                    marked,
                    nodes: assignment
                        .workers
                        .keys()
                        .chain(duty.orders.keys())
                        .map(&mut node)
                        .collect(),
                    guarded: inside.guarded.clone(),
                    addons: inside.addons.clone(),
                    built_ins: duty.built_ins.clone(),
                    user_addons: inside.keep_addons(&duty.addons),
                    pod_trials: (duty.marks.iter())
                        .filter_map(|(worker, marks)| {
                            let is_broken = self
                                .releases
                                .get(worker)
                                .is_some_and(|it| self.stops_pods.contains(it));
                            let trial = if is_broken {
                                PodTrial::Failed("runc fails".into())
                            } else {
                                PodTrial::Passed
                            };
                            Some((*worker, (marks.pod_trial?, trial)))
                        })
                        .collect(),
                    cordoned: inside.cordoned.clone(),
                    down: inside
                        .nodes
                        .keys()
                        .copied()
                        .filter(|node| !on.contains(node))
                        .collect(),
                    cleared: duty.restore.map(|restore| Ok(restore.since)),
                    local_volumes: (duty
                        .outdated
                        .iter()
                        .chain(assignment.workers.keys().filter(|it| !on.contains(it))))
                    .map(|it| (*it, Vec::new()))
                    .chain(inside.local_volumes.clone())
                    .collect(),
                    members: duty
                        .replication
                        .as_ref()
                        .map(|it| inside.change_members(&it.members, &up))
                        .unwrap_or_default(),
                    services: duty.services.is_some().then(|| inside.services.clone()),
                    ..SpokeReport::default()
                }
            });
        let survey = duty.survey.then(|| Ok(inside.survey.clone()));
        MachineReport {
            spoke,
            holds_api_address,
            release,
            survey,
            ..serving(&Component::CONTROL_PLANE)
        }
    }
}
