"""Creates 100 Releases at once while another client keeps editing each, and prints as JSON how soon they were judged.

    editor.py PORT    where `kubectl proxy` leads to the store
"""
import concurrent.futures, http.client, json, sys, threading, time

PATH, NAMES = "/apis/windlass.dev/v1alpha1/releases", [f"copy-{number}" for number in range(100)]
created, judged, edits = {}, {}, []


def call(method, path, body=None, kind="application/json"):
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=120)
    connection.request(method, path, body and json.dumps(body), {"Content-Type": kind})
    return connection.getresponse()


def create(name):
    assert call("POST", PATH, model | {"metadata": {"name": name}}).status == 201
    created[name] = time.time()


def edit():
    """Always goes for the newest that is still to be judged, to get in the hub's way."""
    while True:
        name = next((name for name in reversed(list(created)) if name not in judged), NAMES[0])
        change = {"metadata": {"annotations": {"edited": str(time.time())}}}
        edits.append(call("PATCH", f"{PATH}/{name}", change, "application/merge-patch+json").status == 200)


model = json.load(call("GET", f"{PATH}/v1.34.3"))
del model["status"]
events = call("GET", f"{PATH}?watch=1&resourceVersion=0")
threading.Thread(target=edit, daemon=True).start()
creators = concurrent.futures.ThreadPoolExecutor(8)
results = creators.map(create, NAMES)
while len(judged) < len(NAMES):
    release = json.loads(events.readline())["object"]
    true = {it["type"] for it in release.get("status", {}).get("conditions", []) if it["status"] == "True"}
    if release["metadata"]["name"] in NAMES and true == {"Ready", "Compatible"}:
        judged.setdefault(release["metadata"]["name"], time.time())
list(results)
delays = sorted(judged[name] - created[name] for name in NAMES)
print(json.dumps({"judged": len(judged), "edits": sum(edits), "median": round(delays[50], 2), "worst": round(delays[-1], 2)}))
