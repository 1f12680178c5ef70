//! A change of the replicas' limits: one replica at a time, each once the last has taken it and serves.

use windlass_api::objects::{Cluster, ClusterStatus, EtcdStatus, Host, Limits, Machine};
use windlass_api::protocol::Allowance;
use windlass_api::{Memory, Meta};

use crate::pass::{Pass, Step};
use crate::upgrade::preflight::replica_troubles;
use crate::view::View;
use crate::{Code, Wait};

/// What a replica is to have on its host.
pub(crate) fn allowance(cluster: &Cluster, replica: &Machine, host: &Host) -> Allowance {
    let (limits, least) = (
        replica
            .spec
            .limits
            .unwrap_or(cluster.spec.control_plane.limits),
        Allowance::default(),
    );
    // A sandbox says that it has all of the hub's machine.
    let inventory = host
        .inventory()
        .filter(|_| !host.spec.provider.is_sandbox());
    let guests = host.spec.bindings.len().max(1) as u32;
    let memory = inventory.map(|it| Memory((it.memory / u64::from(guests)) >> 20 << 20));
    Allowance {
        memory: limits
            .memory
            .unwrap_or(memory.map_or(least.memory, |share| share.max(least.memory))),
        cpus: limits
            .cpus
            .unwrap_or(inventory.map_or(least.cpus, |it| (it.cpus / guests).max(least.cpus))),
        etcd_size: limits.etcd_size.unwrap_or(least.etcd_size),
    }
}

pub(crate) fn give(pass: &mut Pass, replica: &Machine, limits: Limits) {
    let mut changed = replica.clone();
    changed.spec.limits = Some(limits);
    pass.update(changed);
}

fn changing(replica: &Machine) -> Wait {
    let cause = format!("{} is being given its new limits", replica.subject());
    Wait::new(Code::RollingOut)
        .cause(cause)
        .below(replica.subject())
}

/// Waits until a replica has the limits that it was given, and serves with them.
fn has_taken(view: &View, cluster: &Cluster, replica: &Machine) -> Step {
    let (Some(host), Some(report)) = (view.host_of(replica), view.report_of(replica)) else {
        return Err(changing(replica));
    };
    if let Some(why) = &report.limits_held {
        return Err(Wait::new(Code::LimitsHeld).evidence([format!("{} {why}", replica.subject())]));
    }
    let is_done = report.serving && report.limits == Some(allowance(cluster, replica, host));
    if is_done {
        Ok(())
    } else {
        Err(changing(replica))
    }
}

pub(crate) fn plan(pass: &mut Pass, cluster: &Cluster, status: &mut ClusterStatus) -> Step {
    let (view, asked) = (pass.view, cluster.spec.control_plane.limits);
    let replicas: Vec<_> = cluster
        .members()
        .iter()
        .filter_map(|member| view.machine(&member.machine))
        .collect();
    let sizes = replicas.iter().filter_map(|replica| {
        let report = view.report_of(replica)?;
        Some(EtcdStatus {
            size: report.etcd?.size,
            limit: report.limits?.etcd_size,
        })
    });
    status.etcd = sizes.max_by_key(|etcd| etcd.size).or(status.etcd);

    let settled = *status.limits.get_or_insert(asked);
    for replica in replicas
        .iter()
        .filter(|replica| replica.spec.limits.is_none())
    {
        give(pass, replica, settled);
    }
    let (given, behind): (Vec<&Machine>, Vec<_>) = replicas
        .iter()
        .partition(|replica| replica.spec.limits.unwrap_or(settled) == asked);
    if behind.is_empty() && settled == asked {
        return Ok(());
    }
    // One that is down may be waiting for this very change, and its agent lowers nothing until it serves.
    let is_down = |replica: &Machine| {
        view.report_of(replica)
            .is_some_and(|report| !report.serving)
    };
    let is_resting = |replica: &Machine| {
        view.member(replica.id())
            .is_some_and(|member| member.resting)
    };
    if let Some(down) = behind
        .iter()
        .find(|replica| is_down(replica) && !is_resting(replica))
    {
        give(pass, down, asked);
        return Err(changing(down));
    }
    given
        .iter()
        .try_for_each(|replica| has_taken(view, cluster, replica))?;
    let Some(next) = behind.first() else {
        status.limits = Some(asked);
        return Ok(());
    };
    let is_calm = status.members == cluster.members()
        && status.upgrade.as_ref().is_none_or(|it| it.turn.is_none());
    let troubles = replica_troubles(view, cluster, Some(next.id()));
    if is_calm && troubles.is_empty() {
        give(pass, next, asked);
    }
    Err(changing(next).evidence(troubles))
}
