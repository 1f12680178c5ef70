//! The last step before the old keys go: listing what may still use them, and waiting for that to end or be overruled.

use jiff::SignedDuration;
use windlass_api::objects::{Cluster, KeyKind, Rotation};
use windlass_api::protocol::list_users;
use windlass_api::{Code, Meta};

use super::waits::{rotating, spoke_has_done};
use crate::engine::{Action, Pass};
use crate::facts::keys;
use crate::wait::{Step, Wait};

/// Kubernetes' client libraries read a pod's token again after a minute.
const SOAK_SECONDS: u32 = 65;
/// This long before the old CA expires, its users are no reason to keep it.
const LAST_CHANCE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// The list is stored in `rotation` before any key is dropped.
pub(super) fn check(pass: &mut Pass, cluster: &Cluster, rotation: &mut Rotation) -> Step {
    if rotation.keys != [KeyKind::EncryptionKey] && !pass.has_lasted(rotation.since, SOAK_SECONDS) {
        return Err(rotating(
            "giving pods and clients a minute to read their new credentials",
        ));
    }
    let is_overruled = is_overruled(pass, cluster, rotation);
    let in_use = |users: &[String]| Wait::new(Code::OldKeysInUse).evidence(users.to_vec());
    let users = match find(pass, cluster, rotation) {
        Ok(users) => users,
        // A new hub, or a new spoke, takes a moment to find the same again.
        Err(wait) => {
            return Err(match &rotation.users {
                Some(known)
                    if !known.is_empty() && !is_overruled && wait.code == Code::Rotating =>
                {
                    in_use(known)
                }
                _ => wait,
            });
        }
    };
    let stored = rotation.users.replace(users.clone());
    if !users.is_empty() && !is_overruled {
        Err(in_use(&users))
    } else if stored.is_none() {
        Err(rotating("noting what still uses the old keys").evidence(users))
    } else {
        Ok(())
    }
}

/// Whether the old keys are to go whatever uses them.
pub(super) fn is_overruled(pass: &mut Pass, cluster: &Cluster, rotation: &Rotation) -> bool {
    let confirmed = cluster.spec.rotation.as_ref().and_then(|it| it.confirmed);
    let keyring = keys::keyring(pass.view, cluster).filter(|_| rotation.replaces(KeyKind::Ca));
    confirmed == Some(rotation.requested)
        || keyring.is_some_and(|keyring| pass.has_come(keyring.expires - LAST_CHANCE))
}

fn find(pass: &mut Pass, cluster: &Cluster, rotation: &Rotation) -> Step<Vec<String>> {
    const ACTIVITY: &str = "looking for what still uses the old keys";
    let mut users = Vec::new();
    if rotation.replaces(KeyKind::Ca) {
        let names = old_kubeconfigs(pass, cluster, rotation).ok_or_else(|| rotating(ACTIVITY))?;
        users.extend(list_users("kubeconfigs that will be refused", &names));
        let is_inherited = cluster.spec.adoption.is_some() || !rotation.is_bridged;
        if is_inherited && cluster.keys().oldest_authority.is_first() {
            users.push(
                "any kubeconfig from kubeadm or an earlier Windlass, which kept no record of them"
                    .into(),
            );
        }
    }
    let inside = spoke_has_done(pass.view, cluster, ACTIVITY)?;
    if inside.has_old_dns {
        return Err(rotating(
            "restarting CoreDNS, which cannot verify the new CA",
        ));
    }
    users.extend(inside.users.iter().cloned());
    Ok(users)
}

fn old_kubeconfigs(pass: &mut Pass, cluster: &Cluster, rotation: &Rotation) -> Option<Vec<String>> {
    let Some(all) = pass.view.world.kubeconfigs.get(&cluster.id()) else {
        pass.act(cluster.id(), Action::ListKubeconfigs(cluster.id()));
        return None;
    };
    let trusted = cluster.keys().oldest_authority..rotation.set;
    let mut names = Vec::new();
    for it in all.iter().filter(|it| !it.revoked && !it.renewed) {
        if trusted.contains(&it.authority) && !pass.has_come(it.expires) {
            names.push(format!("{} of {}", it.id.short(), it.user));
        }
    }
    Some(names)
}
