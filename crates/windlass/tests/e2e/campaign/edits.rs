//! What a user does to a cluster just before a fault.

use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::checks::text;
use crate::lab::{BUSYBOX, HUB, Lab};

#[derive(Debug)]
pub enum Edit {
    Scale(u32),
    Sysctl(u32),
    Kubelet(u32),
    Addon(u32),
    Service(bool),
    Neighbour(bool),
    Replace(String),
    /// Of the neighbour, which a call then wakes.
    Sleep(u32),
    /// A second pool follows a pod from zero and back. The fault comes as it grows, or else as it shrinks.
    Autoscale {
        is_growing: bool,
    },
    Restore(u32),
    Rotate,
}

const BURST: &str = "kubectl get nodes -l windlass.dev/pool=burst -o name";
const EDGE: &str = "kubectl --kubeconfig edge.kubeconfig --request-timeout 20s";

fn add_neighbour(lab: &Lab) -> String {
    let spec = json!({"release": "v1.34.3", "controlPlane": {"hosts": {"sandbox": {}}}});
    lab.apply("Cluster", "edge", spec);
    "windlass why cluster edge".into()
}

impl Edit {
    pub fn choose(random: &mut StdRng, machines: &[Value]) -> Self {
        // Those that take minutes come seldom.
        match random.random_range(0..30) {
            0..3 => Self::Scale(random.random_range(1..=3)),
            3..6 => Self::Sysctl(random.random_range(1000..9000)),
            6..9 => Self::Kubelet(random.random_range(50..100)),
            9..12 => Self::Addon(random.random()),
            12..15 => Self::Service(random.random()),
            15..18 => Self::Neighbour(random.random()),
            18..21 => Self::Replace(text(machines.choose(random).unwrap(), "/metadata/name")),
            21..25 => Self::Sleep(random.random()),
            25..28 => Self::Autoscale {
                is_growing: random.random(),
            },
            28 => Self::Restore(random.random()),
            _ => Self::Rotate,
        }
    }

    /// For how long it is still under way, roughly.
    pub fn duration(&self) -> Duration {
        Duration::from_secs(match self {
            Self::Rotate => 90,
            Self::Restore(_) => 20,
            Self::Autoscale { .. } => 8,
            _ => 3,
        })
    }

