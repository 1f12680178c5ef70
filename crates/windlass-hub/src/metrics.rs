//! `/metrics`, `/healthz` and `/readyz`, in plain HTTP on a port of their own. Metrics name every team's
//! clusters, so another machine gets them only with a token.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{ConnectInfo, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;
use jiff::Timestamp;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use windlass_api::objects::Judged;
use windlass_api::{Finding, Meta, Name, Severity};
use windlass_plan::{Contact, World};
use windlass_system::{Task, files, keys};

use crate::Hub;

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge>;

/// The hub, once it has the Lease and has listed the store.
pub(crate) type Seat = Arc<OnceLock<Arc<Hub>>>;

/// What the hub counts as it works. The rest is read from the world at each scrape.
pub(crate) struct Activity {
    pub plans: Histogram,
    writes: Family<Labels, Counter>,
}

impl Activity {
    pub fn new() -> Self {
        let writes = Family::<Labels, Counter>::default();
        ["done", "conflict", "failed"]
            .into_iter()
            .for_each(|it| drop(writes.get_or_create(&vec![("outcome", it.into())])));
        Self {
            plans: Histogram::new(exponential_buckets(0.001, 4.0, 7)),
            writes,
        }
    }

    pub fn wrote(&self, outcome: &str) {
        self.writes
            .get_or_create(&vec![("outcome", outcome.into())])
            .inc();
    }
}

/// It answers while the hub still waits for its Lease.
pub(crate) async fn serve(
    address: SocketAddr,
    folder: &std::path::Path,
    seat: Seat,
) -> Result<Task> {
    let path = folder.join("metrics.token");
    if !path.exists() {
        files::write(
            &path,
            windlass_api::Digest(keys::random()?).to_string(),
            files::PRIVATE,
        )?;
    }
    let header = keys::sha256(format!("Bearer {}", files::read(&path)?.trim()).as_bytes());
    let guarded = async move |ConnectInfo(caller): ConnectInfo<SocketAddr>,
                              headers: HeaderMap,
                              seat: State<Seat>| {
        let has_token = headers
            .get(AUTHORIZATION)
            .is_some_and(|shown| keys::sha256(shown.as_bytes()) == header);
        if has_token || caller.ip().to_canonical().is_loopback() {
            return metrics(seat).await.into_response();
        }
        (
            StatusCode::UNAUTHORIZED,
            "send the bearer token in hub/metrics.token of the hub's state folder\n",
        )
            .into_response()
    };
    let listener = tokio::net::TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot serve metrics at {address}"))?;
    let router = Router::new()
        .route("/metrics", get(guarded))
        .route("/healthz", get(alive))
        .route("/readyz", get(ready));
    Ok(Task::spawn(async {
        drop(
            axum::serve(
                listener,
                router
                    .with_state(seat)
                    .into_make_service_with_connect_info::<SocketAddr>(),
            )
            .await,
        )
    }))
}

/// Reading the state shows that nothing has got stuck while it holds that.
async fn alive(State(seat): State<Seat>) -> &'static str {
    seat.get().map_or("ok\n", |hub| hub.state.read(|_| "ok\n"))
}

async fn ready(State(seat): State<Seat>) -> (StatusCode, &'static str) {
    match seat.get().map(|hub| {
        hub.state
            .read(|state| (state.recalled.is_some(), state.has_settled))
    }) {
        Some((false, true)) => (StatusCode::OK, "ok\n"),
        Some((true, _)) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "paused until `windlass hub resume`\n",
        ),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the Lease\n"),
    }
}

