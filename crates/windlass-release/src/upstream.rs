//! Downloading from where a Release says its files are.

use std::time::Duration;

use rattler_conda_types::{Channel, ChannelConfig};
use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::{RequestBuilder, Response, StatusCode};
use url::Url;
use windlass_api::Architecture;
use windlass_api::objects::Download;
use windlass_linux::Context;

use crate::Result;
use crate::error::fail;

/// Where downloads come from.
pub trait Source: Sync {
    /// A request for the whole of `download`.
    fn request(&self, download: &Download) -> Result<RequestBuilder>;
}

/// The variable that names a mirror of the conda-forge channel.
pub const MIRROR: &str = "WINDLASS_CONDA_MIRROR";

/// The internet, by way of the user's proxy, mirror and CA settings.
pub struct Upstream {
    http: reqwest::Client,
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
        windlass_pki::tls::init();
        let channel = match std::env::var(MIRROR) {
            Ok(mirror) => format!("{}/", mirror.trim_end_matches('/'))
                .parse()
                .with_context(|| format!("{MIRROR} is not a URL"))?,
            Err(_) => {
                let defaults = ChannelConfig::default_with_root_dir("/".into());
                Channel::from_name("conda-forge", &defaults).base_url.into()
            }
        };
        let builder = || {
            reqwest::Client::builder()
                .user_agent(concat!("windlass/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(Duration::from_secs(15))
                .read_timeout(Duration::from_secs(60))
        };
        // A machine behind an air gap may have no authorities, and needs none.
        let without_authorities = |_| builder().tls_certs_only([]).build();
        let http = builder().build().or_else(without_authorities)?;
        Ok(Self { http, channel })
    }

    async fn get(&self, url: &Url, accepts: &str) -> Result<Response> {
        let response = send(self.http.get(url.clone()).header(ACCEPT, accepts)).await;
        let response = response.with_context(|| format!("cannot reach {url}"))?;
        if !response.status().is_success() {
            return fail(format!("{url} answers {}", response.status()));
        }
        Ok(response)
    }

    /// The body of a list or a manifest, neither of which is large.
    pub(crate) async fn read(&self, url: &Url, accepts: &str) -> Result<Vec<u8>> {
        let mut response = self.get(url, accepts).await?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend(chunk);
            if body.len() >= 4 << 20 {
                return fail(format!("{url} is too large to be a checksum or a manifest"));
            }
        }
        Ok(body)
    }

    /// The size of a file, which is read through only if the server does not tell.
    pub(crate) async fn size_of(&self, url: &Url) -> Result<u64> {
        let mut response = self.get(url, "*/*").await?;
        if let Some(size) = response.content_length() {
            return Ok(size);
        }
        let mut size = 0;
        while let Some(chunk) = response.chunk().await? {
            size += chunk.len() as u64;
        }
        Ok(size)
    }
}

impl Source for Upstream {
    fn request(&self, download: &Download) -> Result<RequestBuilder> {
        let folder = match Architecture::NATIVE {
            Architecture::Amd64 => "linux-64",
            Architecture::Arm64 => "linux-aarch64",
        };
        let url = match &download.url {
            Some(url) => url.clone(),
            None => self
                .channel
                .join(&format!("{folder}/{}", download.label()))?,
        };
        Ok(self.http.get(url))
    }
}

/// Sends a request. A registry that wants a token even from a stranger is asked for one. No error holds the address,
/// since a mirror's may have a password in it.
pub(crate) async fn send(request: RequestBuilder) -> reqwest::Result<Response> {
    let sent = async {
        let again = request.try_clone();
        let (http, request) = request.build_split();
        let response = http.execute(request?).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(challenge) = response.headers().get(WWW_AUTHENTICATE)
            && let Some(url) = challenge.to_str().ok().and_then(token_url)
            && let Some(again) = again
        {
            let answer = http.get(url).send().await?.error_for_status()?;
            let grant: Grant = answer.json().await?;
            let token = grant.token.or(grant.access_token).unwrap_or_default();
            return again.bearer_auth(token).send().await;
        }
        Ok(response)
    };
    sent.await.map_err(reqwest::Error::without_url)
}

/// Registries differ in which of these they fill in.
#[derive(serde::Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

/// Where a challenge such as `Bearer realm="…",service="…",scope="…"` says to ask.
fn token_url(challenge: &str) -> Option<Url> {
    let fields = challenge.strip_prefix("Bearer ")?;
    let field = |name: &str| {
        let (_, rest) = fields.split_once(&format!("{name}=\""))?;
        rest.split('"').next()
    };
    let query = ["service", "scope"]
        .into_iter()
        .filter_map(|name| Some((name, field(name)?)));
    Url::parse_with_params(field("realm")?, query).ok()
}
