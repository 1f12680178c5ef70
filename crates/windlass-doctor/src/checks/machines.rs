//! Cluster API's Machines that have no Node: the Node has another name, has not joined, or there is no telling.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use jiff::SignedDuration;
use serde_json::Value;
use uuid::Uuid;

use crate::Diagnosis;
use crate::cluster::{Cluster, Lateness};
use crate::object::{AGENT, AGENT_MACHINE, MACHINE, NODE, Object, items, text};

/// How long a host may take to install and join.
const PATIENCE: SignedDuration = SignedDuration::from_mins(30);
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

/// A guest reads the first three groups of its UUID in the other byte order than its hypervisor does.
fn both_orders(text: &str) -> impl Iterator<Item = Uuid> {
    let digits = text
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .trim_start_matches("VMware-")
        .replace([' ', '-'], "");
    let uuid = Uuid::try_parse(&digits)
        .ok()
        .filter(|uuid| !uuid.is_nil() && !uuid.is_max());
    uuid.into_iter()
        .flat_map(|uuid| [uuid, Uuid::from_bytes(uuid.to_bytes_le())])
}

/// Without those that every host has.
fn addresses<'v>(texts: impl Iterator<Item = &'v Value>) -> impl Iterator<Item = IpAddr> {
    let all = texts.filter_map(|it| text(it).split('/').next()?.parse::<IpAddr>().ok());
    all.filter(|address| {
        !address.is_loopback() && !matches!(address, IpAddr::V4(it) if it.is_link_local())
    })
}

fn listed(object: &Value) -> impl Iterator<Item = IpAddr> {
    addresses(
        items(&object["status"]["addresses"])
            .iter()
            .map(|it| &it["address"]),
    )
}

fn dns_names(object: &Value) -> impl Iterator<Item = Value> {
    let named = items(&object["status"]["addresses"])
        .iter()
        .filter(|it| it["type"] == "InternalDNS");
    named.map(|it| it["address"].clone())
}

fn host_of(cluster: &Cluster, machine: &Object, value: &Value) -> Host {
    let mut host = Host {
        provider_id: text(&value["spec"]["providerID"]).into(),
        addresses: listed(value).collect(),
        ..Host::default()
    };
    let reference = &value["spec"]["infrastructureRef"];
    let stand_in = cluster
        .find(
            AGENT_MACHINE,
            &machine.id.namespace,
            text(&reference["name"]),
        )
        .filter(|_| reference["kind"] == AGENT_MACHINE.1);
    let (mut names, mut agent_namespace) = (Vec::new(), None);
    if let Some(value) = stand_in.map(Object::value) {
        host.provider_id = value["spec"]["providerID"]
            .as_str()
            .map_or(host.provider_id, String::from);
        host.addresses.extend(listed(&value));
        names.extend(dns_names(&value));
        agent_namespace = value["status"]["agentRef"]["namespace"]
            .as_str()
            .map(String::from);
    }
    host.uuids.extend(both_orders(&host.provider_id));
    let Some(agent) = host.provider_id.strip_prefix("agent://") else {
        return host;
    };
    let is_it = |it: &&Object| {
        *it.id.name == *agent
            && agent_namespace
                .as_ref()
                .is_none_or(|namespace| **namespace == *it.id.namespace)
    };
    if let Some((object, value)) = cluster
        .all(AGENT)
        .iter()
        .find(is_it)
        .map(|it| (it, it.value()))
    {
        let inventory = &value["status"]["inventory"];
        host.addresses.extend(addresses(
            items(&inventory["interfaces"])
                .iter()
                .flat_map(|it| items(&it["ipV4Addresses"])),
        ));
        host.uuids.extend(both_orders(text(
            &inventory["systemVendor"]["serialNumber"],
        )));
        names.extend([
            value["spec"]["hostname"].clone(),
            inventory["hostname"].clone(),
        ]);
        host.evidence.push(object.says(format_args!(
            "{object} reported the host name {}",
            inventory["hostname"]
        )));
    }
    names.extend(dns_names(value));
    host.name = names
        .iter()
        .map(text)
        .find(|name| !name.is_empty())
        .map(String::from);
    host.evidence.extend(host.name.iter().map(|name| {
        stand_in
            .unwrap_or(machine)
            .says(format_args!("its provider looks for a Node called {name}"))
    }));
    host
}

/// Never the management cluster's own Nodes, unless they say that they are of the Machine's cluster too.
fn candidates<'c>(
    home: &Cluster,
    all: &'c [Cluster],
    machine: &Object,
    name: &str,
) -> Vec<Candidate<'c>> {
    let namespace = &*machine.id.namespace;
    let claims = |value: &Value| {
        let note = |field: &str| {
            value["metadata"]["annotations"][format!("cluster.x-k8s.io/cluster-{field}")].as_str()
        };
        Some(note("name")? == name && note("namespace").is_none_or(|it| it == namespace))
    };
    let mut candidates = Vec::new();
    for cluster in all {
        let nodes: Vec<_> = cluster
            .all(NODE)
            .iter()
            .map(|object| (object, object.value()))
            .collect();
        let mut folders = cluster.scope.name.rsplit(['/', '!']);
        // HyperShift keeps a cluster's Machines in the namespace NAMESPACE-NAME.
        let says = match (folders.next().unwrap_or_default(), folders.next()) {
            (folder, _) if let Some(hosted) = folder.strip_prefix("hostedcluster-") => {
                Some(hosted == name || namespace.ends_with(&format!("-{hosted}")))
            }
            (folder, Some("clusters")) => Some(folder == name),
            _ => None,
        };
        let is_management = cluster.scope.is_whole
            && (cluster.scope == home.scope || !cluster.all(MACHINE).is_empty());
        let claimed: Vec<_> = nodes
            .iter()
            .filter_map(|(object, value)| Some((&object.file, claims(value)?)))
            .collect();
        for (object, value) in &nodes {
            let mut fellows = claimed
                .iter()
                .filter(|(file, _)| cluster.scope.is_whole || **file == object.file);
            let is_own = claims(value)
                .or(says)
                .or(fellows.next().map(|(_, is_own)| *is_own))
                .or(is_management.then_some(false));
            candidates.extend((is_own != Some(false)).then(|| Candidate {
                object,
                value: value.clone(),
                is_own: is_own.is_some(),
            }));
        }
    }
    candidates
}

