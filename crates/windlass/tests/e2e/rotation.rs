//! Rotating a real cluster's keys.

use serde_json::json;

use crate::lab::{DEMO, HUB, Lab};
use crate::network::{WEB, fetch};
use crate::witness::Witness;

const TOKEN_SECRET: &str = "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, \
                            metadata: {name: robot, annotations: {kubernetes.io/service-account.name: default}}}";
const SECRET: &str = "kubectl get secret early -o jsonpath={.data.word} | base64 -d";
const OF_A_POD: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn cluster(replicas: u32) -> Lab {
    let lab = Lab::new();
    let plane = format!("controlPlane:\n    replicas: {replicas}");
    lab.write("demo.yaml", DEMO.replace("controlPlane:", &plane));
    lab.sh("windlass up -f demo.yaml --yes");
    furnish(&lab);
    lab
}

/// Starts a pod on the first worker, and makes one of each thing that holds an old key.
fn furnish(lab: &Lab) {
    lab.load_busybox();
    lab.run_pod("web", &lab.machines("Worker")[0], WEB);
    lab.sh(&format!("kubectl create -f - <<<'{TOKEN_SECRET}'"));
    lab.sh("kubectl create secret generic early --from-literal word=kept");
    lab.until(
        "kubectl get secret robot -o jsonpath={.data.token} | base64 -d | grep . >old-secret.token",
    );
    lab.sh("windlass kubeconfig demo >old.kubeconfig; kubectl create token default --duration 24h >old.token");
    lab.sh(&format!(
        "kubectl exec web -- busybox cat {OF_A_POD}/ca.crt >old-ca.crt"
    ));
    lab.sh("cat state/sandboxes/*/root/var/lib/windlass/machines/*/secrets/encryption.json | grep -oP '\"secret\":\"\\K[^\"]+' | sort -u >old.key");
    lab.sh("windlass backup demo --wait");
}

/// The HTTP status that a token gets, from a client that trusts only the first CA.
fn status_for(token: &str) -> String {
    format!(
        "curl -s -o /dev/null -w '%{{http_code}}' --cacert old-ca.crt -H \"Authorization: Bearer $({token})\" https://10.77.0.150:6443/api"
    )
}

fn old_credentials_are_refused(lab: &Lab) {
    let said = lab.fails(1, "kubectl --kubeconfig old.kubeconfig get nodes");
    assert!(said.contains("must be logged in"), "{said}");
    for token in ["old.token", "old-secret.token"] {
        assert_eq!(lab.sh(&status_for(&format!("cat {token}"))), "401");
    }
    let renewed = status_for("kubectl get secret robot -o jsonpath={.data.token} | base64 -d");
    lab.until(&format!("{renewed} | grep -x 200"));
    lab.fails(1, "grep -Ff old.key state/sandboxes/*/root/var/lib/windlass/machines/*/{keys.json,secrets/encryption.json}");
    assert_eq!(lab.sh(SECRET), "kept");
    let authorities =
        "kubectl -n kube-system get configmap extension-apiserver-authentication -o yaml";
    lab.until(&format!(
        "{authorities} | grep -c 'BEGIN CERTIFICATE' | grep -x 2"
    ));
    lab.fails(
        1,
        &format!("{authorities} | grep -F \"$(sed -n 2p old-ca.crt)\""),
    );
}

fn stage() -> String {
    format!("{HUB} get cluster demo -o jsonpath={{.status.keys.rotation.stage}}")
}

/// Ends with the old keys still trusted, for the sake of what is listed.
fn rotate_until_asked(lab: &Lab) {
    let said = lab.fails(1, "windlass rotate demo --wait");
    for user in ["refused: ", " of admin", "default/web", "default/robot"] {
        assert!(said.contains(user), "{said}");
    }
    assert!(
        !said.contains("coredns") && !said.contains("gitops"),
        "{said}"
    );
    assert_eq!(said.matches(" of admin").count(), 1, "{said}");
    lab.until_why("cluster demo", "OldKeysInUse");
    lab.sh(
        "kubectl --kubeconfig old.kubeconfig get nodes; windlass kubeconfig demo >new.kubeconfig",
    );
    assert_eq!(lab.sh(&status_for("cat old.token")), "200");
}

/// The pod has not been restarted, and neither has CoreDNS, which still follows the API.
fn pods_work_on(lab: &Lab, before: &[u32]) {
    assert_eq!([lab.pids("busybox"), lab.pids("coredns")].concat(), before);
    let own_token = format!("kubectl exec web -- busybox cat {OF_A_POD}/token");
    assert_eq!(lab.sh(&status_for(&own_token)), "200");
    lab.sh("kubectl expose pod web --port 80 --name late");
    lab.until(&fetch("web", "late.default.svc.cluster.local", "web"));
    lab.until("kubectl top nodes");
}

