//! Whether this node has addresses left for new pods.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use windlass_api::protocol::Trouble;
use windlass_api::{Cidrs, Code, Family};
use windlass_linux::files;

use crate::host::CONTAINERD_SOCKET;
use crate::worker::network::wiring::{self, PROBE};

/// A sandbox gets its lease a moment before anything else shows that it exists.
const SETTLED: Duration = Duration::from_secs(10);

/// Once addresses are short, frees those that no pod has. Fails if none is left, which with IPv6 never happens.
pub(super) fn check(ranges: Cidrs) -> Result<(), Trouble> {
    let Some(range) = ranges.get(Family::IPv4) else {
        return Ok(());
    };
    // The bridge has one.
    let size = range.hosts().count() - 1;
    let mut leased = wiring::leased();
    leased.retain(IpAddr::is_ipv4);
    if leased.len() + 10 > size {
        leased.retain(|address| !free_if_leaked(*address));
    }
    if leased.len() < size {
        return Ok(());
    }
    let cause = format!("all {size} pod addresses of {range} are taken");
    Err(Trouble::new(Code::PodAddressesExhausted, cause))
}

fn free_if_leaked(address: IpAddr) -> bool {
    let lease = wiring::lease_of(address);
    let tasks = Path::new(CONTAINERD_SOCKET).with_file_name("io.containerd.runtime.v2.task/k8s.io");
    let exists = |sandbox: &str| {
        sandbox == PROBE
            || wiring::note_of(sandbox).exists()
            || (!sandbox.is_empty() && tasks.join(sandbox).exists())
    };
    let age = lease
        .metadata()
        .and_then(|file| file.modified())
        .ok()
        .and_then(|made| made.elapsed().ok());
    if age.is_none_or(|age| age < SETTLED)
        || wiring::holder(address).is_none_or(|sandbox| exists(&sandbox))
    {
        return false;
    }
    tracing::info!("freeing the pod address {address}, which no pod has");
    files::remove(&lease).is_ok()
}
