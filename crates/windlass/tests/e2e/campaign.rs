//! Random edits under random faults, on real sandboxes. `WINDLASS_SEED` chooses them, and `WINDLASS_FAULTS` how many.
//!
//! A seed fixes what is done, but not how it interleaves with the clusters' own work.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use windlass_api::Code;

use crate::lab::{BUSYBOX, DEMO, HUB, Lab};
use crate::witness::Witness;

const MORTALS: [&str; 10] = [
    "windlass hub",
    "windlass internal keeper",
    "windlass agent",
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "containerd",
    "kubelet",
    "kube-proxy",
];

#[derive(Debug)]
enum Edit {
    Scale(u32),
    Sysctl(u32),
    Kubelet(u32),
    Addon(u32),
    Service(bool),
    Neighbour(bool),
    Replace(String),
}

#[derive(Debug)]
#[expect(dead_code, reason = "names are for the log")]
enum Fault {
    Kill(u32, String),
    PowerOff(String),
    /// A host, and its cable.
    Partition(String, String),
    /// Under the hub, its store and every sandbox at once.
    FullDisk,
}

fn text(object: &Value, pointer: &str) -> String {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
        .into()
}

fn demo_machines(lab: &Lab) -> Vec<Value> {
    lab.items("machines")
        .into_iter()
        .filter(|machine| machine["spec"]["cluster"]["name"] == "demo")
        .collect()
}

impl Edit {
    fn choose(random: &mut StdRng, machines: &[Value]) -> Self {
        match random.random_range(0..7) {
            0 => Self::Scale(random.random_range(1..=3)),
            1 => Self::Sysctl(random.random_range(1000..9000)),
            2 => Self::Kubelet(random.random_range(50..100)),
            3 => Self::Addon(random.random()),
            4 => Self::Service(random.random()),
            5 => Self::Neighbour(random.random()),
            _ => Self::Replace(text(machines.choose(random).unwrap(), "/metadata/name")),
        }
    }

    /// Returns a script that succeeds once the edit has had its effect.
    fn make(&self, lab: &Lab) -> String {
        let on_workers = |script: String| {
            format!(
                "for node in $(kubectl get nodes -o name); do windlass sandbox exec ${{node#*/}} -- sh -c '{script}'; done"
            )
        };
        match self {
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
            Self::Neighbour(true) => {
                lab.apply(
                    "Cluster",
                    "edge",
                    json!({"release": "v1.34.3", "controlPlane": {"hosts": {"sandbox": {}}}}),
                );
                "windlass why cluster edge".into()
            }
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
        }
    }
}

impl Fault {
    fn choose(random: &mut StdRng, lab: &Lab, machines: &[Value]) -> Self {
        let host = text(machines.choose(random).unwrap(), "/spec/host");
        match random.random_range(0..10) {
            0..5 => {
                let pid = *lab
                    .pids(MORTALS.choose(random).unwrap())
                    .choose(random)
                    .unwrap();
                Self::Kill(
                    pid,
                    lab.processes()
                        .remove(&pid)
                        .unwrap_or_default()
                        .chars()
                        .take(160)
                        .collect(),
                )
            }
            5..7 => Self::PowerOff(host),
            7..9 => {
                let uid = lab.sh(&format!(
                    "{HUB} get host {host} -o jsonpath={{.metadata.uid}}"
                ));
                Self::Partition(host, format!("wl{uid:.8}b"))
            }
            _ => Self::FullDisk,
        }
    }

    /// The scripts that cause it and end it. The edit may have taken its victim away first.
    fn scripts(&self) -> (String, String) {
        let power = |host, off| {
            format!(
                "{HUB} patch host {host} --type merge -p '{{\"spec\": {{\"poweredOff\": {off}}}}}' || ! {HUB} get host {host}"
            )
        };
        let link = |cable, how| format!("ip link set {cable} {how} || ! ip link show {cable}");
        match self {
            Self::Kill(pid, _) => (
                format!("kill -9 {pid} || ! test -e /proc/{pid}"),
                "windlass up --hub-only".into(),
            ),
            Self::PowerOff(host) => (power(host, true), power(host, false)),
            Self::Partition(_, cable) => (link(cable, "down"), link(cable, "up")),
            Self::FullDisk => (
                "! cat /dev/zero > state/ballast".into(),
                "rm -f state/ballast".into(),
            ),
        }
    }

    fn host(&self) -> Option<&str> {
        if let Self::PowerOff(host) | Self::Partition(host, _) = self {
            Some(host)
        } else {
            None
        }
    }

    /// Whether it may end a process of this Machine.
    fn reaches(&self, machine: &Value, process: u32) -> bool {
        match self {
            Self::Kill(pid, _) => *pid == process,
            Self::PowerOff(host) => machine["spec"]["host"] == **host,
            Self::Partition(..) => false,
            Self::FullDisk => true,
        }
    }
}

