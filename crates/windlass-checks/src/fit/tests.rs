use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_api::protocol::{Need, PoolNeeds, ScalingOrder};
use windlass_api::{MachineId, PoolId};

use super::{Pool, Workloads, amount, needs};

const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONE: &str = windlass_api::ZONE;

fn read<T: DeserializeOwned>(object: Value) -> Arc<T> {
    Arc::new(serde_json::from_value(object).unwrap())
}

/// One pool, whose nodes have two processors each.
struct Cluster {
    workloads: Workloads,
    pool: Pool,
}

impl Cluster {
    fn with_nodes(count: u32) -> Self {
        let shape = json!({"labels": {"tier": "web"}, "allocatable": {"cpu": 2000, "memory": 1u64 << 42, "pods": 110_000}});
        let order: ScalingOrder =
            serde_json::from_value(json!({"name": "web", "size": count, "max": 5, "shape": shape}))
                .unwrap();
        let mut cluster = Self {
            workloads: Workloads::default(),
            pool: Pool {
                id: PoolId::random(),
                order,
                nodes: Default::default(),
            },
        };
        for name in (0..count).map(|number| format!("n{number}")) {
            let worker = MachineId::random();
            cluster.workloads.nodes.push(read(json!({
                "metadata": {"name": name, "labels": {HOSTNAME: name, "tier": "web"}},
                "status": {"allocatable": {"cpu": "2", "memory": "4Gi", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
            })));
            cluster.pool.order.workers.push(worker);
            cluster.pool.nodes.insert(worker, name);
        }
        cluster
    }

    /// Adds a ReplicaSet's pod of the app `web`. Without a `nodeName` in its spec, it waits.
    fn pod(&mut self, cpu: &str, mut spec: Value) -> &mut Pod {
        let ports = spec["ports"].take();
        spec["containers"] =
            json!([{"name": "c", "ports": ports, "resources": {"requests": {"cpu": cpu}}}]);
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true});
        let name = format!("p{}", self.workloads.pods.len());
        self.workloads.pods.push(read(json!({
            "metadata": {"namespace": "default", "name": name, "labels": {"app": "web"}, "ownerReferences": [owner], "creationTimestamp": Timestamp::UNIX_EPOCH},
            "spec": spec,
            "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
        })));
        Arc::make_mut(self.workloads.pods.last_mut().unwrap())
    }

    fn judge(&self) -> (PoolNeeds, Vec<String>) {
        let is_dns = |pod: &Pod| pod.metadata.namespace.as_deref() == Some("kube-system");
        let mut report = needs(
            &self.workloads,
            std::slice::from_ref(&self.pool),
            is_dns,
            Timestamp::UNIX_EPOCH,
        );
        (report.pools.remove(&self.pool.id).unwrap(), report.misfits)
    }

    fn more(&self) -> u32 {
        self.judge().0.more
    }

    /// Why each node stays, in the order of their names. It is empty for one that could go.
    fn reasons(&self) -> Vec<String> {
        let needs = self.judge().0.workers;
        let reason = |worker| match &needs[worker] {
            Need::Needed(why) => why.clone(),
            _ => String::new(),
        };
        self.pool.order.workers.iter().map(reason).collect()
    }
}

fn annotate(pod: &mut Pod, name: &str, value: &str) {
    pod.metadata.annotations = Some(
        [(
            format!("cluster-autoscaler.kubernetes.io/{name}"),
            value.into(),
        )]
        .into(),
    );
}

