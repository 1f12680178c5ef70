//! Calls to the hub's endpoint.

use std::time::Duration;

use reqwest::dns::{Addrs, Resolve, Resolving};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use windlass_api::protocol::{Directory, HUB_NAME, Identity};
use windlass_api::{Digest, HubAddress};
use windlass_linux::Context;
use windlass_pki::{keys, tls};

use crate::{Error, Result};

/// Calls the hub at one address, checking its fixed name against a pinned authority.
#[derive(Clone, Debug)]
pub struct HubClient {
    http: reqwest::Client,
    name: &'static str,
    port: u16,
}

/// Answers for the hub's fixed name with the addresses of its real one, looked up afresh for each connection.
struct Alias(HubAddress);

impl Resolve for Alias {
    fn resolve(&self, _: reqwest::dns::Name) -> Resolving {
        let address = self.0.to_string();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host(address).await?) as Addrs) })
    }
}

impl HubClient {
    /// A client that introduces itself as `identity`, and with a bearer token of the store's if it has one.
    pub fn new(
        address: &HubAddress,
        authority: &str,
        identity: &Identity,
        token: Option<&str>,
    ) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Some(token) = token {
            let header = format!("Bearer {token}").parse();
            headers.insert(AUTHORIZATION, header.context("the token is not valid")?);
        }
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls::client(authority, identity)?)
            .default_headers(headers);
        Self::build(address, builder)
    }

    /// A client that believes any server. It is for the greeting alone, whose answer is checked against a token.
    pub fn unverified(address: &HubAddress, identity: &Identity) -> Result<Self> {
        tls::init();
        let pem = format!("{}{}", identity.certificate, identity.key.0);
        let builder = reqwest::Client::builder()
            .tls_danger_accept_invalid_certs(true)
            .identity(reqwest::Identity::from_pem(pem.as_bytes())?);
        Self::build(address, builder)
    }

    fn build(address: &HubAddress, builder: reqwest::ClientBuilder) -> Result<Self> {
        let builder = builder
            .dns_resolver(Alias(address.clone()))
            .no_proxy()
            .connect_timeout(Duration::from_secs(5));
        Ok(Self {
            http: builder.build()?,
            name: HUB_NAME,
            port: address.port,
        })
    }

    /// The same, for another of the names that the hub's port answers to.
    pub(crate) fn under_name(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// Starts a `GET` of `/v1/{path}`.
    pub fn get(&self, path: &str) -> reqwest::RequestBuilder {
        self.http.get(self.url(path))
    }

    /// Starts a `POST` to `/v1/{path}`.
    pub fn post(&self, path: &str) -> reqwest::RequestBuilder {
        self.http.post(self.url(path))
    }

    /// Starts a `DELETE` of `/v1/{path}`.
    pub fn delete(&self, path: &str) -> reqwest::RequestBuilder {
        self.http.delete(self.url(path))
    }

    fn url(&self, path: &str) -> String {
        format!("https://{}:{}/v1/{path}", self.name, self.port)
    }
}

/// The digest by which an agent says which directory it has.
pub fn digest_of(directory: &Directory) -> Digest {
    let Directory {
        addresses,
        authority,
    } = directory;
    keys::sha256(
        serde_json::json!([addresses, authority])
            .to_string()
            .as_bytes(),
    )
}

/// Sends a call to the hub. A refusal becomes an error in the hub's own words.
pub async fn send(request: reqwest::RequestBuilder) -> Result<reqwest::Response> {
    let response = request.send().await.map_err(reqwest::Error::without_url);
    let response = response.context("cannot reach the hub")?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let mut message = response.text().await?;
    if message.is_empty() {
        message = format!("the hub answers {status}");
    }
    let status = status.as_u16();
    Err(Error::Refused { status, message })
}
