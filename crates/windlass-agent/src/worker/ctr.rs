//! Listing, importing and removing images with containerd's own client.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use windlass_linux::programs;
use windlass_release::image::full_name;

use crate::host::CONTAINERD_SOCKET;

/// The program at this path.
pub(super) struct Ctr(pub PathBuf);

impl Ctr {
    async fn images(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        let connection = ["--address", CONTAINERD_SOCKET, "--namespace", "k8s.io"];
        let mut all = connection.map(OsStr::new).to_vec();
        all.push("images".as_ref());
        all.extend(arguments.iter().map(AsRef::as_ref));
        Ok(programs::run(&self.0.to_string_lossy(), all, "").await?)
    }

    /// Each name, with the digest that it stands for.
    pub async fn list(&self) -> Result<BTreeMap<String, String>> {
        let table = self.images(&["list"]).await?;
        let entry = |row: &str| {
            let mut cells = row.split_whitespace().map(String::from);
            Some((cells.next()?, cells.nth(1)?))
        };
        Ok(table.lines().skip(1).filter_map(entry).collect())
    }

    pub async fn import(&self, archive: &Path, names: &[String]) -> Result<()> {
        self.images(&[Path::new("import"), archive]).await?;
        // This keeps an image from the kubelet's collection, from containerd 1.7 on.
        let label = "io.cri-containerd.pinned=pinned";
        for name in names {
            let _ = self.images(&["label", "--", &full_name(name), label]).await;
        }
        Ok(())
    }

    /// Lets pods name each of these images by its digest too.
    pub async fn alias(
        &self,
        names: &BTreeSet<String>,
        listed: &BTreeMap<String, String>,
    ) -> Result<()> {
        for name in names.iter().filter(|name| !name.contains('@')) {
            if let Some(digest) = listed.get(name) {
                let (repository, _) = name.rsplit_once(':').unwrap_or((name, ""));
                let alias = format!("{repository}@{digest}");
                self.images(&["tag", "--force", "--", name, &alias]).await?;
            }
        }
        Ok(())
    }

    /// An image stays on disk while it is listed by its ID or its digest, so those go too unless it has another name.
    pub async fn remove(&self, name: &str) -> Result<()> {
        let context = || format!("cannot remove {name}");
        let mut aliases = self.list().await.with_context(context)?;
        let digest = aliases.remove(name);
        aliases.retain(|_, other| Some(&*other) == digest.as_ref());
        let mut arguments = vec!["remove", "--", name];
        if aliases.keys().all(|alias| alias.contains("sha256:")) {
            arguments.extend(aliases.keys().map(String::as_str));
        }
        self.images(&arguments).await.with_context(context)?;
        Ok(())
    }
}
