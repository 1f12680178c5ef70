//! A cluster's keys, and which of them sign and are trusted during a rotation.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Identity, Secret};
use crate::Digest;
use crate::objects::{KeyGeneration, KeyRole, KeySet};

/// One whole set of a cluster's keys. A rotation copies those that it does not replace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterKeys {
    /// Signs the API server, its clients and the kubelets.
    pub cluster: Identity,
    /// That authority as signed by the one before it, and so on back. With these, a client that trusts only an earlier
    /// one can verify a server. They give no client of an earlier one any right.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bridges: Vec<String>,
    /// Signs the API server as a client of aggregated APIs.
    pub front_proxy: Identity,
    /// Signs etcd and its clients.
    pub etcd: Identity,
    /// Signs service-account tokens.
    pub service_account: Secret,
    /// Encrypts Secrets at rest.
    pub encryption: Secret,
    /// The set that brought that key.
    #[serde(default, skip_serializing_if = "KeySet::is_first")]
    pub encryption_set: KeySet,
    /// An adopted cluster's own EncryptionConfiguration, which is used instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption_config: Option<Secret>,
    /// The digest of the first key that encrypted the cluster's data, if that was another. It tells whose a backup is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lineage: Option<Digest>,
}

impl ClusterKeys {
    fn encryption_name(&self) -> String {
        self.encryption_set.next().0.to_string()
    }

    /// How each Secret that it has encrypted begins in etcd.
    pub fn encryption_prefix(&self) -> String {
        format!("k8s:enc:secretbox:v1:{}:", self.encryption_name())
    }

    /// A server's certificate from its cluster authority, followed by the bridges.
    pub fn chain(&self, certificate: &str) -> String {
        let bridges = self.bridges.iter().map(String::as_str);
        [certificate].into_iter().chain(bridges).collect()
    }
}

/// The keys of one generation: the answer to `GET /v1/machines/{uid}/keys`, for control-plane hosts only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keyring {
    /// The generation.
    #[serde(default, skip_serializing_if = "KeyGeneration::is_first")]
    pub generation: KeyGeneration,
    /// Its own set.
    #[serde(flatten)]
    pub new: ClusterKeys,
    /// The set before that, while it is trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<Box<ClusterKeys>>,
}

/// An authority as one end of a connection has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Authority {
    /// What signs this end's certificates.
    pub signer: Identity,
    /// The certificates, in PEM form, of all that may have signed the other end's.
    pub trusted: String,
}

impl From<Identity> for Authority {
    fn from(signer: Identity) -> Self {
        let trusted = signer.certificate.clone();
        Self { signer, trusted }
    }
}

impl From<ClusterKeys> for Keyring {
    fn from(new: ClusterKeys) -> Self {
        Self {
            generation: KeyGeneration::default(),
            new,
            old: None,
        }
    }
}

impl Keyring {
    /// The old set, or else the only one.
    pub fn oldest(&self) -> &ClusterKeys {
        self.old.as_deref().unwrap_or(&self.new)
    }

    /// The set that signs and encrypts.
    pub fn signer(&self) -> &ClusterKeys {
        match self.generation.role {
            KeyRole::Trusted => self.oldest(),
            _ => &self.new,
        }
    }

    /// The set that signs API servers' own certificates. With no bridge, the old one goes on until its clients have moved.
    pub fn server(&self) -> &ClusterKeys {
        match self.generation.role {
            KeyRole::Signing if self.new.bridges.is_empty() => self.oldest(),
            _ => self.signer(),
        }
    }

    /// Each set, with its number.
    pub fn sets(&self) -> impl Iterator<Item = (KeySet, &ClusterKeys)> {
        let old = self.generation.old_set().zip(self.old.as_deref());
        old.into_iter().chain([(self.generation.set, &self.new)])
    }

    /// One part of each set that is trusted: the signer's, and then the other's if that differs.
    pub fn trusted<'k, T: PartialEq>(&'k self, part: impl Fn(&'k ClusterKeys) -> T) -> Vec<T> {
        let mut all = vec![part(self.signer())];
        let others = self.sets().map(|(_, keys)| part(keys));
        all.extend(Vec::from_iter(others.filter(|other| *other != all[0])));
        all
    }

    fn authority(&self, part: fn(&ClusterKeys) -> &Identity) -> Authority {
        Authority {
            signer: part(self.signer()).clone(),
            trusted: self.trusted(|keys| &*part(keys).certificate).join("\n"),
        }
    }

    /// The authority of the API server, its clients and the kubelets.
    pub fn cluster(&self) -> Authority {
        self.authority(|keys| &keys.cluster)
    }

    /// That of the API server as a client of aggregated APIs.
    pub fn front_proxy(&self) -> Authority {
        self.authority(|keys| &keys.front_proxy)
    }

    /// That of etcd and its clients.
    pub fn etcd(&self) -> Authority {
        self.authority(|keys| &keys.etcd)
    }

    /// What a kubeconfig must trust from now on. It leaves the old authority out as soon as no API server needs that.
    pub fn server_authorities(&self) -> String {
        if self.server() == &self.new {
            self.new.cluster.certificate.clone()
        } else {
            self.cluster().trusted
        }
    }

    /// The EncryptionConfiguration of its API servers.
    pub fn encryption_config(&self) -> String {
        if let Some(own) = &self.new.encryption_config {
            return own.0.clone();
        }
        let keys =
            self.trusted(|keys| json!({"name": keys.encryption_name(), "secret": keys.encryption}));
        let config = json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{"resources": ["secrets"], "providers": [{"secretbox": {"keys": keys}}]}],
        });
        config.to_string()
    }
}
