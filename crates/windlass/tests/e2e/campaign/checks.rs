//! What must hold during and after each fault.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;
use windlass_api::Code;

use crate::lab::Lab;

pub fn text(object: &Value, pointer: &str) -> String {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
        .into()
}

pub fn demo_machines(lab: &Lab) -> Vec<Value> {
    lab.items("machines")
        .into_iter()
        .filter(|machine| machine["spec"]["cluster"]["name"] == "demo")
        .collect()
}

/// Whatever is not ready says why, and says so loudly once that has lasted too long.
pub fn check_waits_are_named(lab: &Lab, kubectl: &str) {
    /// Seconds in which a hub or a store that has been killed is back.
    const RESTART: i64 = 20;
    let now = Timestamp::now();
    let listed = lab.until(&format!(
        "{kubectl} get clusters,nodepools,machines,hosts -o json --request-timeout 3s"
    ));
    for object in serde_json::from_str::<Value>(&listed).unwrap()["items"]
        .as_array()
        .unwrap()
    {
        let ready = text(object, "/status/conditions/0/status");
        assert!(
            ready.is_empty() || ready == "True" || !text(object, "/status/waits/0/fix").is_empty(),
            "{object}"
        );
        for wait in object["status"]["waits"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["severity"] == "info")
        {
            let lasted = now
                .duration_since(text(wait, "/since").parse().unwrap())
                .as_secs();
            let code: Code = serde_json::from_value(wait["code"].clone()).unwrap();
            assert!(
                !code.deadline().is_zero(),
                "an error is only noted: {object}"
            );
            assert!(
                lasted <= code.deadline().as_secs() + RESTART,
                "a wait is past its deadline: {object}"
            );
        }
    }
}

/// Each Node, sandbox, address and member of etcd belongs to exactly one Machine.
pub fn check_ownership(lab: &Lab) {
    let all = |objects: &[Value], pointer: &str| {
        BTreeSet::from_iter(objects.iter().map(|it| text(it, pointer)))
    };
    let (machines, hosts) = (lab.items("machines"), lab.items("hosts"));
    let (workers, replicas): (Vec<_>, Vec<_>) = demo_machines(lab)
        .into_iter()
        .partition(|it| it["spec"]["role"] == "Worker");
    let providers = lab.sh("kubectl get nodes -o jsonpath={..providerID}");
    let of_nodes = BTreeSet::from_iter(
        providers
            .split(' ')
            .map(|id| id.rsplit('/').next().unwrap().to_owned()),
    );
    assert_eq!(of_nodes, all(&workers, "/metadata/uid"));
    assert_eq!(
        all(&hosts, "/spec/bindings/0/machine/uid"),
        all(&machines, "/metadata/uid")
    );
    assert_eq!(all(&hosts, "/spec/address").len(), hosts.len());
    assert!(all(&lab.items("claims"), "/spec/address").is_superset(&all(&hosts, "/spec/address")));
    assert_eq!(
        lab.sh("ls state/sandboxes | wc -l"),
        hosts.len().to_string()
    );
    let ask = "cd /var/lib/windlass/machines/*/secrets; \
        curl -s --cacert etcd-ca.crt --cert etcd.crt --key etcd.key -d {} https://127.0.0.1:12000/v3/cluster/member/list";
    let members = lab.sh(&format!(
        "windlass sandbox exec {} -- sh -c '{ask}'",
        text(&replicas[0], "/spec/host")
    ));
    let members: Value = serde_json::from_str(&members).unwrap();
    assert_eq!(
        (
            all(members["members"].as_array().unwrap(), "/name"),
            replicas.len()
        ),
        (all(&replicas, "/metadata/uid"), 3)
    );
}
