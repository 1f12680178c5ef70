//! An object, cut down to what checks need. Nothing else of it is kept, so a Secret's data can
//! never be printed.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_checks::workloads::condition;

use crate::diagnosis::Subject;

/// A group and a kind. OpenShift has a `Machine` that is not Cluster API's.
pub(crate) type Kind = (&'static str, &'static str);

pub(crate) const POD: Kind = ("", "Pod");
pub(crate) const NODE: Kind = ("", "Node");
pub(crate) const EVENT: Kind = ("", "Event");
pub(crate) const SERVICE: Kind = ("", "Service");
pub(crate) const ENDPOINTS: Kind = ("", "Endpoints");
pub(crate) const NAMESPACE: Kind = ("", "Namespace");
pub(crate) const SLICE: Kind = ("discovery.k8s.io", "EndpointSlice");
pub(crate) const WORKLOADS: [Kind; 3] = [
    ("apps", "Deployment"),
    ("apps", "DaemonSet"),
    ("apps", "StatefulSet"),
];
pub(crate) const BUDGET: Kind = ("policy", "PodDisruptionBudget");
pub(crate) const API_SERVICE: Kind = ("apiregistration.k8s.io", "APIService");

const ADMISSION: &str = "admissionregistration.k8s.io";
pub(crate) const VALIDATING: Kind = (ADMISSION, "ValidatingWebhookConfiguration");
pub(crate) const MUTATING: Kind = (ADMISSION, "MutatingWebhookConfiguration");
pub(crate) const REQUEST_COUNT: Kind = ("apiserver.openshift.io", "APIRequestCount");
pub(crate) const MACHINE: Kind = ("cluster.x-k8s.io", "Machine");
pub(crate) const CLUSTER: Kind = ("cluster.x-k8s.io", "Cluster");
pub(crate) const AGENT: Kind = ("agent-install.openshift.io", "Agent");
pub(crate) const AGENT_MACHINE: Kind = ("capi-provider.agent-install.openshift.io", "AgentMachine");
pub(crate) const TANZU_RELEASE: Kind = ("run.tanzu.vmware.com", "TanzuKubernetesRelease");
pub(crate) const TANZU_CLUSTER: Kind = ("run.tanzu.vmware.com", "TanzuKubernetesCluster");
pub(crate) const AVI_SETTING: Kind = ("ako.vmware.com", "AviInfraSetting");

/// The fields that are kept of each kind, beside who it is. A pointer passes through every item of
/// a list.
const KEPT: &[(&[Kind], &str)] = &[
    (&[POD], "/metadata/labels /spec/nodeName /status/phase"),
    (
        &[NODE],
        "/spec/providerID /status/conditions /status/addresses /status/nodeInfo/kubeletVersion /status/nodeInfo/systemUUID",
    ),
    (&[EVENT], "/reason /involvedObject/name"),
    (
        &[SERVICE],
        "/spec/selector /spec/externalName /spec/loadBalancerIP /status/loadBalancer",
    ),
    (&[ENDPOINTS], "/subsets/addresses/ip"),
    (&[SLICE], "/metadata/labels /endpoints/conditions"),
    (&[NAMESPACE], "/spec/finalizers /status/conditions"),
    (
        &WORKLOADS,
        "/metadata/generation /spec/replicas /spec/selector /spec/updateStrategy /status",
    ),
    (&[BUDGET], "/spec/selector /status"),
    (&[API_SERVICE], "/spec/service /status"),
    (
        &[VALIDATING, MUTATING],
        "/webhooks/name /webhooks/failurePolicy /webhooks/clientConfig/service",
    ),
    (
        &[REQUEST_COUNT],
        "/status/removedInRelease /status/requestCount",
    ),
    (
        &[MACHINE],
        "/spec/clusterName /spec/providerID /spec/infrastructureRef /status/phase /status/nodeRef /status/addresses",
    ),
    (
        &[AGENT],
        "/spec/hostname /status/inventory/hostname /status/inventory/interfaces/ipV4Addresses /status/inventory/systemVendor/serialNumber",
    ),
    (
        &[AGENT_MACHINE],
        "/spec/providerID /status/addresses /status/agentRef",
    ),
    (&[TANZU_RELEASE], "/status/conditions"),
    (
        &[CLUSTER, TANZU_CLUSTER],
        "/metadata/labels /spec/topology/version /spec/topology/controlPlane/tkr",
    ),
    (&[AVI_SETTING], "/spec/network/vipNetworks"),
];
/// What is also kept of a pod that is not ready.
const OF_A_TROUBLED_POD: &str =
    "/status/conditions /status/containerStatuses /status/initContainerStatuses";
const ANNOTATIONS: [&str; 4] = [
    "windlass.dev/addon",
    "aviinfrasetting.ako.vmware.com/name",
    "cluster.x-k8s.io/cluster-name",
    "cluster.x-k8s.io/cluster-namespace",
];
/// The events of a Node that are kept.
const DISK_EVENTS: [&str; 3] = [
    "FreeDiskSpaceFailed",
    "ImageGCFailed",
    "NodeHasDiskPressure",
];

/// Who an object is, or who another says that its owner is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity {
    pub group: Box<str>,
    pub kind: Box<str>,
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
}

