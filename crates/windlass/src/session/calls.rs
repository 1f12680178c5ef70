//! The calls to the hub's API that several commands make.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use kube::api::DynamicObject;
use reqwest::{Body, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::io::ReaderStream;
use windlass_api::forecast::Forecast;
use windlass_api::operator::{KubeconfigQuery, LogQuery, Operation};
use windlass_api::{CredentialId, Subject};
use windlass_client::hub::send;
use windlass_client::kubeconfig_name;
use windlass_client::kubernetes::credentials;
use windlass_linux::files;
use windlass_pki::keys::Claims;

use super::connection::Session;
use crate::home::Home;
use crate::ui::{Format, render};

/// The path of one part of an object in the hub's API.
pub fn path(Subject { kind, key }: &Subject, part: &str) -> String {
    let namespace = key.namespace_or_default();
    let plural = kind.plural();
    format!("namespaces/{namespace}/{plural}/{}/{part}", key.name)
}

/// Sends a request to the hub, and reads its answer as JSON.
pub async fn call<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    Ok(send(request).await?.json().await?)
}

/// The body of a request that uploads a file.
pub fn upload(file: std::fs::File) -> Body {
    let file = tokio::fs::File::from_std(file);
    Body::wrap_stream(ReaderStream::with_capacity(file, 1 << 18))
}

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

    /// An administrator's kubeconfig; or nothing, if the one whose ID the caller `has` will still do.
    pub async fn kubeconfig(
        &self,
        cluster: &Subject,
        has: Option<CredentialId>,
    ) -> Result<Option<Value>> {
        let request = self.hub()?.get(&path(cluster, "kubeconfig"));
        let request = request.query(&KubeconfigQuery { has });
        call(request.timeout(Duration::from_secs(30))).await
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

    /// What would follow from `objects`, which are as the store would hold them.
    pub async fn forecast(&self, objects: &[DynamicObject]) -> Result<Forecast> {
        self.check_hub().await?;
        let request = self.hub()?.post("plan").json(objects);
        call(request.timeout(Duration::from_secs(120))).await
    }

    pub async fn timeline(&self, cluster: &Subject) -> Result<Vec<Operation>> {
        let request = self.hub()?.get(&path(cluster, "timeline"));
        call(request.timeout(Duration::from_secs(30))).await
    }

    /// A request for the last lines of a log.
    pub fn log_request(&self, machine: &Subject, query: LogQuery) -> Result<RequestBuilder> {
        Ok(self.hub()?.get(&path(machine, "log")).query(&query))
    }
}
