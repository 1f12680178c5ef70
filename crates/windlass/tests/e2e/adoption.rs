//! Taking over a cluster of kubeadm's, giving it back, and leaving for kubeadm.

use serde_json::{Value, json};

use crate::kubeadm::{Front, Kubeadm, WEB, address_of};
use crate::lab::{HUB, Lab};
use crate::witness::Witness;

const ADOPT: &str =
    "windlass adopt demo --kubeconfig $KUBECONFIG --hosts '{sandbox: {}}' --yes --timeout 4m";
const FINISH: &str = "windlass adopt demo --finish --yes --timeout 4m";
const UNDO: &str = "windlass adopt demo --undo --kubeconfig $KUBECONFIG --yes --timeout 4m";

/// The UIDs of Nodes and of pods that are not static, with those pods' containers.
fn identities(lab: &Lab) -> String {
    lab.sh(
        "kubectl get nodes -o custom-columns=:metadata.name,:metadata.uid
         kubectl get pods -A -l '!tier,!windlass.dev/trial' -o custom-columns=:metadata.name,:metadata.uid,:status.containerStatuses[*].containerID | grep -v ^kube-vip",
    )
}

fn witnesses(lab: &Lab) -> [Witness<'_>; 2] {
    ["api $KUBECONFIG".to_owned(), format!("http {WEB}")]
        .map(|what| Witness::start_by(lab, "env PATIENCE=1", &what))
}

fn stage(lab: &Lab) -> String {
    lab.sh(&format!(
        "{HUB} get cluster demo -o jsonpath={{.status.adoption.stage}}"
    ))
}

fn secret(lab: &Lab) -> String {
    lab.sh("kubectl get secret old -o jsonpath='{.metadata.uid} {.data.word}'")
}

#[track_caller]
fn is_refused(lab: &Lab, command: &str, words: &str) {
    let said = lab.fails(1, command);
    assert!(said.contains(words), "{said}");
    assert_eq!(lab.items("clusters"), Vec::<Value>::new());
}

fn what_stands_in_the_way_is_named(lab: &Lab, old: &Kubeadm) {
    is_refused(lab, ADOPT, "are not at hand");
    lab.sh(&format!(
        "cp -r {}/etc-changes/kubernetes/pki pki; cp -r pki wrong; cp pki/etcd/ca.* wrong",
        old.root("cp1").trim_end_matches("/root")
    ));
    is_refused(lab, &format!("{ADOPT} --pki wrong"), "ca.crt is not");
    let with_keys = format!("{ADOPT} --pki pki");
    is_refused(
        lab,
        &format!("{with_keys} --release v1.34.3"),
        "it runs v1.34.0, and release/v1.34.3",
    );
    is_refused(
        lab,
        "windlass adopt demo --kubeconfig $KUBECONFIG --pki pki --yes",
        "it needs 1, and --hosts selects 0",
    );
    lab.write("empty.conf", "");
    for (mistake, words) in [
        (
            format!("{with_keys} --release nope"),
            "release/nope does not exist",
        ),
        (format!("{ADOPT} --pki nope"), "No such file"),
        (
            ADOPT.replace("$KUBECONFIG", "empty.conf"),
            "empty.conf is no kubeconfig",
        ),
    ] {
        let said = lab.fails(2, &mistake);
        assert!(said.contains(words), "{said}");
    }
    let edit = |how| {
        format!(
            "kubectl -n kube-system get configmap kubeadm-config -o yaml | sed '{how}' | kubectl replace -f -"
        )
    };
    lab.sh(&edit("s/^      local:/      external:/"));
    is_refused(lab, &with_keys, "its etcd is external");
    lab.sh(&edit("s/^      external:/      local:/"));
}

