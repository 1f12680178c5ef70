//! New Machines, and their names.

use windlass_api::objects::{ApiServer, Cluster, HostSource, Machine, MachineSpec, NodePool, Role};
use windlass_api::{Meta, Name, Reference, ReleaseId, Uid};

/// A replica starts with the settings that are known to work, once there are any.
pub(crate) fn replica(
    cluster: &Cluster,
    release: Reference<ReleaseId>,
    ordinal: u32,
    replicated: bool,
) -> Machine {
    let asked = &cluster.spec.control_plane;
    let api_server = match &cluster.status {
        Some(status) if status.initialized => &status.api_server,
        _ => &asked.api_server,
    };
    let limits = cluster.status.as_ref().and_then(|status| status.limits);
    let mut spec = common(cluster, release, ordinal, &asked.hosts);
    spec.api_server = api_server.clone();
    spec.limits = Some(limits.unwrap_or(asked.limits));
    spec.replicated = replicated;
    named(&format!("{}-cp", cluster.name()), spec)
}

pub(crate) fn worker(
    pool: &NodePool,
    cluster: &Cluster,
    release: Reference<ReleaseId>,
    ordinal: u32,
) -> Machine {
    let mut spec = common(cluster, release, ordinal, &pool.spec.hosts);
    spec.pool = Some(pool.reference());
    spec.role = Role::Worker;
    named(pool.name().as_str(), spec)
}

fn common(
    cluster: &Cluster,
    release: Reference<ReleaseId>,
    ordinal: u32,
    hosts: &HostSource,
) -> MachineSpec {
    MachineSpec {
        cluster: cluster.reference(),
        pool: None,
        role: Role::ControlPlane,
        ordinal,
        release,
        revision: 1,
        replicated: false,
        api_server: ApiServer::default(),
        limits: None,
        replaces: None,
        hosts: hosts.clone(),
        host: None,
        pod_cidr: None,
    }
}

/// How many Machines their owner has named, if it has stored `named` and these exist.
pub(crate) fn count_named<'m>(named: u32, machines: impl Iterator<Item = &'m Machine>) -> u32 {
    let counts = machines.map(|machine| machine.spec.ordinal + 1);
    counts.fold(named, u32::max)
}

/// The name follows from the owner's UID and the ordinal, so creating a Machine twice makes one.
fn named(prefix: &str, spec: MachineSpec) -> Machine {
    let name = format!("{prefix}-{}", suffix(spec.owner().uid, spec.ordinal));
    let mut machine = Machine::new(&name, spec);
    machine.metadata.namespace = machine.spec.cluster.namespace.as_ref().map(Name::to_string);
    for (label, owner) in machine.spec.labels() {
        let labels = machine.metadata.labels.get_or_insert_default();
        labels.insert(label, owner.to_string());
    }
    machine
}

/// Five characters that spell no word. The stride is coprime to 27, so one owner's suffixes do not repeat.
pub(crate) fn suffix(owner: Uid, ordinal: u32) -> String {
    const ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
    let number = (owner.0.as_u128() >> 64) + u128::from(ordinal) * 8_868_113;
    let letter = |place| char::from(ALPHABET[(number / 27u128.pow(place) % 27) as usize]);
    (0..5).map(letter).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn one_owner_never_repeats_a_name() {
        let owner = Uid::random();
        let names: HashSet<_> = (0..100_000).map(|ordinal| suffix(owner, ordinal)).collect();
        assert_eq!(names.len(), 100_000);
    }
}
