"""Draws a seeded set of valid NetworkPolicies about the given pods."""

import ipaddress, random
from collections.abc import Callable
from dataclasses import dataclass

from model import Address, Direction, Json, Labels, Pod, Protocol

PREFIXES = {4: (0, 8, 16, 23, 24, 30, 31, 32), 6: (0, 16, 48, 63, 64, 126, 127, 128)}
UNUSED = ipaddress.ip_address("2001:db8::1")  # So that an IPv4 cluster meets IPv6 blocks too, which must match nothing.


@dataclass(frozen=True)
class Generator:
    dice: random.Random
    namespaces: dict[str, Labels]
    pods: list[Pod]
    ports: tuple[int, ...]
    outside: Address

    def policies(self) -> list[Json]:
        return [self.policy(f"policy-{number}") for number in range(self.dice.randint(1, 8))]

    def policy(self, name: str) -> Json:
        namespace = self.dice.choice(list(self.namespaces))
        spec: Json = {"podSelector": self.selector([pod.labels for pod in self.pods if pod.namespace == namespace])}
        # Drawn apart from the rules, so that some rules belong to a direction that the policy does not govern.
        if types := self.dice.choice([[], [], ["Ingress"], ["Egress"], ["Ingress", "Egress"], ["Ingress", "Egress"]]):
            spec["policyTypes"] = types
        for direction in Direction:
            spec |= self.some(direction.rules, lambda: self.some(direction.peers, self.peer) | self.some("ports", self.port))
        return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"namespace": namespace, "name": name}, "spec": spec}

    def some(self, field: str, draw: Callable[[], Json]) -> Json:
        """A list that is absent, empty or filled."""
        count = self.dice.choice([None, 0, 1, 1, 1, 2, 2, 2, 3])
        return {} if count is None else {field: [draw() for _ in range(count)]}

    def selector(self, among: list[Labels]) -> Json:
        selector: Json = {}
        for _ in range(self.dice.choice([0, 1, 1, 1, 2])):
            key, value = self.dice.choice([pair for labels in among for pair in labels.items()])
            operator = self.dice.choice([None, None, "In", "NotIn", "Exists", "DoesNotExist"])
            if operator is None:
                selector.setdefault("matchLabels", {})[key] = value
                continue
            expression: Json = {"key": key, "operator": operator}
            if operator in ("In", "NotIn"):
                expression["values"] = sorted({value, self.dice.choice(among).get(key, "unused")})
            selector.setdefault("matchExpressions", []).append(expression)
        return selector

    def peer(self) -> Json:
        pods = {"podSelector": self.selector([pod.labels for pod in self.pods])}
        namespaces = {"namespaceSelector": self.selector(list(self.namespaces.values()))}
        return self.dice.choice([pods, namespaces, pods | namespaces, {"ipBlock": self.block()}, {"ipBlock": self.block()}])

    def block(self) -> Json:
        addresses = [address for pod in self.pods for address in pod.addresses.values()] + [self.outside, self.outside, UNUSED]
        centre = self.dice.choice(addresses)
        cidr = ipaddress.ip_network((centre, self.dice.choice(PREFIXES[centre.version])), strict=False)
        # The API server wants each exception strictly inside the block.
        longer = [prefix for prefix in PREFIXES[centre.version][3:] if prefix > cidr.prefixlen]
        inside = [address for address in addresses if address in cidr]
        count = self.dice.randint(0, 3) if longer else 0
        holes = [str(ipaddress.ip_network((self.dice.choice(inside), self.dice.choice(longer)), strict=False)) for _ in range(count)]
        return {"cidr": str(cidr), "except": holes} if holes else {"cidr": str(cidr)}

    def port(self) -> Json:
        protocol: Json = self.dice.choice([{}, *({"protocol": each.name} for each in Protocol)])
        name, (meant, _) = self.dice.choice([named for pod in self.pods for named in pod.ports.items()])
        # A range ends on a tried port or just beside it.
        low, high = sorted(self.dice.choice(self.ports) + self.dice.choice([-1, 0, 0, 1]) for _ in range(2))
        forms: list[Json] = [{}, {"port": self.dice.choice(self.ports)}, {"port": low, "endPort": high}, {"port": name}, {"port": name, "protocol": meant.name}]
        return protocol | self.dice.choices(forms, weights=[2, 3, 3, 1, 3])[0]
