//! Making a cluster hold one add-on's objects: applying what is missing or has been changed, and pruning the rest.
//!
//! A ConfigMap in the cluster lists them. Each is listed before it is applied, and until it has been pruned.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_api::Uid;
use windlass_system::files;

use super::NAMESPACE;
use crate::client::{has_status, plain};

/// On an object: the UID of its Addon, or the name of its built-in add-on.
const OWNER: &str = "windlass.dev/addon";
const INVENTORY: &str = "objects.json";
/// Deleting one of these deletes data that the add-on did not bring.
const NEVER_DELETED: [&str; 4] = [
    "Namespace",
    "CustomResourceDefinition",
    "PersistentVolume",
    "PersistentVolumeClaim",
];
const AT_ONCE: usize = 8;

/// Where an object is, whichever version of its API it is read by.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Place {
    group: String,
    kind: String,
    namespace: Option<String>,
    name: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    api_version: String,
    /// One that was there before the add-on is never deleted with it.
    is_created: bool,
}

impl Place {
    pub fn of(object: &DynamicObject) -> Self {
        let types = object.types.clone().unwrap_or_default();
        let group = types
            .api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
            .into();
        Self {
            group,
            kind: types.kind,
            namespace: object.namespace().filter(|it| !it.is_empty()),
            name: object.name_any(),
        }
    }

    /// Whether a CRD defines its kind, so that a controller of the same add-on may have to clean up after it.
    fn is_custom(&self) -> bool {
        self.group.contains('.') && !self.group.ends_with(".k8s.io")
    }

    /// What others are made in goes first, and what could keep others from being made goes last.
    fn wave(&self) -> u8 {
        match self.kind.as_str() {
            "Namespace" | "CustomResourceDefinition" => 0,
            kind if kind == "APIService" || kind.ends_with("WebhookConfiguration") => 2,
            _ => 1,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let namespace = self
            .namespace
            .as_ref()
            .map(|namespace| format!("{namespace}/"))
            .unwrap_or_default();
        write!(f, "{} {namespace}{}", self.kind.to_lowercase(), self.name)
    }
}

pub(super) struct Applier {
    client: Client,
    owner: String,
    manager: String,
    is_built_in: bool,
    /// Whether all of its objects are to be treated as Secrets are.
    pub is_secret: bool,
    /// As the cluster has it, once it has been read.
    inventory: Option<BTreeMap<Place, Entry>>,
    /// What was last applied, and the resource version that came of it.
    applied: BTreeMap<Place, (DynamicObject, Option<String>)>,
    /// By API version.
    kinds: HashMap<String, Vec<APIResource>>,
}

impl Applier {
    pub fn built_in(client: &Client, name: &str) -> Self {
        Self {
            owner: name.into(),
            manager: "windlass".into(),
            is_built_in: true,
            ..Self::new(client, Uid::default())
        }
    }

    pub fn new(client: &Client, addon: Uid) -> Self {
        let (owner, manager, (applied, kinds)) = (
            addon.to_string(),
            format!("windlass-{}", addon.short()),
            Default::default(),
        );
        Self {
            client: client.clone(),
            owner,
            manager,
            is_built_in: false,
            is_secret: false,
            inventory: None,
            applied,
            kinds,
        }
    }

    /// Returns the objects as the cluster now has them, or all that could not be done. `rivals` are the names of the
    /// other add-ons, by their marks.
    pub async fn converge(
        &mut self,
        objects: &[DynamicObject],
        rivals: &BTreeMap<String, String>,
    ) -> Result<Vec<DynamicObject>, Vec<String>> {
        let (mut live, mut failures) = (Vec::new(), Vec::new());
        let mut outcome = Ok(());
        for wave in 0..3 {
            let due: Vec<_> = objects
                .iter()
                .filter(|object| Place::of(object).wave() == wave)
                .collect();
            if outcome.is_ok() && (wave < 2 || failures.is_empty()) {
                outcome = self.apply(&due, rivals, &mut live, &mut failures).await;
            }
        }
        if outcome.is_ok() && failures.is_empty() {
            outcome = self.prune(&live).await;
        }
        failures.extend(outcome.err().map(|error| format!("{error:#}")));
        if failures.is_empty() {
            return Ok(live);
        }
        // A write that seemed to fail may have landed, and a kind may have changed.
        (self.inventory, self.kinds) = Default::default();
        Err(failures
            .into_iter()
            .take(10)
            .map(|failure| format!("{failure:.600}"))
            .collect())
    }

