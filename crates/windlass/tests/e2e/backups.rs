//! A cluster's backups, and coming back from one.

use serde_json::json;

use crate::lab::{DEMO, HUB, Lab};

#[test]
fn restore_brings_objects_and_workers_back_after_the_control_plane_is_destroyed() {
    let lab = Lab::with_demo();
    let (workers, replica) = (lab.machines("Worker"), lab.machines("ControlPlane").remove(0));
    lab.run_pod("kept", &workers[0], "sleep 3600");
    lab.sh("kubectl create secret generic s --from-literal k=hidden-word && kubectl create configmap c --from-literal k=open-word");
    let backup = format!("windlass backup demo --to $PWD/shelf --recipient {} --wait", lab.sh("windlass keygen key"));
    assert!(lab.fails(1, &backup).contains("create the file"));
    lab.sh("windlass delete backup $(windlass get backups | awk 'NR > 1 {print $1}') --wait && mkdir shelf && touch shelf/.windlass-backups");
    let file = lab.sh(&format!("{backup} | tail -n 1"));
    lab.sh(&format!("! grep -a -e open-word -e 'PRIVATE KEY' {file}"));
    lab.sh("kubectl create configmap later && for n in {1..150}; do echo \"{apiVersion: v1, kind: ConfigMap, metadata: {name: n$n}}\"; echo ---; done | kubectl create -f -");

    let state =
        || (lab.items("clusters")[0]["metadata"]["resourceVersion"].clone(), lab.pids("etcd"), lab.pids("kubelet"));
    let before = state();
    lab.sh(&format!("windlass keygen other; head -c -1 {file} > cut; cp {file} altered; printf altered | dd of=altered bs=1 seek=5000 conv=notrunc"));
    for (arguments, words) in
        [("--key other", "another key"), ("--key key --from cut", "cut short"), ("--key key --from altered", "altered")]
    {
        let said = lab.fails(2, &format!("windlass restore demo --yes {arguments}"));
        assert!(said.contains(words) && said.contains("Nothing was changed"), "{said}");
    }
    assert!(lab.fails(2, "windlass restore demo --key key").contains("Add --yes"));
    assert_eq!(state(), before);

    let pod = lab.pids("busybox sleep");
    lab.sh(&format!("windlass sandbox stop {replica} && rm -r state/sandboxes/$({HUB} get host {replica} -o jsonpath={{.metadata.uid}})/root/*"));
    lab.sh("windlass restore demo --key key --yes --wait --timeout 180s");
    assert_eq!(
        lab.sh("kubectl get secret s -o jsonpath={.data.k} | base64 -d; kubectl get configmap c -o jsonpath={.data.k}"),
        "hidden-wordopen-word"
    );
    lab.fails(1, "kubectl get configmap later");
    assert_eq!((lab.machines("Worker"), lab.pids("busybox sleep")), (workers.clone(), pod));
    assert_ne!(lab.machines("ControlPlane"), [replica]);
    lab.run_pod("after", &workers[1], "sleep 3600");
    lab.sh("kubectl create service clusterip new --tcp 80");
    lab.until("kubectl exec after -- busybox nslookup -type=a new.default.svc.cluster.local");
    lab.until("test -z \"$(ls state/hub/blobs/sha256 | sed 1d)\"");

    lab.sh(&format!(
        "windlass delete cluster demo --wait --timeout 60s && test -e {file} && ! {HUB} get secrets -o name | grep demo"
    ));
    lab.sh(&format!(
        "windlass delete backup $(windlass get backups | awk 'NR > 1 {{print $1}}') --wait && test ! -e {file}"
    ));
}

#[test]
#[ignore = "it needs seaweedfs; .ci/slow runs it"]
fn schedule_keeps_the_newest_in_s3_and_one_brings_a_deleted_cluster_back() {
    let (lab, weed) = (Lab::with_hub(), std::env::var("WEED").expect("run this test with .ci/slow"));
    let identity =
        json!({"name": "tester", "actions": ["Admin"], "credentials": [{"accessKey": "id", "secretKey": "secret"}]});
    lab.write("s3.json", json!({"identities": [identity]}).to_string());
    lab.write("s3.env", "AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=secret\nAWS_ENDPOINT_URL=http://127.0.0.1:8333\n");
    lab.sh(&format!(
        "mkdir weed; setsid '{weed}' server -dir weed -ip 127.0.0.1 -master.volumeSizeLimitMB 64 -volume.max 50 -s3 -s3.config s3.json &>weed.log &"
    ));
    let bucket = "curl -sf --aws-sigv4 aws:amz:us-east-1:s3 -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -u id:secret http://127.0.0.1:8333/backups";
    lab.until(&format!("{bucket} -X PUT"));
    lab.sh(&format!("{HUB} create secret generic s3 --from-env-file <(sed s/=secret/=wrong/ s3.env)"));
    lab.write("demo.yaml", DEMO.replace("replicas: 2", "replicas: 1"));
    lab.sh("windlass up -f demo.yaml && kubectl create configmap c");

    let recipient = lab.sh("windlass keygen key");
    let plan =
        json!({"to": "s3://backups/a b", "credentials": "s3", "recipient": recipient, "everySeconds": 5, "keep": 2});
    lab.patch("cluster/demo", json!({"backup": plan}));
    assert!(lab.until_why("cluster demo", "SignatureDoesNotMatch").contains("[BackupFailed]"));
    let first = lab.items("backups")[0]["metadata"]["name"].as_str().unwrap().to_owned();
    lab.sh(&format!(
        "{HUB} create secret generic s3 --from-env-file s3.env --dry-run=client -o json | {HUB} replace -f -"
    ));
    lab.until(&format!("! windlass get backup {first}"));
    lab.sh("windlass delete cluster demo --wait --timeout 60s");
    lab.until("! windlass get backups | grep -v -e NAME -e True");
    let stored = lab.sh(&format!("{bucket} | grep -o '<Key>' | wc -l"));
    assert!(["2", "3"].contains(&stored.as_str()) && stored == lab.items("backups").len().to_string(), "{stored}");

    let url = lab.items("backups")[0]["status"]["file"]["url"].as_str().unwrap().to_owned();
    lab.sh(&format!("env $(cat s3.env) windlass restore demo --from '{url}' --key key --yes --wait --timeout 120s"));
    assert_eq!(lab.sh("windlass kubectl demo -- get configmap/c -o name; kubectl get nodes -o name"), "configmap/c");
    lab.sh("windlass apply -f demo.yaml --wait --timeout 120s");

    lab.sh("env $(cat s3.env) windlass hub backup --to s3://backups/hub --key key && windlass down --purge");
    lab.sh("windlass keygen other; ! env $(cat s3.env) windlass hub restore --from s3://backups/hub --key other; test ! -e state");
    assert!(
        lab.sh("env $(cat s3.env) windlass hub restore --from s3://backups/hub --key key")
            .contains("has not said what it runs")
    );
}
