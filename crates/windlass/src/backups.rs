//! The keys and the storage of backups, as a user on this machine reaches them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
pub use windlass_actions::restore::{refusal, scratch};
use windlass_api::Location;
use windlass_backup::{Access, Key, Storage};
use windlass_linux::files;

use crate::ui::BadInput;

pub fn read_key(file: &Path) -> Result<Key> {
    Ok(Key::read(file).map_err(BadInput::of)?)
}

/// AWS's usual variables, with the certificate authority itself in place of the name of its file.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct BucketAccess(BTreeMap<String, String>);

impl BucketAccess {
    /// What this process's environment has for that location.
    pub fn find(location: &Location) -> Result<Self> {
        if !matches!(location, Location::S3 { .. }) {
            return Ok(Self::default());
        }
        let read = |name: &&str| Some((name.to_string(), std::env::var(name).ok()?));
        let mut variables = BTreeMap::from_iter(Access::VARIABLES.iter().filter_map(read));
        if let Some(authority) = variables.get_mut(Access::AUTHORITY_VARIABLE) {
            let text = files::read(Path::new(authority)).context(Access::AUTHORITY_VARIABLE);
            *authority = text.map_err(BadInput::of)?;
        }
        Ok(Self(variables))
    }

    pub fn storage(&self, location: &Location) -> Result<Storage> {
        if !matches!(location, Location::S3 { .. }) {
            return Ok(Storage(None));
        }
        let authority = self.0.get(Access::AUTHORITY_VARIABLE).map(String::as_bytes);
        let access = Access::from(|name| self.0.get(name).cloned(), authority);
        Ok(Storage(Some(access.map_err(BadInput::of)?)))
    }
}

/// A bucket's keys come from AWS's usual variables.
pub fn storage(location: &Location) -> Result<Storage> {
    BucketAccess::find(location)?.storage(location)
}
