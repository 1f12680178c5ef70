//! Today's etcd and containerd, from the packages that `.ci/test` fetches.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use serde_json::{Value, json};
use windlass_pki::keys::sha256;

use crate::lab::{DEMO, Lab, mended_release};
use crate::network::{DENY_ALL, WEB, addresses, fetch};
use crate::witness::Witness;

pub fn tools() -> PathBuf {
    std::env::var_os("TOOLS")
        .expect("run these tests with .ci/test")
        .into()
}

/// Makes the Release `today`.
pub fn add_release(lab: &Lab) {
    lab.apply("Release", "today", serve_release(lab, Ipv4Addr::LOCALHOST));
}

/// The spec of the newest built-in release with etcd 3.5 and containerd 2, whose files the lab serves at `address`.
pub fn serve_release(lab: &Lab, address: Ipv4Addr) -> Value {
    lab.sh(&format!(
        "python3 -m http.server 8035 --bind {address} --directory '{}' >/dev/null 2>&1 &",
        tools().display()
    ));
    lab.until(&format!("curl -sf {address}:8035/complete"));
    let mut spec = json!(mended_release());
    let downloads = spec["artifacts"][0]["downloads"].as_array_mut().unwrap();
    downloads.retain(|download| !download["programs"].to_string().contains("etcd"));
    for (package, programs) in [
        ("etcd-server_3.5.", &["etcd", "etcdutl"][..]),
        ("etcd-client_3.5.", &["etcdctl"]),
        (
            "containerd_2.",
            &["containerd", "containerd-shim-runc-v2", "ctr"],
        ),
    ] {
        let file = lab.sh(&format!("basename '{}'/{package}*.deb", tools().display()));
        let content = std::fs::read(tools().join(&file)).unwrap();
        let programs = Vec::from_iter(programs.iter().map(|name| format!("usr/bin/{name}")));
        downloads.push(json!({"url": format!("http://{address}:8035/{file}"), "sha256": sha256(&content), "size": content.len(), "programs": programs}));
    }
    spec
}

/// Returns once the demo's etcd has agreed on this minor version, and both Nodes name this major version of containerd.
pub fn until_it_runs(lab: &Lab, etcd: &str, containerd: u32) {
    let metrics = "kubectl get --raw /apis/metrics.windlass.dev/v1/components/etcd";
    lab.until(&format!(
        "{metrics} | grep '^etcd_cluster_version.*\"{etcd}.*}} 1'"
    ));
    let runtimes = "kubectl get nodes -o jsonpath={..containerRuntimeVersion}";
    lab.until(&format!(
        "test $({runtimes} | grep -oE '//v?{containerd}' | wc -l) = 2"
    ));
}

/// Twice, since the second starts from data whose revision has been moved before.
pub fn restores_move_revisions_forward(lab: &Lab) {
    let revision = || -> u64 {
        lab.until("kubectl get --raw /api/v1/namespaces/default/configmaps | grep -oP '^.*?resourceVersion\":\"\\K[0-9]+'").parse().unwrap()
    };
    lab.sh("rm -f key; mkdir -p forward; touch forward/.windlass-backups; windlass backup demo --to $PWD/forward --recipient $(windlass keygen key) --wait");
    for round in 0..2 {
        lab.sh(&format!(
            "for n in $(seq 30); do kubectl create configmap later-{round}-$n; done"
        ));
        let before = revision();
        lab.sh("windlass restore demo --from $(find $PWD/forward -name '*.backup' | head -1) --key key --yes --wait --timeout 280s");
        assert!(revision() > before, "round {round}");
        lab.fails(1, &format!("kubectl get configmap later-{round}-1"));
    }
}

#[test]
#[ignore = "builds the last release, and takes three replicas through two upgrades; .ci/slow runs it"]
fn cluster_of_the_last_release_goes_to_todays_etcd_and_containerd_and_no_client_notices() {
    let lab = Lab::new();
    let released = std::env::var("RELEASED").expect("run this test with .ci/slow");
    lab.write(
        "demo.yaml",
        DEMO.replace("controlPlane:", "controlPlane:\n    replicas: 3"),
    );
    lab.sh(&format!(
        "mkdir old && cp '{released}' old/windlass && old/windlass up -f demo.yaml --yes"
    ));
    let witness = Witness::start(&lab, "api $KUBECONFIG");
    let store_etcd = || {
        lab.sh("$(readlink /proc/$(pgrep -f 'data-dir=.*/state/stor[e]/')/exe) --version | grep -oP 'etcd Version: \\K.*'")
    };
    assert_eq!(store_etcd(), "3.4.16");

    // Pods that the last release has started are closed by a policy that it has ignored.
    lab.write("busybox.tar", crate::lab::busybox_archive());
    lab.sh("old/windlass image load demo busybox.tar");
    let node = lab.sh("kubectl get nodes -o jsonpath={.items[0].metadata.name}");
    for pod in ["open", "closed"] {
        lab.run_pod(pod, &node, WEB);
    }
    let call = |from, to| fetch(from, &addresses(&lab, to)[0], to);
    let policy = DENY_ALL.replace(
        "podSelector: {}",
        "podSelector: {matchLabels: {run: closed}}",
    );
    lab.sh(&format!(
        "kubectl create -f - <<<'{policy}' && {}",
        call("open", "closed")
    ));
    lab.until("old/windlass why cluster demo | grep NetworkPolicyIgnored");

    let said = lab.sh("windlass hub upgrade");
    assert!(
        said.contains("not enforced yet") && said.contains("cluster/demo in namespace default"),
        "{said}"
    );
    lab.until(&format!("! {}", call("open", "closed")));
    lab.until(&call("closed", "open"));
    lab.sh("kubectl delete pod open closed");
    assert!(!windlass_api::objects::loses_writes(
        store_etcd().parse().unwrap()
    ));
    lab.until_ready("demo");
    until_it_runs(&lab, "3.4", 1);

    let mended = lab.sh("windlass release list | grep -oP '^v1.34.3-etcd\\S+'");
    add_release(&lab);
    for release in [&mended, "today"] {
        let upgrade = lab
            .command_within(900, &format!("windlass upgrade demo --to {release} --wait"))
            .output()
            .unwrap();
        assert!(upgrade.status.success(), "{upgrade:?}");
    }
    until_it_runs(&lab, "3.5", 2);
    lab.sh("kubectl get --raw /apis/metrics.windlass.dev/v1/components/kube-scheduler");
    assert_eq!(lab.sh("windlass why cluster demo"), "cluster/demo: Ready");
    let seen = witness.saw_no_harm();
    eprintln!("{seen}");
    assert_eq!(seen["failed"], 0, "{seen}");
    restores_move_revisions_forward(&lab);
}
