//! The built-in pod network: two segments, both IP families, and NetworkPolicies.

use serde_json::{Value, json};

use crate::lab::{BUSYBOX, HUB, Lab, text};

const DUAL_STACK: &str = include_str!("../../../../examples/dual-stack.yaml");
pub const DENY_ALL: &str = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}, policyTypes: [Ingress]}}";
pub const WEB: &str = "httpd -f -h /etc";

fn on(host: &str, script: &str) -> String {
    format!("windlass sandbox exec {host} -- sh -ec '{script}'")
}

/// Runs one of the scripts in `policies/`, and returns what it prints.
fn script(lab: &Lab, line: &str) -> String {
    for (name, source) in [
        ("compare", include_str!("policies/compare.py")),
        ("generate", include_str!("policies/generate.py")),
        ("measure", include_str!("policies/measure.py")),
        ("model", include_str!("policies/model.py")),
        ("starts", include_str!("policies/starts.py")),
        ("wire", include_str!("policies/wire.py")),
    ] {
        lab.write(&format!("{name}.py"), source);
    }
    let output = lab
        .command_within(3600, &format!("python3 -B {line}"))
        .output()
        .unwrap();
    let said = text(&output.stdout) + &text(&output.stderr);
    assert!(output.status.success(), "{line}:\n{said}");
    said
}

/// A dual-stack cluster on the hosts `one` and `two`. The host `far` is behind a router, and free.
fn site() -> Lab {
    let lab = Lab::new();
    lab.sh("windlass up --hub-only --subnet 10.77.0.0/16");
    for host in ["one", "two", "far"] {
        lab.sh(&format!(
            "windlass sandbox create {host} -l side={}",
            if host == "far" { "far" } else { "near" }
        ));
    }
    lab.write("second-segment.sh", include_str!("second-segment.sh"));
    lab.sh("bash second-segment.sh far one two");
    // Most machines do not show a bridge's frames to the IP tables.
    lab.sh(&on("two", "for setting in /proc/sys/net/bridge/bridge-nf-call-ip*; do [ ! -e $setting ] || echo 0 >$setting; done"));
    lab.apply(
        "Network",
        "six",
        json!({"cidr": "fd77::/64", "ranges": ["fd77::10-fd77::1f"], "purposes": ["LoadBalancer"]}),
    );
    lab.apply(
        "Cluster",
        "demo",
        json!({
            "release": "v1.34.3",
            "controlPlane": {"hosts": {"sandbox": {}}},
            "podCidrs": ["10.244.0.0/16", "fd00:10:244::/48"],
            "serviceCidrs": ["10.96.0.0/16", "fd00:10:96::/112"],
            "loadBalancer": {"ipv6Network": "six"},
        }),
    );
    add_pool(&lab, "near", 2);
    lab.sh("windlass kubectl demo -- get nodes");
    lab.load_busybox();
    lab
}

fn add_pool(lab: &Lab, side: &str, replicas: u32) {
    let hosts = json!({"selector": {"matchLabels": {"side": side}}});
    lab.apply(
        "NodePool",
        side,
        json!({"cluster": "demo", "replicas": replicas, "hosts": hosts}),
    );
    lab.sh(&format!(
        "{HUB} wait nodepool {side} --for condition=Ready --timeout 150s"
    ));
    lab.until_ready("demo");
}

/// Starts a web server that is named after the host that it runs on.
fn serve_on(lab: &Lab, host: &str) {
    let is_there = |machine: &&Value| machine["spec"]["host"] == host;
    let machines = lab.items("machines");
    let node = machines.iter().find(is_there).unwrap()["metadata"]["name"]
        .as_str()
        .unwrap();
    lab.run_pod(host, node, WEB);
}

pub fn addresses(lab: &Lab, pod: &str) -> Vec<String> {
    let listed = lab.sh(&format!(
        "kubectl get pod {pod} -o jsonpath={{.status.podIPs[*].ip}}"
    ));
    listed.split(' ').map(String::from).collect()
}

