//! A cluster's nodes and pods, on which moves can be tried.

use k8s_openapi::api::core::v1::{NodeSelector, Pod, PodSpec, Taint};
use kube::ResourceExt;
use windlass_api::objects::Resources;
use windlass_api::{MachineId, UNNEEDED};

use super::inputs::{Pool, Workloads};
use crate::fit::neighbours::{Namespaces, Neighbours};
use crate::fit::resources;
use crate::fit::selectors::selects_node;
use crate::fit::site::Site;
use crate::fit::volumes::Storage;
use crate::{has_finished, must_be_evicted, node_trouble};

/// As in cluster-autoscaler, a pod of a lower priority than this only fills room that is there anyway.
const LEAST_PRIORITY: i32 = -10;
/// It lags behind a Node's condition.
const NOT_READY: &str = "node.kubernetes.io/not-ready";

pub(super) struct Board<'w> {
    pub workloads: &'w Workloads,
    pub sites: Vec<Site>,
    storage: Storage<'w>,
    namespaces: Namespaces,
    serves_others: fn(&Pod) -> bool,
    /// Whether any pod that is there for its own sake has a node.
    pub has_work: bool,
}

/// All that a pod asks of a node, as the board now is.
pub(super) struct Demands<'p> {
    spec: &'p PodSpec,
    requests: Resources,
    ties: Vec<(String, NodeSelector)>,
    neighbours: Neighbours,
}

impl Demands<'_> {
    /// Why the pod would not go there, as it follows the name of the node.
    pub fn objection(&self, site: &Site) -> Option<String> {
        let volume = || {
            let mut ties = self.ties.iter();
            let (claim, _) =
                ties.find(|(_, nodes)| !selects_node(nodes, &site.name, &site.labels))?;
            Some(format!(
                "is not where the volume of its claim {claim} can be"
            ))
        };
        (site.refusal(self.spec))
            .or_else(volume)
            .or_else(|| site.shortage(self.spec, &self.requests))
            .or_else(|| self.neighbours.objection(&site.labels))
    }

    /// The first node that would take the pod.
    pub fn place_among(&self, sites: &[Site]) -> Option<usize> {
        let takes_it = |site: &Site| site.is_open && self.objection(site).is_none();
        sites.iter().position(takes_it)
    }
}

impl<'w> Board<'w> {
    pub fn new(workloads: &'w Workloads, pools: &[Pool], serves_others: fn(&Pod) -> bool) -> Self {
        let is_passing = |taint: &Taint| {
            let mut shapes = pools.iter().map(|pool| &pool.order.shape);
            [UNNEEDED, NOT_READY].contains(&taint.key.as_str())
                || shapes.any(|shape| shape.startup_taints.contains(&taint.key))
        };
        let mut sites = Vec::new();
        for node in &workloads.nodes {
            let spec = node.spec.clone().unwrap_or_default();
            let allocatable = node.status.as_ref().and_then(|it| it.allocatable.as_ref());
            sites.push(Site {
                name: node.name_any(),
                labels: node.labels().clone(),
                taints: spec
                    .taints
                    .into_iter()
                    .flatten()
                    .filter(|it| !is_passing(it))
                    .collect(),
                allocatable: resources::read(allocatable),
                is_open: spec.unschedulable != Some(true) && node_trouble(node).is_none(),
                ..Site::default()
            });
        }
        sites.sort_by(|one, other| one.name.cmp(&other.name));
        let namespaces = workloads.namespaces.iter();
        let mut board = Self {
            workloads,
            sites,
            storage: Storage::new(&workloads.claims, &workloads.volumes, &workloads.classes),
            namespaces: namespaces
                .map(|it| (it.name_any(), it.labels().clone()))
                .collect(),
            serves_others,
            has_work: false,
        };
        for pod in workloads
            .pods
            .iter()
            .filter(|it| !has_finished(it) && !is_filler(it))
        {
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
            let nominated = pod
                .status
                .as_ref()
                .and_then(|it| it.nominated_node_name.as_ref());
            if let Some(node) = node.or(nominated)
                && let Ok(index) = board.sites.binary_search_by(|site| site.name.cmp(node))
            {
                board.has_work |= board.counts(pod);
                board.sites[index].add(pod.clone());
            }
        }
        board
    }

    /// Whether a pod is a reason to have a node.
    pub fn counts(&self, pod: &Pod) -> bool {
        must_be_evicted(pod)
            && !is_filler(pod)
            && pod.metadata.deletion_timestamp.is_none()
            && (self.has_work || !(self.serves_others)(pod))
    }

    pub fn serves_others(&self, pod: &Pod) -> bool {
        (self.serves_others)(pod)
    }

    /// It fails if no node at all would help the pod.
    pub fn demands<'p>(&self, pod: &'p Pod) -> Result<Demands<'p>, String> {
        let spec = pod.spec.as_ref().ok_or("it has no spec")?;
        if spec.resource_claims.iter().flatten().next().is_some() {
            return Err("it claims devices, of which it cannot be told where they are".into());
        }
        Ok(Demands {
            spec,
            requests: resources::requests(spec),
            ties: self.storage.ties(pod)?,
            neighbours: Neighbours::of(pod, spec, &self.sites, &self.namespaces),
        })
    }

    /// The index of a worker's node, unless that is still on its way.
    pub fn site_of(&self, pool: &Pool, worker: MachineId) -> Option<usize> {
        let name = pool.nodes.get(&worker)?;
        let index = self.sites.iter().position(|site| site.name == *name)?;
        let site = &self.sites[index];
        let has_arrived = site.is_open || site.pods.iter().any(|pod| self.counts(pod));
        (has_arrived || !pool.order.starting.contains(&worker)).then_some(index)
    }

    /// The nodes of a pool that take pods, the oldest first.
    pub fn sites_of(&self, pool: &Pool) -> Vec<&Site> {
        let all = pool
            .order
            .workers
            .iter()
            .filter_map(|it| self.site_of(pool, *it));
        all.map(|index| &self.sites[index])
            .filter(|it| it.is_open)
            .collect()
    }
}

fn is_filler(pod: &Pod) -> bool {
    let priority = pod.spec.as_ref().and_then(|spec| spec.priority);
    priority.is_some_and(|priority| priority < LEAST_PRIORITY)
}
