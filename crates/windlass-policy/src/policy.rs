//! A NetworkPolicy, with its defaults filled in. A part that cannot be read allows nothing.

use std::collections::BTreeMap;
use std::fmt;

use ipnet::IpNet;
use k8s_openapi::api::networking::v1::{
    IPBlock, NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use serde::Serialize;
use windlass_api::AddressRange;

use crate::pod::{Pod, Protocol};
use crate::ranges;

/// Which of a pod's connections something is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Direction {
    /// Those that others make to it.
    Ingress,
    /// Those that it makes.
    Egress,
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A NetworkPolicy.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pods: Selector,
    /// The rules of each direction in which it isolates those pods.
    rules: BTreeMap<Direction, Vec<Rule>>,
}

/// It allows a connection that has one of its peers, and one of its ports.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    pub peers: Vec<Peer>,
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Peer {
    Anyone,
    Block(Vec<AddressRange>),
    Pods(Selection),
}

/// The pods that a peer's selectors match.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Selection {
    /// Selections with the same key select the same pods.
    pub key: String,
    pub namespaces: Namespaces,
    pub pods: Selector,
    /// Labels that each of those pods has, by which they can be looked up.
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Namespaces {
    Named(String),
    Matching(Selector),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Port {
    Numbered(Ports),
    /// It means the number that the called pod gives this name.
    Named(String, Protocol),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Ports {
    /// Those of every protocol, and protocols without ports too.
    All,
    Range(Protocol, u16, u16),
}

impl Policy {
    /// Its rules for `pod`, if it isolates that in this direction. The pod must be of its namespace.
    pub(crate) fn rules_for(&self, pod: &Pod, direction: Direction) -> Option<&[Rule]> {
        let rules = self.rules.get(&direction)?;
        self.pods.matches(&pod.labels).then_some(rules)
    }
}

impl From<&NetworkPolicy> for Policy {
    fn from(policy: &NetworkPolicy) -> Self {
        let namespace = &policy.namespace().unwrap_or_default();
        let spec = policy.spec.clone().unwrap_or_default();
        let ingress = spec
            .ingress
            .into_iter()
            .flatten()
            .map(|rule| rule_of(namespace, rule.from, rule.ports));
        let egress = spec
            .egress
            .into_iter()
            .flatten()
            .map(|rule| rule_of(namespace, rule.to, rule.ports));
        // The API server fills in `policyTypes`.
        let isolates = |kind: &str| {
            spec.policy_types
                .iter()
                .flatten()
                .any(|listed| listed == kind)
        };
        let mut rules = BTreeMap::new();
        if isolates("Ingress") {
            rules.insert(Direction::Ingress, ingress.collect());
        }
        if isolates("Egress") {
            rules.insert(Direction::Egress, egress.collect());
        }
        let pods = spec.pod_selector.unwrap_or_default().try_into();
        Self {
            pods: pods.unwrap_or_default(),
            rules,
        }
    }
}

/// An empty list stands for all.
fn rule_of(
    namespace: &str,
    peers: Option<Vec<NetworkPolicyPeer>>,
    ports: Option<Vec<NetworkPolicyPort>>,
) -> Rule {
    Rule {
        peers: match peers.unwrap_or_default() {
            none if none.is_empty() => vec![Peer::Anyone],
            some => some
                .into_iter()
                .filter_map(|peer| peer_of(namespace, peer))
                .collect(),
        },
        ports: match ports.unwrap_or_default() {
            none if none.is_empty() => vec![Port::Numbered(Ports::All)],
            some => some.into_iter().filter_map(port_of).collect(),
        },
    }
}

fn peer_of(namespace: &str, peer: NetworkPolicyPeer) -> Option<Peer> {
    let (namespaces, pods) = match (peer.ip_block, peer.namespace_selector, peer.pod_selector) {
        (Some(block), ..) => return block_of(block).map(Peer::Block),
        (None, None, pods) => (Namespaces::Named(namespace.into()), pods?),
        (None, Some(selector), pods) => (
            Namespaces::Matching(selector.try_into().ok()?),
            pods.unwrap_or_default(),
        ),
    };
    let labels = pods.match_labels.clone().unwrap_or_default();
    let pods: Selector = LabelSelector::try_into(pods).ok()?;
    Some(Peer::Pods(Selection {
        key: format!("{namespaces:?} {pods:?}"),
        namespaces,
        pods,
        labels,
    }))
}

fn block_of(block: IPBlock) -> Option<Vec<AddressRange>> {
    let range = |text: &String| text.parse::<IpNet>().ok().map(AddressRange::from);
    let holes = block
        .except
        .iter()
        .flatten()
        .map(range)
        .collect::<Option<_>>()?;
    Some(ranges::subtract(range(&block.cidr)?, holes))
}

fn port_of(port: NetworkPolicyPort) -> Option<Port> {
    let protocol = Protocol::of(&port.protocol)?;
    let (first, last) = match port.port {
        Some(IntOrString::String(name)) => return Some(Port::Named(name, protocol)),
        Some(IntOrString::Int(first)) => (
            first.try_into().ok()?,
            port.end_port.unwrap_or(first).try_into().ok()?,
        ),
        None => (0, u16::MAX),
    };
    (first <= last).then_some(Port::Numbered(Ports::Range(protocol, first, last)))
}
