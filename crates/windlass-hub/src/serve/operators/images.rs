//! `image load` and `unload`: keeps an archive for a cluster as an Image, and waits until its nodes have it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, ResourceExt};
use tokio::task::block_in_place;
use windlass_api::hubs::SharedFile;
use windlass_api::objects::{Cluster, Image, LoadedImage, Role};
use windlass_api::operator::{ImageReceipt, UnloadQuery};
use windlass_api::{Kind, Meta, Name, Subject};
use windlass_client::kubernetes::has_status;
use windlass_client::store::{self, MANAGER};
use windlass_linux::files;
use windlass_plan::{Import, World};
use windlass_release::image::{self, full_name};

use super::access::{ObjectPath, authorise};
use super::clusters;
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, bad_request, not_found};
use crate::serve::transfer;

pub(super) async fn load(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    path: ObjectPath,
    body: Body,
) -> Answer<Json<ImageReceipt>> {
    let subject = authorise(&hub, &caller, "create", Kind::Cluster, path, "images").await?;
    clusters::read(&hub, &subject).await?;
    let uploading = hub.uploading.read().await;
    let archive = receive(&hub, body, &subject).await?;
    // The upload may have taken a while.
    let cluster = clusters::read(&hub, &subject).await?;
    let names: Vec<_> = archive.names.iter().map(|name| full_name(name)).collect();
    let reserved = hub.world(|world| release_images(world, &cluster));
    if let Some(taken) = reserved.iter().find(|name| names.contains(name)) {
        return Err(bad_request(format!(
            "{taken} is an image of the cluster's release, which every node depends on; give yours another name"
        )));
    }
    let images = Images::of(&hub, &cluster);
    let image = images.add(archive).await?;
    // Until the hub sees the Image, its housekeeping would take the archive for needless.
    let is_seen = |world: &World| world.objects.images.with_uid(image.id()).is_some();
    hub.until(Duration::from_secs(60), is_seen).await;
    drop(uploading);

    // An archive that no node takes is forgotten. One that is kept displaces those that it makes needless.
    let (receipt, refusal) = await_imports(&hub, &image).await;
    let mut loaded = images.list().await?;
    let own = loaded.iter().position(|other| other.id() == image.id());
    if let Some(why) = refusal
        && receipt.loaded.is_empty()
    {
        if let Some(own) = own {
            images.delete(&loaded[own]).await?;
        }
        let why = format!("no node can import the archive: {why}");
        return Err(bad_request(why));
    }
    loaded.truncate(own.unwrap_or(0));
    for older in loaded {
        let mut older_names = older.spec.archive.names.iter();
        if older_names.all(|name| names.contains(&full_name(name))) {
            images.delete(&older).await?;
        }
    }
    Ok(Json(receipt))
}

/// The archive goes once none of its names is left.
pub(super) async fn unload(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    path: ObjectPath,
    Query(UnloadQuery { name }): Query<UnloadQuery>,
) -> Answer<()> {
    let subject = authorise(&hub, &caller, "create", Kind::Cluster, path, "images").await?;
    let cluster = clusters::read(&hub, &subject).await?;
    let images = Images::of(&hub, &cluster);
    let is_named = |loaded: &String| full_name(loaded) == full_name(&name);
    let mut holders = images.list().await?;
    holders.retain(|image| image.spec.archive.names.iter().any(is_named));
    if holders.is_empty() {
        return Err(not_found(format!(
            "{name} has not been loaded; `windlass image list {}` lists those that have",
            subject.key.name
        )));
    }
    // An Image keeps its last name until it is deleted, so that a crash leaves none that cannot be unloaded.
    let forget = |image: &mut Image| {
        let names = &mut image.spec.archive.names;
        if !names.iter().all(is_named) {
            names.retain(|loaded| !is_named(loaded));
        }
        anyhow::Ok(())
    };
    for holder in holders {
        if let Some(image) = store::edit(&images.api, &holder.name_any(), forget).await?
            && image.spec.archive.names.iter().all(is_named)
        {
            images.delete(&image).await?;
        }
    }
    Ok(())
}

/// One cluster's Images in the store.
struct Images<'c> {
    api: Api<Image>,
    cluster: &'c Cluster,
}

impl<'c> Images<'c> {
    fn of(hub: &Hub, cluster: &'c Cluster) -> Self {
        let api = hub.api(cluster.key().namespace_or_default());
        Self { api, cluster }
    }

    /// The oldest first.
    async fn list(&self) -> Result<Vec<Image>> {
        let mut all = self.api.list(&Default::default()).await?.items;
        all.retain(|image| image.spec.cluster.uid == self.cluster.id());
        all.sort_by_key(|image| image.spec.loaded);
        Ok(all)
    }

