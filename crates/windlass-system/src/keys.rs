//! Keys, certificate authorities and certificates. New keys are ECDSA P-256; stored ones may be P-384.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, SanType, SubjectPublicKeyInfo,
};
use ring::aead::{Aad, Nonce};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use time::OffsetDateTime;
use windlass_api::objects::YEAR;
use windlass_api::protocol::{ClusterKeys, Identity, Secret};
use windlass_api::{Digest, Name};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;
use x509_parser::prelude::FromDer;

/// The group that a cluster's spoke binds to `cluster-admin`. Unlike `system:masters`, it can be unbound.
pub const ADMINS: &str = "windlass:admins";

/// The start of the group that tells one kubeconfig from another, so that it can be revoked.
const CREDENTIAL_GROUP: &str = "windlass:credential:";

/// The group of the kubeconfig with this ID.
pub fn credential_group(id: windlass_api::Uid) -> String {
    format!("{CREDENTIAL_GROUP}{id}")
}

/// The user name of a Node's kubelet. Its kube-proxy has that as a group, and so is refused when the kubelet is.
pub fn node_user(name: &Name) -> String {
    format!("system:node:{name}")
}

/// How long before it is issued a certificate begins, at most, for clocks that differ.
const GRACE: Duration = Duration::from_hours(1);

/// Who a certificate is for.
#[derive(Clone, Debug, Default)]
pub struct Bearer {
    /// The user name.
    pub name: String,
    /// The user's groups.
    pub groups: Vec<String>,
    /// The names at which it serves.
    pub hosts: Vec<String>,
    /// The addresses at which it serves. With neither names nor addresses, it is only a client.
    pub addresses: Vec<Ipv4Addr>,
    /// How long its certificate lasts, unless that is a year.
    pub life: Option<Duration>,
}

impl Bearer {
    /// The same, with a certificate that lasts this long.
    pub fn lasting(self, life: Duration) -> Self {
        Self {
            life: Some(life),
            ..self
        }
    }

    /// The same, with a certificate that is good for this many seconds from now.
    pub fn valid_for(self, seconds: u32) -> Self {
        let wanted = Duration::from_secs(seconds.into());
        self.lasting(wanted + GRACE.min(wanted / 9))
    }

    /// A client in no group.
    pub fn user(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// A client in one group.
    pub fn member(name: impl Into<String>, group: &str) -> Self {
        Self {
            groups: vec![group.into()],
            ..Self::user(name)
        }
    }

    /// A server of one name.
    pub fn server(host: &str) -> Self {
        Self {
            hosts: vec![host.into()],
            ..Self::user(host)
        }
    }

    /// A Node's kubelet.
    pub fn node(name: &Name) -> Self {
        Self::member(node_user(name), "system:nodes")
    }

    fn parameters(&self) -> Result<CertificateParams> {
        let mut parameters = CertificateParams::new(self.hosts.clone())?;
        parameters.subject_alt_names.extend(
            self.addresses
                .iter()
                .map(|&address| SanType::IpAddress(address.into())),
        );
        parameters.distinguished_name = DistinguishedName::new();
        for (group, nth) in self.groups.iter().zip(0..) {
            let kind = if nth == 0 {
                DnType::OrganizationName
            } else {
                DnType::CustomDnType(vec![2, 5, 4, STAND_INS + nth])
            };
            parameters.distinguished_name.push(kind, group);
        }
        parameters
            .distinguished_name
            .push(DnType::CommonName, &self.name);
        let life = self.life.unwrap_or(Duration::from_secs(YEAR.into()));
        parameters.not_before = OffsetDateTime::now_utc() - GRACE.min(life / 10);
        parameters.not_after = parameters.not_before + life;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        Ok(parameters)
    }
}

/// An API server checks a certificate for every request, and takes ten times as long with rcgen's default, P-384.
fn generate() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

/// A new private key.
pub fn new_key() -> Result<Secret> {
    Ok(Secret(generate()?.serialize_pem()))
}

/// The public half of a key, in PEM form.
pub fn public_key(key: &Secret) -> Result<String> {
    Ok(KeyPair::from_pem(&key.0)?.public_key_pem())
}

/// A new certificate authority, good for twenty years. It also serves as an agent's self-signed identity.
pub fn new_authority(name: &str) -> Result<Identity> {
    let mut parameters = Bearer::user(name)
        .lasting(20 * Duration::from_secs(YEAR.into()))
        .parameters()?;
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters
        .key_usages
        .extend([KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign]);
    let key = generate()?;
    Ok(Identity {
        certificate: parameters.self_signed(&key)?.pem(),
        key: Secret(key.serialize_pem()),
    })
}

/// Bytes that no one can guess.
pub fn random<const COUNT: usize>() -> Result<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    SystemRandom::new()
        .fill(&mut bytes)
        .map_err(|_| anyhow!("the kernel gives no random numbers"))?;
    Ok(bytes)
}

