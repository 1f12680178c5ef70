//! Agents' calls. A host is known by its key, and is given only what its own assignment needs.

use std::io::SeekFrom;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::header::RANGE;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use tokio::io::AsyncSeekExt;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::io::ReaderStream;
use windlass_api::objects::ReleaseSpec;
use windlass_api::protocol::{
    Assignment, ClusterKeys, Duty, LARGEST_REPORT, MachineAssignment, RecordQuery, SYNC_HOLD,
    SealedRecord, SyncRequest, SyncResponse, WorkerCertificates, WorkerKeys,
};
use windlass_api::{Digest, Meta, Uid};
use windlass_plan::{Contact, Fetch};
use windlass_release::Cache;
use windlass_system::keys::{
    Bearer, {self},
};

use super::{Answer, Caller, Refusal};
use crate::state::{Log, Mail};
use crate::{Hub, authority};

pub(super) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route(
            "/sync",
            post(sync).layer(DefaultBodyLimit::max(LARGEST_REPORT)),
        )
        .route(
            "/logs/{id}",
            post(log).layer(DefaultBodyLimit::max(16 << 20)),
        )
        .route("/blobs/{digest}", get(blob))
        .route(
            "/machines/{uid}/addons/{addon}",
            get(super::addons::content),
        )
        .route(
            "/machines/{uid}/backups/{backup}",
            post(super::backups::receive),
        )
        .route("/machines/{uid}/keys", get(cluster_keys))
        .route("/machines/{uid}/election-key", get(election_key))
        .route("/machines/{uid}/record", get(record))
        .route(
            "/records",
            post(take_record).layer(DefaultBodyLimit::max(64 << 20)),
        )
        .route("/machines/{uid}/certificates", post(certificates))
}

pub(super) fn forbidden(reason: &str) -> Refusal {
    Refusal(StatusCode::FORBIDDEN, reason.into())
}

/// The caller's Host, and where its mail is.
fn line_of(hub: &Hub, caller: &Caller) -> Answer<(Uid, watch::Sender<Mail>)> {
    let line = hub.state.read(|state| {
        let host = *state.hosts_by_key.get(&caller.claims.key)?;
        Some((host, state.lines.get(&host)?.mail.clone()))
    });
    line.ok_or_else(|| forbidden("no Host has this agent's key"))
}

fn assignment_of(hub: &Hub, caller: &Caller) -> Answer<Assignment> {
    Ok(line_of(hub, caller)?.1.borrow().issued.assignment.clone())
}

pub(super) fn machine_of(hub: &Hub, caller: &Caller, machine: Uid) -> Answer<MachineAssignment> {
    assignment_of(hub, caller)?
        .machines
        .remove(&machine)
        .map(|it| *it)
        .ok_or_else(|| forbidden("that Machine is not on this host"))
}

async fn sync(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Json(request): Json<Box<SyncRequest>>,
) -> Answer<Json<SyncResponse>> {
    // Every host has a call waiting here, so what only its start needs is boxed.
    if hub.state.read(|state| state.recalled.is_some()) {
        return Ok(Json(
            Box::pin(crate::recovery::listen(&hub, caller.claims.key, *request)).await,
        ));
    }
    let has = request.has;
    let mail = Box::pin(take_report(&hub, &caller, request)).await?;

    let is_new = |mail: &Mail| Some(mail.issued.serial) != has;
    let mut arrivals = mail.subscribe();
    let _ = tokio::time::timeout(SYNC_HOLD, async {
        arrivals
            .wait_for(|mail| is_new(mail) || !mail.logs.is_empty())
            .await
            .is_ok()
    })
    .await;
    let mut response = SyncResponse::default();
    mail.send_if_modified(|mail| {
        response = SyncResponse {
            assignment: is_new(mail).then(|| mail.issued.clone()),
            logs: std::mem::take(&mut mail.logs),
            recall: false,
        };
        false
    });
    Ok(Json(response))
}

/// Returns where the caller's mail is.
async fn take_report(
    hub: &Hub,
    caller: &Caller,
    request: Box<SyncRequest>,
) -> Answer<watch::Sender<Mail>> {
    let SyncRequest {
        run, call, report, ..
    } = *request;
    // A new sandbox's agent can be a moment ahead of the write that records its key.
    hub.state
        .until(Duration::from_millis(500), |state| {
            state.hosts_by_key.contains_key(&caller.claims.key)
        })
        .await;
    let (host, mail) = line_of(hub, caller)?;
    // The inventory is the one part of a report that is stored as it comes.
    if serde_json::to_vec(&report.inventory)?.len() > 32 << 10 {
        return Err(Refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the inventory is larger than 32 KiB".into(),
        ));
    }
    hub.state.change_within(|state, scope| {
        let Some(line) = state.lines.get_mut(&host) else {
            return false;
        };
        if line
            .last_call
            .is_some_and(|(last_run, last_call)| last_run == run && last_call > call)
        {
            return false;
        }
        (line.last_call, line.heard) = (Some((run, call)), Instant::now());
        // What vCenter said while the agent was away is no longer true.
        if !matches!(state.world.contacts.get(&host), Some(Contact::Reporting(_))) {
            state.world.vms.remove(&host);
        }
        let contact = Contact::Reporting(report.into());
        let is_news = state.world.contacts.get(&host) != Some(&contact);
        if is_news {
            state.world.contacts.insert(host, contact);
            scope.touch(host);
        }
        is_news
    });
    Ok(mail)
}

