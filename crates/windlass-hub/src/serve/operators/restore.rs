//! `restore`: takes a backup that has been decrypted, checks it against the cluster, tries it, and creates a Restore.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;
use windlass_api::hubs::SharedFile;
use windlass_api::objects::{Cluster, Release, Restore, RestoreSpec, Snapshot};
use windlass_api::operator::RestoreQuery;
use windlass_api::protocol::{ClusterKeys, Keyring};
use windlass_api::{AWAITS_RESTORE, Digest, Key, Kind, Meta, Name, Uid};
use windlass_backup::{Contents, OfCluster, SNAPSHOT};
use windlass_client::store::MANAGER;
use windlass_pki::keys::{lineage, new_cluster_keys};
use windlass_plan::{Fetch, World};

use super::access::{ObjectPath, authorise};
use super::clusters;
use crate::credentials::authority;
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, Refusal, bad_request, in_words};
use crate::serve::transfer::{self, measure};

/// Each rehearsal runs an etcd with the whole snapshot.
static TURNS: Semaphore = Semaphore::const_new(2);

fn refuse(why: impl Into<anyhow::Error>) -> Refusal {
    bad_request(format!("{}\nNothing was changed.", in_words(why)))
}

/// Answers with the name of the Restore.
pub(super) async fn order(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    path: ObjectPath,
    Query(RestoreQuery { uid, abandon }): Query<RestoreQuery>,
    body: Body,
) -> Answer<Json<Name>> {
    let subject = authorise(&hub, &caller, "create", Kind::Cluster, path, "restore").await?;
    let _uploading = hub.uploading.read().await;
    let upload = transfer::receive(&hub, body).await?;
    let open = || windlass_backup::open::<Contents>(upload.as_file(), None, &hub.settings.folder);
    let opened = block_in_place(open).map_err(refuse)?;
    let Contents::Cluster(backup) = opened.contents else {
        return Err(refuse(anyhow!("it is a backup of a hub")));
    };
    let cluster = clusters::read(&hub, &subject).await?;
    if cluster.id() != uid {
        return Err(refuse(anyhow!("{subject} has been made again meanwhile")));
    }
    let release = hub.world(|world| release_for(world, &cluster, &backup));
    let release = release.map_err(refuse)?;
    let keys = keys_for(&hub, &cluster, &backup).await?;
    let file = opened.folder.path().join(SNAPSHOT);
    let (source, _) = measure(&File::open(&file)?)?;

    let (snapshot, since) = match cluster.restore() {
        // A second call for the same snapshot can only change `abandon`.
        Some(under_way) if under_way.source == Some(source) => {
            (under_way.snapshot(), under_way.since)
        }
        Some(_) if !cluster.is_initialized() => {
            let why = anyhow!("{subject} is starting from another backup; delete it first");
            return Err(refuse(why));
        }
        _ => {
            let rekeying = (backup.keys.clone(), keys.new.clone());
            let (sha256, size) = rehearse_and_keep(&hub, &release, &file, rekeying).await?;
            let snapshot = Snapshot {
                sha256,
                size,
                source: Some(source),
                copy: backup.keys.sets().any(|(_, then)| {
                    then.cluster != keys.new.cluster
                        || then.service_account != keys.new.service_account
                }),
            };
            // The rehearsal has taken a while.
            let cluster = clusters::read(&hub, &subject).await?;
            if cluster.id() != uid {
                return Err(anyhow!("the cluster is gone").into());
            }
            if hub.world(|world| world.has_keys(&cluster))
                && keys_for(&hub, &cluster, &backup).await?.new != keys.new
            {
                return Err(refuse(anyhow!(
                    "the keys of {subject} have changed meanwhile; run this again"
                )));
            }
            (snapshot, hub.world(|world| next_since(world, &cluster))?)
        }
    };
    authority::store(&hub, &cluster.reference(), keys.sets()).await?;
    let spoke = backup.cluster.status.and_then(|status| status.spoke);
    let spec = RestoreSpec {
        cluster: cluster.reference(),
        snapshot,
        since,
        abandon,
        term: spoke.map_or(0, |spoke| spoke.term),
    };
    let restore = Restore::of(&cluster, spec);
    apply(&hub, &restore).await?;
    Ok(Json(restore.name()))
}

/// The Release on which this cluster would start from this backup, or why it cannot, whatever its keys.
fn release_for(world: &World, cluster: &Cluster, backup: &OfCluster) -> Result<Release> {
    let bound = cluster.release().map(|bound| &bound.name);
    let name = bound.unwrap_or(&cluster.spec.release);
    let release = match bound {
        Some(name) => world.objects.releases.get(&Key::global(name)),
        None => windlass_plan::meant_by(&world.objects, name).ok(),
    };
    let Some(release) = release else {
        bail!("release/{name} does not exist");
    };
    if !release.spec.can_restore() {
        bail!("release/{name} has no etcdutl; restore into a cluster whose Release has it");
    }
    if cluster.unfinished_adoption().is_some() {
        bail!(
            "{} is being adopted; first run `windlass adopt` with --finish or --undo",
            cluster.subject()
        );
    }
    if cluster.is_frozen() {
        bail!("{} is frozen; see `windlass why`", cluster.subject());
    }
    let then = backup.versions.kubernetes;
    let now = release.spec.milestone().kubernetes;
    if !backup.versions.can_go_to(release.spec.milestone()) || now.minors_ahead_of(then) > 1 {
        bail!(
            "a backup of {then} does not go into a cluster of {now}; restore it under a new name"
        );
    }
    Ok(release.clone())
}

