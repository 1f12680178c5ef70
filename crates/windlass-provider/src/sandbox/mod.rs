//! Hosts made of Linux namespaces and a cgroup, on a bridge of this machine.
//!
//! ```text
//! hub ─► launcher ─► init (PID 1 of the sandbox) ─► agent ─► etcd, kubelet, …
//!        plugs in the cable, records the init, and ends
//! ```
//!
//! Nothing ties a sandbox to the hub, so it outlives it. Every step can be repeated after a crash.

pub mod bridge;
pub mod exec;
mod firewall;
pub mod init;
pub mod launch;
mod mounts;
pub mod preflight;

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bridge::Bridge;
use serde::{Deserialize, Serialize};
use windlass_agent::{Folder, Settings};
use windlass_api::{Digest, Name, Uid};
use windlass_system::keys::Claims;
use windlass_system::network::Netlink;
use windlass_system::process::{
    ProcessId, {self},
};
use windlass_system::{cgroup, files, kernel};

/// Where a sandbox sees the machine's download cache.
pub const SHARED_CACHE: &str = "/var/cache/windlass";

/// What a sandbox is made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    /// Its Host's UID.
    pub host: Uid,
    /// Its host name.
    pub name: Name,
    /// The Machine that it is for, unless it is bare.
    pub machine: Option<Uid>,
    /// Its address.
    pub address: Ipv4Addr,
    /// The bridge that it is on.
    pub bridge: Bridge,
    /// The machine's download cache.
    pub cache: PathBuf,
    /// Whether it goes first when processors are scarce, so that busy workers cannot starve a control plane.
    pub has_priority: bool,
}

/// What the kernel holds for a sandbox. Each part is recorded before it can do anything.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Traces {
    cgroups: Vec<PathBuf>,
    init: Option<ProcessId>,
}

/// One sandbox's folder.
#[derive(Clone, Debug)]
pub struct Sandbox(PathBuf);

impl Sandbox {
    /// The sandbox of `host`, among those in `folder`.
    pub fn of(folder: &Path, host: Uid) -> Self {
        Self(folder.join(host.to_string()))
    }

    /// Every sandbox of which anything exists in `folder`, by its Host's UID.
    pub fn all(folder: &Path) -> Result<Vec<(Uid, Self)>> {
        let mut all = Vec::new();
        if folder.exists() {
            for entry in std::fs::read_dir(folder)
                .with_context(|| format!("cannot read {}", folder.display()))?
            {
                let entry = entry?;
                all.extend(
                    entry
                        .file_name()
                        .to_str()
                        .and_then(|name| name.parse().ok())
                        .map(|host| (host, Self(entry.path()))),
                );
            }
        }
        Ok(all)
    }

    /// What it was made from; nothing, if a crash came before that was stored.
    pub fn spec(&self) -> Result<Option<Spec>> {
        files::load(&self.0.join("sandbox.json"))
    }

    fn traces(&self) -> Result<Traces> {
        Ok(files::load(&self.0.join("traces.json"))?.unwrap_or_default())
    }

    fn record(&self, traces: &Traces) -> Result<()> {
        files::save(&self.0.join("traces.json"), traces)
    }

    fn root(&self) -> PathBuf {
        self.0.join("root")
    }

    fn agent(&self) -> Folder {
        Folder(self.root().join(Folder::USUAL.trim_start_matches('/')))
    }

    /// A launcher can outlive the hub that started it, so all changes take turns.
    fn lock(&self) -> Result<File> {
        let folder = File::open(&self.0)?;
        folder.lock()?;
        Ok(folder)
    }

    async fn take_turn(&self) -> Result<File> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || this.lock()).await?
    }

    /// Its init and the digest of its agent's key, if it runs.
    pub async fn running(&self) -> Result<Option<(ProcessId, Digest)>> {
        let _turn = self.take_turn().await?;
        let Some(init) = self.traces()?.init.filter(|init| init.is_running()) else {
            return Ok(None);
        };
        Ok(Some((
            init,
            Claims::of_pem(&self.agent().identity()?.certificate)?.key,
        )))
    }

    /// Makes it if need be, and starts it unless it runs. Its disk and key are kept from any earlier start.
    pub async fn start(&self, spec: &Spec, agent: &Settings) -> Result<(ProcessId, Digest)> {
        files::create_dir(&self.0, 0o700)?;
        files::save(&self.0.join("sandbox.json"), spec)?;
        files::create_dir(&self.root(), 0o755)?;
        std::os::unix::fs::chown(self.root(), Some(0), Some(0))?;
        files::save(&self.agent().settings(), agent)?;
        self.agent().identity()?;

        let mut launcher = process::windlass();
        kernel::detach(
            launcher
                .args(["internal", "sandbox-launch"])
                .arg(&self.0)
                .stdin(Stdio::null()),
        );
        let output = tokio::process::Command::from(launcher)
            .output()
            .await
            .context("cannot start the launcher")?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
                .trim()
                .trim_start_matches("error: ")
        );
        self.running()
            .await?
            .context("the sandbox ended as soon as it had started")
    }

    /// Powers it off. Its disk stays.
    pub async fn stop(&self) -> Result<()> {
        let _turn = self.take_turn().await?;
        self.clear().await
    }

    /// Has its agent stop all that it runs, in order. Its power stays on.
    pub async fn halt(&self) -> Result<()> {
        windlass_agent::halt(&Folder(
            self.root().join(Folder::USUAL.trim_start_matches('/')),
        ))
        .await
    }

    /// Powers it off and removes its disk.
    pub async fn destroy(&self) -> Result<()> {
        if !self.0.exists() {
            return Ok(());
        }
        let _turn = self.take_turn().await?;
        self.clear().await?;
        // The sandbox's mounts were in its own namespace, and are gone with it. The spec goes last: it holds the address.
        let (root, folder) = (self.root(), self.0.clone());
        tokio::task::spawn_blocking(move || {
            files::remove(&root).and_then(|()| files::remove(&folder))
        })
        .await?
    }

    /// Removes all that the kernel holds for it.
    async fn clear(&self) -> Result<()> {
        let traces = self.traces()?;
        if let Some(init) = traces.init {
            // The end of a PID namespace's first process is the end of all in it.
            init.stop(Duration::ZERO).await?;
        }
        if let Some(spec) = self.spec()? {
            Netlink::open()?.delete(&spec.near_end()).await?;
        }
        for group in &traces.cgroups {
            cgroup::remove(group).await?;
        }
        Ok(())
    }
}

impl Spec {
    /// The end of its cable that is in the bridge.
    fn near_end(&self) -> String {
        format!("wl{}b", self.host.short())
    }

    /// The other end, until the sandbox renames it.
    fn far_end(&self) -> String {
        format!("wl{}s", self.host.short())
    }
}
