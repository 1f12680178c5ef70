//! The objects that the hub needs in its store. Each comes back when it is deleted or overwritten.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::runtime::conditions::is_crd_established;
use kube::runtime::wait::await_condition;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use windlass_agent::client::{has_status, plain};
use windlass_api::Kind;
use windlass_api::objects::{Object, definition};
use windlass_provider::sandbox::bridge::Bridge;
use windlass_release::catalogue;

use crate::setup::{
    MANAGER, unless_present, {self},
};
use crate::{Hub, Settings, protection, store};

/// Asking is cheaper than a watch of each kind, and needs no right to list.
const LOOK_EVERY: Duration = Duration::from_secs(10);

/// An object that is to stay as the hub writes it.
struct Fixture {
    object: DynamicObject,
    /// Its version when it was last known to be so.
    version: Option<String>,
}

impl Fixture {
    fn of(object: impl serde::Serialize) -> Result<Self> {
        Ok(Self {
            object: serde_json::from_value(json!(object))?,
            version: None,
        })
    }

    async fn keep(&mut self, client: &Client) -> Result<()> {
        let kind =
            GroupVersionKind::try_from(self.object.types.as_ref().context("it has no kind")?)?;
        let (name, resource) = (self.object.name_any(), ApiResource::from_gvk(&kind));
        let api = match self.object.namespace() {
            Some(namespace) => {
                Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource)
            }
            None => Api::all_with(client.clone(), &resource),
        };
        if self.version.is_some()
            && api
                .get_metadata_opt(&name)
                .await?
                .and_then(|it| it.resource_version())
                == self.version
        {
            return Ok(());
        }
        // Applying leaves what others have added, and an added field can turn a policy off.
        if kind.group == "admissionregistration.k8s.io" {
            let mut spec = self.object.data["spec"].clone();
            spec["$patch"] = "replace".into();
            let whole = Patch::Strategic(json!({"spec": spec}));
            if let Err(error) = api.patch_metadata(&name, &Default::default(), &whole).await
                && !has_status(&error, 404)
            {
                return Err(
                    plain(error).context(format!("the store refuses the {} {name}", kind.kind))
                );
            }
        }
        let applied = api
            .patch_metadata(
                &name,
                &PatchParams::apply(MANAGER).force(),
                &Patch::Apply(&self.object),
            )
            .await;
        let applied = applied
            .map_err(plain)
            .with_context(|| format!("the store refuses the {} {name}", kind.kind))?;
        self.version = applied.resource_version();
        Ok(())
    }
}

/// All of them.
pub(crate) struct Fixtures(Vec<Fixture>);

impl Fixtures {
    /// Returns once the store has each.
    pub async fn install(client: &Client, settings: &Settings) -> Result<Self> {
        let mut objects = protection::policies()?;
        // In a store that is not its own, the hub may not make roles.
        if settings.store.is_some() {
            objects.extend(serde_saphyr::from_multiple(include_str!("teams.yaml"))?);
            objects.push(serde_saphyr::from_str(include_str!("admins.yaml"))?);
        }
        let definitions = Kind::ALL.map(definition);
        let all = definitions
            .iter()
            .map(Fixture::of)
            .chain(objects.iter().map(Fixture::of));
        let mut fixtures = Self(all.collect::<Result<_>>()?);
        try_join_all(fixtures.0.iter_mut().map(|fixture| fixture.keep(client))).await?;
        try_join_all(
            definitions
                .iter()
                .map(|crd| until_established(client, crd.name_any())),
        )
        .await?;
        try_join_all(built_in(settings).map(|object| seed(client, object))).await?;
        Ok(fixtures)
    }

    pub async fn keep(mut self, hub: &Hub) -> Infallible {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let mut outcomes = Vec::new();
            for fixture in &mut self.0 {
                outcomes.push(fixture.keep(&hub.client).await);
            }
            outcomes
                .push(setup::publish_sign(&hub.client, &hub.settings, &hub.authority, false).await);
            for object in built_in(&hub.settings) {
                if hub
                    .state
                    .read(|state| state.world.objects.metadata(&object.subject()).is_none())
                {
                    outcomes.push(seed(&hub.client, object).await);
                }
            }
            outcomes
                .into_iter()
                .filter_map(Result::err)
                .for_each(|error| tracing::warn!("{error:#}"));
        }
    }
}

async fn until_established(client: &Client, name: String) -> Result<()> {
    let established = await_condition(
        Api::<CustomResourceDefinition>::all(client.clone()),
        &name,
        is_crd_established(),
    );
    let established = tokio::time::timeout(Duration::from_secs(60), established).await;
    established.with_context(|| format!("the store has not established {name} in a minute"))??;
    Ok(())
}

fn built_in(settings: &Settings) -> impl Iterator<Item = Object> {
    let releases = catalogue::built_in().iter().cloned().map(Object::from);
    releases.chain(
        settings
            .bridge
            .iter()
            .flat_map(Bridge::networks)
            .map(Object::from),
    )
}

/// Creates a built-in object. One that is there may have been edited, and is left alone.
async fn seed(client: &Client, object: Object) -> Result<()> {
    let subject = object.subject();
    let api = store::api_of(client, &subject);
    if api.get_opt(subject.key.name.as_str()).await?.is_none() {
        let created = api
            .create(&Default::default(), &serde_json::from_value(json!(object))?)
            .await;
        unless_present(created).with_context(|| format!("cannot create {subject}"))?;
    }
    Ok(())
}