    /// Makes the archive the newest, whether or not it is there already, and even if the clock has been set back.
    async fn add(&self, archive: LoadedImage) -> Result<Image> {
        let mut loaded = Timestamp::now();
        if let Some(newest) = self.list().await?.last() {
            loaded = loaded.max(newest.spec.loaded + Duration::from_millis(1));
        }
        let image = Image::of(self.cluster, archive, loaded);
        let name = image.name_any();
        let apply = PatchParams::apply(MANAGER).force();
        Ok(self.api.patch(&name, &apply, &Patch::Apply(image)).await?)
    }

    async fn delete(&self, image: &Image) -> Result<()> {
        let that_one = DeleteParams::default().preconditions(Preconditions {
            uid: image.metadata.uid.clone(),
            resource_version: None,
        });
        match self.api.delete(&image.name_any(), &that_one).await {
            Err(error) if !has_status(&error, 404) && !has_status(&error, 409) => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// The architectures of a cluster's workers, or the hub's own while it has none.
fn architectures(world: &World, cluster: &Subject) -> BTreeSet<String> {
    let machines = world.objects.machines.values();
    let workers = machines.filter(|machine| {
        machine.spec.role == Role::Worker && machine.spec.cluster.subject() == *cluster
    });
    let inventories = workers.filter_map(|worker| world.host_of(worker)?.inventory());
    let mut all =
        BTreeSet::from_iter(inventories.map(|inventory| inventory.architecture.to_string()));
    if all.is_empty() {
        all.insert(world.architecture.to_string());
    }
    all
}

async fn receive(hub: &Hub, body: Body, cluster: &Subject) -> Answer<LoadedImage> {
    let mut draft = transfer::receive(hub, body).await?;
    let names = image::names(draft.path()).map_err(|error| bad_request(error.to_string()))?;
    let built_for = block_in_place(|| image::architectures(draft.path()))?;
    let needed = hub.world(|world| architectures(world, cluster));
    if !built_for.is_empty() && built_for.is_disjoint(&needed) {
        let [built_for, needed] = [built_for, needed].map(|all| Vec::from_iter(all).join(" and "));
        return Err(bad_request(format!(
            "its images are built for {built_for}, and the nodes of {cluster} are {needed}; build or pull them with `--platform linux/{needed}`"
        )));
    }
    let renamed = hub.uploads.draft()?;
    if block_in_place(|| image::with_full_names(draft.path(), renamed.as_file()))? {
        draft = renamed;
    }
    let (sha256, size) = transfer::measure(draft.as_file())?;
    block_in_place(|| files::commit(draft, &hub.uploads.path(sha256), files::PRIVATE))?;
    hub.spread(SharedFile::Upload(sha256)).await;
    Ok(LoadedImage {
        sha256,
        size,
        names,
    })
}

/// The names of the images that the cluster's nodes get from their releases.
fn release_images(World { objects, .. }: &World, cluster: &Cluster) -> Vec<String> {
    let mut names = Vec::new();
    for machine in objects.machines.values() {
        if machine.spec.cluster.uid == cluster.id()
            && let Some(release) = objects.releases.with_uid(machine.spec.release.uid)
        {
            let images = release.spec.artifacts.iter().flat_map(|set| &set.images);
            names.extend(images.map(|image| full_name(&image.name)));
        }
    }
    names
}

/// How far each worker of its cluster is with an Image.
fn imports(world: &World, image: &Image) -> Vec<(Name, Import)> {
    let mut imports = Vec::new();
    for machine in world.objects.machines.values() {
        let is_of_cluster = machine.spec.cluster.uid == image.spec.cluster.uid;
        if is_of_cluster && machine.spec.role == Role::Worker && !machine.is_deleting() {
            let import = world.import(machine, image.spec.archive.sha256);
            imports.push((machine.name(), import));
        }
    }
    imports
}

/// Waits until no worker is importing. With the receipt comes the reason of one that has refused, if any has.
async fn await_imports(hub: &Hub, image: &Image) -> (ImageReceipt, Option<String>) {
    let have_ended = |world: &World| {
        let mut imports = imports(world, image).into_iter();
        imports.all(|(_, import)| import != Import::Running)
    };
    hub.until(Duration::from_secs(600), have_ended).await;
    let mut receipt = ImageReceipt {
        names: image.spec.archive.names.clone(),
        loaded: Vec::new(),
        pending: Vec::new(),
    };
    let mut refusal = None;
    for (node, import) in hub.world(|world| imports(world, image)) {
        match import {
            Import::Done => receipt.loaded.push(node),
            Import::Running => receipt.pending.push((node, "it is still importing".into())),
            Import::Held(why) => receipt.pending.push((node, why)),
            Import::Refused(why) => {
                refusal = Some(why.clone());
                receipt.pending.push((node, why));
            }
        }
    }
    (receipt, refusal)
}
