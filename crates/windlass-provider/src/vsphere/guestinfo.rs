//! What cloud-init is told. Both documents are JSON, which is YAML too, and each value has a file of its own.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use windlass_api::Mac;
use windlass_api::protocol::HUB_NAME;
use windlass_pki::keys;

use super::spec::Spec;

const FOLDER: &str = "/var/lib/windlass-join";
/// Where the guest says why it has not joined.
pub(super) const TROUBLE: &str = "guestinfo.windlass.trouble";

/// The settings of a VM whose network cards have these addresses.
pub(super) fn settings(spec: &Spec, macs: &[Mac]) -> Result<Vec<(String, String)>> {
    let metadata = metadata(spec, macs).to_string();
    let userdata = format!("#cloud-config\n{}", userdata(spec, macs)?);
    let mut settings = Vec::new();
    for (name, text) in [("metadata", metadata), ("userdata", userdata)] {
        settings.push((format!("guestinfo.{name}"), BASE64_STANDARD.encode(text)));
        settings.push((format!("guestinfo.{name}.encoding"), "base64".into()));
    }
    Ok(settings)
}

fn metadata(spec: &Spec, macs: &[Mac]) -> Value {
    let mut cards = Map::new();
    for (at, mac) in macs.iter().enumerate() {
        let own = spec.vm.address_of(at);
        let mut card = match own {
            Some(own) => {
                json!({"addresses": [own.address], "nameservers": {"addresses": own.dns_servers}})
            }
            None if at == 0 => json!({"dhcp4": true, "dhcp-identifier": "mac"}),
            None => {
                json!({"dhcp4": true, "dhcp-identifier": "mac", "dhcp4-overrides": {"route-metric": 1000}})
            }
        };
        if at == 0
            && let Some(gateway) = own.and_then(|own| own.gateway)
        {
            card["routes"] = json!([{"to": "0.0.0.0/0", "via": gateway}]);
        }
        card["match"] = json!({"macaddress": mac});
        card["set-name"] = json!(format!("eth{at}"));
        cards.insert(format!("eth{at}"), card);
    }
    json!({
        "instance-id": spec.host,
        "local-hostname": spec.name,
        "network": {"version": 2, "ethernets": cards},
        // cloud-init blanks the user data, with the token, once it has read it.
        "redact": ["userdata"],
    })
}

fn userdata(spec: &Spec, macs: &[Mac]) -> Result<Value> {
    let hub = &spec.request.hub;
    let token = spec.request.token;
    // The hub takes no connection without a key, so the download brings one that means nothing.
    let stranger = keys::new_authority("windlass vm")?;
    let download = format!(
        "url = \"https://{HUB_NAME}:{port}/v1/agent\"\nconnect-to = \"{HUB_NAME}:{port}:{hub}\"\ncacert = hub.crt\n\
         cert = stranger.pem\nheader = \"Authorization: Bearer {token}\"\n",
        port = hub.port
    );
    let unit = format!(
        "[Unit]\nDescription=Join a Windlass hub\nConditionPathExists={FOLDER}/token\nStartLimitIntervalSec=0\n\n\
         [Service]\nExecStart=/bin/sh {FOLDER}/join.sh\nEnvironment=HOME=/root\nRestart=on-failure\nRestartSec=10\n\n\
         [Install]\nWantedBy=multi-user.target\n"
    );
    let address = spec.vm.address_of(0);
    let address = address.map(|first| first.address.addr().to_string());
    let own = [
        ("join.sh", include_str!("join.sh").into()),
        ("curl.conf", download),
        ("hub", hub.to_string()),
        ("hub.crt", spec.request.authority.clone()),
        ("stranger.pem", stranger.certificate + &stranger.key.0),
        ("address", address.unwrap_or_default()),
        ("mac", macs.first().map(Mac::to_string).unwrap_or_default()),
        ("token", token.to_string()),
    ];
    let mut files = Vec::new();
    for (name, content) in own {
        let path = format!("{FOLDER}/{name}");
        files.push(json!({"path": path, "content": content, "permissions": "0600"}));
    }
    files.push(json!({"path": "/etc/systemd/system/windlass-join.service", "content": unit}));
    Ok(json!({
        "manage_etc_hosts": "localhost",
        "write_files": files,
        "runcmd": [["systemctl", "enable", "--now", "--no-block", "windlass-join.service"]],
    }))
}
