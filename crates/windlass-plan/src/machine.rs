//! Machines: named, kept while they are wanted, and watched until they serve.

use ipnet::Ipv4Net;
use jiff::Timestamp;
use windlass_api::objects::{Cluster, Machine, MachineSpec, NodePool, Provider, Role, Stage};
use windlass_api::protocol::NodeState;
use windlass_api::{Meta, Name, Reference, Severity, Uid};

use crate::pass::Pass;
use crate::placement::place;
use crate::readiness::{failure_of, serving};
use crate::removal::remove;
use crate::view::View;
use crate::{Code, Wait, maintenance, upgrade};

pub(crate) fn control_plane(
    cluster: &Cluster,
    release: Reference,
    ordinal: u32,
    replicated: bool,
) -> Machine {
    let proven = cluster
        .status
        .as_ref()
        .filter(|status| status.founded)
        .map(|status| &status.api_server);
    let spec = MachineSpec {
        limits: Some(
            cluster
                .status
                .as_ref()
                .and_then(|status| status.limits)
                .unwrap_or(cluster.spec.control_plane.limits),
        ),
        api_server: proven
            .unwrap_or(&cluster.spec.control_plane.api_server)
            .clone(),
        cluster: cluster.reference(),
        pool: None,
        role: Role::ControlPlane,
        ordinal,
        release,
        revision: 1,
        replicated,
        hosts: cluster.spec.control_plane.hosts.clone(),
        replaces: None,
        host: None,
        pod_cidr: None,
    };
    named(&format!("{}-cp", cluster.name()), spec)
}

pub(crate) fn worker(
    pool: &NodePool,
    cluster: &Cluster,
    release: Reference,
    ordinal: u32,
    pods: Ipv4Net,
) -> Machine {
    let spec = MachineSpec {
        pool: Some(pool.reference()),
        role: Role::Worker,
        api_server: Default::default(),
        limits: None,
        hosts: pool.spec.hosts.clone(),
        pod_cidr: Some(pods),
        ..control_plane(cluster, release, ordinal, false).spec
    };
    named(pool.name().as_str(), spec)
}

/// The name follows from the owner's UID and the ordinal, so creating a Machine twice makes one.
fn named(prefix: &str, spec: MachineSpec) -> Machine {
    let mut machine = Machine::new(
        &format!("{prefix}-{}", suffix(spec.owner().uid, spec.ordinal)),
        spec,
    );
    let spec = &machine.spec;
    machine.metadata.labels = Some(
        spec.labels()
            .into_iter()
            .map(|(label, owner)| (label, owner.to_string()))
            .collect(),
    );
    machine.metadata.namespace = spec.cluster.namespace.as_ref().map(Name::to_string);
    machine
}

/// Five characters that spell no word. The stride is coprime to 27, so one owner's suffixes do not repeat.
fn suffix(owner: Uid, ordinal: u32) -> String {
    const ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
    let number = (owner.0.as_u128() >> 64) + u128::from(ordinal) * 8_868_113;
    (0..5)
        .map(|place| char::from(ALPHABET[(number / 27u128.pow(place) % 27) as usize]))
        .collect()
}

