//! A worker's keys, which are made here and never leave, and the hub's certificates for them.

use std::time::Duration;

use anyhow::Result;
use windlass_api::protocol::{Component, Identity, Secret, WorkerCertificates, WorkerKeys};
use windlass_system::files::{
    PRIVATE, {self},
};
use windlass_system::keys::{
    Claims, {self},
};
use windlass_system::tls::send;

use super::Node;
use crate::credentials::hand_over;
use crate::machine::Machine;
use crate::supervisor::Supervisor;

/// The kubeconfig with which the agent acts as its node.
pub(super) const OWN_KUBECONFIG: &str = "agent.kubeconfig";

/// Writes what the kubelet and kube-proxy read, renewed if that is due. Returns the cluster's CA and the kubelet's
/// identity. The kubelet may be left paused.
pub(super) async fn prepare(
    machine: &Machine,
    supervisor: &mut Supervisor,
    node: &Node<'_>,
) -> Result<(String, Identity)> {
    files::create_dir(&node.secret(""), 0o700)?;
    let [kubelet, proxy]: [Secret; 2] = files::load_or_save(&node.secret("keys.json"), || {
        Ok([keys::new_key()?, keys::new_key()?])
    })?;
    let path = node.secret("certificates.json");
    let held = files::load::<WorkerCertificates>(&path)?;
    let claims = held
        .as_ref()
        .map(|held| Claims::of_pem(&held.kubelet))
        .transpose()?;
    // Nodes that were made together are due at different times, since each renewal restarts a kubelet.
    let due = 40 + i64::from(machine.uid.0.as_bytes()[0] % 9);
    let is_fresh = |claims: &Claims| claims.is_young() && claims.age() < due;
    let certificates = match held.zip(claims) {
        Some((held, claims)) if is_fresh(&claims) => held,
        // An ageing certificate still serves while the hub is away, or its clock and this one disagree.
        Some((held, claims)) if claims.age() < 100 => {
            let renewed = request(machine, &kubelet, &proxy).await.ok();
            renewed
                .filter(|it| Claims::of_pem(&it.kubelet).is_ok_and(|it| is_fresh(&it)))
                .unwrap_or(held)
        }
        _ => request(machine, &kubelet, &proxy).await?,
    };
    files::save(&path, &certificates)?;

    let authority = certificates.authority;
    let kubelet = Identity {
        certificate: certificates.kubelet,
        key: kubelet,
    };
    let proxy = Identity {
        certificate: certificates.proxy,
        key: proxy,
    };
    files::write(&node.secret("ca.crt"), &authority, PRIVATE)?;
    files::write(&node.secret("kubelet.key"), &kubelet.key.0, PRIVATE)?;
    // A kubelet shows its first certificate for ever to callers that dial it by address, as API servers do.
    if files::read(&node.secret("kubelet.crt")).is_ok_and(|shown| shown != kubelet.certificate) {
        supervisor.pause(Component::Kubelet).await?;
    }
    files::write(&node.secret("kubelet.crt"), &kubelet.certificate, PRIVATE)?;
    let endpoint = &node.assignment.cluster.endpoint;
    for (component, user) in [
        (Component::Kubelet, &kubelet),
        (Component::KubeProxy, &proxy),
    ] {
        hand_over(component, &node.secret(""), (endpoint, &authority), user)?;
    }
    let own = keys::kubeconfig("node", endpoint, &authority, &kubelet);
    files::write(&node.secret(OWN_KUBECONFIG), own.to_string(), PRIVATE)?;
    Ok((authority, kubelet))
}

async fn request(
    machine: &Machine,
    kubelet: &Secret,
    proxy: &Secret,
) -> Result<WorkerCertificates> {
    let keys = WorkerKeys {
        kubelet: keys::public_key(kubelet)?,
        proxy: keys::public_key(proxy)?,
    };
    let request = machine
        .host
        .hub
        .post(&format!("machines/{}/certificates", machine.uid));
    Ok(send(request.json(&keys).timeout(Duration::from_secs(10)))
        .await?
        .json()
        .await?)
}
