//! Keys and certificates, which travel apart from assignments.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A secret in PEM or base64 form. It does not show in debug output.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("(secret)")
    }
}

/// The login to a registry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Login {
    /// The user's name.
    pub username: String,
    /// The password or token.
    pub password: Secret,
}

/// Logins by the host, and any port, that each is for.
pub type Logins = std::collections::BTreeMap<String, Login>;

/// A certificate and its private key, in PEM form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The certificate.
    pub certificate: String,
    /// The private key.
    pub key: Secret,
}

/// The body of `POST /v1/machines/{uid}/certificates`: a worker's public keys, in PEM form.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerKeys {
    /// The kubelet's.
    pub kubelet: String,
    /// kube-proxy's.
    pub proxy: String,
}

/// A worker's certificates, in PEM form. The hub chooses every name in them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerCertificates {
    /// The generation of keys that they are from.
    #[serde(default)]
    pub generation: crate::objects::KeyGeneration,
    /// What the cluster's workers sign their frames with, and then any other key that they take.
    #[serde(default)]
    pub elections: Vec<Secret>,
    /// Each of the cluster's CAs that is trusted.
    pub authority: String,
    /// The kubelet's, as a client and as a server.
    pub kubelet: String,
    /// kube-proxy's.
    pub proxy: String,
}

/// The hub's record of one cluster, which only that hub can open. Each replica keeps a copy, from
/// `GET /v1/machines/{uid}/record`, and gives it to a restored hub at `POST /v1/records`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedRecord {
    /// Changes whenever any object in it does.
    pub version: crate::Digest,
    /// The record, encrypted and in base64.
    pub sealed: String,
}

/// The query of a call for a [`SealedRecord`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordQuery {
    /// The version that the replica has. While that is the newest, the answer is `null`.
    pub has: Option<crate::Digest>,
}

/// The answer to `GET /v1/machines/{uid}/bgp-passwords`: by its Secret's name, each password or why there is none.
pub type BgpPasswords = std::collections::BTreeMap<crate::Name, Result<Secret, String>>;
