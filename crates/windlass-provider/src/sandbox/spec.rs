//! What a sandbox is made from.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use windlass_api::{HostId, MachineId, Name};

use super::bridge::Bridge;

/// Where a sandbox sees the machine's download cache.
pub(super) const SHARED_CACHE: &str = "/var/cache/windlass";

/// What a sandbox is made from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Spec {
    /// Its Host.
    pub host: HostId,
    /// Its host name.
    pub name: Name,
    /// The Machine that it is for, unless it is bare.
    pub machine: Option<MachineId>,
    /// Its address.
    pub address: Ipv4Addr,
    /// The bridge that it is on.
    pub bridge: Bridge,
    /// The machine's download cache.
    pub cache: PathBuf,
    /// Whether it goes first when processors are scarce, so that busy workers cannot starve a control plane.
    pub has_priority: bool,
}

impl Spec {
    /// The end of its cable that is in the bridge.
    pub(super) fn near_end(&self) -> String {
        format!("wl{}b", self.host.short())
    }

    /// The other end, until the sandbox renames it.
    pub(super) fn far_end(&self) -> String {
        format!("wl{}s", self.host.short())
    }
}
