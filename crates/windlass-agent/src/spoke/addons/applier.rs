//! Making a cluster hold one add-on's objects: applying what is missing or has been changed, and pruning the rest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use windlass_api::AddonId;
use windlass_client::kubernetes::api_error;

use super::discovery::Discovery;
use super::inventory::{Entry, Inventory};
use super::key::ObjectKey;
use crate::error::describe;

/// On an object: the UID of its Addon, or the name of its built-in add-on.
const OWNER: &str = "windlass.dev/addon";
/// Deleting one of these deletes data that the add-on did not bring.
const NEVER_DELETED: [&str; 4] = [
    "Namespace",
    "CustomResourceDefinition",
    "PersistentVolume",
    "PersistentVolumeClaim",
];
const AT_ONCE: usize = 8;

pub(super) struct Applier {
    owner: String,
    manager: String,
    is_built_in: bool,
    /// Whether all of its objects are to be treated as Secrets are.
    pub is_secret: bool,
    inventory: Inventory,
    discovery: Discovery,
    /// What was last applied, and the resource version that came of it.
    applied: BTreeMap<ObjectKey, (DynamicObject, Option<String>)>,
}

impl Applier {
    pub fn built_in(client: &Client, name: &str) -> Self {
        Self {
            owner: name.into(),
            manager: "windlass".into(),
            is_built_in: true,
            is_secret: false,
            inventory: Inventory::new(client, name),
            discovery: Discovery::new(client),
            applied: BTreeMap::new(),
        }
    }

    pub fn of_user(client: &Client, addon: AddonId) -> Self {
        Self {
            manager: format!("windlass-{}", addon.short()),
            is_built_in: false,
            ..Self::built_in(client, &addon.to_string())
        }
    }

    /// Returns the objects as the cluster now has them, or all that could not be done. `rivals` are the names of the
    /// other add-ons, by their marks.
    pub async fn converge(
        &mut self,
        objects: &[DynamicObject],
        rivals: &BTreeMap<String, String>,
    ) -> Result<Vec<DynamicObject>, Vec<String>> {
        let mut live = Vec::new();
        let mut failures = Vec::new();
        for wave in 0..3 {
            if wave == 2 && !failures.is_empty() {
                break;
            }
            let is_due = |object: &&DynamicObject| ObjectKey::of(object).wave() == wave;
            let due: Vec<_> = objects.iter().filter(is_due).collect();
            if let Err(error) = self.apply(&due, rivals, &mut live, &mut failures).await {
                failures.push(describe(error));
                break;
            }
        }
        if failures.is_empty() {
            match self.prune(&live).await {
                Ok(()) => return Ok(live),
                Err(error) => failures.push(describe(error)),
            }
        }
        // A write that seemed to fail may have landed, and a kind may have changed.
        self.inventory.forget();
        self.discovery.forget();
        let first = failures.iter().take(10);
        Err(first.map(|failure| format!("{failure:.600}")).collect())
    }

    fn owns(&self, object: &DynamicObject) -> bool {
        object.annotations().get(OWNER) == Some(&self.owner)
    }

