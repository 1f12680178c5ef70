//! The hub's API for people: what the store cannot answer. The store's RBAC authorises each call.
//!
//! | call | permission |
//! | --- | --- |
//! | `GET /v1/namespaces/{ns}/clusters/{name}/kubeconfig` | `get` on `clusters/kubeconfig` |
//! | `POST /v1/namespaces/{ns}/clusters/{name}/images` | `create` on `clusters/images` |
//! | `GET /v1/namespaces/{ns}/machines/{name}/log` | `get` on `machines/log` |
//! | `POST /v1/namespaces/{ns}/clusters/{name}/preflight` | `get` on `clusters/preflight` |
//! | `POST /v1/bundles` | `create` on `releases` |
//! | `POST /v1/plan` | `patch` on each object; it tells of the namespaces where the caller may `list` Machines |

use serde::{Deserialize, Serialize};

use crate::{Name, objects::Check, protocol::Component};

/// The name of the hub's Lease, and of the ConfigMap that says where the hub is.
pub const HUB: &str = "hub";
/// The ConfigMap's key for the hub's address and port.
pub const ADDRESS_KEY: &str = "address";
/// The ConfigMap's key for the hub's CA.
pub const AUTHORITY_KEY: &str = "ca.crt";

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