/// All the keys of a new cluster.
pub fn new_cluster_keys() -> Result<ClusterKeys> {
    let encryption = random::<32>()?;
    Ok(ClusterKeys {
        cluster: new_authority("kubernetes")?,
        front_proxy: new_authority("front-proxy")?,
        etcd: new_authority("etcd")?,
        service_account: new_key()?,
        encryption: Secret(BASE64_STANDARD.encode(encryption)),
    })
}

/// A certificate for a key that was made elsewhere.
pub fn sign(authority: &Identity, bearer: &Bearer, public_key: &str) -> Result<String> {
    let mut parameters = bearer.parameters()?;
    parameters.use_authority_key_identifier_extension = true;
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    if !parameters.subject_alt_names.is_empty() {
        parameters
            .extended_key_usages
            .push(ExtendedKeyUsagePurpose::ServerAuth);
    }
    let issuer = Issuer::from_ca_cert_pem(
        &authority.certificate,
        Signer(KeyPair::from_pem(&authority.key.0)?),
    )?;
    let certificate = with_groups(
        parameters
            .signed_by(&SubjectPublicKeyInfo::from_pem(public_key)?, &issuer)?
            .der(),
    );
    let lines: String = certificate
        .chunks(48)
        .map(|line| BASE64_STANDARD.encode(line) + "\n")
        .collect();
    Ok(format!(
        "-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n"
    ))
}

/// Each group is an organisation in a certificate's subject, but rcgen writes an attribute only once. So it is given the
/// others as the attributes 2.5.4.N from this N up, which are renamed both in what is signed and in the result.
const STAND_INS: u64 = 110;

fn with_groups(der: &[u8]) -> Vec<u8> {
    let mut der = der.to_vec();
    for at in 0..der.len() {
        if let [0x06, 0x03, 0x55, 0x04, attribute, 0x0c, ..] = &mut der[at..]
            && u64::from(*attribute) > STAND_INS
        {
            *attribute = 10;
        }
    }
    der
}

struct Signer(KeyPair);

impl rcgen::PublicKeyData for Signer {
    fn der_bytes(&self) -> &[u8] {
        self.0.der_bytes()
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        self.0.algorithm()
    }
}

impl rcgen::SigningKey for Signer {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.0.sign(&with_groups(message))
    }
}

/// A new key with its certificate.
pub fn issue(authority: &Identity, bearer: &Bearer) -> Result<Identity> {
    let key = new_key()?;
    Ok(Identity {
        certificate: sign(authority, bearer, &public_key(&key)?)?,
        key,
    })
}

/// What a certificate says. Reading it does not verify it.
#[derive(Clone, Debug)]
pub struct Claims {
    /// The user name.
    pub name: String,
    /// The user's groups.
    pub groups: Vec<String>,
    /// The names at which it serves.
    pub hosts: Vec<String>,
    /// The addresses at which it serves.
    pub addresses: Vec<Ipv4Addr>,
    /// The digest of its public key.
    pub key: Digest,
    /// When it is valid, in seconds since 1970.
    pub life: Range<i64>,
}

impl Claims {
    /// The ID of the kubeconfig that it is in, if it has one.
    pub fn credential(&self) -> Option<windlass_api::Uid> {
        self.groups
            .iter()
            .find_map(|group| group.strip_prefix(CREDENTIAL_GROUP)?.parse().ok())
    }

    /// How much of its life has passed, in hundredths.
    pub fn age(&self) -> i64 {
        (OffsetDateTime::now_utc().unix_timestamp() - self.life.start) * 100
            / (self.life.end - self.life.start).max(1)
    }

    /// Whether it is in the first half of its life. One from a clock that was far ahead is not.
    pub fn is_young(&self) -> bool {
        self.age() < 50 && self.life.start <= OffsetDateTime::now_utc().unix_timestamp()
    }

    /// Reads a certificate in DER form.
    pub fn of(certificate: &[u8]) -> Result<Self> {
        let (_, certificate) = X509Certificate::from_der(certificate)?;
        let (subject, life) = (certificate.subject(), certificate.validity());
        let alternatives = certificate.subject_alternative_name()?;
        let (mut hosts, mut addresses) = (Vec::new(), Vec::new());
        for name in alternatives
            .iter()
            .flat_map(|extension| &extension.value.general_names)
        {
            match *name {
                GeneralName::DNSName(host) => hosts.push(host.into()),
                GeneralName::IPAddress(&[a, b, c, d]) => addresses.push(Ipv4Addr::new(a, b, c, d)),
                _ => {}
            }
        }
        Ok(Self {
            hosts,
            addresses,
            name: subject
                .iter_common_name()
                .next()
                .context("the certificate names no one")?
                .as_str()?
                .into(),
            groups: subject
                .iter_organization()
                .filter_map(|group| group.as_str().ok().map(Into::into))
                .collect(),
            key: sha256(certificate.public_key().raw),
            life: life.not_before.timestamp()..life.not_after.timestamp(),
        })
    }