fn among_web(kind: &str, key: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": key});
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

#[test]
fn quantities_are_read_in_every_unit() {
    let thousandths = |text| amount(text).map(|amount| (amount * 1e3).round() as u64);
    let read = ["2", "1900m", "250000000n", "3Ki", "1Mi", "2k", "1e3"].map(thousandths);
    assert_eq!(
        read,
        [
            2000,
            1900,
            250,
            3_072_000,
            1_048_576_000,
            2_000_000,
            1_000_000
        ]
        .map(Some)
    );
    assert_eq!(["5x", ""].map(thousandths), [None, None]);
}

#[test]
fn pods_are_packed_onto_as_few_new_nodes_as_hold_them_and_no_more_than_max() {
    let mut cluster = Cluster::with_nodes(0);
    for _ in 0..5 {
        cluster.pod("900m", json!({}));
    }
    assert_eq!(cluster.more(), 3);
    cluster.pool.order.size = 2;
    assert_eq!(cluster.more(), 1, "two are on their way already");
    cluster.pool.order.max = 2;
    assert_eq!(
        (cluster.more(), cluster.judge().0.beyond_max),
        (0, vec!["pod default/p4".into()])
    );
}

#[test]
fn pod_that_fits_no_new_node_grows_nothing_and_is_told_why() {
    let affinity = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["web"]}]}]});
    let claim =
        |name| json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]});
    let spread = json!([{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}]);
    let mut elsewhere = among_web("podAffinity", HOSTNAME);
    *elsewhere.pointer_mut("/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution/0/labelSelector/matchLabels/app").unwrap() = "db".into();
    for (cpu, spec, words) in [
        (
            "3",
            json!({}),
            "has too little cpu: 2 is free, and the pod requests 3",
        ),
        (
            "1",
            json!({"initContainers": [{"name": "i", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1500m"}}}]}),
            "requests 2.5",
        ),
        (
            "1",
            json!({"overhead": {"example.com/gpu": "1"}}),
            "too little example.com/gpu: 0 is free",
        ),
        (
            "1",
            json!({"nodeSelector": {"tier": "db"}}),
            "lacks the label tier=db",
        ),
        (
            "1",
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": affinity}}}),
            "node affinity",
        ),
        ("1", elsewhere, "affinity asks for"),
        (
            "1",
            json!({"topologySpreadConstraints": spread}),
            "spread over topology.kubernetes.io/zone",
        ),
        ("1", claim("missing"), "its claim missing does not exist"),
        ("1", claim("unbound"), "waits for a volume"),
        (
            "1",
            claim("local"),
            "is not where the volume of its claim local can be",
        ),
    ] {
        let mut cluster = Cluster::with_nodes(0);
        let on_old = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["old"]}]}]}});
        cluster.workloads.volumes.push(read(
            json!({"metadata": {"name": "data"}, "spec": {"nodeAffinity": on_old}}),
        ));
        for (name, spec) in [
            ("unbound", json!({})),
            ("local", json!({"volumeName": "data"})),
        ] {
            cluster.workloads.claims.push(read(
                json!({"metadata": {"namespace": "default", "name": name}, "spec": spec}),
            ));
        }
        cluster.pod(cpu, spec);
        let (needs, misfits) = cluster.judge();
        assert!(
            needs.more == 0 && misfits[0].contains(words),
            "{words}: {misfits:?}"
        );
    }
}

#[test]
fn tainted_pool_grows_only_for_a_pod_that_tolerates_it() {
    let mut cluster = Cluster::with_nodes(0);
    cluster.pool.order.shape.taints =
        serde_json::from_value(json!([{"key": "gpu", "value": "a", "effect": "NoSchedule"}]))
            .unwrap();
    cluster.pod("1", json!({"tolerations": [{"key": "gpu", "value": "b"}]}));
    assert_eq!(cluster.more(), 0);
    cluster.pod(
        "1",
        json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]}),
    );
    assert_eq!(cluster.more(), 1);
}

#[test]
fn pods_that_keep_apart_get_a_node_each() {
    let spread = json!({"maxSkew": 1, "minDomains": 3, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}});
    for spec in [
        among_web("podAntiAffinity", HOSTNAME),
        among_web("podAntiAffinity", ZONE),
        json!({"ports": [{"containerPort": 80, "hostPort": 80}]}),
        json!({"topologySpreadConstraints": [spread]}),
    ] {
        let mut cluster = Cluster::with_nodes(0);
        cluster.pool.order.shape.zones = ["a", "b", "c"].map(windlass_api::Name::fixed).into();
        for _ in 0..3 {
            cluster.pod("0", spec.clone());
        }
        assert_eq!(cluster.more(), 3, "{spec}");
    }
}

#[test]
fn daemon_sets_take_their_share_of_a_new_node() {
    let mut cluster = Cluster::with_nodes(0);
    let pod =
        json!({"spec": {"containers": [{"name": "c", "resources": {"limits": {"cpu": "1"}}}]}});
    cluster.workloads.daemon_sets.push(read(
        json!({"metadata": {}, "spec": {"selector": {}, "template": pod}}),
    ));
    cluster.pod("1", json!({}));
    cluster.pod("1", json!({}));
    assert_eq!(cluster.more(), 2);
}

