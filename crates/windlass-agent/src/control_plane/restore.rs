//! Giving a new etcd the data of a snapshot.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use windlass_system::{files, programs};

use super::ControlPlane;

impl ControlPlane {
    /// Whether its etcd has ever had data, so that a snapshot must not take its place.
    pub(super) fn has_had_data(&self) -> bool {
        self.founded().exists() || self.data().join("member").exists()
    }

    /// Makes its etcd the only member of a new cluster that holds what `snapshot` does: all of it, or none.
    pub async fn restore(&self, snapshot: &Path) -> Result<()> {
        let tool = self
            .release
            .program("etcdutl")
            .or_else(|_| self.release.program("etcdctl"));
        let tool = tool
            .context("restoring takes a Release that has etcdutl or etcdctl")?
            .display()
            .to_string();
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
        let paths = [
            "snapshot".as_ref(),
            "restore".as_ref(),
            snapshot,
            "--data-dir".as_ref(),
            &draft,
        ]
        .map(OsString::from);
        programs::run(
            &tool,
            paths.into_iter().chain(flags.into_iter().map(Into::into)),
            "",
        )
        .await?;
        settle(&draft, self.user)?;
        files::remove(&self.data())?;
        std::fs::rename(&draft, self.data())?;
        Ok(std::fs::File::open(&self.folder)?.sync_all()?)
    }
}

/// Gives a tree to `user`, or else to the owner of the folder above it, and writes it to the disk.
fn settle(path: &Path, user: Option<u32>) -> Result<()> {
    user.map_or_else(
        || files::inherit_owner(path),
        |_| std::os::unix::fs::chown(path, user, user),
    )?;
    files::entries(path)
        .iter()
        .try_for_each(|entry| settle(entry, user))?;
    Ok(std::fs::File::open(path)?.sync_all()?)
}
