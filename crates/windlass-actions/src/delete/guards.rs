//! A deletion cannot be taken back, so one that would lose data or could never finish is not begun.

use windlass_api::objects::{
    Cluster, Host, Judged, Object, SANDBOX_API, SANDBOX_HOSTS, SANDBOX_SERVICES, Stage, Usage,
};
use windlass_api::{MachineId, Meta, Reference};
use windlass_plan::Objects;

/// Why `object` is not to be deleted together with `all`.
pub(super) fn reason_to_keep(
    objects: &Objects,
    object: &Reference,
    all: &[Reference],
    abandon: bool,
) -> Option<String> {
    let subject = object.subject();
    let stays = |cluster: &&Cluster| !cluster.is_deleting() && !is_among(all, *cluster);
    let mut clusters = objects.clusters.values().filter(stays);
    let is_built_in =
        [SANDBOX_HOSTS, SANDBOX_API, SANDBOX_SERVICES].contains(&object.name.as_str());
    match objects.get(&subject)? {
        Object::Machine(machine) => {
            clusters.find_map(|cluster| strands_data(objects, cluster, &machine.reference()))
        }
        Object::Host(host) if !host.spec.provider.is_joined() => clusters.find_map(|cluster| {
            let mut bindings = host.spec.bindings.iter();
            bindings.find_map(|binding| strands_data(objects, cluster, &binding.machine))
        }),
        Object::Host(host) if !abandon => {
            clusters.find_map(|cluster| costs_quorum(objects, cluster, &host, all))
        }
        Object::AddressClaim(claim) if !claim.spec.reserved => {
            let user = claim.user();
            Some(format!("{subject} goes when {user} does; delete that"))
        }
        Object::Network(_) if is_built_in => {
            Some(format!("{subject} is built in, and sandboxes need it"))
        }
        Object::Network(network) => {
            let owners: Vec<_> = clusters.map(Meta::uid).collect();
            let claim = objects.claims.values().find(|claim| {
                claim.spec.network.uid == network.id()
                    && claim.usage() == Usage::InUse
                    && owners.contains(&claim.spec.owner.uid)
            })?;
            let user = format!("{} has {}", claim.user(), claim.spec.address);
            Some(format!("{subject} is in use: {user}; delete that first"))
        }
        _ => None,
    }
}

fn is_among(all: &[Reference], object: &impl Meta) -> bool {
    all.iter().any(|other| other.uid == object.uid())
}

/// A sole replica is replaced by handing its data to a successor, which it cannot while it is down.
fn strands_data(
    objects: &Objects,
    cluster: &Cluster,
    machine: &Reference<MachineId>,
) -> Option<String> {
    let is_sole = matches!(cluster.members(), [sole] if sole.machine == *machine);
    let stored = objects.machines.with_uid(machine.uid)?;
    if !is_sole || !cluster.is_initialized() || stored.is_ready() {
        return None;
    }
    let state = if stored.is_deleting() {
        "is already being deleted; it goes once its successor has the data"
    } else {
        "is not ready; mend it, or delete the cluster instead"
    };
    Some(format!(
        "{} holds the only copy of the data of {} and {state}",
        machine.subject(),
        cluster.subject()
    ))
}

/// A joined host is revoked at once, with no handover.
fn costs_quorum(
    objects: &Objects,
    cluster: &Cluster,
    host: &Host,
    all: &[Reference],
) -> Option<String> {
    let runs = |host: &Host, machine: &Reference<MachineId>| {
        let mut bindings = host.spec.bindings.iter();
        bindings.any(|binding| binding.machine == *machine)
    };
    let is_left = |machine: &Reference<MachineId>| {
        let mut revoked = objects.hosts.values().filter(|host| is_among(all, *host));
        let stored = objects.get(&machine.subject());
        stored.is_some_and(|stored| stored.is_ready()) && !revoked.any(|host| runs(host, machine))
    };
    let members = cluster.members().iter();
    let voting = members.filter(|member| member.stage >= Stage::Voting);
    let voters: Vec<_> = voting.map(|member| &member.machine).collect();
    let keeps_quorum = voters.iter().filter(|voter| is_left(voter)).count() * 2 > voters.len();
    if keeps_quorum || !cluster.is_initialized() || !voters.iter().any(|voter| runs(host, voter)) {
        return None;
    }
    let what = match voters.len() {
        1 => "the only copy of the data",
        _ => "a replica that is vital to the quorum",
    };
    Some(format!(
        "{} holds {what} of {}; first delete its Machine, which moves it, or add --abandon to revoke the host anyway",
        host.subject(),
        cluster.subject()
    ))
}
