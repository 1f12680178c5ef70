"""Uses an address without pause until it is sent SIGTERM, and then prints what it saw, as JSON.

    witness.py api KUBECONFIG    writes ConfigMaps, and at the end looks for each one that was acknowledged
    witness.py http ADDRESS      fetches a page from port 80

It must run beside the hub, where it can see into every sandbox. It makes the file `api.ready` or `http.ready` at its first success.
"""

import base64, collections, functools, http.client, json, os, pathlib, re, signal, ssl, sys, tempfile, threading, time

PATIENCE = float(os.environ.get("PATIENCE", 0.25))
RETRY = 2  # A client that retries for this many seconds is counted as failed if that was not enough.
MAPS = "/api/v1/namespaces/default/configmaps"
stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stop.set())


def api_of(kubeconfig):
    text = pathlib.Path(kubeconfig).read_text()
    field = lambda name: re.search(name + r"""\W+([^\s"']+)""", text)[1]
    context = ssl.create_default_context(cadata=base64.b64decode(field("certificate-authority-data")).decode())
    with tempfile.NamedTemporaryFile() as pair:
        pair.write(base64.b64decode(field("client-certificate-data")) + base64.b64decode(field("client-key-data")))
        pair.flush()
        context.load_cert_chain(pair.name)
    host, port = field("server").removeprefix("https://").split(":")
    return host, lambda timeout: http.client.HTTPSConnection(host, int(port), timeout=timeout, context=context)


def following(kubeconfig):
    """The same, with the newest credentials in a file that the hub renews."""
    read = functools.lru_cache(1)(lambda _: api_of(kubeconfig))
    latest = lambda: read(os.stat(kubeconfig).st_mtime_ns)
    return latest()[0], lambda timeout: latest()[1](timeout)


def call(connect, method, path, body=None, timeout=PATIENCE):
    connection = connect(timeout)
    try:
        connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status < 300:
            return response.read()
        errors.append((time.time(), str(response.status)))
    except (OSError, http.client.HTTPException) as error:
        errors.append((time.time(), type(error).__name__ + ("" if connection.sock else " in connecting")))
    finally:
        connection.close()


def agents():
    """One for each network namespace: an agent that is starting a child looks like two."""
    found = {}
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cmdline").read_bytes().split(b"\0")[:2] == [b"windlass", b"agent"]:
                found.setdefault(os.readlink(process / "ns/net"), process)
        except OSError:
            pass
    return list(found.values())


def holds(agent):
    try:
        return f"|-- {address}\n" in (agent / "net/fib_trie").read_text()
    except OSError:
        return False


def count_holders():
    """Notes when two hosts have the address. Asking both twice rules out a handover between two looks."""
    while not stop.is_set():
        hosts = agents()
        for _ in range(20):
            holders = [host for host in hosts if holds(host)]
            if len(holders) > 1 and all(map(holds, holders)):
                doubles.append(time.time())
            time.sleep(0.02)


mode, target = sys.argv[1:]
address, connect = following(target) if mode == "api" else (target, lambda timeout: http.client.HTTPConnection(target, timeout=timeout))
doubles, errors, successes, acknowledged = [], [], [], set()
threading.Thread(target=count_holders).start()
for number in range(sys.maxsize):
    name = f"witness-{os.getpid()}-{number}"
    if call(connect, "POST", MAPS, {"metadata": {"name": name}}) if mode == "api" else call(connect, "GET", "/hostname"):
        acknowledged.add(name)
        successes.append(time.time())
        pathlib.Path(f"{mode}.ready").touch()
        if stop.is_set():
            break
    time.sleep(0.04)

ended, lost = time.time(), set()
if mode == "api":
    while not (listed := call(connect, "GET", MAPS, timeout=30)):
        time.sleep(0.2)
    lost = acknowledged - {item["metadata"]["name"] for item in json.loads(listed)["items"]}
gap = max((later - earlier for earlier, later in zip(successes, successes[1:])), default=0)
gaps = [(earlier, later) for earlier, later in zip(successes, successes[1:] + [ended]) if later - earlier > RETRY]
outages = {earlier: collections.Counter(what for at, what in errors if earlier < at < later) for earlier, later in gaps}
print(json.dumps({"successes": len(successes), "errors": errors, "failed": len(gaps), "outages": outages, "lost": sorted(lost), "longestGap": gap, "twoHoldersAt": doubles}))
