//! Add-ons that are not healthy, and pods that keep crashing.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    ContainerState, ContainerStateTerminated, ContainerStatus, Node, Pod,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};
use windlass_checks::workloads::shortfall;
use windlass_checks::{
    containers, has_disk_pressure, has_finished, node_trouble, pod_trouble, waiting_reason,
};

use crate::cluster::Cluster;
use crate::diagnosis::{Code, Diagnosis, Subject};
use crate::object::{EVENT, NODE, Object, POD, WORKLOADS};

const LATER: &str = "The same objects again in ten minutes, with their pods. A rollout that is under way looks like this too.";

/// The pods of a cluster that are not ready, and what has been found about them.
pub(super) struct Pods<'c> {
    cluster: &'c Cluster,
    troubled: Vec<(&'c Object, Pod)>,
    /// For each of those that a finding is about, that finding's subject.
    subjects: BTreeMap<usize, Subject>,
    pub findings: Vec<Diagnosis>,
}

fn ended(state: &Option<ContainerState>) -> Option<&ContainerStateTerminated> {
    state.as_ref()?.terminated.as_ref()
}

/// A dump may catch the container as it starts or after it has ended, rather than in its back-off.
fn crash(pod: &Pod) -> Option<String> {
    for container in containers(pod) {
        let name = &container.name;
        let restarts = container.restart_count;
        let end = ended(&container.state).or(ended(&container.last_state));
        let has_failed = !container.ready && end.is_some_and(|end| end.exit_code != 0);
        if waiting_reason(container) == Some("CrashLoopBackOff") || (has_failed && restarts > 2) {
            let mut words = format!("its container {name} has restarted {restarts} times");
            if let Some(end) = end {
                let reason = end.reason.as_deref().unwrap_or("no reason");
                words += &format!(", last with status {} ({reason})", end.exit_code);
            }
            return Some(words);
        }
    }
    None
}

fn lacks_image(pod: &Pod) -> Option<&ContainerStatus> {
    containers(pod).find(|container| {
        matches!(
            waiting_reason(container),
            Some("ImagePullBackOff" | "ErrImagePull" | "ErrImageNeverPull" | "InvalidImageName")
        )
    })
}

/// Whether a pod's state shows more than a start that is under way.
fn is_failing(pod: &Pod) -> bool {
    let is_starting = |reason| matches!(reason, "" | "ContainerCreating" | "PodInitializing");
    let has_ended = containers(pod).any(|container| ended(&container.state).is_some());
    !containers(pod).filter_map(waiting_reason).all(is_starting)
        || (has_ended && crash(pod).is_some())
}

fn node_name(pod: &Pod) -> &str {
    let name = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
    name.unwrap_or_default()
}

/// Vendors keep their add-ons in namespaces of these shapes, and Windlass marks its own.
fn is_addon(workload: &Object, value: &Value) -> bool {
    let namespace = &workload.id.namespace;
    namespace.ends_with("-system")
        || ["openshift-", "vmware-system-", "tanzu-system-"]
            .iter()
            .any(|start| namespace.starts_with(start))
        || value["metadata"]["annotations"]["windlass.dev/addon"].is_string()
}

impl<'c> Pods<'c> {
    pub fn of(cluster: &'c Cluster) -> Self {
        let mut pods = Self {
            cluster,
            troubled: Vec::new(),
            subjects: BTreeMap::new(),
            findings: Vec::new(),
        };
        for object in cluster.all(POD) {
            let Some(pod) = object.typed::<Pod>() else {
                continue;
            };
            let should_run =
                object.deleted.is_none() && pod.status.is_some() && !has_finished(&pod);
            if should_run && pod_trouble(&pod).is_some() {
                pods.troubled.push((object, pod));
            }
        }
        for workload in WORKLOADS.into_iter().flat_map(|kind| cluster.all(kind)) {
            pods.check_addon(workload);
        }
        pods.check_the_rest();
        pods
    }

    fn selected(&self, namespace: &str, selector: &Value) -> Vec<usize> {
        let selector = serde_json::from_value::<LabelSelector>(selector.clone());
        let Ok(Ok(selector)) = selector.map(Selector::try_from) else {
            return Vec::new();
        };
        let is_selected = |index: &usize| {
            let (object, pod) = &self.troubled[*index];
            *object.id.namespace == *namespace
                && !selector.selects_all()
                && selector.matches(pod.labels())
        };
        (0..self.troubled.len()).filter(is_selected).collect()
    }

    /// The subject of the finding about the pods that a selector picks.
    pub fn finding_about(&self, namespace: &str, selector: &Value) -> Option<Subject> {
        let mut selected = self.selected(namespace, selector).into_iter();
        selected.find_map(|index| self.subjects.get(&index).cloned())
    }

    fn node(&self, pod: &Pod) -> Option<(&'c Object, Node)> {
        let object = self.cluster.find(NODE, "", node_name(pod))?;
        Some((object, object.typed()?))
    }