/// Succeeds if the pod `from` gets the name `expected` from the web server at `to`.
pub fn fetch(from: &str, to: &str, expected: &str) -> String {
    format!(
        "printf 'GET /hostname HTTP/1.0\\r\\n\\r\\n' | kubectl exec -i {from} -- busybox nc -w 1 {to} 80 | grep -x {expected}"
    )
}

fn expose(lab: &Lab, name: &str, pod: &str, mut spec: Value) {
    spec["selector"] = json!({"run": pod});
    if spec["ports"].is_null() {
        spec["ports"] = json!([{"port": 80}]);
    }
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
    lab.sh(&format!("kubectl apply -f - <<<'{service}'"));
}

fn worker_on_another_segment_is_reached_by_pods_that_already_run(lab: &Lab) {
    let mtu = |pod| format!("kubectl exec {pod} -- busybox cat /sys/class/net/eth0/mtu");
    serve_on(lab, "one");
    serve_on(lab, "two");
    assert_eq!(lab.sh(&mtu("one")), "1500");
    add_pool(lab, "far", 1);
    serve_on(lab, "far");
    assert_eq!(
        ["one", "far"].map(|pod| lab.sh(&mtu(pod))),
        ["1450", "1450"]
    );
    let links = lab.sh(&on("one", "for family in 4 6; do ip -$family route show proto 87; done | grep -o \"dev [a-z0-9]*\" | sort"));
    assert_eq!(links, "dev eth0\ndev eth0\ndev windlass0\ndev windlass0");

    // Whatever is too large for the router is dropped, rather than split.
    lab.sh("nsenter --net=/proc/$(cat router.pid)/ns/net nft 'table ip whole { chain each { type filter hook prerouting priority -500; ip frag-off & 0x3fff != 0 drop; }; }'");
    for (from, to) in [("one", "far"), ("far", "two"), ("two", "one")] {
        for (address, (family, headers)) in
            addresses(lab, to).iter().zip([("IPv4", 28), ("IPv6", 48)])
        {
            lab.until(&format!(
                "kubectl exec {from} -- busybox ping -c 1 -W 1 -s {} {address}",
                1450 - headers
            ));
            let service = format!("{to}-{}", family.to_lowercase());
            expose(lab, &service, to, json!({"ipFamilies": [family]}));
            lab.until(&fetch(from, &service, to));
        }
    }
    for server in lab
        .sh("kubectl -n kube-system get service kube-dns -o jsonpath={.spec.clusterIPs[*]}")
        .split(' ')
    {
        lab.until(&format!("kubectl exec far -- busybox nslookup -type=aaaa one-ipv6.default.svc.cluster.local {server} | grep 'Address: fd00:10:96:'"));
    }
}

/// Sends a packet that belongs to the tunnel from the lab's own namespace, from a pod, and from a node.
fn only_nodes_send_into_the_tunnel(lab: &Lab) {
    let far = lab.sh(&format!("{HUB} get host far -o jsonpath={{.spec.address}}"));
    // Packets that the guard lets through come to this later chain.
    lab.sh(&on("far", "nft \"table ip seen { chain each { type filter hook input priority 10; udp dport 4789 udp sport 999 counter; }; }\""));
    let send = format!(
        "python3 -c \"import socket; it = socket.socket(type=socket.SOCK_DGRAM); it.bind(('', 999)); it.sendto(bytes.fromhex('0800000000005700') + bytes(60), ('{far}', 4789))\""
    );
    let within = |process: &str| format!("nsenter --net=/proc/{process}/ns/net {send}");
    let pod = "$(for pid in $(pgrep -f 'httpd -f'); do ! grep -sqx one /proc/$pid/root/etc/hostname || echo $pid; done | head -1)";
    lab.write("send.sh", &send);
    lab.sh(&send);
    lab.sh(&within(pod));
    lab.sh("windlass sandbox exec one -- sh <send.sh");
    let counted = lab.until(&on(
        "far",
        "nft list table ip seen | grep -o \"packets [1-9][0-9]*\"",
    ));
    assert_eq!(counted, "packets 1");
}

