//! Add-ons that are not healthy, and pods that keep crashing.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ContainerStatus, Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};
use windlass_checks::workloads::shortfall;
use windlass_checks::{has_disk_pressure, has_finished, node_trouble, pod_trouble};

use crate::Diagnosis;
use crate::cluster::Cluster;
use crate::object::{EVENT, NODE, Object, POD, WORKLOADS};

/// The pods of a cluster that are not ready, and what has been found about them.
pub(super) struct Pods<'c> {
    cluster: &'c Cluster,
    troubled: Vec<(&'c Object, Pod)>,
    /// For each of those that a finding is about, that finding's subject.
    subjects: BTreeMap<usize, String>,
    pub findings: Vec<Diagnosis>,
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|status| {
        status
            .init_container_statuses
            .iter()
            .chain(&status.container_statuses)
            .flatten()
    })
}

fn waits_for(container: &ContainerStatus) -> &str {
    container
        .state
        .as_ref()
        .and_then(|state| state.waiting.as_ref()?.reason.as_deref())
        .unwrap_or_default()
}

/// A dump may catch the container as it starts or after it has ended, rather than in its back-off.
fn crash(pod: &Pod) -> Option<String> {
    containers(pod).find_map(|container| {
        let [now, before] = [&container.state, &container.last_state]
            .map(|state| state.as_ref()?.terminated.as_ref());
        let is_looping = waits_for(container) == "CrashLoopBackOff"
            || (container.restart_count > 2
                && !container.ready
                && now.or(before).is_some_and(|it| it.exit_code != 0));
        let end = now.or(before).map(|it| {
            format!(
                ", last with status {} ({})",
                it.exit_code,
                it.reason.as_deref().unwrap_or("no reason")
            )
        });
        let (name, restarts) = (&container.name, container.restart_count);
        is_looping.then(|| {
            format!(
                "its container {name} has restarted {restarts} times{}",
                end.unwrap_or_default()
            )
        })
    })
}

fn lacks_image(pod: &Pod) -> Option<&ContainerStatus> {
    containers(pod).find(|it| {
        matches!(
            waits_for(it),
            "ImagePullBackOff" | "ErrImagePull" | "ErrImageNeverPull" | "InvalidImageName"
        )
    })
}

