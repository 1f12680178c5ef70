//! Making certificate authorities and certificates.

use std::net::IpAddr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use windlass_api::objects::YEAR;
use windlass_api::protocol::{ClusterKeys, Identity, Secret};
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::builder::profile::BuilderProfile;
use x509_cert::builder::{self, Builder, CertificateBuilder};
use x509_cert::der::asn1::Ia5String;
use x509_cert::der::oid::db::rfc4519::{COMMON_NAME, ORGANIZATION_NAME};
use x509_cert::der::oid::db::rfc5280::{ID_KP_CLIENT_AUTH, ID_KP_SERVER_AUTH};
use x509_cert::der::pem::LineEnding;
use x509_cert::der::referenced::OwnedToRef;
use x509_cert::der::{Any, DecodePem, EncodePem, Tag};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages,
    SubjectAltName, SubjectKeyIdentifier,
};
use x509_cert::name::{Name, RdnSequence};
use x509_cert::serial_number::SerialNumber;
use x509_cert::spki::SubjectPublicKeyInfoRef;
use x509_cert::time::Validity;
use x509_cert::{Certificate, SubjectPublicKeyInfo, TbsCertificate};

use super::bearer::Bearer;
use super::claims::Claims;
use super::key_pair::{KeyPair, new_key, public_key};
use super::secrets::random;
use crate::Result;

/// A new certificate authority, good for twenty years. It also serves as an agent's self-signed identity.
pub fn new_authority(name: &str) -> Result<Identity> {
    let key = new_key()?;
    let pair = KeyPair::read(&key)?;
    let issuer = subject(&Bearer::user(name))?;
    let certificate = finish(draft_authority(issuer, name, &pair)?, &pair)?;
    Ok(Identity { certificate, key })
}

/// A second certificate for the authority `new`, which `old` has signed.
pub fn bridge(old: &Identity, new: &Identity) -> Result<String> {
    let issuer = Certificate::from_pem(&old.certificate)?;
    let issuer = issuer.tbs_certificate();
    let name = Claims::of_pem(&new.certificate)?.name;
    let mut draft = draft_authority(issuer.subject().clone(), &name, &KeyPair::read(&new.key)?)?;
    name_key_of(issuer, &mut draft)?;
    finish(draft, &KeyPair::read(&old.key)?)
}

/// The length of a path is not limited, so that it can sign its successor.
fn draft_authority(issuer: Name, name: &str, pair: &KeyPair) -> Result<CertificateBuilder<Names>> {
    let bearer = Bearer::user(name).lasting(20 * Duration::from_secs(YEAR.into()));
    let public = &pair.public.0;
    let mut draft = draft(issuer, &bearer, public.clone())?;
    let usages = KeyUsages::DigitalSignature | KeyUsages::KeyCertSign | KeyUsages::CRLSign;
    draft.add_extension(&KeyUsage(usages))?;
    draft.add_extension(&SubjectKeyIdentifier::try_from(public.owned_to_ref())?)?;
    draft.add_extension(&BasicConstraints {
        ca: true,
        path_len_constraint: None,
    })?;
    Ok(draft)
}

fn name_key_of(issuer: &TbsCertificate, draft: &mut CertificateBuilder<Names>) -> Result<()> {
    if let Some((_, SubjectKeyIdentifier(id))) = issuer.get_extension()? {
        draft.add_extension(&AuthorityKeyIdentifier {
            key_identifier: Some(id),
            ..Default::default()
        })?;
    }
    Ok(())
}

pub(super) fn new_encryption_key() -> Result<Secret> {
    Ok(Secret(BASE64_STANDARD.encode(random::<32>()?)))
}

/// All the keys of a new cluster.
pub fn new_cluster_keys() -> Result<ClusterKeys> {
    Ok(ClusterKeys {
        cluster: new_authority("kubernetes")?,
        bridges: Vec::new(),
        front_proxy: new_authority("front-proxy")?,
        etcd: new_authority("etcd")?,
        service_account: new_key()?,
        encryption: new_encryption_key()?,
        encryption_set: Default::default(),
        encryption_config: None,
        lineage: None,
    })
}

/// A new key with its certificate.
pub fn issue(authority: &Identity, bearer: &Bearer) -> Result<Identity> {
    let key = new_key()?;
    let certificate = sign(authority, bearer, &public_key(&key)?)?;
    Ok(Identity { certificate, key })
}

