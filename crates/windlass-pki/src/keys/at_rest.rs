//! Secrets as an API server's `secretbox` provider stores them: a prefix that names the key, a nonce, and NaCl's box.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use crypto_secretbox::XSalsa20Poly1305;
use crypto_secretbox::aead::{Aead, KeyInit};
use windlass_api::protocol::{ClusterKeys, Keyring};

use super::secrets::random;
use crate::{Error, Result};

fn cipher(keys: &ClusterKeys) -> Result<XSalsa20Poly1305> {
    let key = BASE64_STANDARD.decode(&keys.encryption.0)?;
    XSalsa20Poly1305::new_from_slice(&key).map_err(|_| Error::Key)
}

/// A stored value under the key of `to`, if it is under another key of `from`.
pub fn encrypt_again(stored: &[u8], from: &Keyring, to: &ClusterKeys) -> Result<Option<Vec<u8>>> {
    let found = from.sets().find_map(|(_, keys)| {
        let rest = stored.strip_prefix(keys.encryption_prefix().as_bytes())?;
        Some((keys, rest))
    });
    let Some((old, rest)) = found.filter(|(old, _)| old.encryption != to.encryption) else {
        return Ok(None);
    };
    let (nonce, sealed) = rest.split_first_chunk::<24>().ok_or(Error::CutShort)?;
    let plain = cipher(old)?.decrypt(nonce.into(), sealed);
    let plain = plain.map_err(|_| Error::WrongSeal)?;
    let nonce = random::<24>()?;
    let sealed = cipher(to)?.encrypt(&nonce.into(), &*plain);
    let sealed = sealed.map_err(|_| Error::TooLarge)?;
    Ok(Some(
        [to.encryption_prefix().as_bytes(), &nonce, &sealed].concat(),
    ))
}
