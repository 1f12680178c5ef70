//! The probe: a network namespace with a pod's address and wiring, and no process.
//!
//! It has the last address of its node's range, so neighbours know where to call. The kernel answers them, also while
//! the agent is away.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use windlass_api::protocol::Trouble;
use windlass_api::{Cidrs, Code, address_at};
use windlass_linux::network::{Link, Netlink};
use windlass_linux::{files, namespace, programs};

use crate::error::describe;
use crate::host::POD_ADDRESSES;
use crate::machine::calls::{Call, PodPlace};
use crate::worker::network::plugins::{CONFIG_FILE, POD_BRIDGE};
use crate::worker::network::wiring::{self, PROBE};

/// Where the probe of the node with this range answers. A pod that was there first answers in its place.
pub(super) fn address_in(range: IpNet) -> IpAddr {
    range.hosts().next_back().unwrap_or(range.addr())
}

/// Wires the probe, unless it reaches its node. Returns it with the MTU that pods have, or nothing while the
/// network's configuration is being put back.
pub(super) async fn ensure(
    folder: &Path,
    ranges: Cidrs,
) -> Result<Option<(PodPlace, u16)>, Trouble> {
    let Some((config, mtu)) = bridge_config(folder) else {
        return Ok(None);
    };
    match wire(folder, config, ranges).await {
        Ok(place) => Ok(Some((place, mtu))),
        Err(error) => {
            let cause = format!("a pod cannot be given its network: {}", describe(error));
            Err(Trouble::new(Code::PodsCannotStart, cause))
        }
    }
}

fn bridge_config(folder: &Path) -> Option<(Value, u16)> {
    let list: Value =
        serde_json::from_slice(&std::fs::read(folder.join(CONFIG_FILE)).ok()?).ok()?;
    let mut config = list["plugins"][0].clone();
    let mtu = config["mtu"].as_u64()?.min(u16::MAX.into()) as u16;
    for field in ["name", "cniVersion"] {
        config[field] = list[field].clone();
    }
    Some((config, mtu))
}

async fn wire(folder: &Path, mut config: Value, ranges: Cidrs) -> Result<PodPlace> {
    let namespace = Path::new(POD_ADDRESSES).join("probe");
    let wired = || {
        let addresses = wiring::of(PROBE)?.addresses;
        let is_own = |address| wiring::holder(address).is_some_and(|holder| holder == PROBE);
        addresses.iter().all(is_own).then(|| PodPlace {
            namespace: namespace.clone(),
            addresses,
        })
    };
    let free_homes = || {
        let homes = ranges.iter().map(address_in);
        Vec::from_iter(homes.filter(|home| wiring::holder(*home).is_none()))
    };
    if let Some(place) = wired()
        && free_homes().is_empty()
        && is_on_bridge(&place, ranges).await
    {
        return Ok(place);
    }

    namespace::ensure(&namespace).await?;
    let plugins = folder.join("cni/bin");
    run_plugin("DEL", &plugins, &config, &namespace).await?;
    config["args"] = json!({"cni": {"ips": free_homes()}});
    // This also makes the bridge, brings it up and gives it its address.
    let result = run_plugin("ADD", &plugins, &config, &namespace).await?;
    files::write(
        &wiring::note_of(PROBE),
        json!({"result": result}).to_string(),
        files::PRIVATE,
    )?;
    reconnect_pods().await?;
    wired().context("the plugin has leased no address")
}

/// A firewall may keep the node from answering its pods, so the bridge itself has the last word.
async fn is_on_bridge(place: &PodPlace, ranges: Cidrs) -> bool {
    let gateway = address_at(ranges.primary(), 1);
    let knock = Call::Knock(SocketAddr::new(gateway, 1));
    if knock.make_from(Some(place), 1).await.is_ok() {
        return true;
    }
    let heard = async {
        let netlink = Netlink::open()?;
        let bridge = netlink.link(POD_BRIDGE).await?;
        netlink
            .has_heard_from(&bridge, place.addresses.primary())
            .await
    };
    heard.await.unwrap_or(false)
}

/// Returns what the plugin has done.
async fn run_plugin(verb: &str, plugins: &Path, config: &Value, namespace: &Path) -> Result<Value> {
    let mut plugin = Command::new(plugins.join("bridge"))
        .envs([
            ("CNI_COMMAND", verb),
            ("CNI_CONTAINERID", PROBE),
            ("CNI_IFNAME", "eth0"),
        ])
        .env("PATH", programs::PATH)
        .envs([("CNI_NETNS", namespace), ("CNI_PATH", plugins)])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut input = plugin.stdin.take().context("the plugin takes no input")?;
    input.write_all(config.to_string().as_bytes()).await?;
    drop(input);
    let output = tokio::time::timeout(Duration::from_secs(30), plugin.wait_with_output()).await;
    let output = output.context("the bridge plugin does not end")??;
    let said: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let complaint = said["msg"]
        .as_str()
        .unwrap_or("the bridge plugin has failed");
    ensure!(output.status.success(), "{complaint}");
    Ok(said)
}

/// Plugs into the bridge the pods that are not on it, as none is after it has been deleted.
async fn reconnect_pods() -> Result<()> {
    let netlink = Netlink::open()?;
    let bridge = netlink.link(POD_BRIDGE).await?;
    let links = netlink.links().await?;
    for wiring in wiring::all() {
        let is_loose =
            |link: &&Link| link.name == wiring.cable.to_string() && link.bridge.is_none();
        for link in links.iter().filter(is_loose) {
            if netlink.attach(link, &bridge).await.is_ok() {
                tracing::warn!("{} had lost its bridge, and is back on it", link.name);
                let port = Path::new("/sys/class/net").join(&link.name).join("brport");
                std::fs::write(port.join("hairpin_mode"), "1")?;
            }
        }
    }
    Ok(())
}
