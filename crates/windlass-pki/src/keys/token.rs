//! Reading a bearer token that is a JWT, as those of service accounts and of identity providers are.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, RSA_PKCS1_2048_8192_SHA256,
    UnparsedPublicKey, VerificationAlgorithm,
};
use serde_json::Value;
use windlass_api::protocol::Secret;

use super::key_pair::KeyPair;

/// Those with which an API server signs, one for each kind of key.
const ALGORITHMS: [&dyn VerificationAlgorithm; 3] = [
    &ECDSA_P256_SHA256_FIXED,
    &ECDSA_P384_SHA384_FIXED,
    &RSA_PKCS1_2048_8192_SHA256,
];

/// What a token says. Reading it does not verify it.
pub struct Token<'t> {
    /// Who has issued it.
    pub issuer: String,
    /// When it ends, in seconds since 1970.
    pub expires: Option<i64>,
    /// Whether it is one that a kubelet has mounted into a pod.
    pub is_of_a_pod: bool,
    signed: &'t str,
    signature: Vec<u8>,
}

impl<'t> Token<'t> {
    /// Nothing, for text that is no JWT.
    pub fn read(text: &'t str) -> Option<Self> {
        let (signed, signature) = text.rsplit_once('.')?;
        let claims = BASE64_URL_SAFE_NO_PAD
            .decode(signed.split_once('.')?.1)
            .ok()?;
        let claims: Value = serde_json::from_slice(&claims).ok()?;
        Some(Self {
            issuer: claims["iss"].as_str()?.into(),
            expires: claims["exp"].as_i64(),
            is_of_a_pod: claims["kubernetes.io"]["pod"].is_object(),
            signed,
            signature: BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?,
        })
    }

    /// Whether this private key has signed it.
    pub fn is_signed_by(&self, key: &Secret) -> bool {
        KeyPair::read(key).is_ok_and(|pair| {
            let public = pair.public.0.subject_public_key.raw_bytes();
            ALGORITHMS.into_iter().any(|algorithm| {
                let key = UnparsedPublicKey::new(algorithm, public);
                key.verify(self.signed.as_bytes(), &self.signature).is_ok()
            })
        })
    }
}
