//! TLS settings. Every connection between Windlass's parts authenticates both ends.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    ServerConfig, SignatureScheme, WantsVerifier,
};
use windlass_api::Fingerprint;
use windlass_api::protocol::Identity;

use crate::Result;
use crate::keys::{self, Bearer, Claims};

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it builds with a C compiler alone"
)]
pub(crate) fn provider() -> CryptoProvider {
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
    let chain = CertificateDer::pem_slice_iter(identity.certificate.as_bytes());
    let key = PrivateKeyDer::from_pem_slice(identity.key.0.as_bytes())?;
    Ok((chain.collect::<Result<_, _>>()?, key))
}

/// A client that trusts one authority and nothing else.
pub fn client(authority: &str, identity: &Identity) -> Result<ClientConfig> {
    let (chain, key) = parts(identity)?;
    let builder = client_builder()?.with_root_certificates(roots(authority)?);
    Ok(builder.with_client_auth_cert(chain, key)?)
}

/// The same, for a client that shows no certificate.
pub fn anonymous_client(authority: &str) -> Result<ClientConfig> {
    let builder = client_builder()?.with_root_certificates(roots(authority)?);
    Ok(builder.with_no_client_auth())
}

fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    let builder = ClientConfig::builder_with_provider(provider().into());
    Ok(builder.with_safe_default_protocol_versions()?)
}

/// Has a client of someone else's server trust one authority, or one certificate, or else what this machine trusts.
pub fn trusting(
    builder: reqwest::ClientBuilder,
    authority: Option<&str>,
    fingerprint: Option<Fingerprint>,
) -> Result<reqwest::ClientBuilder> {
    let config = client_builder()?;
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
        let shown = Fingerprint(keys::sha256(certificate));
        if shown != self.0 {
            let message = format!("the certificate has the fingerprint {shown}");
            return Err(Error::General(message));
        }
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!(1);
}

/// A server that lets in the clients that a verifier does, and issues its own certificate again at half life.
pub struct Server {
    authority: Identity,
    bridges: String,
    verifier: Arc<dyn ClientCertVerifier>,
    issued: Option<(Claims, Arc<ServerConfig>)>,
}

impl Server {
    /// Its certificates are from `authority`.
    pub fn new(authority: &Identity, verifier: Arc<dyn ClientCertVerifier>) -> Self {
        Self {
            authority: authority.clone(),
            bridges: String::new(),
            verifier,
            issued: None,
        }
    }

    /// Has it also show these certificates, which lead from its authority back to earlier ones.
    pub fn with_bridges(self, bridges: String) -> Self {
        Self { bridges, ..self }
    }

    /// The settings for its next connection. `bearer` is who a new certificate would be for.
    pub fn config(&mut self, bearer: &Bearer) -> Result<Arc<ServerConfig>> {
        if let Some((claims, config)) = &self.issued
            && claims.is_young()
        {
            return Ok(config.clone());
        }
        let mut identity = keys::issue(&self.authority, bearer)?;
        let claims = Claims::of_pem(&identity.certificate)?;
        identity.certificate += &self.bridges;
        let config = Arc::new(server(&identity, self.verifier.clone())?);
        self.issued = Some((claims, config.clone()));
        Ok(config)
    }
}

/// A server whose clients show a certificate that `authority` signed, or none.
pub fn open_to_all(identity: &Identity, authority: &str) -> Result<ServerConfig> {
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots(authority)?.into(), provider().into());
    server(identity, verifier.allow_unauthenticated().build()?)
}

fn server(identity: &Identity, verifier: Arc<dyn ClientCertVerifier>) -> Result<ServerConfig> {
    let (chain, key) = parts(identity)?;
    Ok(ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)?)
}

/// A server for browsers, which show no certificate. `chain` and `key` are in PEM form.
pub fn for_browsers(chain: &[u8], key: &[u8]) -> Result<ServerConfig> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
    Ok(ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key)?)?)
}

/// Lets in clients whose certificates `authority` signed.
pub fn signed_by(authority: &str) -> Result<Arc<dyn ClientCertVerifier>> {
    let roots = roots(authority)?.into();
    Ok(WebPkiClientVerifier::builder_with_provider(roots, provider().into()).build()?)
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