    /// Whether the cluster has any of these objects from someone else.
    pub async fn finds_foreign(&mut self, objects: &[DynamicObject]) -> Result<bool> {
        for object in objects {
            let found = self
                .prepare(object, &[])
                .await?
                .0
                .get_opt(&object.name_any())
                .await
                .map_err(plain)?;
            if found.is_some_and(|found| found.annotations().get(OWNER) != Some(&self.owner)) {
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
                Err(error) => failures.push(format!("{}: {error:#}", Place::of(object))),
            }
        }
        let parameters = &PatchParams::apply(&self.manager)
            .force()
            .validation_strict();
        let (mut inventory, mut writes) = (self.inventory().await?, Vec::new());
        for (found, api, object) in stream::iter(reads)
            .buffered(AT_ONCE)
            .collect::<Vec<_>>()
            .await
        {
            let (place, found) = (Place::of(&object), found.map_err(plain)?);
            let mark = found
                .as_ref()
                .and_then(|found| found.annotations().get(OWNER))
                .filter(|mark| **mark != self.owner);
            if let Some(rival) = mark.and_then(|mark| rivals.get(mark)) {
                failures.push(format!("{place} belongs to {rival}"));
                continue;
            }
            let is_created = self.is_built_in
                || found.is_none()
                || inventory.get(&place).is_some_and(|it| it.is_created);
            let api_version = object.types.clone().unwrap_or_default().api_version;
            inventory.insert(
                place.clone(),
                Entry {
                    api_version,
                    is_created,
                },
            );
            match found.filter(|found| {
                self.applied
                    .get(&place)
                    .is_some_and(|it| it.0 == object && it.1 == found.resource_version())
            }) {
                Some(untouched) => live.push(untouched),
                None => writes.push(async move {
                    (
                        api.patch(&place.name, parameters, &Patch::Apply(&object))
                            .await,
                        place,
                        object,
                    )
                }),
            }
        }
        self.store(inventory).await?;
        for (written, place, object) in stream::iter(writes)
            .buffered(AT_ONCE)
            .collect::<Vec<_>>()
            .await
        {
            match written {
                Ok(written) => {
                    self.applied
                        .insert(place, (object, written.resource_version()));
                    live.push(written);
                }
                // The API server's words may quote a value.
                Err(kube::Error::Api(status))
                    if (self.is_secret || place.kind == "Secret") && status.code != 404 =>
                {
                    failures.push(format!(
                        "{place} is refused with status {}; try it with kubectl to see why",
                        status.code
                    ));
                }
                Err(error) => failures.push(format!("{place}: {:#}", plain(error))),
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
        let (mut object, mut place) = (object.clone(), Place::of(object));
        let api_version = object.types.clone().unwrap_or_default().api_version;
        let defines_it = |it: &DynamicObject| {
            it.data["spec"]["names"]["kind"] == place.kind
                && it.data["spec"]["group"] == place.group
        };
        // A new CRD is served a moment after it is stored.
        let mut tries = if earlier.iter().any(defines_it) {
            20
        } else {
            0
        };
        let api = loop {
            match self.api(&api_version, &mut place).await? {
                Some(api) => break api,
                None if tries == 0 => {
                    bail!("the cluster has no kind {} in {api_version}", place.kind)
                }
                None => tries -= 1,
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        };
        object.metadata.namespace = place.namespace;
        // Any number of add-ons may name one namespace.
        if place.kind != "Namespace" {
            object
                .annotations_mut()
                .insert(OWNER.into(), self.owner.clone());
        }
        Ok((api, object))
    }

    /// Nothing, if the cluster does not serve the kind. It gives `place` the namespace that kubectl would.
    async fn api(
        &mut self,
        api_version: &str,
        place: &mut Place,
    ) -> Result<Option<Api<DynamicObject>>> {
        let is_it =
            |resource: &&APIResource| resource.kind == place.kind && !resource.name.contains('/');
        if self
            .kinds
            .get(api_version)
            .is_none_or(|all| !all.iter().any(|resource| is_it(&resource)))
        {
            let listed = match place.group.as_str() {
                "" => self.client.list_core_api_resources(api_version).await,
                _ => self.client.list_api_group_resources(api_version).await,
            };
            let listed = listed.map(|list| list.resources).or_else(|error| {
                if has_status(&error, 404) {
                    Ok(Vec::new())
                } else {
                    Err(plain(error))
                }
            });
            self.kinds.insert(api_version.into(), listed?);
        }
        let Some(found) = self.kinds[api_version].iter().find(is_it) else {
            return Ok(None);
        };
        let resource = ApiResource {
            group: place.group.clone(),
            version: api_version.rsplit('/').next().unwrap_or_default().into(),
            api_version: api_version.into(),
            kind: place.kind.clone(),
            plural: found.name.clone(),
        };
        place.namespace = found
            .namespaced
            .then(|| place.namespace.take().unwrap_or("default".into()));
        Ok(Some(match &place.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        }))
    }

    /// An object outlives the version of its API that it was applied in, when Kubernetes or its CRD is upgraded.
    async fn api_in_any_version(
        &mut self,
        applied_in: &str,
        place: &mut Place,
    ) -> Result<Option<Api<DynamicObject>>> {
        let groups = self.client.list_api_groups().await.map_err(plain)?.groups;
        let served = groups
            .into_iter()
            .filter(|group| group.name == place.group)
            .flat_map(|group| group.versions);
        let mut versions = Vec::from_iter(served.map(|version| version.group_version));
        versions.extend(place.group.is_empty().then(|| applied_in.to_owned()));
        versions.sort_by_key(|version| version != applied_in);
        for version in versions {
            self.kinds.remove(&version);
            if let Some(api) = self.api(&version, place).await? {
                return Ok(Some(api));
            }
        }
        Ok(None)
    }

    async fn prune(&mut self, wanted: &[DynamicObject]) -> Result<()> {
        let (mut inventory, wanted) = (
            self.inventory().await?,
            std::collections::BTreeSet::from_iter(wanted.iter().map(Place::of)),
        );
        let mut needless: Vec<_> = inventory
            .extract_if(.., |place, _| !wanted.contains(place))
            .collect();
        needless.sort_by_key(|(place, _)| std::cmp::Reverse((place.is_custom(), place.wave())));
        let mut lingering = None;
        for (mut place, entry) in needless {
            if lingering.is_some() && !place.is_custom() {
                break;
            }
            self.applied.remove(&place);
            let Some(api) = self
                .api_in_any_version(&entry.api_version, &mut place)
                .await?
            else {
                continue;
            };
            let found = api.get_opt(&place.name).await.map_err(plain)?;
            let Some(found) =
                found.filter(|found| found.annotations().get(OWNER) == Some(&self.owner))
            else {
                continue;
            };
            let released = if entry.is_created && !NEVER_DELETED.contains(&place.kind.as_str()) {
                if place.is_custom() && !found.finalizers().is_empty() {
                    lingering = Some(format!(
                        "{place} waits for its finalizers: {}",
                        found.finalizers().join(", ")
                    ));
                }
                let this_one = Preconditions {
                    uid: found.uid(),
                    resource_version: None,
                };
                api.delete(
                    &place.name,
                    &DeleteParams::background().preconditions(this_one),
                )
                .await
                .map(drop)
            } else {
                let unmarked = Patch::Merge(json!({"metadata": {"annotations": {OWNER: null}}}));
                api.patch(&place.name, &Default::default(), &unmarked)
                    .await
                    .map(drop)
            };
            released.map_err(|error| anyhow!("cannot prune {place}: {:#}", plain(error)))?;
        }
        if let Some(lingering) = lingering {
            bail!(lingering);
        }
        self.store(inventory).await
    }

    fn record(&self) -> (Api<ConfigMap>, String) {
        (
            Api::namespaced(self.client.clone(), NAMESPACE),
            format!("windlass-addon-{}", self.owner),
        )
    }

    async fn inventory(&mut self) -> Result<BTreeMap<Place, Entry>> {
        if self.inventory.is_none() {
            let (maps, name) = self.record();
            let stored = maps
                .get_opt(&name)
                .await
                .map_err(plain)?
                .and_then(|map| map.data?.remove(INVENTORY));
            let entries: Option<Vec<_>> = stored
                .map(|text| files::decode(text.as_bytes()))
                .transpose()
                .with_context(|| format!("cannot read the ConfigMap {NAMESPACE}/{name}"))?;
            self.inventory = Some(entries.into_iter().flatten().collect());
        }
        Ok(self.inventory.clone().unwrap_or_default())
    }

    async fn store(&mut self, inventory: BTreeMap<Place, Entry>) -> Result<()> {
        if self.inventory.as_ref() == Some(&inventory) {
            return Ok(());
        }
        let (maps, name) = self.record();
        let stored = if inventory.is_empty() {
            maps.delete(&name, &Default::default()).await.map(drop)
        } else {
            let data =
                json!({INVENTORY: String::from_utf8(files::encode(&Vec::from_iter(&inventory))?)?});
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
            maps.patch(
                &name,
                &PatchParams::apply("windlass").force(),
                &Patch::Apply(map),
            )
            .await
            .map(drop)
        };
        stored
            .map_err(plain)
            .with_context(|| format!("cannot write the ConfigMap {NAMESPACE}/{name}"))?;
        self.inventory = Some(inventory);
        Ok(())
    }
}
