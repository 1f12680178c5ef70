//! How this node's pods are wired. The plugin keeps a lease for each address, which names the pod's sandbox, and
//! containerd notes what the plugins have done for that.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde::Deserialize;
use windlass_api::{Addresses, Mac, Uid};
use windlass_linux::files;
use windlass_policy::{Cable, Place};

use crate::host::POD_ADDRESSES;

/// What the probe's lease names in place of a sandbox.
pub(in crate::worker) const PROBE: &str = "windlass-probe";
/// The folder of containerd's notes.
pub(in crate::worker) const NOTES: &str = "/var/lib/cni/results";

fn leases() -> PathBuf {
    Path::new(POD_ADDRESSES).join("pods")
}

pub(in crate::worker) fn lease_of(address: IpAddr) -> PathBuf {
    leases().join(address.to_string())
}

/// Every address that is leased.
pub(in crate::worker) fn leased() -> Vec<IpAddr> {
    let address = |file: &PathBuf| file.file_name()?.to_str()?.parse().ok();
    files::entries(&leases())
        .iter()
        .filter_map(address)
        .collect()
}

/// The sandbox that has an address.
pub(in crate::worker) fn holder(address: IpAddr) -> Option<String> {
    let lease = files::read(&lease_of(address)).ok()?;
    Some(lease.lines().next().unwrap_or_default().trim().into())
}

/// Where it is noted how a sandbox has been wired.
pub(in crate::worker) fn note_of(sandbox: &str) -> PathBuf {
    Path::new(NOTES).join(format!("pods-{sandbox}-eth0"))
}

/// One sandbox on the bridge.
#[derive(Clone, PartialEq)]
pub(in crate::worker) struct Wiring {
    pub cable: Cable,
    pub hardware: Mac,
    pub addresses: Addresses,
    /// Its network namespace.
    pub namespace: PathBuf,
    /// Its pod, and that pod's UID. The probe has none.
    pub pod: Option<(Place, Option<Uid>)>,
}

#[derive(Deserialize)]
struct Note {
    #[serde(default, rename = "cniArgs")]
    arguments: Vec<(String, String)>,
    result: Outcome,
}

#[derive(Deserialize)]
struct Outcome {
    /// The bridge, the host's end of the cable, and the pod's end.
    interfaces: [Interface; 3],
    ips: Vec<Assigned>,
}

#[derive(Deserialize)]
struct Interface {
    name: String,
    mac: Mac,
    #[serde(default)]
    sandbox: PathBuf,
}

#[derive(Deserialize)]
struct Assigned {
    address: IpNet,
}

/// Nothing, until the plugins have finished with the sandbox.
pub(in crate::worker) fn of(sandbox: &str) -> Option<Wiring> {
    let Note { arguments, result } =
        serde_json::from_slice(&std::fs::read(note_of(sandbox)).ok()?).ok()?;
    let argument = |name| {
        arguments
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.clone())
    };
    let pod = || {
        let place = (argument("K8S_POD_NAMESPACE")?, argument("K8S_POD_NAME")?);
        Some((
            place,
            argument("K8S_POD_UID").and_then(|uid| uid.parse().ok()),
        ))
    };
    let [_, outer, inner] = result.interfaces;
    Some(Wiring {
        cable: outer.name.parse().ok()?,
        hardware: inner.mac,
        addresses: Addresses::of(result.ips.iter().map(|assigned| assigned.address.addr()))?,
        namespace: inner.sandbox,
        pod: if sandbox == PROBE { None } else { Some(pod()?) },
    })
}

pub(in crate::worker) fn all() -> Vec<Wiring> {
    update(&BTreeMap::new()).into_values().collect()
}

/// The same by sandbox, where one whose note has been lost is still as it was in `known`.
pub(super) fn update(known: &BTreeMap<String, Wiring>) -> BTreeMap<String, Wiring> {
    let wired = |sandbox: String| {
        let wiring = of(&sandbox).or_else(|| known.get(&sandbox).cloned())?;
        Some((sandbox, wiring))
    };
    // Notes outlive a reboot, and leases do not.
    let sandboxes = BTreeSet::from_iter(leased().into_iter().filter_map(holder));
    sandboxes.into_iter().filter_map(wired).collect()
}