    /// Reads a certificate in PEM form.
    pub fn of_pem(certificate: &str) -> Result<Self> {
        Self::of(&CertificateDer::from_pem_slice(certificate.as_bytes())?)
    }
}

/// How often to look at certificates that last this long, so that each is renewed soon after its time.
pub fn renewal_check(life: Duration) -> Duration {
    Duration::from_secs(60).min(life / 30)
}

/// The SHA-256 digest of `bytes`.
pub fn sha256(bytes: &[u8]) -> Digest {
    let mut hasher = Hasher::default();
    hasher.update(bytes);
    hasher.finish()
}

/// A secret for one `purpose` that follows from `key`, and tells nothing of it.
pub fn derive(key: &Secret, purpose: impl AsRef<[u8]>) -> [u8; 16] {
    let tag = ring::hmac::sign(
        &ring::hmac::Key::new(ring::hmac::HMAC_SHA256, key.0.as_bytes()),
        purpose.as_ref(),
    );
    std::array::from_fn(|index| tag.as_ref()[index])
}

fn cipher(key: &Secret) -> Result<ring::aead::LessSafeKey> {
    let key = ring::aead::UnboundKey::new(&ring::aead::AES_128_GCM, &derive(key, "sealing"));
    Ok(ring::aead::LessSafeKey::new(
        key.map_err(|_| anyhow!("the key has the wrong length"))?,
    ))
}

/// Text that only the holder of `key` can read, or could have made.
pub fn seal(key: &Secret, mut content: Vec<u8>) -> Result<String> {
    let nonce = random()?;
    let sealed = cipher(key)?.seal_in_place_append_tag(
        Nonce::assume_unique_for_key(nonce),
        Aad::empty(),
        &mut content,
    );
    sealed.map_err(|_| anyhow!("it is too large to encrypt"))?;
    Ok(BASE64_STANDARD.encode([&nonce[..], &content].concat()))
}

/// What [`seal`] was given.
pub fn unseal(key: &Secret, sealed: &str) -> Result<Vec<u8>> {
    let mut bytes = BASE64_STANDARD.decode(sealed)?;
    let (nonce, content) = bytes.split_first_chunk_mut().context("it is cut short")?;
    let opened =
        cipher(key)?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), content);
    Ok(opened
        .map_err(|_| anyhow!("it was sealed with another key, or has been altered"))?
        .to_vec())
}

/// Takes a SHA-256 digest piece by piece.
pub struct Hasher(ring::digest::Context);

impl Default for Hasher {
    fn default() -> Self {
        Self(ring::digest::Context::new(&ring::digest::SHA256))
    }
}

impl Hasher {
    /// Takes in more bytes.
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The digest of all that was taken in.
    pub fn finish(self) -> Digest {
        let mut digest = [0; 32];
        digest.copy_from_slice(self.0.finish().as_ref());
        Digest(digest)
    }
}

impl std::io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// A kubeconfig that needs no other file.
pub fn kubeconfig(
    name: &str,
    server: impl std::fmt::Display,
    authority: &str,
    user: &Identity,
) -> Value {
    let data = |pem: &str| BASE64_STANDARD.encode(pem);
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {
            "server": format!("https://{server}"),
            "certificate-authority-data": data(authority),
        }}],
        "users": [{"name": name, "user": {
            "client-certificate-data": data(&user.certificate),
            "client-key-data": data(&user.key.0),
        }}],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_authority_on_the_larger_curve_signs_new_keys() {
        let mut parameters = Bearer::user("old").parameters().unwrap();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
        let old = Identity {
            certificate: parameters.self_signed(&key).unwrap().pem(),
            key: Secret(key.serialize_pem()),
        };
        let issued = issue(&old, &Bearer::user("new")).unwrap();
        assert_eq!(
            KeyPair::from_pem(&issued.key.0).unwrap().algorithm(),
            &rcgen::PKCS_ECDSA_P256_SHA256
        );
        let certificate =
            rustls::pki_types::pem::PemObject::from_pem_slice(issued.certificate.as_bytes())
                .unwrap();
        let verifier = crate::tls::signed_by(&old.certificate).unwrap();
        assert!(
            verifier
                .verify_client_cert(&certificate, &[], rustls::pki_types::UnixTime::now())
                .is_ok()
        );
    }
}
