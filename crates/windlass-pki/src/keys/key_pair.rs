//! Private keys, in the form that signs certificates.

use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair as _};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use windlass_api::protocol::Secret;
use x509_cert::der::asn1::BitString;
use x509_cert::der::oid::db::rfc5912::{ECDSA_WITH_SHA_256, ID_EC_PUBLIC_KEY, SECP_256_R_1};
use x509_cert::der::pem::{self, LineEnding};
use x509_cert::der::{self, Document, EncodePem};
use x509_cert::{AlgorithmIdentifier, SubjectPublicKeyInfo, spki};

use crate::{Error, Result};

/// A new private key. An API server checks a certificate for every request, and P-384 takes ten times as long.
pub fn new_key() -> Result<Secret> {
    let key = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &SystemRandom::new());
    let key = key.map_err(|_| Error::NoRandomness)?;
    let text = pem::encode_string("PRIVATE KEY", LineEnding::LF, key.as_ref());
    Ok(Secret(text.map_err(der::Error::from)?))
}

/// The public half of a key, in PEM form.
pub fn public_key(key: &Secret) -> Result<String> {
    Ok(KeyPair::read(key)?.public.0.to_pem(LineEnding::LF)?)
}

/// Lets the certificate builder work with a key of ring's.
pub(super) struct KeyPair {
    private: EcdsaKeyPair,
    pub public: PublicKey,
}

#[derive(Clone)]
pub(super) struct PublicKey(pub SubjectPublicKeyInfo);

impl KeyPair {
    pub fn read(key: &Secret) -> Result<Self> {
        let key = PrivatePkcs8KeyDer::from_pem_slice(key.0.as_bytes())?;
        let algorithm = &ECDSA_P256_SHA256_ASN1_SIGNING;
        let private =
            EcdsaKeyPair::from_pkcs8(algorithm, key.secret_pkcs8_der(), &SystemRandom::new())
                .map_err(Error::Key)?;
        let public = PublicKey(SubjectPublicKeyInfo {
            algorithm: AlgorithmIdentifier {
                oid: ID_EC_PUBLIC_KEY,
                parameters: Some(SECP_256_R_1.into()),
            },
            subject_public_key: BitString::from_bytes(private.public_key().as_ref())?,
        });
        Ok(Self { private, public })
    }

    pub fn sign(&self, message: &[u8]) -> Result<BitString> {
        let signature = self.private.sign(&SystemRandom::new(), message);
        let signature = signature.map_err(|_| Error::NoRandomness)?;
        Ok(BitString::from_bytes(signature.as_ref())?)
    }
}

impl signature::Keypair for KeyPair {
    type VerifyingKey = PublicKey;

    fn verifying_key(&self) -> PublicKey {
        self.public.clone()
    }
}

impl spki::DynSignatureAlgorithmIdentifier for KeyPair {
    fn signature_algorithm_identifier(&self) -> spki::Result<AlgorithmIdentifier> {
        Ok(AlgorithmIdentifier {
            oid: ECDSA_WITH_SHA_256,
            parameters: None,
        })
    }
}

impl spki::EncodePublicKey for PublicKey {
    fn to_public_key_der(&self) -> spki::Result<Document> {
        Ok(Document::encode_msg(&self.0)?)
    }
}
