//! Clusters are secure by default, and the hub tells each caller only what is its own.

use serde_json::{Value, json};
use windlass_api::protocol::{ClusterKeys, Identity};
use windlass_linux::files;
use windlass_pki::keys::{self, Bearer};

use crate::lab::Lab;

/// The HTTP status that the hub gives `identity` for `path`.
fn status_for(lab: &Lab, identity: &Identity, path: &str) -> String {
    lab.write(
        "caller.pem",
        format!("{}{}", identity.certificate, identity.key.0),
    );
    let address = lab.sh("windlass kubectl --hub -- -n windlass-system get configmap hub -o jsonpath={.data.address}");
    lab.sh(&format!(
        "curl -sk --cert caller.pem -o /dev/null -w '%{{http_code}}' https://{address}/v1/{path}"
    ))
}

#[test]
fn nothing_is_given_to_a_caller_who_has_no_right_to_it() {
    let lab = Lab::with_demo();
    let machines = lab.items("machines");
    let field = |machine: &Value, pointer: &str| {
        machine
            .pointer(pointer)
            .unwrap()
            .as_str()
            .unwrap()
            .to_owned()
    };
    let [replica, worker] = ["ControlPlane", "Worker"].map(|role| {
        machines
            .iter()
            .find(|it| it["spec"]["role"] == role)
            .unwrap()
    });
    let on = |machine: &Value, script: &str| {
        format!(
            "windlass sandbox exec {} -- sh -c '{script}'",
            field(machine, "/spec/host")
        )
    };

    let anonymous = |url: &str| {
        lab.sh(&format!(
            "curl -sk -o /dev/null -w '%{{http_code}}' https://{url}"
        ))
    };
    assert_eq!(
        anonymous(&lab.sh(
            "windlass kubectl --hub -- get cluster demo -o jsonpath={.status.endpoint}/version"
        )),
        "401"
    );
    assert_eq!(
        anonymous(&format!("{}:10250/pods", field(worker, "/status/address"))),
        "401"
    );
    assert!(
        !lab.try_sh(&on(replica, "curl -sk https://127.0.0.1:12000/version"))
            .status
            .success()
    );
    assert_eq!(
        lab.sh(&on(replica, "ps -o uid= -C etcd,kube-apiserver | sort -u")),
        "61000"
    );

    lab.sh("kubectl create secret generic s --from-literal k=hidden-word && kubectl create configmap c --from-literal k=open-word");
    lab.sh(&on(
        replica,
        "grep -rq open-word /var/lib/windlass/machines/*/etcd",
    ));
    lab.fails(
        1,
        &on(
            replica,
            "grep -rq hidden-word /var/lib/windlass/machines/*/etcd",
        ),
    );

    let read = |machine, path| lab.sh(&on(machine, &format!("cat /var/lib/windlass/{path}")));
    let cluster: ClusterKeys =
        files::decode(read(replica, "machines/*/keys.json").as_bytes()).unwrap();
    let ca_key = cluster.cluster.key.0.lines().nth(2).unwrap();
    lab.fails(
        1,
        &on(worker, &format!("grep -rqF -- {ca_key} /var/lib/windlass")),
    );
    let [replica_agent, worker_agent] = [replica, worker]
        .map(|it| files::decode::<Identity>(read(it, "identity.json").as_bytes()).unwrap());
    let keys_of = |machine| format!("machines/{}/keys", field(machine, "/metadata/uid"));
    assert_eq!(status_for(&lab, &replica_agent, &keys_of(replica)), "200");
    assert_eq!(status_for(&lab, &worker_agent, &keys_of(replica)), "403");
    assert_eq!(status_for(&lab, &worker_agent, &keys_of(worker)), "403");

    let kubeconfig = "namespaces/default/clusters/demo/kubeconfig";
    let store: ClusterKeys = files::load(&lab.path("state/store/keys.json"))
        .unwrap()
        .unwrap();
    let admin_elsewhere =
        keys::issue(&cluster.cluster, &Bearer::member("admin", "system:masters")).unwrap();
    let viewer = keys::issue(&store.cluster, &Bearer::user("viewer")).unwrap();
    assert_eq!(status_for(&lab, &admin_elsewhere, kubeconfig), "401");
    assert_eq!(status_for(&lab, &viewer, kubeconfig), "403");
    let rule = json!({"apiGroups": ["windlass.dev"], "resources": ["clusters/kubeconfig"], "verbs": ["get"]});
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "r"}, "rules": [rule]});
    lab.write("role.json", role.to_string());
    lab.sh("windlass kubectl --hub -- create -f role.json && windlass kubectl --hub -- create rolebinding r --role r --user viewer");
    lab.until(
        "windlass kubectl --hub -- auth can-i get clusters --subresource kubeconfig --as viewer",
    );
    assert_eq!(status_for(&lab, &viewer, kubeconfig), "200");
}
