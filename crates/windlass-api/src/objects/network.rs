//! `Network`.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;

use ipnet::IpNet;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fields::yes;
use super::{AddressClaim, Flaw, Health, Purpose, Usage};
use crate::values::CidrSchema;
use crate::{AddressRange, Family, HasFamily, Meta};

/// The built-in Network of the sandboxes' own addresses.
pub const SANDBOX_HOSTS: &str = "sandbox-hosts";
/// The built-in Network of sandbox clusters' API addresses.
pub const SANDBOX_API: &str = "sandbox-api";
/// The built-in Network of the addresses of sandbox clusters' Services.
pub const SANDBOX_SERVICES: &str = "sandbox-services";

/// Addresses that Windlass may hand out, and what for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "windlass.dev", version = "v1alpha1", kind = "Network")]
#[kube(
    status = "NetworkStatus",
    derive = "PartialEq",
    doc = "Addresses that Windlass may hand out."
)]
#[serde(rename_all = "camelCase")]
pub struct NetworkSpec {
    /// The subnet. One of IPv6 serves only `LoadBalancer`.
    #[schemars(with = "CidrSchema")]
    pub cidr: IpNet,
    /// The parts of it to hand out, each as `first-last`.
    #[schemars(length(min = 1, max = 64))]
    pub ranges: Vec<AddressRange>,
    /// What its addresses may be used for.
    #[schemars(length(min = 1, max = 8))]
    pub purposes: Vec<Purpose>,
    /// Whether to ask by ARP or neighbour discovery, before an address is first used, if something already answers for it. Turn it off where
    /// a router answers for every address.
    #[serde(default = "yes")]
    pub probe: bool,
    /// The namespaces whose clusters may use it. With none, any may. A change takes nothing back that is in use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub namespaces: Vec<crate::Name>,
    /// The default route of new VMs whose first address is from here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway: Option<Ipv4Addr>,
    /// The DNS servers of new VMs with an address from here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 3))]
    pub dns_servers: Vec<Ipv4Addr>,
}

/// How full a Network is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NetworkStatus {
    #[serde(flatten)]
    pub health: Health,
    /// The last spec that the hub has accepted. It stays in force while a newer one is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::fields::any_object")]
    pub accepted: Option<Box<NetworkSpec>>,
    /// How many addresses are claimed.
    pub used: u64,
    /// How many are passed over, because something else answers for them.
    pub skipped: u64,
    /// How many addresses its ranges hold.
    pub total: u64,
}

/// What makes `cidr` unfit as a network with a prefix in `prefixes`.
pub fn cidr_flaw(field: &str, cidr: IpNet, prefixes: RangeInclusive<u8>) -> Option<Flaw> {
    let (is_reserved, private) = match cidr.network() {
        IpAddr::V4(first) => (
            first.is_loopback() || first.is_link_local() || !(1..224).contains(&first.octets()[0]),
            "10.0.0.0/8",
        ),
        IpAddr::V6(first) => (
            !first.is_unique_local() && !(0x2000..0x4000).contains(&first.segments()[0]),
            "fd00::/8",
        ),
    };
    if !prefixes.contains(&cidr.prefix_len()) {
        let fix = format!(
            "use a prefix from /{} to /{}",
            prefixes.start(),
            prefixes.end()
        );
        Some(Flaw::new(
            field,
            format!("{cidr} is not a usable size"),
            fix,
        ))
    } else if cidr != cidr.trunc() {
        Some(Flaw::new(
            field,
            format!("{cidr} is not the start of its range"),
            format!("write {}", cidr.trunc()),
        ))
    } else if is_reserved {
        Some(Flaw::new(
            field,
            format!("{cidr} is reserved"),
            format!("use a private range, such as one in {private}"),
        ))
    } else {
        None
    }
}

impl Network {
    /// Whether `address` is one that it hands out.
    pub fn offers(&self, address: impl Into<IpAddr>) -> bool {
        let address = address.into();
        self.spec.ranges.iter().any(|range| range.contains(address))
    }

