//! TLS settings. Every connection between Windlass's parts authenticates both ends.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use reqwest::dns::{Addrs, Resolve, Resolving};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    ClientConfig, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, ServerConfig,
    SignatureScheme,
};
use windlass_api::protocol::{HUB_NAME, Identity};
use windlass_api::{Fingerprint, HubAddress};

use crate::keys::{
    Bearer, Claims, {self},
};

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it builds with a C compiler alone"
)]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

/// Has kube and reqwest use ring too. Calling it again does nothing.
pub fn init() {
    let _ = provider().install_default();
}

/// The part of a verifier that makes the peer prove its key. `$algorithms` is the field that holds them.
macro_rules! signature_checks {
    ($algorithms:tt) => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12_signature(message, certificate, signature, &self.$algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signature, &self.$algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.$algorithms.supported_schemes()
        }
    };
}

fn roots(authority: &str) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(authority.as_bytes()) {
        roots.add(certificate?)?;
    }
    Ok(roots)
}

fn parts(identity: &Identity) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes())?;
    Ok((
        vec![certificate],
        PrivateKeyDer::from_pem_slice(identity.key.0.as_bytes())?,
    ))
}

/// A client that trusts one authority and nothing else.
pub fn client(authority: &str, identity: &Identity) -> Result<ClientConfig> {
    let (roots, (chain, key)) = (roots(authority)?, parts(identity)?);
    let builder = ClientConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?;
    Ok(builder
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, key)?)
}

/// Has a client of someone else's server trust one authority, or one certificate, or else what this machine trusts.
pub fn trusting(
    builder: reqwest::ClientBuilder,
    authority: Option<&str>,
    fingerprint: Option<Fingerprint>,
) -> Result<reqwest::ClientBuilder> {
    let config = ClientConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?;
    let config = match (authority, fingerprint) {
        (Some(authority), _) => config.with_root_certificates(roots(authority)?),
        (None, Some(expected)) => {
            let verifier = Pinned(expected, provider().signature_verification_algorithms);
            config
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(verifier))
        }
        (None, None) => return Ok(builder),
    };
    Ok(builder.tls_backend_preconfigured(config.with_no_client_auth()))
}

#[derive(Debug)]
struct Pinned(Fingerprint, WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match Fingerprint(keys::sha256(certificate)) {
            shown if shown == self.0 => Ok(ServerCertVerified::assertion()),
            shown => Err(Error::General(format!(
                "the certificate has the fingerprint {shown}"
            ))),
        }
    }

    signature_checks!(1);
}

/// A server that lets in the clients that a verifier does, and issues its own certificate again at half life.
pub struct Server {
    authority: Identity,
    verifier: Arc<dyn ClientCertVerifier>,
    issued: Option<(Claims, Arc<ServerConfig>)>,
}

impl Server {
    /// Its certificates are from `authority`.
    pub fn new(authority: &Identity, verifier: Arc<dyn ClientCertVerifier>) -> Self {
        Self {
            authority: authority.clone(),
            verifier,
            issued: None,
        }
    }

    /// The settings for its next connection. `bearer` is who a new certificate would be for.
    pub fn config(&mut self, bearer: &Bearer) -> Result<Arc<ServerConfig>> {
        if let Some((_, config)) = self.issued.as_ref().filter(|(claims, _)| claims.is_young()) {
            return Ok(config.clone());
        }
        let identity = keys::issue(&self.authority, bearer)?;
        let issued = (
            Claims::of_pem(&identity.certificate)?,
            server(&identity, self.verifier.clone())?,
        );
        Ok(self.issued.insert(issued).1.clone())
    }
}

fn server(identity: &Identity, verifier: Arc<dyn ClientCertVerifier>) -> Result<Arc<ServerConfig>> {
    let (chain, key) = parts(identity)?;
    let builder = ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?;
    Ok(Arc::new(
        builder
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)?,
    ))
}

/// Lets in clients whose certificates `authority` signed.
pub fn signed_by(authority: &str) -> Result<Arc<dyn ClientCertVerifier>> {
    Ok(
        WebPkiClientVerifier::builder_with_provider(roots(authority)?.into(), provider().into())
            .build()?,
    )
}

/// Lets in any client that proves that it holds its certificate's key. The server must then judge the key.
pub fn any_key() -> Arc<dyn ClientCertVerifier> {
    Arc::new(AnyKey(provider().signature_verification_algorithms))
}

#[derive(Debug)]
struct AnyKey(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for AnyKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    signature_checks!(0);
}

/// Calls the hub at one address, checking its fixed name against a pinned authority.
#[derive(Clone, Debug)]
pub struct HubClient {
    http: reqwest::Client,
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
            headers.insert(AUTHORIZATION, format!("Bearer {token}").parse()?);
        }
        let tls = client(authority, identity)?;
        Self::build(
            address,
            reqwest::Client::builder()
                .tls_backend_preconfigured(tls)
                .default_headers(headers),
        )
    }

    /// A client that believes any server. It is for the greeting alone, whose answer is checked against a token.
    pub fn unverified(address: &HubAddress, identity: &Identity) -> Result<Self> {
        init();
        let identity = reqwest::Identity::from_pem(
            format!("{}{}", identity.certificate, identity.key.0).as_bytes(),
        )?;
        Self::build(
            address,
            reqwest::Client::builder()
                .tls_danger_accept_invalid_certs(true)
                .identity(identity),
        )
    }

    fn build(address: &HubAddress, builder: reqwest::ClientBuilder) -> Result<Self> {
        let builder = builder
            .dns_resolver(Alias(address.clone()))
            .no_proxy()
            .connect_timeout(Duration::from_secs(5));
        Ok(Self {
            http: builder.build()?,
            port: address.port,
        })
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
        format!("https://{HUB_NAME}:{}/v1/{path}", self.port)
    }
}

/// Sends a call to the hub. A refusal becomes an error in the hub's own words.
pub async fn send(request: reqwest::RequestBuilder) -> Result<reqwest::Response> {
    let response = request
        .send()
        .await
        .map_err(|error| anyhow::Error::new(error.without_url()).context("cannot reach the hub"))?;
    if !response.status().is_success() {
        let (status, reason) = (response.status(), response.text().await?);
        anyhow::ensure!(
            !reason.is_empty(),
            "the hub answers {status}; if it is older than this binary, run `windlass hub upgrade`"
        );
        anyhow::bail!("{reason}");
    }
    Ok(response)
}