/// The keys that the cluster has, or is to have. A new cluster takes none from the backup, so that no credential of either
/// cluster works on the other. A cluster that has lost its keys takes no older ones than it had.
async fn keys_for(hub: &Hub, cluster: &Cluster, backup: &OfCluster) -> Answer<Keyring> {
    let is_new = !cluster.is_initialized() && cluster.has_flag(AWAITS_RESTORE);
    let generation = cluster.keys().widest();
    let theirs = &backup.keys;
    let subject = cluster.subject();
    if backup.cluster.id() == cluster.id() && theirs.generation > cluster.keys().target() {
        return Err(refuse(anyhow!(
            "the backup has newer keys than the hub has for {subject}; restore a newer backup of the hub, or restore this one under a new name"
        )));
    }
    if hub.world(|world| world.has_keys(cluster)) {
        let own = authority::keyring(hub, cluster.id(), generation).await?;
        if (cluster.is_initialized() || is_new) && lineage(&own.new) == lineage(&theirs.new) {
            return Ok(own);
        }
    } else if is_new {
        let mut fresh = new_cluster_keys()?;
        fresh.lineage = Some(lineage(&theirs.new));
        fresh.encryption_config = theirs.new.encryption_config.clone();
        return Ok(fresh.into());
    } else if backup.cluster.id() == cluster.id() {
        let needed = Vec::from_iter(cluster.keys().sets());
        if theirs.generation.set != generation.set
            || needed
                .iter()
                .any(|set| theirs.sets().all(|(has, _)| has != *set))
        {
            return Err(refuse(anyhow!(
                "{subject} has lost its keys, and the backup is from before their last rotation; choose a newer one, or restore it under a new name"
            )));
        }
        let old = theirs
            .old
            .clone()
            .filter(|_| generation.old_set().is_some());
        return Ok(Keyring {
            generation,
            old,
            new: theirs.new.clone(),
        });
    }
    Err(refuse(anyhow!(
        "the backup is of another cluster than this {subject}; restore it under a new name"
    )))
}

/// Tries the snapshot, moves its Secrets `from` its own keys `to` the cluster's, and keeps it for the new replica.
/// It returns the digest and the size of what it keeps.
async fn rehearse_and_keep(
    hub: &Hub,
    release: &Release,
    snapshot: &Path,
    (from, to): (Keyring, ClusterKeys),
) -> Answer<(Digest, u64)> {
    let has_fetch_ended = |world: &World| {
        matches!(
            world.fetches.get(&release.id()),
            Some(Fetch::Done | Fetch::Distrusted(_))
        ) || world.failures.contains_key(&release.uid())
    };
    hub.until(Duration::from_secs(1800), has_fetch_ended).await;
    let is_usable = hub.world(|world| world.fetches.get(&release.id()) == Some(&Fetch::Done));
    let Some(installed) = hub.cache.installed(&release.spec).filter(|_| is_usable) else {
        let why = anyhow!(
            "the hub cannot use {0}; see `windlass why {0}`",
            release.subject()
        );
        return Err(refuse(why));
    };
    let turn = TURNS.acquire().await?;
    let folder = hub.folder.rehearsals().join(Uid::random().to_string());
    let path = snapshot.to_owned();
    // It goes on to its end, and so stops its etcd, even if the caller hangs up.
    let rehearsal = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let rekeying = to.encryption_config.is_none().then_some((&from, &to));
        Handle::current().block_on(windlass_control_plane::rehearse(
            &folder, installed, &path, rekeying,
        ))
    });
    rehearsal.await?.map_err(refuse)?;
    let (sha256, size) = measure(&File::open(snapshot)?)?;
    let rewritten = File::open(snapshot)?;
    block_in_place(|| hub.uploads.put(sha256, rewritten))?;
    hub.spread(SharedFile::Upload(sha256)).await;
    hub.state
        .change(|state| state.world.snapshots.insert(sha256));
    Ok((sha256, size))
}

/// Now, in whole seconds, unless that is not after every earlier restore of the cluster, begun or not.
fn next_since(world: &World, cluster: &Cluster) -> Result<Timestamp> {
    let restores = world.objects.restores.values();
    let pending = restores.filter(|restore| restore.is_pending(cluster));
    let mut second = Timestamp::now().as_second();
    for earlier in pending
        .map(|restore| restore.spec.since)
        .chain(cluster.last_restore())
    {
        second = second.max(earlier.as_second() + 1);
    }
    Ok(Timestamp::from_second(second)?)
}

/// Stores the Restore, and waits until the Cluster's status shows it. A paused hub writes no status, so it waits only
/// until it sees the Restore, without which housekeeping would take the snapshot for needless.
async fn apply(hub: &Hub, restore: &Restore) -> Result<()> {
    let api = hub.api::<Restore>(restore.key().namespace_or_default());
    let params = PatchParams::apply(MANAGER).force();
    let name = restore.name();
    api.patch(name.as_str(), &params, &Patch::Apply(restore))
        .await?;
    let spec = &restore.spec;
    let is_paused = hub.is_paused();
    let is_seen = |world: &World| {
        if is_paused {
            return world.objects.restores.contains_key(&restore.key());
        }
        let Some(cluster) = world.objects.clusters.with_uid(spec.cluster.uid) else {
            return true;
        };
        match cluster.restore() {
            Some(under_way) if under_way.since == spec.since => under_way.abandon == spec.abandon,
            _ => !restore.is_pending(cluster),
        }
    };
    hub.until(Duration::from_secs(60), is_seen).await;
    Ok(())
}