async fn metrics(State(seat): State<Seat>) -> impl IntoResponse {
    let (mut registry, mut text) = (Registry::with_prefix("windlass"), String::new());
    let is_active = seat
        .get()
        .is_some_and(|hub| hub.state.read(|state| state.recalled.is_none()));
    gauges(
        &mut registry,
        "hub_active",
        "Whether this hub has the Lease, and is not paused",
    )
    .get_or_create(&vec![])
    .set(is_active.into());
    if let Some(hub) = seat.get() {
        registry.register(
            "plan_seconds",
            "How long each plan takes",
            hub.activity.plans.clone(),
        );
        registry.register(
            "store_writes",
            "The writes that plans have called for",
            hub.activity.writes.clone(),
        );
        hub.state
            .read(|state| describe(&mut registry, &state.world));
        if let Ok(Some(taken)) =
            files::load::<Timestamp>(&hub.settings.folder.join(crate::BACKED_UP))
        {
            let gauge = gauges(
                &mut registry,
                "hub_backup_timestamp_seconds",
                "When the hub's schedule has last backed it up",
            );
            gauge.get_or_create(&vec![]).set(taken.as_second());
        }
    }
    let status =
        encode(&mut text, &registry).map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::OK);
    (
        status,
        [(
            CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        text,
    )
}

fn gauges(registry: &mut Registry, name: &str, help: &str) -> Gauges {
    let family = Gauges::default();
    registry.register(name, help, family.clone());
    family
}

fn labels(namespace: Option<&Name>, rest: &[(&'static str, &dyn ToString)]) -> Labels {
    let rest = rest
        .iter()
        .map(|(label, value)| (*label, value.to_string()));
    namespace
        .map(|namespace| ("namespace", namespace.to_string()))
        .into_iter()
        .chain(rest)
        .collect()
}

/// Only what is wrong has a series for each object, so a fleet that is well has few.
struct Findings {
    objects: Gauges,
    stalled: Gauges,
    notices: Gauges,
}

impl Findings {
    fn add<'w, T: Judged + 'w>(&self, all: impl Iterator<Item = &'w T>) {
        let mut counts = [0, 0];
        for object in all {
            counts[usize::from(object.is_ready())] += 1;
            let Some(health) = object.health() else {
                continue;
            };
            let of = |code: &String| {
                labels(
                    object.key().namespace.as_ref(),
                    &[("kind", &T::KIND), ("name", &object.name()), ("code", code)],
                )
            };
            // A wait for another object would repeat that one's alert, but a claim has none.
            let is_own = |it: &Finding| {
                !it.code.starts_with("Dependency") || it.subject.starts_with("addressclaim/")
            };
            for it in health
                .waits
                .iter()
                .filter(|it| it.finding.severity > Severity::Info && is_own(&it.finding))
            {
                let longest = self.stalled.get_or_create_owned(&of(&it.finding.code));
                longest.set(
                    longest
                        .get()
                        .max(Timestamp::now().duration_since(it.since).as_secs()),
                );
            }
            health
                .notices
                .iter()
                .for_each(|notice| _ = self.notices.get_or_create(&of(&notice.code)).set(1));
        }
        for (is_ready, count) in [false, true].into_iter().zip(counts) {
            self.objects
                .get_or_create(&labels(None, &[("kind", &T::KIND), ("ready", &is_ready)]))
                .set(count);
        }
    }
}

/// The UIDs of the Machines whose agents say that they serve.
fn serving(world: &World) -> HashSet<windlass_api::Uid> {
    let reports = world.contacts.values().filter_map(|it| {
        if let Contact::Reporting(it) = it {
            Some(it)
        } else {
            None
        }
    });
    reports
        .flat_map(|report| &report.machines)
        .filter(|(_, it)| it.serving)
        .map(|(uid, _)| *uid)
        .collect()
}

fn describe(registry: &mut Registry, world @ World { objects, .. }: &World) {
    let findings = Findings {
        objects: gauges(registry, "objects", "How many objects there are"),
        stalled: gauges(
            registry,
            "stalled_seconds",
            "How long a wait that is past its deadline has lasted",
        ),
        notices: gauges(
            registry,
            "notice",
            "What `windlass why` notes of an object, although it blocks nothing",
        ),
    };
    findings.add(objects.releases.values());
    findings.add(objects.networks.values());
    findings.add(objects.clusters.values());
    findings.add(objects.pools.values());
    findings.add(objects.policies.values());
    findings.add(objects.addons.values());
    findings.add(objects.backups.values());
    findings.add(objects.machines.values());
    findings.add(objects.hosts.values());

    let ready = gauges(
        registry,
        "cluster_ready",
        "Whether a cluster is what its spec asks for",
    );
    let serves = gauges(
        registry,
        "cluster_serving",
        "Whether the hub hears of any API server of a cluster that serves",
    );
    let every = gauges(
        registry,
        "backup_every_seconds",
        "How often a cluster's schedule makes a backup",
    );
    let etcd_size = gauges(
        registry,
        "etcd_size_bytes",
        "The size of a cluster's largest etcd database, rounded up to 8 MiB",
    );
    let etcd_limit = gauges(
        registry,
        "etcd_limit_bytes",
        "The size at which a cluster's etcd takes no more writes",
    );
    let serving = serving(world);
    for (key, cluster) in objects.clusters.iter() {
        let labels = labels(key.namespace.as_ref(), &[("name", &key.name)]);
        ready.get_or_create(&labels).set(cluster.is_ready().into());
        if cluster.is_founded() && !cluster.is_deleting() {
            let is_serving = cluster
                .members()
                .iter()
                .any(|member| serving.contains(&member.machine.uid));
            serves.get_or_create(&labels).set(is_serving.into());
        }
        if let Some(etcd) = cluster.status.as_ref().and_then(|status| status.etcd) {
            etcd_size
                .get_or_create(&labels)
                .set(etcd.size.0.cast_signed());
            etcd_limit
                .get_or_create(&labels)
                .set(etcd.limit.0.cast_signed());
        }
        if let Some(seconds) = cluster.backup_plan().period() {
            every.get_or_create(&labels).set(seconds.into());
        }
    }
    let backed_up = gauges(
        registry,
        "backup_timestamp_seconds",
        "When a cluster's newest stored backup was taken",
    );
    for (backup, file) in objects
        .backups
        .values()
        .filter_map(|backup| Some((backup, backup.file()?)))
    {
        let key = backup.cluster_subject().key;
        if objects
            .clusters
            .get(&key)
            .zip(backup.bound_cluster())
            .is_some_and(|(it, bound)| it.id() == bound.uid)
        {
            let newest = backed_up
                .get_or_create_owned(&labels(key.namespace.as_ref(), &[("name", &key.name)]));
            newest.set(newest.get().max(file.taken.as_second()));
        }
    }
    let free = gauges(
        registry,
        "network_free_addresses",
        "How many addresses a Network has left to give",
    );
    for (key, network) in objects.networks.iter() {
        let Some(status) = &network.status else {
            continue;
        };
        let taken = windlass_plan::taken_without_claim(world, network).len() as u64;
        let left = status
            .total
            .saturating_sub(status.used + status.skipped + taken);
        free.get_or_create(&labels(None, &[("name", &key.name)]))
            .set(left.cast_signed());
    }
}
