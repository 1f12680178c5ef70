//! The hub's API for people: what the store cannot answer. The store's RBAC authorises each call.
//!
//! | call | permission |
//! | --- | --- |
//! | `GET /v1/namespaces/{ns}/clusters/{name}/kubeconfig` | `get` on `clusters/kubeconfig` |
//! | `POST /v1/namespaces/{ns}/clusters/{name}/images` | `create` on `clusters/images` |
//! | `GET /v1/namespaces/{ns}/machines/{name}/log` | `get` on `machines/log` |
//! | `POST /v1/namespaces/{ns}/clusters/{name}/preflight` | `get` on `clusters/preflight` |
//! | `POST /v1/namespaces/{ns}/clusters/{name}/credentials` | `get` on `clusters/kubeconfig` |
//! | `POST /v1/namespaces/{ns}/clusters/{name}/restore` | `create` on `clusters/restore` |
//! | `GET /v1/namespaces/{ns}/clusters/{name}/timeline` | `get` on `clusters` |
//! | `GET /v1/namespaces/{ns}/clusters/{name}/consumption` | `get` on `clusters` |
//! | `GET /v1/namespaces/{ns}/backups/{name}/file` | `get` on `backups/file` |
//! | `GET /v1/namespaces/{ns}/backups/{name}/contents` | that, and `get` on `clusters/kubeconfig` |
//! | `GET /v1/namespaces/{ns}/clusters/{name}/credentials`, `DELETE` of one below it | `get` on `clusters/kubeconfig` |
//! | `DELETE /v1/namespaces/{ns}/clusters/{name}/images` | `create` on `clusters/images` |
//! | `GET /v1/differences`, `POST /v1/resume`, `GET` and `POST /v1/rotation` | `update` on `hosts` |
//! | `POST /v1/bundles` | `create` on `releases` |
//! | `POST /v1/console/links` | none; the link has the caller's own rights |
//! | `POST /v1/checks` | `patch` on each object |
//! | `POST /v1/plan` | `patch` on each object, or `delete` on one with a `deletionTimestamp`; it tells of the namespaces where the caller may `list` Machines |

use serde::{Deserialize, Serialize};

use crate::objects::Check;
use crate::protocol::Component;
use crate::{ClusterId, Code, CredentialId, LocalSubject, Name};

/// The name of the hub's Lease, and of the ConfigMap that says where the hub is.
pub const HUB: &str = "hub";
/// The ConfigMap's key for the hub's address and port.
pub const ADDRESS_KEY: &str = "address";
/// The ConfigMap's key for the hub's CA.
pub const AUTHORITY_KEY: &str = "ca.crt";
/// The ConfigMap's key for the [`Standing`](crate::hubs::Standing) of each hub, as JSON. A hub that has always been alone has none.
pub const HUBS_KEY: &str = "hubs";

/// The label that has the UID of the Cluster that an Event is about, or is about a part of.
pub const EVENT_OF: &str = "windlass.dev/cluster-uid";

/// The query of a call for a log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogQuery {
    /// Whose log.
    pub component: Component,
    /// At most this many lines.
    pub lines: usize,
}

/// The answer to an image upload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImageReceipt {
    /// The images in the archive.
    pub names: Vec<String>,
    /// The nodes that have imported it.
    pub loaded: Vec<Name>,
    /// The nodes that have not yet, each with the reason.
    pub pending: Vec<(Name, String)>,
}

/// The body of a call for a preflight. The answer is a list of findings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PreflightQuery {
    /// The Release to go to.
    pub to: Name,
    /// The checks to leave out, beside those that the Cluster waives.
    pub waive: Vec<Check>,
}

/// The ConfigMap has this key while a restored hub waits to be resumed.
pub const PAUSED_KEY: &str = "paused";
/// A connection to the hub's port that asks for this name is passed on to its own store.
pub const STORE_NAME: &str = "kubernetes";

/// The body of a call for credentials. The answer is a kubeconfig.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CredentialsQuery {
    /// Whom they are for; without it, the caller, as an administrator.
    pub user: Option<String>,
    /// That user's groups.
    pub groups: Vec<String>,
    /// How long they last.
    pub seconds: u32,
}

