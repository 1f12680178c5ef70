//! A change of the replicas' limits: one replica at a time, each once the last has taken it and serves.

use windlass_api::objects::{Cluster, ClusterStatus, EtcdStatus, Host, Limits, Machine};
use windlass_api::protocol::Allowance;
use windlass_api::{Code, Memory, Meta, Reason};

use crate::engine::Pass;
use crate::facts::{Members, View};
use crate::rollout;
use crate::rollout::{Change, Progress};
use crate::wait::{Step, Wait};

/// What a replica is to have on its host.
pub(crate) fn allowance(cluster: &Cluster, replica: &Machine, host: &Host) -> Allowance {
    let limits = replica
        .spec
        .limits
        .unwrap_or(cluster.spec.control_plane.limits);
    let mut usual = Allowance::default();
    // A sandbox says that it has all of the hub's machine.
    if let Some(inventory) = host.inventory()
        && !host.spec.provider.is_sandbox()
    {
        let guests = host.spec.bindings.len().max(1) as u32;
        let share = (inventory.memory / u64::from(guests)) >> 20 << 20;
        usual.memory = usual.memory.max(Memory(share));
        usual.cpus = usual.cpus.max(inventory.cpus / guests);
    }
    Allowance {
        memory: limits.memory.unwrap_or(usual.memory),
        cpus: limits.cpus.unwrap_or(usual.cpus),
        etcd_size: limits.etcd_size.unwrap_or(usual.etcd_size),
    }
}

/// How much room the member with the most data takes.
pub(super) fn largest_etcd(view: &View, cluster: &Cluster) -> Option<EtcdStatus> {
    let members = Members::of(view, cluster);
    let sizes = members.iter().filter_map(|member| {
        let report = members.report(member)?;
        Some(EtcdStatus {
            size: report.etcd?.size,
            limit: report.limits?.etcd_size,
        })
    });
    sizes.max_by_key(|etcd| etcd.size)
}

/// The limits that every replica has taken, and what the asked ones wait for. `is_calm` says that nothing else is
/// changing the replicas.
pub(super) fn plan<'v>(
    pass: &mut Pass<'v>,
    cluster: &'v Cluster,
    stored: &ClusterStatus,
    is_calm: bool,
) -> (Limits, Option<Wait>) {
    let members = Members::of(pass.view, cluster);
    let asked = cluster.spec.control_plane.limits;
    let settled = stored.limits.unwrap_or(asked);
    let replicas = members.replicas();
    for &replica in replicas
        .iter()
        .filter(|replica| replica.spec.limits.is_none())
    {
        pass.update(replica, |next| next.spec.limits = Some(settled));
    }
    let has_asked = |replica: &&Machine| replica.spec.limits.unwrap_or(settled) == asked;
    if settled == asked && replicas.iter().all(has_asked) {
        return (asked, None);
    }
    let mut change = NewLimits {
        members,
        asked,
        settled,
        is_calm,
    };
    match rollout::roll_out(pass, &mut change, &replicas).finished() {
        Ok(()) => (asked, None),
        Err(wait) => (settled, Some(wait)),
    }
}

struct NewLimits<'v> {
    members: Members<'v>,
    asked: Limits,
    settled: Limits,
    is_calm: bool,
}

fn changing(replica: &Machine) -> Wait {
    let subject = replica.subject();
    let cause = format!("{subject} is being given its new limits");
    Wait::new(Code::RollingOut).cause(cause).below(subject)
}

impl<'v> Change<'v> for NewLimits<'v> {
    type Member = &'v Machine;

    fn check(&mut self, _: &mut Pass<'v>, replica: &'v Machine) -> Progress {
        let Members { view, cluster, .. } = self.members;
        if replica.spec.limits.unwrap_or(self.settled) != self.asked {
            // One that is down may be waiting for this very change, and its agent lowers nothing until it serves.
            let is_down =
                view.reports(replica, |report| !report.serving) && !view.is_resting(replica);
            return if is_down {
                Progress::Urgent
            } else {
                Progress::Due
            };
        }
        if let Some((host, report)) = view.host_of(replica).zip(view.report_of(replica)) {
            if let Some(why) = &report.limits_held {
                let why = format!("{} {why}", replica.subject());
                return Progress::Changing(Wait::new(Code::LimitsHeld).evidence([why]));
            }
            if report.serving && report.limits == Some(allowance(cluster, replica, host)) {
                return Progress::Done;
            }
        }
        Progress::Changing(changing(replica))
    }

    fn permit(&mut self, _: &mut Pass<'v>, next: &'v Machine) -> Step {
        let troubles = self.members.troubles(Some(next.id()));
        if !self.is_calm || !troubles.is_empty() {
            return Err(changing(next).evidence(troubles));
        }
        Ok(())
    }

    fn begin(&mut self, pass: &mut Pass<'v>, replica: &'v Machine) -> Progress {
        let restarts_etcd =
            replica.spec.limits.unwrap_or(self.settled).etcd_size != self.asked.etcd_size;
        if pass.update(replica, |next| next.spec.limits = Some(self.asked)) && restarts_etcd {
            pass.explain(replica, replica, Reason::EtcdSizeChanged);
        }
        Progress::Changing(changing(replica))
    }
}
