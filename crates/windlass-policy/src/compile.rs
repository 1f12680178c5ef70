//! From selectors to addresses: whom each of a node's pods may call, and be called by.
//!
//! Many policies name the same peers, and many pods have the same policies, so each answer is worked out once.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use foldhash::HashMap;
use ipnet::{Ipv4Net, Ipv6Net};
use windlass_api::AddressRange;

use crate::cluster::Cluster;
use crate::node::Node;
use crate::pod::{Pod, Protocol};
use crate::policy::{Direction, Namespaces, Peer, Port, Ports, Selection};
use crate::ranges;

/// The number of a set of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Group(pub usize);

/// With whom a pod that is isolated may have connections, to which ports.
pub(crate) type Access = BTreeMap<Ports, Group>;

/// A pod, and the addresses that it has.
type Member<'c> = (&'c Pod, Vec<IpAddr>);

/// The pods that give a port's name each number.
type ByPort = Vec<(u16, Group)>;

pub(crate) struct Compiler<'c> {
    cluster: &'c Cluster,
    members: Vec<Member<'c>>,
    by_namespace: HashMap<&'c str, Vec<usize>>,
    by_label: HashMap<(&'c str, &'c str), Vec<usize>>,
    groups: Vec<Vec<AddressRange>>,
    by_content: HashMap<Vec<AddressRange>, Group>,
    selected: HashMap<&'c str, Group>,
    named: HashMap<(Group, &'c str, Protocol), ByPort>,
    unions: HashMap<BTreeSet<Group>, Group>,
}

impl<'c> Compiler<'c> {
    pub fn new(cluster: &'c Cluster, node: &Node) -> Self {
        let mut compiler = Self {
            cluster,
            members: Vec::new(),
            by_namespace: HashMap::default(),
            by_label: HashMap::default(),
            groups: Vec::new(),
            by_content: HashMap::default(),
            selected: HashMap::default(),
            named: HashMap::default(),
            unions: HashMap::default(),
        };
        // Who has one of this node's addresses is the node's to say. The API may still show the last owner.
        for pod in cluster.pods.values() {
            let addresses = pod.addresses.iter().copied();
            compiler.add(
                pod,
                addresses
                    .filter(|address| !node.ranges.contains(*address))
                    .collect(),
            );
        }
        for plugged in &node.plugged {
            if let Some(pod) = plugged
                .pod
                .as_ref()
                .and_then(|place| cluster.pods.get(place))
            {
                compiler.add(pod, plugged.addresses.iter().collect());
            }
        }
        compiler
    }

    fn add(&mut self, pod: &'c Pod, addresses: Vec<IpAddr>) {
        let index = self.members.len();
        self.by_namespace
            .entry(&pod.namespace)
            .or_default()
            .push(index);
        for (key, value) in &pod.labels {
            self.by_label.entry((key, value)).or_default().push(index);
        }
        self.members.push((pod, addresses));
    }

    pub fn addresses(&self, group: Group) -> &[AddressRange] {
        &self.groups[group.0]
    }

    /// Nothing, if no policy isolates the pod in this direction.
    pub fn access(&mut self, pod: &Pod, direction: Direction) -> Option<Access> {
        let mut policies = self.cluster.isolating(pod, direction).peekable();
        policies.peek()?;
        let mut allowed = BTreeMap::<Ports, BTreeSet<Group>>::new();
        for rule in policies.flat_map(|(_, rules)| rules) {
            for peer in &rule.peers {
                let peers = self.group_of(peer);
                for port in &rule.ports {
                    let (name, protocol) = match port {
                        Port::Named(name, protocol) => (name, *protocol),
                        Port::Numbered(ports) => {
                            allowed.entry(*ports).or_default().insert(peers);
                            continue;
                        }
                    };
                    let numbers = match direction {
                        Direction::Ingress => pod
                            .ports_called(name, protocol)
                            .map(|number| (number, peers))
                            .collect(),
                        Direction::Egress => self.with_port(peers, name, protocol),
                    };
                    for (number, group) in numbers {
                        allowed
                            .entry(Ports::Range(protocol, number, number))
                            .or_default()
                            .insert(group);
                    }
                }
            }
        }
        let merged = allowed
            .into_iter()
            .map(|(ports, groups)| (ports, self.union(groups)));
        Some(merged.collect())
    }

    fn group(&mut self, ranges: impl IntoIterator<Item = AddressRange>) -> Group {
        *self
            .by_content
            .entry(ranges::merge(ranges))
            .or_insert_with_key(|ranges| {
                self.groups.push(ranges.clone());
                Group(self.groups.len() - 1)
            })
    }

    fn union(&mut self, groups: BTreeSet<Group>) -> Group {
        if let Some(known) = self.unions.get(&groups) {
            return *known;
        }
        let all = Vec::from_iter(
            groups
                .iter()
                .flat_map(|group| self.addresses(*group))
                .copied(),
        );
        let union = self.group(all);
        self.unions.insert(groups, union);
        union
    }

    fn group_of(&mut self, peer: &'c Peer) -> Group {
        let selection = match peer {
            Peer::Anyone => {
                return self.group([Ipv4Net::default().into(), Ipv6Net::default().into()]);
            }
            Peer::Block(ranges) => return self.group(ranges.iter().copied()),
            Peer::Pods(selection) => selection,
        };
        if let Some(known) = self.selected.get(selection.key.as_str()) {
            return *known;
        }
        let mut addresses = Vec::new();
        for (pod, own) in self.candidates(selection) {
            if self.cluster.selects(selection, pod) {
                addresses.extend(own.iter().copied().map(ranges::only));
            }
        }
        let group = self.group(addresses);
        self.selected.insert(&selection.key, group);
        group
    }

    /// The shortest list at hand that holds every pod of a selection.
    fn candidates(&self, selection: &'c Selection) -> Vec<&Member<'c>> {
        let labels = selection.labels.iter();
        let with_labels =
            labels.map(|(key, value)| self.by_label.get(&(key.as_str(), value.as_str())));
        let in_namespace = match &selection.namespaces {
            Namespaces::Named(name) => Some(self.by_namespace.get(name.as_str())),
            Namespaces::Matching(_) => None,
        };
        let lists = with_labels
            .chain(in_namespace)
            .map(|list| list.map_or(&[][..], Vec::as_slice));
        match lists.min_by_key(|list| list.len()) {
            Some(list) => list.iter().map(|index| &self.members[*index]).collect(),
            None => self.members.iter().collect(),
        }
    }

    /// The pods among `peers` that have a port of this name, by its number.
    fn with_port(&mut self, peers: Group, name: &'c str, protocol: Protocol) -> ByPort {
        if let Some(known) = self.named.get(&(peers, name, protocol)) {
            return known.clone();
        }
        let within = self.addresses(peers);
        let is_peer = |address: &IpAddr| {
            let candidate = within.get(within.partition_point(|range| range.last < *address));
            candidate.is_some_and(|range| range.contains(*address))
        };
        let mut by_number = BTreeMap::<_, Vec<_>>::new();
        for (pod, addresses) in &self.members {
            for number in pod.ports_called(name, protocol) {
                let addresses = addresses.iter().copied().filter(is_peer);
                by_number
                    .entry(number)
                    .or_default()
                    .extend(addresses.map(ranges::only));
            }
        }
        let groups = by_number
            .into_iter()
            .map(|(number, addresses)| (number, self.group(addresses)));
        let groups = Vec::from_iter(groups);
        self.named.insert((peers, name, protocol), groups.clone());
        groups
    }
}
