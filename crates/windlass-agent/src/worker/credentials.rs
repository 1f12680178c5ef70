//! A worker's keys, which are made here and never leave, and the hub's certificates for them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use windlass_api::objects::KeyGeneration;
use windlass_api::protocol::{Component, Identity, Secret, WorkerCertificates, WorkerKeys};
use windlass_client::hub::send;
use windlass_control_plane::credential_plugin::write_kubeconfig;
use windlass_control_plane::supervisor::Supervisor;
use windlass_linux::files::{self, PRIVATE};
use windlass_pki::keys::{self, Claims};

use super::commands::Node;
use crate::machine::Machine;

/// The kubeconfig with which the agent acts as its node.
pub(super) const OWN_KUBECONFIG: &str = "agent.kubeconfig";

/// What a worker acts with.
pub(super) struct Credentials {
    /// The cluster's CAs.
    pub authority: String,
    pub kubelet: Identity,
    /// The keys of its frames about addresses.
    pub elections: Vec<Secret>,
    pub generation: KeyGeneration,
    /// Whether a kubelet that had older keys has just been stopped.
    pub has_changed: bool,
    /// Why it has not got all that it is to have. It works meanwhile with what it has.
    pub shortfall: Result<()>,
}

/// Writes what the kubelet and kube-proxy read, renewed if that is due. Both may be left paused.
pub(super) async fn prepare(
    machine: &Machine,
    supervisor: &mut Supervisor,
    node: &Node<'_>,
) -> Result<Credentials> {
    let secrets = node.secret("");
    files::create_dir(&secrets, 0o700)?;
    let mut pair = own_keys(&node.secret("keys.json"))?;
    let path = node.secret("certificates.json");
    let fits =
        |certificate: &str, key| Claims::of_pem(certificate).is_ok_and(|claims| claims.is_for(key));
    let held = files::load_unless_damaged::<WorkerCertificates>(&path)?;
    let held = held.filter(|held| fits(&held.kubelet, &pair[0]) && fits(&held.proxy, &pair[1]));
    let had = held.as_ref().map(|held| held.generation);
    let mut certificates = renewed(machine, held, &pair).await?;
    let mut shortfall = Ok(());
    if certificates.generation < node.assignment.keys {
        // Whoever may have had the cluster's keys may have had these.
        let fresh = [keys::new_key()?, keys::new_key()?];
        shortfall = request(machine, &fresh).await.and_then(|new| {
            ensure!(
                new.generation >= node.assignment.keys,
                "the hub gives older keys than it has ordered"
            );
            (pair, certificates) = (fresh, new);
            Ok(())
        });
    } else if certificates.elections.is_empty() {
        shortfall = request(machine, &pair)
            .await
            .map(|new| certificates.elections = new.elections);
    }
    // Both read the CAs only as they start, and a kubelet then fetches new tokens for its pods.
    if had != Some(certificates.generation) && !certificates.generation.is_first() {
        supervisor.pause(Component::Kubelet).await?;
        supervisor.pause(Component::KubeProxy).await?;
        machine.report(|report| report.serving = false);
    }
    files::save(&node.secret("keys.json"), &pair)?;
    files::save(&path, &certificates)?;

    let [kubelet, proxy] = pair;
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
    write_kubeconfig(Component::Kubelet, &secrets, endpoint, &authority, &kubelet)?;
    write_kubeconfig(Component::KubeProxy, &secrets, endpoint, &authority, &proxy)?;
    let own = keys::kubeconfig("node", endpoint, &authority, &kubelet);
    files::write(&node.secret(OWN_KUBECONFIG), own.to_string(), PRIVATE)?;
    Ok(Credentials {
        authority,
        kubelet,
        elections: certificates.elections,
        generation: certificates.generation,
        has_changed: had.is_some_and(|had| had != certificates.generation),
        shortfall,
    })
}

/// The certificates that are `held`, or new ones if those are due.
async fn renewed(
    machine: &Machine,
    held: Option<WorkerCertificates>,
    pair: &[Secret; 2],
) -> Result<WorkerCertificates> {
    let claims = held.as_ref().map(|held| Claims::of_pem(&held.kubelet));
    // Nodes that were made together are due at different times, since each renewal restarts a kubelet.
    let due = 40 + i64::from(machine.uid.0.0.as_bytes()[0] % 9);
    let is_fresh = |claims: &Claims| claims.is_young() && claims.age() < due;
    Ok(match held.zip(claims.transpose()?) {
        Some((held, claims)) if is_fresh(&claims) => held,
        // An ageing certificate still serves while the hub is away, or its clock and this one disagree.
        Some((held, claims)) if claims.age() < 100 => match request(machine, pair).await {
            Ok(new)
                if new.generation >= held.generation
                    && Claims::of_pem(&new.kubelet).is_ok_and(|new| is_fresh(&new)) =>
            {
                new
            }
            _ => held,
        },
        _ => request(machine, pair).await?,
    })
}

/// The keys of the kubelet and of kube-proxy. Any keys will do, so lost ones are replaced.
fn own_keys(path: &Path) -> Result<[Secret; 2]> {
    let are_sound = |pair: &[Secret; 2]| pair.iter().all(|key| keys::public_key(key).is_ok());
    let pair = match files::load_unless_damaged(path)?.filter(are_sound) {
        Some(held) => held,
        None => [keys::new_key()?, keys::new_key()?],
    };
    files::save(path, &pair)?;
    Ok(pair)
}

async fn request(machine: &Machine, [kubelet, proxy]: &[Secret; 2]) -> Result<WorkerCertificates> {
    let keys = WorkerKeys {
        kubelet: keys::public_key(kubelet)?,
        proxy: keys::public_key(proxy)?,
    };
    let request = machine.post("certificates").json(&keys);
    let response = send(request.timeout(Duration::from_secs(10))).await?;
    Ok(response.json().await?)
}
