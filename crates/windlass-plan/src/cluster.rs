//! Clusters: bound to a release and an address, given keys and a control plane, and ready when all their parts are.

use windlass_api::objects::{Admitted, Cluster, ClusterStatus, Cni, Flaw, Stage, Usage};
use windlass_api::{Endpoint, Finding, Kind, Meta, Reference, Subject, Uid};

use crate::address::{
    Request, {self},
};
use crate::pass::{Pass, Step, ready};
use crate::view::{Fate, View};
use crate::{
    Action, Code, Wait, addon, machine, membership, network, placement, release, replicas,
    services, upgrade,
};

pub(crate) fn plan(pass: &mut Pass, cluster: &Cluster) {
    if !pass.hold(cluster) {
        return;
    }
    let Some(objections) = crate::admit::gate(pass, cluster) else {
        return;
    };
    let mut judged = cluster.clone();
    let status = judged.status.get_or_insert_default();
    let pools = pass.view.pools_of(cluster);
    status.workers = pools
        .iter()
        .filter(|pool| !pool.is_deleting())
        .map(|pool| pool.spec.replicas)
        .sum();
    status.ready_workers = pools
        .iter()
        .filter_map(|pool| pool.status.as_ref())
        .map(|it| it.ready_replicas)
        .sum();

    let mut noted = notices(pass.view, cluster);
    let waits = if let Some(unreadable) = pass.view.unreadable_part_of(cluster.id()) {
        vec![Wait::unreadable(unreadable)]
    } else if cluster.is_deleting() {
        remove(pass, cluster)
    } else if !cluster.has_accepted_spec() {
        Vec::new()
    } else if cluster.is_frozen() {
        vec![Wait::new(Code::Frozen)]
    } else if let Some(restore) = cluster.restore().filter(|_| cluster.is_founded()) {
        Vec::from_iter(crate::restore::plan(pass, cluster, restore, status).err())
    } else if !cluster.is_founded() {
        vec![
            found(pass, cluster, status)
                .err()
                .unwrap_or(Wait::new(Code::Allocating)),
        ]
    } else {
        let services = services::plan(pass, cluster);
        noted.extend(
            services
                .notices
                .into_iter()
                .chain(crate::backup::schedule(pass, cluster)),
        );
        [shortfalls(pass, cluster, status), services.waits].concat()
    };
    let is_member = |replica: &Uid| {
        status
            .members
            .iter()
            .any(|member| member.machine.uid == *replica)
    };
    let going = pass
        .view
        .control_plane_of(cluster.id())
        .filter(|replica| replica.is_deleting());
    status.struck_off = going
        .map(Meta::id)
        .filter(|replica| !is_member(replica))
        .collect();
    pass.judge(cluster, &mut status.health, [objections, waits].concat());
    status.health.notices = noted;
    pass.record(cluster, judged);
}

fn notices(view: &View, cluster: &Cluster) -> Vec<Finding> {
    let (subject, spoke) = (cluster.subject(), view.spoke_of(cluster.id()));
    let ignores_policies =
        cluster.spec.cni == Cni::Builtin && spoke.is_some_and(|it| it.has_network_policies);
    let is_unserved =
        cluster.spec.load_balancer.is_none() && spoke.is_some_and(|it| it.has_unserved_services);
    let strays = spoke
        .iter()
        .flat_map(|spoke| &spoke.strays)
        .map(|node| format!("node {node}"));
    let skipped = view
        .claims_of(cluster.id())
        .iter()
        .filter(|claim| claim.usage() == Usage::Skipped);
    let release = cluster.release().and_then(|bound| view.release(bound));
    let cannot_restore =
        cluster.backup_plan().enabled && release.is_some_and(|it| !it.spec.can_restore());
    let lax = view
        .control_plane_of(cluster.id())
        .filter(|it| view.report_of(it).is_some_and(|it| it.ignores_revocations));
    let notices = [
        cannot_restore.then(|| Wait::new(Code::RestoreToolMissing).finding(&subject, true)),
        ignores_policies.then(|| Wait::new(Code::NetworkPolicyIgnored).finding(&subject, true)),
        is_unserved.then(|| Wait::new(Code::NoLoadBalancer).finding(&subject, true)),
        Wait::notice(Code::StrayNode, &subject, strays),
        Wait::notice(
            Code::RevocationInactive,
            &subject,
            lax.map(|replica| replica.subject().to_string()),
        ),
        Wait::notice(
            Code::AddressConflict,
            &subject,
            skipped.map(network::conflict),
        ),
    ];
    notices.into_iter().flatten().collect()
}

