//! Finding a node for each pod that the scheduler has found none for.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Taint};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use windlass_api::ZONE;
use windlass_api::protocol::ScalingReport;

use super::board::{Board, Demands};
use super::inputs::{Pool, annotation};
use crate::fit::site::Site;
use crate::{pod_condition, pod_name};

const HOSTNAME: &str = "kubernetes.io/hostname";
/// Bounds the work of one look. The rest are looked at once these have their nodes.
const MOST_PLACED: usize = 2000;
/// Bounds the size of the report.
const MOST_NAMED: usize = 10;

/// One pool's room to grow.
struct Offer<'p> {
    pool: &'p Pool,
    /// A new node, in each zone that it could be in.
    nodes: Vec<Site>,
    /// How many of its workers are on their way, and have been given no pod.
    unused: u32,
    more: u32,
}

/// It returns, for each pool, how many of the workers that are on their way no pod waits for.
pub(super) fn place_waiting_pods(
    board: &mut Board,
    pools: &[Pool],
    now: Timestamp,
    report: &mut ScalingReport,
) -> Vec<u32> {
    let mut offers = Vec::from_iter(pools.iter().map(|pool| Offer::of(board, pool)));
    let pods = board.workloads.pods.iter();
    let mut waiting = Vec::from_iter(pods.filter(|pod| is_waiting(pod, now)));
    waiting.sort_by_cached_key(|pod| {
        (
            board.serves_others(pod),
            pod.creation_timestamp(),
            pod_name(pod),
        )
    });
    let mut placed = 0;
    for pod in waiting {
        if placed == MOST_PLACED || !board.counts(pod) {
            continue;
        }
        match place(board, &mut offers, pod, report) {
            Ok(Some(index)) => {
                placed += 1;
                board.has_work = true;
                board.sites[index].add(pod.clone());
            }
            Ok(None) => {}
            Err(why) if report.misfits.len() < MOST_NAMED => {
                report.misfits.push(format!("pod {}: {why}", pod_name(pod)));
            }
            Err(_) => {}
        }
    }
    for offer in &offers {
        report.pools.entry(offer.pool.id).or_default().more = offer.more;
    }
    offers.iter().map(|offer| offer.unused).collect()
}

/// Whether the scheduler has given up on it, and has not made room for it either.
fn is_waiting(pod: &Pod, now: Timestamp) -> bool {
    let reason = pod_condition(pod, "PodScheduled").and_then(|it| it.reason.as_deref());
    let delay = annotation(pod, "pod-scale-up-delay");
    let delay = delay.and_then(|delay| delay.parse::<SignedDuration>().ok());
    let is_too_young = delay
        .zip(pod.creation_timestamp())
        .is_some_and(|(delay, made)| now.duration_since(made.0) < delay);
    reason == Some("Unschedulable")
        && pod
            .spec
            .as_ref()
            .is_some_and(|spec| spec.node_name.is_none())
        && pod
            .status
            .as_ref()
            .is_none_or(|it| it.nominated_node_name.is_none())
        && !is_too_young
}

/// The node that the pod gets, which may be a new one. There is none if only a pool's `max` is in the way.
fn place(
    board: &mut Board,
    offers: &mut [Offer],
    pod: &Pod,
    report: &mut ScalingReport,
) -> Result<Option<usize>, String> {
    let demands = board.demands(pod)?;
    if let Some(index) = demands.place_among(&board.sites) {
        return Ok(Some(index));
    }
    let mut objections = Vec::new();
    let mut fitting = Vec::new();
    for offer in offers {
        match offer.node_for(&demands, board.sites.len()) {
            Ok(site) => fitting.push((offer, site)),
            Err(why) => objections.push(format!(
                "a new node of nodepool/{} {why}",
                offer.pool.order.name
            )),
        }
    }
    // What is on its way costs nothing more. Otherwise the smallest node wastes least.
    let best = fitting.into_iter().min_by_key(|(offer, site)| {
        (
            offer.unused == 0,
            offer.is_full(),
            site.allocatable.get("memory").copied(),
        )
    });
    let (offer, site) = best.ok_or_else(|| objections.join("; "))?;
    if offer.unused > 0 {
        offer.unused -= 1;
    } else if offer.is_full() {
        let named = &mut report.pools.entry(offer.pool.id).or_default().beyond_max;
        named.push(format!("pod {}", pod_name(pod)));
        named.truncate(MOST_NAMED);
        return Ok(None);
    } else {
        offer.more += 1;
    }
    board.sites.push(site);
    Ok(Some(board.sites.len() - 1))
}

impl<'p> Offer<'p> {
    fn of(board: &Board, pool: &'p Pool) -> Self {
        let shape = &pool.order.shape;
        let taints = shape.taints.iter().map(|taint| Taint {
            key: taint.key.clone(),
            value: Some(taint.value.clone()),
            effect: format!("{:?}", taint.effect),
            time_added: None,
        });
        let plain = Site {
            labels: shape.labels.clone(),
            taints: taints.collect(),
            allocatable: shape.allocatable.clone(),
            is_open: true,
            ..Site::default()
        };
        let mut nodes = vec![plain; shape.zones.len().max(1)];
        for (node, zone) in nodes.iter_mut().zip(&shape.zones) {
            node.labels.insert(ZONE.into(), zone.to_string());
        }
        for node in &mut nodes {
            node.labels.insert(HOSTNAME.into(), String::new());
            add_daemons(board, node);
        }
        let arrived = pool.order.workers.iter().filter(|worker| {
            !pool.order.starting.contains(worker) || board.site_of(pool, **worker).is_some()
        });
        Self {
            pool,
            nodes,
            unused: pool.order.size.saturating_sub(arrived.count() as u32),
            more: 0,
        }
    }

    fn is_full(&self) -> bool {
        self.pool.order.size + self.more >= self.pool.order.max
    }

    /// A new node that would take the pod. Its name is one that no real node can have.
    fn node_for(&mut self, demands: &Demands, number: usize) -> Result<Site, String> {
        let mut objection = String::new();
        for node in &mut self.nodes {
            node.name = format!("new node {number}");
            node.labels.insert(HOSTNAME.into(), node.name.clone());
            match demands.objection(node) {
                Some(why) => objection = why,
                None => return Ok(node.clone()),
            }
        }
        Err(objection)
    }
}

fn add_daemons(board: &Board, node: &mut Site) {
    for set in &board.workloads.daemon_sets {
        if let Some(template) = set.spec.as_ref().map(|spec| &spec.template)
            && template
                .spec
                .as_ref()
                .is_some_and(|spec| node.refusal(spec).is_none())
        {
            let mut metadata = template.metadata.clone().unwrap_or_default();
            metadata.namespace = set.namespace();
            node.add(Arc::new(Pod {
                metadata,
                spec: template.spec.clone(),
                status: None,
            }));
        }
    }
}
