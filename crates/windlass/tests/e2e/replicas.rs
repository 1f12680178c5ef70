//! Growing, mending and shrinking a control plane, under a client that writes throughout.

use serde_json::json;

use crate::lab::{DEMO, HUB, Lab};
use crate::witness::{Segment, Witness};

/// Kills the hub as soon as some member is at `stage`.
fn crash_at(lab: &Lab, stage: &str) {
    lab.until(&format!(
        "{HUB} get cluster demo -o jsonpath={{..stage}} | grep -E '{stage}'"
    ));
    lab.kill(&lab.pids("windlass hub"));
}

/// The addresses of etcd's voters, as etcd itself lists them, are those of the replicas and of the `kubernetes` Service.
fn assert_members(lab: &Lab, count: usize) {
    lab.until_ready("demo");
    let machines = lab
        .items("machines")
        .into_iter()
        .filter(|machine| machine["spec"]["role"] == "ControlPlane");
    let mut addresses: Vec<_> = machines
        .map(|it| it["status"]["address"].as_str().unwrap().to_owned())
        .collect();
    addresses.sort();
    let ask = "cd /var/lib/windlass/machines/*/secrets; \
               curl -s --cacert etcd-ca.crt --cert etcd.crt --key etcd.key -d {} https://127.0.0.1:12000/v3/cluster/member/list";
    let listed = lab.sh(&format!(
        "windlass sandbox exec {} -- sh -c '{ask}'",
        lab.machines("ControlPlane")[0]
    ));
    assert_eq!(
        (addresses.len(), listed.matches("peerURLs").count()),
        (count, count),
        "{listed}"
    );
    assert!(
        !listed.contains("isLearner")
            && addresses
                .iter()
                .all(|it| listed.contains(&format!("{it}:12001"))),
        "{listed}"
    );
    let served = "kubectl get endpointslice kubernetes -o jsonpath={..addresses[0]} | xargs -n 1 | sort | xargs";
    lab.until(&format!("{served} | grep -x '{}'", addresses.join(" ")));
}

#[test]
#[ignore = "changes etcd five times; .ci/slow runs it"]
fn control_plane_grows_replaces_a_dead_member_and_shrinks_although_the_hub_is_killed() {
    let lab = Lab::with_hub();
    lab.write("demo.yaml", DEMO.replace("replicas: 2", "replicas: 1"));
    lab.sh("windlass apply -f demo.yaml --wait --timeout 120s && windlass kubectl demo -- version");
    let (founder, address) = (lab.machines("ControlPlane").remove(0), "10.77.0.150");
    let lasting = || [lab.pids("kubelet"), lab.pids("kube-apiserver")].concat();
    let (before, witness) = (lasting(), Witness::start(&lab, "api $KUBECONFIG"));

    lab.patch(
        "cluster/demo",
        json!({"controlPlane": {"replicas": 3, "replaceAfterSeconds": 2}}),
    );
    crash_at(&lab, "Adding");
    crash_at(&lab, "Voting Voting");
    assert_members(&lab, 3);
    assert!(
        before.iter().all(|pid| lasting().contains(pid)),
        "growing has restarted a kubelet or an API server"
    );

    // The founder has the address and runs the spoke.
    assert_eq!(
        Segment::of(&lab, "ControlPlane").holder(address, ""),
        founder
    );
    lab.sh(&format!("windlass sandbox stop {founder}"));
    lab.until(&format!(
        "{HUB} get machines -o name | grep -c -- -cp- | grep -x 4 || ! {HUB} get machine {founder}"
    ));
    lab.kill(&lab.pids("windlass hub"));
    assert_members(&lab, 3);
    assert!(!lab.machines("ControlPlane").contains(&founder));
    witness.saw_no_harm();

    let witness = Witness::start(&lab, "api $KUBECONFIG");
    lab.patch("cluster/demo", json!({"controlPlane": {"replicas": 1}}));
    crash_at(&lab, "Yielding|Leaving");
    assert_members(&lab, 1);
    witness.saw_no_harm();

    let sole = lab.machines("ControlPlane").remove(0);
    lab.sh(&format!("windlass sandbox stop {sole}"));
    lab.until_why("cluster demo", "HostPoweredOff");
    assert!(
        lab.fails(2, &format!("windlass delete machine {sole}"))
            .contains("delete the cluster instead")
    );
    lab.sh(&format!("windlass sandbox start {sole}"));
    lab.until_ready("demo");
    lab.sh("windlass delete cluster demo --wait");
    assert_eq!(
        lab.sh(&format!("{HUB} get machines,hosts,addressclaims -o name")),
        ""
    );
}
