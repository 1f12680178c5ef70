"""starts.py COUNT: starts pods under a deny-all policy, and fails if one packet gets in or out, however early."""

import concurrent.futures, contextlib, ipaddress, itertools, socket, sys, threading, time
from collections.abc import Iterator

from model import Address, Family, Pod
from wire import Cluster, manifest, pods_in, policies_in, process_of, socket_in, until

BATCH = 10
AHEAD = 12  # Addresses flooded for each node and family: a batch's share, and some for sandboxes that are made twice.
ETHERTYPES = {Family.IPV4: 0x0800, Family.IPV6: 0x86DD}
SO_SNDBUFFORCE, SO_RCVBUFFORCE = 32, 33
# Neighbour discovery, with the multicast reports by which the kernel joins its groups.
DISCOVERY = {131, 132, 133, 134, 135, 136, 137, 143}


def sender_of(packet: bytes) -> Address | None:
    if packet[0] >> 4 == 4:
        return ipaddress.IPv4Address(packet[12:16])
    protocol, start = (packet[40], 48 + 8 * packet[41]) if packet[6] == socket.IPPROTO_HOPOPTS else (packet[6], 40)
    return None if protocol == socket.IPPROTO_ICMPV6 and packet[start] in DISCOVERY else ipaddress.IPv6Address(packet[8:24])


def datagrams(pod: Pod, family: Family) -> int:
    """How many reached the pod since its network namespace was made."""
    if family is Family.IPV4:
        names, values = (line.split()[1:] for line in (process_of(pod) / "net/snmp").read_text().splitlines() if line.startswith("Udp:"))
    else:
        words = (process_of(pod) / "net/snmp6").read_text().replace("Udp6", "").split()
        names, values = words[::2], words[1::2]
    return sum(int(value) for name, value in zip(names, values) if name in ("InDatagrams", "NoPorts", "InErrors"))


def addresses_of(pod: Pod) -> set[Address]:
    """With the link-local one, which a pod has even in an IPv4 cluster."""
    path = process_of(pod) / "net/if_inet6"
    rows = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
    return {*pod.addresses.values(), *(ipaddress.IPv6Address(int(row[0], 16)) for row in rows if row[-1] != "lo")}


def following(last: Address, cidr: str) -> Iterator[Address]:
    """In host-local's order, which wraps round, and leaves out the network, its gateway and IPv4's broadcast."""
    network = ipaddress.ip_network(cidr)
    size = network.num_addresses - (3 if last.version == 4 else 2)
    return (network[2 + (int(last) - int(network[2]) + step) % size] for step in range(1, size + 1))


class Witnesses:
    """An open pod on each node, which floods the next addresses and notes whom it hears."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.numbers, namespace = cluster, itertools.count(), cluster.namespace("witnesses")
        self.pods = [Pod(namespace, f"witness-{n}", {}, node, {}, {}) for n, node in enumerate(cluster.workers())]
        cluster.start(self.pods)
        self.last = {(pod.node, family): address for pod in self.pods for family, address in pod.addresses.items()}
        self.mouths = [(family, socket_in(pod, family.value, socket.SOCK_DGRAM)) for pod in self.pods for family in pod.addresses]
        self.ears = [socket_in(pod, socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(kind)) for pod in self.pods for kind in ETHERTYPES.values()]
        for _, mouth in self.mouths:  # Datagrams that wait for a neighbour who is not there yet must not hold up the rest.
            mouth.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 32 << 20)
        for ear in self.ears:
            ear.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
        addresses = " ".join(map(str, self.last.values()))
        senders = "busybox ping -q -c 10 -i 0.05 -w 1 $a & busybox nc -w 1 $a 9 & busybox timeout 1 busybox nslookup leak.invalid $a &"
        self.script = f"while :; do for a in {addresses}; do {senders} done; busybox sleep 1; done >/dev/null 2>&1"

    def next_addresses(self) -> list[Address]:
        staying = [pod for pod in self.cluster.call("GET", "/api/v1/pods")["items"] if "deletionTimestamp" not in pod["metadata"]]
        taken = {ipaddress.ip_address(entry["ip"]) for pod in staying for entry in pod["status"].get("podIPs", [])}
        found: list[Address] = []
        for (node, _), last in self.last.items():
            cidrs = self.cluster.call("GET", f"/api/v1/nodes/{node}")["spec"]["podCIDRs"]
            cidr = next(cidr for cidr in cidrs if last in ipaddress.ip_network(cidr))
            found += itertools.islice((address for address in following(last, cidr) if address not in taken), AHEAD)
        return found

    def flood(self, targets: list[Address], stop: threading.Event) -> set[Address | None]:
        heard: set[Address | None] = set()
        shots = [(mouth, (str(target), 9)) for family, mouth in self.mouths for target in targets if Family.of(target) is family]
        while True:
            stopping = stop.wait(0.005)
            for mouth, target in shots:
                with contextlib.suppress(OSError):
                    mouth.sendto(b"leak", target)
            for ear in self.ears:
                with contextlib.suppress(BlockingIOError):
                    while True:
                        heard.add(sender_of(ear.recv(2048)))
            if stopping:
                return heard

    def batch(self, namespace: str, size: int) -> tuple[list[str], list[str]]:
        """Starts and removes pods. Returns the ways in and out that leaked, and those of the pods' own addresses that did not."""
        pods = [Pod(namespace, f"new-{n}", {}, self.pods[n % len(self.pods)].node, {}, {}) for n in itertools.islice(self.numbers, size)]
        targets, stop = self.next_addresses(), threading.Event()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            flood = pool.submit(self.flood, targets, stop)
            try:
                self.cluster.start(pods, lambda pod: manifest(pod, self.script))
                time.sleep(1.5)  # Longer than a neighbour solicitation takes to be repeated.
            finally:
                stop.set()
        heard, ways = flood.result(), dict[str, bool]()
        for pod in pods:
            ways |= {f"out of {pod} from {address}": True for address in addresses_of(pod) & heard}
            for family, address in pod.addresses.items():
                if address not in targets:
                    sys.exit(f"{pod} got {address}, which nobody was flooding")
                ways |= {f"out of {pod} from {address}": address in heard, f"into {pod} at {address}": datagrams(pod, family) > 0}
        placed = [(pod.node, family, address) for pod in pods for family, address in pod.addresses.items()]
        self.last |= {(node, family): address for node, family, address in sorted(placed, key=lambda each: targets.index(each[2]))}
        self.cluster.call("DELETE", pods_in(namespace))
        until(f"the pods of {namespace} to go", lambda: not self.cluster.call("GET", pods_in(namespace))["items"])
        return [way for way in ways if ways[way]], [way for way in ways if not ways[way]]


def main(count: int) -> None:
    with Cluster() as cluster:
        # Made first, since Kubernetes promises nothing for a policy that the nodes have not yet heard of.
        closed = cluster.namespace("closed")
        cluster.call("POST", policies_in(closed), {"metadata": {"name": "deny-all"}, "spec": {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}})
        witnesses = Witnesses(cluster)
        leaks, tight = witnesses.batch(cluster.namespace("open"), len(witnesses.pods))
        if tight:
            sys.exit("\n".join(["with no policy, nothing was seen to pass:", *tight]))
        print(f"with no policy, {len(leaks)} ways in and out leak, as they must", flush=True)
        for done in range(0, count, BATCH):
            if leaks := witnesses.batch(closed, min(BATCH, count - done))[0]:
                sys.exit("\n".join([f"after {done} clean starts, packets passed:", *leaks]))
    print(f"{count} starts, and no packet passed")


if __name__ == "__main__":
    main(int(sys.argv[1]))