    pub fn flaws(&self) -> Vec<Flaw> {
        let NetworkSpec { cidr, ranges, .. } = &self.spec;
        let mut flaws = Vec::from_iter(cidr_flaw("spec.cidr", *cidr, 8..=cidr.max_prefix_len()));
        let is_for_services = |purpose: &Purpose| *purpose == Purpose::LoadBalancer;
        if cidr.family() == Family::IPv6 && !self.spec.purposes.iter().all(is_for_services) {
            flaws.push(Flaw::new(
                "spec.purposes",
                "hosts and control planes have IPv4 addresses only",
                "write [LoadBalancer], or use an IPv4 `cidr`",
            ));
        }
        if let Some(gateway) = self
            .spec
            .gateway
            .filter(|gateway| !cidr.contains(&IpAddr::V4(*gateway)) || self.offers(*gateway))
        {
            let problem = format!("{gateway} must be inside {cidr}, and outside the ranges");
            flaws.push(Flaw::new(
                "spec.gateway",
                problem,
                "correct it, or leave it out of `ranges`",
            ));
        }
        for (index, range) in ranges.iter().enumerate() {
            let field = format!("spec.ranges[{index}]");
            let has_ends = cidr.prefix_len() < cidr.max_prefix_len() - 1;
            if range.first > range.last {
                flaws.push(Flaw::new(
                    field,
                    format!("{range} has the higher address first"),
                    format!("write {}-{}", range.last, range.first),
                ));
            } else if !cidr.contains(&range.first) || !cidr.contains(&range.last) {
                flaws.push(Flaw::new(
                    field,
                    format!("{range} is not inside {cidr}"),
                    "change the range or `cidr`",
                ));
            } else if has_ends
                && (range.contains(cidr.network()) || range.contains(cidr.broadcast()))
            {
                let problem =
                    format!("{range} includes the network or broadcast address of {cidr}");
                flaws.push(Flaw::new(
                    field,
                    problem,
                    "leave out the subnet's first and last address",
                ));
            } else if let Some(earlier) = ranges[..index]
                .iter()
                .find(|earlier| earlier.overlaps(*range))
            {
                flaws.push(Flaw::new(
                    field,
                    format!("{range} overlaps {earlier}"),
                    "merge the two ranges",
                ));
            }
        }
        flaws
    }

    /// Where it no longer covers one of `claims` that came from a Network of its name and is in use.
    pub fn shrinkage<'c>(
        &self,
        claims: impl IntoIterator<Item = &'c AddressClaim>,
    ) -> Option<Flaw> {
        let name = self.name();
        let is_ours = |claim: &&AddressClaim| {
            claim.spec.network.name == name && claim.usage() == Usage::InUse
        };
        claims.into_iter().filter(is_ours).find_map(|claim| {
            let (address, purpose, user) =
                (claim.spec.address, claim.spec.purpose, || claim.user());
            let (field, problem) =
                match (self.offers(address), self.spec.purposes.contains(&purpose)) {
                    (false, _) => (
                        "spec.ranges",
                        format!("no longer hold {address}, which {} uses", user()),
                    ),
                    (_, false) => (
                        "spec.purposes",
                        format!(
                            "no longer hold {purpose:?}, for which {} uses {address}",
                            user()
                        ),
                    ),
                    _ => return None,
                };
            Some(Flaw::new(
                field,
                problem,
                "put it back, or first delete what uses it",
            ))
        })
    }

    /// Where it would hand out an address that `other` does too.
    pub fn clash_with(&self, other: &Network) -> Option<Flaw> {
        self.spec
            .ranges
            .iter()
            .enumerate()
            .find_map(|(index, range)| {
                let theirs = other
                    .spec
                    .ranges
                    .iter()
                    .find(|theirs| theirs.overlaps(*range))?;
                let problem = format!("{range} overlaps {theirs} of {}", other.subject());
                Some(Flaw::new(
                    format!("spec.ranges[{index}]"),
                    problem,
                    "give each Network addresses of its own",
                ))
            })
    }
}
