//! What an earlier release has stored opens whole. The samples are in `format-1`.

use crate::lab::{HUB, Lab};

fn with_samples() -> Lab {
    let lab = Lab::new();
    lab.sh(&format!(
        "cp '{}'/tests/e2e/format-1/* .",
        env!("CARGO_MANIFEST_DIR")
    ));
    lab
}

/// The objects that the samples' hub was given.
fn has_every_object(lab: &Lab) {
    let fields = [
        (
            "network services",
            ".spec.ranges[0]",
            "10.77.30.10-10.77.30.20",
        ),
        ("cluster demo", ".spec.backup.to", "/srv/shelf"),
        ("nodepool demo-workers", ".spec.replicas", "1"),
        ("nodepolicy tier", ".spec.kubelet.maxPods", "64"),
        ("addon greeting", ".spec.cluster", "demo"),
        (
            "backups",
            ".items[?(@.status.destination.to)].status.file.kubernetes",
            "v1.34.3",
        ),
    ];
    for (object, path, value) in fields {
        assert_eq!(
            lab.sh(&format!("{HUB} get {object} -o 'jsonpath={{{path}}}'")),
            value,
            "{object}"
        );
    }
}

fn has_its_data(lab: &Lab, cluster: &str) {
    let read = format!(
        "windlass kubectl {cluster} -- get secret/kept configmap/greeting -o jsonpath={{..word}},{{..text}}"
    );
    assert_eq!(lab.until(&read), "d2luZGxhc3M=,hello");
}

#[test]
fn state_folder_backup_and_bundle_of_format_1_open_whole() {
    let lab = with_samples();
    lab.sh("tar --numeric-owner -xf state.tar.xz && cp $KUBECONFIG old.kubeconfig && windlass up --yes");
    lab.until_ready("demo");
    has_every_object(&lab);
    has_its_data(&lab, "demo");
    let node = r"kubectl get nodes -o 'jsonpath={..capacity.pods} {..labels.example\.com/tier}'";
    assert_eq!(lab.sh(node), "64 gold");

    lab.sh(
        "windlass restore copy --from cluster.backup --key backup.key --yes --wait --timeout 200s",
    );
    has_its_data(&lab, "copy");

    assert!(
        lab.sh("windlass release import release.bundle")
            .contains("release/sample")
    );
    lab.sh(&format!(
        "{HUB} wait release sample --for condition=Ready --timeout 60s"
    ));
    lab.sh("windlass delete release sample --wait");
}

#[test]
fn hub_backup_of_format_1_opens_whole() {
    let lab = with_samples();
    assert!(
        lab.sh("windlass hub restore --from hub.backup --key backup.key")
            .contains("has not said what it runs")
    );
    has_every_object(&lab);
}
