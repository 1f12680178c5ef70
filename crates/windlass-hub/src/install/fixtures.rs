//! The objects that the hub needs in its store. Each comes back when it is deleted or overwritten.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use kube::Client;
use serde_json::json;
use windlass_api::Kind;
use windlass_api::objects::Object;
use windlass_client::store::{self, unless_present};
use windlass_release::{Cache, catalogue, mended};

use super::address::publish_address;
use super::fixture::Fixture;
use super::{migration, protection};
use crate::hub::Hub;
use crate::settings::Settings;

/// Asking is cheaper than a watch of each kind, and needs no right to list.
const LOOK_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Fixtures(Vec<Fixture>);

impl Fixtures {
    /// Returns once the store has each.
    pub async fn install(client: &Client, settings: &Settings) -> Result<Self> {
        let moved = migration::move_images_out_of_clusters(client).await;
        moved.context("cannot turn the clusters' loaded images into Image objects")?;
        let mut objects = protection::policies()?;
        // In a store that is not its own, the hub may not make roles.
        if settings.store.is_some() {
            objects.extend(serde_saphyr::from_multiple(include_str!(
                "../../../../chart/templates/teams.yaml"
            ))?);
            objects.push(serde_saphyr::from_str(include_str!("admins.yaml"))?);
        }
        let mut others: Vec<_> = objects.iter().map(Fixture::new).collect::<Result<_>>()?;
        let (mut all, _) = tokio::try_join!(
            try_join_all(Kind::ALL.map(|kind| Fixture::define(client, kind))),
            try_join_all(others.iter_mut().map(|fixture| fixture.apply(client))),
        )?;
        all.extend(others);
        try_join_all(built_in(settings).map(|object| seed(client, object))).await?;
        Ok(Self(all))
    }

    pub async fn reconcile(mut self, hub: &Hub) -> Infallible {
        let warn = |outcome: Result<()>| {
            if let Err(error) = outcome {
                tracing::warn!("{error:#}");
            }
        };
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            for fixture in &mut self.0 {
                warn(fixture.apply(&hub.client).await);
            }
            warn(publish_address(hub, false).await);
            for object in built_in(&hub.settings) {
                if hub.world(|world| world.objects.metadata(&object.subject()).is_none()) {
                    warn(seed(&hub.client, object).await);
                }
            }
        }
    }
}

fn built_in(settings: &Settings) -> impl Iterator<Item = Object> {
    let mended = mended::all(&Cache::new(&settings.cache));
    let releases = catalogue::built_in()
        .iter()
        .cloned()
        .chain(mended)
        .map(Object::from);
    let networks = settings.bridge.iter().flat_map(|bridge| bridge.networks());
    releases.chain(networks.map(Object::from))
}

/// Creates a built-in object. One that is there may have been edited, and is left alone.
async fn seed(client: &Client, object: Object) -> Result<()> {
    let subject = object.subject();
    let api = store::api_of(client, &subject);
    if api.get_opt(subject.key.name.as_str()).await?.is_none() {
        let object = serde_json::from_value(json!(object))?;
        let created = api.create(&Default::default(), &object).await;
        unless_present(created).with_context(|| format!("cannot create {subject}"))?;
    }
    Ok(())
}