    /// Whether the cluster has any of these objects from someone else.
    pub async fn finds_foreign(&mut self, objects: &[DynamicObject]) -> Result<bool> {
        for object in objects {
            let (api, _) = self.prepare(object, &[]).await?;
            let found = api.get_opt(&object.name_any()).await.map_err(api_error)?;
            if found.is_some_and(|found| !self.owns(&found)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn apply(
        &mut self,
        objects: &[&DynamicObject],
        rivals: &BTreeMap<String, String>,
        live: &mut Vec<DynamicObject>,
        failures: &mut Vec<String>,
    ) -> Result<()> {
        let mut reads = Vec::new();
        for object in objects {
            match self.prepare(object, live).await {
                Ok((api, object)) => {
                    reads.push(async move { (api.get_opt(&object.name_any()).await, api, object) })
                }
                Err(error) => failures.push(format!("{}: {error:#}", ObjectKey::of(object))),
            }
        }
        let parameters = &PatchParams::apply(&self.manager)
            .force()
            .validation_strict();
        let mut inventory = self.inventory.load().await?;
        let mut writes = Vec::new();
        let read: Vec<_> = stream::iter(reads).buffered(AT_ONCE).collect().await;
        for (found, api, object) in read {
            let key = ObjectKey::of(&object);
            let found = found.map_err(api_error)?;
            let foreign = found.as_ref().filter(|found| !self.owns(found));
            if let Some(rival) =
                foreign.and_then(|found| rivals.get(found.annotations().get(OWNER)?))
            {
                failures.push(format!("{key} belongs to {rival}"));
                continue;
            }
            let was_created = inventory.get(&key).is_some_and(|entry| entry.is_created);
            let entry = Entry {
                api_version: object.types.clone().unwrap_or_default().api_version,
                is_created: self.is_built_in || found.is_none() || was_created,
            };
            inventory.insert(key.clone(), entry);
            if let Some(found) = found
                && let Some((applied, version)) = self.applied.get(&key)
                && *applied == object
                && *version == found.resource_version()
            {
                live.push(found);
                continue;
            }
            writes.push(async move {
                let patch = Patch::Apply(&object);
                (api.patch(&key.name, parameters, &patch).await, key, object)
            });
        }
        self.inventory.store(inventory).await?;
        let outcomes: Vec<_> = stream::iter(writes).buffered(AT_ONCE).collect().await;
        for (outcome, key, object) in outcomes {
            let is_secret = self.is_secret || key.kind == "Secret";
            match outcome {
                Ok(written) => {
                    let version = written.resource_version();
                    self.applied.insert(key, (object, version));
                    live.push(written);
                }
                // The API server's words may quote a value.
                Err(kube::Error::Api(status)) if is_secret && status.code != 404 => {
                    failures.push(format!(
                        "{key} is refused with status {}; try it with kubectl to see why",
                        status.code
                    ));
                }
                Err(error) => failures.push(format!("{key}: {}", describe(api_error(error)))),
            }
        }
        Ok(())
    }

    /// The object with its namespace and its mark, and where to send it. `earlier` are those that have been applied.
    async fn prepare(
        &mut self,
        object: &DynamicObject,
        earlier: &[DynamicObject],
    ) -> Result<(Api<DynamicObject>, DynamicObject)> {
        let mut key = ObjectKey::of(object);
        let api_version = object.types.clone().unwrap_or_default().api_version;
        let is_new_kind = earlier.iter().any(|definition| {
            let spec = &definition.data["spec"];
            spec["names"]["kind"] == key.kind && spec["group"] == key.group
        });
        // A new CRD is served a moment after it is stored.
        let mut tries = if is_new_kind { 20 } else { 0 };
        let api = loop {
            match self.discovery.api(&api_version, &mut key).await? {
                Some(api) => break api,
                None if tries > 0 => tries -= 1,
                None => bail!("the cluster has no kind {} in {api_version}", key.kind),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        };
        let mut object = object.clone();
        object.metadata.namespace = key.namespace;
        // Any number of add-ons may name one namespace.
        if key.kind != "Namespace" {
            let annotations = object.annotations_mut();
            annotations.insert(OWNER.into(), self.owner.clone());
        }
        Ok((api, object))
    }

    async fn prune(&mut self, wanted: &[DynamicObject]) -> Result<()> {
        let mut inventory = self.inventory.load().await?;
        let wanted: BTreeSet<_> = wanted.iter().map(ObjectKey::of).collect();
        let needless = inventory.extract_if(.., |key, _| !wanted.contains(key));
        let mut needless: Vec<_> = needless.collect();
        needless.sort_by_key(|(key, _)| Reverse((key.is_custom(), key.wave())));
        let mut lingering = None;
        for (mut key, entry) in needless {
            if lingering.is_some() && !key.is_custom() {
                break;
            }
            self.applied.remove(&key);
            let version = &entry.api_version;
            let Some(api) = self.discovery.api_in_any_version(version, &mut key).await? else {
                continue;
            };
            let found = api.get_opt(&key.name).await.map_err(api_error)?;
            let Some(found) = found.filter(|found| self.owns(found)) else {
                continue;
            };
            let refusal = if entry.is_created && !NEVER_DELETED.contains(&key.kind.as_str()) {
                if key.is_custom() && !found.finalizers().is_empty() {
                    let finalizers = found.finalizers().join(", ");
                    lingering = Some(format!("{key} waits for its finalizers: {finalizers}"));
                }
                let this_one = DeleteParams::background().preconditions(Preconditions {
                    uid: found.uid(),
                    resource_version: None,
                });
                api.delete(&key.name, &this_one).await.err()
            } else {
                let unmarked = Patch::Merge(json!({"metadata": {"annotations": {OWNER: null}}}));
                let patched = api.patch(&key.name, &Default::default(), &unmarked).await;
                patched.err()
            };
            if let Some(error) = refusal {
                return Err(api_error(error)).context(format!("cannot prune {key}"));
            }
        }
        if let Some(lingering) = lingering {
            bail!(lingering);
        }
        self.inventory.store(inventory).await
    }
}
