//! The files that the hub and the commands on its machine share.

use std::path::PathBuf;

use jiff::Timestamp;
use windlass_linux::files;

use crate::Result;

/// A hub's own folder.
#[derive(Clone, Debug)]
pub struct HubFolder(pub PathBuf);

impl HubFolder {
    /// A copy of the store's roster of hubs, which is needed when the store does not answer.
    pub fn roster(&self) -> PathBuf {
        self.0.join("hubs.json")
    }

    /// The records of the passwords that servers have refused.
    pub fn logins(&self) -> PathBuf {
        self.0.join("logins")
    }

    /// A copy of the hub's key for backups, which is needed when the store is gone.
    pub fn backup_key(&self) -> PathBuf {
        self.0.join("backup.key")
    }

    /// The record of when its schedule has last begun a backup that succeeded.
    pub fn backed_up(&self) -> PathBuf {
        self.0.join("backed-up.json")
    }

    /// The record of when the hub has last asked its keeper for a backup ahead of the schedule.
    pub fn backup_asked(&self) -> PathBuf {
        self.0.join("backup-asked.json")
    }

    /// The folder of the blobs that users upload.
    pub fn uploads(&self) -> PathBuf {
        self.0.join("blobs")
    }

    /// It holds a folder for each snapshot that is being tried.
    pub fn rehearsals(&self) -> PathBuf {
        self.0.join("rehearsals")
    }

    fn paused(&self) -> PathBuf {
        self.0.join("paused.json")
    }

    /// Has the hub start paused, as one that is from a backup that was `taken` then.
    pub fn pause(&self, taken: Timestamp) -> Result<()> {
        files::create_dir(&self.0, 0o700)?;
        Ok(files::save(&self.paused(), &taken)?)
    }

    /// When the backup was taken that a paused hub is from.
    pub fn paused_since(&self) -> Result<Option<Timestamp>> {
        Ok(files::load(&self.paused())?)
    }

    /// Whether the hub has been restored, and not yet resumed.
    pub fn is_paused(&self) -> bool {
        self.paused().exists()
    }

    /// Has the hub start unpaused from now on.
    pub fn resume(&self) -> Result<()> {
        Ok(files::remove(&self.paused())?)
    }
}
