//! One object that is to stay as the hub writes it.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::runtime::conditions::is_crd_established;
use kube::runtime::wait::await_condition;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use windlass_api::Kind;
use windlass_api::objects::definition;
use windlass_client::kubernetes::{api_error, has_status};
use windlass_client::store::MANAGER;

pub(super) struct Fixture {
    object: DynamicObject,
    /// Its version when it was last known to be as written.
    version: Option<String>,
}

impl Fixture {
    pub fn new(object: impl serde::Serialize) -> Result<Self> {
        Ok(Self {
            object: serde_json::from_value(json!(object))?,
            version: None,
        })
    }

    /// Applies the definition of a kind, and returns once the store serves that.
    pub async fn define(client: &Client, kind: Kind) -> Result<Self> {
        let mut fixture = Self::new(definition(kind))?;
        fixture.apply(client).await?;
        let name = fixture.object.name_any();
        let definitions = Api::<CustomResourceDefinition>::all(client.clone());
        let established = await_condition(definitions, &name, is_crd_established());
        let in_time = tokio::time::timeout(Duration::from_secs(60), established).await;
        let stored = in_time
            .with_context(|| format!("the store has not established {name} in a minute"))??;
        // Its status has given it a new version, and applying it again would take the store's time.
        fixture.version = stored.and_then(|stored| stored.resource_version());
        Ok(fixture)
    }

    /// Writes it, unless the store has it unchanged.
    pub async fn apply(&mut self, client: &Client) -> Result<()> {
        let types = self.object.types.as_ref().context("it has no kind")?;
        let kind = GroupVersionKind::try_from(types)?;
        let resource = ApiResource::from_gvk(&kind);
        let api: Api<DynamicObject> = match self.object.namespace() {
            Some(namespace) => Api::namespaced_with(client.clone(), &namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        let name = self.object.name_any();
        if self.version.is_some()
            && let Some(stored) = api.get_metadata_opt(&name).await?
            && stored.resource_version() == self.version
        {
            return Ok(());
        }
        let refused = || format!("the store refuses the {} {name}", kind.kind);
        // Applying leaves what others have added, and an added field can turn a policy off.
        if kind.group == "admissionregistration.k8s.io" {
            let mut spec = self.object.data["spec"].clone();
            spec["$patch"] = "replace".into();
            let whole = Patch::Strategic(json!({"spec": spec}));
            if let Err(error) = api.patch_metadata(&name, &Default::default(), &whole).await
                && !has_status(&error, 404)
            {
                return Err(api_error(error)).with_context(refused);
            }
        }
        let apply = PatchParams::apply(MANAGER).force();
        let patch = Patch::Apply(&self.object);
        let applied = api.patch_metadata(&name, &apply, &patch).await;
        let applied = applied.map_err(api_error).with_context(refused)?;
        self.version = applied.resource_version();
        Ok(())
    }
}
