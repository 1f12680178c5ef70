//! The spoke's part in a rotation of keys: writing Secrets again, looking for users of the old keys, and clearing up.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::Patch;
use serde_json::json;
use windlass_api::objects::BuiltInAddon;
use windlass_api::protocol::{
    Leftovers, MachineAssignment, RotationOrder, RotationTask, list_users,
};
use windlass_checks::has_finished;
use windlass_client::kubernetes::{api_error, has_status};
use windlass_linux::Backoff;

use super::addons::{KEY_SET, is_dns};
use super::context::Spoke;
use super::old_keys;
use crate::error::describe;

const WRITES_AT_ONCE: usize = 8;

pub(super) async fn run(spoke: &Spoke) {
    let order_in = |assignment: &MachineAssignment| assignment.replica_duty()?.rotation;
    let mut assignments = spoke.machine.assignment.clone();
    loop {
        let order = order_in(&assignments.borrow_and_update());
        spoke.report(|report| report.rotation = None);
        let is_assigned = async {
            assignments
                .wait_for(|next| order_in(next) != order)
                .await
                .is_ok()
        };
        tokio::select! {
            never = carry_out(spoke, order) => match never {},
            is_assigned = is_assigned => if !is_assigned { return },
        }
    }
}

/// A survey is repeated, and anything else is until it succeeds.
async fn carry_out(spoke: &Spoke, order: Option<RotationOrder>) -> Infallible {
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
    while let Some(order) = order {
        let outcome = attempt(spoke, order).await.map_err(describe);
        let is_done = outcome.is_ok() && !matches!(order.task, RotationTask::Survey(_));
        spoke.report(|report| report.rotation = Some((order, outcome)));
        if is_done {
            break;
        }
        tokio::time::sleep(backoff.pause()).await;
    }
    std::future::pending().await
}

async fn attempt(spoke: &Spoke, order: RotationOrder) -> Result<Leftovers> {
    let keys = &spoke.plane.keys;
    ensure!(
        keys.generation.set == order.set,
        "its replica has other keys"
    );
    spoke.until_in_term().await;
    match order.task {
        RotationTask::Rewrite => rewrite(spoke).await?,
        RotationTask::Survey(cutoff) => {
            return Ok(survey(spoke, cutoff).await.map_err(api_error)?);
        }
        RotationTask::Clear => {
            (old_keys::forget(&spoke.client, &keys.new).await).map_err(api_error)?
        }
    }
    Ok(Leftovers::default())
}

/// An API server stores a Secret again when it is patched, even with no change, if an older key has encrypted it.
/// Only etcd's own word shows that this has happened.
async fn rewrite(spoke: &Spoke) -> Result<()> {
    let keys = &spoke.plane.keys.new;
    let session = spoke.etcd.session(spoke.machine.certificate_life())?;
    let write = async |place: String| {
        let (secrets, name) = old_keys::secret_at(&spoke.client, &place);
        let nothing = Patch::Merge(json!({}));
        match secrets.patch(name, &Default::default(), &nothing).await {
            Err(error) if !has_status(&error, 404) => {
                Err(api_error(error)).with_context(|| format!("cannot write the Secret {place}"))
            }
            _ => Ok(()),
        }
    };
    let writes = stream::iter(session.secrets_not_under(keys).await?).map(write);
    (writes.buffer_unordered(WRITES_AT_ONCE).try_collect::<()>()).await?;
    let left = session.secrets_not_under(keys).await?;
    match list_users("these Secrets are still under the old key", &left) {
        Some(sentence) => anyhow::bail!(sentence),
        None => Ok(()),
    }
}

async fn survey(spoke: &Spoke, cutoff: Timestamp) -> kube::Result<Leftovers> {
    let keys = &spoke.plane.keys;
    let (old, new) = (keys.oldest(), &keys.new);
    let is_cut_off = old.cluster != new.cluster && new.bridges.is_empty();
    let has_new_tokens = old.service_account != new.service_account;
    let mut left = Leftovers::default();
    if !is_cut_off && !has_new_tokens {
        return Ok(left);
    }
    let has_own_dns = spoke.wants(BuiltInAddon::Dns);
    let is_user = |pod: &Pod| {
        let is_dns = has_own_dns && is_dns(pod);
        let is_going = pod.metadata.deletion_timestamp.is_some() || has_finished(pod);
        let is_renewed = pod.annotations().get(KEY_SET) == Some(&keys.generation.set.0.to_string());
        left.has_old_dns |= is_dns && is_cut_off && !is_going && !is_renewed;
        !is_dns && !is_going && has_token(pod) && runs_since_before(pod, cutoff)
    };
    let pods = old_keys::find(&spoke.client, Default::default(), is_user).await?;
    let fate = if is_cut_off {
        "pods that lose the API until they are restarted, if they use it"
    } else {
        "pods that need a restart if they read their token only once, which Kubernetes' client libraries do not"
    };
    left.users.extend(list_users(fate, &pods));
    if has_new_tokens {
        let secrets = old_keys::old_tokens(&spoke.client, new).await?;
        let fate = "Secrets that get a new token, so that copies of the old one stop working";
        left.users.extend(list_users(fate, &secrets));
    }
    Ok(left)
}

fn has_token(pod: &Pod) -> bool {
    let volumes = pod.spec.iter().flat_map(|spec| &spec.volumes).flatten();
    let projected = volumes.filter_map(|volume| volume.projected.as_ref()?.sources.as_ref());
    (projected.flatten()).any(|source| source.service_account_token.is_some())
}

fn runs_since_before(pod: &Pod, cutoff: Timestamp) -> bool {
    let containers = pod
        .status
        .iter()
        .flat_map(|status| [&status.container_statuses, &status.init_container_statuses]);
    let mut starts = (containers.flatten().flatten()).filter_map(|container| {
        container
            .state
            .as_ref()?
            .running
            .as_ref()?
            .started_at
            .as_ref()
    });
    starts.any(|start| start.0 < cutoff)
}
