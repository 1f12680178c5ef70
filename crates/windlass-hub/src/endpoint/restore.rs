//! `restore`: takes a backup that has been decrypted, checks it against the cluster, tries it, and stores the order.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use jiff::Timestamp;
use tokio::sync::Semaphore;
use windlass_api::objects::{Cluster, ClusterStatus, Release, Restore};
use windlass_api::operator::RestoreQuery;
use windlass_api::protocol::ClusterKeys;
use windlass_api::{AWAITS_RESTORE, Digest, Kind, Meta, Uid};
use windlass_backup::{Contents, OfCluster, Opened, SNAPSHOT};
use windlass_plan::{Fetch, World};
use windlass_release::Cache;
use windlass_system::keys;

use super::images::receive_file;
use super::operators::{Place, authorise, cluster, edit_status};
use super::{Answer, Caller, Refusal};
use crate::{Hub, REHEARSALS, authority};

/// How far a restore's numbers of replicas and spokes are ahead of those that are stored. A hub that was killed may
/// have used some that it never stored, and the snapshot may be from after the spoke has moved again.
const HEADROOM: u32 = 100;
/// Each rehearsal runs an etcd with the whole snapshot.
static TURNS: Semaphore = Semaphore::const_new(2);

fn refuse(why: impl std::fmt::Display) -> Refusal {
    Refusal(
        StatusCode::BAD_REQUEST,
        format!("{why:#}\nNothing was changed."),
    )
}

/// The Release on which this cluster would start from this backup, or why it cannot, whatever its keys.
fn release_for(world: &World, cluster: &Cluster, backup: &OfCluster) -> Result<Release, String> {
    let name = cluster
        .release()
        .map_or(&cluster.spec.release, |bound| &bound.name);
    let release = world.objects.releases.get(&windlass_api::Key::global(name));
    let release = release.ok_or_else(|| format!("release/{name} does not exist"))?;
    let (then, now) = (backup.versions, release.spec.milestone());
    if !release.spec.can_restore() {
        Err(format!(
            "release/{name} has no etcdutl; restore into a cluster whose Release has it"
        ))
    } else if cluster.is_frozen() {
        Err(format!(
            "{} is frozen; see `windlass why`",
            cluster.subject()
        ))
    } else if !then.can_go_to(now) || now.kubernetes.minors_ahead_of(then.kubernetes) > 1 {
        let (then, now) = (then.kubernetes, now.kubernetes);
        Err(format!(
            "a backup of {then} does not go into a cluster of {now}; restore it under a new name"
        ))
    } else {
        Ok(release.clone())
    }
}

/// The keys that the cluster has, or is to have. A new cluster takes only the one that opens the backup's Secrets, so
/// that no credential of either cluster works on the other.
async fn keys_for(hub: &Hub, target: &Cluster, backup: &OfCluster) -> Answer<ClusterKeys> {
    let is_new = !target.is_founded() && target.has_flag(AWAITS_RESTORE);
    let keys = if hub
        .state
        .read(|state| state.world.keys.contains_key(&target.id()))
    {
        Some(authority::of_cluster(hub, target.id()).await?)
            .filter(|_| target.is_founded() || is_new)
    } else if is_new {
        Some(ClusterKeys {
            encryption: backup.keys.encryption.clone(),
            ..keys::new_cluster_keys()?
        })
    } else {
        (backup.cluster.id() == target.id()).then(|| backup.keys.clone())
    };
    keys.filter(|keys| keys.encryption == backup.keys.encryption)
        .ok_or_else(|| {
            refuse(format!(
                "the backup is of another cluster than this {}; restore it under a new name",
                target.subject()
            ))
        })
}

fn measure(path: &Path) -> Result<(Digest, u64)> {
    let mut hasher = keys::Hasher::default();
    let size = tokio::task::block_in_place(|| {
        std::io::copy(&mut std::fs::File::open(path)?, &mut hasher)
    })?;
    Ok((hasher.finish(), size))
}

