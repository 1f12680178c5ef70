//! Reading a certificate.

use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use windlass_api::protocol::{Identity, Secret};
use windlass_api::{CredentialId, Digest};
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc4519::{COMMON_NAME, ORGANIZATION_NAME};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};
use x509_cert::name::Name;
use x509_cert::time::Time;

use super::bearer::CREDENTIAL_GROUP;
use super::digest::sha256;
use super::key_pair::key_digest;
use crate::{Error, Result};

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
    pub addresses: Vec<IpAddr>,
    /// The digest of its public key.
    pub key: Digest,
    /// When it is valid, in seconds since 1970.
    pub life: Range<i64>,
    /// The common name of its authority.
    pub issuer: Option<String>,
    /// Whether it is an authority below which there may be another.
    pub signs_authorities: bool,
}

impl Claims {
    /// The ID of the kubeconfig that it is in, if it has one.
    pub fn credential(&self) -> Option<CredentialId> {
        self.groups
            .iter()
            .find_map(|group| group.strip_prefix(CREDENTIAL_GROUP)?.parse().ok())
    }

    /// How much of its life has passed, in hundredths.
    pub fn age(&self) -> i64 {
        (now() - self.life.start) * 100 / (self.life.end - self.life.start).max(1)
    }

    /// Whether it is in the first half of its life. One from a clock that was far ahead is not.
    pub fn is_young(&self) -> bool {
        self.age() < 50 && self.life.start <= now()
    }

    /// Whether it is a certificate for this private key.
    pub fn is_for(&self, key: &Secret) -> bool {
        key_digest(key).is_ok_and(|digest| digest == self.key)
    }

    /// Whether it names this authority as its issuer.
    pub fn is_from(&self, authority: &Identity) -> bool {
        Self::of_pem(&authority.certificate).is_ok_and(|own| self.issuer == Some(own.name))
    }

    /// Reads a certificate in DER form.
    pub fn of(certificate: &[u8]) -> Result<Self> {
        // An operator's certificate may be from any authority, so its serial number is not judged.
        let certificate = CertificateInner::<Raw>::from_der(certificate)?;
        let content = certificate.tbs_certificate();
        let validity = content.validity();
        let name = attributes(content.subject(), COMMON_NAME).next();
        let constraints = content.get_extension::<BasicConstraints>()?;
        let mut claims = Self {
            issuer: attributes(content.issuer(), COMMON_NAME).next(),
            signs_authorities: constraints
                .is_some_and(|(_, it)| it.ca && it.path_len_constraint != Some(0)),
            name: name.ok_or(Error::Nameless)?,
            groups: attributes(content.subject(), ORGANIZATION_NAME).collect(),
            hosts: Vec::new(),
            addresses: Vec::new(),
            key: sha256(&content.subject_public_key_info().to_der()?),
            life: seconds(validity.not_before)..seconds(validity.not_after),
        };
        let (_, SubjectAltName(names)) = content.get_extension()?.unwrap_or_default();
        for name in names {
            match name {
                GeneralName::DnsName(host) => claims.hosts.push(host.to_string()),
                GeneralName::IpAddress(address) => {
                    let bytes = address.as_bytes();
                    claims
                        .addresses
                        .extend(<[u8; 4]>::try_from(bytes).map(IpAddr::from));
                    claims
                        .addresses
                        .extend(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
                }
                _ => {}
            }
        }
        Ok(claims)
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

fn attributes(name: &Name, kind: ObjectIdentifier) -> impl Iterator<Item = String> {
    name.iter()
        .filter(move |attribute| attribute.oid == kind)
        .filter_map(|attribute| String::from_utf8(attribute.value.value().into()).ok())
}

fn seconds(time: Time) -> i64 {
    time.to_unix_duration().as_secs().cast_signed()
}

fn now() -> i64 {
    UnixTime::now().as_secs().cast_signed()
}
