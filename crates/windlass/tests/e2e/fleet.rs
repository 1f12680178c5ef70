//! One add-on for five clusters, and what else needs a control plane and no worker.

use serde_json::{Value, json};

use crate::lab::{HUB, Lab};
use crate::registry::Registry;

const CLUSTERS: [&str; 5] = ["a", "b", "c", "d", "e"];

fn set_word(lab: &Lab, word: &str, more: &str) {
    let manifests = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: word}}, data: {{word: {word}}}}}\n---\n{more}"
    );
    lab.apply("Addon", "word", json!({"clusterSelector": {"matchLabels": {"tier": "edge"}}, "maxConcurrent": 4, "manifests": manifests}));
}

fn words(lab: &Lab) -> String {
    let read = |cluster| {
        lab.sh(&format!("windlass kubectl {cluster} -- get configmap word --ignore-not-found -o jsonpath={{.data.word}}"))
    };
    CLUSTERS.map(read).join(" ")
}

fn edit_reaches_all_and_a_broken_one_only_the_first(lab: &Lab) {
    set_word(lab, "one", "");
    lab.until("windlass why addon word");
    assert_eq!(words(lab), "one one one one one");

    // No cluster has a node for it.
    set_word(
        lab,
        "two",
        "{apiVersion: v1, kind: Pod, metadata: {name: stuck}, spec: {containers: [{name: c, image: none}]}}",
    );
    let said = lab.until_why("addon word", "in cluster/a: addon/word is not healthy");
    assert!(said.contains("1 of 5 clusters"), "{said}");
    // The others are still mended with what they had, by a hub and agents that have never seen that.
    lab.kill(&[lab.pids("windlass hub"), lab.pids("windlass agent")].concat());
    lab.until("windlass kubectl e -- delete configmap word");
    lab.until("windlass kubectl e -- get configmap word");
    lab.until_why("addon word", "in cluster/a: addon/word is not healthy");
    assert_eq!(words(lab), "two one one one one");

    set_word(lab, "three", "");
    lab.until("windlass why addon word");
    assert_eq!(words(lab), "three three three three three");
    lab.sh(&format!("{HUB} label cluster e tier-"));
    lab.until("test -z \"$(windlass kubectl e -- get configmap word --ignore-not-found)\"");
    lab.sh("windlass delete cluster c d e --wait && windlass delete addon word --wait");
    lab.fails(1, "windlass kubectl a -- get configmap word");
}

/// The chart is only in a bundle by the time that an Addon names it.
fn large_chart_from_a_repository_crosses_an_air_gap(lab: &Lab) {
    let helm = Registry::start(lab).helm;
    lab.sh(&format!(
        "mkdir -p large/templates && echo '{{apiVersion: v2, name: large, version: 1.0.0}}' > large/Chart.yaml && \
         cp '{}/tests/e2e/large.yaml' large/templates && '{helm}' package large -d repository && '{helm}' repo index repository; \
         python3 -m http.server 8036 --bind 127.0.0.1 --directory repository >/dev/null 2>&1 & echo $! > repository.pid",
        env!("CARGO_MANIFEST_DIR")
    ));
    lab.until("curl -sf 127.0.0.1:8036/index.yaml");
    let chart = |version| json!({"cluster": "a", "chart": {"repository": "http://127.0.0.1:8036", "name": "large", "version": version}});
    lab.apply("Addon", "large", chart("2.0.0"));
    lab.until_why(
        "addon large",
        "large has no version 2.0.0; the newest are 1.0.0",
    );

    let addon = json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "Addon", "metadata": {"name": "large"}, "spec": chart("1.0.0")});
    lab.write("large.json", addon.to_string());
    // Other labs share the cache, and are not to find the chart there.
    lab.sh("mkdir -p cache/v1/charts && mount -t tmpfs none cache/v1/charts");
    lab.sh("windlass keygen --signing signer >signer.pub; windlass release trust $(<signer.pub); windlass release export v1.34.3 unsigned.bundle --charts large.json");
    let said = lab.fails(1, "windlass release import unsigned.bundle");
    assert!(said.contains("not signed"), "{said}");
    lab.sh("windlass release export v1.34.3 gap.bundle --charts large.json --sign signer && kill $(cat repository.pid)");
    lab.sh(
        "windlass release import gap.bundle && windlass apply -f large.json --wait --timeout 280s",
    );
    let size: u64 = lab
        .sh("windlass kubectl a -- get configmaps -o jsonpath={..text} | wc -c")
        .parse()
        .unwrap();
    assert!(size > 32_000_000, "{size}");
}