/// Tries the snapshot, and keeps it for the new replica. It returns the digest and the size of what it keeps.
async fn stage(hub: &Hub, release: &Release, snapshot: &Path) -> Answer<(Digest, u64)> {
    let is_fetched = |world: &World| world.fetches.get(&release.id()) == Some(&Fetch::Done);
    hub.state
        .until(Duration::from_secs(1800), |state| {
            is_fetched(&state.world) || state.world.failures.contains_key(&release.id())
        })
        .await;
    let installed = Cache::new(&hub.settings.cache).installed(&release.spec);
    let installed =
        installed.ok_or_else(|| refuse(format!("the hub does not have {}", release.subject())))?;
    let (turn, path) = (TURNS.acquire().await?, snapshot.to_owned());
    let folder = hub
        .settings
        .folder
        .join(REHEARSALS)
        .join(Uid::random().to_string());
    // It goes on to its end, and so stops its etcd, even if the caller hangs up.
    let rehearse = move || {
        let _turn = turn;
        tokio::runtime::Handle::current().block_on(windlass_agent::control_plane::rehearse(
            &folder, installed, &path,
        ))
    };
    tokio::task::spawn_blocking(rehearse)
        .await?
        .map_err(refuse)?;
    let (sha256, size) = measure(snapshot)?;
    tokio::task::block_in_place(|| hub.uploads.put(sha256, std::fs::File::open(snapshot)?))?;
    Ok((sha256, size))
}

pub(super) async fn order(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    place: Place,
    Query(RestoreQuery { uid, abandon }): Query<RestoreQuery>,
    body: Body,
) -> Answer<()> {
    let subject = authorise(&hub, &caller, "create", Kind::Cluster, place, "restore").await?;
    let _uploading = hub.uploading.read().await;
    let (upload, ..) = receive_file(&hub, body).await?;
    let opened = tokio::task::block_in_place(|| {
        windlass_backup::open::<Contents>(upload.as_file(), None, &hub.settings.folder)
    });
    let Opened {
        contents: Contents::Cluster(backup),
        folder,
    } = opened.map_err(refuse)?
    else {
        return Err(refuse("it is a backup of a hub"));
    };
    let snapshot = folder.path().join(SNAPSHOT);
    let target = Some(cluster(&hub, &subject).await?).filter(|cluster| cluster.id() == uid);
    let target =
        target.ok_or_else(|| refuse(format!("{subject} has been made again meanwhile")))?;
    let release = hub
        .state
        .read(|state| release_for(&state.world, &target, &backup))
        .map_err(refuse)?;
    let (keys, source) = (
        keys_for(&hub, &target, &backup).await?,
        Some(measure(&snapshot)?.0),
    );

    // A second call for the same snapshot can only add `abandon`.
    let staged = match target.restore() {
        Some(under_way) if under_way.source == source => None,
        Some(_) if !target.is_founded() => {
            return Err(refuse(format!(
                "{subject} is starting from another backup; delete it first"
            )));
        }
        _ => Some(stage(&hub, &release, &snapshot).await?),
    };
    if !hub.state.read(|state| state.world.keys.contains_key(&uid)) {
        authority::store(&hub.client, &target.reference(), &keys).await?;
    }
    let term = |status: &ClusterStatus| status.spoke.map_or(0, |seat| seat.term);
    let give_order = |status: &mut ClusterStatus| {
        let fresh = staged.map(|(sha256, size)| Restore {
            sha256,
            size,
            source,
            since: Timestamp::now(),
            first_ordinal: status.machines_named + if status.founded { HEADROOM } else { 0 },
            term: term(status).max(backup.cluster.status.as_ref().map_or(0, term)) + HEADROOM,
            abandon,
            // An earlier restore that has begun to destroy has saved what there was.
            saving: status.founded && status.restore.is_none_or(|earlier| earlier.saving),
            copy: keys.cluster != backup.keys.cluster,
        });
        status.restore = fresh.or(status.restore.map(|under_way| Restore {
            abandon,
            ..under_way
        }));
        status.health.conditions.clear();
    };
    // The rehearsal has taken a while.
    Some(cluster(&hub, &subject).await?)
        .filter(|it| it.id() == uid)
        .context("the cluster is gone")?;
    let ordered = edit_status(&hub, &subject, give_order)
        .await?
        .restore()
        .map(|restore| restore.since);
    // Until the hub sees the order, its housekeeping would take the snapshot for needless.
    let is_seen = |cluster: &Cluster| cluster.restore().map(|restore| restore.since) == ordered;
    hub.state
        .until(Duration::from_secs(60), |state| {
            state
                .world
                .objects
                .clusters
                .get(&subject.key)
                .is_none_or(is_seen)
        })
        .await;
    Ok(())
}
