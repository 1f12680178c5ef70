//! Clients of the API servers that Windlass runs.

use std::time::Duration;

use anyhow::Result;
use kube::{Client, Config, config::Kubeconfig};

/// A client for a kubeconfig's text. It ignores the environment's proxy, which cannot reach a private network.
pub async fn connect(kubeconfig: &str) -> Result<Client> {
    windlass_system::tls::init();
    let mut config = Config::from_custom_kubeconfig(Kubeconfig::from_yaml(kubeconfig)?, &Default::default()).await?;
    config.proxy_url = None;
    // A refused eviction or a failed health check is an answer, not a reason to ask again.
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(5));
    // Longer than a watch lasts.
    config.read_timeout = Some(Duration::from_secs(300));
    Ok(config.try_into()?)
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
