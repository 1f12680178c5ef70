//! Finding the workers that could all go, each with a place for every pod of its on those that stay.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Volume};
use kube::ResourceExt;
use windlass_api::MachineId;
use windlass_api::protocol::{Need, ScalingReport};

use super::board::Board;
use super::inputs::{Pool, annotation};
use crate::fit::selectors::matcher;
use crate::{blocks_drains, is_bare, places_of, pod_name};

/// As in cluster-autoscaler, a node of which this much is requested is worth keeping.
const BUSY: f64 = 0.5;

/// `unused` is, for each pool, how many of the workers that are on their way no pod waits for.
pub(super) fn judge_workers(
    board: &mut Board,
    pools: &[Pool],
    unused: &[u32],
    report: &mut ScalingReport,
) {
    // A node that has been given another's pods, or a pod that waits, stays.
    let mut takers = BTreeSet::new();
    for (pool, &(mut unused)) in pools.iter().zip(unused) {
        let mut room = pool.order.size.saturating_sub(pool.order.min);
        let mut workers = Vec::from_iter(pool.order.workers.iter().rev().copied());
        workers.sort_by_cached_key(|worker| {
            let pods = board.site_of(pool, *worker).map(|it| &board.sites[it].pods);
            let count = pods.map(|pods| pods.iter().filter(|pod| board.counts(pod)).count());
            (!pool.order.closing.contains(worker), count)
        });
        for worker in workers {
            let verdict = match board.site_of(pool, worker) {
                _ if room == 0 => {
                    Err("the pool would have fewer workers than `autoscaling.min`".into())
                }
                Some(index) => vacate(board, index, &mut takers),
                None => still_on_its_way(pool, worker, &mut unused),
            };
            room -= u32::from(verdict.is_ok());
            let need = verdict.map_or_else(Need::Needed, |()| Need::Unneeded);
            report
                .pools
                .entry(pool.id)
                .or_default()
                .workers
                .insert(worker, need);
        }
    }
}

fn still_on_its_way(pool: &Pool, worker: MachineId, unused: &mut u32) -> Result<(), String> {
    if !pool.order.starting.contains(&worker) {
        return Err("it has no Node just now".into());
    }
    *unused = unused.checked_sub(1).ok_or("pods wait for it to start")?;
    Ok(())
}

/// Takes a node off the board and puts its pods on others, or says why that cannot be.
fn vacate(board: &mut Board, index: usize, takers: &mut BTreeSet<usize>) -> Result<(), String> {
    let site = board.sites[index].clone();
    let mut pods = Vec::from_iter(site.pods.iter().filter(|pod| board.counts(pod)).cloned());
    pods.sort_by_cached_key(|pod| (board.serves_others(pod), pod_name(pod)));
    if !site.is_open {
        return Err("its Node is cordoned, or is not Ready".into());
    }
    if let Some(why) = hold_on_node(board, &site.name) {
        return Err(why);
    }
    if let Some(why) = pods.iter().find_map(|pod| {
        Some(format!(
            "pod {} {}",
            pod_name(pod),
            hold_on_pod(board, pod)?
        ))
    }) {
        return Err(why);
    }
    if takers.contains(&index) {
        return Err("it is to take the pods of a node that goes".into());
    }
    if !pods.is_empty() && site.load() >= BUSY {
        return Err("pods request at least half of its processors or memory".into());
    }
    board.sites[index] = Default::default();
    let mut touched = vec![(index, site)];
    let outcome = pods.into_iter().try_for_each(|pod| {
        let taker = new_place(board, &pod)?;
        touched.push((taker, board.sites[taker].clone()));
        board.sites[taker].add(pod);
        Ok(())
    });
    for (index, before) in touched.into_iter().rev() {
        match outcome {
            Ok(()) => drop(takers.insert(index)),
            Err(_) => board.sites[index] = before,
        }
    }
    outcome
}

/// Only a node that exists will do, or one would go for another to come.
fn new_place(board: &Board, pod: &Arc<Pod>) -> Result<usize, String> {
    let real = &board.sites[..board.workloads.nodes.len()];
    let place = board.demands(pod).ok().and_then(|it| it.place_among(real));
    place.ok_or_else(|| format!("pod {} would fit on no other node", pod_name(pod)))
}

fn hold_on_node(board: &Board, name: &str) -> Option<String> {
    let workloads = board.workloads;
    let node = workloads
        .nodes
        .iter()
        .find(|node| node.metadata.name.as_deref() == Some(name))?;
    if annotation(&**node, "scale-down-disabled") == Some("true") {
        return Some(
            "its Node has the annotation cluster-autoscaler.kubernetes.io/scale-down-disabled"
                .into(),
        );
    }
    let local = workloads
        .volumes
        .iter()
        .filter(|it| places_of(it).any(|place| place == name));
    let first = local.map(|volume| volume.name_any()).min()?;
    Some(format!("it holds the local volume {first}"))
}

/// Why a pod is not to be evicted only to save a node.
fn hold_on_pod(board: &Board, pod: &Pod) -> Option<String> {
    if board.serves_others(pod) {
        return None;
    }
    if pod
        .spec
        .as_ref()
        .is_some_and(|spec| spec.node_name.is_none())
    {
        return Some("is about to start on it".into());
    }
    let mut budgets = board.workloads.budgets.iter().filter(|budget| {
        let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        blocks_drains(budget)
            && budget.namespace() == pod.namespace()
            && matcher(selector)(pod.labels())
    });
    if let Some(budget) = budgets.next() {
        return Some(format!(
            "is under the budget {}, which allows no disruption",
            budget.name_any()
        ));
    }
    match annotation(pod, "safe-to-evict") {
        Some("true") => return None,
        Some("false") => {
            return Some(
                "has the annotation cluster-autoscaler.kubernetes.io/safe-to-evict: \"false\""
                    .into(),
            );
        }
        _ => {}
    }
    if is_bare(pod) {
        return Some("has no controller that would make it again".into());
    }
    let may_go = annotation(pod, "safe-to-evict-local-volumes").unwrap_or_default();
    let is_lost_with_the_node = |volume: &&Volume| {
        let is_on_disk = volume
            .empty_dir
            .as_ref()
            .is_some_and(|it| it.medium.as_deref() != Some("Memory"));
        (is_on_disk || volume.host_path.is_some())
            && may_go.split(',').all(|name| name.trim() != volume.name)
    };
    let volume = pod
        .spec
        .as_ref()?
        .volumes
        .iter()
        .flatten()
        .find(is_lost_with_the_node)?;
    Some(format!(
        "keeps the data of its volume {} on the node",
        volume.name
    ))
}
