//! A cluster's backups, and coming back from one.

use std::net::Ipv4Addr;

use serde_json::json;
use windlass_pki::keys::{self, Bearer};

use crate::lab::{DEMO, HUB, Lab};

fn destroy(lab: &Lab, replica: &str) {
    let uid = lab.sh(&format!(
        "{HUB} get host {replica} -o jsonpath={{.metadata.uid}}"
    ));
    lab.sh(&format!(
        "windlass sandbox stop {replica} && rm -r state/sandboxes/{uid}/root/*"
    ));
}

fn revision(lab: &Lab) -> u64 {
    lab.sh("kubectl get --raw /api/v1/namespaces | grep -oP 'resourceVersion\":\"\\K[0-9]+' | sed -n 1p")
        .parse()
        .unwrap()
}

/// On the demo, whose nodes have busybox.
pub fn destroyed_lone_replica_is_restored_with_no_settings_and_no_pod_stops(lab: &Lab) {
    lab.sh("windlass backup demo --wait");
    let running = || lab.sh("pgrep -x 'busybox|coredns|pause'");
    // Two pods of `web` and two of CoreDNS, each with its pause container.
    lab.until_ready("demo");
    lab.until("test $(pgrep -cx 'busybox|coredns|pause') = 8");
    let (before, workers) = (running(), lab.machines("Worker"));
    destroy(lab, &lab.machines("ControlPlane")[0]);
    lab.sh("windlass restore demo --yes --wait --timeout 240s && kubectl rollout status deployment web");
    assert_eq!((running(), lab.machines("Worker")), (before, workers));
}

/// What is restored over living data keeps that data, and a copy beside the original is another cluster.
fn present_data_is_kept_and_a_copy_is_separate(lab: &Lab) {
    lab.sh("kubectl create configmap newer && kubectl create token default > token");
    let before = revision(lab);
    lab.sh("windlass restore demo --key key --yes --wait --timeout 180s");
    assert!(
        lab.fails(1, "kubectl get configmap newer")
            .contains("NotFound")
    );
    assert!(revision(lab) > before);

    let saved = lab.sh(&format!(
        r#"{HUB} get backups -o 'jsonpath={{.items[?(@.spec.before=="Restore")].metadata.name}}'"#
    ));
    lab.sh(&format!(
        "windlass restore copy --backup {saved} --yes --wait --timeout 180s && windlass kubeconfig copy > copy"
    ));
    assert_eq!(
        lab.sh("kubectl --kubeconfig copy get configmap newer -o name"),
        "configmap/newer"
    );
    lab.until("nodes=$(kubectl --kubeconfig copy get nodes -o name); test -z \"$nodes\"");
    let server = |kubeconfig| {
        lab.sh(&format!(
            "kubectl --kubeconfig {kubeconfig} config view -o jsonpath={{..server}}"
        ))
    };
    for (credentials, of) in [
        ("copy", "$KUBECONFIG"),
        ("$KUBECONFIG", "copy"),
        ("/dev/null --token $(cat token)", "copy"),
    ] {
        let ask = format!(
            "kubectl --kubeconfig {credentials} -s {} --insecure-skip-tls-verify get --raw /api",
            server(of)
        );
        assert!(lab.fails(1, &ask).contains("logged in"), "{credentials}");
    }
    lab.sh("windlass delete cluster copy --wait");
}

