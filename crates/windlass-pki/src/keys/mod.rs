//! Keys, certificate authorities and certificates. Every key of a certificate that Windlass makes is ECDSA P-256.

mod at_rest;
mod bearer;
mod claims;
mod digest;
mod issue;
mod key_pair;
mod kubeconfig;
mod secrets;
mod signing;
mod succession;
mod token;

pub use at_rest::encrypt_again;
pub use bearer::{ADMINS, Bearer, credential_group, node_user};
pub use claims::{Claims, renewal_check};
pub use digest::{Hasher, digest_of, sha256};
pub use issue::{bridge, issue, new_authority, new_cluster_keys, sign};
pub use key_pair::{key_digest, new_key, public_key};
pub use kubeconfig::kubeconfig;
pub use secrets::{derive, derive_from, random, seal, unseal};
pub use signing::{SigningKey, has_signed};
pub use succession::{lineage, next_keys};
pub use token::Token;
