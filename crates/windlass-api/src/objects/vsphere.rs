//! Hosts that are virtual machines in a vCenter.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Flaw;
use crate::{Fingerprint, Memory, Name, ServerAddress};

/// Each host is a VM that the hub clones. A change of server, datacenter, template, size or networks replaces them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VsphereSource {
    /// The vCenter's DNS name or address, and its port unless that is 443.
    pub server: ServerAddress,
    /// A Secret in the same namespace, with the keys `server`, `username` and `password`.
    pub credentials: Name,
    /// The authority of the vCenter's certificate, in PEM form. Without this or `fingerprint`, the hub's own are used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    /// The SHA-256 fingerprint of the vCenter's certificate, instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
    /// The datacenter's path.
    pub datacenter: String,
    /// The folder for new VMs, below the datacenter's top one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// The resource pool for new VMs, such as `prod/Resources/kubernetes`, or a cluster, such as `prod`.
    pub resource_pool: String,
    /// The datastore for new VMs.
    pub datastore: String,
    /// The template's path, below the datacenter's top folder of VMs.
    pub template: String,
    /// How many processors each has.
    #[serde(default = "two")]
    #[schemars(range(min = 1, max = 768))]
    pub cpus: u32,
    /// Its memory, such as 8Gi.
    #[serde(default = "four_gibibytes")]
    pub memory: Memory,
    /// The size of its first disk, such as 40Gi. By default, the template's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<Memory>,
    /// Its network cards. The first has the node's address and the default route.
    #[schemars(length(min = 1, max = 10))]
    pub networks: Vec<VsphereNetwork>,
}

fn two() -> u32 {
    2
}

fn four_gibibytes() -> Memory {
    Memory(4 << 30)
}

/// One network card.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VsphereNetwork {
    /// The port group, standard or distributed.
    pub name: String,
    /// The Network that its address comes from. Without one, it uses DHCP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address_from: Option<Name>,
}

impl VsphereSource {
    /// Whether a VM that was made from this will do for `other`.
    pub fn makes_the_same_as(&self, other: &Self) -> bool {
        let shape = |it: &Self| (it.cpus, it.memory, it.disk);
        (
            &self.server,
            &self.datacenter,
            &self.template,
            &self.networks,
            shape(self),
        ) == (
            &other.server,
            &other.datacenter,
            &other.template,
            &other.networks,
            shape(other),
        )
    }

    /// The same, with the way in that `newer` has to the same vCenter.
    pub fn with_access_of(&self, newer: &Self) -> Self {
        let Self {
            credentials,
            ca,
            fingerprint,
            ..
        } = if newer.server == self.server {
            newer
        } else {
            self
        }
        .clone();
        Self {
            credentials,
            ca,
            fingerprint,
            ..self.clone()
        }
    }

    pub(super) fn flaws(&self, field: &str) -> Vec<Flaw> {
        let mut flaws = Vec::new();
        let mut refuse = |inner: &str, problem: &str, fix: &str| {
            flaws.push(Flaw::new(format!("{field}.{inner}"), problem, fix));
        };
        let paths = [
            ("datacenter", Some(&self.datacenter)),
            ("folder", self.folder.as_ref()),
            ("resourcePool", Some(&self.resource_pool)),
            ("datastore", Some(&self.datastore)),
            ("template", Some(&self.template)),
        ];
        let paths = paths
            .into_iter()
            .filter_map(|(inner, path)| Some((inner.to_owned(), path?)));
        let cards = self.networks.iter().enumerate();
        for (inner, path) in paths.chain(
            cards
                .clone()
                .map(|(at, card)| (format!("networks[{at}].name"), &card.name)),
        ) {
            let is_too_long = path.len() > 1024 || path.split('/').count() > 12;
            if is_too_long || path.split('/').any(str::is_empty) || path.contains(char::is_control)
            {
                refuse(
                    &inner,
                    "is not a path",
                    "write names as vCenter shows them, from below the datacenter, with no `/` at either end",
                );
            }
        }
        for (at, card) in cards {
            let is_repeated = self.networks[..at]
                .iter()
                .any(|earlier| earlier.address_from == card.address_from);
            if is_repeated && card.address_from.is_some() {
                refuse(
                    &format!("networks[{at}].addressFrom"),
                    "is that of another card",
                    "name another Network",
                );
            }
        }
        match &self.ca {
            Some(_) if self.fingerprint.is_some() => {
                refuse("ca", "cannot go with `fingerprint`", "remove one of them")
            }
            Some(ca) if !super::fields::is_certificate(ca) => {
                refuse(
                    "ca",
                    "is not a certificate",
                    "write `ca: |`, and the certificate in PEM form below it",
                );
            }
            _ => {}
        }
        if self.memory < Memory(1 << 30) || !self.memory.0.is_multiple_of(4 << 20) {
            refuse(
                "memory",
                "is not a size that a node can have",
                "write at least 1Gi, and a multiple of 4Mi",
            );
        }
        flaws
    }
}
