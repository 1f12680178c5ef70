//! Replacing VMs whose template or size has changed: one at a time, the new before the old.

use windlass_api::Meta;
use windlass_api::objects::{Cluster, Machine, NodePool};
use windlass_api::tuning::Disruption;

use crate::pass::{Pass, Step, ready};
use crate::view::View;
use crate::{Code, Wait, maintenance};

pub(crate) fn is_outdated(view: &View, machine: &Machine) -> bool {
    !machine.is_deleting()
        && view
            .wanted_hosts(machine)
            .is_some_and(|wanted| machine.spec.hosts.is_outdated_by(wanted))
}

fn is_allowed(pass: &mut Pass, cluster: &Cluster) -> Step {
    maintenance::is_allowed(
        pass,
        cluster,
        Disruption::Drain,
        "its VMs are to be replaced",
    )
}

fn under_way(outdated: &[&Machine]) -> Wait {
    Wait::new(Code::RollingOut).cause(format!(
        "{} of its VMs have yet to be replaced",
        outdated.len()
    ))
}

/// The worker that this one is to replace, while that is still there.
pub(crate) fn predecessor<'m>(machine: &Machine, kept: &[&'m Machine]) -> Option<&'m Machine> {
    machine
        .spec
        .replaces
        .and_then(|replaced| kept.iter().copied().find(|other| other.id() == replaced))
}

/// Whether a worker may be deleted for being outdated.
fn can_be_spared(view: &View, cluster: &Cluster, worker: &Machine) -> Step {
    match view
        .spoke_of(cluster.id())
        .and_then(|spoke| spoke.local_volumes.get(&worker.id()))
    {
        _ if !cluster.is_founded() => Ok(()),
        Some(volumes) if volumes.is_empty() => Ok(()),
        Some(volumes) => Err(Wait::new(Code::HoldsLocalVolumes)
            .cause(format!(
                "{} is to be replaced, but holds local volumes",
                worker.subject()
            ))
            .evidence(volumes.clone())),
        None => Err(Wait::new(Code::RollingOut)
            .cause("the volumes of its outdated workers are being looked for")),
    }
}

/// For a pool that has its number of workers: the one that is now to get a successor. A successor that does not come
/// up stops the replacement.
pub(crate) fn of_pool<'m>(
    pass: &mut Pass,
    pool: &NodePool,
    cluster: &Cluster,
    kept: &[&'m Machine],
    wanted: usize,
) -> Step<Option<&'m Machine>> {
    let view = pass.view;
    let (mut outdated, fresh): (Vec<_>, Vec<_>) = kept
        .iter()
        .copied()
        .partition(|machine| is_outdated(view, machine));
    if outdated.is_empty() && kept.len() <= wanted {
        return Ok(None);
    }
    is_allowed(pass, cluster)?;
    if view.machines_of(pool.id()).len() > kept.len() {
        return Err(under_way(&outdated));
    }
    if let Some((successor, replaced)) = kept
        .iter()
        .find_map(|it| Some((*it, predecessor(it, kept)?)))
    {
        // The settings may have changed again, or back.
        let going = if is_outdated(view, successor) || !is_outdated(view, replaced) {
            successor
        } else {
            replaced
        };
        if is_outdated(view, going) {
            can_be_spared(view, cluster, going)?;
        }
        if going.id() == successor.id() || ready(successor).is_ok() {
            pass.delete(going);
        }
        return Err(under_way(&outdated));
    } else if fresh.iter().any(|machine| ready(*machine).is_err()) {
        return Err(under_way(&outdated));
    }
    outdated.sort_by_key(|it| {
        (
            can_be_spared(view, cluster, it).is_err(),
            ready(*it).is_ok(),
            it.spec.ordinal,
        )
    });
    can_be_spared(view, cluster, outdated[0]).map(|()| Some(outdated[0]))
}

/// A replica that is deleted serves until its successor has joined.
pub(crate) fn of_control_plane(pass: &mut Pass, cluster: &Cluster, replicas: &[&Machine]) -> Step {
    let outdated: Vec<_> = replicas
        .iter()
        .copied()
        .filter(|replica| is_outdated(pass.view, replica))
        .collect();
    let Some(oldest) = outdated.iter().min_by_key(|replica| replica.spec.ordinal) else {
        return Ok(());
    };
    if cluster.spec.control_plane.endpoint.is_some() {
        return Err(Wait::new(Code::EndpointMustFollow)
            .evidence(outdated.iter().map(|it| it.subject().to_string())));
    }
    is_allowed(pass, cluster)?;
    let is_whole = replicas.len() == cluster.spec.control_plane.replicas as usize
        && replicas.len() == cluster.members().len();
    if is_whole
        && cluster.upgrade().is_none()
        && replicas.iter().all(|replica| ready(*replica).is_ok())
    {
        pass.delete(*oldest);
    }
    Err(under_way(&outdated))
}
