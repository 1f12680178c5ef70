//! The state folder and the download cache.

use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;

use anyhow::{Context, Result, bail};
use windlass_api::protocol::ClusterKeys;
use windlass_client::hub_folder::HubFolder;
use windlass_linux::{files, socket};
use windlass_release::Cache;

use super::site::{Runner, Site};
use super::variables::{CACHE, HOME, KUBECONFIG};
use crate::ui::refuse;

const INSTALLED: &str = "/var/lib/windlass-hub";
const SITE: &str = "site.json";
const STORE: &str = "store";
const HUB: &str = "hub";
const SANDBOXES: &str = "sandboxes";
const BACKUPS: &str = "backups";
const KUBECONFIGS: &str = "kubeconfigs";
const HUB_KUBECONFIG: &str = "hub.kubeconfig";
const KUBECTL_CACHE: &str = "kubectl-cache";
pub const KEEPER_SOCKET: &str = "keeper.sock";
/// All that Windlass puts in the state folder. The site goes last, so that an interrupted purge can be repeated.
const ENTRIES: [&str; 9] = [
    SANDBOXES,
    BACKUPS,
    STORE,
    HUB,
    KUBECONFIGS,
    HUB_KUBECONFIG,
    KUBECTL_CACHE,
    KEEPER_SOCKET,
    SITE,
];

#[derive(Clone, Debug)]
pub struct Home {
    pub state: PathBuf,
    pub downloads: PathBuf,
}

/// The user and group IDs of the person who ran this under sudo.
fn sudoer() -> Option<(u32, u32)> {
    if !rustix::process::geteuid().is_root() {
        return None;
    }
    let id = |variable| env::var(variable).ok()?.parse().ok();
    id("SUDO_UID").zip(id("SUDO_GID"))
}

/// Under sudo this is the person's own, so that their later commands find what `sudo windlass up` made.
fn home_folder() -> Option<PathBuf> {
    let Some((uid, _)) = sudoer() else {
        return env::home_dir();
    };
    let arguments = ["passwd", &uid.to_string()];
    let output = Command::new("getent").args(arguments).output().ok()?;
    let entry = String::from_utf8(output.stdout).ok()?;
    entry.split(':').nth(5).map(Into::into)
}

fn folder(variable: &str, xdg: &str, in_home: &str) -> Result<PathBuf> {
    let read = |variable| env::var_os(variable).filter(|value| !value.is_empty());
    if let Some(named) = read(variable) {
        return Ok(absolute(named)?);
    }
    let usual = || Some(home_folder()?.join(in_home));
    let Some(parent) = read(xdg).map(PathBuf::from).or_else(usual) else {
        bail!("there is no home folder; set {variable}");
    };
    Ok(absolute(parent.join("windlass"))?)
}

fn create_for_user(folder: &Path, mode: u32) -> Result<()> {
    if !folder.exists() {
        files::create_dir(folder, mode)?;
        let (user, group) = sudoer().unzip();
        std::os::unix::fs::chown(folder, user, group)?;
    }
    Ok(())
}

impl Home {
    /// The folders that the environment names; else the user's own hub; else one that is installed on this machine.
    pub fn find() -> Result<Self> {
        let state = folder(HOME, "XDG_STATE_HOME", ".local/state")?;
        let has_own = env::var_os(HOME).is_some() || state.join(SITE).exists();
        if !has_own && Path::new(INSTALLED).exists() {
            return Self::installed();
        }
        let downloads = folder(CACHE, "XDG_CACHE_HOME", ".cache")?;
        Ok(Self { state, downloads })
    }

    /// The folders of a hub that is installed as a service.
    pub fn installed() -> Result<Self> {
        let state = absolute(env::var_os(HOME).unwrap_or(INSTALLED.into()))?;
        let downloads = absolute(env::var_os(CACHE).unwrap_or("/var/cache/windlass".into()))?;
        Ok(Self { state, downloads })
    }

    /// Makes both folders. One that holds someone else's files under Windlass's names is refused.
    pub fn create(&self) -> Result<()> {
        let mut paths = ENTRIES.iter().map(|entry| self.state.join(entry));
        if self.site()?.is_none()
            && let Some(foreign) = paths.find(|path| path.symlink_metadata().is_ok())
        {
            let foreign = foreign.display();
            bail!("{foreign} is not Windlass's; set {HOME} to a folder of its own");
        }
        self.create_folders()
    }