fn own_metrics_server_stays_in_charge(lab: &Lab) {
    let spec = json!({"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100, "service": {"namespace": "kube-system", "name": "metrics-server"}});
    let own = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": spec});
    let server = "windlass kubectl b -- get apiservice v1beta1.metrics.k8s.io -o jsonpath={.spec.service.name}";
    lab.apply(
        "Addon",
        "metrics",
        json!({"cluster": "b", "manifests": own.to_string()}),
    );
    lab.until(&format!("{server} | grep -x metrics-server"));
    lab.patch(
        "cluster/b",
        json!({"disabledAddons": ["metrics", "storage"]}),
    );
    lab.until("test -z \"$(windlass kubectl b -- get storageclasses -o name)\"");
    assert_eq!(lab.sh(server), "metrics-server");
    lab.patch("cluster/b", json!({"disabledAddons": null}));
    lab.sh("windlass delete addon metrics --wait");
    lab.until(&format!("{server} | grep -x windlass-metrics"));
}

fn api_server_takes_pod_security_an_issuer_and_an_audit_webhook(lab: &Lab) {
    let address = lab.sh("ip -4 -brief address show type bridge | grep -oP '[0-9.]+(?=/)'");
    lab.sh("busybox nc -ll -p 8037 -e sh -c 'head -c 2000 >> audited' >/dev/null 2>&1 &");
    let issuer = json!({"url": "https://login.invalid", "audiences": ["lab"]});
    let jwt = json!([{"issuer": issuer, "claimMappings": {"username": {"claim": "sub", "prefix": "lab:"}}}]);
    lab.patch("cluster/b", json!({"controlPlane": {"apiServer": {
        "podSecurity": {"enforce": "baseline"},
        "serviceAccountIssuers": ["https://issuer.invalid"],
        "authentication": json!({"apiVersion": "apiserver.config.k8s.io/v1beta1", "kind": "AuthenticationConfiguration", "jwt": jwt}).to_string(),
        "auditPolicy": "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}",
        "auditWebhook": {"url": format!("http://{address}:8037")},
        "extraArgs": {"feature-gates": "ImageVolume=true"},
    }}}));
    let kubectl = "windlass kubectl b --";
    lab.until(&format!("said=$({kubectl} run root --image none --privileged --dry-run=server 2>&1 || true); grep 'violates PodSecurity' <<<$said"));
    lab.until_ready("b");
    let found: Value = serde_json::from_str(&lab.sh(&format!(
        "{kubectl} get --raw /.well-known/openid-configuration"
    )))
    .unwrap();
    assert_eq!(found["issuer"], "https://issuer.invalid");
    lab.until("grep -q EventList audited");
    lab.until(&format!("{kubectl} get --raw /apis/metrics.windlass.dev/v1/components/kube-scheduler | grep 'ImageVolume.* 1$'"));
}

#[test]
fn one_edit_of_an_addon_reaches_five_clusters_and_a_broken_one_only_the_first() {
    let lab = &Lab::with_hub();
    for cluster in CLUSTERS {
        lab.apply("Cluster", cluster, json!({"release": "v1.34.3", "backup": {"enabled": false}, "controlPlane": {"hosts": {"sandbox": {}}}}));
        lab.until_ready(cluster);
    }
    lab.sh(&format!("{HUB} label clusters --all tier=edge"));
    edit_reaches_all_and_a_broken_one_only_the_first(lab);
    large_chart_from_a_repository_crosses_an_air_gap(lab);
    own_metrics_server_stays_in_charge(lab);
    api_server_takes_pod_security_an_issuer_and_an_audit_webhook(lab);
}
