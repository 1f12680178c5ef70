//! Policies on real nodes.

use serde_json::{Value, json};
use windlass_pki::keys::{self, Bearer};

use crate::lab::{BUSYBOX, DEMO, HUB, Lab};

const EXAMPLE: &str = include_str!("../../../../examples/tuning.yaml");

/// Writes `NAME.yaml`, with a policy for the demo's pool.
fn write_policy(lab: &Lab, name: &str, mut spec: Value) {
    spec["pool"] = "demo-workers".into();
    let policy = json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "NodePolicy", "metadata": {"name": name}, "spec": spec});
    lab.write(&format!("{name}.yaml"), policy.to_string());
}

fn on(lab: &Lab, host: &str, script: &str) -> String {
    lab.sh(&format!("windlass sandbox exec {host} -- sh -c '{script}'"))
}

/// What the example sets, as each node shows it.
fn tuning(lab: &Lab) -> Vec<String> {
    let of_node = |node: &String| {
        let path = r"{.status.capacity.pods} {.metadata.labels.example\.com/tier}";
        let host = lab.sh(&format!(
            "{HUB} get machine {node} -o jsonpath={{.spec.host}}"
        ));
        on(lab, &host, "cat /proc/sys/net/core/somaxconn")
            + " "
            + &lab.sh(&format!("kubectl get node {node} -o 'jsonpath={path}'"))
    };
    lab.machines("Worker").iter().map(of_node).collect()
}

fn planned(lab: &Lab, file: &str) -> String {
    let forecast: Value =
        serde_json::from_str(&lab.sh(&format!("windlass plan -f {file} -o json"))).unwrap();
    Vec::from_iter(
        forecast["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(|step| step["action"].as_str().unwrap()),
    )
    .join(" ")
}

/// Two replicas with a budget, and a record of how many are available at every change.
fn start_guarded_service(lab: &Lab) {
    let labels = json!({"app": "web"});
    let probe = json!({"httpGet": {"path": "/hostname", "port": 80}, "periodSeconds": 1});
    let container = json!({"name": "web", "image": BUSYBOX, "args": ["httpd", "-f", "-h", "/etc"], "readinessProbe": probe});
    let spread = json!([{"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": labels}}]);
    let pod = json!({"containers": [container], "topologySpreadConstraints": spread, "terminationGracePeriodSeconds": 1});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    lab.write(
        "web.json",
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}).to_string(),
    );
    lab.sh("kubectl create -f web.json && kubectl create poddisruptionbudget web --selector app=web --min-available 1");
    lab.sh("kubectl rollout status deployment web --timeout 120s");
    lab.sh(r#"setsid kubectl get deployment web --watch -o 'jsonpath=<{.status.availableReplicas}>{"\n"}' >available 2>&1 &"#);
    lab.until("grep '<2>' available");
}

fn live_settings_are_mended_and_restored(lab: &Lab) {
    let (node, kubelets) = (&lab.machines("Worker")[0], lab.pids("kubelet"));
    on(lab, node, "echo before > /etc/motd");
    lab.sh(&format!("kubectl label node {node} colour=own"));
    let (files, taints) = (
        json!([{"path": "/etc/motd", "content": "$(tuned)"}]),
        json!([{"key": "slow", "effect": "PreferNoSchedule"}]),
    );
    write_policy(
        lab,
        "live",
        json!({"files": files, "labels": {"colour": "red"}, "taints": taints}),
    );
    assert_eq!(planned(lab, "live.yaml"), "create tune tune");
    let state = || {
        let marks = lab.sh(&format!(
            "kubectl get node {node} -o 'jsonpath={{.metadata.labels.colour}} {{..taints[*].key}}'"
        ));
        on(lab, node, "cat /etc/motd") + " " + &marks
    };
    lab.sh("windlass apply -f live.yaml --wait --timeout 120s");
    assert_eq!(state(), "$(tuned) red slow");
    on(lab, node, "echo 5 > /proc/sys/net/core/somaxconn");
    lab.until_why(&format!("machine {node}"), "sysctl net.core.somaxconn");
    assert_eq!(tuning(lab), ["8192 64 edge"; 2]);
    lab.sh("windlass delete -f live.yaml --wait --timeout 120s");
    assert_eq!(
        (state(), lab.pids("kubelet")),
        ("before own".into(), kubelets)
    );
}

