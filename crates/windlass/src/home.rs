//! The state folder and the download cache.

use std::env;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use windlass_api::objects::{ReleaseSpec, YEAR};
use windlass_api::{HubAddress, Name, Uid, Version};
use windlass_provider::sandbox::bridge::Bridge;
use windlass_release::{Cache, catalogue};
use windlass_system::files;

pub const HOME_VARIABLE: &str = "WINDLASS_HOME";
pub const CACHE_VARIABLE: &str = "WINDLASS_CACHE";

/// Names the kubeconfig of a store to use instead of the state folder's own.
pub const KUBECONFIG_VARIABLE: &str = "WINDLASS_KUBECONFIG";

/// Says how long the certificates of the hub and its store last.
pub const CERTIFICATE_VARIABLE: &str = "WINDLASS_CERTIFICATE_SECONDS";
/// Says where the hub serves metrics and its health.
pub const METRICS_VARIABLE: &str = "WINDLASS_METRICS";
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

/// What the first `up` chose, and every later one keeps.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Site {
    pub id: Uid,
    /// The sandboxes' subnet, for a hub that runs sandboxes.
    pub subnet: Option<Ipv4Net>,
    /// Where other machines find the hub. Without it, the hub listens on the sandboxes' bridge alone.
    pub advertise: Option<HubAddress>,
    pub runner: Runner,
    /// The built-in release whose programs have written the store.
    pub store_release: Version,
    /// The release from a bundle that has written it instead, if that is not built in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store_bundle: Option<ReleaseSpec>,
    pub hub_port: u16,
    pub api_port: u16,
    pub etcd_port: u16,
    pub etcd_peer_port: u16,
    /// Whether an `up` has got as far as applying. After that, none applies the demo.
    pub has_been_up: bool,
}

/// What keeps the hub running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Runner {
    /// A keeper that `up` starts.
    Keeper,
    /// A keeper that systemd starts.
    Service,
    /// The user, with `windlass hub --kubeconfig`. The store is then not Windlass's.
    User,
}

impl Site {
    pub fn bridge(&self) -> Option<Bridge> {
        self.subnet.map(|subnet| Bridge {
            id: self.id,
            subnet,
        })
    }

    /// The same site, with a store that is to run from `release`.
    pub fn with_store(self, release: &ReleaseSpec) -> Self {
        let is_built_in = catalogue::built_in()
            .iter()
            .any(|built_in| built_in.spec == *release);
        Self {
            store_release: release.kubernetes,
            store_bundle: (!is_built_in).then(|| release.clone()),
            ..self
        }
    }

    pub fn store_release(&self) -> Result<&ReleaseSpec> {
        let mut known = self
            .store_bundle
            .iter()
            .chain(catalogue::built_in().iter().map(|release| &release.spec));
        let version = self.store_release;
        known
            .find(|release| release.kubernetes == version)
            .with_context(|| format!("the store runs {version}; use a newer Windlass"))
    }
}

pub fn certificate_life() -> Result<Duration> {
    let seconds = env::var(CERTIFICATE_VARIABLE).map_or(Some(YEAR), |text| {
        text.parse().ok().filter(|it| (60..=10 * YEAR).contains(it))
    });
    let refusal = || {
        crate::output::BadInput(format!(
            "{CERTIFICATE_VARIABLE} must be a number from 60 to {}",
            10 * YEAR
        ))
    };
    Ok(Duration::from_secs(seconds.ok_or_else(refusal)?.into()))
}

pub fn metrics_address() -> Result<Option<std::net::SocketAddr>> {
    let refusal = |_| {
        crate::output::BadInput(format!(
            "{METRICS_VARIABLE} must be an IP address and a port, such as 127.0.0.1:9440"
        ))
    };
    Ok(env::var(METRICS_VARIABLE)
        .ok()
        .filter(|text| !text.is_empty())
        .map(|text| text.parse().map_err(refusal))
        .transpose()?)
}

#[derive(Clone, Debug)]
pub struct Home {
    pub state: PathBuf,
    pub downloads: PathBuf,
}

/// The user and group IDs of the person who ran this under sudo.
fn sudoer() -> Option<(u32, u32)> {
    let id = |variable| env::var(variable).ok()?.parse().ok();
    id("SUDO_UID")
        .zip(id("SUDO_GID"))
        .filter(|_| rustix::process::geteuid().is_root())
}

/// Under sudo this is the person's own, so that their later commands find what `sudo windlass up` made.
fn home_folder() -> Option<PathBuf> {
    let Some((uid, _)) = sudoer() else {
        return env::home_dir();
    };
    let entry = std::process::Command::new("getent")
        .arg("passwd")
        .arg(uid.to_string())
        .output()
        .ok()?;
    String::from_utf8(entry.stdout)
        .ok()?
        .split(':')
        .nth(5)
        .map(Into::into)
}

