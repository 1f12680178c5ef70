//! An etcd that fills up.

use serde_json::json;

use crate::lab::Lab;

/// On the demo, whose hub serves metrics.
pub fn full_etcd_is_named_and_recovers_once_its_limit_is_raised(lab: &Lab) {
    let limit = |size: &str| lab.patch("cluster/demo", json!({"controlPlane": {"limits": {"etcdSize": size}}}));
    limit("32Mi");
    lab.until("pgrep -f 'etcd .*quota-backend-byte[s]=33554432'");
    lab.until_ready("demo");
    let metrics = "curl -f -H \"Authorization: Bearer $(cat state/hub/metrics.token)\" localhost:9440/metrics";
    lab.until(&format!("{metrics} | grep 'etcd_limit_bytes.* 33554432'"));

    let fill =
        "head -c 900000 /dev/urandom > big; for n in {1..60}; do kubectl create configmap big-$n --from-file big; done";
    assert!(lab.fails(1, fill).contains("database space exceeded"));
    assert!(lab.until_why("cluster demo", "EtcdFull").contains("etcdSize"));
    lab.sh("kubectl get configmap big-1 -o name");

    limit("128Mi");
    lab.until("kubectl create configmap room");
    lab.until_ready("demo");
}
