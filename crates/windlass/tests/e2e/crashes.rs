//! Any part can be killed at any moment.

use crate::lab::{DEMO, Lab};

const READY: &str = "windlass apply -f demo.yaml --wait --timeout 180s";

/// Kills every process that `start` names, and waits until each has a successor.
fn kill_and_await(lab: &Lab, start: &str) {
    let killed = lab.pids(start);
    lab.kill(&killed);
    let old = killed
        .iter()
        .map(u32::to_string)
        .collect::<Vec<_>>()
        .join("|");
    lab.until(&format!(
        "test $(pgrep -f '^([^ ]*/)?{start}( |$)' | grep -cvxE '{old}') -ge {}",
        killed.len()
    ));
}

#[test]
#[ignore = "takes a minute and a half; .ci/slow runs it"]
fn killing_hub_and_agents_delays_creation_and_restarts_nothing_else() {
    let lab = Lab::with_hub();
    lab.write("demo.yaml", DEMO);
    lab.sh("windlass apply -f demo.yaml");
    kill_and_await(&lab, "windlass hub");
    for stage in [
        "windlass agent",
        "etcd",
        "containerd",
        "kube-scheduler",
        "kubelet",
    ] {
        lab.until(&format!(
            "pgrep -f '^([^ ]*/)?{stage}( |$)' | wc -l | grep -vx {}",
            u8::from(stage == "etcd")
        ));
        kill_and_await(&lab, "windlass agent");
        kill_and_await(&lab, "windlass hub");
    }
    lab.until("windlass why cluster demo");
    assert_eq!(
        (
            lab.items("machines").len(),
            lab.items("hosts").len(),
            lab.items("claims").len()
        ),
        (3, 3, 4)
    );
    assert_eq!((lab.pids("etcd").len(), lab.pids("kubelet").len()), (2, 2));

    let others = || {
        let mut all = lab.processes();
        all.retain(|_, line| {
            !["windlass hub", "windlass agent", "windlass internal keeper"].contains(&line.as_str())
        });
        all
    };
    let before = others();
    kill_and_await(&lab, "windlass agent");
    kill_and_await(&lab, "windlass hub");
    lab.kill(&lab.pids("windlass internal keeper"));
    lab.sh("windlass up");
    // An image reaches a node only after its agent has looked over everything else.
    lab.load_busybox();
    lab.sh(READY);
    assert_eq!(others(), before);

    // No other hub could take its place, so it sits out a store that stalls. So does a command.
    let hub = lab.pids("windlass hub");
    let said = lab.sh(
        "store=$(pgrep -f 'kube-apiserver.*/state/stor[e]/'); kill -STOP $store; (sleep 30; kill -CONT $store) &
         windlass get clusters 2>&1",
    );
    assert!(
        said.contains("slow to answer") && said.contains("demo"),
        "{said}"
    );
    assert_eq!(lab.pids("windlass hub"), hub);

    // What an agent has adopted, it also restarts.
    for component in ["kubelet", "containerd", "kube-apiserver"] {
        kill_and_await(&lab, component);
    }
    lab.until("windlass why cluster demo && kubectl get --raw /readyz");
    lab.run_pod("after", &lab.machines("Worker")[0], "sleep 600");
}

#[test]
fn cluster_whose_data_is_gone_says_so_and_does_not_start_empty() {
    let lab = Lab::with_hub();
    lab.write("demo.yaml", DEMO.replace("replicas: 2", "replicas: 0"));
    lab.sh(READY);
    lab.until("ls state/sandboxes/*/root/var/lib/windlass/machines/*/founded");
    lab.sh("windlass down && rm -r state/sandboxes/*/root/var/lib/windlass/machines/*/etcd && windlass up --hub-only");
    lab.until("(windlass why cluster demo || true) | grep 'etcd cannot start: its data .* is gone.*ComponentFailing'");
    lab.sh("windlass delete cluster demo --wait --timeout 60s");
}