/// From the check to the end, while clients use the API and a Service.
fn adopt_whole(lab: &Lab, old: &Kubeadm, nodes: &[&str], kills_hub: bool) {
    let (before, old_secret) = (identities(lab), secret(lab));
    let token = lab.sh("kubectl -n kube-system create token pod-network");
    let watching = witnesses(lab);
    old.join_hub(nodes[0]);
    let report = lab.sh(&format!("{ADOPT} --check"));
    for words in [
        "kind: NodePool",
        "dnsDomain: corp.local",
        "--event-ttl=2h",
        "--oidc-*",
        "--audit-policy-file",
        "\"maxPods\":77",
        "Nothing stands in the way",
    ] {
        assert!(report.contains(words), "{words}: {report}");
    }
    assert_eq!(lab.items("clusters"), Vec::<Value>::new());
    if kills_hub {
        kill_hub_in(lab, ADOPT, &["BackingUp", "Joining", "Beside"]);
    }
    let said = lab.sh(&format!("{ADOPT} 2>&1"));
    let unjoined = format!("kubelet: {}.", nodes[1..].join(", "));
    assert!(said.contains(&unjoined), "{said}");
    let is_a_false_tick = |line: &str| line.starts_with('✓') && line.contains("demo-workers");
    assert!(!said.lines().any(is_a_false_tick), "{said}");
    for (status, mistake, words) in [
        (
            1,
            ADOPT.replace("demo", "again"),
            "Windlass already runs this cluster",
        ),
        (2, format!("{ADOPT} --replicas 5"), "another --replicas"),
        (2, ADOPT.replace("sandbox", "selector"), "another --hosts"),
        (1, format!("{HUB} delete cluster demo"), "is being adopted"),
        (1, "windlass delete cluster demo".into(), "is being adopted"),
    ] {
        let said = lab.fails(status, &mistake);
        assert!(said.contains(words), "{said}");
    }
    nodes[1..].iter().for_each(|node| old.join_hub(node));
    lab.until_why("cluster demo", "windlass adopt demo --finish");
    if kills_hub {
        kill_hub_in(
            lab,
            FINISH,
            &[
                "MovingEndpoint",
                "StoppingApi",
                "RemovingMembers",
                "StoppingEtcd",
            ],
        );
    }
    lab.sh(FINISH);
    lab.until_ready("demo");
    watching.into_iter().for_each(Witness::needed_only_retries);

    old.until_healthy();
    assert_eq!((identities(lab), secret(lab)), (before, old_secret));
    let who = lab.sh(&format!(
        "server=$(kubectl config view -o jsonpath={{..server}}); curl -sfk -H 'Authorization: Bearer {token}' $server/api/v1/nodes/cp1"
    ));
    assert!(who.contains("cp1"));
    assert_eq!(
        old.on(
            "cp1",
            "ls /etc/kubernetes/manifests; pgrep -x 'etcd|kube-apiserver' || true"
        ),
        ""
    );
    assert!(lab.fails(2, UNDO).contains("has been given up"));
}

/// Gives an order, and kills the hub as soon as the adoption is in each of these stages, or past it.
fn kill_hub_in(lab: &Lab, order: &str, stages: &[&str]) {
    lab.try_sh(&order.replace("4m", "1s"));
    for at in 0..stages.len() {
        let reached = stages[at..].join("|");
        lab.until(&format!("{HUB} get cluster demo -o jsonpath={{.status.adoption.stage}} | grep -xE '{reached}|Finished'"));
        eprintln!("the hub is killed in {}", stage(lab));
        lab.restart_hub();
    }
}

/// The steps are those of docs/how-to/adopt-a-cluster.md.
fn kubeadm_runs_what_is_exported(lab: &Lab, old: &Kubeadm) {
    let old_secret = secret(lab);
    lab.sh("windlass export demo --to out; cp $KUBECONFIG old.conf");
    for replica in lab.machines("ControlPlane") {
        lab.sh(&format!("windlass sandbox stop {replica}"));
    }
    old.add_control_plane_machine("cp9");
    lab.sh(&format!("cp -r out {}", old.root("cp9")));
    let peer = format!("https://{}:2380", address_of("cp9"));
    old.on("cp9", &format!(
        "cp -r /out/. /etc/kubernetes
         etcdctl snapshot restore /out/snapshot.db --data-dir /var/lib/etcd --name cp9 --initial-cluster cp9={peer} --initial-advertise-peer-urls {peer}"
    ));
    let config = serde_saphyr::from_str(&lab.sh("cat out/kubeadm.yaml")).unwrap();
    old.init("cp9", config, "--skip-phases preflight,addon");
    lab.sh("kubectl get node cp9; cp old.conf $KUBECONFIG");
    assert_eq!(secret(lab), old_secret);
}

#[test]
fn kubeadm_cluster_is_adopted_without_a_pause_and_exported_again() {
    let lab = &Lab::with_hub();
    let old = &Kubeadm::start(lab, Front::KubeVip, 1, 2);
    what_stands_in_the_way_is_named(lab, old);
    adopt_whole(lab, old, &["cp1", "worker1", "worker2"], false);
    kubeadm_runs_what_is_exported(lab, old);
}

