//! What one scrape says. All but the hub's own activity is read from the world at that moment.

use std::collections::HashSet;

use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use windlass_api::objects::{Judged, Part};
use windlass_api::{Code, Key, Kind, MachineId, Meta, Severity};
use windlass_linux::files;
use windlass_plan::{Contact, World};

use crate::hub::Hub;

type Labels = Vec<(&'static str, String)>;

struct Gauges(Family<Labels, Gauge>);

impl Gauges {
    fn new(registry: &mut Registry, name: &str, help: &str) -> Self {
        let family = Family::default();
        registry.register(name, help, family.clone());
        Self(family)
    }

    fn set(&self, labels: &Labels, value: impl Into<i64>) {
        self.0.get_or_create(labels).set(value.into());
    }

    /// Keeps the highest value that is given for these labels.
    fn raise(&self, labels: &Labels, value: i64) {
        let gauge = self.0.get_or_create_owned(labels);
        gauge.set(gauge.get().max(value));
    }
}

/// An object's namespace, if it has one, and its name.
fn labels_of(key: &Key) -> Labels {
    let namespace = key
        .namespace
        .iter()
        .map(|name| ("namespace", name.to_string()));
    namespace.chain([("name", key.name.to_string())]).collect()
}

pub(super) fn collect(hub: Option<&Hub>) -> Registry {
    let mut registry = Registry::with_prefix("windlass");
    let help = "Whether this hub has the Lease, and is not paused";
    let is_active = hub.is_some_and(|hub| !hub.is_paused());
    Gauges::new(&mut registry, "hub_active", help).set(&vec![], is_active);
    let Some(hub) = hub else {
        return registry;
    };
    let help = "How long each plan takes";
    registry.register("plan_seconds", help, hub.activity.plans.clone());
    let help = "The writes that plans have called for";
    registry.register("store_writes", help, hub.activity.writes.clone());
    hub.world(|world| {
        describe_health(&mut registry, world);
        describe_clusters(&mut registry, world);
        describe_backups(&mut registry, world);
        describe_networks(&mut registry, world);
    });
    describe_hubs(&mut registry, hub);
    if let Ok(Some(taken)) = files::load::<Timestamp>(&hub.folder.backed_up()) {
        let help = "When the hub's schedule has last backed it up";
        let backed_up = Gauges::new(&mut registry, "hub_backup_timestamp_seconds", help);
        backed_up.set(&vec![], taken.as_second());
    }
    registry
}

fn describe_hubs(registry: &mut Registry, hub: &Hub) {
    let help = "Whether each hub is active or could take over, with nothing missing";
    let ready = Gauges::new(registry, "hub_member_ready", help);
    let Some(group) = &hub.group else {
        return ready.set(
            &vec![("address", hub.settings.address.host.to_string())],
            true,
        );
    };
    for standing in group.standings.borrow().iter() {
        let labels = vec![("address", standing.node.to_string())];
        ready.set(&labels, standing.trouble.is_none());
    }
}

/// Only what is wrong has a series for each object, so a fleet that is well has few.
struct HealthGauges {
    objects: Gauges,
    stalled: Gauges,
    notices: Gauges,
}

impl HealthGauges {
    fn add<'w, T: Judged + 'w>(&self, all: impl Iterator<Item = &'w T>) {
        let mut counts = [0, 0];
        for object in all {
            counts[usize::from(object.is_ready())] += 1;
            let Some(health) = object.health() else {
                continue;
            };
            let labels = |code: Code| {
                let mut labels = labels_of(&object.key());
                labels.insert(labels.len() - 1, ("kind", T::KIND.to_string()));
                labels.push(("code", code.to_string()));
                labels
            };
            for wait in &health.waits {
                let finding = &wait.finding;
                // A wait for another object would repeat that one's alert, but a claim has none.
                let is_own =
                    !finding.code.is_pointer() || finding.subject.kind == Kind::AddressClaim;
                if is_own && finding.severity > Severity::Info {
                    let lasted = Timestamp::now().duration_since(wait.since);
                    self.stalled.raise(&labels(finding.code), lasted.as_secs());
                }
            }
            for notice in &health.notices {
                self.notices.set(&labels(notice.code), 1);
            }
        }
        for (ready, count) in ["false", "true"].into_iter().zip(counts) {
            let labels = vec![("kind", T::KIND.to_string()), ("ready", ready.into())];
            self.objects.set(&labels, count);
        }
    }
}

fn describe_health(registry: &mut Registry, World { objects, .. }: &World) {
    let stalled = "How long a wait that is past its deadline has lasted";
    let notice = "What `windlass why` notes of an object, although it blocks nothing";
    let health = HealthGauges {
        objects: Gauges::new(registry, "objects", "How many objects there are"),
        stalled: Gauges::new(registry, "stalled_seconds", stalled),
        notices: Gauges::new(registry, "notice", notice),
    };
    health.add(objects.releases.values());
    health.add(objects.networks.values());
    health.add(objects.clusters.values());
    health.add(objects.pools.values());
    health.add(objects.policies.values());
    health.add(objects.addons.values());
    health.add(objects.backups.values());
    health.add(objects.images.values());
    health.add(objects.restores.values());
    health.add(objects.templates.values());
    health.add(objects.machines.values());
    health.add(objects.hosts.values());
}

/// The Machines whose agents say that they serve.
fn serving(world: &World) -> HashSet<MachineId> {
    let mut serving = HashSet::new();
    for contact in world.contacts.values() {
        if let Contact::Reporting(report) = contact {
            let machines = report.machines.iter().filter(|(_, report)| report.serving);
            serving.extend(machines.map(|(id, _)| *id));
        }
    }
    serving
}

fn describe_clusters(registry: &mut Registry, world: &World) {
    let help = "Whether a cluster is what its spec asks for";
    let ready = Gauges::new(registry, "cluster_ready", help);
    let help = "Whether the hub hears of any API server of a cluster that serves";
    let serves = Gauges::new(registry, "cluster_serving", help);
    let help = "How often a cluster's schedule makes a backup";
    let backup_every = Gauges::new(registry, "backup_every_seconds", help);
    let help = "The size of a cluster's largest etcd database, rounded up to 8 MiB";
    let etcd_size = Gauges::new(registry, "etcd_size_bytes", help);
    let help = "The size at which a cluster's etcd takes no more writes";
    let etcd_limit = Gauges::new(registry, "etcd_limit_bytes", help);
    let serving = serving(world);
    for (key, cluster) in world.objects.clusters.iter() {
        let labels = labels_of(key);
        ready.set(&labels, cluster.is_ready());
        // One that sleeps is meant neither to serve nor to be backed up.
        let is_awake = !cluster.is_asleep();
        if cluster.is_initialized() && !cluster.is_deleting() && is_awake {
            let mut members = cluster.members().iter();
            serves.set(
                &labels,
                members.any(|member| serving.contains(&member.machine.uid)),
            );
        }
        if let Some(etcd) = cluster.status.as_ref().and_then(|status| status.etcd) {
            etcd_size.set(&labels, etcd.size.0.cast_signed());
            etcd_limit.set(&labels, etcd.limit.0.cast_signed());
        }
        if let Some(seconds) = cluster.backup_plan().period().filter(|_| is_awake) {
            backup_every.set(&labels, seconds);
        }
    }
}

fn describe_backups(registry: &mut Registry, World { objects, .. }: &World) {
    let help = "When a cluster's newest stored backup was taken";
    let newest = Gauges::new(registry, "backup_timestamp_seconds", help);
    for backup in objects.backups.values() {
        if let Some(file) = backup.file()
            && let Some(bound) = backup.bound_cluster()
            && let Some(cluster) = objects.clusters.with_uid(bound.uid)
        {
            newest.raise(&labels_of(&cluster.key()), file.taken.as_second());
        }
    }
}

fn describe_networks(registry: &mut Registry, world: &World) {
    let help = "How many addresses a Network has left to give";
    let free = Gauges::new(registry, "network_free_addresses", help);
    for (key, network) in world.objects.networks.iter() {
        if let Some(status) = &network.status
            && let Some(total) = status.total
        {
            let unclaimed = windlass_plan::taken_without_claim(world, network).len() as u64;
            let taken = status.used + status.skipped + unclaimed;
            free.set(&labels_of(key), total.saturating_sub(taken).cast_signed());
        }
    }
}
