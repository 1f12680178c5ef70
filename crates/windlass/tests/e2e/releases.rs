//! Releases: judged at once, made from upstream's files, and carried across an air gap.

use serde_json::{Value, json};
use windlass_release::Cache;

use crate::lab::{HUB, Lab, mended_release};

#[test]
fn hundred_releases_are_judged_while_another_client_edits_them_and_a_cluster_waits_for_its_own() {
    let lab = Lab::with_hub();
    lab.apply(
        "Cluster",
        "demo",
        json!({"release": "copy-99", "controlPlane": {"hosts": {"sandbox": {}}}}),
    );
    lab.until_why("cluster demo", "release/copy-99 does not exist");
    lab.write("editor.py", include_str!("editor.py"));
    lab.sh(&format!("{HUB} proxy --port 8001 >/dev/null 2>&1 &"));
    lab.until("curl -sf 127.0.0.1:8001/version");
    let seen: Value = serde_json::from_str(&lab.sh("python3 editor.py 8001")).unwrap();
    assert!(
        seen["judged"] == 100 && seen["edits"].as_u64() > Some(0),
        "{seen}"
    );
    lab.until_ready("demo");
}

#[test]
fn releases_are_listed_without_a_hub_unless_one_is_named() {
    let lab = Lab::new();
    assert!(lab.sh("windlass release list").contains("v1.34.3"));
    let said = lab.fails(1, "WINDLASS_KUBECONFIG=missing windlass release list");
    assert!(said.contains("cannot reach a hub with missing"), "{said}");
    let said = lab.sh("WINDLASS_KUBECONFIG=missing windlass release pull v1.34.3 2>&1");
    assert!(said.contains("without the hub's releases"), "{said}");
}

#[test]
#[ignore = "takes over a minute; .ci/slow runs it"]
fn bundle_alone_yields_a_cluster_and_a_damaged_one_changes_nothing() {
    let lab = Lab::new();
    lab.sh("windlass release export v1.34.3 whole > sum && sha256sum --check sum && umount cache");
    lab.sh("head -c -1000 whole > short && cp whole altered && printf windlass | dd of=altered bs=1 seek=9999999 conv=notrunc");
    for command in [
        "up --yes --bundle short",
        "release import altered",
        "hub install --advertise a --bundle altered",
    ] {
        assert!(
            lab.fails(2, &format!("windlass {command}"))
                .contains("cut short or has been altered")
        );
    }
    assert_eq!(
        lab.sh("find cache -mindepth 1; ls state 2>/dev/null || true"),
        ""
    );

    lab.sh("windlass up --yes --bundle whole");
    lab.until_ready("demo");
    // The cluster's first backup passes through the hub's folder.
    lab.until(&format!("{HUB} wait backups --all --for condition=Ready"));
    let before = lab.sh("find cache state/hub -type f | sort");
    lab.fails(2, "windlass release import short");
    assert!(
        lab.sh("windlass release import whole")
            .contains("release/v1.34.3")
    );
    assert_eq!(lab.sh("find cache state/hub -type f | sort"), before);
}

/// Serves the newest built-in release's programs, and this machine's runtime, in upstream's layout.
fn serve_upstream(lab: &Lab) {
    let cache = Cache::new(lab.path("cache"));
    let release = cache.locate(&mended_release()).unwrap();
    let programs = release
        .artifacts
        .downloads
        .iter()
        .flat_map(|it| it.program_names())
        .map(|it| release.program(it).unwrap());
    let programs = Vec::from_iter(programs.map(|path| path.display().to_string())).join(" ");
    let node = cache
        .blobs()
        .path(release.artifacts.download_of("kubelet").unwrap().sha256);
    lab.sh(&format!(
        "mkdir programs && cp {programs} $(which containerd containerd-shim-runc-v2 ctr runc busybox) programs"
    ));
    lab.sh(&format!(
        "python3 -m zipfile -e {} node && tar -C programs --strip-components 1 -xf node/pkg-* bin/kubeadm",
        node.display()
    ));
    lab.write("upstream.py", include_str!("upstream.py"));
    lab.sh("python3 upstream.py v1.34.4 programs >upstream.log 2>&1 & echo $! > upstream.pid");
    lab.until("curl -sf 127.0.0.1:8000/stranger");
}

