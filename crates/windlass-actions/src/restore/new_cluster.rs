//! The Cluster that a restore creates when none has the name.

use anyhow::{Context, Result, anyhow, bail};
use kube::api::Patch;
use serde_json::json;
use windlass_api::objects::{Cluster, Restore, answers_to};
use windlass_api::{AWAITS_RESTORE, ClusterId, Endpoint, Key, Kind, Meta, Name, Subject};
use windlass_client::kubernetes::api_error;
use windlass_plan::Objects;

use super::source::refusal;
use crate::connection::Connection;

/// A Cluster like the one in the backup, which waits for its data. Under another name, it has none of the original's
/// ways in.
pub(super) fn like(
    original: &Cluster,
    subject: &Subject,
    network: Option<Name>,
    endpoint: Option<Endpoint>,
) -> Result<Cluster> {
    let mut cluster = Cluster::new(subject.key.name.as_str(), original.spec.clone());
    // Another hub may have mended a built-in release with another etcd.
    if let Some(bound) = original
        .release()
        .filter(|bound| !answers_to(&bound.name, &original.spec.release))
    {
        cluster.spec.release = bound.name.clone();
    }
    cluster.metadata.annotations = Some([(AWAITS_RESTORE.into(), "true".into())].into());
    cluster.spec.adoption = None;
    cluster.spec.template = None;
    cluster.spec.spare_of = None;
    // A request for sleep was for the original.
    cluster.spec.sleep.take_if(|it| it.after_seconds.is_none());
    if let Some(sleep) = &mut cluster.spec.sleep {
        sleep.requested = None;
    }
    let plane = &mut cluster.spec.control_plane;
    let is_moved = network.is_some() || endpoint.is_some();
    if is_moved || original.key() != subject.key {
        if is_moved {
            plane.network = network;
        } else if plane.endpoint.is_some() {
            bail!("a copy cannot share the original's endpoint; give --endpoint or --network");
        }
        plane.endpoint = endpoint;
        plane.address = None;
        plane.port = None;
        plane.certificate_names.clear();
    }
    if let Some(flaw) = cluster.flaws().first() {
        bail!("{}: {}; {}", flaw.field, flaw.problem, flaw.fix);
    }
    Ok(cluster)
}

/// Fails if the Cluster names a Release or a Network that does not exist.
pub(super) async fn check(
    connection: &Connection,
    objects: &Objects,
    cluster: &Cluster,
    backup: &str,
) -> Result<()> {
    let release = Subject::new(Kind::Release, None, &cluster.spec.release);
    if windlass_plan::meant_by(objects, &cluster.spec.release).is_err() {
        let stored = connection.get(&release).await;
        stored.context("it cannot be restored yet")?;
    }
    // A team sees no Networks, and hears from `why` instead.
    let networks = &objects.networks;
    if let Some(name) = &cluster.spec.control_plane.network
        && !networks.is_empty()
        && !networks.contains_key(&Key::global(name))
    {
        let why = anyhow!("network/{name} does not exist; create it, or give --network");
        return Err(refusal(backup, why));
    }
    Ok(())
}

/// Deletes a Cluster whose restore has failed, unless the hub has taken the order and only its answer was lost.
pub(super) async fn withdraw(connection: &Connection, name: &Name, id: ClusterId) -> Result<()> {
    let restores = connection.api::<Restore>().list(&Default::default()).await;
    let restores = restores.map_err(api_error)?;
    let is_its = |restore: &Restore| restore.spec.cluster.uid == id;
    if restores.iter().any(is_its) {
        return Ok(());
    }
    let clusters = connection.api::<Cluster>();
    let name = name.as_str();
    let unprotect = Patch::Merge(json!({"spec": {"deletionProtection": false}}));
    let patched = clusters.patch(name, &Default::default(), &unprotect).await;
    patched.map_err(api_error)?;
    let deleted = clusters.delete(name, &Default::default()).await;
    deleted.map_err(api_error)?;
    Ok(())
}
