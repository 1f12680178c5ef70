//! The files from which kubeadm runs a cluster of Windlass's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use windlass_api::Version;
use windlass_api::objects::{Cluster, Milestone};
use windlass_api::protocol::Keyring;
use windlass_control_plane::supervisor::Command;
use windlass_control_plane::{issuers, with_settings};
use windlass_pki::keys::public_key;

/// Where the files are to go on the first control-plane node.
const HOME: &str = "/etc/kubernetes";
/// The folder there of all that an API server reads besides its keys.
const SETTINGS: &str = "settings";

/// Each file but the snapshot, by its path below /etc/kubernetes.
pub fn files(
    cluster: &Cluster,
    versions: Milestone,
    keyring: &Keyring,
) -> Result<BTreeMap<PathBuf, String>> {
    let keys = keyring.signer();
    let mut files = BTreeMap::new();
    for (name, authority) in [
        ("ca", &keys.cluster),
        ("front-proxy-ca", &keys.front_proxy),
        ("etcd/ca", &keys.etcd),
    ] {
        files.insert(
            format!("pki/{name}.crt").into(),
            authority.certificate.clone(),
        );
        files.insert(format!("pki/{name}.key").into(), authority.key.0.clone());
    }
    files.insert("pki/sa.key".into(), keys.service_account.0.clone());
    files.insert("pki/sa.pub".into(), public_key(&keys.service_account)?);

    let status = cluster
        .status
        .as_ref()
        .context("the cluster has never run")?;
    let folder = Path::new(HOME).join(SETTINGS);
    let mut api_server = Command::default().file(
        "encryption-provider-config",
        folder.join("encryption.yaml"),
        format!("# From the Cluster.\n{}", keyring.encryption_config()),
    );
    for issuer in issuers(Some(&status.api_server)) {
        api_server = api_server.flag("service-account-issuer", issuer);
    }
    let api_server = with_settings(api_server, &status.api_server, &folder);
    for (path, content) in &api_server.files {
        files.insert(path.strip_prefix(HOME)?.into(), content.clone());
    }
    let flags = api_server
        .arguments
        .iter()
        .filter_map(|word| word.strip_prefix("--")?.split_once('='));
    let configuration = configuration(cluster, versions.kubernetes, arguments(flags), &folder)?;
    files.insert(
        "kubeadm.yaml".into(),
        serde_saphyr::to_string(&configuration)?,
    );
    Ok(files)
}

fn arguments<'f>(flags: impl IntoIterator<Item = (&'f str, &'f str)>) -> Value {
    flags
        .into_iter()
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect()
}

fn configuration(
    cluster: &Cluster,
    kubernetes: Version,
    api_server: Value,
    folder: &Path,
) -> Result<Value> {
    let (spec, status) = (
        &cluster.spec,
        cluster
            .status
            .as_ref()
            .context("the cluster has never run")?,
    );
    let settings = &status.api_server;
    let of_controller = |own: &BTreeMap<String, String>| {
        let gates = settings
            .extra_args
            .get_key_value("feature-gates")
            .filter(|_| !own.contains_key("feature-gates"));
        json!({"extraArgs": arguments(own.iter().chain(gates).map(|(name, value)| (name.as_str(), value.as_str())))})
    };
    let mut etcd = json!({});
    if let Some(size) = spec.control_plane.limits.etcd_size {
        etcd["extraArgs"] = arguments([("quota-backend-bytes", size.0.to_string().as_str())]);
    }
    let of_cluster = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration",
        "clusterName": cluster.metadata.name,
        "kubernetesVersion": kubernetes,
        "controlPlaneEndpoint": status.endpoint,
        "networking": {"podSubnet": spec.pod_cidrs, "serviceSubnet": spec.service_cidrs, "dnsDomain": spec.dns_domain},
        "apiServer": {
            "certSANs": spec.control_plane.certificate_names,
            "extraArgs": api_server,
            "extraVolumes": [{"name": SETTINGS, "hostPath": folder, "mountPath": folder}],
        },
        "controllerManager": of_controller(&settings.controller_manager_args),
        "scheduler": of_controller(&settings.scheduler_args),
        "etcd": {"local": etcd},
    });
    Ok(of_cluster)
}
