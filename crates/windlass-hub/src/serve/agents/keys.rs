//! The secrets that a Machine gets: its cluster's keys and sealed record for a replica, and certificates for a worker.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use windlass_api::MachineId;
use windlass_api::protocol::{
    BgpPasswords, ClusterKeys, Keyring, RecordQuery, SealedRecord, Secret, WorkerCertificates,
    WorkerKeys,
};
use windlass_pki::keys::{self, Bearer};

use super::access::machine_of;
use crate::credentials::{authority, user_secret};
use crate::hub::Hub;
use crate::recovery::records;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, forbidden};

pub(super) async fn of_cluster(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path(id): Path<MachineId>,
) -> Answer<Json<Keyring>> {
    let machine = machine_of(&hub, &caller, id)?;
    if machine.replica_duty().is_none() {
        return Err(forbidden("a worker is never given its cluster's keys"));
    }
    let cluster = machine.cluster.uid;
    let newest = authority::status_of(&hub, cluster)?.target();
    Ok(Json(authority::keyring(&hub, cluster, newest).await?))
}

/// The passwords of the routers that a Machine is to call.
pub(super) async fn bgp_passwords(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path(id): Path<MachineId>,
) -> Answer<Json<BgpPasswords>> {
    let duty = machine_of(&hub, &caller, id)?.duty;
    let peers = duty.routers().into_iter().flat_map(|bgp| &bgp.peers);
    let mut passwords = BgpPasswords::new();
    for name in BTreeSet::from_iter(peers.filter_map(|peer| peer.credentials.as_ref())) {
        passwords.insert(name.clone(), user_secret::bgp_password(&hub, name).await);
    }
    Ok(Json(passwords))
}

pub(super) async fn record(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path(id): Path<MachineId>,
    Query(RecordQuery { has }): Query<RecordQuery>,
) -> Answer<Json<Option<SealedRecord>>> {
    let machine = machine_of(&hub, &caller, id)?;
    if machine.replica_duty().is_none() {
        return Err(forbidden("a worker keeps no record of its cluster"));
    }
    Ok(Json(records::seal(&hub, machine.cluster.uid, has).await?))
}

/// Any key may bring one, since its host may have joined after the backup. The seal shows that it is the hub's own.
pub(super) async fn take_record(State(hub): State<Arc<Hub>>, Json(record): Json<SealedRecord>) {
    if let Err(error) = records::receive(&hub, &record) {
        tracing::warn!("cannot use a replica's record of its cluster: {error:#}");
    }
}

pub(super) async fn certificates(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path(id): Path<MachineId>,
    Json(public): Json<WorkerKeys>,
) -> Answer<Json<WorkerCertificates>> {
    let machine = machine_of(&hub, &caller, id)?;
    let generation = authority::status_of(&hub, machine.cluster.uid)?.replicas;
    let keyring = authority::keyring(&hub, machine.cluster.uid, generation).await?;
    let signer = keyring.signer();
    let life = machine.cluster.certificate_life();
    let node = Bearer {
        hosts: vec![machine.name.to_string()],
        addresses: vec![machine.address.into()],
        ..Bearer::node(&machine.name).lasting(life)
    };
    let proxy = Bearer::member("system:kube-proxy", &keys::node_user(&machine.name));
    Ok(Json(WorkerCertificates {
        generation,
        elections: keyring.trusted(election_key),
        kubelet: signer.chain(&keys::sign(&signer.cluster, &node, &public.kubelet)?),
        proxy: keys::sign(&signer.cluster, &proxy.lasting(life), &public.proxy)?,
        authority: keyring.cluster().trusted,
    }))
}

/// What the workers of one cluster sign their frames with.
fn election_key(keys: &ClusterKeys) -> Secret {
    let derived = keys::derive(&keys.cluster.key, "elections");
    Secret(keys::sha256(&derived).to_string())
}
