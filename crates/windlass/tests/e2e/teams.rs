//! Teams on one hub, their credentials, and their clusters' own settings.

use serde_json::json;

use crate::lab::{DEMO, HUB, Lab};

/// A command as a user who has only a kubeconfig, as on another machine.
fn as_user(user: &str, command: &str) -> String {
    format!(
        "export WINDLASS_HOME=$PWD/none WINDLASS_KUBECONFIG=$PWD/{user} KUBECONFIG=$PWD/{user} WINDLASS_NAMESPACE=blue; {command}"
    )
}

fn quota_is_enforced(lab: &Lab) {
    lab.sh(&format!(
        "{HUB} -n blue create quota few --hard count/nodepools.windlass.dev=1,count/machines.windlass.dev=1"
    ));
    lab.until(&format!(
        "{HUB} -n blue get quota few -o jsonpath={{.status.used}} | grep 'machines.*nodepools'"
    ));
    let create = |name: &str| {
        let spec = json!({"cluster": "ours", "deletionProtection": false, "hosts": {"selector": {"matchLabels": {"team": "none"}}}});
        lab.write("pool", json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec}).to_string());
        as_user("operator", "windlass apply -f pool")
    };
    lab.sh(&create("one"));
    assert!(lab.fails(1, &create("two")).contains("exceeded quota"));
    lab.until_why("-n blue nodepool one", "exceeded quota");
    lab.sh(&format!(
        "windlass delete -n blue nodepool one --wait && {HUB} -n blue delete quota few"
    ));
}