#[test]
fn pod_that_is_expendable_or_asks_for_a_delay_grows_nothing() {
    let mut cluster = Cluster::with_nodes(0);
    cluster.pod("1", json!({"priority": -11}));
    annotate(cluster.pod("1", json!({})), "pod-scale-up-delay", "600s");
    assert_eq!(cluster.more(), 0);
}

#[test]
fn dns_neither_grows_nor_keeps_a_pool_by_itself() {
    let mut cluster = Cluster::with_nodes(1);
    for spec in [json!({"nodeName": "n0"}), json!({})] {
        cluster.pod("1500m", spec).metadata.namespace = Some("kube-system".into());
    }
    assert_eq!(
        (cluster.more(), cluster.reasons()),
        (0, vec![String::new()])
    );
    cluster.pod("0", json!({"nodeName": "n0"}));
    assert_eq!(cluster.more(), 1);
}

#[test]
fn nodes_go_only_as_far_as_the_rest_hold_all_their_pods() {
    let mut cluster = Cluster::with_nodes(3);
    for node in ["n0", "n1", "n2"] {
        cluster.pod("900m", json!({"nodeName": node}));
    }
    let expected = [
        "it is to take the pods of a node that goes",
        "pod default/p1 would fit on no other node",
        "",
    ];
    assert_eq!(cluster.reasons(), expected);
    cluster.pool.order.min = 3;
    assert!(!cluster.reasons().contains(&String::new()));
}

#[test]
fn node_stays_for_what_would_be_lost_with_it() {
    type Edit = fn(&mut Cluster);
    fn scratch() -> Value {
        json!({"nodeName": "n1", "volumes": [{"name": "scratch", "emptyDir": {}}]})
    }
    let cases: [(Edit, &str); 9] = [
        (
            |it| {
                it.pod("0", json!({"nodeName": "n1"}))
                    .metadata
                    .owner_references = None
            },
            "no controller",
        ),
        (
            |it| {
                annotate(
                    it.pod("0", json!({"nodeName": "n1"})),
                    "safe-to-evict",
                    "false",
                )
            },
            "safe-to-evict",
        ),
        (|it| _ = it.pod("0", scratch()), "its volume scratch"),
        (
            |it| annotate(it.pod("0", scratch()), "safe-to-evict", "true"),
            "",
        ),
        (
            |it| {
                annotate(
                    it.pod("0", scratch()),
                    "safe-to-evict-local-volumes",
                    "other,scratch",
                )
            },
            "",
        ),
        (
            |it| _ = it.pod("1", json!({"nodeName": "n1"})),
            "at least half",
        ),
        (
            |it| {
                let node = Arc::make_mut(&mut it.workloads.nodes[1]);
                node.metadata.annotations = Some(
                    [(
                        "cluster-autoscaler.kubernetes.io/scale-down-disabled".into(),
                        "true".into(),
                    )]
                    .into(),
                );
            },
            "scale-down-disabled",
        ),
        (
            |it| {
                let here = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["n1"]}]}]}});
                it.workloads.volumes.push(read(
                    json!({"metadata": {"name": "data"}, "spec": {"nodeAffinity": here}}),
                ));
            },
            "local volume data",
        ),
        (
            |it| {
                annotate(
                    it.pod("0", json!({"nodeName": "n1"})),
                    "safe-to-evict",
                    "true",
                );
                let status = json!({"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
                it.workloads.budgets.push(read(json!({"metadata": {"namespace": "default", "name": "web"}, "spec": {"selector": {}}, "status": status})));
            },
            "budget web",
        ),
    ];
    for (edit, words) in cases {
        let mut cluster = Cluster::with_nodes(2);
        for _ in 0..2 {
            cluster.pod("500m", json!({"nodeName": "n0"}));
        }
        edit(&mut cluster);
        let reason = cluster.reasons().remove(1);
        assert!(
            reason.contains(words) && reason.is_empty() == words.is_empty(),
            "{words}: {reason}"
        );
    }
}

#[test]
fn worker_that_is_on_its_way_is_unneeded_once_no_pod_waits() {
    let mut cluster = Cluster::with_nodes(0);
    let worker = MachineId::random();
    let order = &mut cluster.pool.order;
    order.size = 1;
    order.workers.push(worker);
    order.starting.insert(worker);
    assert_eq!(cluster.reasons(), [""]);
    cluster.pod("1", json!({}));
    assert_eq!(
        (cluster.more(), cluster.reasons()),
        (0, vec!["pods wait for it to start".into()])
    );
}