fn what_cannot_be_had_changes_nothing(lab: &Lab) {
    let kubelets = lab.pids("kubelet");
    write_policy(
        lab,
        "kernel",
        json!({"kernelArgs": ["nosmt"], "hugepages": {"2Mi": 8}}),
    );
    assert!(
        lab.fails(2, "windlass apply -f kernel.yaml")
            .contains("spec.kernelArgs: a sandbox shares its machine's kernel")
    );
    lab.sh(&format!("{HUB} apply -f kernel.yaml"));
    lab.until_why("nodepolicy kernel", "PolicyUnsupported");
    write_policy(lab, "kernel", json!({"kubelet": {"maxPods": 65}}));
    lab.sh(&format!("{HUB} apply -f kernel.yaml"));
    lab.until_why(
        "cluster demo",
        "nodepolicy/busy-network and nodepolicy/kernel disagree on kubelet.maxPods",
    );
    lab.sh("windlass delete nodepolicy kernel --wait --timeout 60s");
    assert_eq!(lab.pids("kubelet"), kubelets);
}

/// On the demo, whose nodes have busybox.
pub fn policies_roll_out_as_planned_keep_a_service_available_and_revert_a_canary(lab: &Lab) {
    start_guarded_service(lab);
    let (pods, kubelets) = (lab.sh("pgrep -x busybox"), lab.pids("kubelet"));
    lab.write("tuning.yaml", EXAMPLE);
    assert_eq!(planned(lab, "tuning.yaml"), "create restart restart");
    assert!(
        lab.fails(
            1,
            "echo n | script -qec 'windlass apply -f tuning.yaml' /dev/null"
        )
        .contains("Go on?")
    );
    assert_eq!(lab.items("nodepolicies").len(), 0);
    lab.sh("windlass apply -f tuning.yaml --wait --timeout 120s");
    assert_eq!(
        (tuning(lab), lab.sh("pgrep -x busybox")),
        (vec!["8192 64 edge".into(); 2], pods)
    );
    assert!(
        lab.pids("kubelet")
            .iter()
            .all(|pid| !kubelets.contains(pid))
    );
    live_settings_are_mended_and_restored(lab);
    what_cannot_be_had_changes_nothing(lab);

    // The static policy needs CPUs reserved, which only the kubelet knows.
    let kubelets = lab.pids("kubelet");
    write_policy(
        lab,
        "pin",
        json!({"kubelet": {"cpuManagerPolicy": "static"}}),
    );
    assert!(
        lab.fails(1, "windlass apply -f pin.yaml --wait")
            .contains("The rollout has stopped")
    );
    assert!(
        lab.until_why("cluster demo", "RolloutStopped")
            .contains("unable to determine reserved CPU resources")
    );
    lab.until(&format!(
        "{HUB} get nodepool demo-workers -o jsonpath={{.status.readyReplicas}} | grep -x 2"
    ));
    assert_eq!(
        lab.pids("kubelet")
            .iter()
            .filter(|pid| kubelets.contains(pid))
            .count(),
        1
    );

    write_policy(
        lab,
        "pin",
        json!({"kubelet": {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}}),
    );
    assert_eq!(
        planned(lab, "pin.yaml"),
        "change drain restart drain restart"
    );
    lab.sh("windlass apply -f pin.yaml --wait --timeout 240s");
    for node in lab.machines("Worker") {
        assert!(on(lab, &node, "cat /var/lib/kubelet/cpu_manager_state").contains("static"));
    }
    assert!(!lab.sh("kubectl get nodes").contains("SchedulingDisabled"));
    let available = lab.sh("sort -u available");
    assert_eq!(available, "<1>\n<2>");
}

#[test]