#[test]
fn restore_brings_objects_and_workers_back_after_the_control_plane_is_destroyed() {
    let lab = Lab::with_demo();
    let (workers, replica) = (
        lab.machines("Worker"),
        lab.machines("ControlPlane").remove(0),
    );
    lab.run_pod("kept", &workers[0], "sleep 3600");
    lab.sh("kubectl create secret generic s --from-literal k=hidden-word && kubectl create configmap c --from-literal k=open-word");
    let backup = format!(
        "windlass backup demo --to $PWD/shelf --recipient {} --wait",
        lab.sh("windlass keygen key")
    );
    assert!(lab.fails(1, &backup).contains("create the file"));
    lab.sh("windlass delete backup $(windlass get backups | awk 'NR > 1 {print $1}') --wait && mkdir shelf && touch shelf/.windlass-backups");
    let file = lab.sh(&format!("{backup} | tail -n 1"));
    assert_eq!(
        lab.sh(&format!("head -n 1 {file}")),
        "age-encryption.org/v1"
    );
    lab.sh("kubectl create configmap later && for n in {1..150}; do echo \"{apiVersion: v1, kind: ConfigMap, metadata: {name: n$n}}\"; echo ---; done | kubectl create -f -");

    let state = || {
        (
            lab.items("clusters")[0]["status"]["members"].clone(),
            lab.pids("etcd"),
            lab.pids("kubelet"),
        )
    };
    let before = state();
    lab.sh(&format!("windlass keygen other; head -c -1 {file} > cut; cp {file} altered; printf altered | dd of=altered bs=1 seek=5000 conv=notrunc"));
    for (arguments, words) in [
        ("--key other", "another key"),
        ("--key key --from cut", "cut short"),
        ("--key key --from altered", "altered"),
    ] {
        let said = lab.fails(2, &format!("windlass restore demo --yes {arguments}"));
        assert!(
            said.contains(words) && said.contains("Nothing was changed"),
            "{said}"
        );
    }
    assert!(
        lab.fails(2, "windlass restore demo --key key")
            .contains("Add --yes")
    );
    assert_eq!(state(), before);

    let pod = lab.pids("busybox sleep");
    destroy(&lab, &replica);
    lab.sh("windlass restore demo --key key --yes --wait --timeout 180s");
    assert_eq!(
        lab.sh("kubectl get secret s -o jsonpath={.data.k} | base64 -d; kubectl get configmap c -o jsonpath={.data.k}"),
        "hidden-wordopen-word"
    );
    lab.fails(1, "kubectl get configmap later");
    assert_eq!(
        (lab.machines("Worker"), lab.pids("busybox sleep")),
        (workers.clone(), pod)
    );
    assert_ne!(lab.machines("ControlPlane"), [replica]);
    lab.run_pod("after", &workers[1], "sleep 3600");
    lab.sh("kubectl create service clusterip new --tcp 80");
    lab.until("kubectl exec after -- busybox nslookup -type=a new.default.svc.cluster.local");
    lab.until("test -z \"$(ls state/hub/blobs/sha256 | sed 1d)\"");

    present_data_is_kept_and_a_copy_is_separate(&lab);
    lab.sh(&format!(
        "windlass delete cluster demo --wait --timeout 60s && test -e {file}"
    ));
    lab.until(&format!(
        "secrets=$({HUB} get secrets -o name); test -z \"$secrets\""
    ));
    lab.sh(&format!(
        "windlass delete backup $(windlass get backups | awk 'NR > 1 {{print $1}}') --wait && test ! -e {file}"
    ));
}

