//! Spares, sleep and autoscaling, on real clusters.

use serde_json::json;

use crate::lab::{BUSYBOX, HUB, Lab};

const TEMPLATE: &str = include_str!("../../../../examples/template.yaml");
const ELASTIC: &str = include_str!("../../../../examples/elastic.yaml");

#[test]
fn cluster_takes_a_running_spare_and_then_follows_its_template() {
    let lab = Lab::new();
    lab.write("template.yaml", TEMPLATE.replace("name: demo", "name: web"));
    lab.sh("windlass up --yes -f template.yaml");
    let spare = lab.items("clusters")[0]["metadata"]["name"].clone();
    assert!(
        lab.fails(1, &format!("windlass kubeconfig {spare}"))
            .contains("is a spare")
    );
    assert_eq!(
        lab.sh(&format!(
            "{HUB} get secrets -o name -l windlass.dev/kubeconfig-of"
        )),
        ""
    );
    // If both pods of CoreDNS began on one node, the one that has been moved takes a few seconds to end.
    lab.until("pgrep -cx coredns | grep -x 2");
    let before = ["etcd", "kube-apiserver", "kubelet", "coredns"].map(|name| lab.pids(name));

    assert!(
        lab.sh("windlass create demo --template web")
            .contains("from a spare")
    );
    let nodes = lab.sh("windlass kubectl demo -- get nodes --no-headers");
    assert_eq!(nodes.matches(" Ready ").count(), 2, "{nodes}");
    lab.until("windlass why template web");
    let running = lab.processes();
    for pid in before.concat() {
        assert!(running.contains_key(&pid), "{pid} of {before:?} has ended");
    }
    assert_eq!(
        lab.sh("kubectl get nodes -o name -l windlass.dev/pool=demo-workers | wc -l"),
        "2"
    );
    assert_eq!(lab.items("clusters").len(), 2);
    // Its hosts still know it by the spare's UID.
    lab.sh("windlass backup demo --wait");
    let worker = lab.sh("kubectl get nodes -o jsonpath={.items[0].metadata.name}");
    lab.sh(&format!("windlass delete machine {worker} --wait"));
    lab.until("kubectl get nodes -o name | grep demo-workers- && windlass why cluster demo");

    let changed = TEMPLATE
        .replace("name: demo", "name: web")
        .replace("spares: 1", "spares: 0");
    lab.write(
        "template.yaml",
        changed.replace("replicas: 2", "replica: 1"),
    );
    let refusal = lab.fails(2, "windlass apply -f template.yaml");
    assert!(
        refusal.contains("template.yaml:14: spec.pools.workers.replica"),
        "{refusal}"
    );
    lab.write(
        "template.yaml",
        changed.replace("replicas: 2", "replicas: 1"),
    );
    let plan = lab.sh("windlass plan -f template.yaml");
    assert!(
        plan.contains("cluster/demo") && plan.contains("drain"),
        "{plan}"
    );
    lab.sh("windlass apply -f template.yaml --wait");
    assert_eq!(lab.sh("kubectl get nodes -o name | wc -l"), "1");

    // A manifest that names only the template leaves all that has been filled in.
    lab.apply("Cluster", "demo", json!({"template": "web"}));
    lab.sh("windlass why cluster demo");
    lab.sh("windlass delete cluster demo && windlass delete template web --wait");
    assert_eq!(
        lab.sh("windlass get machines -o json | grep -c uid || true"),
        "0"
    );
}

fn until_asleep(lab: &Lab) {
    lab.until("windlass status demo | grep -E '^cluster/demo +Asleep'");
    // The one API server and etcd are the hub's store.
    let counts =
        ["etcd", "kube-apiserver", "kubelet", "containerd", "busybox"].map(|it| lab.pids(it).len());
    assert_eq!(counts, [1, 1, 0, 0, 0]);
}

#[test]
fn pool_follows_its_pods_from_zero_and_the_cluster_sleeps_until_a_user_calls() {
    let lab = Lab::new();
    let manifest = ELASTIC
        .replace("name: elastic", "name: demo")
        .replace("cluster: elastic", "cluster: demo");
    lab.write(
        "demo.yaml",
        manifest.replace("max: 3", "max: 3, scaleDownAfterSeconds: 3"),
    );
    lab.sh("windlass up --yes -f demo.yaml");
    lab.load_busybox();
    let big = r#"'{"spec": {"containers": [{"name": "c", "image": "x", "resources": {"requests": {"cpu": "999"}}}]}}'"#;
    lab.sh(&format!("kubectl run big --image x --overrides {big}"));
    let why = lab.until_why("cluster demo", "PodsFitNoNode");
    assert!(
        why.contains("pod default/big") && why.contains("requests 999"),
        "{why}"
    );
    assert_eq!(lab.machines("Worker").len(), 0);

    let serve = r#"sh -c 'trap "echo ended >/data/note; exit" TERM; busybox sleep 999 & wait'"#;
    let spec = r#"'{"spec": {"volumes": [{"name": "data", "emptyDir": {}}], "containers": [{"name": "web", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}]}}'"#;
    lab.sh(&format!(
        "kubectl run web --image {BUSYBOX} --override-type strategic --overrides {spec} -- {serve}"
    ));
    lab.sh("kubectl wait pod/web --for condition=Ready --timeout 120s");
    lab.until_why("nodepool demo-workers", "default/web has no controller");
    lab.sh("windlass apply -f demo.yaml --wait");
    let workers = lab.machines("Worker");
    assert_eq!(workers.len(), 1);

    let server = lab.sh("kubectl config view -o jsonpath={..server}");
    lab.sh("kubectl create serviceaccount robot; kubectl create token robot >token");
    lab.sh(
        "kubectl create token default --bound-object-kind Pod --bound-object-name web >pod-token",
    );
    let call = |header: &str| {
        lab.sh(&format!(
            "curl -sk -o /dev/null -w '%{{http_code}}' -H \"{header}\" {server}/version"
        ))
    };
    lab.sh("windlass sleep demo --wait");
    until_asleep(&lab);
    assert_eq!(call("Accept: */*"), "401");
    assert_eq!(
        call("Authorization: Bearer $(cut -d. -f1,2 token).AAAA"),
        "401"
    );
    assert_eq!(call("Authorization: Bearer $(cat pod-token)"), "503");
    lab.sh(&format!(
        "echo junk >/dev/tcp/{}",
        server.replace("https://", "").replace(':', "/")
    ));
    lab.sh("windlass backup demo --wait");
    until_asleep(&lab);

    // The control plane wakes without the hub, and its workers once that is back.
    lab.stop_hub();
    lab.sh("kubectl create configmap after-the-first");
    lab.sh("windlass up --hub-only");
    assert_eq!(
        lab.until("kubectl exec web -- busybox cat /data/note"),
        "ended"
    );
    assert_eq!(lab.machines("Worker"), workers);

    lab.sh("kubectl delete pod web big");
    lab.until("[[ -z $(kubectl get nodes -o name) ]] && windlass why cluster demo");

    // Calls keep it awake, and their end lets it sleep.
    let api_servers = lab.pids("kube-apiserver");
    lab.patch("cluster/demo", json!({"sleep": {"afterSeconds": 3}}));
    lab.sh("for call in {1..8}; do kubectl get configmap after-the-first; sleep 0.7; done");
    assert_eq!(lab.pids("kube-apiserver"), api_servers);
    until_asleep(&lab);
    assert_eq!(call("Authorization: Bearer $(cat token)"), "200");
}
