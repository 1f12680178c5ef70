//! Scaling, stopping, starting and deleting.

use serde_json::{Value, json};

use crate::lab::{BUSYBOX, DEMO, HUB, Lab};

#[test]
fn kubectl_against_the_hub_creates_scales_and_deletes_leaving_nothing() {
    let lab = Lab::with_hub();
    lab.until("pgrep -f '^[^ ]*/kube-controller-manager '");
    let (traces, processes) = (lab.traces(), lab.processes());
    lab.write("demo.yaml", DEMO);
    lab.sh(&format!(
        "{HUB} apply -f demo.yaml && {HUB} wait -f demo.yaml --for condition=Ready --timeout 120s"
    ));
    let parsed = |command: &str| {
        serde_json::from_str::<Value>(&lab.sh(&format!("{command} get releases -o json"))).unwrap()
    };
    assert_eq!(parsed("windlass"), parsed(HUB));
    lab.load_busybox();
    let scale = |replicas| {
        lab.sh(&format!(
            "{HUB} scale nodepool demo-workers --replicas {replicas}"
        ))
    };
    let nodes = || lab.sh("windlass kubectl demo -- get nodes -o jsonpath={..metadata.name}");

    let before = lab.machines("Worker");
    scale(3);
    lab.sh(&format!(
        "{HUB} wait nodepool demo-workers --for condition=Ready --timeout 120s"
    ));
    assert_eq!(nodes(), lab.machines("Worker").join(" "));
    let newest = lab
        .machines("Worker")
        .into_iter()
        .find(|machine| !before.contains(machine))
        .unwrap();
    lab.run_pod("guarded", &newest, "sleep 600");

    // A pod that comes back whenever it is evicted must not hold the drain for ever.
    lab.sh(&format!(
        "kubectl create deployment stubborn --image {BUSYBOX} --replicas 0 -- busybox sleep 600"
    ));
    let pinned = format!(
        r#"{{"replicas": 1, "template": {{"spec": {{"nodeName": "{newest}", "terminationGracePeriodSeconds": 1}}}}}}"#
    );
    lab.sh(&format!(
        "kubectl patch deployment stubborn -p '{{\"spec\": {pinned}}}' && kubectl rollout status deployment stubborn"
    ));
    lab.sh("kubectl create poddisruptionbudget guard --selector run=guarded --min-available 1");
    scale(1);
    lab.until("(windlass why cluster demo || true) | grep 'pod default/guarded cannot be evicted.*budget guard needs'");
    // Only an explicit policy overrules the budget, and nothing overrules a volume that is still attached.
    let source = json!({"attacher": "lab.invalid", "nodeName": newest, "source": {"persistentVolumeName": "disk"}});
    let attachment = json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "a"}, "spec": source});
    lab.write("attachment.json", attachment.to_string());
    lab.sh("kubectl create -f attachment.json");
    lab.sh(&format!(
        r#"{HUB} patch nodepool demo-workers --type merge -p '{{"spec": {{"forceDrainAfterSeconds": 1}}}}'"#
    ));
    lab.until("(windlass why cluster demo || true) | grep 'volume disk is still attached'");
    lab.sh("kubectl delete -f attachment.json");
    lab.sh(&format!(
        "{HUB} wait nodepool demo-workers --for condition=Ready --timeout 120s"
    ));
    assert_eq!(lab.machines("Worker"), [nodes()]);
    lab.until(&format!("{HUB} get events --field-selector involvedObject.name={newest},reason=ScaledDown,type=Normal -o name | grep ."));

    lab.patch(
        "cluster/demo",
        json!({"backup": {"keepAfterDeletionSeconds": 0}}),
    );
    lab.until(&format!(
        "{HUB} get backups -o jsonpath={{..graceSeconds}} | grep -x 0"
    ));
    lab.sh(&format!("{HUB} delete cluster demo --timeout 120s"));
    lab.until(&format!(
        "left=$({HUB} get backups,images,secrets -o name; find state/backups -path '*/default/*'); test -z \"$left\""
    ));
    assert_eq!(
        lab.sh(&format!(
            "{HUB} get clusters,nodepools,machines,hosts,addressclaims,secrets -o name"
        )),
        ""
    );
    assert_eq!(
        lab.sh("find state/sandboxes state/kubeconfigs state/hub/blobs/sha256 -mindepth 1"),
        ""
    );
    assert_eq!((lab.traces(), lab.processes()), (traces, processes));
}

