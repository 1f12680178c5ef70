"""Starts real pods and makes real connections from inside them. It must run as root, where /proc shows their processes."""

import base64, collections, contextlib, ctypes, enum, functools, http.client, ipaddress, itertools, json, os, pathlib, re
import resource, secrets, selectors, socket, ssl, struct, subprocess, sys, tempfile, time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from model import Address, Connection, End, Family, Json, Labels, Pod, Protocol

CLONE_NEWNET = 0x40000000
SOURCE_PORTS = range(20000, 65000)
LIBC = ctypes.CDLL(None, use_errno=True)
T = TypeVar("T")


def until(what: str, look: Callable[[], T | None], seconds: float = 120) -> T:
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            sys.exit(f"waited {seconds} s in vain for {what}")
        time.sleep(0.2)
    return found


def pods_in(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


def policies_in(namespace: str) -> str:
    return f"/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies"


def by_family(texts: Iterable[str]) -> dict[Family, Address]:
    return {Family.of(address): address for address in map(ipaddress.ip_address, texts)}


def manifest(pod: Pod, script: str = "busybox sleep 99999") -> Json:
    ports = [{"name": name, "protocol": protocol.name, "containerPort": number} for name, (protocol, number) in pod.ports.items()]
    # The last argument is the marker by which `process_of` finds the shell.
    container = {"name": "main", "image": "lab.invalid/busybox:1", "ports": ports, "args": ["sh", "-c", f"trap exit TERM; {script} & wait", str(pod)]}
    spec = {"nodeName": pod.node, "containers": [container], "serviceAccountName": "test", "automountServiceAccountToken": False}
    return {"metadata": {"name": pod.name, "labels": pod.labels}, "spec": spec | {"terminationGracePeriodSeconds": 1}}


class Cluster(contextlib.ExitStack):
    """The cluster of $KUBECONFIG, over one connection. Leaving it deletes the namespaces that it made."""

    def __init__(self) -> None:
        super().__init__()
        config = json.loads(subprocess.check_output(["kubectl", "config", "view", "--flatten", "--minify", "-o", "json"]))
        server, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        context = ssl.create_default_context(cadata=base64.b64decode(server["certificate-authority-data"]).decode())
        with tempfile.NamedTemporaryFile(buffering=0) as pair:
            pair.write(base64.b64decode(user["client-certificate-data"]) + base64.b64decode(user["client-key-data"]))
            context.load_cert_chain(pair.name)
        self.api = http.client.HTTPSConnection(server["server"].removeprefix("https://"), timeout=120, context=context)
        self.used = time.monotonic()

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        if time.monotonic() - self.used > 10:  # The server may have hung up since.
            self.api.close()
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        self.api.request(method, path, json.dumps(body).encode() if body else None, {"Content-Type": kind})
        response = self.api.getresponse()
        text, self.used = response.read(), time.monotonic()
        if response.status >= 300:
            sys.exit(f"{method} {path}: {response.status} {text.decode()}")
        return dict(json.loads(text))

    def workers(self) -> list[str]:
        nodes = self.call("GET", "/api/v1/nodes")["items"]
        names = [node["metadata"]["name"] for node in nodes if "node-role.kubernetes.io/control-plane" not in node["metadata"]["labels"]]
        return names[:3] if len(names) >= 3 else sys.exit(f"three workers are needed, and there are {names}")

    def namespace(self, stem: str, labels: Labels | None = None) -> str:
        name = f"{stem}-{secrets.token_hex(3)}"  # That of an earlier run may still be terminating.
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        self.callback(self.call, "DELETE", f"/api/v1/namespaces/{name}")
        self.callback(self.call, "DELETE", policies_in(name))
        # Pods are refused until their account exists, and the default one comes late.
        self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "test"}})
        return name

    def start(self, pods: list[Pod], describe: Callable[[Pod], Json] = manifest) -> None:
        """Runs the pods, and fills in their addresses."""
        for pod in pods:
            self.call("POST", pods_in(pod.namespace), describe(pod))
        for pod in pods:
            path = f"{pods_in(pod.namespace)}/{pod.name}"
            status = until(f"{pod} to run", lambda: now if (now := self.call("GET", path)["status"])["phase"] == "Running" and "podIPs" in now else None)
            pod.addresses.update(by_family(entry["ip"] for entry in status["podIPs"]))


@functools.cache
def process_of(pod: Pod) -> pathlib.Path:
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            # The shell's forks carry the marker too, but only the container's first process is sure to stay.
            if str(pod).encode() in (process / "cmdline").read_bytes().split(b"\0") and re.search(r"^NSpid:.*\t1$", (process / "status").read_text(), re.M):
                return process
    sys.exit(f"/proc shows no process of {pod}")


def enter(namespace: int) -> None:
    if LIBC.setns(namespace, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"setns: {os.strerror(ctypes.get_errno())}")


def socket_in(end: End, family: int, kind: int, protocol: int = 0) -> socket.socket:
    """A socket stays in the network namespace where it was made. An outside address is in this process's own."""
    if not isinstance(end, Pod):
        return socket.socket(family, kind | socket.SOCK_NONBLOCK, protocol)
    with open("/proc/thread-self/ns/net", "rb", 0) as home, open(process_of(end) / "ns/net", "rb", 0) as there:
        enter(there.fileno())
        try:
            return socket.socket(family, kind | socket.SOCK_NONBLOCK, protocol)
        finally:
            enter(home.fileno())


