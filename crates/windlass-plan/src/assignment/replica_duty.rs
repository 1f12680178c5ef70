//! What a control-plane replica, and so the spoke, is told.

use std::collections::BTreeMap;

use windlass_api::objects::{
    Announcer, Binding, Cluster, Host, Machine, NodeProgress, Phase, UpgradeStage, Usage,
};
use windlass_api::protocol::{
    AddonOrder, ApiRoute, ControlPlaneDuty, Grant, Marks, NodeOrder, Replication, SleepDuty,
};
use windlass_api::{AddonId, Addresses, Meta, ServiceId, Uid};

use crate::backup::source;
use crate::control_plane::limits;
use crate::facts::{
    View, addons, adoption, csi, keys, nodes, scaling, teardown, traffic, usability, versions,
};
use crate::network::services;
use crate::network::services::ServiceRefusals;

/// A replica runs only as a member, and only once its host's binding reserves the address that it may hold.
pub(super) fn of(
    view: &View,
    cluster: &Cluster,
    replica: &Machine,
    host: &Host,
    binding: &Binding,
    refusals: Option<&ServiceRefusals>,
) -> Option<ControlPlaneDuty> {
    let status = cluster.status.as_ref()?;
    let mut members = status.members.iter();
    members.find(|member| member.machine.uid == replica.id())?;
    if let Some(address) = status.api_address()
        && (binding.holds != Some(address) || view.is_reserved(address))
    {
        return None;
    }
    let claim = status
        .api_address()
        .and_then(|address| view.claim_on(address));
    let route = match claim.map_or(Some(Announcer::Segment), |claim| view.announcer_of(claim))? {
        Announcer::Bgp(bgp) => Some(ApiRoute {
            bgp: bgp.for_host(host.spec.address?),
            metric: replica.spec.ordinal,
        }),
        Announcer::Segment | Announcer::Avi(_) => None,
    };
    let holder = view.spoke_holder(cluster.id());
    let replication = || Replication {
        members: status.members.clone(),
        spoke_term: holder.and_then(|(holder, term)| (holder.id() == replica.id()).then_some(term)),
    };
    let mut duty = ControlPlaneDuty {
        limits: limits::allowance(cluster, replica, host),
        shares_host: replica.spec.hosts.selector.is_some(),
        ports: binding.ports?,
        user: binding.user?,
        may_start_empty: !status.initialized,
        certificate_names: cluster.spec.control_plane.certificate_names.clone(),
        replication: replica.spec.replicated.then(replication),
        route,
        is_pool_member: traffic::is_pool_member(view, cluster, host.spec.address?),
        services: grants(view, cluster, refusals),
        built_ins: addons::built_ins(view, cluster)?,
        addons: addon_orders(view, cluster),
        api_server: replica.spec.api_server.clone().into(),
        backups: source::orders(view, cluster, replica),
        restore: status
            .restore
            .filter(|restore| replica.spec.ordinal >= restore.first_ordinal),
        survey: wants_survey(view, cluster),
        cut_off: usability::cut_off(view, cluster),
        revoked: view.world.revoked_in(cluster.id()).collect(),
        orders: BTreeMap::new(),
        marks: BTreeMap::new(),
        previews: previews(view, cluster),
        adoption: adoption::duty(view, cluster, replica),
        old_nodes: adoption::old_nodes(view, cluster),
        scaling: (view.pools_of(cluster).into_iter())
            .filter_map(|pool| Some((pool.id(), scaling::order(view, pool)?)))
            .collect(),
        rotation: keys::order(cluster),
        sleep: sleep_duty(cluster),
        owner_labels: BTreeMap::new(),
    };
    let replaced = adoption::replaced(view, cluster).into_values();
    duty.orders
        .extend(replaced.map(|node| (node, NodeOrder::Drain)));
    for worker in view.workers_of(cluster.id()) {
        if cluster.spare().is_some() {
            duty.owner_labels.insert(worker.id(), worker.spec.labels());
        }
        if let Some(order) = teardown::node_order(view, worker) {
            duty.orders.insert(worker.id(), order);
        }
        if let Some(node) = view.progress_of(worker)
            && !worker.is_deleting()
        {
            duty.marks.insert(worker.id(), marks(view, worker, node));
        }
    }
    Some(duty)
}

fn sleep_duty(cluster: &Cluster) -> Option<SleepDuty> {
    let (asked, nap) = (cluster.spec.sleep, cluster.nap());
    (asked.is_some() || nap.is_some()).then(|| SleepDuty {
        idle_after_seconds: asked.and_then(|asked| asked.after_seconds),
        nap: nap.map(|nap| nap.since),
        is_requested: nap.is_some_and(|nap| nap.is_requested),
    })
}

fn marks(view: &View, worker: &Machine, node: &NodeProgress) -> Marks {
    let tuning = nodes::tuning(view, worker);
    Marks {
        revision: node.ordered_revision(),
        labels: tuning.labels,
        taints: tuning.taints.into_values().collect(),
        keeps_cordon: nodes::is_cordoned(node),
        is_on_trial: node.phase() == Some(Phase::Applying),
        is_new: node.is_new(),
        pod_trial: nodes::pod_trial_order(node),
    }
}

fn addon_orders(view: &View, cluster: &Cluster) -> BTreeMap<AddonId, AddonOrder> {
    let mut orders = BTreeMap::new();
    for addon in view.addons_of(cluster) {
        let is_bound = addon.bound_cluster().is_some() || addon.spec.cluster_selector.is_some();
        if is_bound && cluster.is_initialized() {
            let order = AddonOrder {
                name: addon.name(),
                version: addons::ordered(view, cluster, addon).ok(),
                remove: addons::is_leaving(cluster, addon),
            };
            orders.insert(addon.id(), order);
        }
    }
    orders.extend(csi::order(view, cluster).map(|order| (csi::id(cluster), order)));
    orders
}

fn previews(view: &View, cluster: &Cluster) -> BTreeMap<Uid, AddonId> {
    let own = view
        .world
        .previews
        .iter()
        .filter(|(_, (of, _))| *of == cluster.id());
    own.map(|(id, (_, addon))| (*id, *addon)).collect()
}

/// What the spoke is to tell each Service.
fn grants(
    view: &View,
    cluster: &Cluster,
    refusals: Option<&ServiceRefusals>,
) -> Option<BTreeMap<ServiceId, Grant>> {
    cluster.service_network()?;
    let mut grants = BTreeMap::<_, Grant>::new();
    for claim in services::claims(view, cluster, Usage::InUse) {
        let address = claim.spec.address;
        for service in claim.services() {
            let granted = &mut grants.entry(service.uid).or_default().addresses;
            *granted = Some(granted.unwrap_or(Addresses::one(address)).with(address));
        }
    }
    for (service, wait) in refusals.into_iter().flatten() {
        grants.entry(*service).or_default().refusal = Some((wait.code, wait.text().into()));
    }
    Some(grants)
}

/// Whether the replicas are to look for what would make an upgrade fail.
fn wants_survey(view: &View, cluster: &Cluster) -> bool {
    let is_asked = view
        .world
        .preflights
        .iter()
        .any(|(asked, _)| *asked == cluster.id());
    let has_begun = cluster
        .upgrade()
        .is_some_and(|upgrade| upgrade.stage != UpgradeStage::Snapshot);
    let is_due =
        versions::next_step(view, cluster).is_some() && cluster.upgrade_failure().is_none();
    is_asked || (is_due && !has_begun)
}
