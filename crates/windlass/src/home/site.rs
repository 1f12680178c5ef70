//! The stored settings of a hub on this machine.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use windlass_api::hubs::Member;
use windlass_api::objects::ReleaseSpec;
use windlass_api::{HubAddress, Name, Uid, Version};
use windlass_provider::sandbox::bridge::Bridge;
use windlass_release::catalogue;

/// What the first `up` chose, and every later one keeps.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Site {
    pub id: Uid,
    /// The sandboxes' subnet, for a hub that runs sandboxes.
    pub subnet: Option<Ipv4Net>,
    /// Where other machines find the hub. Without it, the hub listens on the sandboxes' bridge alone.
    pub advertise: Option<HubAddress>,
    /// The address at which other hubs reach this one, once it has been opened to them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Ipv4Addr>,
    pub runner: Runner,
    /// The built-in release whose programs have written the store.
    pub store_release: Version,
    /// The release from a bundle that has written it instead, if that is not built in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store_bundle: Option<ReleaseSpec>,
    pub hub_port: u16,
    pub api_port: u16,
    pub etcd_port: u16,
    pub etcd_peer_port: u16,
    /// Whether an `up` has got as far as applying. After that, none applies the demo.
    pub has_been_up: bool,
}

/// What keeps the hub running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Runner {
    /// A keeper that `up` starts.
    Keeper,
    /// A keeper that systemd starts.
    Service,
    /// The user, with `windlass hub --kubeconfig`. The store is then not Windlass's.
    User,
}

fn built_in() -> impl Iterator<Item = &'static ReleaseSpec> {
    catalogue::built_in().iter().map(|release| &release.spec)
}

impl Site {
    pub fn bridge(&self) -> Option<Bridge> {
        let subnet = self.subnet?;
        Some(Bridge {
            id: self.id,
            subnet,
        })
    }

    /// This hub as one of several, once it has been opened to others.
    pub fn member(&self) -> Option<Member> {
        let node = self.node?;
        let own = HubAddress {
            host: Name::of_address(node),
            port: self.hub_port,
        };
        Some(Member {
            id: self.id,
            node,
            advertise: self.advertise.clone().unwrap_or(own),
            hub_port: self.hub_port,
            etcd_port: self.etcd_port,
            etcd_peer_port: self.etcd_peer_port,
        })
    }

    /// Moves the hub to that address and its port, if one is given.
    pub fn advertise(&mut self, address: Option<HubAddress>) {
        if let Some(address) = address {
            self.hub_port = address.port;
            self.advertise = Some(address);
        }
    }

    /// Has the store run from `release`.
    pub fn set_store_release(&mut self, release: &ReleaseSpec) {
        let is_built_in = built_in().any(|built_in| built_in == release);
        self.store_release = release.kubernetes;
        self.store_bundle = (!is_built_in).then(|| release.clone());
    }

    pub fn store_release(&self) -> Result<&ReleaseSpec> {
        let version = self.store_release;
        let is_it = |release: &&ReleaseSpec| release.kubernetes == version;
        let bundled = self.store_bundle.iter().find(is_it);
        let known = bundled.or(built_in().find(is_it));
        known.with_context(|| format!("the store runs {version}; use a newer Windlass"))
    }
}
