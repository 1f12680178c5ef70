//! Whether one connection is allowed, and by which policies.

use std::net::IpAddr;

use serde::Serialize;

use crate::cluster::Cluster;
use crate::own_pods;
use crate::pod::{Pod, Protocol};
use crate::policy::{Direction, Peer, Port, Ports, Rule};

/// A call from one pod to another. An end that has no address yet is in no `ipBlock`.
#[derive(Clone, Copy)]
pub struct Connection<'p> {
    /// The caller, and its address.
    pub from: (&'p Pod, Option<IpAddr>),
    /// The called pod, and its address.
    pub to: (&'p Pod, Option<IpAddr>),
    /// The protocol.
    pub protocol: Protocol,
    /// The port that is called.
    pub port: u16,
}

/// What the policies of one end say.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    /// Whether this end lets the connection through.
    pub allowed: bool,
    /// Why no policy can deny it, if none can.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exemption: Option<&'static str>,
    /// The policies that isolate that end.
    pub isolated_by: Vec<String>,
    /// Those that allow the connection.
    pub allowed_by: Vec<Allowance>,
}

/// A policy that allows a connection.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Allowance {
    /// Its name.
    pub policy: String,
    /// The index of its first rule that does.
    pub rule: usize,
}

/// The verdict of the caller's egress policies, or of the called pod's ingress policies. Both must allow it.
pub fn judge(cluster: &Cluster, connection: Connection, direction: Direction) -> Verdict {
    let Connection {
        from,
        to,
        protocol,
        port,
    } = connection;
    let ((own, _), (other, address)) = match direction {
        Direction::Ingress => (to, from),
        Direction::Egress => (from, to),
    };
    let exemption = if own.uid.is_some() && own.uid == other.uid {
        Some("a pod can always reach itself")
    } else if own_pods::is_trial(own) {
        Some("no policy applies to a pod that Windlass tries on a node")
    } else if own.host_address.is_some() {
        Some("no policy applies to a pod on its node's network")
    } else if direction == Direction::Ingress
        && other.host_address.is_some()
        && own.node == other.node
    {
        Some("a node can always reach its pods")
    } else {
        None
    };
    if exemption.is_some() {
        return Verdict {
            allowed: true,
            exemption,
            ..Verdict::default()
        };
    }
    let address = address.or(other.host_address);
    let is_other_end = |peer: &Peer| match peer {
        Peer::Anyone => true,
        Peer::Block(ranges) => {
            address.is_some_and(|address| ranges.iter().any(|range| range.contains(address)))
        }
        Peer::Pods(selection) => other.host_address.is_none() && cluster.selects(selection, other),
    };
    let is_called = |listed: &Port| match listed {
        Port::Numbered(Ports::All) => true,
        Port::Numbered(Ports::Range(of, first, last)) => {
            *of == protocol && (first..=last).contains(&&port)
        }
        Port::Named(name, of) => {
            *of == protocol
                && to.0.host_address.is_none()
                && to
                    .0
                    .ports_called(name, protocol)
                    .any(|number| number == port)
        }
    };
    let allows =
        |rule: &Rule| rule.peers.iter().any(is_other_end) && rule.ports.iter().any(is_called);
    let mut verdict = Verdict::default();
    for (name, rules) in cluster.isolating(own, direction) {
        verdict.isolated_by.push(name.into());
        if let Some(rule) = rules.iter().position(allows) {
            verdict.allowed_by.push(Allowance {
                policy: name.into(),
                rule,
            });
        }
    }
    verdict.allowed = verdict.isolated_by.is_empty() || !verdict.allowed_by.is_empty();
    verdict
}
