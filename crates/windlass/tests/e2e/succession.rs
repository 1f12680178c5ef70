//! Upgrading Windlass. Each other build is this binary, with some of its text changed.

use crate::lab::Lab;

pub fn build(lab: &Lab, name: &str, changes: &str) {
    lab.sh(&format!(
        "mkdir {name} && perl -0777 -pe '{changes}' windlass > {name}/windlass && chmod +x {name}/windlass"
    ));
}

#[test]
#[ignore = "upgrades every agent twice; .ci/slow runs it"]
fn new_build_restarts_nothing_of_a_cluster_and_an_agent_that_crashes_goes_back() {
    let lab = Lab::new();
    lab.sh("WINDLASS_METRICS=127.0.0.1:9440 windlass up --yes");
    lab.load_busybox();
    lab.run_pod("web", &lab.machines("Worker")[0], "sleep 3600");
    let others = || {
        let mut all = lab.processes();
        all.retain(|_, line| {
            !["windlass hub", "windlass agent", "windlass internal keeper"].contains(&line.as_str())
        });
        all
    };
    let running_as = |build: &str| {
        lab.sh(&format!("for pid in $(pgrep -fx 'windlass (agent|hub)'); do cmp -s /proc/$pid/exe {build} && echo; done | wc -l || true"))
    };
    let before = others();

    // It renders other flags for etcd and the API server, and another setting for the kubelet.
    build(
        &lab,
        "next",
        "s/X-Remote-Extra-/X-Remote-Other-/g; s/initial-cluster-token/INITIAL-CLUSTER-TOKEN/g; s/clusterDomain/CLUSTERDOMAIN/g",
    );
    assert!(
        lab.sh("next/windlass hub upgrade")
            .contains("The hub and 3 of 3 agents run this binary.")
    );
    assert_eq!(running_as("next/windlass"), "4");
    lab.sh("curl -f localhost:9440/healthz");
    assert_eq!(
        lab.sh("find state/store/snapshots -type f -exec head -qn 1 {} +"),
        "age-encryption.org/v1"
    );
    lab.kill(&lab.pids("windlass agent"));
    // Each starts as the old binary. A tunnel answers only once the agents at its ends have done their work.
    lab.until("kubectl exec web -- busybox true");
    lab.until(
        "for node in $(kubectl get nodes -o name); do kubectl get --raw /api/v1/nodes/${node#*/}/proxy/healthz; done",
    );
    assert_eq!(
        (running_as("next/windlass"), others()),
        ("4".into(), before.clone())
    );

    // Its hub works, but its agent cannot find its settings.
    build(&lab, "broken", "s/settings\\.json/settingz.json/g");
    let agents = lab.pids("windlass agent");
    let said = lab.fails(1, "broken/windlass hub upgrade");
    assert!(
        said.contains("demo-workers")
            && said.contains("has gone back")
            && said.contains("not a Windlass host"),
        "{said}"
    );
    lab.until_ready("demo");
    let untouched = lab
        .pids("windlass agent")
        .into_iter()
        .filter(|pid| agents.contains(pid))
        .count();
    assert_eq!(
        (untouched, running_as("next/windlass"), others()),
        (2, "3".into(), before)
    );
    lab.sh("kubectl exec web -- busybox true");
}
