//! CoreDNS's objects, as one cluster is to have them.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use windlass_api::Architecture;
use windlass_api::objects::{BuiltInAddon, ImageRole};
use windlass_api::protocol::{ControlPlaneDuty, MachineAssignment, dns_service_address};
use windlass_api::tuning::{Effect, Taint};

/// There is a pod for every so many nodes, and there are at least two.
const NODES_PER_POD: usize = 16;

/// On a pod: the set of keys for whose CA it has been started.
pub(in crate::spoke) const KEY_SET: &str = "windlass.dev/key-set";

/// The file of the new pods, while the old ones keep theirs.
const NEXT: &str = "Corefile.next";

/// A `port` is where the only pods that are ready listen. They keep it and the Service, until another pod is ready.
pub(super) fn objects(
    assignment: &MachineAssignment,
    duty: &ControlPlaneDuty,
    port: Option<i32>,
) -> Vec<Value> {
    let text = include_str!("coredns.yaml")
        .replace("cluster.local", assignment.cluster.dns_domain.as_str());
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&text).expect("a test reads them");
    for object in &mut objects {
        if object["kind"] == "Service" {
            object["spec"]["clusterIP"] =
                json!(dns_service_address(assignment.cluster.service_cidrs));
            if assignment.cluster.service_cidrs.iter().count() > 1 {
                object["spec"]["ipFamilyPolicy"] = "RequireDualStack".into();
            }
            if let Some(port) = port {
                object["spec"]["ports"][0]["targetPort"] = port.into();
                object["spec"]["ports"][1]["targetPort"] = port.into();
            }
        } else if object["kind"] == "ConfigMap"
            && let Some(port) = port
        {
            let files = &mut object["data"];
            files[NEXT] = files["Corefile"].clone();
            files["Corefile"] = files[NEXT]
                .as_str()
                .map(|text| text.replacen(".:53", &format!(".:{port}"), 1))
                .into();
        } else if object["kind"] == "Deployment" {
            object["spec"]["replicas"] = assignment
                .workers
                .len()
                .div_ceil(NODES_PER_POD)
                .max(2)
                .into();
            // A pod reads the CA only as it starts.
            if !duty.built_ins.unbridged.is_first() {
                let set = duty.built_ins.unbridged.0.to_string();
                object["spec"]["template"]["metadata"]["annotations"] = json!({KEY_SET: set});
            }
            let pod = &mut object["spec"]["template"]["spec"];
            if port.is_some() {
                pod["containers"][0]["args"][1] = format!("/etc/coredns/{NEXT}").into();
            }
            pod["tolerations"] = tolerations(duty);
            pod["containers"][0]["image"] = duty.built_ins.dns.as_str().into();
            // The program in upstream's image has this as a file capability, and cannot be started without it.
            if duty.built_ins.is_dns_pulled {
                pod["containers"][0]["securityContext"]["capabilities"]["add"] =
                    json!(["NET_BIND_SERVICE"]);
            }
        }
    }
    objects
}

/// Where policies have tainted every node, DNS tolerates their taints.
fn tolerations(duty: &ControlPlaneDuty) -> Value {
    let repels = |taint: &&Taint| taint.effect != Effect::PreferNoSchedule;
    let mut keys = BTreeSet::from(["CriticalAddonsOnly"]);
    if duty
        .marks
        .values()
        .all(|marks| marks.taints.iter().any(|taint| repels(&taint)))
    {
        let taints = duty
            .marks
            .values()
            .flat_map(|marks| &marks.taints)
            .filter(repels);
        keys.extend(taints.map(|taint| taint.key.as_str()));
    }
    keys.into_iter()
        .map(|key| json!({"key": key, "operator": "Exists"}))
        .collect()
}

/// The spec of one of CoreDNS's pods. Where DNS is the user's own, it is that of a pod which only starts.
pub(in crate::spoke) fn dns_pod(assignment: &MachineAssignment) -> Option<Value> {
    let mut objects = objects(assignment, assignment.replica_duty()?, None).into_iter();
    let mut deployment = objects.find(|object| object["kind"] == "Deployment")?;
    let mut pod = deployment["spec"]["template"]["spec"].take();
    if assignment
        .replica_duty()?
        .built_ins
        .disabled
        .contains(&BuiltInAddon::Dns)
    {
        let pause = assignment
            .release
            .artifacts_for(Architecture::NATIVE)?
            .image(ImageRole::Pause)?;
        let container = json!({"name": "pause", "image": pause.name, "securityContext": pod["containers"][0]["securityContext"].take()});
        pod = json!({"containers": [container], "securityContext": pod["securityContext"].take()});
    }
    Some(pod)
}

#[cfg(test)]
mod tests {
    #[test]
    fn manifests_pass_the_checks_of_a_users() {
        assert_eq!(
            windlass_api::manifest::cluster_objects(include_str!("coredns.yaml"))
                .unwrap()
                .len(),
            6
        );
    }
}