fn folder(variable: &str, xdg: &str, in_home: &str) -> Result<PathBuf> {
    let set = |variable| {
        env::var_os(variable)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let usual = || {
        Some(
            set(xdg)
                .or_else(|| Some(home_folder()?.join(in_home)))?
                .join("windlass"),
        )
    };
    Ok(std::path::absolute(
        set(variable)
            .or_else(usual)
            .with_context(|| format!("there is no home folder; set {variable}"))?,
    )?)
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
        let state = folder(HOME_VARIABLE, "XDG_STATE_HOME", ".local/state")?;
        if env::var_os(HOME_VARIABLE).is_none()
            && !state.join(SITE).exists()
            && Path::new(INSTALLED).exists()
        {
            return Self::installed();
        }
        Ok(Self {
            state,
            downloads: folder(CACHE_VARIABLE, "XDG_CACHE_HOME", ".cache")?,
        })
    }

    /// The folders of a hub that is installed as a service.
    pub fn installed() -> Result<Self> {
        let folder = |variable, usual: &str| {
            std::path::absolute(env::var_os(variable).unwrap_or(usual.into()))
        };
        Ok(Self {
            state: folder(HOME_VARIABLE, INSTALLED)?,
            downloads: folder(CACHE_VARIABLE, "/var/cache/windlass")?,
        })
    }

    /// Makes both folders. One that holds someone else's files under Windlass's names is refused.
    pub fn create(&self) -> Result<()> {
        let foreign = ENTRIES
            .iter()
            .map(|entry| self.state.join(entry))
            .find(|path| path.symlink_metadata().is_ok());
        if let (Some(foreign), None) = (foreign, self.site()?) {
            bail!(
                "{} is not Windlass's; set {HOME_VARIABLE} to a folder of its own",
                foreign.display()
            );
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
        ENTRIES
            .iter()
            .try_for_each(|entry| files::remove(&self.state.join(entry)))?;
        let _ = std::fs::remove_dir(&self.state);
        Ok(())
    }

    /// The variables that lead another Windlass process to these folders.
    pub fn variables(&self) -> [(&str, &Path); 2] {
        [
            (HOME_VARIABLE, &self.state),
            (CACHE_VARIABLE, &self.downloads),
        ]
    }

    pub fn cache(&self) -> Cache {
        Cache::new(&self.downloads)
    }

    pub fn site(&self) -> Result<Option<Site>> {
        let is_closed = std::fs::read_dir(&self.state)
            .is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied);
        anyhow::ensure!(
            !is_closed,
            "the hub in {} belongs to another user; run this with sudo",
            self.state.display()
        );
        files::load(&self.state.join(SITE))
    }

    pub fn existing_site(&self) -> Result<Site> {
        self.site()?.with_context(|| {
            format!(
                "there is no hub in {}; run `windlass up`",
                self.state.display()
            )
        })
    }

    pub fn save_site(&self, site: &Site) -> Result<()> {
        files::save(&self.state.join(SITE), site)
    }

    /// The store's data and keys, and the records and logs of all that the keeper runs.
    pub fn store(&self) -> PathBuf {
        self.state.join(STORE)
    }

    /// The store's own keys.
    pub fn store_keys(&self) -> PathBuf {
        self.store().join("keys.json")
    }

    /// The site, if its store is its own. `what` is what takes that.
    pub fn site_with_store(&self, what: &str) -> Result<Site> {
        let site = self.existing_site()?;
        let refusal = || {
            crate::output::BadInput(format!(
                "this hub's store is another cluster; use that cluster's own way to {what}"
            ))
        };
        Ok(Some(site)
            .filter(|site| site.runner != Runner::User)
            .ok_or_else(refusal)?)
    }

    /// Fails if there is a hub here, or a part of one. Sandboxes and backups that have outlived theirs may be.
    pub fn check_is_vacant(&self) -> Result<()> {
        match ENTRIES
            .iter()
            .filter(|entry| ![SANDBOXES, BACKUPS].contains(entry))
            .map(|entry| self.state.join(entry))
            .rfind(|path| path.exists())
        {
            Some(taken) => bail!(crate::output::BadInput(format!(
                "{} exists; name another folder in {HOME_VARIABLE}, or stop this hub and move all but `sandboxes` and `backups` out of its own",
                taken.display()
            ))),
            None => Ok(()),
        }
    }

    pub fn hub_folder(&self) -> PathBuf {
        self.state.join(HUB)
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

    pub fn hub_kubeconfig(&self) -> PathBuf {
        self.state.join(HUB_KUBECONFIG)
    }

    /// The kubeconfig with which commands reach the store.
    pub fn store_kubeconfig(&self) -> Result<PathBuf> {
        match env::var_os(KUBECONFIG_VARIABLE) {
            Some(path) => Ok(path.into()),
            None => self.existing_site().map(|_| self.hub_kubeconfig()),
        }
    }

    pub fn kubectl_cache(&self) -> PathBuf {
        self.state.join(KUBECTL_CACHE)
    }

    pub fn hub_settings(&self) -> Result<windlass_hub::Settings> {
        let site = self.existing_site()?;
        let (bridge, port) = (site.bridge(), site.hub_port);
        let interface = bridge
            .filter(|_| site.advertise.is_none())
            .map_or(Ipv4Addr::UNSPECIFIED, |bridge| bridge.gateway());
        Ok(windlass_hub::Settings {
            kubeconfig: self.hub_kubeconfig(),
            id: site.id,
            store_release: site.store_release()?.clone(),
            store: (site.runner != Runner::User).then(|| windlass_hub::OwnStore {
                api_port: site.api_port,
                etcd_port: site.etcd_port,
                keys: self.store_keys(),
            }),
            backups: self.backups(),
            certificate_life: certificate_life()?,
            metrics: metrics_address()?,
            listen: SocketAddrV4::new(interface, port),
            address: site.advertise.unwrap_or(HubAddress {
                host: Name::of_address(interface),
                port,
            }),
            folder: self.hub_folder(),
            cache: self.downloads.clone(),
            sandboxes: self.sandboxes(),
            kubeconfigs: self.kubeconfigs(),
            bridge,
        })
    }
}
