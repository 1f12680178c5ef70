//! Replacing VMs whose template or size has changed: one at a time, the new before the old.

use windlass_api::{
    Meta,
    objects::{Cluster, Machine, NodePool},
    tuning::Disruption,
};

use crate::{
    Code, Wait, maintenance,
    pass::{Pass, Step, ready},
    view::View,
};

pub(crate) fn is_outdated(view: &View, machine: &Machine) -> bool {
    !machine.is_deleting() && view.wanted_hosts(machine).is_some_and(|wanted| machine.spec.hosts.is_outdated_by(wanted))
}

fn is_allowed(pass: &mut Pass, cluster: &Cluster) -> Step {
    maintenance::is_allowed(pass, cluster, Disruption::Drain, "its VMs are to be replaced")
}

fn under_way(outdated: &[&Machine]) -> Wait {
    Wait::new(Code::RollingOut).cause(format!("{} of its VMs have yet to be replaced", outdated.len()))
}

/// What a pool with outdated workers is to do next.
pub(crate) enum Next<'m> {
    Add,
    Remove(&'m Machine),
}

/// `kept` are as many as the pool asks for, or one more. A VM that does not come up stops the replacement.
pub(crate) fn of_pool<'m>(pass: &mut Pass, pool: &NodePool, cluster: &Cluster, kept: &[&'m Machine]) -> Step<Next<'m>> {
    let view = pass.view;
    let (outdated, fresh): (Vec<_>, Vec<_>) = kept.iter().copied().partition(|machine| is_outdated(view, machine));
    is_allowed(pass, cluster)?;
    if view.machines_of(pool.id()).len() > kept.len() || fresh.iter().any(|machine| ready(*machine).is_err()) {
        return Err(under_way(&outdated));
    }
    let volumes = |it: &Machine| match view.spoke_of(cluster.id()) {
        _ if !cluster.is_founded() => Some(&[][..]),
        spoke => spoke?.local_volumes.get(&it.id()).map(Vec::as_slice),
    };
    let spare = outdated.iter().copied().filter(|it| volumes(it).is_some_and(<[_]>::is_empty));
    match spare.min_by_key(|machine| (ready(*machine).is_ok(), machine.spec.ordinal)) {
        Some(machine) if kept.len() > pool.spec.replicas as usize => Ok(Next::Remove(machine)),
        Some(_) => Ok(Next::Add),
        None => Err(match outdated.iter().find_map(|it| Some((it.subject(), volumes(it)?))) {
            Some((machine, volumes)) => Wait::new(Code::HoldsLocalVolumes)
                .cause(format!("{machine} is to be replaced, but holds local volumes"))
                .evidence(volumes.to_vec()),
            None => under_way(&outdated),
        }),
    }
}

/// A replica that is deleted serves until its successor has joined.
pub(crate) fn of_control_plane(pass: &mut Pass, cluster: &Cluster, replicas: &[&Machine]) -> Step {
    let outdated: Vec<_> = replicas.iter().copied().filter(|replica| is_outdated(pass.view, replica)).collect();
    let Some(oldest) = outdated.iter().min_by_key(|replica| replica.spec.ordinal) else { return Ok(()) };
    is_allowed(pass, cluster)?;
    let is_whole =
        replicas.len() == cluster.spec.control_plane.replicas as usize && replicas.len() == cluster.members().len();
    if is_whole && cluster.upgrade().is_none() && replicas.iter().all(|replica| ready(*replica).is_ok()) {
        pass.delete(*oldest);
    }
    Err(under_way(&outdated))
}
