//! Putting policies' labels and taints on Nodes, and taking those and a drain's cordon off again.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::api::Patch;
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_api::Uid;
use windlass_api::protocol::{ControlPlaneDuty, Marks};

use super::drain::{DRAIN_BEGAN, WAS_CORDONED};
use super::nodes::machine_of;
use crate::client::{has_status, plain};

/// On a Node: what each label and taint of its policies was before them.
const ORIGINALS: &str = "windlass.dev/untuned";

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Originals {
    labels: BTreeMap<String, Option<String>>,
    taints: BTreeMap<String, Option<Taint>>,
}

/// Says which Nodes have their marks, and whether a drain's cordon is on them.
pub(super) async fn keep(
    client: &Client,
    cached: &[Arc<Node>],
    duty: &ControlPlaneDuty,
) -> BTreeMap<Uid, (u32, bool)> {
    let nodes: BTreeMap<_, _> = cached
        .iter()
        .filter_map(|node| Some((machine_of(node)?, node)))
        .collect();
    let mut marked = BTreeMap::new();
    for (machine, marks) in &duty.marks {
        let node = nodes.get(machine);
        let may_open = !marks.keeps_cordon && !duty.orders.contains_key(machine);
        if let Some((node, patch)) =
            node.and_then(|node| Some((node, change(node, marks, may_open)?)))
        {
            // The Node's next event says whether it took.
            match Api::<Node>::all(client.clone())
                .patch(&node.name_any(), &Default::default(), &Patch::Merge(patch))
                .await
            {
                Err(error) if !has_status(&error, 409) => {
                    tracing::warn!("cannot mark node {}: {}", node.name_any(), plain(error))
                }
                _ => {}
            }
        } else {
            marked.insert(
                *machine,
                (
                    marks.revision,
                    node.is_some_and(|node| node.annotations().contains_key(DRAIN_BEGAN)),
                ),
            );
        }
    }
    marked
}

/// Makes `present` have `wanted`, and get back the `originals` of what is no longer wanted.
fn overlay<T: Clone>(
    present: &mut BTreeMap<String, T>,
    wanted: &BTreeMap<String, T>,
    originals: &mut BTreeMap<String, Option<T>>,
) {
    for (key, original) in originals.extract_if(.., |key, _| !wanted.contains_key(key)) {
        present.remove(&key);
        present.extend(original.map(|original| (key, original)));
    }
    for (key, value) in wanted {
        let original = present.insert(key.clone(), value.clone());
        originals.entry(key.clone()).or_insert(original);
    }
}

/// The merge patch that a Node needs, if it needs one.
fn change(node: &Node, marks: &Marks, may_open: bool) -> Option<Value> {
    let read = || {
        node.annotations()
            .get(ORIGINALS)
            .and_then(|text| serde_json::from_str::<Originals>(text).ok())
            .unwrap_or_default()
    };
    let (mut originals, mut labels) = (read(), node.labels().clone());
    overlay(&mut labels, &marks.labels, &mut originals.labels);

    let by_id = |taint: Taint| (format!("{}:{}", taint.key, taint.effect), taint);
    let held: BTreeMap<_, _> = node
        .spec
        .iter()
        .flat_map(|spec| spec.taints.clone())
        .flatten()
        .map(by_id)
        .collect();
    let taint = |it: &windlass_api::tuning::Taint| {
        let value = Some(it.value.clone()).filter(|value| !value.is_empty());
        let time_added = held.get(&it.id()).and_then(|held| held.time_added.clone());
        Taint {
            key: it.key.clone(),
            value,
            effect: format!("{:?}", it.effect),
            time_added,
        }
    };
    let wanted: BTreeMap<_, _> = marks.taints.iter().map(taint).map(by_id).collect();
    let mut taints = held.clone();
    taints.retain(|id, _| !(marks.is_new && wanted.contains_key(id)));
    overlay(&mut taints, &wanted, &mut originals.taints);

    let opens = may_open && node.annotations().contains_key(DRAIN_BEGAN);
    if !opens && (&labels, &taints, &originals) == (node.labels(), &held, &read()) {
        return None;
    }
    let labels: BTreeMap<_, _> = node
        .labels()
        .keys()
        .chain(labels.keys())
        .map(|key| (key, labels.get(key)))
        .collect();
    let notes = json!({ORIGINALS: (originals != Originals::default()).then(|| json!(originals).to_string())});
    let mut patch = json!({
        "metadata": {"resourceVersion": node.resource_version(), "labels": labels, "annotations": notes},
        "spec": {"taints": Vec::from_iter(taints.values())},
    });
    if opens {
        patch["spec"]["unschedulable"] = node.annotations().contains_key(WAS_CORDONED).into();
        for note in [DRAIN_BEGAN, WAS_CORDONED] {
            patch["metadata"]["annotations"][note] = Value::Null;
        }
    }
    Some(patch)
}
