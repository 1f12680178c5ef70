//! A replica's copy of its cluster's keys. It only ever gives way to a newer generation.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use windlass_api::objects::KeyGeneration;
use windlass_api::protocol::{Component, Keyring, KeyringReport};
use windlass_client::hub::send;
use windlass_linux::files;
use windlass_pki::keys::Claims;

use crate::machine::Machine;

fn copy(machine: &Machine) -> PathBuf {
    machine.folder.join("keys.json")
}

async fn fetch(machine: &Machine) -> Result<Keyring> {
    let request = machine.get("keys").timeout(Duration::from_secs(10));
    Ok(send(request).await?.json().await?)
}

/// Those that it has, or else the hub's newest.
pub(super) async fn held(machine: &Machine) -> Result<Keyring> {
    match files::load_unless_damaged(&copy(machine))? {
        Some(held) => Ok(held),
        None => fetch(machine).await,
    }
}

/// The same, and whether its processes run with others, because its copy was lost in a rotation. Otherwise it keeps them.
pub(super) async fn take(machine: &Machine, ordered: KeyGeneration) -> Result<(Keyring, bool)> {
    if let Some(held) = files::load_unless_damaged(&copy(machine))? {
        return Ok((held, false));
    }
    let fetched = fetch(machine).await?;
    let last = machine.reported(|report| report.keys).unwrap_or(ordered);
    let runs_others = last != fetched.generation && machine.process(Component::Etcd).is_some();
    if !runs_others {
        keep(machine, &fetched)?;
    }
    Ok((fetched, runs_others))
}

/// The hub's newest, if those that are `held` are older than has been `ordered`.
pub(super) async fn newer(
    machine: &Machine,
    held: &Keyring,
    ordered: KeyGeneration,
) -> Result<Option<Keyring>> {
    if held.generation >= ordered {
        return Ok(None);
    }
    let fetched = fetch(machine).await?;
    ensure!(
        fetched.generation >= ordered,
        "the hub gives older keys than it has ordered"
    );
    Ok(Some(fetched))
}

pub(super) fn keep(machine: &Machine, keys: &Keyring) -> Result<()> {
    Ok(files::save(&copy(machine), keys)?)
}

pub(super) fn report(machine: &Machine, keys: &Keyring) -> Result<()> {
    let oldest = keys.oldest();
    let mut keyring = KeyringReport {
        due: Timestamp::MAX,
        expires: Timestamp::MAX,
        can_bridge: Claims::of_pem(&oldest.cluster.certificate)?.signs_authorities,
        has_own_encryption: oldest.encryption_config.is_some(),
    };
    let time = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
    for authority in [&oldest.cluster, &oldest.front_proxy, &oldest.etcd] {
        let life = Claims::of_pem(&authority.certificate)?.life;
        keyring.due = keyring
            .due
            .min(time(life.end - (life.end - life.start) / 5));
        keyring.expires = keyring.expires.min(time(life.end));
    }
    machine.report(|report| {
        report.keys = Some(keys.generation);
        report.keyring = Some(keyring);
    });
    Ok(())
}
