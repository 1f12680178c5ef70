//! Before 1.35, a new kubelet takes a pod with a readiness probe for unready until it has probed it. Were the next node to
//! change kubelets meanwhile, a Service could lose its last endpoint.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client};
use windlass_checks::{has_finished, pod_condition};
use windlass_linux::Task;

use crate::machine::Machine;

/// By then a kubelet that runs has said what it thinks of each pod.
const FIRST_WORD: SignedDuration = SignedDuration::from_secs(15);
const PATIENCE: Duration = Duration::from_secs(120);

/// Whether a pod is as ready as it was before the kubelet was changed, `since` then.
fn has_settled(pod: &Pod, since: Timestamp, now: Timestamp) -> bool {
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let is_probed = containers.any(|container| container.readiness_probe.is_some());
    let Some(ready) = pod_condition(pod, "Ready").filter(|_| is_probed && !has_finished(pod))
    else {
        return true;
    };
    let changed = ready.last_transition_time.as_ref();
    let has_changed = changed.is_some_and(|time| time.0.as_second() >= since.as_second());
    match ready.status.as_str() {
        "True" => has_changed || now.duration_since(since) > FIRST_WORD,
        _ => !has_changed,
    }
}

/// Has `probes_pods` in the report until the node's pods have settled.
pub(super) fn begin(machine: &Machine, client: Client) -> Task {
    machine.report(|report| report.probes_pods = true);
    Task::spawn(watch(machine.clone(), client))
}

async fn watch(machine: Machine, client: Client) {
    let since = Timestamp::now();
    let pods = Api::<Pod>::all(client);
    let here = ListParams::default().fields(&format!("spec.nodeName={}", machine.name()));
    let settled = async {
        while !pods.list(&here).await.is_ok_and(|pods| {
            pods.iter()
                .all(|pod| has_settled(pod, since, Timestamp::now()))
        }) {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    if tokio::time::timeout(PATIENCE, settled).await.is_err() {
        tracing::warn!("not every pod has become ready under the new kubelet");
    }
    machine.report(|report| report.probes_pods = false);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pod_that_the_change_has_made_unready_is_waited_for() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let cases = [
            ("True", 50, 101, false),
            ("True", 50, 116, true),
            ("True", 103, 104, true),
            ("False", 101, 130, false),
            ("False", 50, 101, true),
        ];
        for (status, changed, now, expected) in cases {
            let pod = json!({
                "spec": {"containers": [{"name": "main", "readinessProbe": {}}]},
                "status": {"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": at(changed)}]},
            });
            let pod = serde_json::from_value(pod).unwrap();
            assert_eq!(
                has_settled(&pod, at(100), at(now)),
                expected,
                "{status} {changed} {now}"
            );
        }
    }
}
