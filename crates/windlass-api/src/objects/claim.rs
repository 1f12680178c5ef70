//! `AddressClaim`.

use std::fmt;
use std::net::IpAddr;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Mac, Name, NetworkId, Reference, ServiceId};

/// One address in use. It is named after the address, so the store refuses a second owner. The hub writes these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "AddressClaim",
    shortname = "claim"
)]
#[kube(
    status = "AddressClaimStatus",
    derive = "PartialEq",
    doc = "One address in use."
)]
pub struct AddressClaimSpec {
    /// The address.
    #[schemars(with = "String")]
    pub address: IpAddr,
    /// The Network that it came from.
    pub network: Reference<NetworkId>,
    /// What it is used for.
    pub purpose: Purpose,
    /// The object whose deletion frees it. It changes only when a Cluster takes a spare.
    pub owner: Reference,
    /// The Service, inside the owning cluster, for which it was claimed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceReference>,
    /// Whether a restored hub has found the address in use by something that it does not know. A user frees it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reserved: bool,
    /// Whether a restored hub has found its Service using the address already, so that it needs no probe.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
}

/// A Service inside a cluster. The names are for people; the UID decides.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceReference {
    /// Its namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
    /// Its UID.
    pub uid: ServiceId,
}

impl fmt::Display for ServiceReference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "service {}/{}", self.namespace, self.name)
    }
}

/// What has become of a claimed address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AddressClaimStatus {
    /// How far it has come.
    pub usage: Usage,
    /// The Ethernet address of whatever else answers for a skipped address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_by: Option<Mac>,
    /// For `externalTrafficPolicy: Local`, the port at which each worker says whether it has a pod of the Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_port: Option<u16>,
    /// The Services that have it, while it is in use. It is freed with the last of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<ServiceReference>,
}

/// An address is `Probing` until a host has asked its segment for it, and `Skipped` while something else answers. It is then
/// `InUse`, and `Releasing` until every worker has let go of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Usage {
    #[default]
    Probing,
    Skipped,
    InUse,
    Releasing,
}

impl AddressClaim {
    /// The claim with this spec, under the name of its address.
    pub fn of(spec: AddressClaimSpec) -> Self {
        Self::new(Name::of_address(spec.address).as_str(), spec)
    }

    /// A sandbox's own address is on the hub's own bridge, and is used at once.
    pub fn usage(&self) -> Usage {
        let at_first = if self.spec.adopted || self.spec.purpose == Purpose::Host {
            Usage::InUse
        } else {
            Usage::Probing
        };
        self.status.as_ref().map_or(at_first, |status| status.usage)
    }

    /// The Services that it is for, the one that has had it longest first.
    pub fn services(&self) -> &[ServiceReference] {
        match &self.status {
            Some(status) if !status.services.is_empty() => &status.services,
            _ => self.spec.service.as_slice(),
        }
    }

    /// Whom it is for, in words.
    pub fn user(&self) -> String {
        let owner = self.spec.owner.subject();
        self.services()
            .first()
            .map_or(owner.to_string(), |service| format!("{service} of {owner}"))
    }
}

/// What an address is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Purpose {
    ControlPlane,
    LoadBalancer,
    Host,
}
