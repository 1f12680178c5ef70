//! The keys with which users sign releases. They are Ed25519, in PEM form as OpenSSL writes them.

use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use windlass_api::protocol::Secret;
use windlass_api::signing::{Signature, Signer};
use x509_cert::der;
use x509_cert::der::pem::{self, LineEnding};

use super::secrets::random;
use crate::{Error, Result};

/// What comes before the 32 secret bytes in PKCS #8. ring writes a later version, which OpenSSL does not read.
const PKCS8_START: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// The secret half of a key.
pub struct SigningKey(Ed25519KeyPair);

impl SigningKey {
    /// The text of a new key.
    pub fn generate() -> Result<Secret> {
        let key = [PKCS8_START, &random::<32>()?].concat();
        let text = pem::encode_string("PRIVATE KEY", LineEnding::LF, &key);
        Ok(Secret(text.map_err(der::Error::from)?))
    }

    /// Reads that text.
    pub fn read(text: &str) -> Result<Self> {
        let key = PrivatePkcs8KeyDer::from_pem_slice(text.as_bytes()).ok();
        let pair = key.and_then(|key| {
            Ed25519KeyPair::from_pkcs8_maybe_unchecked(key.secret_pkcs8_der()).ok()
        });
        pair.map(Self).ok_or(Error::SigningKey)
    }

    /// Its public half.
    pub fn signer(&self) -> Signer {
        let bytes = self.0.public_key().as_ref();
        Signer(std::array::from_fn(|index| bytes[index]))
    }

    /// Its signature of `message`.
    pub fn sign(&self, message: &[u8]) -> Signature {
        let signature = self.0.sign(message);
        Signature(std::array::from_fn(|index| signature.as_ref()[index]))
    }
}

/// Whether `signature` is what the key of `signer` makes of `message`.
pub fn has_signed(signer: Signer, message: &[u8], signature: Signature) -> bool {
    let key = UnparsedPublicKey::new(&ED25519, signer.0);
    key.verify(message, &signature.0).is_ok()
}
