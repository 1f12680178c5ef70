//! A fleet on simulated hosts, under the real hub and store that `bench/fleet` has started.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod hosts;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use serde_json::{Value, json};
use windlass_api::joining::{Application, Invitation, Token};
use windlass_api::objects::ServiceReference;
use windlass_api::operator::{ADDRESS_KEY, AUTHORITY_KEY, HUB};
use windlass_api::protocol::ServiceReport;
use windlass_api::{Kind, Name, SYSTEM_NAMESPACE, Uid};
use windlass_client::hub::{HubClient, send};
use windlass_client::{invitations, store};
use windlass_pki::keys::{self, Claims};

const HOSTS_EACH: usize = 5;
const HOSTS_A_TOKEN: usize = 25;
const CHANGES: usize = 200;
const IDLE: Duration = Duration::from_secs(30);

/// The processes of the hub and of its store.
const PARTS: [(&str, &str); 2] = [("hub", "^windlass hub$"), ("store", "state/store/")];

fn files_of(pattern: &str, file: &str) -> Vec<String> {
    let pids = String::from_utf8(
        Command::new("pgrep")
            .args(["-f", pattern])
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    pids.lines()
        .map(|pid| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap())
        .collect()
}

fn cpu_seconds() -> [f64; 2] {
    let ticks = |stat: &String| {
        stat.rsplit(") ")
            .next()
            .unwrap()
            .split(' ')
            .skip(11)
            .take(2)
            .map(|it| it.parse::<f64>().unwrap())
            .sum::<f64>()
    };
    PARTS.map(|(_, pattern)| files_of(pattern, "stat").iter().map(ticks).sum::<f64>() / 100.0)
}

fn cpu_since(before: [f64; 2]) -> String {
    let now = cpu_seconds();
    format!(
        "CPU: hub {:.1} s, store {:.1} s",
        now[0] - before[0],
        now[1] - before[1]
    )
}

fn mebibytes(pattern: &str, field: &str) -> u64 {
    let kilobytes = |status: &String| {
        status
            .split_once(field)
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    files_of(pattern, "status")
        .iter()
        .map(kilobytes)
        .sum::<u64>()
        >> 10
}

/// The sum of the series that start with `prefix`.
fn sum(metrics: &str, prefix: &str) -> f64 {
    metrics
        .lines()
        .filter(|line| line.starts_with(prefix))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

async fn hub_metrics() -> String {
    let http = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    http.get(format!(
        "http://{}/metrics",
        std::env::var("WINDLASS_METRICS").unwrap()
    ))
    .send()
    .await
    .unwrap()
    .text()
    .await
    .unwrap()
}

async fn until_ready(kind: Kind, count: usize) {
    let (began, series) = (
        Instant::now(),
        format!("windlass_objects{{kind=\"{kind}\",ready=\"true\"}}"),
    );
    while sum(&hub_metrics().await, &series) < count as f64 {
        assert!(
            began.elapsed() < Duration::from_secs(900),
            "{}",
            hub_metrics().await
        );
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// By the store's own count, for each resource but Leases.
async fn writes(client: &Client) -> BTreeMap<String, f64> {
    let metrics = client
        .request_text(http::Request::get("/metrics").body(Vec::new()).unwrap())
        .await
        .unwrap();
    let is_write = |line: &&str| {
        ["POST", "PUT", "PATCH", "APPLY", "DELETE"]
            .iter()
            .any(|verb| line.contains(&format!("verb=\"{verb}\"")))
    };
    let mut counts = BTreeMap::new();
    for line in metrics
        .lines()
        .filter(|line| line.starts_with("apiserver_request_total"))
        .filter(is_write)
    {
        let resource = line
            .split_once(",resource=\"")
            .unwrap()
            .1
            .split('"')
            .next()
            .unwrap();
        *counts.entry(resource.to_owned()).or_default() += sum(line, "");
    }
    counts.retain(|resource, _| resource != "leases");
    counts
}

async fn writes_since(client: &Client, before: BTreeMap<String, f64>) -> String {
    let more = writes(client)
        .await
        .into_iter()
        .map(|(resource, count)| (count - before.get(&resource).unwrap_or(&0.0), resource));
    let more = Vec::from_iter(more.filter(|(count, _)| *count > 0.0));
    format!(
        "{} writes {more:?}",
        more.iter().fold(0.0, |all, it| all + it.0)
    )
}

async fn create(client: &Client, kind: Kind, name: String, spec: Value) {
    let object = json!({"apiVersion": windlass_api::API_VERSION, "kind": kind.as_str(), "metadata": {"name": name}, "spec": spec});
    let api = store::api(client, kind, Some(&Name::fixed("default")));
    api.create(
        &Default::default(),
        &serde_json::from_value(object).unwrap(),
    )
    .await
    .unwrap();
}

async fn join(client: &Client, count: usize, agent: impl Fn(HubClient, Ipv4Addr) -> hosts::Agent) {
    let sign = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM_NAMESPACE)
        .get(HUB)
        .await
        .unwrap()
        .data
        .unwrap();
    let (hub, authority) = (sign[ADDRESS_KEY].parse().unwrap(), &sign[AUTHORITY_KEY]);
    let batch = async |first: usize| {
        let token = Token {
            secret: Uid::random(),
            authority: Claims::of_pem(authority).unwrap().key,
        };
        let role = if (first / HOSTS_A_TOKEN).is_multiple_of(HOSTS_EACH) {
            "plane"
        } else {
            "worker"
        };
        let (secret, expires, labels) = (
            invitations::digest(&token),
            jiff::Timestamp::MAX,
            [("role".into(), role.into())].into(),
        );
        let (namespaces, spent_by, enrolled) = Default::default();
        let terms = Invitation {
            is_for_hub: false,
            secret,
            expires,
            uses: HOSTS_A_TOKEN,
            approve: true,
            labels,
            namespaces,
            spent_by,
            enrolled,
        };
        invitations::create(client, &terms).await.unwrap();
        for index in first..count.min(first + HOSTS_A_TOKEN) {
            let address = Ipv4Addr::from_bits(Ipv4Addr::new(10, 1, 0, 1).to_bits() + index as u32);
            let hub = HubClient::new(
                &hub,
                authority,
                &keys::new_authority("simulated").unwrap(),
                None,
            )
            .unwrap();
            let inventory = windlass_model::Host::new(None, address).inventory;
            send(hub.post("enrol").json(&Application {
                token,
                name: None,
                address,
                inventory,
                kubeadm: None,
                files: Default::default(),
            }))
            .await
            .unwrap();
            tokio::spawn(agent(hub, address).run());
        }
    };
    stream::iter((0..count).step_by(HOSTS_A_TOKEN))
        .for_each_concurrent(4, batch)
        .await;
    until_ready(Kind::Host, count).await;
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    windlass_pki::tls::init();
    let count: usize = std::env::var("CLUSTERS")
        .expect("run bench/fleet")
        .parse()
        .unwrap();
    let home = PathBuf::from(std::env::var_os("WINDLASS_HOME").unwrap());
    let client = windlass_client::kubernetes::follow(home.join("hub.kubeconfig"))
        .await
        .unwrap();
    let (clusters, assigned) = (hosts::Clusters::default(), std::sync::Arc::default());
    let public_key = keys::public_key(&keys::new_key().unwrap()).unwrap();

    let (began, cpu) = (Instant::now(), cpu_seconds());
    let agent = |hub, address| hosts::Agent {
        hub,
        address,
        clusters: clusters.clone(),
        public_key: public_key.clone(),
        assigned: Clone::clone(&assigned),
    };
    join(&client, count * HOSTS_EACH, agent).await;
    println!(
        "{} simulated hosts joined in {:.1?}; {}",
        count * HOSTS_EACH,
        began.elapsed(),
        cpu_since(cpu)
    );

    let network = json!({"cidr": "10.2.0.0/16", "ranges": ["10.2.0.1-10.2.255.254"], "purposes": ["ControlPlane", "LoadBalancer"]});
    create(&client, Kind::Network, "fleet".into(), network).await;
    let (written, began, cpu) = (writes(&client).await, Instant::now(), cpu_seconds());
    let hosts = |role| json!({"selector": {"matchLabels": {"role": role}}});
    let one = async |index| {
        let (name, plane) = (
            format!("c{index}"),
            json!({"network": "fleet", "hosts": hosts("plane")}),
        );
        let spec = json!({"release": "v1.34.3", "controlPlane": plane, "backup": {"enabled": false}, "loadBalancer": {"network": "fleet"}});
        create(&client, Kind::Cluster, name.clone(), spec).await;
        create(
            &client,
            Kind::NodePool,
            name.clone(),
            json!({"cluster": name, "replicas": HOSTS_EACH - 1, "hosts": hosts("worker")}),
        )
        .await;
    };
    stream::iter(0..count).for_each_concurrent(4, one).await;
    until_ready(Kind::Cluster, count).await;
    println!(
        "{count} clusters Ready in {:.1?}; {}; {}",
        began.elapsed(),
        cpu_since(cpu),
        writes_since(&client, written).await
    );

    tokio::time::sleep(IDLE / 3).await;
    let (written, cpu) = (writes(&client).await, cpu_seconds());
    tokio::time::sleep(IDLE).await;
    println!(
        "idle for {IDLE:?}: {}; {}",
        cpu_since(cpu),
        writes_since(&client, written).await
    );

    // `bench/console` measures with the fleet as it is now, while its hosts go on reporting.
    if let Some(script) = std::env::var_os("CONSOLE_BENCHMARK") {
        let node = tokio::process::Command::new("node").arg(script).status();
        return assert!(node.await.unwrap().success());
    }

    // A spoke sees a new Service, and a worker is told to probe an address for it. The hub stores a claim in between.
    let (models, mut delays) = (Vec::from_iter(clusters.lock().unwrap().clone()), Vec::new());
    let before = hub_metrics().await;
    for (cluster, model) in models.iter().cycle().take(CHANGES) {
        let (service, changed) = (
            json!({"namespace": "default", "name": "web", "uid": Uid::random()}),
            Instant::now(),
        );
        let service: ServiceReference = serde_json::from_value(service).unwrap();
        let asker = ServiceReport {
            service,
            families: vec![windlass_api::Family::IPv4],
            ports: ["80/TCP".into()].into(),
            sharing_key: None,
            asks: Ok(None),
            has: None,
            health_port: None,
            node_ports: None,
        };
        model.send_modify(|model| {
            let inside = model.clusters.get_mut(cluster).unwrap();
            inside.services.insert(asker.service.uid, asker);
        });
        delays.push(loop {
            match assigned.lock().unwrap()[cluster].checked_duration_since(changed) {
                Some(delay) => break delay,
                None => assert!(changed.elapsed() < IDLE, "no assignment has come"),
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        });
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    delays.sort();
    let after = hub_metrics().await;
    let [seconds, plans] = ["windlass_plan_seconds_sum", "windlass_plan_seconds_count"]
        .map(|it| sum(&after, it) - sum(&before, it));
    let (median, worst) = (delays[CHANGES / 2], delays[CHANGES * 99 / 100 - 1]);
    println!(
        "change to assignment: median {median:.1?}, 99th percentile {worst:.1?}; {plans} plans of {:.1} ms",
        seconds / plans * 1e3
    );
    for (part, pattern) in PARTS {
        println!(
            "{part}: {} MiB resident, {} MiB at its peak",
            mebibytes(pattern, "VmRSS:"),
            mebibytes(pattern, "VmHWM:")
        );
    }
}
