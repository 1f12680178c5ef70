//! An etcd that fills up. `KUBECONFIG` is that of its cluster.

use serde_json::json;

use crate::lab::Lab;

fn limit(lab: &Lab, cluster: &str, size: &str) {
    lab.patch(
        &format!("cluster/{cluster}"),
        json!({"controlPlane": {"limits": {"etcdSize": size}}}),
    );
}

/// `why` names it, and it can still be read at its address.
pub fn fill(lab: &Lab, cluster: &str) {
    limit(lab, cluster, "32Mi");
    lab.until("pgrep -f 'etcd .*quota-backend-byte[s]=33554432'");
    lab.until_ready(cluster);
    let fill = "head -c 900000 /dev/urandom > big; for n in {1..60}; do kubectl create configmap big-$n --from-file big; done";
    assert!(lab.fails(1, fill).contains("database space exceeded"));
    assert!(
        lab.until_why(&format!("cluster {cluster}"), "EtcdFull")
            .contains("etcdSize")
    );
    // Longer than an address outlives the last renewal of its Lease.
    lab.sh("for _ in {1..8}; do kubectl get configmap big-1 -o name --request-timeout 5s; sleep 1; done");
}

pub fn make_room(lab: &Lab, cluster: &str) {
    limit(lab, cluster, "128Mi");
    lab.until("kubectl create configmap room-$RANDOM --request-timeout 5s");
    lab.until_ready(cluster);
}
