//! Addresses for Services, in two clusters that share a Network. One has an endpoint of its user's own.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::lab::{HUB, Lab};
use crate::witness::Segment;

const MANIFEST: &str = include_str!("two-clusters.yaml");

/// A load balancer of the user's own, on the hub's machine.
const PROXY: &str = "
import asyncio, sys
async def pour(source, sink):
    while chunk := await source.read(65536):
        sink.write(chunk)
    sink.close()
async def serve(reader, writer):
    back_reader, back_writer = await asyncio.open_connection(sys.argv[1], 8443)
    await asyncio.gather(pour(reader, back_writer), pour(back_reader, writer))
async def main():
    await (await asyncio.start_server(serve, '10.77.0.1', 443)).serve_forever()
asyncio.run(main())
";

fn create(lab: &Lab, cluster: &str, services: impl IntoIterator<Item = (String, Value)>) -> String {
    let service = |(name, mut spec): (String, Value)| {
        (spec["type"], spec["ports"]) = ("LoadBalancer".into(), json!([{"port": 80}]));
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
    };
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(services.into_iter().map(service))});
    lab.write(&format!("{cluster}.json"), list.to_string());
    format!("windlass kubectl {cluster} -- create -f {cluster}.json")
}

fn addresses(cluster: &str) -> String {
    format!("windlass kubectl {cluster} -- get services -o jsonpath={{..ingress[*].ip}}")
}

fn until_used(lab: &Lab, count: usize) {
    lab.until(&format!(
        "{HUB} get network apps -o jsonpath={{.status.used}} | grep -x {count}"
    ));
}

fn own_endpoint_is_named_until_it_works(lab: &Lab) {
    assert!(
        lab.until_why("cluster routed", "EndpointUnreachable")
            .contains("10.77.0.1:443")
    );
    let backend = format!(
        "$({HUB} get machines -l 'windlass.dev/cluster=routed,!windlass.dev/pool' -o jsonpath={{..status.address}})"
    );
    lab.write("proxy.py", PROXY);
    lab.sh(&format!(
        "setsid python3 proxy.py {backend} >/dev/null 2>&1 &"
    ));
    lab.until_ready("routed");
    let by_name = "windlass kubectl routed -- --tls-server-name api.example.org get nodes";
    assert!(lab.fails(1, by_name).contains("not api.example.org"));
    let servers = lab.pids("kube-apiserver");
    lab.patch(
        "cluster/routed",
        json!({"controlPlane": {"certificateNames": ["api.example.org"]}}),
    );
    lab.until(by_name);
    assert_eq!(lab.pids("kube-apiserver"), servers);
}

fn services_get_what_they_ask_for(lab: &Lab) {
    lab.load_busybox();
    let nodes: Vec<_> = lab
        .machines("Worker")
        .into_iter()
        .filter(|name| name.starts_with("demo"))
        .collect();
    let local = json!({"loadBalancerIP": "10.77.30.99", "externalTrafficPolicy": "Local", "selector": {"run": "web"}});
    let services = [
        ("local", local),
        ("foreign", json!({"loadBalancerClass": "example.org/other"})),
        (
            "ours",
            json!({"loadBalancerClass": "windlass.dev/load-balancer"}),
        ),
        ("stray", json!({"loadBalancerIP": "10.77.31.1"})),
    ];
    lab.sh(&create(
        lab,
        "demo",
        services.map(|(name, spec)| (name.into(), spec)),
    ));
    lab.until(&format!(
        "{} | grep -x '10.77.30.99 10.77.30.1'",
        addresses("demo")
    ));
    lab.until(
        "kubectl describe service stray | grep 'network/apps has no range that holds 10.77.31.1'",
    );
    assert!(
        lab.sh("windlass why cluster demo")
            .contains("service default/stray")
    );

    // The address follows the only pod, which sees who calls.
    for node in &nodes {
        lab.sh("kubectl delete pod web --ignore-not-found");
        lab.run_pod("web", node, "httpd -f -v -h /etc");
        lab.until("curl -s -m 1 10.77.30.99/hostname | grep -x web");
        assert_eq!(Segment::of(lab, "Worker").holder("10.77.30.99", ""), *node);
        lab.until("kubectl logs web | grep '10.77.0.1]*:'");
    }
    lab.sh("kubectl delete service local foreign ours stray");
    until_used(lab, 0);
}

#[test]
#[ignore = "takes two clusters with workers; .ci/slow runs it"]
fn services_of_two_clusters_get_distinct_addresses_and_give_them_back() {
    let lab = Lab::new();
    lab.write("all.yaml", MANIFEST);
    lab.sh("windlass up --hub-only --subnet 10.77.0.0/16 && windlass apply -f all.yaml");
    own_endpoint_is_named_until_it_works(&lab);
    lab.until_ready("demo");
    services_get_what_they_ask_for(&lab);

    let hundred = |cluster| {
        create(
            &lab,
            cluster,
            (0..100).map(|n| (format!("web-{n}"), json!({}))),
        )
    };
    lab.sh(&format!(
        "{} & {}; wait $!",
        hundred("demo"),
        hundred("routed")
    ));
    let of = |cluster| {
        lab.until(&format!(
            "all=$({}); test $(wc -w <<<$all) = 100; echo $all",
            addresses(cluster)
        ))
    };
    let all = format!("{} {}", of("demo"), of("routed"));
    assert_eq!(
        BTreeSet::from_iter(all.split(' ').map(String::from)),
        (1..=200).map(|n| format!("10.77.30.{n}")).collect()
    );
    let held = "for host in $(windlass get hosts | awk '/workers/ {print $1}'); do windlass sandbox exec $host -- ip -o address; done";
    lab.until(&format!("{held} | grep -c 10.77.30 | grep -x 200"));

    for (right, wrong, words) in [
        (
            "10.77.30.1-",
            "10.77.30.2-",
            "spec.ranges: no longer hold 10.77.30.1, which service default/web-",
        ),
        (
            "10.77.0.1:443",
            "10.77.0.9:443",
            "spec.controlPlane.endpoint: cannot change",
        ),
        (
            "network: sandbox-api",
            "network: sandbox-api\n    address: 10.77.0.151",
            "spec.controlPlane.address: cannot change",
        ),
    ] {
        lab.write("wrong.yaml", MANIFEST.replace(right, wrong));
        assert!(
            lab.fails(2, "windlass apply -f wrong.yaml").contains(words),
            "{words}"
        );
    }
    assert!(
        lab.fails(2, "windlass delete network apps")
            .contains("network/apps is in use")
    );

    lab.sh(&create(&lab, "demo", [("one-more".into(), json!({}))]));
    assert!(
        lab.until_why("cluster demo", "NetworkFull")
            .contains("service default/one-more has no address")
    );
    lab.sh("windlass delete cluster routed --wait");
    lab.until("kubectl get service one-more -o jsonpath={..ingress[0].ip} | grep 10.77.30");
    until_used(&lab, 101);

    lab.patch("cluster/demo", json!({"loadBalancer": {"enabled": false}}));
    until_used(&lab, 0);
    lab.until(&format!("test -z \"$({})\"", addresses("demo")));
    assert!(!lab.sh(held).contains("10.77.30"));
    lab.sh("windlass delete network apps --wait");
}