/// Everything up to the first time that the API serves. Until then there is no data, and a newer spec starts over.
fn found(pass: &mut Pass, cluster: &Cluster, status: &mut ClusterStatus) -> Step {
    let view = pass.view;
    status
        .members
        .retain(|member| !view.fate(&member.machine).is_ending());

    let (control_plane, restore) = (&cluster.spec.control_plane, cluster.restore());
    if cluster.has_flag(windlass_api::AWAITS_RESTORE) && restore.is_none() {
        return Err(Wait::new(Code::AwaitingRestore));
    }
    if view.world.subnet.is_none() && control_plane.hosts.sandbox.is_some() {
        return Err(Wait::new(Code::NoSandboxes));
    } else if view.world.subnet.is_none()
        && control_plane.network.is_none()
        && control_plane.endpoint.is_none()
    {
        let fix = "name the Network that the API address is to come from";
        return Err(Wait::invalid(Flaw::new(
            "spec.controlPlane.network",
            "is missing",
            fix,
        )));
    }
    let release = match &status.release {
        Some(bound) if bound.name == cluster.spec.release && view.release(bound).is_some() => {
            bound.clone()
        }
        _ => release::usable(view, &cluster.spec.release)?,
    };
    let has_keys = view.world.keys.contains_key(&cluster.id());
    if !has_keys && restore.is_none() {
        pass.act(cluster.id(), Action::CreateKeys(cluster.reference()));
    }
    let endpoint = settle_endpoint(pass, cluster, status);
    // An address that is claimed needs a host to probe it. Without one, there is nothing to make a host for.
    if view.claims_for(cluster.id(), None).is_empty() {
        endpoint.clone()?;
    }
    status.api_port = status
        .api_port
        .or(control_plane.fixed_port())
        .or_else(|| Some(placement::free_api_port(pass)));
    // Machines are made only from what the store already holds.
    if status.release.replace(release.clone()).as_ref() != Some(&release) || !has_keys {
        return Err(Wait::new(Code::Allocating));
    }
    let Some(founder) = view
        .control_plane_of(cluster.id())
        .min_by_key(|replica| replica.spec.ordinal)
    else {
        let founder = machine::control_plane(
            cluster,
            release,
            status.machines_named,
            control_plane.replicas > 1 || restore.is_some(),
        );
        pass.create(cluster.id(), founder);
        return Err(Wait::new(Code::Allocating));
    };
    status.machines_named = status.machines_named.max(founder.spec.ordinal + 1);
    status.members = Vec::from_iter(
        membership::entry(view, founder, Stage::Voting).filter(|_| !founder.is_deleting()),
    );
    status.spoke = restore.map(|restore| windlass_api::objects::Seat {
        machine: founder.id(),
        term: restore.term,
    });
    status.api_server = control_plane.api_server.clone();
    if founder.spec.api_server != status.api_server {
        crate::api_server::give(pass, founder, &status.api_server);
    } else if founder.spec.limits != Some(control_plane.limits) {
        crate::limits::give(pass, founder, control_plane.limits);
    }
    status.founded = founder.spec.release == release
        && !founder.is_deleting()
        && founder.spec.api_server == status.api_server
        && view
            .report_of(founder)
            .is_some_and(|report| report.revision.is_none_or(|it| it == founder.spec.revision))
        && view
            .workers_of(cluster.id())
            .all(|it| it.is_deleting() || !machine::is_of_an_earlier_attempt(view, it))
        && !status.members.is_empty()
        && view
            .report_of(founder)
            .is_some_and(|report| report.spoke.is_some());
    match endpoint {
        Err(wait)
            if wait.code != Code::AddressProbing
                || view.host_of(founder).is_some_and(|it| ready(it).is_ok()) =>
        {
            Err(wait)
        }
        _ if status.founded => Ok(()),
        _ => Err(Wait::on(founder)),
    }
}

/// Once stored, the endpoint goes into certificates and kubeconfigs, and stays.
fn settle_endpoint(pass: &mut Pass, cluster: &Cluster, status: &mut ClusterStatus) -> Step {
    let plane = &cluster.spec.control_plane;
    match (&status.endpoint, plane.api_network()) {
        (Some(_), _) => {}
        (None, Some(network)) => {
            status.endpoint = Some(Endpoint::at(address::claim(
                pass,
                &Request::for_api(cluster, network),
            )?));
        }
        (None, None) => (status.endpoint, status.own_endpoint) = (plane.endpoint.clone(), true),
    }
    Ok(())
}

