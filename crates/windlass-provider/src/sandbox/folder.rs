//! One sandbox's folder, and starting, stopping and destroying what it records.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};
use windlass_api::protocol::AgentSettings;
use windlass_api::{Digest, HostId};
use windlass_linux::network::Netlink;
use windlass_linux::process::{self, ProcessId};
use windlass_linux::{cgroup, files, kernel};
use windlass_pki::keys::{self, Claims};

use super::spec::Spec;
use crate::error::Result;

/// What the kernel holds for a sandbox. Each part is recorded before it can do anything.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Traces {
    pub cgroups: Vec<PathBuf>,
    pub init: Option<ProcessId>,
}

/// One sandbox's folder.
#[derive(Clone, Debug)]
pub struct Sandbox(pub(super) PathBuf);

impl Sandbox {
    /// The sandbox of `host`, among those in `folder`.
    pub fn of(folder: &Path, host: HostId) -> Self {
        Self(folder.join(host.to_string()))
    }

    /// Every sandbox of which anything exists in `folder`.
    pub fn all(folder: &Path) -> Result<Vec<(HostId, Self)>> {
        let mut all = Vec::new();
        if !folder.exists() {
            return Ok(all);
        }
        let unreadable = || format!("cannot read {}", folder.display());
        for entry in std::fs::read_dir(folder).with_context(unreadable)? {
            let entry = entry?;
            if let Ok(host) = entry.file_name().to_string_lossy().parse() {
                all.push((host, Self(entry.path())));
            }
        }
        Ok(all)
    }

    /// What it was made from; nothing, if a crash came before that was stored.
    pub fn spec(&self) -> Result<Option<Spec>> {
        Ok(files::load(&self.0.join("sandbox.json"))?)
    }

    pub(super) fn traces(&self) -> Result<Traces> {
        Ok(files::load(&self.0.join("traces.json"))?.unwrap_or_default())
    }

    pub(super) fn record(&self, traces: &Traces) -> Result<()> {
        Ok(files::save(&self.0.join("traces.json"), traces)?)
    }

    pub(super) fn root(&self) -> PathBuf {
        self.0.join("root")
    }

    /// Its agent's folder, as seen from outside.
    pub fn agent_folder(&self) -> PathBuf {
        self.root()
            .join(AgentSettings::FOLDER.trim_start_matches('/'))
    }

    /// The digest of its agent's key. The key is made here, so that the hub knows it before the agent calls.
    fn agent_key(&self) -> anyhow::Result<Digest> {
        let path = self.agent_folder().join(AgentSettings::IDENTITY_FILE);
        let identity = files::load_or_save(&path, || keys::new_authority("windlass agent"))?;
        Ok(Claims::of_pem(&identity.certificate)?.key)
    }

    /// A launcher can outlive the hub that started it, so all changes take turns.
    pub(super) fn lock(&self) -> Result<File> {
        let folder = File::open(&self.0)?;
        folder.lock()?;
        Ok(folder)
    }

    async fn take_turn(&self) -> Result<File> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || this.lock()).await?
    }

    /// The digest of its agent's key, if it runs.
    pub(super) async fn running(&self) -> Result<Option<Digest>> {
        let _turn = self.take_turn().await?;
        if !self.traces()?.init.is_some_and(ProcessId::is_running) {
            return Ok(None);
        }
        Ok(Some(self.agent_key()?))
    }

    /// Makes it if need be, and starts it unless it runs. Its disk and key are kept from any earlier start.
    pub(super) async fn start(&self, spec: &Spec, agent: &AgentSettings) -> Result<()> {
        files::create_dir(&self.0, 0o700)?;
        files::save(&self.0.join("sandbox.json"), spec)?;
        files::create_dir(&self.root(), 0o755)?;
        std::os::unix::fs::chown(self.root(), Some(0), Some(0))?;
        files::save(&self.agent_folder().join(AgentSettings::FILE), agent)?;
        self.agent_key()?;

        let mut launcher = process::windlass();
        launcher.args(["internal", "sandbox-launch"]).arg(&self.0);
        kernel::detach(launcher.stdin(Stdio::null()));
        let output = tokio::process::Command::from(launcher).output().await;
        let output = output.context("cannot start the launcher")?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(anyhow!("{}", complaint.trim().trim_start_matches("error: ")).into());
        }
        let running = self.running().await?;
        running.context("the sandbox ended as soon as it had started")?;
        Ok(())
    }

    /// Powers it off. Its disk stays.
    pub async fn stop(&self) -> Result<()> {
        let _turn = self.take_turn().await?;
        self.clear().await
    }

    /// Powers it off and removes its disk.
    pub async fn destroy(&self) -> Result<()> {
        if !self.0.exists() {
            return Ok(());
        }
        let _turn = self.take_turn().await?;
        self.clear().await?;
        // The sandbox's mounts were in its own namespace, and are gone with it. The spec goes last: it holds the address.
        for folder in [self.root(), self.0.clone()] {
            tokio::task::spawn_blocking(move || files::remove(&folder)).await??;
        }
        Ok(())
    }

    /// Removes all that the kernel holds for it.
    pub(super) async fn clear(&self) -> Result<()> {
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