#[test]
#[ignore = "packs and unpacks a gigabyte; .ci/slow runs it"]
fn release_from_upstreams_files_crosses_an_air_gap_and_runs_with_its_own_runtime_and_images() {
    let lab = Lab::new();
    lab.sh("ip link set lo up");
    serve_upstream(&lab);
    lab.sh("umount cache");
    let add = "windlass release add v1.34.4 --mirror http://127.0.0.1:8000 --registry http://127.0.0.1:8000/project";
    assert!(
        lab.fails(2, &format!("{add} --name v1.34.3"))
            .contains("give --name")
    );
    assert!(
        lab.fails(2, &format!("{add} --containerd v1.5.0"))
            .contains("needs v1.6.0")
    );
    assert!(
        lab.fails(1, &format!("{add} --name x --runc v9.9.9"))
            .contains("runc.sha256sum answers 404")
    );
    lab.sh("cd mirror/dl.k8s.io/release/*/bin/linux/amd64 && cp kubelet ~/kubelet && printf x | dd of=kubelet bs=1 seek=99 conv=notrunc");
    assert!(
        lab.fails(1, &format!("{add} --name x"))
            .contains("cannot download kubelet: what arrived has the digest")
    );
    lab.sh("mv kubelet mirror/dl.k8s.io/release/*/bin/linux/amd64");
    let private = format!(
        "{} --name older --etcd v3.4.16",
        add.replace("/project", "/v2/private")
    );
    assert!(
        lab.fails(1, &private)
            .contains("refuses the login, or needs one")
    );
    lab.write(
        "logins.json",
        r#"{"auths": {"127.0.0.1:8000": {"username": "robot", "password": "secret"}}}"#,
    );
    lab.sh(&format!(
        "{private} --logins logins.json && {add} --name plain"
    ));
    lab.sh("for name in plain older; do windlass release export $name; done");

    // A cluster that names the version needs no `release add`.
    lab.sh("WINDLASS_MIRROR=http://127.0.0.1:8000 WINDLASS_REGISTRY=http://127.0.0.1:8000/project windlass up --hub-only --bundle plain.bundle");
    let cluster = |release| json!({"release": release, "controlPlane": {"hosts": {"sandbox": {}}}});
    lab.apply("Cluster", "named", cluster("v1.34.99"));
    lab.until_why("cluster named", "upstream: .*v1.34.99.* answers 404");
    lab.apply("Cluster", "named", cluster("v1.34.4"));
    lab.until_ready("named");
    lab.sh("windlass down --purge --yes");
    lab.sh("kill $(cat upstream.pid) && rm -r cache/* mirror");

    lab.sh("windlass up --yes --bundle plain.bundle");
    let kubectl = "windlass kubectl demo --";
    // Only a node with a pod has a shim.
    let node = lab.sh(&format!(
        "{kubectl} -n kube-system get pods -o jsonpath={{.items[0].spec.nodeName}}"
    ));
    let runtime = lab.sh(&format!(
        "windlass sandbox exec {node} -- sh -c 'for it in $(pgrep containerd); do readlink /proc/$it/exe; done'"
    ));
    assert!(
        runtime.lines().count() > 1
            && runtime
                .lines()
                .all(|program| program.contains("/programs/")),
        "{runtime}"
    );
    assert!(
        lab.sh(&format!(
            "{kubectl} -n kube-system get deployment coredns -o jsonpath={{..image}}"
        ))
        .ends_with("/coredns:v1.12.1")
    );

    lab.sh("windlass release import older.bundle");
    assert!(
        lab.fails(2, "windlass upgrade demo --to older")
            .contains("etcd cannot go from v3.6.11")
    );
    lab.until(&format!("{kubectl} top nodes"));
}