pub(super) fn without_nodes(cluster: &Cluster, all: &[Cluster]) -> Vec<Diagnosis> {
    let machines = cluster
        .all(MACHINE)
        .iter()
        .filter(|machine| machine.deleted.is_none())
        .map(|it| (it, it.value()));
    let waiting = machines.filter(|(_, value)| {
        value["status"]["phase"] == "Provisioned" && value["status"]["nodeRef"].is_null()
    });
    let mut of_cluster = BTreeMap::new();
    let found = waiting.filter_map(|(machine, value)| {
        let (host, lateness) = (
            host_of(cluster, machine, &value),
            cluster.lateness(machine.created, PATIENCE),
        );
        let name = text(&value["spec"]["clusterName"]);
        let candidates = of_cluster
            .entry((&machine.id.namespace, name.to_owned()))
            .or_insert_with(|| candidates(cluster, all, machine, name));
        let age = if let Lateness::Overdue(age) = lateness {
            format!(", {age:#} after it was made")
        } else {
            String::new()
        };
        let stuck = machine.says(format_args!(
            "{machine} is Provisioned and has no Node{age}"
        ));
        let (diagnosis, seen) = judge(machine, &host, candidates, lateness)?;
        Some(diagnosis.showing([stuck].into_iter().chain(host.evidence).chain(seen)))
    });
    found.collect()
}

fn judge(
    machine: &Object,
    host: &Host,
    candidates: &[Candidate],
    lateness: Lateness,
) -> Option<(Diagnosis, Option<String>)> {
    let uuid = |node: &Candidate| {
        both_orders(text(&node.value["status"]["nodeInfo"]["systemUUID"])).next()
    };
    let by_uuid = candidates
        .iter()
        .filter(|node| uuid(node).is_some_and(|uuid| host.uuids.contains(&uuid)));
    let by_address = candidates
        .iter()
        .filter(|node| listed(&node.value).any(|address| host.addresses.contains(&address)));
    let is_called_so = |node: &Candidate| host.name.as_deref() == Some(&*node.object.id.name);
    let by_name = candidates.iter().filter(|node| is_called_so(node));
    let mut matches = (by_uuid.map(|node| (node, "system UUID", true)))
        .chain(by_address.map(|node| (node, "address", node.is_own)))
        .chain(by_name.map(|node| (node, "name", node.is_own)));
    // Clones share a UUID and addresses are used again, so a Node that has found another host is not this one's.
    let is_free = |node: &Candidate, by| {
        [&*host.provider_id, ""].contains(&text(&node.value["spec"]["providerID"]))
            || (host.name.is_none() && by != "address")
    };
    let unless_late = (!matches!(lateness, Lateness::Overdue(_))).then_some(LATER);
    let Some((node, by, is_sure)) = matches.find(|(node, by, _)| is_free(node, *by)) else {
        let own = candidates.iter().filter(|node| node.is_own).count();
        let diagnosis = if own > 0 && !(host.uuids.is_empty() && host.addresses.is_empty()) {
            let fix = "Read the kubelet's log on the host, and look for its certificate request in `kubectl get csr`.";
            Diagnosis::confirmed(
                "NodeNotJoined",
                machine,
                format!("the host of {machine} has not joined its cluster"),
                fix,
            )
            .unless(unless_late)
        } else {
            let cause = format!(
                "{machine} has no Node, and the input does not show whether its host has joined"
            );
            Diagnosis::confirmed(
                "MachineWithoutNode",
                machine,
                cause,
                "Collect what is named here, and run this again.",
            )
            .unless(Some(NODES))
        };
        let seen = (own > 0).then(|| {
            format!(
                "none of the {own} Nodes of its cluster has its system UUID or an address of its"
            )
        });
        return (lateness != Lateness::InTime).then_some((diagnosis, seen));
    };
    let (object, provider_id) = (node.object, text(&node.value["spec"]["providerID"]));
    let seen = Some(object.says(format_args!(
        "{object} has its {by}, and the provider ID {provider_id:?}"
    )));
    if let Some(name) = host.name.as_ref().filter(|_| !is_called_so(node)) {
        let cause = format!(
            "the host of {machine} has joined as {object}, but its provider looks for {name}"
        );
        let fix = format!(
            "Set the Node's spec.providerID to {}, or install the host again under one lasting name.",
            host.provider_id
        );
        return Some((
            Diagnosis::confirmed("NodeHasOtherName", machine, cause, &fix)
                .unless((!is_sure).then_some(NODES)),
            seen,
        ));
    }
    let cause =
        format!("the host of {machine} has joined as {object}, but the two have not been linked");
    let fix = format!(
        "Check that the provider and any cloud controller run and reach the cluster. The Node needs the provider ID {}.",
        host.provider_id
    );
    let diagnosis = Diagnosis::confirmed("NodeNotLinked", machine, cause, &fix)
        .unless((!is_sure).then_some(NODES).or(unless_late));
    (lateness != Lateness::InTime).then_some((diagnosis, seen))
}
