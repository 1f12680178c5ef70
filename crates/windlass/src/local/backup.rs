//! The hub's own backups, and their schedule, which the keeper follows.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use kube::Client;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use windlass_api::protocol::ClusterKeys;
use windlass_api::{Digest, Location, Recipient};
use windlass_backup::{Contents, EXTENSION, Key};
use windlass_client::records::Record;
use windlass_control_plane::Etcd;
use windlass_linux::{Complaint, files};
use windlass_release::{Blobs, mended};

use crate::backups::BucketAccess;
use crate::home::variables::certificate_life;
use crate::home::{Home, Site};

/// The start of the name of each backup of a hub.
pub const PREFIX: &str = "hub-";
/// A new hub has nothing worth keeping at first.
const FIRST_AFTER: Duration = Duration::from_secs(600);
const LOOK_EVERY: Duration = Duration::from_secs(5);
const AFTER_A_FAILURE: Duration = Duration::from_secs(300);
/// The one that a user has set. Each hub of the store follows it for itself.
pub const SCHEDULE: Record<Schedule> = Record::named("backup-schedule");

/// What a hub's backup holds beside its store's snapshot and the images that users have loaded.
#[derive(Serialize, Deserialize)]
pub struct OfHub {
    pub taken: Timestamp,
    pub site: Site,
    pub keys: ClusterKeys,
    /// The files in it that are etcd's packages. They may have left their archive by the time of a restore.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub packages: BTreeSet<Digest>,
}

/// Where and how often the hub is backed up.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// Without it, the hub's own folder.
    pub to: Option<Location>,
    /// Without it, that of the hub's own key.
    pub recipient: Option<Recipient>,
    pub access: BucketAccess,
    pub every_seconds: u64,
    pub keep: Option<usize>,
}

impl Default for Schedule {
    /// Each holds every loaded image, so few are kept.
    fn default() -> Self {
        Self {
            to: None,
            recipient: None,
            access: BucketAccess::default(),
            every_seconds: 6 * 3600,
            keep: Some(3),
        }
    }
}

impl Schedule {
    /// Takes one backup now, and keeps the newest `keep` of this hub's in that place.
    pub async fn back_up(&self, home: &Home) -> Result<Location> {
        // No namespace has such a name.
        let usual = Location::Folder(home.backups().join("_hub"));
        let to = self.to.as_ref().unwrap_or(&usual);
        let recipient = match &self.recipient {
            Some(recipient) => recipient.clone(),
            None => {
                let key = Key::read(&home.hub_folder().backup_key());
                key.context("run `windlass up` first")?.recipient()?
            }
        };
        let site = home.site_with_store("back it up")?;
        let storage = self.access.storage(to)?;
        let taken = Timestamp::now();
        let ending = format!("-{}{EXTENSION}", site.id.short());
        let time = taken.strftime("%Y%m%d-%H%M%S%3f");
        let url = to.join(&format!("{PREFIX}{time}{ending}"));
        let sealed = seal(home, site, taken, &recipient).await?;
        storage.put(&url, &sealed).await?;
        if let Some(keep) = self.keep {
            let mut own = storage.list(to).await?;
            own.retain(|name| name.starts_with(PREFIX) && name.ends_with(&ending));
            for old in own.iter().rev().skip(keep).map(|name| to.join(name)) {
                if old != url {
                    storage.delete(&old).await?;
                }
            }
        }
        Ok(url)
    }
}

/// A temporary file that holds the hub as it is now.
async fn seal(home: &Home, site: Site, taken: Timestamp, to: &Recipient) -> Result<std::fs::File> {
    let keys = home.load_store_keys()?;
    let mut snapshot = tempfile::NamedTempFile::new_in(home.store())?;
    Etcd::new(site.etcd_port, keys.etcd.clone().into())
        .snapshot(certificate_life()?, &mut snapshot)
        .await
        .context("the store gives no snapshot; run `windlass up`")?;
    let uploads = Blobs::new(home.hub_folder().uploads());
    let digests = uploads.digests().into_iter();
    let mut images: Vec<_> = digests.map(|digest| uploads.path(digest)).collect();
    let cache = home.cache();
    let mut packages = BTreeSet::from_iter(site.store_release()?.packages());
    for release in mended::all(&cache) {
        packages.extend(release.spec.packages());
    }
    packages.retain(|digest| cache.blobs().path(*digest).exists());
    images.extend(packages.iter().map(|digest| cache.blobs().path(*digest)));
    let mut size = snapshot.as_file().metadata()?.len();
    for image in &images {
        size += image.metadata().map_or(0, |metadata| metadata.len());
    }
    windlass_backup::check_room(&home.store(), 2 * size)?;
    let contents = Contents::Hub(OfHub {
        taken,
        site,
        keys,
        packages,
    });
    let sealed = tempfile::tempfile_in(home.store())?;
    windlass_backup::seal(&sealed, Some(to), &contents, snapshot.path(), &images)?;
    Ok(sealed)
}

/// Notes that a backup holds all that the hub had when it `began`.
pub fn note_backup(home: &Home, began: Timestamp) -> Result<()> {
    Ok(files::save(&home.hub_folder().backed_up(), &began)?)
}

pub async fn follow_schedule(home: &Home, store: &Client) {
    let began = Timestamp::now();
    let mut complaint = Complaint::default();
    loop {
        sleep(LOOK_EVERY).await;
        let schedule = match read_schedule(store).await {
            Ok(schedule) => schedule,
            Err(error) => {
                let error = format!("{error:#}");
                if complaint.is_new(&error) {
                    tracing::warn!(
                        "the hub takes no backup until it can read its schedule: {error}"
                    );
                }
                continue;
            }
        };
        complaint.clear();
        let home = home.clone();
        let backing_up = async move { back_up_if_due(&home, schedule, began).await };
        // Packing would keep the keeper from all else.
        let attempt = move || Handle::current().block_on(backing_up);
        if let Ok(Err(error)) = spawn_blocking(attempt).await {
            tracing::warn!("cannot back the hub up: {error:#}");
            sleep(AFTER_A_FAILURE).await;
        }
    }
}

async fn read_schedule(store: &Client) -> Result<Schedule> {
    let answer = timeout(Duration::from_secs(30), SCHEDULE.load(store)).await;
    Ok(answer
        .context("the store does not answer")??
        .unwrap_or_default())
}

async fn back_up_if_due(home: &Home, schedule: Schedule, began: Timestamp) -> Result<()> {
    let folder = home.hub_folder();
    let last = files::load::<Timestamp>(&folder.backed_up())?;
    let is_asked_for = files::load(&folder.backup_asked())? > last;
    let due = match last {
        Some(last) => last + Duration::from_secs(schedule.every_seconds),
        None => began + FIRST_AFTER,
    };
    let now = Timestamp::now();
    // A paused hub holds what an older backup does, and would push newer ones out.
    if (due <= now || is_asked_for) && !folder.is_paused() {
        let url = schedule.back_up(home).await?;
        tracing::info!("the hub is backed up to {url}");
        note_backup(home, now)?;
    }
    Ok(())
}
