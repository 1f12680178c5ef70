//! Clients of the API servers that Windlass runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use windlass_api::protocol::{Identity, Secret};

/// A client for a kubeconfig's text. It ignores the environment's proxy, which cannot reach a private network.
pub async fn connect(kubeconfig: &str) -> Result<Client> {
    windlass_system::tls::init();
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::from_yaml(kubeconfig)?, &Default::default())
            .await?;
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
    let written = |path: &Path| {
        path.metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
    };
    let first = (written(&path), connect(&read_kubeconfig(&path)?).await?);
    let (namespace, held) = (
        first.1.default_namespace().to_owned(),
        Arc::new(tokio::sync::Mutex::new(first)),
    );
    let service = tower::service_fn(move |request| {
        let (path, held) = (path.clone(), held.clone());
        async move {
            let mut held = held.lock().await;
            if let Some(now) = written(&path).filter(|now| held.0 != Some(*now))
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
    let config =
        Config::from_custom_kubeconfig(Kubeconfig::from_yaml(kubeconfig)?, &Default::default())
            .await?;
    let user = serde_json::json!(config.auth_info);
    let file = |field: &str| std::fs::read_to_string(user[field].as_str()?).ok();
    let inline = |field: &str| {
        String::from_utf8(
            BASE64_STANDARD
                .decode(user[format!("{field}-data")].as_str()?)
                .ok()?,
        )
        .ok()
    };
    let pem = |field| inline(field).or_else(|| file(field));
    let identity = pem("client-certificate")
        .zip(pem("client-key"))
        .map(|(certificate, key)| Identity {
            certificate,
            key: Secret(key),
        });
    Ok((
        identity,
        user["token"]
            .as_str()
            .map(String::from)
            .or_else(|| Some(file("tokenFile")?.trim().into())),
    ))
}

/// A kubeconfig file as text that works from any folder.
pub fn read_kubeconfig(path: &Path) -> Result<String> {
    let kubeconfig = Kubeconfig::read_from(std::path::absolute(path)?)
        .with_context(|| format!("cannot read the kubeconfig {}", path.display()))?;
    Ok(serde_json::to_string_pretty(&kubeconfig)?)
}

/// Fails unless a `GET` of `path` succeeds within five seconds.
pub async fn probe(client: &Client, path: &str) -> Result<()> {
    let answer = client.request_text(http::Request::get(path).body(Vec::new())?);
    match tokio::time::timeout(Duration::from_secs(5), answer).await {
        Ok(answer) => answer.map(drop).map_err(plain),
        Err(_) => anyhow::bail!("no answer in 5 s"),
    }
}

/// An error in the API server's own words, without the wrapping.
pub fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!("{}", status.message),
        other => other.into(),
    }
}

/// Whether the API server answered with this HTTP status.
pub fn has_status(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}