#[test]
fn user_of_one_namespace_gets_nothing_of_another() {
    let lab = Lab::with_hub();
    lab.sh(&format!(
        "for team in red blue; do {HUB} create namespace $team; windlass sandbox create $team-host --for-namespace $team -l team=$team; done
        windlass kubeconfig --hub -n blue --user ann --role operator > operator
        windlass kubeconfig --hub -n blue --user bob --role viewer > viewer
        windlass kubeconfig --hub -n blue --service-account flux --role operator > flux"
    ));
    for (team, range) in [
        ("red", "10.77.20.1-10.77.20.9"),
        ("blue", "10.77.30.1-10.77.30.9"),
    ] {
        lab.apply(
            "Network",
            team,
            json!({"cidr": "10.77.0.0/16", "ranges": [range], "purposes": ["ControlPlane"], "namespaces": [team]}),
        );
    }
    lab.patch("network/sandbox-hosts", json!({"namespaces": ["default"]}));
    let manifest = |name: &str, network: &str, hosts| {
        let spec = json!({"release": "v1.34.3", "deletionProtection": false, "controlPlane": {"network": network, "hosts": hosts}});
        lab.write(
            name,
            json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "Cluster", "metadata": {"name": name}, "spec": spec})
                .to_string(),
        );
    };
    let of_team = |team: &str| json!({"selector": {"matchLabels": {"team": team}}});
    manifest("theirs", "red", of_team("red"));
    manifest("ours", "blue", of_team("blue"));
    lab.sh("windlass apply -n red -f theirs");
    lab.sh(&as_user(
        "flux",
        "windlass apply -f ours --wait --timeout 120s",
    ));
    lab.until("windlass why -n red cluster theirs");

    manifest("sandbox", "blue", json!({"sandbox": {}}));
    assert!(
        lab.fails(1, &as_user("operator", "windlass apply -f sandbox"))
            .contains("sandboxes give root")
    );
    lab.sh(&format!(
        "{HUB} label namespace blue windlass.dev/sandboxes=allowed"
    ));
    lab.sh(&as_user("viewer", "windlass release list | grep v1.34.3"));
    quota_is_enforced(&lab);

    for (name, network, hosts, words) in [
        (
            "address",
            "red",
            of_team("blue"),
            "network/red is not open to this namespace",
        ),
        ("host", "blue", of_team("red"), "no host has the labels"),
        (
            "sandbox",
            "blue",
            json!({"sandbox": {}}),
            "network/sandbox-hosts is not open to this namespace",
        ),
    ] {
        manifest(name, network, hosts);
        lab.sh(&as_user("operator", &format!("windlass apply -f {name}")));
        let said = lab.until(&as_user(
            "viewer",
            &format!("(windlass why cluster {name} || true) | grep -B9 -A9 '{words}'"),
        ));
        assert!(
            !said.contains("red-host") && !said.contains("10.77.20."),
            "{said}"
        );
    }
    let machine = |team: &str| {
        lab.sh(&format!(
            "{HUB} -n {team} get machines -o name | grep -oE '(theirs|ours)-.*'"
        ))
    };
    let (theirs, ours) = (machine("red"), machine("blue"));
    for command in [
        "windlass -n red kubeconfig theirs",
        "windlass -n red kubeconfig theirs --user me",
        &format!("windlass -n red logs {theirs} etcd"),
        &format!("windlass logs {ours} agent"),
        "windlass -n red plan -f theirs",
        "windlass get hosts",
        "windlass get claims",
        "windlass get networks",
        "windlass get clusters -A",
        "windlass token create",
        "kubectl -n red get secret theirs-kubeconfig",
        &format!(
            "kubectl patch machine {ours} --type merge -p '{{\"spec\": {{\"host\": \"red-host\"}}}}'"
        ),
    ] {
        let said = lab.fails(1, &as_user("operator", command)).to_lowercase();
        assert!(
            said.contains("forbidden") || said.contains("may not"),
            "{command}: {said}"
        );
    }
    for command in [
        "windlass kubeconfig ours",
        "kubectl get secret ours-kubeconfig",
        "windlass delete cluster ours",
    ] {
        lab.fails(1, &as_user("viewer", command));
    }
    assert!(
        !lab.sh(&as_user("viewer", "windlass status"))
            .contains("theirs")
    );
    lab.sh(&as_user(
        "operator",
        &format!("windlass logs {ours} etcd && windlass plan -f ours"),
    ));

    lab.sh(&as_user(
        "operator",
        "windlass kubeconfig ours --user dev --group a --group b --group c --ttl 10m > dev",
    ));
    let who = lab.sh("kubectl --kubeconfig dev auth whoami -o 'jsonpath={..username} {..groups}'");
    let id = lab.sh(&as_user(
        "operator",
        "windlass kubeconfig ours --list | awk '$2 == \"dev\" {print $1}'",
    ));
    assert_eq!(
        who,
        format!(r#"dev ["a","b","c","windlass:credential:{id}","system:authenticated"]"#)
    );
    lab.sh("kubectl --kubeconfig dev config view --raw -o jsonpath={..client-certificate-data} | base64 -d > dev.crt");
    lab.sh("openssl x509 -in dev.crt -checkend 500 && ! openssl x509 -in dev.crt -checkend 601 && ! kubectl --kubeconfig dev get pods");
    lab.fails(
        2,
        &as_user(
            "operator",
            "windlass kubeconfig ours --user dev --group system:masters",
        ),
    );

    let secret = "kubectl get secret -l cluster.x-k8s.io/cluster-name=ours -o jsonpath={..data.value} | base64 -d > gitops";
    for _ in 0..2 {
        lab.until(&as_user(
            "flux",
            &format!("{secret}; kubectl --kubeconfig gitops get namespaces && kubectl delete secret ours-kubeconfig"),
        ));
    }
    lab.sh(&format!("{HUB} -n blue delete serviceaccount flux"));
    lab.until(&as_user("flux", "! kubectl get clusters"));

    assert!(
        lab.fails(1, &as_user("flux", "windlass status"))
            .contains("have expired")
    );

    // The namespace is the kubeconfig's, and what a greater role has left in the state folder is not used.
    lab.sh(&as_user(
        "operator",
        "unset WINDLASS_NAMESPACE; windlass kubectl ours -- get namespaces",
    ));
    lab.sh("windlass kubeconfig --hub -n blue --user ann --role viewer");
    lab.until(&as_user(
        "operator",
        "(windlass kubectl ours -- get namespaces 2>&1 || true) | grep 'ann may not'",
    ));
    lab.sh("windlass kubeconfig --hub -n blue --user ann --role none");
    lab.until(&as_user("operator", "! kubectl get clusters"));

    // kstatus goes by these.
    let verdict = |name: &str| {
        lab.sh(&format!("{HUB} -n blue get cluster {name} -o 'jsonpath={{.status.observedGeneration}} {{..conditions[?(@.status==\"True\")].type}}'"))
    };
    assert_eq!(
        [verdict("ours"), verdict("address")],
        ["1 Ready", "1 Stalled"]
    );
    lab.stop_hub();
    manifest("unseen", "blue", of_team("blue"));
    lab.sh(&format!("{HUB} -n blue create -f unseen"));
    assert_eq!(verdict("unseen"), "-1");
}

