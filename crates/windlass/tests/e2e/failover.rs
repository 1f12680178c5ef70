//! Three replicas and separate networks: addresses come from the right one, and outlive their holders.

use crate::lab::{BUSYBOX, Lab};
use crate::witness::{Segment, Witness};

const EXAMPLE: &str = include_str!("../../../../examples/separate-networks.yaml");
const KUBECTL: &str = "kubectl --kubeconfig edge.kubeconfig --request-timeout 5s";
const API: &str = "10.77.20.11";
const WEB: &str = "10.77.30.10";

/// The API's network comes last, after a crash of the hub, and something else has its first address.
fn create_edge(lab: &Lab) {
    lab.sh("windlass up --hub-only --subnet 10.77.0.0/16");
    lab.sh("ip address add 10.77.20.10/32 dev $(ip -brief link show type bridge | cut -d' ' -f1)");
    lab.write("rest.yaml", EXAMPLE.split_once("---\n").unwrap().1);
    lab.sh("windlass apply -f rest.yaml");
    lab.until_why("cluster edge", "network/api does not exist");
    lab.kill(&lab.pids("windlass hub"));
    lab.until_why("cluster edge", "not ready for");
    assert_eq!(
        (lab.items("claims").len(), lab.items("machines").len()),
        (0, 0)
    );

    lab.write("all.yaml", EXAMPLE);
    lab.sh("windlass apply -f all.yaml --wait --timeout 240s && windlass kubeconfig edge > edge.kubeconfig");
    assert_eq!(
        lab.items("clusters")[0]["status"]["endpoint"],
        format!("{API}:6443")
    );
    assert!(
        lab.sh("windlass why network api")
            .contains("02:57:0a:4d:00:01 answers for 10.77.20.10")
    );
    assert_eq!(
        lab.sh("windlass get network api | awk 'END {print $3, $4, $5}'"),
        "1 41 1"
    );
}

fn api_address_fails_over(lab: &Lab) {
    let (replicas, witness) = (
        Segment::of(lab, "ControlPlane"),
        Witness::start(lab, "api edge.kubeconfig"),
    );
    let first = replicas.holder(API, "");
    lab.sh(&format!("windlass sandbox stop {first}"));
    replicas.holder(API, &first);
    witness.until_answered();
    lab.sh(&format!("windlass sandbox start {first}"));
    lab.until_ready("edge");

    for is_hub_stopped in [false, true] {
        if is_hub_stopped {
            lab.until_ready("edge");
            lab.stop_hub();
        }
        let cut = replicas.holder(API, "");
        replicas.set_cable(&cut, "down");
        let next = replicas.holder(API, &cut);
        witness.until_answered();
        replicas.set_cable(&cut, "up");
        let direct = format!(
            "--server https://$(windlass sandbox exec {cut} -- hostname -I | cut -d' ' -f1):16443"
        );
        lab.until(&format!("{KUBECTL} {direct} create configmap back-$RANDOM"));
        assert_eq!(replicas.holder(API, ""), next);
    }

    // An agent that hangs cannot let go, so the kernel does.
    let hung = replicas.holder(API, "");
    let signal = |name| {
        lab.sh(&format!(
            "windlass sandbox exec {hung} -- sh -c 'kill -{name} $(pgrep -xf \"windlass agent.*\")'"
        ))
    };
    signal("STOP");
    replicas.holder(API, &hung);
    signal("CONT");
    witness.until_answered();
    witness.saw_no_harm();
    lab.sh("windlass up");
    lab.until_ready("edge");
}

/// Each member restarts for its new limit, while no Lease can be written.
fn full_etcd_keeps_its_address_and_recovers(lab: &Lab) {
    lab.sh("cp edge.kubeconfig $KUBECONFIG");
    crate::etcd::fill(lab, "edge");
    crate::etcd::make_room(lab, "edge");
}

fn service_address_fails_over(lab: &Lab) {
    lab.load_busybox_into("edge");
    for node in lab.machines("Worker") {
        let overrides = format!(r#"'{{"spec": {{"nodeName": "{node}"}}}}'"#);
        lab.sh(&format!(
            "{KUBECTL} run {node} -l app=web --image {BUSYBOX} --overrides {overrides} -- httpd -f -h /etc"
        ));
    }
    lab.sh(&format!(
        "{KUBECTL} create service loadbalancer web --tcp 80"
    ));
    lab.until(&format!(
        "{KUBECTL} get service web -o jsonpath={{..ingress[0].ip}} | grep -x {WEB}"
    ));
    let workers = Segment::of(lab, "Worker");
    for node in lab.machines("Worker") {
        lab.until(&format!("curl -s -m 1 {WEB}/hostname | grep -x {node}"));
    }
    // The worker's own ports are not at that address.
    lab.fails(7, &format!("curl -sk -m 5 https://{WEB}:10250"));

    for replica in lab.machines("ControlPlane") {
        lab.sh(&format!("windlass sandbox stop {replica}"));
    }
    lab.until_why("cluster edge", "QuorumLost");
    lab.stop_hub();
    for (cut, mend) in [("down", "up"), ("nomaster", "master $bridge")] {
        let holder = workers.holder(WEB, "");
        workers.set_cable(&holder, cut);
        let next = workers.holder(WEB, &holder);
        lab.until(&format!("curl -s -m 1 {WEB}/hostname | grep -x {next}"));
        workers.set_cable(&holder, mend);
        workers.holder(WEB, "");
        lab.until(&format!("curl -s -m 1 {WEB}/hostname | grep -x {holder}"));
    }
}

#[test]

fn addresses_come_from_their_own_networks_and_fail_over_without_the_hub() {
    let lab = Lab::new();
    create_edge(&lab);
    api_address_fails_over(&lab);
    full_etcd_keeps_its_address_and_recovers(&lab);
    service_address_fails_over(&lab);
}