    /// A pod's node, if that is down or short of disk.
    fn broken_node(&self, pod: &Pod) -> Option<Subject> {
        let (object, node) = self.node(pod)?;
        let is_down = node_trouble(&node).is_some() && !self.cluster.is_new(object);
        (is_down || has_disk_pressure(&node)).then(|| object.into())
    }

    /// What shows that a pod's node has had its image, or has been short of disk.
    fn signs_of_image_gc(&self, pod: &Pod) -> Vec<String> {
        let mut signs = Vec::new();
        let Some(container) = lacks_image(pod) else {
            return signs;
        };
        if container.restart_count > 0 || ended(&container.last_state).is_some() {
            let name = &container.name;
            signs.push(format!("its container {name} has run on that node before"));
        }
        if let Some((object, node)) = self.node(pod)
            && has_disk_pressure(&node)
        {
            signs.push(object.evidence(format!("{object} has DiskPressure")));
        }
        let is_of_node =
            |event: &&Object| event.value()["involvedObject"]["name"] == node_name(pod);
        for event in self.cluster.all(EVENT).iter().filter(is_of_node).take(2) {
            let reason = &event.value()["reason"];
            signs.push(event.evidence(format!("its node has had the event {reason}")));
        }
        signs
    }

    fn cause_and_fix(&self, pods: &[&Pod]) -> (String, &'static str) {
        for pod in pods {
            let Some(ContainerStatus { image, .. }) = lacks_image(pod) else {
                continue;
            };
            if self.signs_of_image_gc(pod).is_empty() {
                let fix = "Correct the image's name, or make it available to the node.";
                return (format!("its image {image} cannot be pulled"), fix);
            }
            let cause = format!(
                "its node cannot pull the image {image}, and may have lost its own copy for lack of disk"
            );
            let fix = "Free the node's disk. Then make the image available, load it onto the node again, or replace the node.";
            return (cause, fix);
        }
        if pods.iter().any(|pod| crash(pod).is_some()) {
            let fix =
                "Read why with `kubectl logs --previous`, or in the dump's log of that container.";
            return ("it keeps crashing".into(), fix);
        }
        let fix = "Mend the pod or node that the evidence names.";
        ("its pods are not all ready".into(), fix)
    }

    /// Makes one finding of the troubled pods at `indices`.
    fn report(
        &mut self,
        code: Code,
        subject: Subject,
        indices: &[usize],
        mut evidence: Vec<String>,
    ) {
        let mut pods = Vec::new();
        for &index in indices {
            let (object, pod) = &self.troubled[index];
            let troubles: Vec<_> = pod_trouble(pod).into_iter().chain(crash(pod)).collect();
            evidence.push(object.evidence(troubles.join("; ")));
            evidence.extend(self.signs_of_image_gc(pod));
            self.subjects.insert(index, subject.clone());
            pods.push(pod);
        }
        let (cause, fix) = self.cause_and_fix(&pods);
        let cause = format!("{subject} is not healthy: {cause}");
        // Nodes are the cause only if every pod is on a broken one.
        let nodes: Option<Vec<_>> = pods.iter().map(|pod| self.broken_node(pod)).collect();
        let node = nodes.and_then(|nodes| nodes.into_iter().min());
        let is_sure = node.is_some() || pods.into_iter().any(is_failing);
        let diagnosis = Diagnosis::new(code, subject, &cause, fix).suspected_if(!is_sure, LATER);
        self.findings
            .push(diagnosis.showing(evidence).because_of(node));
    }

    fn check_addon(&mut self, workload: &Object) {
        let mut value = workload.value();
        // A manifest that was never applied has no status.
        let should_run = value["status"].is_object() && workload.deleted.is_none();
        value["apiVersion"] = json!("apps/v1");
        value["kind"] = json!(workload.id.kind);
        if should_run
            && is_addon(workload, &value)
            && let Some(lack) = shortfall(&value)
        {
            let pods = self.selected(&workload.id.namespace, &value["spec"]["selector"]);
            let evidence = vec![workload.evidence(format!("{workload} {lack}"))];
            self.report(Code::AddonUnhealthy, workload.into(), &pods, evidence);
        }
    }

    /// The pods of one owner make one finding.
    fn check_the_rest(&mut self) {
        let mut by_owner = BTreeMap::<_, Vec<usize>>::new();
        for (index, (object, pod)) in self.troubled.iter().enumerate() {
            if self.subjects.contains_key(&index) {
                continue;
            }
            let code = match (crash(pod), lacks_image(pod)) {
                (Some(_), _) => Code::CrashLoop,
                (None, Some(_)) => Code::ImageMissing,
                (None, None) => continue,
            };
            let owner = object.owners.first().filter(|owner| !owner.is(NODE));
            let owner = owner.unwrap_or(&object.id).subject();
            // Findings come in the order of their subjects as written.
            let key = (owner.to_string(), owner, code);
            by_owner.entry(key).or_default().push(index);
        }
        for ((_, owner, code), pods) in by_owner {
            let subject = match pods[..] {
                [only] => self.troubled[only].0.into(),
                _ => owner,
            };
            self.report(code, subject, &pods, Vec::new());
        }
    }
}