#[test]
#[ignore = "five nodes and three replicas; .ci/slow runs it"]
fn three_control_plane_nodes_are_adopted_wherever_the_hub_is_killed() {
    let lab = &Lab::with_hub();
    let old = &Kubeadm::start(lab, Front::KubeVip, 3, 2);
    old.on("cp3", "kill -STOP $(pgrep -x etcd)");
    lab.sh("kubectl -n kube-system wait pod etcd-cp3 --for condition=Ready=false --timeout 90s");
    is_refused(lab, ADOPT, "etcd on cp3 is not healthy");
    old.on("cp3", "kill -CONT $(pgrep -x etcd)");
    old.until_healthy();
    adopt_whole(lab, old, &["cp1", "cp2", "cp3", "worker1", "worker2"], true);
}

#[test]
#[ignore = "a long life after an adoption; .ci/slow runs it"]
fn adopted_cluster_is_upgraded_scaled_and_restored_like_any_other() {
    let lab = &Lab::with_hub();
    let old = &Kubeadm::start(lab, Front::KubeVip, 1, 2);
    ["cp1", "worker1"]
        .into_iter()
        .for_each(|node| old.join_hub(node));
    lab.sh(ADOPT);
    lab.patch("nodepool/demo-workers", json!({"replicas": 1}));
    lab.sh(FINISH);
    lab.until_why("cluster demo", "node worker2");

    lab.sh("windlass image load demo kit/images.tar");
    lab.apply(
        "NodePool",
        "new",
        json!({"cluster": "demo", "replicas": 1, "hosts": {"sandbox": {}}}),
    );
    lab.sh("windlass adopt demo --replace-nodes");
    lab.until_why("cluster demo", "node worker2 has been drained");
    lab.sh("windlass sandbox stop worker2; kubectl delete node worker2");
    lab.until_ready("demo");

    lab.sh("windlass upgrade demo --to v1.34.3 --wait --timeout 280s");
    assert_eq!(lab.sh("kubectl get nodes -o custom-columns=:status.nodeInfo.kubeletVersion --no-headers | sort -u"), "v1.34.3");
    let old_secret = secret(lab);
    lab.sh("windlass backup demo --wait; kubectl delete secret old");
    lab.sh("windlass restore demo --yes");
    lab.until_ready("demo");
    assert_eq!(secret(lab), old_secret);
    lab.patch("cluster/demo", json!({"controlPlane": {"replicas": 3}}));
    lab.until_ready("demo");
    assert_eq!(lab.items("clusters")[0]["status"]["readyReplicas"], 3);
    old.until_healthy();
}

fn is_kubeadms_again(lab: &Lab, old: &Kubeadm) {
    assert_eq!(lab.items("clusters"), Vec::<Value>::new());
    assert_eq!(
        old.etcd_members(),
        format!("https://{}:2380", address_of("cp1"))
    );
    old.until_healthy();
    for node in ["cp1", "worker1"] {
        lab.until(&format!(
            "windlass sandbox exec {node} -- pgrep -f '^/kit/kubelet'"
        ));
    }
    // The release's images stay on the nodes.
    let all = "kubectl get nodes,clusterrolebindings,leases,configmaps -A -o yaml | grep -v windlass.invalid/";
    assert_eq!(lab.sh(&format!("{all} | grep windlass || true")), "");
    old.on(
        "cp1",
        "kubeadm upgrade plan v1.34.0 --ignore-preflight-errors CreateJob",
    );
    // The lab does not have the image of the Job that this tries.
    lab.sh("kubectl -n kube-system delete jobs --all --cascade=foreground");
}

