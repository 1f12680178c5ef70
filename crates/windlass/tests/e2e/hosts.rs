//! Hosts that are chosen by selector, shared, wiped and used again. Bare sandboxes stand in for joined machines.

use serde_json::{Value, json};
use windlass_pki::keys::{self, Bearer};

use crate::lab::{DEMO, Lab};

/// A cluster whose control plane goes on a host labelled `role=control`, with one worker on `role=worker`.
fn manifest(name: &str, extra: Value) -> String {
    let hosts = |role: &str| json!({"selector": {"matchLabels": {"role": role}}});
    let mut spec = json!({"release": "v1.34.3", "controlPlane": {"hosts": hosts("control"), "limits": {"memory": "1Gi"}}});
    spec.as_object_mut()
        .unwrap()
        .extend(extra.as_object().cloned().unwrap_or_default());
    let object = |kind: &str, spec| json!({"apiVersion": "windlass.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    json!([
        object("Cluster", spec),
        object(
            "NodePool",
            json!({"cluster": name, "hosts": hosts("worker")})
        )
    ])
    .to_string()
}

fn on(host: &str, script: &str) -> String {
    format!("windlass sandbox exec {host} -- sh -c '{script}'")
}

/// All that a Machine could leave on a host.
fn traces(lab: &Lab, host: &str) -> String {
    let files = "find /var/lib/windlass/machines /var/lib/kubelet /var/log/pods /run/windlass /run/netns -mindepth 2 2>/dev/null";
    let kernel = "ip -4 -o address | cut -d: -f2 | cut -d/ -f1; ip route; nft list tables; cut -d\" \" -f2 /proc/mounts; find /sys/fs/cgroup -type d";
    lab.sh(&on(
        host,
        &format!("{files}; {kernel} | grep -v leaf; ps -e -o comm= | grep -vxE \"sh|ps|grep\""),
    ))
}

