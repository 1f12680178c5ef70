//! Random bytes, secrets that follow from a key, and text that is sealed with one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use windlass_api::protocol::Secret;

use crate::{Error, Result};

/// Bytes that no one can guess.
pub fn random<const COUNT: usize>() -> Result<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map_err(|_| Error::NoRandomness)?;
    Ok(bytes)
}

/// A secret for one `purpose` that follows from `key`, and tells nothing of it.
pub fn derive(key: &Secret, purpose: impl AsRef<[u8]>) -> [u8; 16] {
    derive_from(key.0.as_bytes(), purpose)
}

/// The same, from bytes. A key of over 64 bytes gives what its SHA-256 digest does.
pub fn derive_from(key: &[u8], purpose: impl AsRef<[u8]>) -> [u8; 16] {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key);
    let tag = hmac::sign(&key, purpose.as_ref());
    std::array::from_fn(|index| tag.as_ref()[index])
}

fn cipher(key: &Secret) -> LessSafeKey {
    let key = UnboundKey::new(&AES_128_GCM, &derive(key, "sealing"));
    LessSafeKey::new(key.expect("AES-128 takes 16 bytes"))
}

/// Text that only the holder of `key` can read, or could have made.
pub fn seal(key: &Secret, mut content: Vec<u8>) -> Result<String> {
    let prefix = random()?;
    let nonce = Nonce::assume_unique_for_key(prefix);
    let sealed = cipher(key).seal_in_place_append_tag(nonce, Aad::empty(), &mut content);
    sealed.map_err(|_| Error::TooLarge)?;
    Ok(BASE64_STANDARD.encode([&prefix[..], &content].concat()))
}

/// What [`seal`] was given.
pub fn unseal(key: &Secret, sealed: &str) -> Result<Vec<u8>> {
    let mut bytes = BASE64_STANDARD.decode(sealed)?;
    let (prefix, content) = bytes.split_first_chunk_mut().ok_or(Error::CutShort)?;
    let nonce = Nonce::assume_unique_for_key(*prefix);
    let opened = cipher(key).open_in_place(nonce, Aad::empty(), content);
    Ok(opened.map_err(|_| Error::WrongSeal)?.to_vec())
}
