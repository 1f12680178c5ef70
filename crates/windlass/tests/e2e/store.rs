//! A hub whose store is an existing cluster.

use windlass_release::Cache;

use crate::lab::{DEMO, Lab, mended_release};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[test]
fn chart_runs_a_hub_in_a_cluster_and_its_hosts_outlive_its_pod() {
    let lab = Lab::new();
    lab.write("demo.yaml", DEMO.replace("replicas: 2", "replicas: 1"));
    // No registry can be reached, so the image has only the binary and what this machine gives it.
    lab.sh(&format!(
        r"needs=$(ldd windlass | grep -oP '/\S+' | xargs printf '%s\n' /etc/ssl/certs/ca-certificates.crt | sed 's/.*/&=.&/')
          strip -o small windlass && {PROJECT}/bench/reference/image.py image.tar lab.invalid/windlass:1 small=bin/windlass $needs -- &
          windlass up -f demo.yaml --yes; wait $!; windlass image load demo image.tar"
    ));
    let release = Cache::new(lab.path("cache"))
        .locate(&mended_release())
        .unwrap();
    let helm = release.program("helm").unwrap();
    let install = format!(
        "{} install windlass {PROJECT}/chart --set image=lab.invalid/windlass:1,advertise=10.77.0.200,storage.size=1Gi",
        helm.display()
    );
    assert!(
        lab.fails(1, &install)
            .contains("--namespace windlass-system")
    );
    lab.sh(&format!(
        "{install} --namespace windlass-system --create-namespace --wait --timeout 3m"
    ));

    let inner = "WINDLASS_HOME=$PWD/laptop WINDLASS_KUBECONFIG=$KUBECONFIG windlass";
    lab.until(&format!("{inner} hub list"));
    let line = lab.sh(&format!("{inner} token create --approve"));
    lab.sh(&format!(
        "{line} --no-service --skip swap,disk,kubelet,selinux,firewalld --state server --name server
         setsid windlass agent --state server &>server.log &"
    ));
    lab.sh("kubectl -n windlass-system delete pod --all; kubectl -n windlass-system rollout status deployment/hub");
    lab.until(&format!("{inner} hub list"));
    lab.sh(&format!(
        "{inner} hub rotate --yes --wait --timeout 1m; {inner} why host server"
    ));
    assert!(
        !lab.sh("kubectl -n windlass-system logs deployment/hub")
            .contains("forbidden")
    );
}

#[test]
#[ignore = "takes two hubs; .ci/slow runs it"]
fn demo_runs_under_a_second_hub_whose_store_is_a_cluster_of_the_first() {
    let lab = Lab::with_hub();
    lab.write("store.yaml", DEMO.replace("replicas: 2", "replicas: 0"));
    lab.write("demo.yaml", DEMO);
    lab.sh(
        "windlass apply -f store.yaml --wait --timeout 120s && windlass kubeconfig demo > admin",
    );
    // Both the hub and its operator have only a token, and the hub only the rights that it asks for.
    lab.sh("
        export KUBECONFIG=admin
        windlass hub rbac | kubectl apply -f -
        kubectl create serviceaccount operator
        kubectl create clusterrolebinding operator --clusterrole cluster-admin --serviceaccount default:operator
        for account in windlass-system/hub default/operator; do
            file=${account#*/}; cp admin $file
            kubectl --kubeconfig $file config delete-user demo
            kubectl --kubeconfig $file config set-credentials demo --token $(kubectl -n ${account%/*} create token $file)
        done");
    let second =
        |command: &str| format!("WINDLASS_HOME=$PWD/second WINDLASS_KUBECONFIG=operator {command}");
    let _purge = Purge(&lab);
    lab.sh(&second(
        "setsid windlass hub --kubeconfig hub >second.log 2>&1 & echo $! > second.pid",
    ));
    lab.until(&second("windlass get release v1.34.3"));

    lab.sh(&second("windlass apply -f demo.yaml --wait --timeout 120s"));
    assert_eq!(
        lab.sh(&second("windlass kubectl demo -- get nodes -o name"))
            .lines()
            .count(),
        2
    );
    // The console reads with the hub's least rights, and needs one more to act for its user.
    let link = lab.sh(&second("windlass console --no-open"));
    lab.sh(&format!("curl --silent --cookie-jar jar {link}"));
    let page = |path| {
        format!(
            "curl --silent --cookie jar http://windlass.localhost:7445/clusters/default/demo{path}"
        )
    };
    assert!(lab.sh(&page("")).contains("demo-workers"));
    assert!(lab.sh(&page("/edit")).contains("binds the ClusterRole"));
    lab.sh("KUBECONFIG=admin kubectl create clusterrolebinding console --clusterrole windlass-console --serviceaccount windlass-system:hub");
    lab.until(&format!("{} | grep 'kind: Cluster'", page("/edit")));
    assert!(
        lab.fails(1, &second("windlass down --purge"))
            .contains("stop it first")
    );
    lab.sh(&second("windlass delete cluster demo --wait --timeout 60s"));
    assert!(!lab.sh("cat second.log").contains("forbidden"));
}

/// The second hub's sandboxes have cgroups, which the end of the lab's namespaces would not remove.
struct Purge<'a>(&'a Lab);

impl Drop for Purge<'_> {
    fn drop(&mut self) {
        let stop = "tail -n 20 second.log; kill $(cat second.pid); while kill -0 $(cat second.pid); do sleep 0.1; done";
        let purged = self.0.try_sh(&format!(
            "set +e; {stop}; WINDLASS_HOME=$PWD/second windlass down --purge"
        ));
        eprintln!("{}", crate::lab::text(&purged.stdout));
        assert!(purged.status.success() || std::thread::panicking());
    }
}
