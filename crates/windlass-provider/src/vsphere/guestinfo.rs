//! What cloud-init is told. Both documents are JSON, which is YAML too, and each value has a file of its own.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use windlass_api::Mac;
use windlass_api::protocol::HUB_NAME;
use windlass_system::keys;

use super::Order;

const FOLDER: &str = "/var/lib/windlass-join";
/// Where the guest says why it has not joined.
pub(super) const TROUBLE: &str = "guestinfo.windlass.trouble";

/// The settings of a VM whose network cards have these addresses.
pub(super) fn settings(order: &Order, macs: &[Mac]) -> Result<Vec<(String, String)>> {
    let documents = [
        ("metadata", metadata(order, macs).to_string()),
        (
            "userdata",
            format!("#cloud-config\n{}", userdata(order, macs)?),
        ),
    ];
    let pair = |(name, text): (&str, String)| {
        [
            (format!("guestinfo.{name}"), BASE64_STANDARD.encode(text)),
            (format!("guestinfo.{name}.encoding"), "base64".into()),
        ]
    };
    Ok(documents.into_iter().flat_map(pair).collect())
}

fn metadata(order: &Order, macs: &[Mac]) -> Value {
    let card = |(at, mac): (usize, &Mac)| {
        let mut card = match order.vm.address_of(at) {
            Some(own) => {
                json!({"addresses": [own.address], "nameservers": {"addresses": own.dns_servers}})
            }
            None if at == 0 => json!({"dhcp4": true, "dhcp-identifier": "mac"}),
            None => {
                json!({"dhcp4": true, "dhcp-identifier": "mac", "dhcp4-overrides": {"route-metric": 1000}})
            }
        };
        if let Some(gateway) = order
            .vm
            .address_of(at)
            .and_then(|own| own.gateway)
            .filter(|_| at == 0)
        {
            card["routes"] = json!([{"to": "0.0.0.0/0", "via": gateway}]);
        }
        (card["match"], card["set-name"]) = (json!({"macaddress": mac}), json!(format!("eth{at}")));
        (format!("eth{at}"), card)
    };
    json!({
        "instance-id": order.host,
        "local-hostname": order.name,
        "network": {"version": 2, "ethernets": Map::from_iter(macs.iter().enumerate().map(card))},
        // cloud-init blanks the user data, with the token, once it has read it.
        "redact": ["userdata"],
    })
}

fn userdata(
    Order {
        hub,
        authority,
        token,
        vm,
        ..
    }: &Order,
    macs: &[Mac],
) -> Result<Value> {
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
    let own = [
        ("join.sh", include_str!("join.sh").into()),
        ("curl.conf", download),
        ("hub", hub.to_string()),
        ("hub.crt", authority.clone()),
        ("stranger.pem", stranger.certificate + &stranger.key.0),
        (
            "address",
            vm.address_of(0)
                .map(|first| first.address.addr().to_string())
                .unwrap_or_default(),
        ),
        ("mac", macs.first().map(Mac::to_string).unwrap_or_default()),
        ("token", token.to_string()),
    ];
    let own = own
        .map(|(name, content)| json!({"path": format!("{FOLDER}/{name}"), "content": content, "permissions": "0600"}));
    let unit = json!({"path": "/etc/systemd/system/windlass-join.service", "content": unit});
    Ok(json!({
        "manage_etc_hosts": "localhost",
        "write_files": Vec::from_iter(own.into_iter().chain([unit])),
        "runcmd": [["systemctl", "enable", "--now", "--no-block", "windlass-join.service"]],
    }))
}
