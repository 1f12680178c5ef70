//! Certificates that last a minute: the hub's, the store's and a cluster's.

use windlass_api::protocol::ClusterKeys;
use windlass_linux::files;
use windlass_pki::keys::{self, ADMINS, Bearer, Claims};

use crate::lab::{BUSYBOX, DEMO, Lab};
use crate::witness::Witness;

const UP: &str = "WINDLASS_CERTIFICATE_SECONDS=60 windlass up --yes";
const FILES: &str =
    "{state/store,state/sandboxes/*/root/var/lib/windlass/machines/*}/secrets/*.crt";

/// When the last of the present certificates expires, apart from the authorities'.
fn last_expiry(lab: &Lab) -> i64 {
    let paths = lab.sh(&format!("ls {FILES} | grep -v 'ca.crt$'"));
    let lives = paths.lines().map(|path| {
        Claims::of_pem(&files::read(&lab.path(path)).unwrap())
            .unwrap()
            .life
    });
    lives
        .inspect(|life| assert_eq!(life.end - life.start, 60))
        .map(|life| life.end)
        .max()
        .unwrap()
}

/// It takes the scheduler, the controllers, a kubelet, kube-proxy, the tunnel and the hub's endpoint.
fn every_part_works(lab: &Lab, name: &str) {
    lab.sh(&format!("kubectl create deployment {name} --image {BUSYBOX} -- busybox httpd -f -h /etc && kubectl create service loadbalancer {name} --tcp 80"));
    lab.sh(&format!(
        "kubectl rollout status deployment {name} --timeout 40s"
    ));
    lab.until(&format!(
        "curl -sf -m 1 $(kubectl get service {name} -o jsonpath={{..ingress[0].ip}})/hostname"
    ));
    lab.until(&format!("kubectl exec deployment/{name} -- busybox true && windlass upgrade demo --to v1.34.3 --check"));
}

#[test]
#[ignore = "outlasts its certificates three times; .ci/slow runs it"]
fn certificates_renew_under_load_and_after_they_have_expired() {
    let lab = Lab::new();
    lab.write(
        "demo.yaml",
        DEMO.replace("controlPlane:", "controlPlane:\n    replicas: 3")
            .replacen("  release:", "  certificateSeconds: 60\n  release:", 1),
    );
    lab.sh(&format!("{UP} -f demo.yaml"));
    lab.load_busybox();
    lab.sh("windlass kubeconfig demo > load.kubeconfig");
    let lasting = || {
        [
            "etcd",
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
            "kube-proxy",
            "windlass hub",
        ]
        .map(|it| lab.pids(it))
    };
    let (before, witness) = (lasting(), Witness::start(&lab, "api load.kubeconfig"));

    let record =
        lab.sh("ls state/sandboxes/*/root/var/lib/windlass/machines/*/keys.json | head -1");
    let authority = files::load::<ClusterKeys>(&lab.path(&record))
        .unwrap()
        .unwrap()
        .cluster;
    let brief = keys::issue(
        &authority,
        &Bearer::member("admin", ADMINS).lasting(std::time::Duration::from_secs(60)),
    )
    .unwrap();
    let endpoint = lab.items("clusters")[0]["status"]["endpoint"]
        .as_str()
        .unwrap()
        .to_owned();
    lab.write(
        "state/kubeconfigs/demo.default.yaml",
        keys::kubeconfig("demo", endpoint, &authority.certificate, &brief).to_string(),
    );

    for name in ["first", "second"] {
        lab.until(&format!("test $(date +%s) -gt {}", last_expiry(&lab)));
        every_part_works(&lab, name);
    }
    assert_eq!(lasting(), before);
    assert_eq!(witness.saw_no_harm()["failed"], 0);
    let logs =
        "state/store/logs/*.log state/sandboxes/*/root/var/lib/windlass/machines/*/logs/*.log";
    assert_eq!(
        lab.sh(&format!(
            "grep -i -m 3 'certificate has expired' {logs} || true"
        )),
        ""
    );

    lab.sh("windlass down");
    lab.until(&format!("test $(date +%s) -gt {}", last_expiry(&lab)));
    lab.sh(&format!("{UP} --timeout 200s"));
    every_part_works(&lab, "third");
    lab.sh("kubectl get deployment first");
}
