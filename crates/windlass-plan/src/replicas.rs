//! A founded cluster's control plane: kept at its number of Machines, with the dead replaced.

use std::cmp::Reverse;

use windlass_api::Meta;
use windlass_api::objects::{Cluster, ClusterStatus, Host, Machine, Stage};

use crate::membership::{
    Roster, {self},
};
use crate::pass::{Pass, ready};
use crate::view::View;
use crate::{Code, Wait, machine};

pub(crate) fn plan(pass: &mut Pass, cluster: &Cluster, status: &mut ClusterStatus) -> Vec<Wait> {
    let view = pass.view;
    let replicas: Vec<_> = view.control_plane_of(cluster.id()).collect();
    status.machines_named = replicas
        .iter()
        .map(|it| it.spec.ordinal + 1)
        .fold(status.machines_named, u32::max);
    status.ready_replicas = replicas
        .iter()
        .filter(|replica| ready(**replica).is_ok())
        .count() as u32;

    if status.members.iter().all(|it| {
        view.machine(&it.machine)
            .is_none_or(|it| view.host_of(it).is_none())
    }) {
        return vec![Wait::new(Code::ControlPlaneLost)];
    }
    let roster = Roster::new(view, cluster);
    let mut waits = Vec::from_iter(lost_quorum(view, cluster));
    replace_dead(pass, cluster, &replicas);
    waits.extend(scale(pass, cluster, status, &replicas));
    waits.extend(crate::renewal::of_control_plane(pass, cluster, &replicas).err());
    membership::advance(pass, cluster, status);
    waits.extend(replicas.iter().filter_map(|replica| ready(*replica).err()));
    status.address_holder = roster.holder().map(Meta::name);
    if waits.is_empty() && status.members.len() != replicas.len() {
        let gone = status
            .members
            .iter()
            .filter(|member| view.machine(&member.machine).is_none());
        let cause = "etcd has a member whose Machine is gone";
        waits.push(
            Wait::new(Code::MemberLeaving)
                .cause(cause)
                .evidence(gone.map(|it| it.machine.subject().to_string())),
        );
    } else if waits.is_empty() && status.api_address().is_some() && status.address_holder.is_none()
    {
        waits.push(Wait::new(Code::AddressUnheld));
    }
    waits
}

fn lost_quorum(view: &View, cluster: &Cluster) -> Option<Wait> {
    let voters: Vec<_> = cluster
        .members()
        .iter()
        .filter(|member| member.stage >= Stage::Voting)
        .collect();
    let away: Vec<_> = voters
        .iter()
        .filter(|member| view.is_out_of_reach(&member.machine))
        .collect();
    let is_lost =
        voters.len() > 1 && away.len() * 2 >= voters.len() && view.spoke_of(cluster.id()).is_none();
    is_lost.then(|| {
        Wait::new(Code::QuorumLost).evidence(away.iter().map(|it| it.machine.subject().to_string()))
    })
}

fn replace_dead(pass: &mut Pass, cluster: &Cluster, replicas: &[&Machine]) {
    let (view, grace) = (pass.view, cluster.spec.control_plane.replace_after_seconds);
    for replica in replicas
        .iter()
        .filter(|replica| grace > 0 && is_dead(view, replica))
    {
        if machine::waiting_since(replica, Code::ReplicaDead)
            .is_some_and(|since| pass.has_lasted(since, grace))
        {
            pass.delete(*replica);
        }
    }
}

/// Two witnesses must agree: the hub, which hears nothing from the host, and etcd, which has no use of the member.
pub(crate) fn is_dead(view: &View, replica: &Machine) -> bool {
    let Some(cluster) = view
        .cluster(&replica.spec.cluster)
        .filter(|it| it.is_founded())
    else {
        return false;
    };
    let is_useless = match view.member(replica.id()) {
        Some(_) => Roster::new(view, cluster).is_healthy(replica.id()) == Some(false),
        None => view.spoke_of(cluster.id()).is_some(),
    };
    is_useless
        && view
            .host_of(replica)
            .is_some_and(|host| view.is_silent(host) && !host.spec.drain)
}

fn scale(
    pass: &mut Pass,
    cluster: &Cluster,
    status: &ClusterStatus,
    replicas: &[&Machine],
) -> Option<Wait> {
    let kept: Vec<_> = replicas
        .iter()
        .copied()
        .filter(|replica| !replica.is_deleting())
        .collect();
    let wanted = cluster.spec.control_plane.replicas as usize;
    for ordinal in (status.machines_named..).take(wanted.saturating_sub(kept.len())) {
        pass.create(
            cluster.id(),
            machine::control_plane(cluster, status.release.clone()?, ordinal, true),
        );
    }
    if let Some(surplus) = (kept.len() > wanted)
        .then(|| most_dispensable(pass.view, cluster, &kept))
        .flatten()
    {
        pass.delete(surplus);
    }
    (kept.len() != wanted).then(|| {
        Wait::new(Code::Allocating).cause(format!("going from {} to {wanted} replicas", kept.len()))
    })
}

/// What has no vote goes first, then what is broken, then the newest of the fullest zone. No
/// voter is chosen while it is not known which are broken.
fn most_dispensable<'w>(
    view: &View,
    cluster: &Cluster,
    kept: &[&'w Machine],
) -> Option<&'w Machine> {
    let roster = Roster::new(view, cluster);
    let votes = |replica: &Machine| {
        view.member(replica.id())
            .is_some_and(|member| member.stage == Stage::Voting)
    };
    let worth = |replica: &&Machine| {
        let crowd = view.host_of(replica).map(|host| {
            zones_of(view, cluster)
                .filter(|zone| *zone == zone_of(cluster, host))
                .count()
        });
        let is_healthy = roster.is_healthy(replica.id()) == Some(true);
        (
            votes(replica),
            is_healthy,
            crowd.map(Reverse),
            Reverse(replica.spec.ordinal),
        )
    };
    kept.iter()
        .copied()
        .min_by_key(worth)
        .filter(|it| !votes(it) || roster.is_healthy(it.id()).is_some())
}

/// Hosts without the label count as one zone.
pub(crate) fn zone_of<'h>(cluster: &Cluster, host: &'h Host) -> Option<&'h String> {
    host.metadata
        .labels
        .as_ref()?
        .get(&cluster.spec.control_plane.zone_label)
}

/// The zone of each of a cluster's wanted replicas.
pub(crate) fn zones_of<'w>(
    view: &View<'w>,
    cluster: &Cluster,
) -> impl Iterator<Item = Option<&'w String>> {
    let wanted = view
        .control_plane_of(cluster.id())
        .filter(|replica| !replica.is_deleting());
    wanted
        .filter_map(|replica| view.host_of(replica))
        .map(|host| zone_of(cluster, host))
}