fn services_share_and_trade_addresses_of_both_families(lab: &Lab) {
    lab.sh("ip address add fd77::1/64 dev $(ip -o route get 10.77.0.2 | cut -d' ' -f3) nodad; nsenter --net=/proc/$(cat router.pid)/ns/net ip address add fd77::10/64 dev near nodad");
    for host in ["one", "two"] {
        lab.sh(&on(host, "ip route add fd77::/64 dev eth0"));
    }
    let balanced = |name, pod, port: u16, pinned: &str| {
        let ports = json!([{"port": port, "targetPort": 80}]);
        expose(
            lab,
            name,
            pod,
            json!({"type": "LoadBalancer", "ipFamilyPolicy": "RequireDualStack", "ports": ports, "loadBalancerIP": pinned}),
        );
    };
    let answers =
        |at: &str, pod| lab.until(&format!("curl -gs -m 1 '{at}/hostname' | grep -x {pod}"));
    balanced("a", "one", 80, "10.77.0.210");
    // The router has the first address of the Network.
    answers("[fd77::11]", "one");
    balanced("b", "far", 80, "10.77.0.211");
    balanced("c", "two", 81, "10.77.0.210");
    answers("10.77.0.211", "far");
    answers("10.77.0.210:81", "two");
    balanced("a", "one", 80, "10.77.0.211");
    lab.until_why("cluster demo", "both have the port 80/TCP");
    balanced("b", "far", 80, "10.77.0.210");
    answers("10.77.0.210", "far");
    answers("10.77.0.211", "one");
    answers("10.77.0.210:81", "two");

    let holder = "for host in one two; do windlass sandbox exec $host -- ip -o address show to fd77::11 | sed \"s/.*/$host/\"; done";
    let node = lab.sh(&format!(
        "{HUB} get machines -o jsonpath=\"{{.items[?(@.spec.host=='$({holder})')].metadata.name}}\""
    ));
    let first = lab.sh(holder);
    lab.sh(&format!(
        "kubectl label node {node} node.kubernetes.io/exclude-from-external-load-balancers="
    ));
    lab.until(&format!("{holder} | grep -vx {first}"));
    answers("[fd77::11]", "one");
    lab.sh("kubectl delete service a b c");
}

fn rules_and_routes_come_back_and_stay_without_the_agent(lab: &Lab) {
    let open = fetch("far", &addresses(lab, "one")[0], "one");
    lab.sh(&format!("{open} && kubectl create -f - <<<'{DENY_ALL}'"));
    lab.until(&format!("! {open}"));
    let why = lab.fails(1, "windlass why connection demo default/far default/one 80");
    assert!(
        why.contains(
            "ingress of default/one: denied, because the pod is isolated by networkpolicy/closed"
        ),
        "{why}"
    );

    let state = on(
        "one",
        "nft list tables | sort; ip route show proto 87; ip -6 route show proto 87; bridge fdb show dev windlass0",
    );
    let before = lab.sh(&state);
    lab.write("before", format!("{before}\n"));
    lab.sh(&on("one", "nft flush ruleset; ip route flush proto 87; ip -6 route flush proto 87; ip link delete windlass0"));
    lab.until(&format!("{state} | diff before -"));
    for _ in 0..3 {
        lab.sh(&on("one", "nft flush ruleset"));
        lab.until(&format!("{state} | diff before -"));
    }
    lab.fails(1, &open);

    // A pod that starts meanwhile is closed, although no policy is in its namespace.
    let agent = |signal| {
        on(
            "one",
            &format!("kill -{signal} $(pgrep -xf \"windlass agent\")"),
        )
    };
    let node = lab.sh("kubectl get pod one -o jsonpath={.spec.nodeName}");
    lab.sh(&agent("STOP"));
    lab.sh(&format!(
        "kubectl -n kube-public run late --image {} --overrides '{}' -- {WEB}",
        BUSYBOX,
        json!({"spec": {"nodeName": node}})
    ));
    let late = lab.until("kubectl -n kube-public get pod late -o jsonpath='{.status.phase} {.status.podIP}' | grep -oP 'Running \\K.+'");
    lab.fails(1, &fetch("far", &late, "late"));
    lab.fails(1, &open);
    lab.sh(&agent("KILL"));
    lab.until(&fetch("far", &late, "late"));
    lab.fails(1, &open);

    // The next pod with its address must not inherit its connections.
    let tracked = on("one", &format!("grep -w {late} /proc/net/nf_conntrack"));
    lab.sh(&format!(
        "{tracked} && kubectl -n kube-public delete pod late --now"
    ));
    lab.fails(
        1,
        &format!("kubectl exec far -- busybox ping -c 1 -W 1 {late}"),
    );
    lab.fails(1, &tracked);
    lab.sh("kubectl delete networkpolicy closed");
    lab.until(&open);
}

