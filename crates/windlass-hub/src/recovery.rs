//! A hub that has been restored: it only listens, until its operator has seen the differences and resumed it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use kube::Api;
use kube::api::Patch;
use serde_json::json;
use windlass_api::objects::AddressClaim;
use windlass_api::operator::Differences;
use windlass_api::protocol::{SyncRequest, SyncResponse};
use windlass_api::{Digest, FINALIZER, FROZEN, Meta};
use windlass_plan::recall::{Comparison, compare, compare_with};
use windlass_plan::{Contact, World};
use windlass_system::files;

use crate::state::State;
use crate::{Hub, setup, store};

const PAUSED: &str = "paused.json";
/// Until it is resumed the hub listens to any key, since hosts may have joined after the backup.
const MOST_STRANGERS: usize = 10_000;

/// Has the hub of this folder start paused, as one that is from a backup that was `taken` then.
pub fn pause(folder: &Path, taken: Timestamp) -> Result<()> {
    files::create_dir(folder, 0o700)?;
    files::save(&folder.join(PAUSED), &taken)
}

/// When the backup was taken that a paused hub is from.
pub(crate) fn backed_up(folder: &Path) -> Result<Option<Timestamp>> {
    files::load(&folder.join(PAUSED))
}

/// Whether the hub of this folder has been restored, and not yet resumed.
pub fn is_paused(folder: &Path) -> bool {
    folder.join(PAUSED).exists()
}

/// Takes an agent's call, and gives it no assignment.
pub(crate) async fn listen(
    hub: &Hub,
    key: Digest,
    SyncRequest { report, holds, .. }: SyncRequest,
) -> SyncResponse {
    let mut recall = false;
    hub.state.change(
        |State {
             world, recalled, ..
         }| {
            let Some(recalled) = recalled else { return };
            let host = world
                .objects
                .hosts
                .values()
                .find(|host| host.spec.key == Some(key))
                .map(Meta::id);
            world
                .contacts
                .extend(host.map(|host| (host, Contact::Reporting(report.into()))));
            let has_room =
                host.is_some() || recalled.len() < world.objects.hosts.len() + MOST_STRANGERS;
            recalled.extend(holds.filter(|_| has_room).map(|holds| (key, holds)));
            recall = !recalled.contains_key(&key);
        },
    );

    hub.state
        .until(Duration::from_secs(if recall { 1 } else { 5 }), |state| {
            state.recalled.is_none()
        })
        .await;
    SyncResponse {
        recall,
        ..SyncResponse::default()
    }
}

fn comparison(hub: &Hub) -> Result<Comparison> {
    let compared = hub.state.read(|state| {
        Some(compare(
            &state.world,
            Timestamp::now(),
            state.recalled.as_ref()?,
        ))
    });
    compared.ok_or_else(|| anyhow::anyhow!("the hub is not paused"))
}

pub(crate) fn differences(hub: &Hub) -> Result<Differences> {
    let records = hub.records.oldest_first();
    let compared = hub.state.read(|state| {
        Some(compare_with(
            &state.world,
            Timestamp::now(),
            state.recalled.as_ref()?,
            &records,
        ))
    });
    compared.ok_or_else(|| anyhow::anyhow!("the hub is not paused"))
}

/// Stores what the differences call for, and only then lets the hub act. It can be repeated after a crash.
pub(crate) async fn resume(hub: &Arc<Hub>) -> Result<Differences> {
    let differences = differences(hub)?;
    crate::records::take_back(hub).await?;
    let Comparison { frozen, claims, .. } = comparison(hub)?;
    for subject in &frozen {
        let note = Patch::Merge(json!({"metadata": {"annotations": {FROZEN: "true"}}}));
        store::api_of(&hub.client, subject)
            .patch(subject.key.name.as_str(), &Default::default(), &note)
            .await?;
    }
    let mut stored = BTreeMap::new();
    for claim in claims {
        stored.insert(
            claim.key(),
            replace(Api::all(hub.client.clone()), claim).await?,
        );
    }
    let shows_all = |World { objects, .. }: &World| {
        let is_frozen = |it: &kube::core::ObjectMeta| windlass_api::has_flag(it, FROZEN);
        frozen
            .iter()
            .all(|subject| objects.metadata(subject).is_none_or(is_frozen))
            && stored.iter().all(|(key, it)| {
                objects
                    .claims
                    .get(key)
                    .is_some_and(|seen| seen.id() == it.id() && seen.status == it.status)
            })
    };
    let is_seen = hub
        .state
        .until(Duration::from_secs(20), |state| shows_all(&state.world))
        .await;
    ensure!(
        is_seen,
        "the store does not show what was written; run this again"
    );
    crate::backups::forget_lost(hub).await?;
    setup::publish_sign(&hub.client, &hub.settings, &hub.authority, false).await?;
    files::remove(&hub.settings.folder.join(PAUSED))?;
    hub.state.change(|state| {
        (state.recalled, state.has_settled) = (None, false);
        state.publish(windlass_plan::plan(&state.world, Timestamp::now()).assignments);
    });
    Ok(differences)
}

async fn replace(claims: Api<AddressClaim>, mut claim: AddressClaim) -> Result<AddressClaim> {
    let name = claim.name().to_string();
    if let Some(stale) = claims.get_opt(&name).await? {
        claims
            .patch(
                &name,
                &Default::default(),
                &Patch::Merge(json!({"metadata": {"finalizers": null}})),
            )
            .await?;
        if !stale.is_deleting() {
            claims.delete(&name, &Default::default()).await?;
        }
    }
    claim.metadata.finalizers = Some(vec![FINALIZER.into()]);
    let made = claims.create(&Default::default(), &claim).await?;
    if claim.status.is_none() {
        return Ok(made);
    }
    Ok(claims
        .replace_status(
            &name,
            &Default::default(),
            &AddressClaim {
                status: claim.status,
                ..made
            },
        )
        .await?)
}
