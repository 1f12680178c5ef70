"""Says whether NetworkPolicies allow a connection, from the networking.k8s.io/v1 specification alone."""

import enum, ipaddress, socket
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
Labels = dict[str, str]
Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Protocol(enum.Enum):
    TCP = socket.IPPROTO_TCP
    UDP = socket.IPPROTO_UDP
    SCTP = socket.IPPROTO_SCTP


class Family(enum.Enum):
    IPV4 = socket.AF_INET
    IPV6 = socket.AF_INET6

    @staticmethod
    def of(address: Address) -> "Family":
        return Family.IPV4 if address.version == 4 else Family.IPV6


class Direction(enum.Enum):
    """Each is named as in `policyTypes`, and holds the names of its fields."""

    Ingress = "ingress", "from"
    Egress = "egress", "to"

    def __init__(self, rules: str, peers: str) -> None:
        self.rules, self.peers = rules, peers


@dataclass(frozen=True, eq=False)
class Pod:
    namespace: str
    name: str
    labels: Labels
    node: str
    addresses: dict[Family, Address]
    ports: dict[str, tuple[Protocol, int]]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


End = Pod | Address  # A bare address is outside the cluster.


@dataclass(frozen=True)
class Connection:
    """One made through a Service is given as the pod and the target port behind it."""

    source: End
    destination: End
    protocol: Protocol
    port: int
    family: Family

    def address(self, end: End) -> Address:
        return end.addresses[self.family] if isinstance(end, Pod) else end


def meets(expression: Json, labels: Labels) -> bool:
    present, listed = expression["key"] in labels, labels.get(expression["key"]) in expression.get("values", [])
    return {"In": listed, "NotIn": not listed, "Exists": present, "DoesNotExist": not present}[expression["operator"]]


def selects(selector: Json, labels: Labels) -> bool:
    return selector.get("matchLabels", {}).items() <= labels.items() and all(meets(each, labels) for each in selector.get("matchExpressions", []))


def isolates(policy: Json, pod: Pod, direction: Direction) -> bool:
    spec = policy["spec"]
    # The API server takes `egress: []` for no egress section when it fills in the default.
    types = spec.get("policyTypes") or (["Ingress", "Egress"] if spec.get("egress") else ["Ingress"])
    return direction.name in types and policy["metadata"]["namespace"] == pod.namespace and selects(spec["podSelector"], pod.labels)


def port_matches(entry: Json, connection: Connection) -> bool:
    port, destination = entry.get("port"), connection.destination
    if Protocol[entry.get("protocol", "TCP")] is not connection.protocol:
        return False
    if isinstance(port, str):  # In both directions, a name means what the destination says it means.
        return isinstance(destination, Pod) and destination.ports.get(port) == (connection.protocol, connection.port)
    return port is None or int(port) <= connection.port <= int(entry.get("endPort") or port)


@dataclass(frozen=True)
class Model:
    namespaces: dict[str, Labels]
    policies: list[Json]

    def allows(self, connection: Connection) -> bool:
        source, destination = connection.source, connection.destination
        return source == destination or (
            self.passes(connection, Direction.Egress, source, destination) and self.passes(connection, Direction.Ingress, destination, source)
        )

    def passes(self, connection: Connection, direction: Direction, subject: End, other: End) -> bool:
        if not isinstance(subject, Pod):
            return True
        isolating = [policy for policy in self.policies if isolates(policy, subject, direction)]
        for rule in (rule for policy in isolating for rule in policy["spec"].get(direction.rules, [])):
            ports, peers = rule.get("ports"), rule.get(direction.peers)
            if not ports or any(port_matches(entry, connection) for entry in ports):
                if not peers or any(self.peer_matches(peer, subject.namespace, other, connection.address(other)) for peer in peers):
                    return True
        return not isolating

    def peer_matches(self, peer: Json, home: str, end: End, address: Address) -> bool:
        if block := peer.get("ipBlock"):
            return address in ipaddress.ip_network(block["cidr"]) and not any(address in ipaddress.ip_network(hole) for hole in block.get("except", []))
        if not isinstance(end, Pod):
            return False
        in_scope = selects(peer["namespaceSelector"], self.namespaces[end.namespace]) if "namespaceSelector" in peer else end.namespace == home
        return in_scope and selects(peer.get("podSelector", {}), end.labels)
