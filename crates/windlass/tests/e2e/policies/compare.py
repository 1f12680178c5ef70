"""compare.py FIRST_SEED COUNT: holds real connections, and `windlass why connection`, to the model under random policies."""

import collections, dataclasses, ipaddress, itertools, json, random, subprocess, sys, time

from generate import Generator
from model import Connection, Family, Labels, Model, Pod, Protocol
from wire import Cluster, Outcome, Probe, Wire, by_family, policies_in

DEADLINE = 30
OUTSIDE = ipaddress.ip_address("10.77.0.1")
PORTS = (7080, 7081, 7082, 7443)
# Each Service port is also a port of the pod, so judging before the translation gives a wrong answer.
TARGETS = {7080: 7081, 7443: 7080}
SERVED = (Protocol.TCP, Protocol.UDP)
NAMESPACES = {"red": {"team": "a", "stage": "live"}, "green": {"team": "a"}, "blue": {"team": "b", "stage": "trial"}}
LABELS = [{"app": "web", "tier": "front"}, {"app": "db"}, {"app": "web", "tier": "back", "canary": ""}, {"tier": "back"}, {"app": "cache", "canary": "yes"}]
NAMED = [
    {"http": (Protocol.TCP, 7080), "dns": (Protocol.UDP, 7081), "signal": (Protocol.SCTP, 7082)},
    {"http": (Protocol.TCP, 7081), "dns": (Protocol.UDP, 7443)},
    {"http": (Protocol.UDP, 7080), "dns": (Protocol.TCP, 7081), "signal": (Protocol.SCTP, 7443)},
    {},
]
PLACES = (0, 0, 1, 1, 2, 0, 2, 1, 2)  # Pods share a node, and do not, both within a namespace and across two.


def populate(cluster: Cluster) -> tuple[dict[str, Labels], list[Pod]]:
    names, nodes = [cluster.namespace(stem, labels) for stem, labels in NAMESPACES.items()], cluster.workers()
    pods = [Pod(names[n // 3], f"p{n}", LABELS[n % len(LABELS)] | {"id": f"p{n}"}, nodes[at], {}, NAMED[n % len(NAMED)]) for n, at in enumerate(PLACES)]
    cluster.start(pods)
    return {name: cluster.call("GET", f"/api/v1/namespaces/{name}")["metadata"]["labels"] for name in names}, pods


def expose(cluster: Cluster, pod: Pod, sources: list[Pod]) -> list[Probe]:
    """Gives the pod a Service, and returns the probes that go through it."""
    routes = list(itertools.product(SERVED, TARGETS))
    ports = [{"name": f"{protocol.name.lower()}-{port}", "protocol": protocol.name, "port": port, "targetPort": TARGETS[port]} for protocol, port in routes]
    spec = {"selector": {"id": pod.name}, "ipFamilyPolicy": "PreferDualStack", "ports": ports}
    service = cluster.call("POST", f"/api/v1/namespaces/{pod.namespace}/services", {"metadata": {"name": pod.name}, "spec": spec})
    return [
        Probe(Connection(source, pod, protocol, TARGETS[port], family), (address, port))
        for family, address in by_family(service["spec"]["clusterIPs"]).items()
        for source, (protocol, port) in itertools.product(sources, routes)
    ]


def matrix(cluster: Cluster, pods: list[Pod]) -> list[Probe]:
    direct = itertools.product(pods, pods, Protocol, PORTS, pods[0].addresses)
    outward = itertools.product(pods, [OUTSIDE], Protocol, PORTS, [Family.IPV4])
    return [Probe(Connection(*each)) for each in (*direct, *outward)] + [probe for pod in pods for probe in expose(cluster, pod, pods)]


def check_wire(wire: Wire, expected: dict[Probe, Outcome]) -> list[str]:
    deadline, agreed = time.monotonic() + DEADLINE, 0
    while agreed < 2:
        seen = wire.attempt(list(expected))
        wrong = [f"{probe}: {seen[probe].name}, and the model says {outcome.name}" for probe, outcome in expected.items() if seen[probe] is not outcome]
        if wrong and time.monotonic() > deadline:
            return wrong
        agreed = 0 if wrong else agreed + 1
    return []


def check_why(dice: random.Random, model: Model, pods: list[Pod]) -> list[str]:
    families = list(pods[0].addresses)
    questions = [Connection(*each) for each in itertools.product(pods, pods, Protocol, PORTS, families[:1])]
    answers = {it: all(model.allows(dataclasses.replace(it, family=family)) for family in families) for it in questions}
    wrong = []
    for wanted in (True, False, dice.random() < 0.5):  # Both answers, where there are both.
        it = dice.choice([it for it in questions if answers[it] == wanted] or questions)
        command = ["windlass", "why", "connection", "demo", str(it.source), str(it.destination), f"{it.port}/{it.protocol.name}"]
        ran, status = subprocess.run(command, capture_output=True, text=True, timeout=60), 0 if answers[it] else 1
        if ran.returncode != status:
            wrong.append(f"{' '.join(command)}: exit status {ran.returncode}, and the model says {status}\n{ran.stdout}{ran.stderr}")
    return wrong


def fail(title: str, model: Model, pods: list[Pod], wrong: list[str]) -> None:
    print(*(f"{name} {labels}" for name, labels in model.namespaces.items()), sep="\n")
    for pod in pods:
        print(pod, pod.node, *pod.addresses.values(), pod.labels, *(f"{name}={port}/{protocol.name}" for name, (protocol, port) in pod.ports.items()))
    print(*map(json.dumps, model.policies), *wrong, sep="\n", flush=True)
    sys.exit(f"{title}: {len(wrong)} differ from the model")


def main(first: int, count: int) -> None:
    totals: collections.Counter[Outcome] = collections.Counter()
    with Cluster() as cluster:
        namespaces, pods = populate(cluster)
        probes = matrix(cluster, pods)
        wire = Wire(probes)
        if wrong := check_wire(wire, dict.fromkeys(probes, Outcome.ALLOWED)):
            fail("with no policy", Model(namespaces, []), pods, wrong)
        print(f"with no policy, all {len(probes)} connect in", *(family.name for family in pods[0].addresses), flush=True)
        for seed in range(first, first + count):
            dice = random.Random(seed)
            model = Model(namespaces, Generator(dice, namespaces, pods, PORTS, OUTSIDE).policies())
            for namespace in namespaces:
                cluster.call("DELETE", policies_in(namespace))
            for policy in model.policies:
                cluster.call("POST", policies_in(policy["metadata"]["namespace"]) + "?fieldValidation=Strict", policy)
            expected = {probe: Outcome.ALLOWED if model.allows(probe.connection) else Outcome.DENIED for probe in probes}
            if wrong := check_wire(wire, expected) or check_why(dice, model, pods):
                fail(f"seed {seed}", model, pods, wrong)
            totals.update(expected.values())
    print(f"{count} seeds: {totals[Outcome.ALLOWED]} allowed, {totals[Outcome.DENIED]} denied")
    if not (totals[Outcome.ALLOWED] and totals[Outcome.DENIED]):
        sys.exit("these seeds prove nothing without both outcomes")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