/// Whatever is not ready says why, and says so loudly once that has lasted too long.
fn check_waits_are_named(lab: &Lab) {
    /// Seconds in which a hub or a store that has been killed is back.
    const RESTART: i64 = 20;
    let now = Timestamp::now();
    let listed = lab.until(&format!(
        "{HUB} get clusters,nodepools,machines,hosts -o json --request-timeout 3s"
    ));
    for object in serde_json::from_str::<Value>(&listed).unwrap()["items"]
        .as_array()
        .unwrap()
    {
        let ready = text(object, "/status/conditions/0/status");
        assert!(
            ready.is_empty() || ready == "True" || !text(object, "/status/waits/0/fix").is_empty(),
            "{object}"
        );
        for wait in object["status"]["waits"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["severity"] == "info")
        {
            let lasted = now
                .duration_since(text(wait, "/since").parse().unwrap())
                .as_secs();
            let code: Code = serde_json::from_value(wait["code"].clone()).unwrap();
            assert!(
                !code.deadline().is_zero(),
                "an error is only noted: {object}"
            );
            assert!(
                lasted <= code.deadline().as_secs() + RESTART,
                "a wait is past its deadline: {object}"
            );
        }
    }
}

/// Each Node, sandbox, address and member of etcd belongs to exactly one Machine.
fn check_ownership(lab: &Lab) {
    let all = |objects: &[Value], pointer: &str| {
        BTreeSet::from_iter(objects.iter().map(|it| text(it, pointer)))
    };
    let (machines, hosts) = (lab.items("machines"), lab.items("hosts"));
    let (workers, replicas): (Vec<_>, Vec<_>) = demo_machines(lab)
        .into_iter()
        .partition(|it| it["spec"]["role"] == "Worker");
    let providers = lab.sh("kubectl get nodes -o jsonpath={..providerID}");
    let of_nodes = BTreeSet::from_iter(
        providers
            .split(' ')
            .map(|id| id.rsplit('/').next().unwrap().to_owned()),
    );
    assert_eq!(of_nodes, all(&workers, "/metadata/uid"));
    assert_eq!(
        all(&hosts, "/spec/bindings/0/machine/uid"),
        all(&machines, "/metadata/uid")
    );
    assert_eq!(all(&hosts, "/spec/address").len(), hosts.len());
    assert!(all(&lab.items("claims"), "/spec/address").is_superset(&all(&hosts, "/spec/address")));
    assert_eq!(
        lab.sh("ls state/sandboxes | wc -l"),
        hosts.len().to_string()
    );
    let ask = "cd /var/lib/windlass/machines/*/secrets; \
        curl -s --cacert etcd-ca.crt --cert etcd.crt --key etcd.key -d {} https://127.0.0.1:12000/v3/cluster/member/list";
    let members = lab.sh(&format!(
        "windlass sandbox exec {} -- sh -c '{ask}'",
        text(&replicas[0], "/spec/host")
    ));
    let members: Value = serde_json::from_str(&members).unwrap();
    assert_eq!(
        (
            all(members["members"].as_array().unwrap(), "/name"),
            replicas.len()
        ),
        (all(&replicas, "/metadata/uid"), 3)
    );
}

