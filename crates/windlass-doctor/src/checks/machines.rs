//! Cluster API's Machines that have no Node: it has another name, has not joined, or is unknown.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use jiff::SignedDuration;
use serde_json::Value;
use uuid::Uuid;

use crate::cluster::{Cluster, Lateness};
use crate::diagnosis::{Code, Diagnosis};
use crate::object::{AGENT, AGENT_MACHINE, MACHINE, NODE, Object, items, text};

/// How long a host may take to install and join.
const TIMEOUT: SignedDuration = SignedDuration::from_mins(30);
const LATER: &str =
    "The same objects again in half an hour. A Machine that is being made looks like this too.";
const NODES: &str = "`kubectl get nodes -o yaml` from the workload cluster, or `hypershift dump cluster --dump-guest-cluster`, with the Machine's Agent.";

/// All by which the host of a Machine can be known.
#[derive(Default)]
struct Host {
    /// Under which the agent provider looks for its Node. Other providers go by the provider ID.
    name: Option<String>,
    provider_id: String,
    uuids: BTreeSet<Uuid>,
    addresses: BTreeSet<IpAddr>,
    evidence: Vec<String>,
}

/// A Node that may be of a Machine's cluster.
struct Candidate<'c> {
    object: &'c Object,
    value: Value,
    /// Whether it is known to be.
    is_own: bool,
}

/// What a Node has in common with a host, the strongest first.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    Uuid,
    Address,
    Name,
}

fn uuid_in(text: &str) -> Option<Uuid> {
    let last = text.rsplit('/').next()?.trim_start_matches("VMware-");
    let uuid = Uuid::try_parse(&last.replace([' ', '-'], "")).ok()?;
    (!uuid.is_nil() && !uuid.is_max()).then_some(uuid)
}

/// Nothing for an address that every host has.
fn address(value: &Value) -> Option<IpAddr> {
    let address: IpAddr = text(value).split('/').next()?.parse().ok()?;
    let is_link_local = matches!(address, IpAddr::V4(address) if address.is_link_local());
    (!address.is_loopback() && !is_link_local).then_some(address)
}

fn addresses(object: &Value) -> impl Iterator<Item = IpAddr> {
    let entries = items(&object["status"]["addresses"]).iter();
    entries.filter_map(|entry| address(&entry["address"]))
}

fn dns_names(object: &Value) -> impl Iterator<Item = String> {
    let entries = items(&object["status"]["addresses"]).iter();
    let named = entries.filter(|entry| entry["type"] == "InternalDNS");
    named.map(|entry| text(&entry["address"]).into())
}

impl Host {
    fn of(cluster: &Cluster, machine: &Object, value: &Value) -> Self {
        let mut host = Self {
            provider_id: text(&value["spec"]["providerID"]).into(),
            addresses: addresses(value).collect(),
            ..Self::default()
        };
        let reference = &value["spec"]["infrastructureRef"];
        let mut agent_machine = None;
        if reference["kind"] == AGENT_MACHINE.1 {
            let name = text(&reference["name"]);
            agent_machine = cluster.find(AGENT_MACHINE, &machine.id.namespace, name);
        }
        let infrastructure = agent_machine.map(Object::value).unwrap_or_default();
        if let Some(provider_id) = infrastructure["spec"]["providerID"].as_str() {
            host.provider_id = provider_id.into();
        }
        host.addresses.extend(addresses(&infrastructure));
        host.uuids.extend(uuid_in(&host.provider_id));
        let Some(agent_name) = host.provider_id.strip_prefix("agent://") else {
            return host;
        };
        let namespace = infrastructure["status"]["agentRef"]["namespace"].as_str();
        let agent = cluster.all(AGENT).iter().find(|Object { id, .. }| {
            *id.name == *agent_name && namespace.is_none_or(|namespace| *namespace == *id.namespace)
        });
        let mut names: Vec<_> = dns_names(&infrastructure).collect();
        if let Some(agent) = agent {
            names.extend(host.learn_from(agent));
        }
        names.extend(dns_names(value));
        host.name = names.into_iter().find(|name| !name.is_empty());
        if let Some(name) = &host.name {
            let words = format!("its provider looks for a Node called {name}");
            let source = agent_machine.unwrap_or(machine);
            host.evidence.push(source.evidence(words));
        }
        host
    }

