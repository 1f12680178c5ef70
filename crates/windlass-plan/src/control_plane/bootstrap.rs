//! Everything up to the first time that a cluster's API serves. Until then there is no data, and a newer spec starts over.

use windlass_api::objects::{Cluster, ClusterStatus, Judged, Machine, SpokeHolder, Stage};
use windlass_api::{AWAITS_RESTORE, Code, Endpoint, Flaw, Meta, Reason};

use super::{membership, settings};
use crate::engine::{Action, Pass, Scarce};
use crate::facts::{View, versions};
use crate::machine::new;
use crate::network::address;
use crate::network::request::Request;
use crate::wait::{Step, Wait};

/// Each cluster has one API port from here up.
const FIRST_API_PORT: u16 = 16443;

/// It is the only rule for a cluster in this phase, and so decides all of `status`.
pub(crate) fn plan(pass: &mut Pass, cluster: &Cluster, status: &mut ClusterStatus) -> Step {
    let view = pass.view;
    let asked = &cluster.spec.control_plane;
    let restore = cluster.restore();
    status
        .members
        .retain(|member| !view.is_ending(&member.machine));
    can_begin(view, cluster)?;
    let release = match cluster.release() {
        Some(bound)
            if windlass_api::objects::answers_to(&bound.name, &cluster.spec.release)
                && view.release(bound).is_some() =>
        {
            bound.clone()
        }
        _ => versions::usable(view, &cluster.spec.release)?,
    };
    let has_keys = view.world.has_keys(cluster);
    if !has_keys && restore.is_none() {
        pass.act(cluster.id(), Action::CreateKeys(cluster.reference()));
    }
    let endpoint = settle_endpoint(pass, cluster, status);
    // An address that is claimed needs a host to probe it. Without one, there is nothing to make a host for.
    if view.claims_for(cluster.id(), None).is_empty() {
        endpoint.clone()?;
    }
    let port = status.api_port.or(asked.fixed_port());
    status.api_port = Some(port.unwrap_or_else(|| free_api_port(pass)));
    status.release = Some(release.clone());
    // Machines are made only from what the store already holds.
    if cluster.release() != Some(&release) || !has_keys {
        return Err(Wait::new(Code::Allocating));
    }

    let replicas = view.control_plane_of(cluster.id());
    let Some(first) = replicas.min_by_key(|replica| replica.spec.ordinal) else {
        let replicated = asked.replicas > 1 || restore.is_some();
        let first = new::replica(cluster, release, status.machines_named, replicated);
        pass.create(cluster.id(), first);
        return Err(Wait::new(Code::Allocating));
    };
    status.machines_named = status.machines_named.max(first.spec.ordinal + 1);
    status.members.clear();
    if !first.is_deleting() {
        status
            .members
            .extend(membership::entry(view, first, Stage::Voting));
    }
    status.spoke = restore.map(|restore| SpokeHolder {
        machine: first.id(),
        term: restore.term,
    });
    status.api_server = asked.api_server.clone();
    if first.spec.api_server != asked.api_server {
        settings::give(pass, first, &asked.api_server, Reason::SettingsChanged);
    } else {
        pass.update(first, |next| next.spec.limits = Some(asked.limits));
    }
    status.initialized = !status.members.is_empty()
        && first.spec.release == release
        && serves_as_asked(view, cluster, first);

    let can_probe = view.host_of(first).is_some_and(Judged::is_ready);
    match endpoint {
        Err(wait) if wait.code != Code::AddressProbing || can_probe => Err(wait),
        _ if status.initialized => Ok(()),
        _ => Err(Wait::on(first)),
    }
}

fn can_begin(view: &View, cluster: &Cluster) -> Step {
    let asked = &cluster.spec.control_plane;
    if cluster.has_flag(AWAITS_RESTORE) && cluster.restore().is_none() {
        return Err(Wait::new(Code::AwaitingRestore));
    }
    if view.world.subnet.is_none() && asked.hosts.is_sandbox() {
        return Err(Wait::new(Code::NoSandboxes));
    }
    if view.world.subnet.is_none() && asked.network.is_none() && asked.endpoint.is_none() {
        let fix = "name the Network that the API address is to come from";
        let flaw = Flaw::new("spec.controlPlane.network", "is missing", fix);
        return Err(Wait::invalid(flaw));
    }
    Ok(())
}

/// Whether the first replica serves with the present spec, and no worker is left of an earlier one.
fn serves_as_asked(view: &View, cluster: &Cluster, first: &Machine) -> bool {
    let revision = first.spec.revision;
    let mut workers = view.workers_of(cluster.id());
    first.spec.api_server == cluster.spec.control_plane.api_server
        && view.reports(first, |report| {
            report.spoke.is_some() && report.revision.unwrap_or(revision) == revision
        })
        && workers
            .all(|worker| worker.is_deleting() || !versions::is_of_an_earlier_attempt(view, worker))
}

/// Once stored, the endpoint goes into certificates and kubeconfigs, and stays.
pub(super) fn settle_endpoint(
    pass: &mut Pass,
    cluster: &Cluster,
    status: &mut ClusterStatus,
) -> Step {
    if cluster.endpoint().is_some() {
        return Ok(());
    }
    if let Some(network) = cluster.spec.control_plane.api_network() {
        let request = Request::for_api(cluster, network);
        let address = address::allocate(pass, &request)?;
        status.behind_avi = request.is_for_avi(pass.view);
        status.endpoint = Some(Endpoint::at(address));
    } else {
        status.endpoint = cluster.spec.control_plane.endpoint.clone();
        status.own_endpoint = true;
    }
    Ok(())
}

/// The lowest port that no cluster has, so that any clusters can share a host.
fn free_api_port(pass: &mut Pass) -> u16 {
    let view = pass.view;
    let mut unused = (FIRST_API_PORT..30000).filter(|port| !view.is_api_port_used(*port));
    let free = unused.find(|port| pass.reserve(Scarce::ApiPort(*port)));
    free.unwrap_or(FIRST_API_PORT)
}
