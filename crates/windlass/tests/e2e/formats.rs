//! What an earlier release has stored opens whole. The samples are in `format-1`.

use serde_json::json;

use crate::lab::{DEMO, HUB, Lab};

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

/// The samples have no loaded image, so this gives a store the shape that it then had.
#[test]
fn image_in_a_clusters_status_becomes_an_object() {
    let lab = Lab::with_hub();
    // A cluster whose release is missing starts no process.
    lab.write("demo.yaml", DEMO.replace("v1.34.3", "later"));
    lab.sh("windlass apply -f demo.yaml");
    lab.until_why("cluster demo", "release/later does not exist");
    lab.stop_hub();

    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/images";
    let items = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let field = json!([{"op": "add", "path": path, "value": {"type": "array", "items": items}}]);
    lab.sh(&format!(
        "{HUB} patch crd clusters.windlass.dev --type json -p '{field}'"
    ));
    let archive = json!({"sha256": "a".repeat(64), "size": 1, "names": ["app:1"]});
    let status = json!({"status": {"images": [archive]}});
    lab.until(&format!(
        "{HUB} patch cluster demo --subresource status --type merge -p '{status}' -o jsonpath={{.status.images}} | grep app:1"
    ));

    lab.sh("windlass up --hub-only");
    lab.until("windlass image list demo | grep app:1");
    let images = lab.items("images");
    assert_eq!((images.len(), &images[0]["spec"]["archive"]), (1, &archive));
}