#[derive(Debug)]
pub(crate) struct Object {
    pub id: Identity,
    pub file: Arc<str>,
    pub line: u64,
    pub revision: u64,
    pub created: Option<Timestamp>,
    pub deleted: Option<Timestamp>,
    pub owners: Box<[Identity]>,
    pub finalizers: Box<[Box<str>]>,
    /// The rest, as JSON text, which takes a tenth of the memory.
    body: Box<str>,
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

fn kept_fields(group: &str, kind: &str) -> Option<&'static str> {
    let row = KEPT.iter().find(|row| row.0.contains(&(group, kind)));
    row.map(|(_, fields)| *fields)
}

/// Whether any check reads more of this kind than its metadata.
pub(crate) fn is_read_whole(group: &str, kind: &str) -> bool {
    kept_fields(group, kind).is_some()
}

fn copy(from: &Value, to: &mut Value, path: &[&str]) {
    match (from, path) {
        (Value::Null, _) => {}
        (_, []) => *to = from.clone(),
        (Value::Array(all), _) => {
            if !to.is_array() {
                *to = vec![json!({}); all.len()].into();
            }
            for (from, to) in all.iter().zip(to.as_array_mut().into_iter().flatten()) {
                copy(from, to, path);
            }
        }
        (_, [field, rest @ ..]) if !from[field].is_null() => {
            copy(&from[field], &mut to[field], rest)
        }
        _ => {}
    }
}

/// The fields of `value` that checks read, as JSON text.
fn body_of(value: &Value, id: &Identity) -> String {
    let Some(fields) = kept_fields(&id.group, &id.kind) else {
        return String::new();
    };
    let is_ready = condition(value, "Ready").is_some_and(|ready| ready["status"] == "True");
    let mut pointers: Vec<_> = fields.split_whitespace().collect();
    if id.is(POD) && !is_ready {
        pointers.extend(OF_A_TROUBLED_POD.split_whitespace());
    }
    let mut body = json!({});
    for pointer in pointers {
        let path: Vec<_> = pointer.split('/').skip(1).collect();
        copy(value, &mut body, &path);
    }
    for name in ANNOTATIONS {
        copy(value, &mut body, &["metadata", "annotations", name]);
    }
    if id.is(POD) && is_ready && body["status"].is_object() {
        body["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    }
    body.to_string()
}

impl Identity {
    /// `names` is its metadata, or the reference itself.
    fn of(typed: &Value, names: &Value, namespace: &str) -> Self {
        Self {
            group: group_of(text(&typed["apiVersion"])).into(),
            kind: text(&typed["kind"]).into(),
            namespace: namespace.into(),
            name: text(&names["name"]).into(),
            uid: text(&names["uid"]).into(),
        }
    }

    pub fn subject(&self) -> Subject {
        Subject::Object {
            kind: self.kind.to_lowercase(),
            namespace: self.namespace.to_string(),
            name: self.name.to_string(),
        }
    }

    pub fn is(&self, (group, kind): Kind) -> bool {
        *self.group == *group && *self.kind == *kind
    }
}

impl Object {
    /// Nothing, for what is no object, or an Event that no check needs.
    pub fn new(value: &Value, file: &Arc<str>, line: u64) -> Option<Self> {
        let metadata = &value["metadata"];
        let id = Identity::of(value, metadata, text(&metadata["namespace"]));
        let is_other_event = &*id.kind == "Event" && !DISK_EVENTS.contains(&text(&value["reason"]));
        if id.name.is_empty() || id.kind.is_empty() || is_other_event {
            return None;
        }
        let owners = items(&metadata["ownerReferences"]).iter();
        let owners = owners.map(|owner| Identity::of(owner, owner, &id.namespace));
        let finalizers = items(&metadata["finalizers"]).iter().map(text);
        Some(Self {
            file: file.clone(),
            line,
            revision: text(&metadata["resourceVersion"]).parse().unwrap_or(0),
            created: text(&metadata["creationTimestamp"]).parse().ok(),
            deleted: text(&metadata["deletionTimestamp"]).parse().ok(),
            owners: owners.collect(),
            finalizers: finalizers.map(Box::from).collect(),
            body: body_of(value, &id).into(),
            id,
        })
    }

    /// About how many bytes it takes.
    pub fn weight(&self) -> usize {
        let finalizers: usize = self.finalizers.iter().map(|name| name.len() + 32).sum();
        400 + self.body.len() + self.id.name.len() + 250 * self.owners.len() + finalizers
    }

    /// What was kept of it, in its own shape.
    pub fn value(&self) -> Value {
        let mut value = Value::Object(serde_json::from_str(&self.body).unwrap_or_default());
        if !value["metadata"].is_object() {
            value["metadata"] = json!({});
        }
        value["metadata"]["name"] = json!(self.id.name);
        value["metadata"]["namespace"] = json!(self.id.namespace);
        value["metadata"]["deletionTimestamp"] = json!(self.deleted);
        value
    }

    pub fn typed<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_value(self.value()).ok()
    }

    /// Whether the checks that need it as a type of its own can have it.
    pub fn is_well_formed(&self) -> bool {
        (!self.id.is(POD) || self.typed::<Pod>().is_some())
            && (!self.id.is(NODE) || self.typed::<Node>().is_some())
    }

    /// A line of evidence, which says where the object is.
    pub fn evidence(&self, words: impl fmt::Display) -> String {
        match self.line {
            0 => format!("{words} ({})", self.file),
            line => format!("{words} ({}:{line})", self.file),
        }
    }
}

impl From<&Object> for Subject {
    fn from(object: &Object) -> Self {
        object.id.subject()
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.id.subject().fmt(f)
    }
}
