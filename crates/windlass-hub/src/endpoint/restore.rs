//! `restore`: takes a backup that its user has decrypted, checks it against the cluster, and stores the order.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    body::Body,
    extract::{Query, State},
    http::StatusCode,
};
use jiff::Timestamp;
use windlass_agent::client::has_status;
use windlass_api::{
    AWAITS_RESTORE, Kind, Meta,
    objects::{Cluster, Restore},
    operator::RestoreQuery,
    protocol::LASTING,
};
use windlass_backup::{Contents, OfCluster, Opened, SNAPSHOT};
use windlass_plan::World;
use windlass_system::{files, keys::Hasher};

use super::{
    Answer, Caller, Refusal,
    images::receive_file,
    operators::{Place, authorise, cluster, clusters, host_of},
};
use crate::{Hub, authority};

fn refuse(why: impl std::fmt::Display) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, format!("{why}\nNothing was changed."))
}

fn has_only_old_hosts(world: &World, cluster: &Cluster) -> bool {
    let Some(selector) = &cluster.spec.control_plane.hosts.selector else { return false };
    let hosts =
        world.objects.hosts.values().filter(|host| !host.spec.provider.is_for_one_machine() && selector.matches(*host));
    hosts
        .filter_map(|host| host.inventory())
        .map(|inventory| inventory.protocol)
        .max()
        .is_some_and(|best| best < LASTING)
}

/// Why this cluster cannot start from this backup, whatever its keys.
fn obstacle(world: &World, cluster: &Cluster, backup: &OfCluster) -> Option<String> {
    let name = cluster.release().map_or(&cluster.spec.release, |bound| &bound.name);
    let Some(release) = world.objects.releases.get(&windlass_api::Key::global(name)) else {
        return Some(format!("release/{name} does not exist"));
    };
    let (then, now) = (backup.versions, release.spec.milestone());
    let machines =
        world.objects.machines.values().filter(|it| it.spec.cluster.uid == cluster.id() && it.spec.pool.is_some());
    let hosts: Vec<_> = machines.filter_map(|worker| host_of(world, worker.id())).collect();
    let mut hosts = world.objects.hosts.values().filter(|host| hosts.contains(&host.id()));
    if let Some(old) = hosts.find(|host| host.inventory().is_some_and(|inventory| inventory.protocol < LASTING)) {
        Some(format!(
            "the agent of {} is too old to rejoin a restored cluster; put this `windlass` on the host and restart its agent, or for a sandbox run `windlass sandbox stop` and `start`",
            old.subject()
        ))
    } else if !release.spec.can_restore() {
        Some(format!("release/{name} has no etcdutl; restore into a cluster whose Release has it"))
    } else if has_only_old_hosts(world, cluster) {
        Some("the agent of every host that could run the new replica is too old; put this `windlass` on one".into())
    } else if cluster.is_frozen() {
        Some(format!("{} is frozen; see `windlass why`", cluster.subject()))
    } else {
        (!then.can_go_to(now) || now.kubernetes.minors_ahead_of(then.kubernetes) > 1).then(|| {
            format!(
                "a backup of {} does not go into a cluster of {}; restore it under a new name",
                then.kubernetes, now.kubernetes
            )
        })
    }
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
    let opened =
        tokio::task::block_in_place(|| windlass_backup::open::<Contents>(upload.as_file(), None, &hub.settings.folder));
    let Opened { contents: Contents::Cluster(backup), folder } = opened.map_err(refuse)? else {
        return Err(refuse("it is a backup of a hub"));
    };
    let target = Some(cluster(&hub, &subject).await?).filter(|cluster| cluster.id() == uid);
    let target = target.ok_or_else(|| refuse(format!("{subject} has been made again meanwhile")))?;
    hub.state.read(|state| obstacle(&state.world, &target, &backup)).map_or(Ok(()), |why| Err(refuse(why)))?;

    let has_keys = hub.state.read(|state| state.world.keys.contains_key(&uid));
    let is_new = !target.is_founded() && target.annotation(AWAITS_RESTORE).is_some();
    let is_its_own = match has_keys {
        true => (target.is_founded() || is_new) && authority::of_cluster(&hub, uid).await? == backup.keys,
        false => is_new || backup.cluster.id() == uid,
    };
    if !is_its_own {
        return Err(refuse(format!(
            "the backup is of another cluster than this {subject}; restore it under a new name"
        )));
    } else if !has_keys {
        authority::store(&hub.client, &target.reference(), &backup.keys).await?;
    }

    let (snapshot, mut hasher) = (folder.path().join(SNAPSHOT), Hasher::default());
    let size = tokio::task::block_in_place(|| std::io::copy(&mut std::fs::File::open(&snapshot)?, &mut hasher))?;
    let (sha256, draft) = (hasher.finish(), hub.uploads.draft()?);
    std::fs::rename(&snapshot, draft.path())?;
    std::fs::File::open(draft.path())?.sync_all()?;
    std::fs::set_permissions(draft.path(), std::os::unix::fs::PermissionsExt::from_mode(files::PRIVATE))?;
    files::commit(draft, &hub.uploads.path(sha256), files::PRIVATE)?;

    let term = |cluster: &Cluster| cluster.status.as_ref().and_then(|status| status.spoke).map_or(0, |seat| seat.term);
    let restore = loop {
        let mut stored =
            Some(cluster(&hub, &subject).await?).filter(|it| it.id() == uid).context("the cluster is gone")?;
        // The spoke may have moved while the snapshot was on its way.
        let term = term(&stored).max(term(&backup.cluster)) + 100;
        let status = stored.status.get_or_insert_default();
        // A replica may have been made that the status does not count yet.
        let first_ordinal = status.machines_named + u32::from(status.founded) * 100;
        let restore = Restore { sha256, size, since: Timestamp::now(), first_ordinal, term, abandon };
        // A second call for the same snapshot can only add `abandon`.
        let under_way = status.restore.filter(|under_way| under_way.sha256 == sha256);
        if !status.founded && status.restore.is_some() && under_way.is_none() {
            return Err(refuse(format!("{subject} is starting from another backup; delete it first")));
        }
        let restore = *status.restore.insert(under_way.map_or(restore, |under_way| Restore { abandon, ..under_way }));
        status.health.conditions.clear();
        match clusters(&hub, &subject).replace_status(subject.key.name.as_str(), &Default::default(), &stored).await {
            Err(error) if has_status(&error, 409) => {}
            written => break written.map(|_| restore)?,
        }
    };
    // Until the hub sees the order, its housekeeping would take the snapshot for needless.
    let is_seen =
        |world: &World| world.objects.clusters.get(&subject.key).is_none_or(|it| it.restore() == Some(&restore));
    hub.state.until(Duration::from_secs(60), |state| is_seen(&state.world)).await;
    Ok(())
}
