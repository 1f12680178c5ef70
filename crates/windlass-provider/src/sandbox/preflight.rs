//! Tries each kernel feature that sandboxes need, in namespaces that vanish afterwards.

use std::path::Path;

use windlass_linux::network::Netlink;
use windlass_linux::{cgroup, kernel, programs};

use super::mounts;
use crate::error::Result;

const NAMESPACES: [(&str, &str); 5] = [
    ("net", "NET_NS"),
    ("pid", "PID_NS"),
    ("uts", "UTS_NS"),
    ("ipc", "IPC_NS"),
    ("cgroup", "CGROUPS"),
];

/// The nftables expressions that Windlass and kube-proxy use, each with a rule that needs it.
const NFT_RULES: [(&str, &str); 6] = [
    ("NFT_NAT", "snat to 192.0.2.1"),
    ("NFT_MASQ", "masquerade"),
    ("NFT_CT", "ct state new accept"),
    ("NFT_NUMGEN", "numgen random mod 2 == 0 accept"),
    ("NFT_FIB_IPV4", "fib daddr type local accept"),
    ("NFT_REJECT_IPV4", "reject"),
];

/// What this machine lacks, each with its fix. `scratch` is an empty folder on the sandboxes' file system.
///
/// It moves the calling thread into new namespaces, so it belongs in a process of its own.
pub async fn missing_features(scratch: &Path) -> Result<Vec<String>> {
    let mut missing = Vec::new();
    for controller in cgroup::missing_controllers()? {
        missing.push(format!(
            "the {controller} cgroup controller: mount it under {}, or boot with cgroup_enable={controller}",
            cgroup::MOUNT
        ));
    }
    for (namespace, option) in NAMESPACES {
        if !Path::new("/proc/self/ns").join(namespace).exists() {
            missing.push(format!(
                "{namespace} namespaces: the kernel needs CONFIG_{option}"
            ));
        }
    }
    if !Path::new("/dev/kmsg").exists() {
        missing.push(
            "/dev/kmsg, which the kubelet reads: if this is a container, pass that device in"
                .into(),
        );
    }
    if let Err(error) = kernel::unshare_host() {
        missing
            .push(format!("the right to make namespaces ({error}): if this is a container, make it a privileged one"));
        return Ok(missing);
    }

    mounts::make_private()?;
    std::env::set_current_dir(scratch)?;
    if let Err(error) = mounts::overlay_etc("etc") {
        missing.push(format!(
            "overlayfs in the state folder ({}): run `modprobe overlay`, or set WINDLASS_HOME to a folder on ext4, XFS or Btrfs",
            error.root_cause()
        ));
    }
    let netlink = Netlink::open()?;
    let cabled = async {
        let bridge = netlink.bridge("probe", 1500, vec![2; 6]).await?;
        let pid = std::process::id();
        netlink.plug(&bridge, "near", "far", pid).await
    };
    if let Err(error) = cabled.await {
        missing.push(format!("virtual networking: {error}"));
    }
    let takes = async |chain: &str| {
        let script =
            format!("table ip probe\ndelete table ip probe\ntable ip probe {{\n{chain}\n}}\n");
        programs::run("nft", ["-f", "-"], &script).await.is_ok()
    };
    if !takes("chain probe {}").await {
        missing
            .push("nftables: the kernel needs CONFIG_NF_TABLES and CONFIG_NF_TABLES_IPV4".into());
        return Ok(missing);
    }
    for (option, rule) in NFT_RULES {
        if !takes(&format!("chain probe {{ {rule}; }}")).await {
            missing.push(format!(
                "the nftables rule `{rule}`: the kernel needs CONFIG_{option}"
            ));
        }
    }
    Ok(missing)
}