/// Every way in which a founded cluster falls short of its spec.
fn shortfalls(pass: &mut Pass, cluster: &Cluster, status: &mut ClusterStatus) -> Vec<Wait> {
    let view = pass.view;
    let claim = view
        .claims_for(cluster.id(), None)
        .iter()
        .find(|it| Some(it.spec.address) == status.api_address());
    let changes = cluster
        .late_changes(status, claim.map(|claim| &claim.spec.network.name))
        .into_iter();
    let refuse = |flaw: Flaw| {
        Wait::new(Code::ChangeUnsupported).cause(format!("{} {}", flaw.field, flaw.problem))
    };
    let mut waits: Vec<_> = changes.map(refuse).collect();
    if !view.world.keys.contains_key(&cluster.id()) {
        waits.push(Wait::new(Code::KeysLost));
    }
    let replicas = replicas::plan(pass, cluster, status);
    waits.extend(upgrade::plan(pass, cluster, status));
    waits.extend(crate::api_server::plan(pass, cluster, status).err());
    waits.extend(crate::limits::plan(pass, cluster, status).err());
    waits.extend(replicas);
    waits.extend(
        view.pools_of(cluster)
            .into_iter()
            .filter_map(|pool| ready(pool).err()),
    );
    if waits.is_empty() && status.workers > 0 && view.spoke_of(cluster.id()).is_none() {
        waits.extend(
            view.seat_of(cluster.id())
                .map(|(replica, _)| Wait::on(replica)),
        );
    }
    // An add-on may be what the nodes are waiting for, as a pod network is.
    let addons = view
        .addons_of(cluster)
        .into_iter()
        .filter(|_| status.workers > 0 && !waits.is_empty());
    let refused = addons.filter(|it| {
        addon::health(view, cluster, it)
            .is_err_and(|wait| matches!(wait.code, Code::AddonRefused | Code::AddonSourceMissing))
    });
    let more = if waits.is_empty() {
        addon::troubles(view, cluster)
    } else {
        refused.map(Wait::on).collect()
    };
    without_repeats([waits, more].concat())
}

/// A wait that only points to another object is needless after one that says why that matters.
fn without_repeats(waits: Vec<Wait>) -> Vec<Wait> {
    let mut named = std::collections::BTreeSet::new();
    let is_news = |wait: &Wait| {
        wait.subject()
            .is_none_or(|it| named.insert(it.clone()) || wait.code != Code::DependencyNotReady)
    };
    waits.into_iter().filter(is_news).collect()
}

/// Pools, add-ons, Machines and claims each see that their owner is going, and go. The keys go last.
fn remove(pass: &mut Pass, cluster: &Cluster) -> Vec<Wait> {
    let view = pass.view;
    let mut waits: Vec<_> = view.pools_of(cluster).into_iter().map(Wait::on).collect();
    let has_pools = !waits.is_empty();
    let machines = view
        .machines_of(cluster.id())
        .iter()
        .filter(|machine| machine.spec.pool.is_none() || !has_pools);
    waits.extend(machines.map(Wait::on));
    waits.extend(view.addons_of(cluster).into_iter().map(Wait::on));
    if waits.is_empty() {
        waits.extend(view.claims_of(cluster.id()).iter().map(Wait::on));
        if let Some(place) = view.world.keys.get(&cluster.id()) {
            pass.act(
                cluster.id(),
                Action::DeleteKeys(cluster.id(), place.clone()),
            );
            waits.push(Wait::new(Code::DependencyDeleting).cause("its keys are being deleted"));
        }
    }
    waits
}

/// For a cluster whose finalizer was removed by hand.
pub(crate) fn remove_orphaned_keys(pass: &mut Pass) {
    let world = pass.view.world;
    for (&uid, place) in &world.keys {
        if world.objects.clusters.with_uid(uid).is_none() && !world.cannot_read(uid) {
            pass.act(uid, Action::DeleteKeys(uid, place.clone()));
        }
    }
}

/// The cluster that a reference is bound to, while that can be read and is not going.
pub(crate) fn live<'v>(pass: &Pass<'v>, reference: &Reference) -> Step<&'v Cluster> {
    debug_assert_eq!(reference.kind, Kind::Cluster);
    match (pass.view.cluster(reference), pass.view.fate(reference)) {
        (Some(cluster), Fate::Live) => Ok(cluster),
        (_, Fate::Unreadable) => Err(Wait::unreadable(&reference.subject())),
        _ => Err(Wait::new(Code::ClusterMissing)
            .cause(format!("{} has been deleted", reference.subject()))),
    }
}

/// The cluster that is in that place, for what names it to bind to.
pub(crate) fn bind(view: &View, subject: &Subject) -> Step<Reference> {
    match view.world.objects.clusters.get(&subject.key) {
        Some(cluster) if cluster.is_deleting() => Err(Wait::on(cluster)),
        Some(cluster) => Ok(cluster.reference()),
        None if view.world.unreadable.contains_key(subject) => Err(Wait::unreadable(subject)),
        None => Err(Wait::new(Code::ClusterMissing).cause(format!("{subject} does not exist"))),
    }
}
