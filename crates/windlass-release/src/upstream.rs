//! Downloading from where a Release says its files are.

use std::time::Duration;

use anyhow::{Context, Result};
use rattler_conda_types::{Channel, ChannelConfig};
use reqwest::header::WWW_AUTHENTICATE;
use reqwest::{RequestBuilder, Response, StatusCode};
use url::Url;
use windlass_api::Architecture;
use windlass_api::objects::Download;

use crate::Source;

/// The variable that names a mirror of the conda-forge channel.
pub const MIRROR: &str = "WINDLASS_CONDA_MIRROR";

/// The internet, by way of the user's proxy, mirror and CA settings.
pub struct Upstream {
    pub(crate) http: reqwest::Client,
    channel: Url,
}

impl Upstream {
    /// The variables that decide how downloads are made.
    pub const SETTINGS: [&str; 9] = [
        MIRROR,
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
        "HTTPS_PROXY",
        "https_proxy",
        "HTTP_PROXY",
        "http_proxy",
        "NO_PROXY",
        "no_proxy",
    ];

    /// Takes its settings from the environment.
    pub fn new() -> Result<Self> {
        windlass_system::tls::init();
        let channel = match std::env::var(MIRROR) {
            Ok(mirror) => format!("{}/", mirror.trim_end_matches('/'))
                .parse()
                .context(format!("{MIRROR} is not a URL"))?,
            Err(_) => Channel::from_name(
                "conda-forge",
                &ChannelConfig::default_with_root_dir("/".into()),
            )
            .base_url
            .into(),
        };
        let http = || {
            reqwest::Client::builder()
                .user_agent(concat!("windlass/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(Duration::from_secs(15))
                .read_timeout(Duration::from_secs(60))
        };
        // A machine behind an air gap may have no authorities, and needs none.
        Ok(Self {
            http: http()
                .build()
                .or_else(|_| http().tls_certs_only([]).build())?,
            channel,
        })
    }
}

impl Source for Upstream {
    fn request(&self, download: &Download) -> Result<RequestBuilder> {
        let folder = match Architecture::NATIVE {
            Architecture::Amd64 => "linux-64",
            Architecture::Arm64 => "linux-aarch64",
        };
        Ok(self.http.get(match &download.url {
            Some(url) => url.clone(),
            None => self
                .channel
                .join(&format!("{folder}/{}", download.label()))?,
        }))
    }
}

/// Sends a request. A registry that wants a token even from a stranger is asked for one. No error holds the address,
/// since a mirror's may have a password in it.
pub(crate) async fn send(request: RequestBuilder) -> reqwest::Result<Response> {
    let sent = async {
        let again = request.try_clone();
        let (http, request) = request.build_split();
        let response = http.execute(request?).await?;
        let challenge = response
            .headers()
            .get(WWW_AUTHENTICATE)
            .and_then(|header| token_url(header.to_str().ok()?));
        let (StatusCode::UNAUTHORIZED, Some(url), Some(again)) =
            (response.status(), challenge, again)
        else {
            return Ok(response);
        };
        let grant: serde_json::Value = http
            .get(url)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await?;
        again
            .bearer_auth(
                grant["token"]
                    .as_str()
                    .or(grant["access_token"].as_str())
                    .unwrap_or_default(),
            )
            .send()
            .await
    };
    sent.await.map_err(reqwest::Error::without_url)
}

/// Where a challenge such as `Bearer realm="…",service="…",scope="…"` says to ask.
fn token_url(challenge: &str) -> Option<Url> {
    let field = |name: &str| {
        challenge
            .split_once(&format!("{name}=\""))?
            .1
            .split('"')
            .next()
    };
    let query = ["service", "scope"]
        .into_iter()
        .filter_map(|name| Some((name, field(name)?)));
    Url::parse_with_params(
        field("realm").filter(|_| challenge.starts_with("Bearer "))?,
        query,
    )
    .ok()
}