    pub fn create_folders(&self) -> Result<()> {
        create_for_user(&self.state, 0o700)?;
        self.create_cache()
    }

    pub fn create_cache(&self) -> Result<()> {
        create_for_user(&self.downloads, 0o755)
    }

    /// Removes what Windlass put in the state folder, and the folder too if that empties it.
    pub fn purge(&self) -> Result<()> {
        for entry in ENTRIES {
            files::remove(&self.state.join(entry))?;
        }
        let _ = std::fs::remove_dir(&self.state);
        Ok(())
    }

    /// The variables that lead another Windlass process to these folders.
    pub fn variables(&self) -> [(&str, &Path); 2] {
        [(HOME, &self.state), (CACHE, &self.downloads)]
    }

    pub fn cache(&self) -> Cache {
        Cache::new(&self.downloads)
    }

    pub fn site(&self) -> Result<Option<Site>> {
        let entries = std::fs::read_dir(&self.state);
        if entries.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            let state = self.state.display();
            bail!("the hub in {state} belongs to another user; run this with sudo");
        }
        Ok(files::load(&self.state.join(SITE))?)
    }

    pub fn existing_site(&self) -> Result<Site> {
        let state = self.state.display();
        self.site()?
            .with_context(|| format!("there is no hub in {state}; run `windlass up`"))
    }

    /// The site, if its store is its own. `purpose` is what needs that.
    pub fn site_with_store(&self, purpose: &str) -> Result<Site> {
        let site = self.existing_site()?;
        if site.runner == Runner::User {
            refuse!("this hub's store is another cluster; use that cluster's own way to {purpose}");
        }
        Ok(site)
    }

    pub fn save_site(&self, site: &Site) -> Result<()> {
        Ok(files::save(&self.state.join(SITE), site)?)
    }

    /// The store's data and keys, and the records and logs of all that the keeper runs.
    pub fn store(&self) -> PathBuf {
        self.state.join(STORE)
    }

    /// The file of the store's own keys.
    pub fn store_keys(&self) -> PathBuf {
        self.store().join("keys.json")
    }

    pub fn load_store_keys(&self) -> Result<ClusterKeys> {
        files::load(&self.store_keys())?.context("the store has no keys")
    }

    /// Fails if there is a hub here, or a part of one. Sandboxes and backups that have outlived theirs may be.
    pub fn check_is_vacant(&self) -> Result<()> {
        for entry in ENTRIES.iter().rev() {
            let path = self.state.join(entry);
            if path.exists() && ![SANDBOXES, BACKUPS].contains(entry) {
                refuse!(
                    "{} exists; name another folder in {HOME}, or stop this hub and move all but `sandboxes` and `backups` out of its own",
                    path.display()
                );
            }
        }
        Ok(())
    }

    pub fn hub_folder(&self) -> HubFolder {
        HubFolder(self.state.join(HUB))
    }

    /// The backups for which no one has named a place.
    pub fn backups(&self) -> PathBuf {
        self.state.join(BACKUPS)
    }

    pub fn sandboxes(&self) -> PathBuf {
        self.state.join(SANDBOXES)
    }

    pub fn kubeconfigs(&self) -> PathBuf {
        self.state.join(KUBECONFIGS)
    }

    pub fn keeper_is_running(&self) -> bool {
        socket::connect(&self.state, KEEPER_SOCKET).is_ok()
    }

    pub fn hub_kubeconfig(&self) -> PathBuf {
        self.state.join(HUB_KUBECONFIG)
    }

    /// The kubeconfig with which commands reach the store.
    pub fn store_kubeconfig(&self) -> Result<PathBuf> {
        match env::var_os(KUBECONFIG) {
            Some(path) => Ok(path.into()),
            None => self.existing_site().map(|_| self.hub_kubeconfig()),
        }
    }

    pub fn kubectl_cache(&self) -> PathBuf {
        self.state.join(KUBECTL_CACHE)
    }
}
