//! Credentials that stop working: a removed worker's, and any one kubeconfig.

use serde_json::Value;

use crate::lab::{DEMO, Lab};

fn removed_worker_is_locked_out(lab: &Lab) {
    let worker = &lab.machines("Worker")[0];
    let server = lab.sh("kubectl config view -o jsonpath={..server}");
    let secrets =
        format!("windlass sandbox exec {worker} -- sh -c 'cd /var/lib/windlass/machines/*/secrets");
    lab.sh(&format!(
        "{secrets}; cat kubelet.crt kubelet.key' > kubelet.pem; {secrets}; cat kube-proxy.json' > proxy.json"
    ));
    let proxy: Value = serde_json::from_str(&lab.sh("cat proxy.json")).unwrap();
    lab.write(
        "proxy.pem",
        ["clientCertificateData", "clientKeyData"]
            .map(|it| proxy["status"][it].as_str().unwrap())
            .concat(),
    );
    let statuses = format!(
        "for it in kubelet proxy; do curl -sk --cert $it.pem -o /dev/null -w '%{{http_code}},' {server}/api/v1/services; done"
    );
    assert_eq!(lab.sh(&statuses), "200,200,");
    lab.sh(&format!("windlass delete machine {worker} --wait"));
    lab.until(&format!("test $({statuses}) = 403,403,"));
    lab.until_ready("demo");
}

/// `of` is a cluster's name, or `--hub`.
fn one_kubeconfig_is_revoked(lab: &Lab, of: &str, options: &str, request: &str) {
    let ids = || {
        lab.sh(&format!(
            "windlass kubeconfig {of} --list | awk 'NR > 1 {{print $1}}'"
        ))
    };
    lab.sh(&format!("windlass kubeconfig {of} {options} > kept"));
    let before = ids();
    lab.sh(&format!(
        "windlass kubeconfig {of} {options} > lost && kubectl --kubeconfig lost {request}"
    ));
    let after = ids();
    let lost = after.lines().find(|id| !before.contains(id)).unwrap();
    lab.sh(&format!("windlass kubeconfig {of} --revoke {lost}"));
    lab.until(&format!(
        "(kubectl --kubeconfig lost {request} 2>&1 || true) | grep Forbidden"
    ));
    lab.sh(&format!("kubectl --kubeconfig kept {request}"));
    assert!(
        lab.sh(&format!("windlass kubeconfig {of} --list | grep {lost}"))
            .ends_with("revoked")
    );
}

#[test]
fn removed_workers_and_revoked_kubeconfigs_are_locked_out_and_etcd_recovers_from_being_full() {
    let lab = Lab::new();
    lab.write("demo.yaml", DEMO.replace("replicas: 2", "replicas: 1"));
    lab.sh("WINDLASS_METRICS=0.0.0.0:9440 windlass up --yes --subnet 10.77.0.0/16 -f demo.yaml");
    let metrics = "curl -s -o /dev/null -w '%{http_code}' 10.77.0.1:9440/metrics";
    assert_eq!(lab.sh(metrics), "401");
    assert_eq!(
        lab.sh(&format!(
            "{metrics} -H \"Authorization: Bearer $(cat state/hub/metrics.token)\""
        )),
        "200"
    );

    removed_worker_is_locked_out(&lab);
    one_kubeconfig_is_revoked(&lab, "demo", "", "get secrets -A");
    one_kubeconfig_is_revoked(&lab, "--hub", "--user ann --role viewer", "get clusters");

    crate::etcd::fill(&lab, "demo");
    lab.until("curl -f localhost:9440/metrics | grep 'etcd_limit_bytes.* 33554432'");
    crate::etcd::make_room(&lab, "demo");
}