/// Puts the objects of a Cluster API that manages the cluster into the hub's store.
fn add_cluster_api(lab: &Lab, old: &Kubeadm) {
    let files = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/kubeadm");
    let kinds = [
        ("", "Cluster"),
        ("", "Machine"),
        ("controlplane.", "KubeadmControlPlane"),
        ("infrastructure.", "VSphereVM"),
    ];
    for (prefix, kind) in kinds {
        let (group, plural) = (
            format!("{prefix}cluster.x-k8s.io"),
            format!("{}s", kind.to_lowercase()),
        );
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions =
            json!([{"name": "v1beta1", "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
        let metadata = json!({"name": format!("{plural}.{group}")});
        lab.write("crd.json", json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec}).to_string());
        lab.sh(&format!(
            "{HUB} apply -f crd.json; {HUB} wait -f crd.json --for condition=Established"
        ));
    }
    let pki = format!("{}/../etc-changes/kubernetes/pki", old.root("cp1"));
    lab.sh(&format!(
        "{HUB} apply -f {files}/cluster-api.yaml; cp -r {pki} pki; cp pki/sa.pub pki/sa.crt
         for pair in ca:ca proxy:front-proxy-ca etcd:etcd/ca sa:sa; do
             {HUB} -n tanzu create secret generic old-${{pair%:*}} --from-file tls.crt=pki/${{pair#*:}}.crt --from-file tls.key=pki/${{pair#*:}}.key
         done
         {HUB} -n tanzu create secret generic old-files --from-file pki/encryption.yaml --from-file pki/audit.yaml
         kubectl annotate nodes --all cluster.x-k8s.io/cluster-name=old cluster.x-k8s.io/cluster-namespace=tanzu"
    ));
}

#[test]
fn cluster_api_gets_its_cluster_back_at_the_last_moment_and_then_lets_go_of_it() {
    undo_for_cluster_api_and_then_finish(&["MovingEndpoint"]);
}

#[test]
#[ignore = "adopts five times; .ci/slow runs it"]
fn cluster_api_gets_its_cluster_back_from_each_stage() {
    undo_for_cluster_api_and_then_finish(&["BackingUp", "Joining", "Beside", "MovingEndpoint"]);
}

fn undo_for_cluster_api_and_then_finish(stages: &[&str]) {
    const HUB: &str = "kubectl --kubeconfig state/hub.kubeconfig -n tanzu";
    let lab = &Lab::with_hub();
    let old = &Kubeadm::start(lab, Front::Balancer, 1, 2);
    add_cluster_api(lab, old);
    is_refused(lab, ADOPT, "Cluster API manages it, as tanzu/old");
    let [adopt, finish, undo] = [ADOPT, FINISH, UNDO]
        .map(|order| format!("{order} --management-kubeconfig state/hub.kubeconfig"));
    let paused = || {
        lab.sh(&format!(
            "{HUB} get clusters.cluster.x-k8s.io old -o jsonpath={{.spec.paused}}"
        ))
    };
    let before = identities(lab);

    let mut unjoined = vec!["cp1", "worker1"];
    for &until in stages {
        lab.try_sh(&adopt.replace("4m", "1s"));
        assert_eq!(paused(), "true");
        if until != "BackingUp" {
            unjoined.drain(..).for_each(|node| old.join_hub(node));
        }
        match until {
            "BackingUp" => drop(lab.until_why("cluster demo", "AdoptionNeedsNode")),
            "Joining" => {}
            "Beside" => drop(lab.sh(&adopt)),
            _ => drop(lab.sh(&format!("{adopt}; {} || true", finish.replace("4m", "1s")))),
        }
        lab.until(&format!("{HUB} -n default get clusters.windlass.dev demo -o jsonpath={{.status.adoption.stage}} | grep -x {until}"));
        lab.try_sh(&undo.replace("4m", "0s"));
        lab.restart_hub();
        lab.sh(&undo);
        is_kubeadms_again(lab, old);
        assert_eq!(
            (paused(), identities(lab)),
            ("false".into(), before.clone())
        );
    }

    old.on(
        "worker1",
        "kill $(pgrep -f '^windlass agent --state /var/lib/joined')",
    );
    lab.until("windlass sandbox exec worker1 -- /kit/windlass leave --state /var/lib/joined --yes");
    lab.sh("windlass delete host node-worker1 --wait");
    old.until_healthy();
    assert_eq!(identities(lab), before);

    lab.sh(&format!("{adopt}; {} || true", finish.replace("4m", "1s")));
    let said = lab.until_why("cluster demo", "EndpointNotMoved");
    let replica = lab
        .items("machines")
        .into_iter()
        .find(|machine| machine["spec"]["role"] == "ControlPlane")
        .unwrap();
    let address = replica["status"]["address"].as_str().unwrap();
    assert!(said.contains(&format!("{address}:6443")), "{said}");
    old.point_balancer_at(address.parse().unwrap());
    lab.sh(&format!(
        "{finish} >farewell.sh; KUBECONFIG=state/hub.kubeconfig sh farewell.sh"
    ));
    assert_eq!(lab.sh(&format!("{HUB} get clusters.cluster.x-k8s.io,machines.cluster.x-k8s.io,kubeadmcontrolplanes,vspherevms -o name")), "");
    old.until_healthy();
    assert_eq!(identities(lab), before);
}