fn router_that_drops_the_tunnel_is_named(lab: &Lab) {
    let router = "nsenter --net=/proc/$(cat router.pid)/ns/net nft";
    lab.sh(&format!(
        "{router} add rule ip whole each udp dport 4789 drop"
    ));
    lab.until_why("cluster demo", "must let UDP port 4789 through");
    lab.sh(&format!("{router} flush ruleset"));
    lab.until_ready("demo");
}

#[test]
fn pods_talk_across_segments_in_both_families_as_far_as_policies_allow() {
    let lab = site();
    worker_on_another_segment_is_reached_by_pods_that_already_run(&lab);
    only_nodes_send_into_the_tunnel(&lab);
    services_share_and_trade_addresses_of_both_families(&lab);
    rules_and_routes_come_back_and_stay_without_the_agent(&lab);
    script(&lab, "compare.py 0 10");
    script(&lab, "starts.py 10");
    router_that_drops_the_tunnel_is_named(&lab);
}

#[test]
#[ignore = "takes twelve minutes; .ci/slow runs it"]
fn two_hundred_sets_of_policies_hold_and_a_hundred_closed_pods_stay_closed() {
    let lab = site();
    add_pool(&lab, "far", 1);
    println!("{}", script(&lab, "compare.py 10 200"));
    println!("{}", script(&lab, "starts.py 100"));
}

#[test]
#[ignore = "a benchmark; bench/policies runs it"]
fn benchmark_of_policies() {
    let lab = Lab::with_demo();
    lab.patch("nodepool/demo-workers", json!({"replicas": 3}));
    lab.until("kubectl get nodes | grep -c ' Ready' | grep -x 3");
    lab.until_ready("demo");
    println!("{}", script(&lab, "measure.py"));
}

#[test]
fn cluster_with_only_ipv6_serves_names_services_and_its_api() {
    let lab = Lab::new();
    let only_ipv6 = DUAL_STACK
        .replace("10.244.0.0/16, ", "")
        .replace("10.96.0.0/16, ", "");
    lab.write("demo.yaml", only_ipv6);
    lab.sh("windlass up --yes -f demo.yaml");
    lab.load_busybox();
    for (pod, node) in ["one", "two"].into_iter().zip(lab.machines("Worker")) {
        lab.run_pod(pod, &node, WEB);
    }
    assert!(matches!(&addresses(&lab, "one")[..], [only] if only.starts_with("fd00:10:244:")));
    expose(&lab, "two", "two", json!({}));
    // CoreDNS knows the name only if it reaches the API.
    lab.until(&fetch("one", "two.default.svc.cluster.local", "two"));
    assert_eq!(
        lab.until("kubectl get --raw /api/v1/namespaces/default/services/two:80/proxy/hostname"),
        "two"
    );
    lab.until("kubectl top nodes");
    lab.sh(&format!("kubectl create -f - <<<'{DENY_ALL}'"));
    lab.until(&format!("! {}", fetch("one", "two", "two")));
    for node in lab.machines("Worker") {
        lab.until(&on(
            &node,
            "test -e /var/lib/cni/results/pods-windlass-probe-eth0",
        ));
    }
    lab.until_ready("demo");
}
