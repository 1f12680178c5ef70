//! Patch night, on hosts that two clusters' control planes share.

use crate::lab::{HUB, Lab};
use crate::witness::Witness;

fn cluster(name: &str) -> String {
    let plane =
        "{replicas: 3, replaceAfterSeconds: 1, hosts: {selector: {matchLabels: {role: control}}}}";
    let spec = format!("{{release: v1.34.3, controlPlane: {plane}}}");
    format!(
        "---\n{{apiVersion: windlass.dev/v1alpha1, kind: Cluster, metadata: {{name: {name}}}, spec: {spec}}}\n"
    )
}

fn both_take_writes(lab: &Lab) {
    for cluster in ["demo", "blue"] {
        lab.until(&format!(
            "windlass kubectl {cluster} -- --request-timeout 2s create configmap at-$RANDOM"
        ));
    }
}

#[test]
#[ignore = "runs six API servers; .ci/slow runs it"]
fn draining_a_shared_host_costs_no_quorum_and_a_second_drain_is_held() {
    let lab = Lab::with_hub();
    lab.sh("for host in a b c; do windlass sandbox create $host -l role=control; done");
    lab.write("both.yaml", cluster("demo") + &cluster("blue"));
    lab.sh("windlass apply -f both.yaml --wait --timeout 240s && windlass kubectl demo -- version");
    let (replicas, witness) = (
        lab.machines("ControlPlane"),
        Witness::start(&lab, "api $KUBECONFIG"),
    );
    let first = lab.sh(&format!(
        "{HUB} get machine $({HUB} get cluster demo -o jsonpath={{..addressHolder}}) -o jsonpath={{.spec.host}}"
    ));
    let second = if first == "a" { "b" } else { "a" };

    lab.sh(&format!(
        "windlass host drain {first} --wait --timeout 120s"
    ));
    let left = lab.sh(&format!(
        "windlass sandbox exec {first} -- sh -c 'ip -o -4 address show eth0 | wc -l; pgrep -c kube || true'"
    ));
    assert_eq!(left, "1\n0");
    lab.sh(&format!("windlass sandbox stop {first}"));
    let held = lab.fails(
        1,
        &format!("windlass host drain {second} --wait --timeout 5s"),
    );
    assert!(
        held.contains("cluster/demo would have no quorum")
            && held.contains("cluster/blue would have no quorum"),
        "{held}"
    );
    both_take_writes(&lab);
    assert_eq!(
        (
            lab.pids("kube-apiserver").len(),
            lab.machines("ControlPlane")
        ),
        (1 + 4, replicas)
    );

    lab.sh(&format!("windlass sandbox start {first} && windlass host resume {first} && windlass host drain {second} --wait --timeout 120s"));
    both_take_writes(&lab);
    lab.sh(&format!(
        "windlass host resume {second} --wait --timeout 120s"
    ));

    lab.sh(
        "windlass sandbox create d -l role=control && windlass host retire c --wait --timeout 240s",
    );
    lab.until_ready("demo");
    lab.until_ready("blue");
    assert_eq!(
        lab.sh(&format!(
            "{HUB} get machines -o jsonpath={{..spec.host}} | xargs -n 1 | sort | xargs"
        )),
        "a a b b d d"
    );
    witness.saw_no_harm();
}