fn round(lab: &Lab, random: &mut StdRng, number: u64) {
    let (machines, running) = (demo_machines(lab), lab.processes());
    let (edit, fault) = (
        Edit::choose(random, &machines),
        Fault::choose(random, lab, &machines),
    );
    let [delay, lasts] = [
        3000,
        if random.random_ratio(1, 8) {
            45_000
        } else {
            6000
        },
    ]
    .map(|most| Duration::from_millis(random.random_range(0..most)));
    let is_hub_away = random.random_ratio(1, 4) && fault.host().is_some();
    eprintln!(
        "fault {number}: {edit:?}; after {delay:?}, {fault:?} for {lasts:?}; hub away: {is_hub_away}"
    );
    let (witness, (cause, end)) = (Witness::start(lab, "api $KUBECONFIG"), fault.scripts());
    let effect = edit.make(lab);
    std::thread::sleep(delay);
    lab.sh(&cause);
    if is_hub_away {
        std::thread::sleep(delay);
        lab.stop_hub();
    }
    std::thread::sleep(lasts);
    // While a member is being replaced, one more that is away may rightly cost the quorum.
    let is_replica = |name: &str| {
        machines
            .iter()
            .any(|it| it["metadata"]["name"] == name && it["spec"]["role"] != "Worker")
    };
    let is_second = |going: &str| {
        is_replica(going)
            && fault
                .host()
                .is_some_and(|host| host != going && is_replica(host))
    };
    if !matches!(fault, Fault::FullDisk)
        && !matches!(&edit, Edit::Replace(going) if is_second(going))
    {
        witness.until_answered();
    }
    if is_hub_away {
        lab.sh("windlass up --hub-only");
    } else if !matches!(fault, Fault::FullDisk) {
        check_waits_are_named(lab);
    }
    lab.until(&end);

    lab.until(&format!(
        "{effect}; windlass why cluster demo; {HUB} wait machines,hosts --all --for condition=Ready --timeout 0"
    ));
    witness.saw_no_harm();
    lab.until("kubectl delete --raw /api/v1/namespaces/default/configmaps");
    lab.until("kubectl exec deployment/app -- busybox true && windlass why cluster demo");
    check_ownership(lab);
    let (now, kept) = (lab.processes(), demo_machines(lab));
    for machine in &machines {
        let (name, is_worker) = (
            text(machine, "/metadata/name"),
            machine["spec"]["role"] == "Worker",
        );
        let is_kept = kept
            .iter()
            .any(|it| it["metadata"]["uid"] == machine["metadata"]["uid"]);
        match &edit {
            Edit::Replace(going) if *going == name => continue,
            Edit::Scale(count) if is_worker && !is_kept && machines.len() > 3 + *count as usize => {
                continue;
            }
            Edit::Kubelet(_) if is_worker && is_kept => continue,
            _ => assert!(is_kept, "no one has asked for {name} to go"),
        }
        // A controller that loses its election ends itself.
        let folder = format!("/machines/{}/", text(machine, "/metadata/uid"));
        let is_its = |line: &str| line.contains(&folder) && !line.contains("--leader-elect");
        assert!(
            running.values().any(|line| is_its(line)),
            "{name} had no process"
        );
        for (pid, line) in running
            .iter()
            .filter(|(pid, line)| is_its(line) && !fault.reaches(machine, **pid))
        {
            assert!(
                now.contains_key(pid),
                "no one has asked for a restart of {line}"
            );
        }
    }
}

#[test]
fn random_edits_under_random_faults_converge_lose_no_write_and_leave_nothing() {
    let setting = |name, usual| {
        std::env::var(name).map_or(usual, |text: String| text.parse::<u64>().unwrap())
    };
    let (seed, faults) = (setting("WINDLASS_SEED", 1), setting("WINDLASS_FAULTS", 3));
    let (lab, mut random) = (Lab::new(), StdRng::seed_from_u64(seed));
    lab.sh("mkdir state && mount -t tmpfs -o size=4g,mode=700 campaign state");
    let kernel = "cat /proc/sys/vm/{overcommit_memory,panic_on_oom} /proc/sys/kernel/panic{,_on_oops} /proc/sys/net/core/somaxconn";
    let untouched = (lab.traces(), lab.sh(kernel));
    lab.write(
        "demo.yaml",
        DEMO.replace("controlPlane:", "controlPlane:\n    replicas: 3"),
    );
    lab.sh("windlass up -f demo.yaml");
    lab.load_busybox();
    lab.sh(&format!(
        "kubectl create deployment app --image {BUSYBOX} -- busybox sh -c 'trap exit TERM; busybox sleep 99999 & wait'"
    ));

    for number in 0..faults {
        round(&lab, &mut random, number);
    }

    // A line of a cluster's key is on its replicas, and in no other file or log.
    let replicas = demo_machines(&lab)
        .into_iter()
        .filter(|it| it["spec"]["role"] != "Worker");
    let folders = Vec::from_iter(
        replicas.map(|it| format!("/var/lib/windlass/machines/{}/", text(&it, "/metadata/uid"))),
    );
    let key = lab.sh(&format!(
        "sed -n 3p state/sandboxes/*/root{}secrets/ca.key",
        folders[0]
    ));
    let holders = lab
        .sh(&format!("grep -rlF -D skip -- {key} state/sandboxes/*/root/var/lib/windlass state/store/logs state/hub"));
    for file in holders.lines() {
        let within = folders
            .iter()
            .find_map(|folder| Some(file.split_once(folder)?.1));
        assert!(
            matches!(within, Some("secrets/ca.key" | "keys.json")),
            "{file}"
        );
    }
    lab.sh(&format!("{HUB} delete clusters --all --timeout 180s"));
    lab.until(&format!("left=$({HUB} get nodepools,nodepolicies,addons,machines,hosts,addressclaims,secrets -o name); test -z \"$left$(ls state/sandboxes)\""));
    lab.sh("windlass down --purge --yes");
    assert_eq!(
        ((lab.traces(), lab.sh(kernel)), lab.processes()),
        (untouched, Default::default())
    );
}
