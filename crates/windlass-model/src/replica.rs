//! A control-plane replica, and its spoke.

use std::collections::BTreeSet;
use std::net::SocketAddrV4;

use windlass_api::forecast::Verb;
use windlass_api::objects::Stage;
use windlass_api::protocol::{
    Component, ControlPlaneDuty, MachineAssignment, MachineReport, NapState, PodTrial,
    ScalingReport, SpokeReport,
};
use windlass_api::{HostId, MachineId};

use crate::hosts::{Hosts, failing, routing, serving};
use crate::inside::Inside;

impl Hosts {
    pub(crate) fn run_replica(
        &mut self,
        host: HostId,
        machine: MachineId,
        assignment: &MachineAssignment,
        duty: &ControlPlaneDuty,
    ) -> MachineReport {
        let cluster = assignment.cluster.uid;
        let peer = SocketAddrV4::new(assignment.address, duty.ports.etcd_peer);
        let stage = duty.stage(machine);
        if matches!(stage, Stage::Learning | Stage::Voting) && self.start(host, machine) {
            if duty.restore.is_some() {
                let mut restored = Inside::with_one_member(peer);
                restored.nodes = self.clusters.remove(&cluster).unwrap_or_default().nodes;
                self.clusters.insert(cluster, restored);
            } else if duty.may_start_empty {
                self.clusters.insert(cluster, Inside::with_one_member(peer));
            } else if stage == Stage::Voting {
                let inside = self.clusters.entry(cluster).or_default();
                inside.harm.push("a voter starts without data");
            }
        }
        let version = assignment.release.kubernetes;
        let served = self.served.get(&machine);
        let is_downgrade = served.is_some_and(|(_, served)| version < *served);
        if !is_downgrade && self.switch(machine, assignment.release_uid) {
            let detail = format!("its control plane, on {version}");
            self.record(machine, Verb::Restart, detail);
        }
        let is_broken = self.runs_one_of(machine, &self.stops_api);
        let has_quorum = self.has_quorum(cluster);
        let working = self.working();
        let Some(inside) = self.clusters.get_mut(&cluster) else {
            return MachineReport::default();
        };
        let sleep = duty.sleep.unwrap_or_default();
        let is_called = std::mem::take(&mut inside.is_called);
        if is_called {
            inside.is_idle = false;
            inside.is_in_use = sleep.nap.is_none();
        }
        inside.is_in_use &= !inside.is_idle;
        // A call can come while the order is on its way.
        if is_called || (inside.is_in_use && !sleep.is_requested) {
            self.woken.extend(sleep.nap.map(|order| (machine, order)));
        }
        if let Some(order) = sleep.nap.filter(|it| self.woken.get(&machine) != Some(it)) {
            return MachineReport {
                nap: Some((order, NapState::Asleep)),
                ..MachineReport::default()
            };
        }
        let has_yielded = stage > Stage::Voting || duty.is_resting(machine);
        let is_voter = stage == Stage::Voting && inside.members.contains_key(&peer);
        let serves = is_voter && has_quorum && !has_yielded && !is_broken;
        let keeps_lease =
            |holder: &MachineId| working.contains(holder) && (*holder != machine || serves);
        inside.holder = inside.holder.filter(keeps_lease);
        if is_broken && !has_yielded {
            return failing(Component::ApiServer);
        }
        if !serves {
            return MachineReport {
                has_yielded,
                ..MachineReport::default()
            };
        }
        if !is_downgrade {
            self.served
                .insert(machine, (assignment.release_uid, version));
        }
        let floats = duty.replication.is_some() && assignment.cluster.api_address().is_some();
        MachineReport {
            holds_api_address: duty.route.is_some()
                || (floats && *inside.holder.get_or_insert(machine) == machine),
            is_idle: inside.is_idle && sleep.idle_after_seconds.is_some(),
            nap: sleep.nap.map(|order| (order, NapState::Over)),
            routing: routing(assignment),
            survey: duty.survey.then(|| Ok(inside.survey.clone())),
            release: self.releases.get(&machine).copied(),
            spoke: self.run_spoke(assignment, duty, &working),
            ..serving(&Component::CONTROL_PLANE)
        }
    }

    /// The Machines that are on, and that nothing keeps from working.
    fn working(&self) -> BTreeSet<MachineId> {
        let on = self.all.values().filter(|host| host.is_on);
        let machines = on.flat_map(|host| host.machines.keys().copied());
        let works = |id: &MachineId| !self.ailing.contains_key(id) && !self.is_mistuned(*id);
        machines.filter(works).collect()
    }

    /// There is no report from a replica that does not run the spoke, or whose term is over.
    fn run_spoke(
        &mut self,
        assignment: &MachineAssignment,
        duty: &ControlPlaneDuty,
        working: &BTreeSet<MachineId>,
    ) -> Option<SpokeReport> {
        let term = duty.spoke_term()?;
        let peers = self.etcd_peers(assignment.cluster.uid);
        let inside = self.clusters.get_mut(&assignment.cluster.uid)?;
        if term < inside.term {
            return None;
        }
        inside.term = term;
        inside.publish(duty.services.as_ref());
        let mut report = SpokeReport {
            term,
            addons: inside.addons.clone(),
            built_ins: Some(duty.built_ins.clone()),
            user_addons: inside.apply_addons(&duty.addons),
            cordoned: inside.cordoned.clone(),
            rotation: duty.rotation.map(|order| (order, inside.rotate(order))),
            cleared: duty.restore.map(|restore| Ok(restore.since)),
            services: duty.services.is_some().then(|| inside.services.clone()),
            scaling: (!duty.scaling.is_empty()).then(|| ScalingReport {
                pools: (duty.scaling.iter())
                    .map(|(pool, order)| (*pool, inside.needs(*pool, order)))
                    .collect(),
                misfits: Vec::new(),
            }),
            ..SpokeReport::default()
        };
        for (worker, marks) in &duty.marks {
            let marked = inside.mark(*worker, marks, duty.orders.get(worker));
            report.marked.insert(*worker, marked);
        }
        let mut drained = Vec::new();
        for worker in assignment.workers.keys().chain(duty.orders.keys()) {
            let was_open = inside.nodes.contains_key(worker) && !inside.is_cordoned(*worker);
            let state = inside.node(*worker, working.contains(worker), duty.orders.get(worker));
            report.nodes.insert(*worker, state);
            if was_open && inside.is_cordoned(*worker) {
                drained.push(*worker);
            }
        }
        let is_down = |worker: &&MachineId| !working.contains(worker);
        report.guarded = inside.guarded.clone();
        report.down = inside.nodes.keys().filter(is_down).copied().collect();
        for worker in assignment.workers.keys() {
            report.local_volumes.insert(*worker, Vec::new());
        }
        report.local_volumes.extend(inside.local_volumes.clone());
        if let Some(replication) = &duty.replication {
            report.members = inside.change_members(&replication.members, &peers);
        }
        for worker in drained {
            self.record(worker, Verb::Drain, "");
        }
        for (worker, marks) in &duty.marks {
            let Some(began) = marks.pod_trial else {
                continue;
            };
            let trial = if self.runs_one_of(*worker, &self.stops_pods) {
                PodTrial::Failed("runc fails".into())
            } else {
                PodTrial::Passed
            };
            report.pod_trials.insert(*worker, (began, trial));
        }
        Some(report)
    }
}
