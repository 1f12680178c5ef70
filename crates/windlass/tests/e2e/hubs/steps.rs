//! What several tests of hubs do and look at.

use serde_json::json;

use crate::estate::{Estate, STATE, Server};
use crate::lab::busybox_archive;

/// Returns a script that succeeds once the worker has a new value of a sysctl, which takes a hub to hand out.
pub fn tune(estate: &Estate, value: u32) -> String {
    let sysctls = json!({"net.core.somaxconn": value.to_string()});
    estate.apply(
        "NodePolicy",
        "live",
        json!({"pool": "demo-workers", "sysctls": sysctls}),
    );
    let check = format!("grep -x {value} /proc/sys/net/core/somaxconn");
    estate.script_on(&estate.hosts[1], &check)
}

/// The names of a hub's uploads and of its clusters' backups.
pub fn files_of(estate: &Estate, hub: &Server) -> String {
    estate.on(
        hub,
        &format!("cd {STATE}; find hub/blobs backups/default -type f ! -name '.*' | sort"),
    )
}

pub fn load_busybox(estate: &Estate) {
    let hub = &estate.hubs[0];
    estate
        .lab
        .write(&format!("{}/busybox.tar", hub.root), busybox_archive());
    estate.on(hub, "windlass image load demo /busybox.tar");
}