    /// Takes in an Agent's inventory, and returns the names that it gives the host.
    fn learn_from(&mut self, agent: &Object) -> [String; 2] {
        let value = agent.value();
        let inventory = &value["status"]["inventory"];
        for interface in items(&inventory["interfaces"]) {
            let listed = items(&interface["ipV4Addresses"]);
            self.addresses.extend(listed.iter().filter_map(address));
        }
        let serial = text(&inventory["systemVendor"]["serialNumber"]);
        self.uuids.extend(uuid_in(serial));
        let reported = &inventory["hostname"];
        let words = format!("{agent} reported the host name {reported}");
        self.evidence.push(agent.evidence(words));
        [&value["spec"]["hostname"], reported].map(|name| text(name).into())
    }

    /// A guest reads the first three groups of its UUID in the other byte order than its
    /// hypervisor.
    fn has_uuid(&self, uuid: Uuid) -> bool {
        self.uuids.contains(&uuid) || self.uuids.contains(&Uuid::from_bytes(uuid.to_bytes_le()))
    }

    fn is_like(&self, node: &Candidate, by: Likeness) -> bool {
        let uuid = text(&node.value["status"]["nodeInfo"]["systemUUID"]);
        match by {
            Likeness::Uuid => uuid_in(uuid).is_some_and(|uuid| self.has_uuid(uuid)),
            Likeness::Address => addresses(&node.value).any(|ip| self.addresses.contains(&ip)),
            Likeness::Name => self.name.as_deref() == Some(&*node.object.id.name),
        }
    }

    fn find_node<'c>(&self, nodes: &'c [Candidate]) -> Option<(&'c Candidate<'c>, Likeness)> {
        for by in [Likeness::Uuid, Likeness::Address, Likeness::Name] {
            for node in nodes.iter().filter(|node| self.is_like(node, by)) {
                // Clones share a UUID and addresses are used again, so a Node that is linked to
                // another host is not this one's.
                let provider_id = text(&node.value["spec"]["providerID"]);
                let is_free = provider_id.is_empty() || provider_id == self.provider_id;
                if is_free || (self.name.is_none() && by != Likeness::Address) {
                    return Some((node, by));
                }
            }
        }
        None
    }
}

/// Whether a dump's folder is that of the cluster `name`, if the folder says.
fn is_folder_of(path: &str, namespace: &str, name: &str) -> Option<bool> {
    let mut folders = path.rsplit(['/', '!']);
    let folder = folders.next()?;
    if let Some(hosted) = folder.strip_prefix("hostedcluster-") {
        // HyperShift keeps a cluster's Machines in the namespace NAMESPACE-NAME.
        return Some(hosted == name || namespace.ends_with(&format!("-{hosted}")));
    }
    (folders.next() == Some("clusters")).then_some(folder == name)
}

/// Whether a Node is of the cluster `name`, if its annotations say.
fn is_node_of(node: &Value, namespace: &str, name: &str) -> Option<bool> {
    let annotations = &node["metadata"]["annotations"];
    let its_name = annotations["cluster.x-k8s.io/cluster-name"].as_str()?;
    let its_namespace = annotations["cluster.x-k8s.io/cluster-namespace"].as_str();
    Some(its_name == name && its_namespace.is_none_or(|its| its == namespace))
}

/// The Nodes that may be of the cluster `name`, whose Machines are in `home`. They are never a
/// management cluster's own, unless they say that they are of this one too.
fn candidates<'c>(
    home: &Cluster,
    all: &'c [Cluster],
    namespace: &str,
    name: &str,
) -> Vec<Candidate<'c>> {
    let mut candidates = Vec::new();
    for cluster in all {
        let scope = &cluster.scope;
        let by_folder = is_folder_of(&scope.name, namespace, name);
        let is_management =
            scope.is_whole && (*scope == home.scope || !cluster.all(MACHINE).is_empty());
        let claim = |node: &'c Object| Some((node, is_node_of(&node.value(), namespace, name)?));
        let claims: Vec<_> = cluster.all(NODE).iter().filter_map(claim).collect();
        for object in cluster.all(NODE) {
            let value = object.value();
            let mut neighbours = claims.iter();
            let neighbour = neighbours.find(|(node, _)| scope.is_whole || node.file == object.file);
            let by_neighbour = neighbour.map(|(_, is_own)| *is_own);
            let known = is_node_of(&value, namespace, name)
                .or(by_folder)
                .or(by_neighbour);
            if known.unwrap_or(!is_management) {
                candidates.push(Candidate {
                    object,
                    value,
                    is_own: known.is_some(),
                });
            }
        }
    }
    candidates
}