fn node_name(pod: &Pod) -> &str {
    pod.spec
        .as_ref()
        .and_then(|spec| spec.node_name.as_deref())
        .unwrap_or_default()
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
        let staying = cluster
            .all(POD)
            .iter()
            .filter(|object| object.deleted.is_none());
        let pods = staying.filter_map(|object| Some((object, object.typed::<Pod>()?)));
        let troubled = pods
            .filter(|(_, pod)| {
                pod.status.is_some() && !has_finished(pod) && pod_trouble(pod).is_some()
            })
            .collect();
        let mut pods = Self {
            cluster,
            troubled,
            subjects: BTreeMap::new(),
            findings: Vec::new(),
        };
        WORKLOADS
            .iter()
            .flat_map(|kind| cluster.all(*kind))
            .for_each(|workload| pods.check_addon(workload));
        pods.check_the_rest();
        pods
    }

    fn selected(&self, namespace: &str, selector: &Value) -> Vec<usize> {
        let selector = serde_json::from_value::<LabelSelector>(selector.clone())
            .ok()
            .and_then(|it| Selector::try_from(it).ok());
        let Some(selector) = selector.filter(|selector| !selector.selects_all()) else {
            return Vec::new();
        };
        let is_selected = |at: &usize| {
            *self.troubled[*at].0.id.namespace == *namespace
                && selector.matches(self.troubled[*at].1.labels())
        };
        (0..self.troubled.len()).filter(is_selected).collect()
    }

    /// The subject of the finding about the pods that a selector picks.
    pub fn finding_about(&self, namespace: &str, selector: &Value) -> Option<&String> {
        self.selected(namespace, selector)
            .iter()
            .find_map(|at| self.subjects.get(at))
    }

    fn node(&self, pod: &Pod) -> Option<(&'c Object, Node)> {
        self.cluster
            .find(NODE, "", node_name(pod))
            .and_then(|object| Some((object, object.typed()?)))
    }

    /// What shows that a pod's node has had its image, or has been short of disk.
    fn signs_of_collection(&self, pod: &Pod) -> Vec<String> {
        let Some(container) = lacks_image(pod) else {
            return Vec::new();
        };
        let has_run = container.restart_count > 0
            || container
                .last_state
                .as_ref()
                .is_some_and(|it| it.terminated.is_some());
        let events = self
            .cluster
            .all(EVENT)
            .iter()
            .map(|event| (event, event.value()));
        let events = events.filter(|(_, it)| it["involvedObject"]["name"] == node_name(pod));
        let pressed = self.node(pod).filter(|(_, node)| has_disk_pressure(node));
        (has_run
            .then(|| {
                format!(
                    "its container {} has run on that node before",
                    container.name
                )
            })
            .into_iter())
        .chain(pressed.map(|(node, _)| node.says(format_args!("{node} has DiskPressure"))))
        .chain(events.take(2).map(|(event, it)| {
            event.says(format_args!("its node has had the event {}", it["reason"]))
        }))
        .collect()
    }

    fn describe(&mut self, subject: &str, pods: &[usize], lack: Option<String>, code: &str) {
        let troubled = || pods.iter().map(|at| &self.troubled[*at]);
        let evidence = troubled().flat_map(|(object, pod)| {
            let trouble = pod_trouble(pod)
                .into_iter()
                .chain(crash(pod))
                .collect::<Vec<_>>()
                .join("; ");
            [object.says(trouble)]
                .into_iter()
                .chain(self.signs_of_collection(pod))
        });
        let has_reason = |pod: &Pod| {
            containers(pod)
                .any(|it| !matches!(waits_for(it), "" | "ContainerCreating" | "PodInitializing"))
        };
        let without_image = troubled().find_map(|(_, pod)| {
            Some((lacks_image(pod)?, !self.signs_of_collection(pod).is_empty()))
        });
        let (cause, fix) = match without_image {
            Some((container, true)) => (
                format!(
                    "its node cannot pull the image {}, and may have lost its own copy for lack of disk",
                    container.image
                ),
                "Free the node's disk. Then make the image available, load it onto the node again, or replace the node.",
            ),
            Some((container, false)) => (
                format!("its image {} cannot be pulled", container.image),
                "Correct the image's name, or make it available to the node.",
            ),
            None if troubled().any(|(_, pod)| crash(pod).is_some()) => (
                "it keeps crashing".into(),
                "Read why with `kubectl logs --previous`, or in the dump's log of that container.",
            ),
            None => (
                "its pods are not all ready".into(),
                "Mend the pod or node that the evidence names.",
            ),
        };
        let is_down = |node: &(&Object, Node)| {
            (node_trouble(&node.1).is_some() && !self.cluster.is_new(node.0))
                || has_disk_pressure(&node.1)
        };
        let down: Option<BTreeSet<_>> = troubled()
            .map(|(_, pod)| {
                self.node(pod)
                    .filter(is_down)
                    .map(|(node, _)| node.to_string())
            })
            .collect();
        let node = down.and_then(|nodes| nodes.into_iter().next());
        let is_running = |pod| {
            containers(pod).all(|it| {
                it.state
                    .as_ref()
                    .is_none_or(|state| state.terminated.is_none())
            })
        };
        let is_sure = node.is_some()
            || troubled()
                .any(|(_, pod)| has_reason(pod) || (crash(pod).is_some() && !is_running(pod)));
        let diagnosis = Diagnosis::confirmed(code, subject, format!("{subject} is not healthy: {cause}"), fix)
            .showing(lack.into_iter().chain(evidence))
            .because_of(node)
            .unless((!is_sure).then_some("The same objects again in ten minutes, with their pods. A rollout that is under way looks like this too."));
        self.findings.push(diagnosis);
        self.subjects
            .extend(pods.iter().map(|at| (*at, subject.into())));
    }

    fn check_addon(&mut self, workload: &Object) {
        let mut value = workload.value();
        (value["apiVersion"], value["kind"]) = (json!("apps/v1"), json!(workload.id.kind));
        // A manifest that was never applied has no status.
        let lack = shortfall(&value).filter(|_| {
            is_addon(workload, &value) && value["status"].is_object() && workload.deleted.is_none()
        });
        if let Some(lack) = lack {
            let pods = self.selected(&workload.id.namespace, &value["spec"]["selector"]);
            self.describe(
                &workload.to_string(),
                &pods,
                Some(workload.says(format_args!("{workload} {lack}"))),
                "AddonUnhealthy",
            );
        }
    }

    /// The pods of one owner make one finding.
    fn check_the_rest(&mut self) {
        let mut by_owner = BTreeMap::<_, Vec<usize>>::new();
        for (at, (object, pod)) in self
            .troubled
            .iter()
            .enumerate()
            .filter(|(at, _)| !self.subjects.contains_key(at))
        {
            let code = crash(pod)
                .map(|_| "CrashLoop")
                .or(lacks_image(pod).map(|_| "ImageMissing"));
            let owner = object
                .owners
                .first()
                .filter(|owner| !owner.is(NODE))
                .unwrap_or(&object.id);
            code.into_iter().for_each(|code| {
                by_owner
                    .entry((owner.to_string(), code))
                    .or_default()
                    .push(at)
            });
        }
        for ((owner, code), pods) in by_owner {
            let subject = if let [only] = pods[..] {
                self.troubled[only].0.to_string()
            } else {
                owner
            };
            self.describe(&subject, &pods, None, code);
        }
    }
}