pub(crate) fn plan(pass: &mut Pass, machine: &Machine) {
    if !pass.hold(machine) {
        return;
    }
    let mut judged = machine.clone();
    let status = judged.status.get_or_insert_default();
    status.address = pass
        .view
        .host_of(machine)
        .and_then(|host| host.spec.address);
    let was_only_copy = std::mem::take(&mut status.only_copy);
    let step = if let Some(unreadable) = pass.view.unreadable_part_of(machine.spec.cluster.uid) {
        Err(Wait::unreadable(unreadable))
    } else if machine.is_deleting() {
        remove(pass, machine, status)
    } else if is_unwanted(pass, machine) {
        return if was_only_copy {
            pass.record(machine, judged)
        } else {
            pass.delete(machine)
        };
    } else if let release = upgrade::orders::settled_release(pass.view, machine)
        && *release != machine.spec.release
    {
        let mut upgraded = machine.clone();
        upgraded.spec.release = release.clone();
        return pass.update(upgraded);
    } else {
        place(pass, machine).and_then(|host| serving(pass, machine, host))
    };
    status.only_copy =
        step.is_err() && !machine.is_deleting() && is_sole_member(pass.view, machine);
    // A voter that is being deleted is still needed, so its failure may be what holds its deletion up.
    let is_voter = pass
        .view
        .member(machine.id())
        .is_some_and(|member| member.stage == Stage::Voting);
    let failure = (machine.is_deleting() && is_voter)
        .then(|| failure_of(pass.view, machine))
        .flatten();
    pass.judge(
        machine,
        &mut status.health,
        step.err().into_iter().chain(failure),
    );
    let mended = pass
        .view
        .report_of(machine)
        .into_iter()
        .flat_map(|report| report.mended.clone());
    status
        .health
        .notices
        .extend(Wait::notice(Code::DriftMended, &machine.subject(), mended));
    pass.record(machine, judged);
}

/// Whether it holds all the data of a cluster that is to keep that.
fn is_sole_member(view: &View, machine: &Machine) -> bool {
    let Some(cluster) = view.cluster(&machine.spec.cluster) else {
        return false;
    };
    view.member(machine.id()).is_some()
        && cluster.members().len() == 1
        && cluster.restore().is_none()
}

fn is_unwanted(pass: &Pass, machine: &Machine) -> bool {
    let (view, spec) = (pass.view, &machine.spec);
    let host = view.host_of(machine);
    let members = view
        .cluster(&spec.cluster)
        .map_or(&[][..], Cluster::members);
    let is_only_copy = members
        .iter()
        .all(|it| it.machine.uid == machine.id() || it.stage != Stage::Voting);
    // A sandbox that is being deleted waits for its replica, which can still hand its data on.
    let is_replaceable = spec.role == Role::Worker
        || !view.is_in_service(machine)
        || !is_only_copy
        || host.is_some_and(|host| host.spec.provider != Provider::Joined);
    let lost_its_host = host.map_or(spec.host.is_some(), Meta::is_deleting);
    // One that has no host yet costs nothing to make again from the newer spec.
    let is_stale = view
        .wanted_hosts(machine)
        .is_some_and(|wanted| *wanted != spec.hosts);
    let owners = spec
        .pool
        .as_ref()
        .and_then(|pool| view.pool(pool))
        .zip(view.cluster(&spec.cluster));
    let wanted_release = || {
        owners.and_then(|(pool, cluster)| upgrade::pools::for_newcomer(view, pool, cluster).ok())
    };
    let is_outdated =
        host.is_none() && (is_stale || wanted_release().is_some_and(|it| it != spec.release));
    // A VM that has never joined may be waiting for this very change. A new way in to vCenter reaches it as it is.
    let is_misbuilt = host.filter(|host| host.has_yet_to_join()).is_some_and(|_| {
        let sources = spec.hosts.vsphere.as_ref().zip(
            view.wanted_hosts(machine)
                .and_then(|it| it.vsphere.as_deref()),
        );
        sources.map_or(is_stale, |(own, wanted)| {
            own.with_access_of(wanted) != *wanted
        })
    });
    // A VM that has only been taken out of the inventory looks the same, so one whose data matters is waited for.
    let volumes = view
        .spoke_of(spec.cluster.uid)
        .and_then(|spoke| spoke.local_volumes.get(&machine.id()));
    let has_data = if spec.role == Role::Worker {
        volumes.is_none_or(|it| !it.is_empty())
    } else {
        is_only_copy
    };
    let lost_its_vm = host.is_some_and(|host| {
        crate::vm::is_gone(view, host)
            && !host.spec.drain
            && (!has_data || host.has_yet_to_join() || !view.is_in_service(machine))
    });
    // A Release can go before the write that makes its first worker has landed. That worker could never start.
    let lost_its_release = spec.role == Role::Worker
        && view.release(&spec.release).is_none()
        && !view.world.unreadable.contains_key(&spec.release.subject())
        && view.report_of(machine).is_none()
        && (view.spoke_of(spec.cluster.uid)).is_some_and(|spoke| {
            matches!(
                spoke.nodes.get(&machine.id()),
                None | Some(NodeState::Absent)
            )
        });
    // A write by a hub that was killed can land after its successor has given the same range away.
    let shares_its_pod_range = host.is_none()
        && spec.pod_cidr.is_some()
        && view
            .machines_of(spec.cluster.uid)
            .iter()
            .any(|it| it.spec.pod_cidr == spec.pod_cidr && it.id() != machine.id());

    // A drain that is held has changed nothing, so a worker is given up only after its own.
    let is_retired = host.is_some_and(|host| host.spec.retire)
        && (!maintenance::wants_drain(view, machine)
            || view.progress_of(machine).is_some_and(|node| node.is_new())
            || maintenance::is_drained(view, machine));
    // A killed hub can also leave a second founder, which would never join the one that has founded the cluster.
    let is_rival_founder = spec.role == Role::ControlPlane
        && !spec.replicated
        && view
            .cluster(&spec.cluster)
            .is_some_and(|it| it.is_founded() && !members.is_empty())
        && view.member(machine.id()).is_none();

    is_rival_founder
        || is_misbuilt
        || lost_its_vm
        || is_retired
        || view.fate(&spec.cluster).is_ending()
        || view.fate(spec.owner()).is_ending()
        || (is_replaceable
            && (lost_its_host
                || is_of_an_earlier_attempt(view, machine)
                || is_outdated
                || shares_its_pod_range
                || lost_its_release))
}

