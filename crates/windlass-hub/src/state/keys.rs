//! The CA that agents pin, with what is left of those before it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use windlass_api::Digest;
use windlass_api::protocol::Identity;
use windlass_pki::keys;

/// An agent that has been off for this many rotations still verifies the hub.
const MOST_BRIDGES: usize = 5;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct HubKeys {
    pub signer: Identity,
    /// The CA before it, for as long as agents are to trust that too.
    pub previous: Option<Identity>,
    /// For each CA, newest first, its certificate from the one before.
    pub bridges: Vec<String>,
    /// A secret that no rotation changes. With another, a password that a server has refused would be tried again.
    pub salt: Digest,
}

impl HubKeys {
    pub fn first(signer: Identity) -> Self {
        Self {
            salt: keys::sha256(signer.key.0.as_bytes()),
            signer,
            previous: None,
            bridges: Vec::new(),
        }
    }

    pub fn next(&self) -> Result<Self> {
        let signer = keys::new_authority(&format!(
            "windlass hub {}",
            windlass_api::Uid::random().short()
        ))?;
        let mut bridges = vec![keys::bridge(&self.signer, &signer)?];
        bridges.extend(self.bridges.iter().take(MOST_BRIDGES - 1).cloned());
        Ok(Self {
            signer,
            previous: Some(self.signer.clone()),
            bridges,
            salt: self.salt,
        })
    }

    /// Each CA that counts, the newest first.
    pub fn all(&self) -> impl Iterator<Item = &Identity> {
        [&self.signer].into_iter().chain(&self.previous)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_of_a_password_is_the_same_before_and_after_a_rotation() {
        let first = keys::new_authority("windlass hub").unwrap();
        let later = HubKeys::first(first.clone()).next().unwrap();
        assert_eq!(
            keys::derive_from(&later.salt.0, "password"),
            keys::derive(&first.key, "password")
        );
    }
}
