//! The slow actions, which run beside planning and report by changing the world.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use windlass_api::objects::{Host, Provider};
use windlass_api::{Digest, Meta, Reference, Uid};
use windlass_plan::{Action, Fetch};
use windlass_provider::sandbox::{SHARED_CACHE, Sandbox, Spec};
use windlass_release::{Cache, Upstream};
use windlass_system::process::ProcessId;

use crate::Hub;
use crate::state::State;

pub(crate) fn is_job(action: &Action) -> bool {
    matches!(
        action,
        Action::FetchRelease(_)
            | Action::StartSandbox(_)
            | Action::StopSandbox(_)
            | Action::DestroySandbox(_)
            | Action::Vm(..)
            | Action::EraseBackup(_)
    )
}

pub(crate) fn start(hub: Arc<Hub>, action: Action) -> BoxFuture<'static, Result<()>> {
    match action {
        Action::FetchRelease(release) => fetch(hub, release).boxed(),
        Action::StartSandbox(host) => {
            let host = hub.state.read(|state| {
                state
                    .world
                    .objects
                    .hosts
                    .get(&host.subject().key)
                    .filter(|it| it.id() == host.uid)
                    .cloned()
            });
            let Some(spec) = host.and_then(|host| spec_of(&hub, &host)) else {
                return async { Ok(()) }.boxed();
            };
            // Noted before the next plan, which might otherwise free the address of a sandbox that is being made.
            note(&hub, &spec, None);
            start_sandbox(hub, spec).boxed()
        }
        Action::StopSandbox(host) => stop_sandbox(hub, host).boxed(),
        Action::DestroySandbox(host) => destroy_sandbox(hub, host).boxed(),
        Action::EraseBackup(backup) => crate::backups::erase(hub, backup).boxed(),
        Action::Vm(order, host) => crate::vms::carry_out(hub, order, host).boxed(),
        _ => unreachable!("it is no job"),
    }
}

async fn fetch(hub: Arc<Hub>, release: Reference) -> Result<()> {
    let spec = hub.state.read(|state| {
        Some(
            state
                .world
                .objects
                .releases
                .get(&release.subject().key)?
                .spec
                .clone(),
        )
    });
    let (spec, cache) = (
        spec.context("the release has been deleted")?,
        Cache::new(&hub.settings.cache),
    );
    let note = |fetch| {
        hub.state
            .change_if(|state| state.world.fetches.insert(release.uid, fetch) != Some(fetch))
    };
    if cache.installed(&spec).is_none() {
        let artifacts = cache.locate(&spec)?.artifacts;
        let held: BTreeMap<_, _> = artifacts
            .files()
            .iter()
            .map(|file| (file.sha256, AtomicU64::new(0)))
            .collect();
        // In tenths, since each figure costs a write.
        let progress = |file: Digest, bytes| {
            held[&file].fetch_max(bytes, Relaxed);
            let all = held.values().map(|held| held.load(Relaxed)).sum::<u64>();
            note(Fetch::Running(
                (all * 10 / artifacts.size().max(1)).min(10) as u8 * 10,
            ));
        };
        note(Fetch::Running(0));
        cache.install(&spec, &Upstream::new()?, progress).await?;
    }
    note(Fetch::Done);
    Ok(())
}

fn spec_of(hub: &Hub, host: &Host) -> Option<Spec> {
    Some(Spec {
        host: host.id(),
        name: host.name(),
        machine: host
            .spec
            .bindings
            .first()
            .filter(|_| host.spec.provider == Provider::Sandbox)
            .map(|it| it.machine.uid),
        address: host.spec.address?,
        bridge: hub.settings.bridge?,
        cache: hub.settings.cache.clone(),
        has_priority: host
            .spec
            .bindings
            .iter()
            .any(|binding| binding.ports.is_some()),
    })
}

/// Records a sandbox in the world, and records it again when it ends.
fn note(hub: &Arc<Hub>, spec: &Spec, running: Option<(ProcessId, Digest)>) {
    let (host, (init, running)) = (spec.host, running.unzip());
    let sandbox = windlass_plan::Sandbox {
        machine: spec.machine,
        address: spec.address,
        running,
    };
    hub.state.change(|state| {
        // A sandbox that is starting has yet to be heard from; it is not still silent.
        if let Some(line) = state.lines.get_mut(&host).filter(|_| init.is_none()) {
            line.heard = tokio::time::Instant::now();
            state.world.contacts.remove(&host);
        }
        state.world.sandboxes.insert(host, sandbox);
    });
    let (hub, Some(init)) = (hub.clone(), init) else {
        return;
    };
    tokio::spawn(async move {
        // The pause keeps a sandbox that dies at once from being restarted in a tight loop.
        let _ = tokio::join!(init.ended(), tokio::time::sleep(Duration::from_secs(1)));
        hub.state.change(|state| {
            state.world.contacts.remove(&host);
            state
                .world
                .sandboxes
                .entry(host)
                .and_modify(|sandbox| sandbox.running = None);
        });
    });
}

/// Notes the sandboxes that an earlier hub left.
pub(crate) async fn find_sandboxes(hub: &Arc<Hub>) -> Result<()> {
    for (_, sandbox) in Sandbox::all(&hub.settings.sandboxes)? {
        match sandbox.spec()? {
            Some(spec) => note(hub, &spec, sandbox.running().await?),
            // The spec is a sandbox's first file and its last, so this folder holds nothing.
            None => sandbox.destroy().await?,
        }
    }
    Ok(())
}

async fn start_sandbox(hub: Arc<Hub>, spec: Spec) -> Result<()> {
    tracing::info!("starting the sandbox {}", spec.name);
    let agent = windlass_agent::Settings {
        hub: hub.settings.address.clone(),
        authority: hub.authority.certificate.clone(),
        is_sandbox: true,
        shared_cache: Some(SHARED_CACHE.into()),
    };
    let running = Sandbox::of(&hub.settings.sandboxes, spec.host)
        .start(&spec, &agent)
        .await?;
    note(&hub, &spec, Some(running));
    Ok(())
}

async fn stop_sandbox(hub: Arc<Hub>, host: Uid) -> Result<()> {
    Sandbox::of(&hub.settings.sandboxes, host).stop().await?;
    let is_off = |state: &State| {
        state
            .world
            .sandboxes
            .get(&host)
            .is_none_or(|sandbox| sandbox.running.is_none())
    };
    hub.state.until(Duration::from_secs(5), is_off).await;
    Ok(())
}

async fn destroy_sandbox(hub: Arc<Hub>, host: Uid) -> Result<()> {
    Sandbox::of(&hub.settings.sandboxes, host).destroy().await?;
    hub.state.change(|state| {
        state.world.sandboxes.remove(&host);
    });
    Ok(())
}