fn pods(lab: &Lab) -> Vec<u32> {
    lab.until_ready("demo");
    lab.until("pgrep -cx coredns | grep -x 2");
    [lab.pids("busybox"), lab.pids("coredns")].concat()
}

#[test]
fn keys_are_replaced_under_running_pods_and_an_old_backup_brings_none_back() {
    let lab = cluster(1);
    let before = pods(&lab);
    let plan = lab.sh("windlass rotate demo --plan");
    assert_eq!(plan.matches("to drop the old keys").count(), 3, "{plan}");
    rotate_until_asked(&lab);
    lab.sh("windlass rotate demo --yes --wait");
    lab.until_ready("demo");
    old_credentials_are_refused(&lab);
    pods_work_on(&lab, &before);
    let gitops =
        format!("{HUB} get secret demo-kubeconfig -o jsonpath={{.data.value}} | base64 -d");
    lab.sh(&format!(
        "{gitops} >gitops.kubeconfig; kubectl --kubeconfig gitops.kubeconfig get nodes"
    ));
    assert_eq!(
        lab.sh(&format!(
            "{HUB} get secrets -l windlass.dev/keys-of -o name | wc -l"
        )),
        "1"
    );

    lab.sh("kubectl delete secret early; windlass restore demo --yes --wait");
    old_credentials_are_refused(&lab);
}

#[test]
#[ignore = "restarts three replicas three times; .ci/slow runs it"]
fn three_replicas_rotate_under_writes_although_the_hub_is_killed_in_each_stage_and_a_worker_is_off()
{
    let lab = cluster(3);
    let kill_hub_in = |stages: &[&str]| {
        for name in stages {
            lab.until(&format!("{} | grep -x {name}", stage()));
            lab.restart_hub();
        }
    };
    let off = &lab.machines("Worker")[1];
    lab.sh(&format!("windlass sandbox stop {off}"));
    let witness = Witness::start(&lab, "api old.kubeconfig");
    lab.sh("windlass rotate demo");
    kill_hub_in(&["Trusting"]);
    lab.until_why("cluster demo", &format!("host/{off} is off"));
    assert_eq!(lab.sh(&stage()), "Trusting");
    lab.sh(&format!("windlass sandbox start {off}"));
    kill_hub_in(&["Signing", "Checking"]);
    rotate_until_asked(&lab);
    witness.needed_only_retries();

    // It misses the last stage, since its host is out for maintenance.
    lab.sh(&format!(
        "windlass host drain {off} --wait; windlass sandbox stop {off}"
    ));
    let before = lab.pids("busybox");
    let witness = Witness::start(&lab, "api new.kubeconfig");
    lab.sh("windlass rotate demo --yes");
    kill_hub_in(&["Dropping"]);
    lab.until(&format!("test -z \"$({})\"", stage()));
    witness.needed_only_retries();
    lab.sh(&format!(
        "windlass sandbox start {off}; windlass host resume {off}"
    ));
    lab.until_ready("demo");
    old_credentials_are_refused(&lab);
    assert_eq!(lab.pids("busybox"), before);
    pods_work_on(&lab, &pods(&lab));
}

#[test]
#[ignore = "takes a cluster of its own; .ci/slow runs it"]
fn ca_of_the_last_release_serves_until_the_user_agrees_and_then_only_coredns_is_restarted() {
    let lab = Lab::with_hub();
    // A cluster gets no keys while it waits for its release.
    lab.write("demo.yaml", DEMO.replace("v1.34.3", "late"));
    lab.sh(&format!("{HUB} apply -f demo.yaml"));
    let sample = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/e2e/format-1/state.tar.xz"
    );
    let keys = lab.sh(&format!("tar -xOf '{sample}' state/store/keys.json"));
    let uid = lab.sh(&format!(
        "{HUB} get cluster demo -o jsonpath={{.metadata.uid}}"
    ));
    let secret = format!("demo-keys-{uid:.8}");
    lab.put_secret("default", &secret, json!({"keys.json": keys}));
    lab.sh(&format!(
        "{HUB} label secret {secret} windlass.dev/keys-of={uid}"
    ));
    lab.write("demo.yaml", DEMO);
    lab.sh("windlass up -f demo.yaml --yes");
    furnish(&lab);

    let before = pods(&lab);
    rotate_until_asked(&lab);
    lab.until_why("cluster demo", "lose the API until they are restarted");
    lab.sh("windlass rotate demo --yes --wait");
    let after = pods(&lab);
    assert_eq!(
        Vec::from_iter(before.iter().map(|pid| after.contains(pid))),
        [true, false, false]
    );
    let said = lab.fails(1, "kubectl --kubeconfig old.kubeconfig get nodes");
    assert!(said.contains("unknown authority"), "{said}");
    lab.sh("kubectl --kubeconfig new.kubeconfig expose pod web --port 80 --name late");
    lab.until(&fetch("web", "late.default.svc.cluster.local", "web"));
}
