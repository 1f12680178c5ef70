//! The keeper: the agent's supervisor, running the store and the hub.
//!
//! Its socket belongs to the user. It takes one [`Order`] as a line of JSON, and answers with a complaint or nothing.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixListener;
use tokio::sync::watch;
use windlass_agent::client;
use windlass_agent::control_plane::{Company, ControlPlane, Refuser, Revocations};
use windlass_agent::supervisor::{Command, Supervisor, logs};
use windlass_api::protocol::{Component, ProcessState};
use windlass_release::Upstream;
use windlass_system::process::THIS_PROGRAM;
use windlass_system::{Task, cgroup, files, keys, socket};

use super::stop;
use crate::home::{
    CACHE_VARIABLE, CERTIFICATE_VARIABLE, HOME_VARIABLE, Home, KEEPER_SOCKET, METRICS_VARIABLE,
    certificate_life,
};

/// All that the keeper runs, in the order of stopping.
pub const PARTS: [Component; 4] = [
    Component::Hub,
    Component::ControllerManager,
    Component::ApiServer,
    Component::Etcd,
];
/// `down` forgets every command, so each `up` renders them afresh. `hub upgrade` does once this number has changed.
const REVISION: u32 = 2;
/// The most that etcd's makers advise.
const STORE_SIZE: windlass_api::Memory = windlass_api::Memory(8 << 30);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    /// Say what is failing.
    Trouble,
    /// Stop everything, and end.
    Down { purge: bool },
}

pub fn log(home: &Home) -> PathBuf {
    home.store().join("logs/keeper.log")
}

pub fn is_running(home: &Home) -> bool {
    socket::connect(&home.state, KEEPER_SOCKET).is_ok()
}

/// Waits for a keeper that has been started, for as long as it `may_come`.
pub async fn until_running(home: &Home, mut may_come: impl FnMut() -> bool) -> Result<()> {
    let began = std::time::Instant::now();
    while !is_running(home) {
        anyhow::ensure!(
            may_come() && began.elapsed() < Duration::from_secs(60),
            "{}",
            trouble(home).unwrap_or_default()
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

/// Ends the keeper alone, which leaves running all that it has started.
pub async fn end(home: &Home) -> Result<()> {
    let Ok(stream) = socket::connect(&home.state, KEEPER_SOCKET) else {
        return Ok(());
    };
    let pid = rustix::net::sockopt::socket_peercred(&stream)?
        .pid
        .as_raw_pid();
    windlass_system::process::ProcessId::of(pid.try_into()?)?
        .stop(Duration::from_secs(5))
        .await
}

/// The variables that a user may set for the hub.
pub fn optional_variables() -> impl Iterator<Item = &'static str> {
    [CERTIFICATE_VARIABLE, METRICS_VARIABLE, "WINDLASS_LOG"]
        .into_iter()
        .chain(Upstream::SETTINGS)
}

fn hub_variables() -> impl Iterator<Item = &'static str> {
    [HOME_VARIABLE, CACHE_VARIABLE]
        .into_iter()
        .chain(optional_variables())
}

/// The variables that the running hub was started with, but for those that this process has too.
pub fn hub_settings(home: &Home) -> Result<Vec<(&'static str, String)>> {
    let Some(hub) = Supervisor::new(home.store(), |_, _| ()).running(Component::Hub)? else {
        return Ok(Vec::new());
    };
    let all = std::fs::read_to_string(format!("/proc/{}/environ", hub.pid)).unwrap_or_default();
    let value = |name| {
        all.split('\0')
            .find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    };
    let unset = hub_variables().filter(|name| std::env::var_os(name).is_none());
    Ok(unset
        .filter_map(|name| Some((name, value(name)?.into())))
        .collect())
}

/// Stops the hub alone. No keeper may be running.
pub async fn stop_hub(home: &Home) -> Result<()> {
    Supervisor::new(home.store(), |_, _| ())
        .stop(Component::Hub)
        .await
}

/// Starting and stopping take turns.
pub fn take_turn(home: &Home) -> Result<File> {
    let folder = File::open(&home.state)?;
    folder.lock()?;
    Ok(folder)
}

/// The keeper's complaint, if it has one. The answer to [`Order::Down`] comes when the keeper has ended.
pub fn order(home: &Home, order: &Order) -> Result<Option<String>> {
    let mut stream = socket::connect(&home.state, KEEPER_SOCKET)?;
    writeln!(stream, "{}", serde_json::to_string(order)?)?;
    serde_json::from_reader(stream).context("the keeper ended without an answer; run this again")
}

/// Why the hub is not running, if that is known.
pub fn trouble(home: &Home) -> Option<String> {
    order(home, &Order::Trouble).unwrap_or_else(|_| {
        Some(format!(
            "the keeper ended: {}",
            logs::last_words(&log(home)).join("\n")
        ))
    })
}

pub async fn run(home: &Home) -> Result<()> {
    files::create_dir(&home.store(), 0o700)?;
    crate::output::start_log(Some(log(home)));
    let site = home.existing_site()?;
    if site.subnet.is_some() {
        cgroup::delegate()?;
    }
    let _rotation = Task::spawn(logs::keep_small(log(home)));
    let listener = socket::listen(&home.state, KEEPER_SOCKET)?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    let states = watch::Sender::new(BTreeMap::new());
    let noted = states.clone();
    let mut supervisor = Supervisor::new(home.store(), move |part, state| {
        noted.send_modify(|all| drop(all.insert(part, state)))
    });

    let firewall = site
        .bridge()
        .map(|bridge| Task::spawn(bridge.keep_open(site.hub_port)));
    let (mut caller, purge) = tokio::select! {
        Err(error) = start(home, &mut supervisor) => return Err(error),
        down = answer(&listener, &states) => down?,
    };
    drop(firewall);
    let stopped = stop::everything(home, &mut supervisor, purge).await;
    caller
        .write_all(&serde_json::to_vec(
            &stopped.as_ref().err().map(|error| format!("{error:#}")),
        )?)
        .await?;
    // The connection closes as the process ends, so the caller knows that nothing is left.
    std::mem::forget(caller);
    stopped
}

/// The store, as a control plane.
pub fn store_of(home: &Home, site: &crate::home::Site) -> Result<ControlPlane> {
    Ok(ControlPlane {
        folder: home.store(),
        release: home.cache().locate(site.store_release()?)?,
        member: site.id,
        cgroups: Vec::new(),
        address: Ipv4Addr::LOCALHOST,
        api_port: site.api_port,
        etcd_port: site.etcd_port,
        etcd_peer_port: site.etcd_peer_port,
        etcd_size: STORE_SIZE,
        user: None,
        service_cidr: Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 24),
        certificate_life: certificate_life()?,
        company: Company::Alone,
        workloads: None,
    })
}

