//! Trying a pod on a node that has been changed. A kubelet says Ready without ever having started one.
//!
//! The pod is a CoreDNS that no Service selects. It is ready once it has listed the API through the `kubernetes`
//! Service, which takes the runtime, the pod network and kube-proxy.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use windlass_api::Uid;
use windlass_api::protocol::{MachineAssignment, PodTrial};
use windlass_checks::{node_trouble, pod_trouble};

use super::addons;
use super::nodes::machine_of;
use crate::client::plain;

const LABEL: &str = "windlass.dev/trial";
const PATIENCE: Duration = Duration::from_secs(90);

struct Trial {
    ordered: Timestamp,
    began: Instant,
    outcome: PodTrial,
}

#[derive(Default)]
pub(super) struct Trials {
    /// By the UID of the Node's Machine.
    all: BTreeMap<Uid, Trial>,
    /// The pods that were still needed when the others were last deleted.
    swept: Option<Vec<String>>,
}

fn pod_name(machine: Uid, ordered: Timestamp) -> String {
    format!(
        "windlass-trial-{}-{}",
        machine.short(),
        ordered.as_millisecond()
    )
}

impl Trials {
    pub async fn keep(
        &mut self,
        client: &Client,
        assignment: &MachineAssignment,
        nodes: &[Arc<Node>],
    ) -> BTreeMap<Uid, (Timestamp, PodTrial)> {
        let marks = assignment
            .replica_duty()
            .into_iter()
            .flat_map(|duty| &duty.marks);
        let orders = BTreeMap::from_iter(
            marks.filter_map(|(machine, marks)| Some((*machine, marks.pod_trial?))),
        );
        self.all
            .retain(|machine, trial| orders.get(machine) == Some(&trial.ordered));
        for node in nodes.iter().filter(|node| node_trouble(node).is_none()) {
            let Some((&machine, &ordered)) =
                machine_of(node).and_then(|it| orders.get_key_value(&it))
            else {
                continue;
            };
            let fresh = || Trial {
                ordered,
                began: Instant::now(),
                outcome: PodTrial::Running(String::new()),
            };
            let trial = self.all.entry(machine).or_insert_with(fresh);
            if matches!(trial.outcome, PodTrial::Running(_)) {
                let (name, is_late) =
                    (pod_name(machine, ordered), trial.began.elapsed() > PATIENCE);
                trial.outcome = match look(client, assignment, &name, node)
                    .await
                    .unwrap_or_else(|it| Some(format!("{it:#}")))
                {
                    None => PodTrial::Passed,
                    Some(why) if is_late => {
                        PodTrial::Failed(last_warning(client, &name).await.unwrap_or(why))
                    }
                    Some(why) => PodTrial::Running(why),
                };
            }
        }
        if let Err(error) = self.sweep(client).await {
            tracing::warn!("cannot delete the pods of past trials: {error:#}");
        }
        self.all
            .iter()
            .map(|(machine, trial)| (*machine, (trial.ordered, trial.outcome.clone())))
            .collect()
    }

    async fn sweep(&mut self, client: &Client) -> Result<()> {
        let running = self
            .all
            .iter()
            .filter(|(_, trial)| matches!(trial.outcome, PodTrial::Running(_)));
        let needed =
            Vec::from_iter(running.map(|(machine, trial)| pod_name(*machine, trial.ordered)));
        if self.swept.as_ref() != Some(&needed) {
            let pods = Api::<Pod>::namespaced(client.clone(), addons::NAMESPACE);
            for pod in pods
                .list_metadata(&ListParams::default().labels(LABEL))
                .await
                .map_err(plain)?
            {
                if !needed.contains(&pod.name_any()) {
                    pods.delete(&pod.name_any(), &Default::default())
                        .await
                        .map_err(plain)?;
                }
            }
            self.swept = Some(needed);
        }
        Ok(())
    }
}

/// Makes the pod if there is none, and says why it does not work yet.
async fn look(
    client: &Client,
    assignment: &MachineAssignment,
    name: &str,
    node: &Node,
) -> Result<Option<String>> {
    let pods = Api::<Pod>::namespaced(client.clone(), addons::NAMESPACE);
    if let Some(pod) = pods.get_opt(name).await.map_err(plain)? {
        // A node that is full of other pods has shown that it can run them.
        let is_full = pod
            .status
            .as_ref()
            .is_some_and(|status| status.reason.as_deref() == Some("OutOfpods"));
        return Ok(pod_trouble(&pod).filter(|_| !is_full));
    }
    let mut spec = addons::dns_pod(assignment).context("the release has no DNS image")?;
    // It must neither wait for the scheduler, nor push another pod out.
    for field in ["topologySpreadConstraints", "priorityClassName"] {
        spec[field].take();
    }
    spec["containers"][0]["resources"].take();
    spec["containers"][0]["readinessProbe"]["periodSeconds"] = 1.into();
    spec["nodeName"] = node.name_any().into();
    spec["tolerations"] = json!([{"operator": "Exists"}]);
    spec["terminationGracePeriodSeconds"] = 1.into();
    let pod = serde_json::from_value(
        json!({"metadata": {"name": name, "labels": {LABEL: "true"}}, "spec": spec}),
    )?;
    let made = pods
        .create(&Default::default(), &pod)
        .await
        .map_err(plain)
        .context("the pod cannot be created")?;
    Ok(pod_trouble(&made))
}

/// Why a pod's sandbox or container does not start is only in its Events.
async fn last_warning(client: &Client, pod: &str) -> Option<String> {
    let warnings = ListParams::default().fields(&format!("involvedObject.name={pod},type=Warning"));
    let events = Api::<Event>::namespaced(client.clone(), addons::NAMESPACE)
        .list(&warnings)
        .await
        .ok()?;
    events
        .into_iter()
        .max_by_key(|event| event.last_timestamp.clone())?
        .message
}