/// A certificate for a key that was made elsewhere.
pub fn sign(authority: &Identity, bearer: &Bearer, public_key: &str) -> Result<String> {
    let issuer = Certificate::from_pem(&authority.certificate)?;
    let issuer = issuer.tbs_certificate();
    let public_key = SubjectPublicKeyInfo::from_pem(public_key)?;
    let mut draft = draft(issuer.subject().clone(), bearer, public_key)?;
    name_key_of(issuer, &mut draft)?;
    let mut purposes = vec![ID_KP_CLIENT_AUTH];
    let names = server_names(bearer)?;
    if !names.is_empty() {
        purposes.push(ID_KP_SERVER_AUTH);
        draft.add_extension(&SubjectAltName(names))?;
    }
    draft.add_extension(&KeyUsage(KeyUsages::DigitalSignature.into()))?;
    draft.add_extension(&ExtendedKeyUsage(purposes))?;
    finish(draft, &KeyPair::read(&authority.key)?)
}

/// Kubernetes reads each organisation as a group, and the common name as the user.
fn subject(bearer: &Bearer) -> Result<Name> {
    let groups = bearer.groups.iter().map(|group| (ORGANIZATION_NAME, group));
    let mut parts = RdnSequence::default();
    for (oid, text) in groups.chain([(COMMON_NAME, &bearer.name)]) {
        let value = Any::new(Tag::Utf8String, text.as_bytes())?;
        parts.push(vec![AttributeTypeAndValue { oid, value }].try_into()?);
    }
    Ok(Name::hazmat_from_rdn_sequence(parts))
}

fn server_names(bearer: &Bearer) -> Result<Vec<GeneralName>> {
    let mut names = Vec::new();
    for host in &bearer.hosts {
        names.push(match host.parse::<IpAddr>() {
            Ok(address) => address.into(),
            Err(_) => GeneralName::DnsName(Ia5String::new(host)?),
        });
    }
    for &address in &bearer.addresses {
        names.push(address.into());
    }
    Ok(names)
}

fn draft(
    issuer: Name,
    bearer: &Bearer,
    key: SubjectPublicKeyInfo,
) -> Result<CertificateBuilder<Names>> {
    let subject = subject(bearer)?;
    let serial = SerialNumber::new(&random::<16>()?)?;
    let life = bearer.validity();
    let validity = Validity::new(life.start.try_into()?, life.end.try_into()?);
    Ok(CertificateBuilder::new(
        Names { issuer, subject },
        serial,
        validity,
        key,
    )?)
}

fn finish(mut draft: CertificateBuilder<Names>, signer: &KeyPair) -> Result<String> {
    let signature = signer.sign(&draft.finalize(signer)?)?;
    Ok(draft.assemble(signature, signer)?.to_pem(LineEnding::LF)?)
}

/// A profile with no rules or extensions of its own. Those that come with the builder are for public websites.
struct Names {
    issuer: Name,
    subject: Name,
}

impl BuilderProfile for Names {
    fn get_issuer(&self, _: &Name) -> Name {
        self.issuer.clone()
    }

    fn get_subject(&self) -> Name {
        self.subject.clone()
    }

    fn build_extensions(
        &self,
        _: SubjectPublicKeyInfoRef,
        _: SubjectPublicKeyInfoRef,
        _: &TbsCertificate,
    ) -> builder::Result<Vec<Extension>> {
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};

    use super::*;
    use crate::tls;

    #[test]
    fn certificate_holds_every_group_and_name_and_only_its_authority_vouches_for_it() {
        let authority = new_authority("one").unwrap();
        let bearer = Bearer {
            groups: vec!["b".into(), "a, O=c".into()],
            hosts: vec!["api.invalid".into(), "192.0.2.1".into()],
            ..Bearer::user("zoë")
        };
        let issued = issue(&authority, &bearer).unwrap();
        let claims = Claims::of_pem(&issued.certificate).unwrap();
        assert!(claims.is_young());
        assert_eq!((claims.name, claims.groups), (bearer.name, bearer.groups));
        assert_eq!(claims.hosts, ["api.invalid"]);
        assert_eq!(claims.addresses[0].to_string(), "192.0.2.1");

        tls::client(&authority.certificate, &issued).unwrap();
        let der = CertificateDer::from_pem_slice(issued.certificate.as_bytes()).unwrap();
        for (signer, is_own) in [(authority, true), (new_authority("one").unwrap(), false)] {
            let verifier = tls::signed_by(&signer.certificate).unwrap();
            let verdict = verifier.verify_client_cert(&der, &[], UnixTime::now());
            assert_eq!(verdict.is_ok(), is_own);
        }
    }
}
