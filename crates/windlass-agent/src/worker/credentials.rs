//! A worker's keys, which are made here and never leave, and the hub's certificates for them.

use std::time::Duration;

use anyhow::Result;
use windlass_api::protocol::{Identity, Secret, WorkerCertificates, WorkerKeys};
use windlass_system::{
    files::{self, PRIVATE},
    keys::{self, Claims},
    tls::send,
};

use super::Node;
use crate::machine::Machine;

/// Writes what the kubelet and kube-proxy read. Returns the cluster's CA and the kubelet's identity.
pub(super) async fn prepare(machine: &Machine, node: &Node<'_>) -> Result<(String, Identity)> {
    files::create_dir(&node.secret(""), 0o700)?;
    let [kubelet, proxy]: [Secret; 2] =
        files::load_or_save(&node.secret("keys.json"), || Ok([keys::new_key()?, keys::new_key()?]))?;
    let path = node.secret("certificates.json");
    let certificates = match files::load::<WorkerCertificates>(&path)? {
        Some(held) if Claims::of_pem(&held.kubelet)?.is_young => held,
        // An ageing certificate still serves while the hub is away.
        held => request(machine, &kubelet, &proxy).await.or_else(|error| held.ok_or(error))?,
    };
    files::save(&path, &certificates)?;

    let authority = certificates.authority;
    let kubelet = Identity { certificate: certificates.kubelet, key: kubelet };
    let proxy = Identity { certificate: certificates.proxy, key: proxy };
    files::write(&node.secret("ca.crt"), &authority, PRIVATE)?;
    files::write(&node.secret("kubelet.key"), &kubelet.key.0, PRIVATE)?;
    files::write(&node.secret("kubelet.crt"), &kubelet.certificate, PRIVATE)?;
    for (name, user) in [("kubelet", &kubelet), ("kube-proxy", &proxy)] {
        let kubeconfig = keys::kubeconfig(name, &node.assignment.cluster.endpoint, &authority, user);
        files::write(&node.secret(&format!("{name}.kubeconfig")), kubeconfig.to_string(), PRIVATE)?;
    }
    Ok((authority, kubelet))
}

async fn request(machine: &Machine, kubelet: &Secret, proxy: &Secret) -> Result<WorkerCertificates> {
    let keys = WorkerKeys { kubelet: keys::public_key(kubelet)?, proxy: keys::public_key(proxy)? };
    let request = machine.host.hub.post(&format!("machines/{}/certificates", machine.uid));
    Ok(send(request.json(&keys).timeout(Duration::from_secs(10))).await?.json().await?)
}
