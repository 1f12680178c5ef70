//! The compiler and the judge on one small cluster. The end-to-end tests hold both against a model and real pods.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use windlass_api::{AddressRange, Mac};

use super::*;

fn place(name: &str) -> Place {
    ("shop".into(), name.into())
}

fn cluster() -> Cluster {
    let mut cluster = Cluster::default();
    for (name, app, address, more) in [
        ("db", "db", "10.244.1.9", "phase: Running"),
        ("web", "web", "10.244.2.2", "phase: Running"),
        ("ended", "web", "10.244.2.7", "phase: Succeeded"),
        ("moved", "web", "10.244.1.2", "phase: Running"),
    ] {
        let pod = format!(
            "{{metadata: {{namespace: shop, labels: {{app: {app}}}}}, status: {{{more}, podIPs: [{{ip: {address}}}]}},
              spec: {{containers: [{{name: a, ports: [{{name: sql, containerPort: 5432}}]}}]}}}}"
        );
        let pod: core::Pod = serde_saphyr::from_str(&pod).unwrap();
        cluster.pods.insert(place(name), (&pod).into());
    }
    let policy = "
metadata: {namespace: shop}
spec:
  podSelector: {matchLabels: {app: db}}
  policyTypes: [Ingress, Egress]
  ingress:
    - {from: [{podSelector: {matchLabels: {app: web}}}], ports: [{port: sql}]}
  egress:
    - to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.244.0.0/16]}}, {ipBlock: {cidr: 'fd00::/8'}}]
      ports: [{protocol: SCTP, port: 7000, endPort: 7010}, {protocol: UDP}]
    - to: [{ipBlock: {cidr: 0.0.0.0/0, except: ['10.0.0.0/8 accept']}}]";
    let policy: NetworkPolicy = serde_saphyr::from_str(policy).unwrap();
    cluster.policies.insert(place("db"), (&policy).into());
    cluster
}

#[test]
fn rules_name_no_pod_that_has_ended_or_lost_its_address() {
    let node = Node {
        ranges: "10.244.1.0/24,fd00:1::/64".parse().unwrap(),
        bridge: "cni0",
        hardware: Mac([2, 0, 0, 0, 0, 1]),
        plugged: vec![Plugged {
            cable: "veth1".parse().unwrap(),
            hardware: Mac([2, 0, 0, 0, 0, 2]),
            addresses: "10.244.1.2,fd00:1::2".parse().unwrap(),
            pod: Some(place("db")),
        }],
    };
    let tables = tables(&cluster(), &node).into_iter();
    insta::assert_snapshot!(String::from_iter(
        tables.map(|(layer, table)| format!("# {layer}\n{table}"))
    ));
}

#[test]
fn verdict_names_the_policy_that_allows_or_the_ones_that_do_not() {
    let cluster = cluster();
    let end = |name| (&cluster.pods[&place(name)], None);
    let call = |port| Connection {
        from: end("web"),
        to: end("db"),
        protocol: Protocol::Tcp,
        port,
    };
    assert!(judge(&cluster, call(5432), Direction::Egress).allowed);
    assert_eq!(
        judge(&cluster, call(5432), Direction::Ingress).allowed_by,
        [Allowance {
            policy: "db".into(),
            rule: 0
        }]
    );
    let denied = judge(&cluster, call(22), Direction::Ingress);
    assert!(!denied.allowed && denied.isolated_by == ["db"]);
}

#[test]
fn exceptions_may_overlap_and_lie_at_either_end() {
    let range = |text: &str| AddressRange::from(text.parse::<ipnet::IpNet>().unwrap());
    let holes = [
        "0.0.0.0/1",
        "10.0.0.0/8",
        "192.0.0.0/8",
        "224.0.0.0/3",
        "::/0",
    ];
    let left = crate::ranges::subtract(range("0.0.0.0/0"), holes.map(range).into());
    assert_eq!(
        Vec::from_iter(left.iter().map(AddressRange::to_string)),
        ["128.0.0.0-191.255.255.255", "193.0.0.0-223.255.255.255"]
    );
}
