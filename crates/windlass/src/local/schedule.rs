//! The schedule of the hub's own backups, which the keeper follows.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use windlass_api::{Location, Recipient};
use windlass_backup::Key;
use windlass_system::files;

use crate::commands::backup::BucketAccess;
use crate::commands::recovery;
use crate::home::Home;

/// A new hub has nothing worth keeping at first.
const FIRST_AFTER: Duration = Duration::from_secs(600);
const LOOK_EVERY: Duration = Duration::from_secs(5);
const AFTER_A_FAILURE: Duration = Duration::from_secs(300);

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
    fn place(home: &Home) -> PathBuf {
        home.store().join("backup-schedule.json")
    }

    /// The one that a user has set, if any has.
    pub fn load(home: &Home) -> Result<Option<Self>> {
        files::load(&Self::place(home))
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        files::save(&Self::place(home), self)
    }

    /// Takes one backup now.
    pub async fn back_up(&self, home: &Home) -> Result<Location> {
        // No namespace has such a name.
        let to = self
            .to
            .clone()
            .unwrap_or(Location::Folder(home.backups().join("_hub")));
        let own = || {
            Key::read(&home.hub_folder().join(windlass_hub::BACKUP_KEY))
                .context("run `windlass up` first")?
                .recipient()
        };
        recovery::write(
            home,
            &to,
            &self.access,
            &self.recipient.clone().map_or_else(own, Ok)?,
            self.keep,
        )
        .await
    }
}

/// Notes that the schedule is met as of now.
pub fn note_backup(home: &Home) -> Result<()> {
    files::save(
        &home.hub_folder().join(windlass_hub::BACKED_UP),
        &Timestamp::now(),
    )
}

pub async fn keep(home: &Home) {
    let began = Timestamp::now();
    loop {
        let home = home.clone();
        // Packing would keep the keeper from all else.
        let attempt =
            move || tokio::runtime::Handle::current().block_on(back_up_if_due(&home, began));
        if let Ok(Err(error)) = tokio::task::spawn_blocking(attempt).await {
            tracing::warn!("cannot back the hub up: {error:#}");
            tokio::time::sleep(AFTER_A_FAILURE).await;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn back_up_if_due(home: &Home, began: Timestamp) -> Result<()> {
    let schedule = Schedule::load(home)?.unwrap_or_default();
    let last = files::load::<Timestamp>(&home.hub_folder().join(windlass_hub::BACKED_UP))?;
    let due = last.map_or(began + FIRST_AFTER, |last| {
        last + Duration::from_secs(schedule.every_seconds)
    });
    // A paused hub holds what an older backup does, and would push newer ones out.
    if due <= Timestamp::now() && !windlass_hub::is_paused(&home.hub_folder()) {
        tracing::info!("the hub is backed up to {}", schedule.back_up(home).await?);
        note_backup(home)?;
    }
    Ok(())
}