/// Until a cluster is founded, another release starts it over.
pub(crate) fn is_of_an_earlier_attempt(view: &View, machine: &Machine) -> bool {
    let Some(cluster) = view
        .cluster(&machine.spec.cluster)
        .filter(|cluster| !cluster.is_founded())
    else {
        return false;
    };
    match machine
        .spec
        .pool
        .as_ref()
        .and_then(|pool| view.pool(pool))
        .map(|it| upgrade::pools::wanted(view, it, cluster))
    {
        None => {
            machine.spec.pool.is_none()
                && cluster
                    .release()
                    .is_some_and(|bound| *bound != machine.spec.release)
        }
        Some(wanted) => wanted.map_or_else(
            |wait| wait.code == Code::VersionSkew,
            |it| it != machine.spec.release,
        ),
    }
}

/// Two witnesses must agree: the hub, which hears nothing from the host, and the cluster, whose Node is not Ready.
/// A host that is drained is expected to go off.
pub(crate) fn is_dead(view: &View, machine: &Machine) -> bool {
    let node = view
        .spoke_of(machine.spec.cluster.uid)
        .and_then(|spoke| spoke.nodes.get(&machine.id()));
    view.host_of(machine)
        .is_some_and(|host| view.is_silent(host) && !host.spec.drain)
        && matches!(node, Some(NodeState::NotReady(_) | NodeState::Absent))
}

/// Since when its stored status has had this wait. A new hub finds every host unknown before it finds any silent,
/// which starts the wait of a dead Machine afresh.
pub(crate) fn waiting_since(machine: &Machine, code: Code) -> Option<Timestamp> {
    Some(
        machine
            .status
            .as_ref()?
            .health
            .waiting(code.as_str())?
            .since,
    )
}

/// Whether its stored status has this wait, past its deadline.
pub(crate) fn is_overdue(machine: &Machine, code: Code) -> bool {
    let waiting = machine
        .status
        .as_ref()
        .and_then(|status| status.health.waiting(code.as_str()));
    waiting.is_some_and(|waiting| waiting.finding.severity != Severity::Info)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_owner_never_repeats_a_name() {
        let owner = Uid::random();
        let names: std::collections::HashSet<_> =
            (0..100_000).map(|ordinal| suffix(owner, ordinal)).collect();
        assert_eq!(names.len(), 100_000);
    }
}
