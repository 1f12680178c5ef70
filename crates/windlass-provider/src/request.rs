//! All that the hub tells a provider about one host.

use std::collections::BTreeMap;

use windlass_api::joining::Token;
use windlass_api::objects::Host;
use windlass_api::{ClusterId, Digest, HostId, HubAddress};
use windlass_pki::keys;

use crate::error::{Error, Result};

/// One host, and what it takes to make it and have it join.
pub struct Request {
    /// The Host as it is stored. `spec.vm` says what a VM is made from.
    pub host: Host,
    /// Where its agent finds the hub.
    pub hub: HubAddress,
    /// The hub's authority, in PEM form.
    pub authority: String,
    /// What lets its agent enrol as this Host.
    pub token: Token,
    /// The Secret that `VmSource::credentials` names, or why that cannot be read. If none is named, this is empty.
    pub secret: Result<UserSecret, String>,
    /// Whether the Host is still there and not being deleted. A provider asks this after it has waited for its turn.
    pub is_wanted: Box<dyn Fn() -> bool + Send + Sync>,
    /// For a control-plane replica's host, the hosts to keep apart, as they are when this is called.
    pub peers: Box<dyn Fn() -> Option<Peers> + Send + Sync>,
}

/// The hosts of one cluster's replicas, of which no two should fail together.
pub struct Peers {
    /// The cluster.
    pub cluster: ClusterId,
    /// Those that are to stay. The one that a request is for is among them, unless it is going.
    pub hosts: Vec<HostId>,
}

/// The content of a Secret that a user has given the hub.
#[derive(Default)]
pub struct UserSecret {
    data: BTreeMap<String, Vec<u8>>,
    retry: Option<String>,
    version_key: [u8; 32],
}

impl UserSecret {
    /// `retry` is the value of its `RETRY` annotation. `version_key` is a secret that outlasts the hub's process.
    pub fn new(
        data: BTreeMap<String, Vec<u8>>,
        retry: Option<String>,
        version_key: Digest,
    ) -> Self {
        Self {
            data,
            retry,
            version_key: version_key.0,
        }
    }

    /// The same, as the login to `server`. That is only for a Secret whose content its cluster's users get anyway.
    pub fn for_server(mut self, server: &windlass_api::ServerAddress) -> Self {
        self.data.insert("server".into(), server.to_string().into());
        self
    }

    /// A value, without the end of line that a file has given it.
    pub fn line(&self, key: &str) -> Result<&str> {
        let bytes = self.data.get(key).map_or(&[][..], Vec::as_slice);
        let text = str::from_utf8(bytes).unwrap_or_default();
        let line = text.trim_end_matches(['\r', '\n']);
        if line.is_empty() || line.contains(char::is_control) {
            return Err(Error::SecretLacks(key.into()));
        }
        Ok(line)
    }

    /// Changes when one of `values` does, or the user asks for another try. It gives none of them away, so it may be stored.
    pub fn version(&self, values: &[&str]) -> String {
        let mut parts: Vec<_> = values.iter().copied().map(Some).collect();
        parts.push(self.retry.as_deref());
        let digest = keys::derive_from(&self.version_key, serde_json::json!(parts).to_string());
        uuid::Uuid::from_bytes(digest).to_string()
    }
}

#[cfg(test)]
impl Request {
    /// A request for a new Host, from a hub that does not exist.
    pub(crate) fn sample(spec: windlass_api::objects::HostSpec) -> Self {
        let mut host = Host::new("sample", spec);
        host.metadata.uid = Some(windlass_api::Uid::random().to_string());
        let token = format!("{}.{}", "1".repeat(32), "2".repeat(64));
        Self {
            host,
            hub: "127.0.0.1:1".parse().unwrap(),
            authority: String::new(),
            token: token.parse().unwrap(),
            secret: Ok(UserSecret::default()),
            is_wanted: Box::new(|| true),
            peers: Box::new(|| None),
        }
    }
}
