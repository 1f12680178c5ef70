//! Taking over a cluster of kubeadm's. Each stage is stored before anything is done for it.
//!
//! ```text
//! BackingUp ─► Joining ─► Beside ─► MovingEndpoint ─► StoppingApi ─► RemovingMembers ─► StoppingEtcd ─► Finished
//!     └───────────┴──────────┴─► Undoing ─► Undone
//! ```

mod finish;
mod join;
mod undo;
mod waits;

use waits::doing;
use windlass_api::objects::{
    Adoption, AdoptionGoal, AdoptionStage, AdoptionStatus, Cluster, ClusterStatus, Judged, Member,
    Stage,
};
use windlass_api::{Code, Kind, Meta, Reference};

use super::{bootstrap, membership};
use crate::engine::Pass;
use crate::facts::{Members, View, adoption, versions};
use crate::machine::new;
use crate::wait;
use crate::wait::{Step, Wait};

/// It is the only rule for a cluster in this phase, and so decides all of `status`.
pub(crate) fn plan<'v>(
    pass: &mut Pass<'v>,
    cluster: &'v Cluster,
    asked: &Adoption,
    status: &mut ClusterStatus,
) -> Vec<Wait> {
    let view = pass.view;
    let Some(stored) = cluster.adoption() else {
        let begun = begin(pass, cluster, asked, status);
        return vec![begun.err().unwrap_or(Wait::new(Code::Adopting))];
    };
    let members = Members::of(view, cluster);
    let replicas = Vec::from_iter(view.control_plane_of(cluster.id()));
    status.machines_named = new::count_named(status.machines_named, replicas.iter().copied());
    status.ready_replicas = replicas.iter().filter(|replica| replica.is_ready()).count() as u32;
    status.address_holder = members.address_holder().map(Meta::name);

    let mut next = stored.clone();
    next.nodes = asked.nodes.iter().cloned().collect();
    let step = match (stored.stage, asked.goal) {
        (AdoptionStage::Undone, _) => Err(Wait::new(Code::AdoptionUndone)),
        (AdoptionStage::Undoing, _) => undo::give_back(pass, members, status),
        (_, AdoptionGoal::Undo) if stored.can_be_undone(status.own_endpoint) => {
            undo::may_begin(view, cluster)
        }
        (AdoptionStage::BackingUp, _) => join::back_up(pass, members, status),
        (AdoptionStage::Joining, _) => join::grow(pass, members, status),
        (AdoptionStage::Beside, goal) => {
            join::grow(pass, members, status).and_then(|()| finish::may_begin(members, asked, goal))
        }
        (AdoptionStage::MovingEndpoint, AdoptionGoal::Join) => Ok(()),
        (AdoptionStage::MovingEndpoint, _) => finish::move_endpoint(members),
        (AdoptionStage::StoppingApi | AdoptionStage::StoppingEtcd | AdoptionStage::Finished, _) => {
            finish::until_stopped(view, cluster)
        }
        (AdoptionStage::RemovingMembers, _) => finish::remove_members(members, &mut next.members),
    };
    if step.is_ok() {
        next.stage = after(stored, asked.goal, status.own_endpoint);
    }
    if (stored.stage, next.stage) == (AdoptionStage::BackingUp, AdoptionStage::Undoing) {
        // etcd has not heard of it, and may not even be reachable.
        status.members.clear();
    }
    status.spoke = membership::next_spoke(members, &status.members)
        .or(status.spoke.filter(|_| !status.members.is_empty()));
    let mut waits = vec![step.err().unwrap_or_else(|| doing(next.stage))];
    if next.stage > AdoptionStage::Undoing {
        waits.extend(
            replicas
                .into_iter()
                .filter(|_| next.stage > AdoptionStage::BackingUp)
                .filter_map(wait::for_machine),
        );
        let pools = view.pools_of(cluster).into_iter();
        waits.extend(
            pools
                .filter(|pool| next.stage >= AdoptionStage::Beside && !pool.is_ready())
                .map(Wait::on),
        );
    }
    status.adoption = Some(next);
    waits
}

/// The stage that follows one which has ended.
fn after(stored: &AdoptionStatus, goal: AdoptionGoal, has_own_endpoint: bool) -> AdoptionStage {
    match stored.stage {
        AdoptionStage::Undoing | AdoptionStage::Undone => AdoptionStage::Undone,
        _ if goal == AdoptionGoal::Undo && stored.can_be_undone(has_own_endpoint) => {
            AdoptionStage::Undoing
        }
        AdoptionStage::BackingUp => AdoptionStage::Joining,
        AdoptionStage::Joining => AdoptionStage::Beside,
        AdoptionStage::Beside => AdoptionStage::MovingEndpoint,
        AdoptionStage::MovingEndpoint if goal == AdoptionGoal::Join => AdoptionStage::Beside,
        AdoptionStage::MovingEndpoint => AdoptionStage::StoppingApi,
        AdoptionStage::StoppingApi => AdoptionStage::RemovingMembers,
        AdoptionStage::RemovingMembers => AdoptionStage::StoppingEtcd,
        AdoptionStage::StoppingEtcd | AdoptionStage::Finished => AdoptionStage::Finished,
    }
}

/// Settles what cannot change later. The cluster has data from the start, so no replica ever begins with none.
fn begin(pass: &mut Pass, cluster: &Cluster, asked: &Adoption, status: &mut ClusterStatus) -> Step {
    let view = pass.view;
    if asked.goal == AdoptionGoal::Undo {
        return Err(Wait::new(Code::AdoptionUndone));
    }
    let release = versions::usable(view, &cluster.spec.release)?;
    if !view.world.has_keys(cluster) {
        return Err(Wait::new(Code::AdoptionKeysMissing));
    }
    bootstrap::settle_endpoint(pass, cluster, status)?;
    let plane = &cluster.spec.control_plane;
    let old = asked.etcd.iter().map(|member| Member {
        machine: Reference {
            kind: Kind::Machine,
            namespace: None,
            name: member.node.clone(),
            uid: adoption::stand_in(cluster, member.peer),
        },
        peer: member.peer,
        stage: Stage::Voting,
        resting: false,
    });
    status.adoption = Some(AdoptionStatus {
        stage: AdoptionStage::BackingUp,
        since: view.this_second(),
        authority: asked.authority,
        members: old.collect(),
        nodes: asked.nodes.iter().cloned().collect(),
    });
    status.api_port = Some(plane.fixed_port().unwrap_or(KUBEADM_PORT));
    status.api_server = plane.api_server.clone();
    status.release = Some(release);
    status.initialized = true;
    Ok(())
}

/// All API servers of a cluster must have one port, since the `kubernetes` Service has one.
const KUBEADM_PORT: u16 = 6443;

/// Once it has finished, an adoption only lets go of the Nodes that have come over or are gone.
pub(crate) fn forget_nodes(view: &View, cluster: &Cluster, status: &mut ClusterStatus) {
    let Some(adoption) = &mut status.adoption else {
        return;
    };
    for (worker, node) in adoption::workers(view, cluster) {
        if worker.has_served() {
            adoption.nodes.remove(&node.name);
        }
    }
    for gone in view
        .spoke_of(cluster.id())
        .into_iter()
        .flat_map(|spoke| &spoke.gone_nodes)
    {
        adoption.nodes.remove(gone);
    }
}
