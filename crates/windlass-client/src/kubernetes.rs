//! Clients of the API servers that Windlass runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use windlass_api::Key;
use windlass_api::protocol::{Identity, Secret};
use windlass_linux::Context;

use crate::{Error, Result};

/// The name of a cluster's file in the folder of kubeconfigs.
pub fn kubeconfig_name(cluster: &Key) -> String {
    format!("{}.{}.yaml", cluster.name, cluster.namespace_or_default())
}

async fn parse(kubeconfig: &str) -> Result<Config> {
    let kubeconfig = Kubeconfig::from_yaml(kubeconfig)?;
    Ok(Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?)
}

/// A client for a kubeconfig's text. It ignores the environment's proxy, which cannot reach a private network.
pub async fn connect(kubeconfig: &str) -> Result<Client> {
    windlass_pki::tls::init();
    let mut config = parse(kubeconfig).await?;
    config.proxy_url = None;
    // A refused eviction or a failed health check is an answer, not a reason to ask again.
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(15));
    // Longer than a watch lasts.
    config.read_timeout = Some(Duration::from_secs(300));
    Ok(config.try_into()?)
}

/// A client for a kubeconfig file, which goes on with the new certificate whenever that file is replaced.
pub async fn follow(path: PathBuf) -> Result<Client> {
    let written = |path: &Path| path.metadata().ok()?.modified().ok();
    let first_written = written(&path);
    let first = connect(&read_kubeconfig(&path)?).await?;
    let namespace = first.default_namespace().to_owned();
    let held = Arc::new(tokio::sync::Mutex::new((first_written, first)));
    let service = tower::service_fn(move |request| {
        let (path, held) = (path.clone(), held.clone());
        async move {
            let mut held = held.lock().await;
            if let Some(now) = written(&path)
                && held.0 != Some(now)
                && let Ok(kubeconfig) = read_kubeconfig(&path)
                && let Ok(client) = connect(&kubeconfig).await
            {
                *held = (Some(now), client);
            }
            let client = held.1.clone();
            drop(held);
            client.send(request).await
        }
    });
    Ok(Client::new(service, namespace))
}

/// How a kubeconfig's current user proves who they are: by a certificate, a bearer token, or neither.
pub async fn credentials(kubeconfig: &str) -> Result<(Option<Identity>, Option<String>)> {
    let user = serde_json::json!(parse(kubeconfig).await?.auth_info);
    let file = |field: &str| std::fs::read_to_string(user[field].as_str()?).ok();
    let inline = |field: &str| {
        let encoded = user[format!("{field}-data")].as_str()?;
        String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
    };
    let pem = |field| inline(field).or_else(|| file(field));
    let identity = match (pem("client-certificate"), pem("client-key").map(Secret)) {
        (Some(certificate), Some(key)) => Some(Identity { certificate, key }),
        _ => None,
    };
    let token = match user["token"].as_str() {
        Some(token) => Some(token.into()),
        None => file("tokenFile").map(|token| token.trim().into()),
    };
    Ok((identity, token))
}

/// A kubeconfig file as text that works from any folder.
pub fn read_kubeconfig(path: &Path) -> Result<String> {
    let failed = || format!("cannot read the kubeconfig {}", path.display());
    let absolute = std::path::absolute(path).with_context(failed)?;
    let kubeconfig = Kubeconfig::read_from(absolute).with_context(failed)?;
    Ok(serde_json::to_string_pretty(&kubeconfig).with_context(failed)?)
}

/// Fails unless a `GET` of `path` succeeds within five seconds.
pub async fn probe(client: &Client, path: &str) -> Result<()> {
    let request = http::Request::get(path).body(Vec::new());
    let answer = client.request_text(request.map_err(kube::Error::HttpError)?);
    let answer = tokio::time::timeout(Duration::from_secs(5), answer).await;
    answer.ok().context("no answer in 5 s")??;
    Ok(())
}

/// An error in the API server's own words, without the wrapping.
pub fn api_error(error: kube::Error) -> Error {
    error.into()
}

/// Whether the API server answered with this HTTP status.
pub fn has_status(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}
