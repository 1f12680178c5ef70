//! Where a pod's volumes let it run.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{
    NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume,
    PersistentVolumeClaim, Pod, TopologySelectorTerm,
};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

pub(super) struct Storage<'w> {
    claims: HashMap<(Option<String>, String), &'w PersistentVolumeClaim>,
    volumes: HashMap<String, &'w PersistentVolume>,
    classes: HashMap<String, &'w StorageClass>,
}

fn one_of(key: &str, values: Vec<String>) -> NodeSelectorRequirement {
    NodeSelectorRequirement {
        key: key.into(),
        operator: "In".into(),
        values: Some(values),
    }
}

fn allowed_by(topologies: &[TopologySelectorTerm]) -> NodeSelector {
    let term = |topology: &TopologySelectorTerm| {
        let rules = topology.match_label_expressions.iter().flatten();
        NodeSelectorTerm {
            match_expressions: Some(rules.map(|it| one_of(&it.key, it.values.clone())).collect()),
            match_fields: None,
        }
    };
    NodeSelector {
        node_selector_terms: topologies.iter().map(term).collect(),
    }
}

fn only(node: &str) -> NodeSelector {
    let by_name = NodeSelectorTerm {
        match_expressions: None,
        match_fields: Some(vec![one_of("metadata.name", vec![node.into()])]),
    };
    NodeSelector {
        node_selector_terms: vec![by_name],
    }
}

impl<'w> Storage<'w> {
    pub fn new(
        claims: &'w [Arc<PersistentVolumeClaim>],
        volumes: &'w [Arc<PersistentVolume>],
        classes: &'w [Arc<StorageClass>],
    ) -> Self {
        let claims = claims
            .iter()
            .map(|it| ((it.namespace(), it.name_any()), &**it));
        Self {
            claims: claims.collect(),
            volumes: volumes.iter().map(|it| (it.name_any(), &**it)).collect(),
            classes: classes.iter().map(|it| (it.name_any(), &**it)).collect(),
        }
    }

    /// For each claim of a pod that ties it to some nodes, those nodes. It fails if no node at all would help.
    pub fn ties(&self, pod: &Pod) -> Result<Vec<(String, NodeSelector)>, String> {
        let mut ties = Vec::new();
        for volume in pod
            .spec
            .iter()
            .flat_map(|spec| spec.volumes.iter().flatten())
        {
            let name = match (&volume.persistent_volume_claim, &volume.ephemeral) {
                (Some(claim), _) => claim.claim_name.clone(),
                (_, Some(_)) => format!("{}-{}", pod.name_any(), volume.name),
                _ => continue,
            };
            let claim = self.claims.get(&(pod.namespace(), name.clone()));
            let claim = claim.ok_or_else(|| format!("its claim {name} does not exist"))?;
            let tie = self.tie(claim);
            let tie =
                tie.ok_or_else(|| format!("its claim {name} waits for a volume, not for a node"))?;
            ties.extend(tie.map(|nodes| (name, nodes)));
        }
        Ok(ties)
    }

    /// Nothing, for a claim that has no volume and would not get one on a new node.
    fn tie(&self, claim: &PersistentVolumeClaim) -> Option<Option<NodeSelector>> {
        let spec = claim.spec.as_ref()?;
        if let Some(name) = spec.volume_name.as_ref().filter(|it| !it.is_empty()) {
            let affinity = self
                .volumes
                .get(name)?
                .spec
                .as_ref()?
                .node_affinity
                .as_ref();
            return Some(affinity.and_then(|it| it.required.clone()));
        }
        if let Some(node) = claim.annotations().get(SELECTED_NODE) {
            return Some(Some(only(node)));
        }
        let class = self.classes.get(spec.storage_class_name.as_ref()?)?;
        let follows_pod = class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer");
        let topologies = class
            .allowed_topologies
            .as_deref()
            .filter(|all| !all.is_empty());
        (follows_pod && class.provisioner != NO_PROVISIONER).then(|| topologies.map(allowed_by))
    }
}