#[test]
fn down_keeps_the_data_and_purge_leaves_nothing() {
    let lab = Lab::new();
    let traces = lab.traces();
    lab.sh("windlass up --yes");
    lab.load_busybox();
    let node = &lab.machines("Worker")[0];
    lab.sh(
        "kubectl create configmap kept --from-literal word=anchor && cp $KUBECONFIG old.kubeconfig",
    );
    lab.sh(&format!(
        "windlass sandbox exec {node} -- sh -c 'echo chain > /var/kept'"
    ));
    lab.sh(&format!(
        "kubectl create deployment app --image {BUSYBOX} -- busybox sleep 600"
    ));
    lab.sh("kubectl rollout status deployment app --timeout 120s");
    let hosts = || {
        lab.items("hosts")
            .into_iter()
            .map(|host| (host["metadata"]["uid"].clone(), host["spec"].clone()))
            .collect::<Vec<_>>()
    };
    let before = hosts();

    let script =
        "trap 'echo stopped > /host/stopped; exit' TERM; while :; do busybox sleep 1; done";
    let mounts = json!([{"name": "host", "mountPath": "/host"}]);
    let container = json!({"name": "polite", "image": BUSYBOX, "args": ["sh", "-c", script], "volumeMounts": mounts});
    let volumes = json!([{"name": "host", "hostPath": {"path": "/var"}}]);
    let pod = json!({"spec": {"nodeName": node, "containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 3}});
    lab.write("pod.json", pod.to_string());
    lab.sh(&format!("kubectl run polite --image {BUSYBOX} --overrides \"$(cat pod.json)\" && kubectl wait pod/polite --for condition=Ready --timeout 120s"));
    lab.sh("windlass down");
    assert_eq!(lab.sh("cat state/sandboxes/*/root/var/stopped"), "stopped");
    assert_eq!((lab.traces(), lab.processes().len()), (traces.clone(), 0));
    assert!(
        lab.fails(1, "windlass status")
            .contains("run `windlass up`")
    );
    assert!(
        lab.fails(1, "mv state/store aside && windlass up")
            .contains("the store's data")
    );
    lab.sh("mv aside state/store && windlass up");
    assert_eq!(
        lab.sh("kubectl --kubeconfig old.kubeconfig get configmap kept -o jsonpath={.data.word}"),
        "anchor"
    );
    assert_eq!(
        lab.sh(&format!("windlass sandbox exec {node} -- cat /var/kept")),
        "chain"
    );
    assert_eq!(hosts(), before);
    lab.until("kubectl exec deployment/app -- busybox true");

    // Even without its keeper.
    lab.kill(&lab.pids("windlass internal keeper"));
    lab.sh("windlass down --purge");
    assert_eq!(
        (
            lab.traces(),
            lab.processes().len(),
            lab.path("state").exists()
        ),
        (traces, 0, false)
    );
}

/// Leaves the demo on `later`, which is v1.34.0.
pub fn cluster_names_its_missing_release_and_goes_on_when_it_is_created(lab: &Lab) {
    lab.write("demo.yaml", DEMO.replace("v1.34.3", "later"));
    assert!(
        lab.fails(1, "windlass apply -f demo.yaml --wait --timeout 3s")
            .contains("Timed out")
    );
    lab.until("(windlass why cluster demo || true) | grep 'release/later does not exist'");
    let why: Value =
        serde_json::from_str(&lab.fails(1, "windlass why nodepool demo-workers -o json")).unwrap();
    assert_eq!(why["findings"][0]["code"], "ReleaseMissing");
    lab.until(&format!("{HUB} get events | grep ReleaseMissing"));

    // Another client keeps editing the release, so the hub's writes to it keep meeting conflicts.
    lab.sh(
        "windlass get release v1.34.0 -o yaml | sed 's/name: v1.34.0/name: later/' > release.yaml",
    );
    let edit = format!(
        "while :; do {HUB} annotate --overwrite release later edit=$RANDOM >/dev/null 2>&1 || true; done"
    );
    lab.sh(&format!(
        "({edit}) & trap 'kill $!' EXIT; windlass apply -f release.yaml; \
         {HUB} wait cluster demo --for jsonpath={{.status.release.name}}=later --timeout 60s"
    ));
    lab.sh(&format!(
        "{HUB} wait cluster demo --for condition=Ready --timeout 120s"
    ));
    lab.sh("windlass kubectl demo -- version");
}