fn recreated_cluster_inherits_no_policy() {
    let lab = Lab::with_hub();
    lab.sh("for host in one two; do windlass sandbox create $host -l role=worker; done");
    let (plane, pool) = DEMO.rsplit_once("{sandbox: {}}").unwrap();
    lab.write(
        "demo.yaml",
        format!("{plane}{{selector: {{matchLabels: {{role: worker}}}}}}\n  deletionProtection: false{pool}"),
    );
    lab.write("tuning.yaml", EXAMPLE);
    let untuned = format!(
        "{} 110",
        on(&lab, "one", "cat /proc/sys/net/core/somaxconn")
    );
    lab.sh("(cat demo.yaml; echo ---; cat tuning.yaml) | windlass apply -f - --wait --timeout 120s && windlass kubectl demo -- version");
    assert_eq!(tuning(&lab), ["8192 64 edge"; 2]);
    assert_eq!(lab.sh("grep -c 'kubelet is running' state/sandboxes/*/root/var/lib/windlass/agent.log | cut -d: -f2 | sort | xargs"), "0 1 1");

    // One host is off, and the hub is down, while someone forces the cluster away.
    lab.sh("windlass sandbox stop two");
    lab.stop_hub();
    for object in lab
        .sh(&format!("{HUB} get clusters,nodepools,machines -o name"))
        .lines()
    {
        lab.sh(&format!(r#"{HUB} delete {object} --wait=false && {HUB} patch {object} --type merge -p '{{"metadata": {{"finalizers": null}}}}'"#));
    }
    lab.sh(&format!(
        "{HUB} apply -f demo.yaml && windlass up --hub-only && windlass sandbox start two"
    ));
    lab.until_ready("demo");
    lab.sh("windlass kubectl demo -- version");
    let kubelets = lab.pids("kubelet");
    for _ in 0..10 {
        lab.stop_hub();
        lab.kill(&lab.pids("windlass agent"));
        lab.sh("windlass up --hub-only");
        lab.until_ready("demo");
        assert_eq!(
            (tuning(&lab), lab.pids("kubelet")),
            (vec![untuned.clone(); 2], kubelets.clone())
        );
    }
    assert_eq!(lab.items("nodepolicies").len(), 0);
}

/// Writes down the first line of each request, over TLS if it is given a certificate.
const LISTENER: &str = "
import socket, ssl, sys
server = socket.create_server(('10.77.0.1', int(sys.argv[1])))
if sys.argv[2:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[2])
    server = context.wrap_socket(server, server_side=True)
while True:
    try:
        with server.accept()[0] as client:
            print(client.recv(999).split(b'\\r')[0].decode(), flush=True)
            client.sendall(b'HTTP/1.1 404 Not Found\\r\\nContent-Length: 0\\r\\n\\r\\n')
    except OSError:
        pass
";

#[test]
#[ignore = "takes a cluster of its own; .ci/slow runs it"]
fn pulls_go_to_a_mirror_with_a_private_authority_and_then_through_the_proxy() {
    let lab = Lab::new();
    lab.write("demo.yaml", DEMO.replace("replicas: 2", "replicas: 1"));
    lab.sh("windlass up --yes --subnet 10.77.0.0/16 -f demo.yaml");
    let authority = keys::new_authority("lab").unwrap();
    let mirror = keys::issue(
        &authority,
        &Bearer {
            addresses: vec![[10, 77, 0, 1].into()],
            ..Bearer::user("mirror")
        },
    )
    .unwrap();
    lab.write("mirror.pem", mirror.certificate + &mirror.key.0);
    lab.write("listener.py", LISTENER);
    lab.sh("setsid python3 listener.py 5000 mirror.pem >mirror.log 2>&1 & setsid python3 listener.py 3128 >proxy.log 2>&1 &");
    let registry = json!({"mirrors": ["https://10.77.0.1:5001", "https://10.77.0.1:5000"], "ca": authority.certificate});
    let proxy = json!({"url": "http://10.77.0.1:3128", "noProxy": ["10.77.0.0/16"]});
    write_policy(
        &lab,
        "pulls",
        json!({"registries": {"lab.invalid": registry}, "proxy": proxy}),
    );
    let others = || [lab.pids("kubelet"), lab.pids("/coredns")].concat();
    let before = others();
    lab.sh("windlass apply -f pulls.yaml --wait --timeout 120s && kubectl run far --image lab.invalid/far:1");
    lab.until("grep -F '/v2/far/manifests/1?ns=lab.invalid' mirror.log && grep 'CONNECT lab.invalid:443' proxy.log");
    assert_eq!(others(), before);
}
