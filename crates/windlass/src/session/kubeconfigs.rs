//! The kubeconfigs that commands leave in the state folder.

use std::path::PathBuf;

use anyhow::Result;
use windlass_api::{CredentialId, Subject};
use windlass_client::kubeconfig_name;
use windlass_client::kubernetes::credentials;
use windlass_linux::files;
use windlass_pki::keys::Claims;

use super::connection::Session;
use crate::home::Home;
use crate::ui::{Format, render};

/// Where commands leave a cluster's kubeconfig. The hub removes it with its cluster.
pub fn saved_kubeconfig(home: &Home, cluster: &Subject) -> PathBuf {
    home.kubeconfigs().join(kubeconfig_name(&cluster.key))
}

async fn credential_in(kubeconfig: &str) -> Option<CredentialId> {
    let (identity, _) = credentials(kubeconfig).await.ok()?;
    Claims::of_pem(&identity?.certificate).ok()?.credential()
}

impl Session {
    /// The file of a kubeconfig for a cluster. A cluster outlives its hub, and so does the one from the last time.
    pub async fn usable_kubeconfig(&self, home: &Home, cluster: &Subject) -> Result<PathBuf> {
        let kubeconfig = saved_kubeconfig(home, cluster);
        match self.save_kubeconfig(home, cluster).await {
            Err(error) if !kubeconfig.exists() || self.check_hub().await.is_ok() => Err(error),
            _ => Ok(kubeconfig),
        }
    }

    /// Leaves a kubeconfig that works in the state folder.
    pub async fn save_kubeconfig(&self, home: &Home, cluster: &Subject) -> Result<PathBuf> {
        let path = saved_kubeconfig(home, cluster);
        let has = credential_in(&files::read(&path).unwrap_or_default()).await;
        if let Some(fresh) = self.kubeconfig(cluster, has).await? {
            files::write(&path, render(&fresh, Format::Yaml)?, files::PRIVATE)?;
        }
        Ok(path)
    }
}
