//! `hub resume`: stores what the differences call for, and only then lets the hub act.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kube::Api;
use kube::api::Patch;
use serde_json::json;
use windlass_api::objects::{AddressClaim, Backup};
use windlass_api::operator::Differences;
use windlass_api::{FINALIZER, FROZEN, Location, Meta, has_flag};
use windlass_client::store;
use windlass_plan::World;
use windlass_plan::recovery::{Comparison, compare};

use super::paused::differences;
use super::take_back::take_back;
use crate::backups::place_of;
use crate::hub::Hub;
use crate::install::publish_address;

/// It can be repeated after a crash.
pub(crate) async fn resume(hub: &Hub) -> Result<Differences> {
    let differences = differences(hub)?;
    take_back(hub).await?;
    let Comparison { frozen, claims, .. } = hub.state.read(|state| {
        let paused = state.paused.as_ref().context("the hub is not paused")?;
        anyhow::Ok(compare(&state.world, Timestamp::now(), &paused.holdings))
    })?;
    let freeze = Patch::Merge(json!({"metadata": {"annotations": {FROZEN: "true"}}}));
    for subject in &frozen {
        let api = store::api_of(&hub.client, subject);
        let name = subject.key.name.as_str();
        api.patch(name, &Default::default(), &freeze).await?;
    }
    let mut created = Vec::new();
    for claim in claims {
        created.push(replace(hub, claim).await?.id());
    }
    let shows_all = |World { objects, .. }: &World| {
        let mut frozen = frozen.iter().filter_map(|place| objects.metadata(place));
        frozen.all(|metadata| has_flag(metadata, FROZEN))
            && created
                .iter()
                .all(|claim| objects.claims.with_uid(*claim).is_some())
    };
    ensure!(
        hub.until(Duration::from_secs(20), shows_all).await,
        "the store does not show what was written; run this again"
    );
    delete_lost_backups(hub).await?;
    publish_address(hub, false).await?;
    hub.folder.resume()?;
    hub.state.change(|state| {
        state.paused = None;
        state.has_settled = false;
        state.publish_all();
    });
    Ok(differences)
}

async fn replace(hub: &Hub, mut claim: AddressClaim) -> Result<AddressClaim> {
    let claims = Api::<AddressClaim>::all(hub.client.clone());
    let name = claim.name().to_string();
    if let Some(stale) = claims.get_opt(&name).await? {
        let let_go = Patch::Merge(json!({"metadata": {"finalizers": null}}));
        claims.patch(&name, &Default::default(), &let_go).await?;
        if !stale.is_deleting() {
            claims.delete(&name, &Default::default()).await?;
        }
    }
    claim.metadata.finalizers = Some(vec![FINALIZER.into()]);
    Ok(claims.create(&Default::default(), &claim).await?)
}

/// Deletes the Backups whose files were lost with the hub's own folder, so that new ones are made.
async fn delete_lost_backups(hub: &Hub) -> Result<()> {
    let all: Vec<_> = hub.world(|world| world.objects.backups.values().cloned().collect());
    for backup in all {
        let is_missing = matches!(place_of(hub, &backup), Location::Folder(path) if !path.exists());
        if backup.is_on_the_hub() && backup.file().is_some() && is_missing {
            let api = hub.api::<Backup>(backup.key().namespace_or_default());
            api.delete(backup.name().as_str(), &Default::default())
                .await?;
        }
    }
    Ok(())
}