fn unprotect(lab: &Lab, cluster: &str) {
    lab.sh(&format!(r#"windlass kubectl --hub -- patch cluster {cluster} --type merge -p '{{"spec": {{"deletionProtection": false}}}}'"#));
}

#[test]
#[ignore = "takes over a minute; .ci/slow runs it"]
fn clusters_share_a_host_reach_their_own_pods_and_leave_it_as_they_found_it() {
    let lab = Lab::with_hub();
    for (host, role) in [("control", "control"), ("one", "worker"), ("two", "worker")] {
        lab.sh(&format!(
            "windlass sandbox create {host} --label role={role}"
        ));
        // What a host calls itself plays no part.
        lab.sh(&on(host, "echo LOCALHOST > /proc/sys/kernel/hostname"));
    }
    let before = ["control", "one", "two"].map(|host| traces(&lab, host));
    for name in ["red", "blue"] {
        lab.write(name, manifest(name, json!({})));
        lab.sh(&format!("windlass apply -f {name} --wait --timeout 120s"));
    }
    lab.sh(&on(
        "one",
        "echo 52-54-00-ab-cd-ef > /proc/sys/kernel/hostname",
    ));
    assert_eq!(
        lab.sh(&on("control", "ps -o uid= -C kube-apiserver | sort")),
        "61000\n61001"
    );
    let limits = "cat /sys/fs/cgroup/memory/windlass-cp-*/memory.limit_in_bytes /sys/fs/cgroup/windlass-cp-*/memory.max 2>/dev/null; true";
    assert_eq!(lab.sh(&on("control", limits)), "1073741824\n1073741824");
    lab.sh(&on(
        "control",
        "for pid in $(pgrep etcd); do grep -q windlass-cp- /proc/$pid/cgroup || exit 1; done",
    ));

    let authority = keys::new_authority("test").unwrap();
    let server = keys::issue(&authority, &Bearer::server("extension.default.svc")).unwrap();
    lab.write("ca.crt", authority.certificate);
    lab.write("tls.crt", server.certificate);
    lab.write("tls.key", server.key.0);
    let extension =
        include_str!("extension.yaml").replace("AUTHORITY", &lab.sh("base64 -w0 ca.crt"));
    for name in ["red", "blue"] {
        let kubectl = format!("windlass kubectl {name} --");
        lab.write("extension.yaml", extension.replace("CLUSTER", name));
        lab.sh(&format!(
            "{kubectl} create secret tls extension --cert tls.crt --key tls.key && {kubectl} apply -f extension.yaml"
        ));
    }
    for name in ["red", "blue"] {
        let kubectl = format!("windlass kubectl {name} --");
        assert!(
            lab.until(&format!("{kubectl} get --raw /apis/lab.invalid/v1"))
                .contains(&format!("{name} for admin"))
        );
        assert!(
            lab.fails(1, &format!("{kubectl} create quota q"))
                .contains(&format!("refused by {name}"))
        );
    }

    // Deleting one leaves the other running, and data behind a mount is not Windlass's to delete.
    assert!(
        lab.fails(1, "windlass delete cluster red")
            .contains("protected from deletion")
    );
    assert!(
        lab.fails(1, "windlass kubectl --hub -- delete nodepool red")
            .contains("protected from deletion")
    );
    let plant = "mkdir -p /srv/data /var/lib/kubelet/pods/x/volume; echo kept > /srv/data/file; mount --bind /srv/data /var/lib/kubelet/pods/x/volume";
    lab.sh(&format!("{}; {}", on("one", plant), on("two", plant)));
    unprotect(&lab, "red");
    lab.sh("windlass delete cluster red --wait --timeout 90s && windlass why cluster blue");
    assert_eq!(lab.pids("kube-apiserver").len(), 2);

    // The wiped worker serves again, and a third finds no host.
    lab.sh("windlass kubectl --hub -- scale nodepool blue --replicas 3");
    lab.until("windlass kubectl --hub -- get nodepool blue -o jsonpath={.status.readyReplicas} | grep -x 2");
    let why = lab.fails(1, "windlass why cluster blue");
    assert!(
        why.contains("[TooFewHosts]") && why.contains("host/one is taken by machine/blue-"),
        "{why}"
    );

    lab.sh("windlass sandbox stop two");
    unprotect(&lab, "blue");
    lab.sh("windlass delete cluster blue");
    lab.until("(windlass why cluster blue || true) | grep 'host/two does not answer'");
    lab.sh("windlass delete cluster blue --abandon --wait --timeout 60s");
    lab.sh("windlass down && windlass up");
    assert!(
        lab.fails(1, "windlass why host two")
            .contains("HostPoweredOff")
    );
    lab.sh("windlass sandbox start two");
    lab.until("hosts=$(windlass get hosts -o json); [[ $hosts != *bindings* ]]");
    assert_eq!(
        ["control", "one", "two"].map(|host| traces(&lab, host)),
        before
    );
    assert_eq!(
        ["one", "two"].map(|host| lab.sh(&on(host, "cat /srv/data/file"))),
        ["kept", "kept"]
    );
}

#[test]
fn wipe_leaves_a_running_host_as_it_was() {
    let lab = Lab::with_hub();
    lab.sh("windlass sandbox create control -l role=control && windlass sandbox create one -l role=worker");
    let before = ["control", "one"].map(|host| traces(&lab, host));
    lab.write(
        "demo",
        manifest("demo", json!({"deletionProtection": false})),
    );
    lab.sh("windlass apply -f demo --wait --timeout 120s");
    let policy = r#"{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "p"}, "spec": {"podSelector": {}}}"#;
    lab.sh(&format!(
        "echo '{policy}' | windlass kubectl demo -- create -f -"
    ));
    lab.until(&on(
        "one",
        "nft list chain bridge windlass_policies to_router",
    ));
    lab.sh("windlass delete cluster demo --wait --timeout 90s");
    assert_eq!(["control", "one"].map(|host| traces(&lab, host)), before);
    lab.sh("windlass delete host control one --wait --timeout 60s");
    assert_eq!(lab.items("claims").len(), 0);
}

#[test]
#[ignore = "takes a cluster of its own; .ci/slow runs it"]
fn cluster_without_a_pod_network_waits_for_the_users_own() {
    let lab = Lab::with_hub();
    lab.write(
        "demo.yaml",
        DEMO.replace("v1.34.3", "v1.34.3\n  cni: none\n  kubeProxy: false")
            .replace("replicas: 2", "replicas: 1"),
    );
    lab.sh("windlass apply -f demo.yaml");
    lab.until("(windlass why cluster demo || true) | grep PodNetworkMissing");
    lab.sh("windlass kubectl demo -- -n kube-system get deployment coredns");
    assert!(lab.pids("kube-proxy").is_empty());

    let range = lab.until("windlass kubectl demo -- get nodes -o jsonpath={..podCIDR} | grep /24");
    let plugin = json!({"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": range}});
    lab.write(
        "own.conflist",
        json!({"cniVersion": "1.0.0", "name": "own", "plugins": [plugin]}).to_string(),
    );
    lab.sh(&(on(
        &lab.machines("Worker")[0],
        "cat > /etc/cni/net.d/own.conflist",
    ) + " < own.conflist"));
    lab.sh(
        "windlass kubectl --hub -- wait nodepool demo-workers --for condition=Ready --timeout 120s",
    );
}

#[test]
#[ignore = "takes a minute and a half; .ci/slow runs it"]
fn dead_worker_is_replaced() {
    let lab = Lab::with_hub();
    lab.write(
        "demo.yaml",
        DEMO.replace("replicas: 2", "replicas: 1\n  replaceAfterSeconds: 2"),
    );
    lab.sh("windlass apply -f demo.yaml --wait --timeout 120s");
    let dead = &lab.machines("Worker")[0];
    lab.sh(&format!("windlass sandbox stop {dead}"));
    lab.until(&format!(
        "! windlass get machine {dead} && windlass why cluster demo"
    ));
    assert_eq!(
        lab.machines("Worker"),
        [lab.sh("windlass kubectl demo -- get nodes -o jsonpath={..metadata.name}")]
    );
}

#[test]
#[ignore = "needs Helm; .ci/slow installs it"]
fn helm_installs_and_removes_a_chart() {
    let (lab, helm) = (
        Lab::with_demo(),
        std::env::var("HELM").expect("run this with .ci/slow"),
    );
    let values = "--set image.repository=windlass.invalid/pause --set-string image.tag=1 --set livenessProbe=null --set readinessProbe=null";
    lab.sh(&format!(
        "{helm} create chart && {helm} install app ./chart {values} --wait --timeout 120s"
    ));
    assert_eq!(
        lab.sh("kubectl get deployment app-chart -o jsonpath={.status.readyReplicas}"),
        "1"
    );
    lab.sh(&format!("{helm} uninstall app --wait"));
    assert_eq!(lab.sh("kubectl get deployments -o name"), "");
}

#[test]
fn deleting_a_namespace_does_not_get_round_protection() {
    let (lab, hub) = (Lab::with_hub(), "windlass kubectl --hub -- -n team");
    lab.write("demo", manifest("demo", json!({})));
    lab.sh(&format!(
        "{hub} create namespace team && windlass apply -n team -f demo"
    ));
    lab.until(&format!("{hub} get machines -o name | wc -l | grep -x 2"));
    let owned = || {
        lab.sh(&format!(
            "{hub} get machines,secrets -o jsonpath={{..metadata.uid}}{{..deletionTimestamp}}"
        ))
    };
    let before = owned();
    lab.sh(&format!("{hub} delete namespace team --wait=false"));
    lab.until(&format!(
        "{hub} get namespace team -o yaml | grep ContentDeletionFailed"
    ));
    assert_eq!(owned(), before);
    lab.sh(&format!(
        r#"{hub} patch cluster demo --type merge -p '{{"spec": {{"deletionProtection": false}}}}'"#
    ));
    lab.until(&format!("! {hub} get namespace team"));
}