#[test]
#[ignore = "it needs seaweedfs; .ci/slow runs it"]
fn schedule_keeps_the_newest_in_a_locked_bucket_behind_a_private_ca_and_one_brings_a_deleted_cluster_back()
 {
    let (lab, weed) = (
        Lab::with_hub(),
        std::env::var("WEED").expect("run this test with .ci/slow"),
    );
    let identity = json!({"name": "tester", "actions": ["Admin"], "credentials": [{"accessKey": "id", "secretKey": "secret"}]});
    lab.write("s3.json", json!({"identities": [identity]}).to_string());
    let authority = keys::new_authority("lab").unwrap();
    let server = keys::issue(
        &authority,
        &Bearer {
            addresses: vec![Ipv4Addr::LOCALHOST.into()],
            ..Bearer::user("s3")
        },
    )
    .unwrap();
    lab.write("ca.crt", authority.certificate);
    lab.write("s3.pem", server.certificate + &server.key.0);
    lab.write(
        "s3.env",
        "AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=secret\nAWS_ENDPOINT_URL=https://127.0.0.1:8443\n",
    );
    let tls = "-s3.port.https 8443 -s3.cert.file s3.pem -s3.key.file s3.pem";
    let secret = |variables: &str| {
        let given = format!("--from-file ca.crt $(sed 's/^/--from-literal /; {variables}' s3.env)");
        lab.sh(&format!(
            "{HUB} create secret generic s3 {given} --dry-run=client -o json | {HUB} apply -f -"
        ))
    };
    lab.sh(&format!(
        "mkdir weed; setsid '{weed}' server -dir weed -ip 127.0.0.1 -master.volumeSizeLimitMB 64 -volume.max 50 -s3 -s3.config s3.json {tls} &>weed.log &"
    ));
    let bucket = "curl -sf --aws-sigv4 aws:amz:us-east-1:s3 -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -u id:secret http://127.0.0.1:8333/backups";
    lab.until(&format!(
        "{bucket} -X PUT -H 'x-amz-bucket-object-lock-enabled: true'"
    ));
    let rule =
        "<Rule><DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule>";
    let lock = format!(
        "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>{rule}</ObjectLockConfiguration>"
    );
    lab.sh(&format!(
        "{bucket}?object-lock= -X PUT -H 'Content-Type: text/xml' -d '{lock}'"
    ));
    secret("s/=secret/=wrong/");
    lab.write("demo.yaml", DEMO.replace("replicas: 2", "replicas: 1"));
    lab.sh("windlass up -f demo.yaml && kubectl create configmap c");

    let recipient = lab.sh("windlass keygen key");
    let plan = json!({"to": "s3://backups/a b", "credentials": "s3", "recipient": recipient, "everySeconds": 5, "keep": 2});
    lab.patch("cluster/demo", json!({"backup": plan}));
    assert!(
        lab.until_why("cluster demo", "SignatureDoesNotMatch")
            .contains("[BackupFailed]")
    );
    let first = lab.sh(&format!(
        "{HUB} get backups -o 'jsonpath={{.items[?(@.spec.destination.to)].metadata.name}}'"
    ));
    secret("");
    lab.until(&format!(
        "(windlass get backup {first} 2>&1 || true) | grep -e 'not found' -e 'does not exist'"
    ));
    lab.sh("windlass delete cluster demo --wait --timeout 60s");
    lab.until(&format!(
        "{HUB} wait backups --all --for condition=Ready --timeout 1s"
    ));
    let stored = lab.sh(&format!("{bucket} | grep -o '<Key>' | wc -l"));
    assert!(
        ["2", "3"].contains(&stored.as_str()) && stored == lab.items("backups").len().to_string(),
        "{stored}"
    );

    let url = lab.items("backups")[0]["status"]["file"]["url"]
        .as_str()
        .unwrap()
        .to_owned();
    lab.sh(&format!("env $(cat s3.env) AWS_CA_BUNDLE=ca.crt windlass restore demo --from '{url}' --key key --yes --wait --timeout 120s"));
    assert_eq!(
        lab.sh("windlass kubectl demo -- get configmap/c -o name; kubectl get nodes -o name"),
        "configmap/c"
    );
    lab.sh("windlass apply -f demo.yaml --wait --timeout 120s");

    lab.sh("env $(cat s3.env) AWS_CA_BUNDLE=ca.crt windlass hub backup --to s3://backups/hub --key key && windlass down --purge");
    lab.fails(2, "windlass keygen other; env $(cat s3.env) AWS_CA_BUNDLE=ca.crt windlass hub restore --from s3://backups/hub --key other");
    assert!(!lab.path("state").exists());
    assert!(
        lab.sh("env $(cat s3.env) AWS_CA_BUNDLE=ca.crt windlass hub restore --from s3://backups/hub --key key")
            .contains("has not said what it runs")
    );
}
