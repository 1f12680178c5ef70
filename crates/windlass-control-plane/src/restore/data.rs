//! Giving a new etcd the data of a snapshot.

use std::ffi::OsStr;
use std::fs::File;
use std::path::Path;

use anyhow::Context;
use windlass_linux::{files, programs};

use crate::error::Result;
use crate::plane::ControlPlane;

impl ControlPlane {
    /// Whether its etcd has ever had data, so that a snapshot must not take its place.
    pub fn has_had_data(&self) -> bool {
        self.initialized_marker().exists() || self.data().join("member").exists()
    }

    /// Makes its etcd the only member of a new cluster that holds what `snapshot` does: all of it, or none.
    pub async fn restore(&self, snapshot: &Path) -> Result<()> {
        let program = |name| self.release.program(name);
        let tool = program("etcdutl")
            .or_else(|_| program("etcdctl"))
            .context("restoring takes a Release that has etcdutl or etcdctl")?;
        let draft = self.folder.join("etcd.new");
        let peer = format!("https://{}:{}", self.address, self.etcd_peer_port);
        let flags = [
            format!("--name={}", self.member),
            format!("--initial-cluster={}={peer}", self.member),
            format!("--initial-cluster-token={}", self.member),
            format!("--initial-advertise-peer-urls={peer}"),
        ];

        files::create_dir(&self.folder, 0o755)?;
        files::remove(&draft)?;
        let mut arguments = ["snapshot", "restore"].map(OsStr::new).to_vec();
        arguments.extend([snapshot.as_os_str(), "--data-dir".as_ref(), draft.as_ref()]);
        arguments.extend(flags.iter().map(OsStr::new));
        programs::run(&tool.display().to_string(), arguments, "").await?;
        settle(&draft, self.user)?;
        files::remove(&self.data())?;
        std::fs::rename(&draft, self.data())?;
        Ok(File::open(&self.folder)?.sync_all()?)
    }
}

/// Gives a tree to `user`, or else to the owner of the folder above it, and writes it to the disk.
fn settle(path: &Path, user: Option<u32>) -> Result<()> {
    match user {
        Some(_) => std::os::unix::fs::chown(path, user, user)?,
        None => files::inherit_owner(path)?,
    }
    for entry in files::entries(path) {
        settle(&entry, user)?;
    }
    Ok(File::open(path)?.sync_all()?)
}