pub(super) fn without_nodes(cluster: &Cluster, all: &[Cluster]) -> Vec<Diagnosis> {
    let mut found = Vec::new();
    let mut nodes_by_cluster = BTreeMap::new();
    for machine in cluster.all(MACHINE) {
        let value = machine.value();
        let status = &value["status"];
        let lacks_node = status["phase"] == "Provisioned" && status["nodeRef"].is_null();
        if !lacks_node || machine.deleted.is_some() {
            continue;
        }
        let namespace = &machine.id.namespace;
        let name = text(&value["spec"]["clusterName"]);
        let nodes = nodes_by_cluster
            .entry((namespace, name.to_owned()))
            .or_insert_with(|| candidates(cluster, all, namespace, name));
        let host = Host::of(cluster, machine, &value);
        let lateness = cluster.lateness(machine.created, TIMEOUT);
        let mut words = format!("{machine} is Provisioned and has no Node");
        if let Lateness::Overdue(age) = lateness {
            words += &format!(", {age:#} after it was made");
        }
        let mut evidence = vec![machine.evidence(words)];
        evidence.extend(host.evidence.clone());
        let diagnosis = match host.find_node(nodes) {
            Some((node, by)) => joined(machine, &host, node, by, lateness, &mut evidence),
            None => not_seen(machine, &host, nodes, lateness, &mut evidence),
        };
        // Only a wrong name will not mend with time.
        if lateness != Lateness::InTime || diagnosis.finding.code == Code::NodeHasOtherName {
            found.push(diagnosis.showing(evidence));
        }
    }
    found
}

/// For a Machine whose host is none of the Nodes.
fn not_seen(
    machine: &Object,
    host: &Host,
    nodes: &[Candidate],
    lateness: Lateness,
    evidence: &mut Vec<String>,
) -> Diagnosis {
    let own = nodes.iter().filter(|node| node.is_own).count();
    if own > 0 {
        evidence.push(format!(
            "none of the {own} Nodes of its cluster has its system UUID or an address of its"
        ));
    }
    if own == 0 || (host.uuids.is_empty() && host.addresses.is_empty()) {
        let cause = format!(
            "{machine} has no Node, and the input does not show whether its host has joined"
        );
        let fix = "Collect what is named here, and run this again.";
        let mut diagnosis = Diagnosis::new(Code::MachineWithoutNode, machine, &cause, fix);
        diagnosis.suspect(NODES);
        return diagnosis;
    }
    let cause = format!("the host of {machine} has not joined its cluster");
    let fix = "Read the kubelet's log on the host, and look for its certificate request in `kubectl get csr`.";
    let diagnosis = Diagnosis::new(Code::NodeNotJoined, machine, &cause, fix);
    diagnosis.suspected_if(lateness == Lateness::Unknown, LATER)
}

/// For a Machine whose host seems to be `node`.
fn joined(
    machine: &Object,
    host: &Host,
    node: &Candidate,
    by: Likeness,
    lateness: Lateness,
    evidence: &mut Vec<String>,
) -> Diagnosis {
    let object = node.object;
    let shared = match by {
        Likeness::Uuid => "system UUID",
        Likeness::Address => "address",
        Likeness::Name => "name",
    };
    let its_id = text(&node.value["spec"]["providerID"]);
    let words = format!("{object} has its {shared}, and the provider ID {its_id:?}");
    evidence.push(object.evidence(words));
    let is_sure = by == Likeness::Uuid || node.is_own;
    let joined = format!("the host of {machine} has joined as {object}");
    let id = &host.provider_id;
    if let Some(name) = &host.name
        && **name != *object.id.name
    {
        let cause = format!("{joined}, but its provider looks for {name}");
        let fix = format!(
            "Set the Node's spec.providerID to {id}, or install the host again under one lasting name."
        );
        let diagnosis = Diagnosis::new(Code::NodeHasOtherName, machine, &cause, &fix);
        return diagnosis.suspected_if(!is_sure, NODES);
    }
    let cause = format!("{joined}, but the two have not been linked");
    let fix = format!(
        "Check that the provider and any cloud controller run and reach the cluster. The Node needs the provider ID {id}."
    );
    let collect = if is_sure { LATER } else { NODES };
    let diagnosis = Diagnosis::new(Code::NodeNotLinked, machine, &cause, &fix);
    diagnosis.suspected_if(!is_sure || lateness == Lateness::Unknown, collect)
}