    /// Does what must come before it, with no fault.
    pub fn prepare(&self, lab: &Lab) {
        match self {
            Self::Sleep(mark) => {
                lab.until(&add_neighbour(lab));
                lab.sh(&format!("windlass kubeconfig edge >edge.kubeconfig; {EDGE} create configmap mark-{mark}"));
            }
            Self::Autoscale { is_growing } => {
                let autoscaling = json!({"min": 0, "max": 1, "scaleDownAfterSeconds": 3});
                lab.apply("NodePool", "burst", json!({"cluster": "demo", "replicas": 0, "autoscaling": autoscaling, "hosts": {"sandbox": {}}}));
                let container = json!({"name": "c", "image": BUSYBOX, "args": ["sleep", "99999"]});
                let pod = json!({"nodeSelector": {"windlass.dev/pool": "burst"}, "terminationGracePeriodSeconds": 1, "containers": [container]});
                let labels = json!({"app": "burst"});
                let spec = json!({"replicas": u8::from(!is_growing), "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
                lab.write("burst.json", json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "burst"}, "spec": spec}).to_string());
                lab.sh("kubectl apply -f burst.json; kubectl rollout status deployment/burst --timeout 120s");
            }
            Self::Restore(mark) => drop(lab.sh(&format!(
                "kubectl create secret generic kept-{mark}; windlass backup demo --wait; kubectl create secret generic undone"
            ))),
            _ => {}
        }
    }

    /// Returns scripts that succeed, one after the other, once the edit has had its effect.
    pub fn make(&self, lab: &Lab) -> Vec<String> {
        let on_workers = |script: String| {
            format!(
                "for node in $(kubectl get nodes -o name); do windlass sandbox exec ${{node#*/}} -- sh -c '{script}'; done"
            )
        };
        let effect = match self {
            Self::Scale(count) => {
                lab.patch("nodepool/demo-workers", json!({"replicas": count}));
                format!("test $(kubectl get nodes -o name | wc -l) = {count}")
            }
            Self::Sysctl(value) => {
                lab.apply(
                    "NodePolicy",
                    "live",
                    json!({"pool": "demo-workers", "sysctls": {"net.core.somaxconn": value.to_string()}}),
                );
                on_workers(format!("grep -x {value} /proc/sys/net/core/somaxconn"))
            }
            Self::Kubelet(pods) => {
                lab.apply(
                    "NodePolicy",
                    "kubelet",
                    json!({"pool": "demo-workers", "kubelet": {"maxPods": pods}}),
                );
                format!(
                    "test $(kubectl get nodes -o jsonpath={{..capacity.pods}} | xargs -n 1 | sort -u | xargs | tr ' ' _) = {pods}"
                )
            }
            Self::Addon(value) => {
                let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "addon", "namespace": "kube-system"}, "data": {"v": value.to_string()}});
                lab.apply(
                    "Addon",
                    "note",
                    json!({"cluster": "demo", "manifests": map.to_string()}),
                );
                format!(
                    "kubectl -n kube-system get configmap addon -o jsonpath={{.data.v}} | grep -x {value}"
                )
            }
            Self::Service(true) => {
                lab.sh(
                    "kubectl create service loadbalancer web --tcp 80 --dry-run=client -o json | kubectl apply -f -",
                );
                "windlass get claim $(kubectl get service web -o jsonpath={..ingress[0].ip} | grep . || echo none)"
                    .into()
            }
            Self::Service(false) => {
                lab.sh("kubectl delete service web --ignore-not-found");
                "test -z \"$(windlass get claims -o json | grep LoadBalancer)\"".into()
            }
            Self::Neighbour(true) => add_neighbour(lab),
            Self::Neighbour(false) => {
                lab.sh(&format!(
                    "{HUB} delete cluster edge --ignore-not-found --wait=false"
                ));
                format!(
                    "test -z \"$({HUB} get clusters,machines,hosts,secrets -o name | grep edge)\""
                )
            }
            Self::Replace(machine) => {
                lab.sh(&format!("windlass delete machine {machine}"));
                format!(
                    "test -z \"$({HUB} get machine/{machine} host/{machine} --ignore-not-found -o name)\""
                )
            }
            Self::Sleep(mark) => {
                lab.sh("windlass sleep edge");
                let asleep = "windlass status edge | grep -E '^cluster/edge +Asleep'";
                return vec![
                    asleep.into(),
                    format!("{EDGE} get configmap mark-{mark}; windlass why cluster edge"),
                ];
            }
            Self::Autoscale { is_growing } => {
                let scale =
                    |replicas: u8| format!("kubectl scale deployment burst --replicas {replicas}");
                lab.sh(&scale(u8::from(*is_growing)));
                let grown = is_growing
                    .then(|| "kubectl rollout status deployment/burst --timeout 1s".into());
                let shrunk = format!(
                    "{}; nodes=$({BURST}); machines=$({HUB} get machines -o name); [[ -z $nodes && $machines != *burst* ]]",
                    scale(0)
                );
                return grown.into_iter().chain([shrunk]).collect();
            }
            Self::Restore(mark) => {
                lab.sh("windlass restore demo --yes");
                format!(
                    "names=$(kubectl get secrets -o name --request-timeout 5s); [[ $names == *kept-{mark}* && $names != *undone* ]]"
                )
            }
            Self::Rotate => {
                let keys =
                    |field| format!("{HUB} get cluster demo -o jsonpath={{.status.keys.{field}}}");
                let before = lab.sh(&keys("authority"));
                lab.sh("windlass rotate demo --yes");
                // Each of these gets the time that any other edit does.
                let stages = ["Trusting", "Signing"];
                let has_left = |count| {
                    format!(
                        "stage=$({}); [[ $stage != @({}) ]]",
                        keys("rotation.stage"),
                        stages[..count].join("|")
                    )
                };
                let done = format!(
                    "now=$({}); stage=$({}); [[ $now != '{before}' && -z $stage ]]",
                    keys("authority"),
                    keys("rotation.stage")
                );
                return vec![has_left(1), has_left(2), done];
            }
        };
        vec![effect]
    }
}