impl CredentialsQuery {
    /// Why no certificate is to be issued for it. Kubernetes' own groups have rights that no one could take back.
    pub fn refusal(&self) -> Option<String> {
        let is_unfit = |name: &&String| {
            name.is_empty()
                || name.len() > 256
                || name.starts_with("system:")
                || name.starts_with("windlass:credential:")
                || name.contains(char::is_control)
        };
        match self.user.iter().chain(&self.groups).find(is_unfit) {
            Some(name) => Some(format!(
                "{name:?} cannot be given; a name has 1 to 256 characters, and does not start with `system:`"
            )),
            None if self.groups.len() > 16 => Some("a certificate takes at most 16 groups".into()),
            None => (!(60..=366 * 86400).contains(&self.seconds))
                .then(|| "credentials last from a minute to a year".into()),
        }
    }
}

/// The query of a call for an administrator's kubeconfig.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KubeconfigQuery {
    /// The ID of one that the caller has. If that will still do, the answer is `null`.
    pub has: Option<CredentialId>,
}

/// A kubeconfig that has been issued, and has yet to expire.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credential {
    /// What tells it from others.
    pub id: CredentialId,
    /// The user that it stands for.
    pub user: String,
    /// That user's groups.
    pub groups: Vec<String>,
    /// When it was issued.
    pub issued: jiff::Timestamp,
    /// When it expires.
    pub expires: jiff::Timestamp,
    /// Whether it has been revoked.
    pub revoked: bool,
    /// The set of keys that brought the CA which has signed it.
    #[serde(default, skip_serializing_if = "crate::objects::KeySet::is_first")]
    pub authority: crate::objects::KeySet,
    /// Whether Windlass has put a newer one in its place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub renewed: bool,
}

/// The query of a call to unload an image.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnloadQuery {
    /// Its name, as a pod would give it.
    pub name: String,
}

/// The query of a call to restore. Its body is the backup, decrypted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RestoreQuery {
    /// The Cluster that the user has agreed to restore.
    pub uid: ClusterId,
    /// Whether to go on without hosts that do not answer.
    pub abandon: bool,
}

/// How far the rotation of the hub's CA is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HubRotation {
    /// Whether the old CA is still trusted, because no backup of the hub holds the new one.
    pub awaits_backup: bool,
    /// The Hosts that have not said that they trust just what they should.
    pub behind: Vec<Name>,
}

/// How hosts differ from what a restored hub remembers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Differences {
    /// Each difference, with what resuming does about it.
    pub findings: Vec<crate::Finding>,
    /// How many Hosts have yet to say what they run.
    pub unheard: usize,
}

/// A stretch of time in which some part of a cluster was always waiting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// Its waits, in the order in which they began.
    pub spans: Vec<Span>,
    /// How many more there were.
    pub dropped: usize,
}

/// One wait of one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// The object that waited.
    pub waiter: LocalSubject,
    /// The wait's code.
    pub code: Code,
    /// What it waited for, if that is a Host or a Release.
    pub on: Option<LocalSubject>,
    /// When it began.
    pub began: jiff::Timestamp,
    /// When it ended, if it has.
    pub ended: Option<jiff::Timestamp>,
}

/// How much CPU and memory a cluster uses now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Consumption {
    /// The bytes of memory of the replica that was asked.
    pub replica_memory: Option<Share>,
    /// Each node whose kubelet has answered; or why there are no metrics.
    pub nodes: Result<Vec<NodeConsumption>, String>,
}

/// What one node uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeConsumption {
    /// The Node, which has the name of its Machine.
    pub name: Name,
    /// In thousandths of a core.
    pub cpu: Share,
    /// In bytes.
    pub memory: Share,
}

/// An amount, and the most that it could be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// The amount.
    pub used: u64,
    /// The most.
    pub limit: u64,
}

/// A way into the console that works once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsoleLink {
    /// The link.
    pub url: crate::protocol::Secret,
    /// For how many minutes it works.
    pub minutes: u32,
    /// The console's port, if that can be reached only on the hub's own machine.
    pub loopback_port: Option<u16>,
}

/// One line of the answer to `POST /v1/checks`, whose body is a list of objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SiteCheck {
    /// The object whose settings were tried, as `kind/name`.
    pub subject: String,
    /// What was tried.
    pub check: String,
    /// What was found, if all is well.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<String>,
    /// Otherwise, what is wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<crate::Finding>,
}
