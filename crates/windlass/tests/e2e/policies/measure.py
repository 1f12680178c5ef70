"""Prints what 1,000 policies cost in throughput, and how soon a change takes effect among 5,000 pods."""

import concurrent.futures, ipaddress, socket, statistics, sys, time
from collections.abc import Callable

from model import Connection, Family, Json, Pod, Protocol
from wire import Cluster, Outcome, Probe, Wire, manifest, pods_in, policies_in, socket_in, until

POLICIES, PODS = 1000, 5000
ALTERNATIONS, RUNS, SECONDS, SETTLE, FLIPS = 3, 3, 2, 5, 20
UNUSED = ipaddress.ip_network("10.244.128.0/17")
ADMITS = POLICIES - 1  # The last to be made, so that all are in force once it is.
FIRST_PORT, CLOSED_PORT = 10000, 9000
PORT = FIRST_PORT + 2 * ADMITS
PATIENCE = 0.01  # Of one probe, and so the precision of the time to open.


def group(number: int) -> dict[str, str]:
    return {"group": f"g{number}"}


def policy(number: int, port: int) -> Json:
    peers, ports = [{"podSelector": {"matchLabels": group(number)}}], [{"protocol": each.name, "port": port} for each in (Protocol.TCP, Protocol.UDP)]
    rules = {"ingress": [{"from": peers, "ports": ports}], "egress": [{"to": peers, "ports": ports}]}
    return {"metadata": {"name": f"policy-{number}"}, "spec": {"podSelector": {"matchLabels": {"real": "yes"}}} | rules}


def pour(sender: socket.socket) -> None:
    block, end = bytes(1 << 20), time.monotonic() + SECONDS
    with sender:
        while time.monotonic() < end:
            sender.sendall(block)


def throughput(source: Pod, destination: Pod) -> float:
    """In Gbit/s."""
    address, buffer, total = (str(destination.addresses[Family.IPV4]), PORT), bytearray(1 << 20), 0
    with socket_in(destination, socket.AF_INET, socket.SOCK_STREAM) as listener, concurrent.futures.ThreadPoolExecutor() as pool:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
        sender = socket_in(source, socket.AF_INET, socket.SOCK_STREAM)
        for each in (listener, sender):
            each.settimeout(10)
        sender.connect(address)
        with listener.accept()[0] as receiver:
            receiver.settimeout(10)
            began, pouring = time.monotonic(), pool.submit(pour, sender)
            while count := receiver.recv_into(buffer):
                total += count
            pouring.result()
            return total * 8e-9 / (time.monotonic() - began)


class Bench:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.namespace, nodes = cluster, cluster.namespace("measure"), cluster.workers()
        places = {"client": nodes[0], "near": nodes[0], "far": nodes[1]}
        self.client, self.near, self.far = pods = [Pod(self.namespace, name, {"real": "yes"} | group(ADMITS), node, {}, {}) for name, node in places.items()]
        cluster.start(pods)
        # Probes are UDP, which leaves the TCP port to the stream.
        self.probes = [Probe(Connection(self.client, pod, Protocol.UDP, port, Family.IPV4)) for pod in (self.near, self.far) for port in (PORT, CLOSED_PORT)]
        self.wire = Wire(self.probes)

    def enforce(self, on: bool) -> None:
        self.cluster.call("DELETE", policies_in(self.namespace))
        for number in range(POLICIES if on else 0):  # No two ports are adjacent, so they cannot merge into one range.
            self.cluster.call("POST", policies_in(self.namespace), policy(number, FIRST_PORT + 2 * number))
        expected = {probe: Outcome.DENIED if on and probe.connection.port == CLOSED_PORT else Outcome.ALLOWED for probe in self.probes}
        until(f"the policies to {'take' if on else 'lose'} effect", lambda: self.wire.attempt(self.probes) == expected)
        time.sleep(SETTLE)

    def streams(self) -> None:
        paths = {"on one node": self.near, "across two nodes": self.far}
        rates: dict[tuple[str, bool], list[float]] = {(path, on): [] for path in paths for on in (False, True)}
        for on in (False, True) * ALTERNATIONS:
            self.enforce(on)
            for path, pod in paths.items():
                rates[path, on] += [throughput(self.client, pod) for _ in range(RUNS)]
        for path in paths:
            bare, guarded = (statistics.median(rates[path, on]) for on in (False, True))
            print(f"TCP {path}: {bare:.2f} Gbit/s with no policy, {guarded:.2f} with {POLICIES}, ratio {guarded / bare:.3f}", flush=True)

    def crowd(self) -> None:
        for number in range(PODS):
            # On a node that does not exist they would be collected as orphans.
            body = manifest(Pod(self.namespace, f"idle-{number}", group(number % POLICIES), "", {}, {}))
            body["spec"]["schedulerName"] = "nobody"
            self.cluster.call("POST", pods_in(self.namespace), body)
            address = str(UNUSED[number + 1])
            status = {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}
            self.cluster.call("PATCH", f"{pods_in(self.namespace)}/idle-{number}/status", {"status": status})
        time.sleep(SETTLE)

    def flip(self, path: str, patch: Json, wanted: Outcome) -> float:
        """Milliseconds from sending the patch to the first of ten probes in a row that end as wanted."""
        probe, began = Probe(Connection(self.client, self.far, Protocol.UDP, PORT, Family.IPV4)), time.monotonic()
        self.cluster.call("PATCH", path, patch)
        streak: list[float] = []
        while len(streak) < 10:
            if (sent := time.monotonic() - began) > 120:
                sys.exit(f"the connection never became {wanted.name} after a change to {path}")
            streak = streak + [sent] if self.wire.attempt([probe], PATIENCE)[probe] is wanted else []
            time.sleep(0.002)
        time.sleep(0.5)  # The other node may still be at work on this change.
        return streak[0] * 1000

    def flips(self, what: str, path: str, patch: Callable[[bool], Json]) -> None:
        times: dict[Outcome, list[float]] = {Outcome.DENIED: [], Outcome.ALLOWED: []}
        for wanted in list(times) * FLIPS:
            times[wanted].append(self.flip(path, patch(wanted is Outcome.ALLOWED), wanted))
        for verb, taken in zip(("closes", "opens"), times.values()):
            print(f"{what} {verb} a connection among {PODS} pods: median {statistics.median(taken):.0f} ms, worst {max(taken):.0f} ms", flush=True)


def main() -> None:
    with Cluster() as cluster:
        bench = Bench(cluster)
        bench.streams()  # It leaves the policies in force.
        bench.crowd()
        bench.flips("a policy change", f"{policies_in(bench.namespace)}/policy-{ADMITS}", lambda admit: policy(ADMITS, PORT if admit else PORT + 2))
        bench.flips("a label change", f"{pods_in(bench.namespace)}/client", lambda admit: {"metadata": {"labels": group(ADMITS if admit else POLICIES)}})


if __name__ == "__main__":
    main()