/// Starts the store and the hub, and then looks after the store for as long as it runs.
async fn start(home: &Home, supervisor: &mut Supervisor) -> Result<Infallible> {
    let site = home.existing_site()?;
    let store = store_of(home, &site)?;
    // What a reboot ended has a record too, which may name files that have since moved.
    for part in PARTS {
        if supervisor.running(part)?.is_none() {
            supervisor.stop(part).await?;
        }
    }
    let keys = files::load_or_save(&home.store_keys(), keys::new_cluster_keys)?;
    let renew = || {
        store.prepare(&keys)?;
        store.write_master_kubeconfig(&keys, "windlass-hub", "admin", &home.hub_kubeconfig())
    };
    renew()?;
    // The store must refuse these from its start, which is before it can be asked for them.
    let (refuser, record) = (
        Refuser::start(&keys.cluster, store.certificate_life).await?,
        home.store().join("revoked.json"),
    );
    let revoke = |credentials| {
        files::save(&record, &credentials)?;
        store.revoke(
            &refuser,
            site.store_release,
            &Revocations {
                credentials,
                nodes: Default::default(),
            },
        )
    };
    revoke(files::load(&record)?.unwrap_or_default())?;
    store.keep_api(supervisor, REVISION).await?;
    let api = client::follow(home.hub_kubeconfig()).await?;
    while client::probe(&api, "/readyz").await.is_err() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    store.mark_founded()?;
    let inherits = hub_variables().map(String::from).collect();
    let hub = Command {
        arguments: vec!["hub".into()],
        inherits,
        ..Command::new(THIS_PROGRAM)
    };
    supervisor
        .ensure(Component::Hub, REVISION, || Ok(hub))
        .await?;
    store.keep_controllers(supervisor, REVISION).await?;

    let renewing = async {
        loop {
            tokio::time::sleep(keys::renewal_check(store.certificate_life)).await;
            let _ = renew().inspect_err(|error| {
                tracing::warn!("cannot renew the store's certificates: {error:#}")
            });
        }
    };
    let revoking = async {
        loop {
            if let Ok(Ok(revoked)) = tokio::time::timeout(
                Duration::from_secs(10),
                windlass_hub::issued::revoked_for_hub(&api),
            )
            .await
            {
                let _ = revoke(revoked)
                    .inspect_err(|error| tracing::warn!("cannot revoke kubeconfigs: {error:#}"));
            }
            tokio::time::sleep(Duration::from_secs(3)).await;
        }
    };
    let etcd = windlass_agent::Etcd::new(site.etcd_port, &keys.etcd);
    let keeping_room = etcd.keep_room(async || (store.certificate_life, STORE_SIZE));
    tokio::join!(
        renewing,
        revoking,
        keeping_room,
        super::schedule::keep(home)
    )
    .0
}

/// Answers callers until one orders the keeper down.
async fn answer(
    listener: &UnixListener,
    states: &watch::Sender<BTreeMap<Component, ProcessState>>,
) -> Result<(tokio::net::UnixStream, bool)> {
    loop {
        let (mut caller, mut line) = (listener.accept().await?.0, String::new());
        let _ = tokio::time::timeout(
            Duration::from_secs(1),
            BufReader::new(&mut caller).read_line(&mut line),
        )
        .await;
        match serde_json::from_str(&line) {
            Ok(Order::Down { purge }) => return Ok((caller, purge)),
            Ok(Order::Trouble) => {
                let failing = states
                    .borrow()
                    .iter()
                    .find_map(|(part, state)| match state {
                        ProcessState::Failing { exit, log } => {
                            Some(format!("{part} {exit}:\n{}", log.join("\n")))
                        }
                        ProcessState::Running => None,
                    });
                let _ = caller.write_all(&serde_json::to_vec(&failing)?).await;
            }
            Err(_) => {}
        }
    }
}