async fn log(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path(id): Path<Uid>,
    Json(log): Json<Log>,
) -> Answer<()> {
    let (host, _) = line_of(&hub, &caller)?;
    hub.state.change_if(|state| {
        if let Some(reader) = state
            .lines
            .get_mut(&host)
            .and_then(|line| line.readers.remove(&id))
        {
            let _ = reader.send(log);
        }
        false
    });
    Ok(())
}

async fn blob(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path(digest): Path<Digest>,
    headers: HeaderMap,
) -> Answer<(StatusCode, Body)> {
    let has_it = |release: &ReleaseSpec| {
        release
            .artifacts
            .iter()
            .flat_map(|it| it.files())
            .any(|it| it.sha256 == digest)
    };
    let path = assignment_of(&hub, &caller)?
        .machines
        .values()
        .find_map(|machine| match &machine.duty {
            Duty::Worker(duty) if duty.images.iter().any(|image| image.sha256 == digest) => {
                Some(hub.uploads.path(digest))
            }
            Duty::ControlPlane(duty) if duty.restore.is_some_and(|it| it.sha256 == digest) => {
                Some(hub.uploads.path(digest))
            }
            _ => (machine
                .staged
                .values()
                .chain([&machine.release])
                .any(has_it))
            .then(|| Cache::new(&hub.settings.cache).blobs().path(digest)),
        });
    let file = tokio::fs::File::open(
        path.ok_or_else(|| forbidden("this host's assignment names no such blob"))?,
    )
    .await;
    if file.is_err() {
        // Someone has cleared the cache, so the releases that have this are looked at again.
        hub.state.change(|state| {
            let world = &mut state.world;
            let hit: Vec<_> = world
                .objects
                .releases
                .values()
                .filter(|it| has_it(&it.spec))
                .map(Meta::id)
                .collect();
            world
                .fetches
                .retain(|release, fetch| *fetch != Fetch::Done || !hit.contains(release));
        });
    }
    let mut file = file.map_err(|error| {
        Refusal(
            StatusCode::NOT_FOUND,
            format!("the hub cannot read the blob: {error}"),
        )
    })?;
    let start = headers.get(RANGE).and_then(|range| {
        range
            .to_str()
            .ok()?
            .strip_prefix("bytes=")?
            .strip_suffix('-')?
            .parse()
            .ok()
    });
    file.seek(SeekFrom::Start(start.unwrap_or(0))).await?;
    let status = if start.is_some() {
        StatusCode::PARTIAL_CONTENT
    } else {
        StatusCode::OK
    };
    Ok((
        status,
        Body::from_stream(ReaderStream::with_capacity(file, 1 << 18)),
    ))
}

async fn cluster_keys(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path(uid): Path<Uid>,
) -> Answer<Json<ClusterKeys>> {
    let machine = machine_of(&hub, &caller, uid)?;
    match machine.duty {
        Duty::ControlPlane(_) => Ok(Json(
            authority::of_cluster(&hub, machine.cluster.uid).await?,
        )),
        Duty::Worker(_) => Err(forbidden("a worker is never given its cluster's keys")),
    }
}

/// What the workers of one cluster sign their frames with.
async fn election_key(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path(uid): Path<Uid>,
) -> Answer<Json<String>> {
    let keys = authority::of_cluster(&hub, machine_of(&hub, &caller, uid)?.cluster.uid).await?;
    Ok(Json(
        keys::sha256(&keys::derive(&keys.cluster.key, "elections")).to_string(),
    ))
}

async fn record(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path(uid): Path<Uid>,
    axum::extract::Query(RecordQuery { has }): axum::extract::Query<RecordQuery>,
) -> Answer<Json<Option<SealedRecord>>> {
    let machine = machine_of(&hub, &caller, uid)?;
    machine
        .replica_duty()
        .ok_or_else(|| forbidden("a worker keeps no record of its cluster"))?;
    Ok(Json(
        crate::records::seal(&hub, machine.cluster.uid, has).await?,
    ))
}

/// Any key may bring one, since its host may have joined after the backup. The seal shows that it is the hub's own.
async fn take_record(State(hub): State<Arc<Hub>>, Json(record): Json<SealedRecord>) {
    if let Err(error) = crate::records::receive(&hub, &record) {
        tracing::warn!("cannot use a replica's record of its cluster: {error:#}");
    }
}

async fn certificates(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path(uid): Path<Uid>,
    Json(public): Json<WorkerKeys>,
) -> Answer<Json<WorkerCertificates>> {
    let MachineAssignment {
        name,
        address,
        cluster,
        ..
    } = machine_of(&hub, &caller, uid)?;
    let authority = authority::of_cluster(&hub, cluster.uid).await?.cluster;
    let life = cluster.certificate_life();
    let node = Bearer {
        hosts: vec![name.to_string()],
        addresses: vec![address],
        ..Bearer::node(&name).lasting(life)
    };
    Ok(Json(WorkerCertificates {
        kubelet: keys::sign(&authority, &node, &public.kubelet)?,
        proxy: keys::sign(
            &authority,
            &Bearer::member("system:kube-proxy", &keys::node_user(&name)).lasting(life),
            &public.proxy,
        )?,
        authority: authority.certificate,
    }))
}
