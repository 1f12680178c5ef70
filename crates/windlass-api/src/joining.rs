//! How a machine becomes a Host.
//!
//! It asks `GET /v1/greeting` without trusting the answer, checks the authority in it against its token, and then,
//! trusting only that authority, sends `POST /v1/enrol` under a key of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::objects::{Inventory, KubeadmNode};
use crate::protocol::Secret;
use crate::text::written_as_text;
use crate::{Digest, HostId, Name, ParseError, Uid};

/// What an operator hands to a machine: `SECRET.AUTHORITY`.
#[derive(Clone, Copy)]
pub struct Token {
    /// Shows that the machine was invited. The store keeps only its digest.
    pub secret: Uid,
    /// The digest of the public key of the hub's authority.
    pub authority: Digest,
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.secret.0.simple(), self.authority)
    }
}

impl FromStr for Token {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parts = text
            .trim()
            .split_once('.')
            .and_then(|(secret, authority)| secret.parse().ok().zip(authority.parse().ok()));
        let (secret, authority) = parts
            .ok_or_else(|| ParseError::new("…", "a whole token from `windlass token create`"))?;
        Ok(Self { secret, authority })
    }
}

written_as_text!(Token, {"type": "string"});

/// What the store knows of a token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invitation {
    /// The digest of its secret.
    pub secret: Digest,
    /// When it stops working.
    pub expires: Timestamp,
    /// How many machines may join with it.
    pub uses: usize,
    /// Whether they are approved at once.
    pub approve: bool,
    /// The labels that their Hosts get.
    pub labels: BTreeMap<String, String>,
    /// The namespaces that their Hosts are limited to.
    #[serde(default)]
    pub namespaces: Vec<Name>,
    /// Whether it makes a hub, and no host.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_hub: bool,
    /// The keys of the machines that have spent a use.
    pub spent_by: BTreeSet<Digest>,
    /// Those of them whose Hosts have been made. A Host that is deleted after that does not come back.
    pub enrolled: BTreeSet<Digest>,
}

/// The answer to `GET /v1/greeting`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    /// The hub's authority, in PEM form.
    pub authority: String,
    /// The hub's clock.
    pub time: Timestamp,
}

/// The body of `POST /v1/enrol`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Application {
    /// The machine's token.
    pub token: Token,
    /// The name that its operator chose, if any.
    pub name: Option<Name>,
    /// The address at which other hosts reach it.
    pub address: Ipv4Addr,
    /// What it has.
    pub inventory: Inventory,
    /// The Node that it is already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubeadm: Option<KubeadmNode>,
    /// From a control-plane node of kubeadm's: its keys, and the files that its API server reads.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: NodeFiles,
}

/// Files by the paths at which a static pod sees them.
pub type NodeFiles = BTreeMap<String, Secret>;

/// The Secret in the hub's namespace that holds a Host's [`Application::files`], under the key [`NODE_FILES`].
pub fn node_files_secret(host: HostId) -> String {
    format!("kubeadm-{host}")
}

/// Its one key.
pub const NODE_FILES: &str = "files.json";

/// The answer to `POST /v1/enrol`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Admission {
    /// The name of its Host.
    pub name: Name,
    /// Why it must wait for `host approve`, if it must.
    pub held: Option<String>,
}

/// On a Host that its token would have approved: why it was not.
pub const HELD: &str = "windlass.dev/held";
/// On a joined Host: the UUID in its firmware when it joined.
pub const SYSTEM_UUID: &str = "windlass.dev/system-uuid";