#[test]
#[ignore = "it restarts three API servers in turn; .ci/slow runs it"]
fn api_servers_take_oidc_an_audit_policy_and_flags_and_go_back_from_a_bad_one() {
    let lab = Lab::with_hub();
    lab.write("demo.yaml", DEMO.replace("replicas: 2", "replicas: 0"));
    lab.sh("windlass up -f demo.yaml");
    lab.patch("cluster/demo", json!({"controlPlane": {"replicas": 3}}));
    lab.until_ready("demo");
    lab.write("issuer.py", include_str!("issuer.py"));
    lab.sh("setsid python3 issuer.py &>issuer.log &");
    let (token, etcds) = (lab.until("cat token"), lab.pids("etcd"));

    let oidc = json!({"issuerUrl": "https://10.77.0.1:8443", "clientId": "windlass", "groupsClaim": "groups", "ca": lab.sh("cat issuer.crt")});
    let policy = "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata, users: [\"oidc:ann\"]}]}";
    let settings = json!({"oidc": oidc, "auditPolicy": policy, "extraArgs": {"event-ttl": "2h"}});
    let cluster = |settings| json!({"release": "v1.34.3", "controlPlane": {"replicas": 3, "hosts": {"sandbox": {}}, "apiServer": settings}});
    lab.apply("Cluster", "demo", cluster(settings));
    lab.until_ready("demo");
    let whoami = format!(
        "kubectl --kubeconfig /dev/null -s https://10.77.0.150:6443 --insecure-skip-tls-verify --token {token} auth whoami"
    );
    assert!(
        lab.until(&whoami)
            .contains("[oidc:admins system:authenticated]")
    );
    lab.until(&format!(
        "for machine in {}; do windlass logs $machine audit || true; done | grep oidc:ann",
        lab.machines("ControlPlane").join(" ")
    ));
    assert_eq!(lab.sh("pgrep -cf 'kube-apiserver.*event-tt[l]=2h'"), "3");

    let servers = lab.pids("kube-apiserver");
    lab.sh("sed -i s/event-ttl/no-such-flag/ object.json");
    assert_eq!(
        lab.sh("windlass plan -f object.json | grep -c 'restart.*kube-apiserver'"),
        "3"
    );
    assert!(
        lab.fails(1, "windlass apply -f object.json --wait")
            .contains("unknown flag: --no-such-flag")
    );
    lab.until("test $(pgrep -cf 'kube-apiserver.*event-tt[l]=2h') = 3");
    assert_eq!(
        lab.pids("kube-apiserver")
            .iter()
            .filter(|pid| servers.contains(pid))
            .count(),
        3,
        "the store's, and two replicas'"
    );
    assert!(
        lab.fails(
            2,
            "sed s/no-such-flag/etcd-servers/ object.json | windlass apply -f -"
        )
        .contains("Windlass depends on")
    );
    assert!(
        lab.fails(
            2,
            "sed s/no-such-flag/audit-webhook-config-file/ object.json | windlass apply -f -"
        )
        .contains("names a file")
    );
    lab.sh("sed s/no-such-flag/event-ttl/ object.json | windlass apply -f - --wait --timeout 60s");
    assert_eq!(lab.pids("etcd"), etcds);
}