def sctp_init(source: int, destination: int, tag: int) -> bytes:
    """Connection tracking takes a packet with a wrong CRC32c for invalid."""
    header, chunk = struct.pack("!HHI", source, destination, 0), struct.pack("!BBHIIHHI", 1, 0, 20, tag, 65535, 1, 1, tag)
    crc = 0xFFFFFFFF
    for byte in header + bytes(4) + chunk:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return header + struct.pack("<I", crc ^ 0xFFFFFFFF) + chunk


class Outcome(enum.Enum):
    ALLOWED = enum.auto()
    DENIED = enum.auto()
    UNANSWERED = enum.auto()  # A datagram arrived and its echo did not, which no policy can ask for.


@dataclass(frozen=True)
class Probe:
    connection: Connection
    service: tuple[Address, int] | None = None

    def __str__(self) -> str:
        it, through = self.connection, " through {} port {}".format(*self.service) if self.service else ""
        return f"{it.source} -> {it.destination} {it.port}/{it.protocol.name} {it.family.name}{through}"


class Wire:
    """Listens wherever the probes lead, and tries them all at once."""

    KINDS = {Protocol.TCP: socket.SOCK_STREAM, Protocol.UDP: socket.SOCK_DGRAM, Protocol.SCTP: socket.SOCK_RAW}

    def __init__(self, probes: list[Probe]) -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        self.selector = selectors.DefaultSelector()
        self.tags = itertools.count(1)
        self.flying: dict[int, Probe] = {}
        self.outcomes: dict[Probe, Outcome] = {}
        self.sent: collections.Counter[tuple[End, Family, Protocol]] = collections.Counter()
        for it in {(it.destination, it.family, it.protocol, it.port): it for it in (probe.connection for probe in probes)}.values():
            listener = socket_in(it.destination, it.family.value, self.KINDS[it.protocol], it.protocol.value)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((str(it.address(it.destination)), 0 if it.protocol is Protocol.SCTP else it.port))
            if it.protocol is Protocol.TCP:
                listener.listen(1024)
            self.selector.register(listener, selectors.EVENT_READ, functools.partial(self.serve, listener, it))

    def attempt(self, probes: list[Probe], patience: float = 0.25) -> dict[Probe, Outcome]:
        """What has not got through once the wire has been quiet for `patience` seconds is denied."""
        self.flying, self.outcomes = {next(self.tags): probe for probe in probes}, dict.fromkeys(probes, Outcome.DENIED)
        with contextlib.ExitStack() as clients:
            for tag, probe in self.flying.items():
                self.send(tag, probe, clients)
                self.handle(0)
            while any(outcome is not Outcome.ALLOWED for outcome in self.outcomes.values()) and self.handle(patience):
                pass
        return self.outcomes

    def handle(self, seconds: float) -> bool:
        events = self.selector.select(seconds)
        for key, _ in events:
            with contextlib.suppress(OSError):  # A refusal is as much a denial as silence is.
                key.data()
        return bool(events)

    def send(self, tag: int, probe: Probe, clients: contextlib.ExitStack) -> None:
        it = probe.connection
        address, port = probe.service or (it.address(it.destination), it.port)
        # A port comes round again only long after connection tracking has forgotten it.
        source_port = SOURCE_PORTS[self.sent[it.source, it.family, it.protocol] % len(SOURCE_PORTS)]
        self.sent[it.source, it.family, it.protocol] += 1
        client = socket_in(it.source, it.family.value, self.KINDS[it.protocol], it.protocol.value)
        if it.protocol is Protocol.SCTP:
            with client:  # On a raw socket the port is in the packet, and IPv6 refuses one in the address.
                client.sendto(sctp_init(source_port, port, tag), (str(address), 0))
            return
        clients.enter_context(client)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # No TIME_WAIT.
        client.bind((str(it.address(it.source)), source_port))
        client.connect_ex((str(address), port))
        if it.protocol is Protocol.UDP:
            client.send(tag.to_bytes(4))
        event = selectors.EVENT_WRITE if it.protocol is Protocol.TCP else selectors.EVENT_READ
        self.selector.register(client, event, functools.partial(self.finish, client, probe))
        clients.callback(self.forget, client)

    def forget(self, client: socket.socket) -> None:
        with contextlib.suppress(KeyError):
            self.selector.unregister(client)

    def finish(self, client: socket.socket, probe: Probe) -> None:
        self.forget(client)
        if not client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self.outcomes[probe] = Outcome.ALLOWED

    def serve(self, listener: socket.socket, at: Connection) -> None:
        if at.protocol is Protocol.TCP:
            return listener.accept()[0].close()
        packet, sender = listener.recvfrom(256)
        if at.protocol is Protocol.UDP:
            if probe := self.flying.get(int.from_bytes(packet)):
                self.outcomes[probe] = Outcome.UNANSWERED
                listener.sendto(packet, sender)
            return
        packet = packet[(packet[0] & 15) * 4 :] if at.family is Family.IPV4 else packet  # Only IPv4 hands over its header.
        if int.from_bytes(packet[2:4]) == at.port and (probe := self.flying.get(int.from_bytes(packet[16:20]))):
            self.outcomes[probe] = Outcome.ALLOWED
