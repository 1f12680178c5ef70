//! When a rotation begins: when a user asks, or when an authority grows old.

use windlass_api::objects::{Cluster, KeyKind, Rotation, RotationStage};
use windlass_api::protocol::{KeyringReport, list_users};
use windlass_api::{Code, Flaw};

use super::users;
use super::waits::{Outcome, rotating};
use crate::engine::Pass;
use crate::facts::{View, adoption, keys};
use crate::wait::{Step, Wait};

fn is_automatic(cluster: &Cluster) -> bool {
    (cluster.spec.rotation.as_ref()).is_none_or(|asked| asked.automatic)
}

fn has_aged(pass: &mut Pass, cluster: &Cluster) -> bool {
    keys::keyring(pass.view, cluster).is_some_and(|keyring| pass.has_come(keyring.due))
}

/// Whether a rotation would begin, or go on, if the cluster were awake.
pub(crate) fn is_due(pass: &mut Pass, cluster: &Cluster) -> bool {
    if let Some(rotation) = cluster.rotation() {
        return users::is_overruled(pass, cluster, rotation);
    }
    let is_asked = cluster.open_rotation_request().is_some();
    (is_asked || (is_automatic(cluster) && has_aged(pass, cluster)))
        && kubelets_would_follow(pass.view, cluster, &KeyKind::ALL).is_ok()
}

pub(super) fn consider(pass: &mut Pass, cluster: &Cluster, next: &mut Outcome) {
    let view = pass.view;
    let request = cluster.open_rotation_request();
    if request.is_none() && !has_aged(pass, cluster) {
        return;
    }
    let Some(keyring) = keys::keyring(view, cluster) else {
        next.wait = Some(rotating("waiting for a replica's report"));
        return;
    };
    let kinds = match request {
        Some(_) => asked_for(cluster, keyring),
        None if is_automatic(cluster) => Ok(vec![KeyKind::Ca]),
        None => Err(Wait::new(Code::AuthorityExpiring)),
    };
    let kinds =
        kinds.and_then(|kinds| kubelets_would_follow(view, cluster, &kinds).map(|()| kinds));
    match kinds {
        Err(wait) if request.is_some() => next.wait = Some(wait),
        Err(wait) => {
            let notice = Wait::new(Code::AuthorityExpiring);
            let notice = notice.evidence([format!("it expires at {}", keyring.expires)]);
            next.notice = Some(if is_automatic(cluster) {
                notice.because_of(wait)
            } else {
                notice
            });
        }
        Ok(keys) => {
            next.keys.requested = request.or(next.keys.requested);
            next.keys.rotation = Some(Rotation {
                requested: request.unwrap_or(view.this_second()),
                keys,
                set: next.keys.replicas.set.next(),
                is_bridged: keyring.can_bridge,
                stage: RotationStage::Making,
                since: view.this_second(),
                turns: Vec::new(),
                users: None,
            });
            next.wait = Some(rotating("making the new keys"));
        }
    }
}

fn asked_for(cluster: &Cluster, keyring: KeyringReport) -> Step<Vec<KeyKind>> {
    let named = cluster.spec.rotation.iter().flat_map(|asked| &asked.keys);
    let named = Vec::from_iter(named.copied());
    let is_not_ours =
        |kind: &KeyKind| *kind == KeyKind::EncryptionKey && keyring.has_own_encryption;
    if named.iter().any(is_not_ours) {
        let problem = "the cluster encrypts Secrets as it did before it was adopted, with no key of Windlass's";
        let flaw = Flaw::new("spec.rotation.keys", problem, "remove `encryption-key`");
        return Err(Wait::refused(Code::ChangeUnsupported, flaw));
    }
    let is_meant =
        |kind: &KeyKind| (named.is_empty() || named.contains(kind)) && !is_not_ours(kind);
    Ok(KeyKind::ALL.into_iter().filter(is_meant).collect())
}

/// Nothing gives kubeadm's kubelets a new CA, or has them fetch new tokens.
fn kubelets_would_follow(view: &View, cluster: &Cluster, kinds: &[KeyKind]) -> Step {
    let foreign = adoption::old_nodes(view, cluster).foreign;
    let names = Vec::from_iter(foreign.iter().map(ToString::to_string));
    match list_users(
        "its keys are not rotated while nodes have kubeadm's kubelets",
        &names,
    ) {
        Some(cause) if kinds != [KeyKind::EncryptionKey] => {
            Err(Wait::new(Code::ForeignNodes).cause(cause))
        }
        _ => Ok(()),
    }
}
