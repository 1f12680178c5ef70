//! Several hubs that share one store: who they are, and what they say to each other.
//!
//! A hub calls another at its usual port, under the name [`PEER_NAME`]. Both show a certificate from the CA of the store's etcd.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::joining::Token;
use crate::objects::{Download, PinnedChart, ReleaseSpec};
use crate::protocol::ClusterKeys;
use crate::{Digest, HubAddress, Name, Uid};

/// The name in a hub's certificate for other hubs.
pub const PEER_NAME: &str = "peer.windlass.invalid";
/// The most hubs that may share a store.
pub const MOST_HUBS: usize = 7;

/// One hub of several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    /// The ID of its state folder.
    pub id: Uid,
    /// The address at which the other hubs reach it, and by which users name it.
    pub node: Ipv4Addr,
    /// Where it tells hosts and users to call.
    pub advertise: HubAddress,
    /// The port of its hub.
    pub hub_port: u16,
    /// Its etcd's port for clients.
    pub etcd_port: u16,
    /// Its etcd's port for other members.
    pub etcd_peer_port: u16,
}

impl Member {
    /// Where its hub listens.
    pub fn address(&self) -> HubAddress {
        HubAddress {
            host: Name::of_address(self.node),
            port: self.hub_port,
        }
    }

    /// Where clients reach its etcd.
    pub fn etcd(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.node, self.etcd_port)
    }

    /// Where other members reach its etcd.
    pub fn etcd_peer(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.node, self.etcd_peer_port)
    }
}

/// What a hub and its store run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Build {
    /// The digest of Windlass's binary.
    pub binary: Digest,
    /// Its size in bytes.
    pub size: u64,
    /// The store's release.
    pub store_release: ReleaseSpec,
}

/// The hubs that there are to be. The active one makes etcd's membership match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// In the order in which they joined.
    pub members: Vec<Member>,
    /// Only a hub that runs this may be active. The others fetch it, and restart in turn.
    pub build: Build,
    /// What `hub upgrade` has asked for. It becomes `build` once a hub has started as that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<Build>,
}

impl Roster {
    /// The hub with this ID.
    pub fn member(&self, id: Uid) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    /// Every hub but the one with this ID.
    pub fn others(&self, id: Uid) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.id != id)
    }

    /// The members that etcd is to have.
    pub fn etcd_peers(&self) -> Vec<SocketAddrV4> {
        self.members.iter().map(Member::etcd_peer).collect()
    }

    /// Every address at which a host may call.
    pub fn addresses(&self) -> Vec<HubAddress> {
        let both = |member: &Member| [member.advertise.clone(), member.address()];
        let mut all = Vec::new();
        for address in self.members.iter().flat_map(both) {
            if !all.contains(&address) {
                all.push(address);
            }
        }
        all
    }
}

/// The body of `POST /v1/hubs`, by which a machine becomes a hub.
#[derive(Clone, Serialize, Deserialize)]
pub struct HubApplication {
    /// From `hub token`.
    pub token: Token,
    /// The hub that it is to be.
    pub member: Member,
    /// The digest of its binary.
    pub binary: Digest,
}

/// The answer to that.
#[derive(Clone, Serialize, Deserialize)]
pub struct HubAdmission {
    /// The store's keys.
    pub keys: ClusterKeys,
    /// It now lists the new hub.
    pub roster: Roster,
}

/// What a hub says of itself, in answer to `GET /v1/condition` and `POST /v1/inventory`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What it runs.
    pub build: Build,
    /// Whether it has the Lease, and has started its work.
    pub is_active: bool,
    /// Why it does not have a copy of every file, if it does not.
    pub lacks: Option<String>,
}

/// How the active hub sees one hub. It publishes these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    /// See [`Member::node`].
    pub node: Ipv4Addr,
    /// See [`Member::advertise`].
    pub advertise: HubAddress,
    /// Whether it is the active one.
    pub is_active: bool,
    /// Whether it has answered the last call.
    pub answers: bool,
    /// Why it could not take over with nothing missing, if it could not.
    pub trouble: Option<String>,
}

/// A file of which each hub keeps a copy. Its content never changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SharedFile {
    /// An image's archive, a chart or a snapshot that is being restored.
    Upload(Digest),
    /// A Backup's file, by its path in the folder of default backups.
    Backup(PathBuf),
    /// A file of a release or of a bundle's chart, in the download cache.
    Download(Digest),
}

/// The body of `POST /v1/inventory`: all that the active hub wants each hub to have on its disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    /// The sender's term. An inventory from an earlier one is refused.
    pub term: u64,
    /// The uploads and the backups.
    pub files: BTreeSet<SharedFile>,
    /// Whether no other file is needed. That is unknown while an object cannot be read.
    pub is_whole: bool,
    /// Every Release.
    pub releases: Vec<ReleaseSpec>,
    /// The charts that bundles have brought.
    pub charts: Vec<PinnedChart>,
    /// The etcd of the mended releases.
    pub etcd: Option<Vec<Download>>,
    /// The records of refused passwords, by their files' names.
    pub logins: BTreeMap<String, String>,
}
