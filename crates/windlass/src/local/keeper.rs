//! The keeper: the process that supervises the store and the hub.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ipnet::Ipv4Net;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use windlass_api::Uid;
use windlass_api::protocol::{Component, Keyring, ProcessState};
use windlass_client::{issued, kubernetes};
use windlass_control_plane::supervisor::{Command, Supervisor, logs};
use windlass_control_plane::{ControlPlane, Etcd, Peers, Refuser, Revocations};
use windlass_linux::process::THIS_PROGRAM;
use windlass_linux::{Task, cgroup, files, socket};
use windlass_pki::keys;

use super::control::{Order, PARTS, log};
use super::group::Group;
use super::{backup, follow, stop};
use crate::home::{Home, KEEPER_SOCKET, Site, variables};
use crate::ui::start_log;

/// `down` forgets every command, so each `up` renders them afresh. `hub upgrade` does once this number has changed.
const REVISION: u32 = 2;
/// What is added to it for a store that has been opened to other hubs.
const OPENED: u32 = 1 << 16;
/// The most that etcd's makers advise.
const STORE_SIZE: windlass_api::Memory = windlass_api::Memory(8 << 30);

type States = BTreeMap<Component, ProcessState>;

pub async fn run(home: &Home) -> Result<()> {
    files::create_dir(&home.store(), 0o700)?;
    start_log(Some(log(home)));
    let site = home.existing_site()?;
    if site.subnet.is_some() {
        cgroup::delegate()?;
    }
    let _rotation = Task::spawn(logs::keep_small(log(home)));
    let listener = socket::listen(&home.state, KEEPER_SOCKET)?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    let (noted, states) = watch::channel(States::new());
    let mut supervisor = Supervisor::new(home.store(), move |part, state| {
        noted.send_modify(|all| {
            all.insert(part, state);
        })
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
    let complaint = stopped.as_ref().err().map(|error| format!("{error:#}"));
    caller.write_all(&serde_json::to_vec(&complaint)?).await?;
    // The connection closes as the process ends, so the caller knows that nothing is left.
    std::mem::forget(caller);
    stopped
}

/// The store, as a control plane.
pub fn store_of(home: &Home, site: &Site) -> Result<ControlPlane> {
    Ok(ControlPlane {
        folder: home.store(),
        release: home.cache().locate(site.store_release()?)?,
        member: site.id,
        cgroups: Vec::new(),
        address: site.node.unwrap_or(Ipv4Addr::LOCALHOST),
        api_port: site.api_port,
        etcd_port: site.etcd_port,
        etcd_peer_port: site.etcd_peer_port,
        etcd_size: STORE_SIZE,
        user: None,
        service_cidrs: windlass_api::Cidrs::one(Ipv4Net::new_assert(
            Ipv4Addr::new(10, 96, 0, 0),
            24,
        )),
        certificate_life: variables::certificate_life()?,
        peers: site.node.map_or(Peers::Alone, |_| Peers::Member),
        workloads: None,
    })
}

/// Starts the store and the hub, and then looks after the store for as long as it runs.
async fn start(home: &Home, supervisor: &mut Supervisor) -> Result<Infallible> {
    let site = home.existing_site()?;
    let mut store = store_of(home, &site)?;
    let revision = REVISION + site.node.map_or(0, |_| OPENED);
    if let Some(group) = Group::of(home, &site)?.filter(|_| !store.is_initialized()) {
        store.peers = Peers::Joining(until_added(&group).await);
    }
    // What a reboot ended has a record too, which may name files that have since moved. `hub upgrade` may have
    // given the store another release.
    for part in PARTS {
        let is_of_another_release = |command: Command| {
            part != Component::Hub && !store.release.is_own(part.as_str(), &command.program)
        };
        if supervisor.running(part)?.is_none()
            || supervisor.command(part)?.is_some_and(is_of_another_release)
        {
            supervisor.stop(part).await?;
        }
    }
    let keys = Keyring::from(files::load_or_save(
        &home.store_keys(),
        keys::new_cluster_keys,
    )?);
    let renew = || {
        store.prepare(&keys)?;
        store.write_master_kubeconfig(&keys, "windlass-hub", "admin", &home.hub_kubeconfig())
    };
    renew()?;
    // The store must refuse these from its start, which is before it can be asked for them.
    let refuser = Refuser::start(&keys.cluster(), store.certificate_life).await?;
    let record = home.store().join("revoked.json");
    let revoke = |credentials| {
        files::save(&record, &credentials)?;
        let revoked = Revocations {
            credentials,
            nodes: Default::default(),
            tells_of_users: false,
        };
        anyhow::Ok(store.revoke(&refuser, site.store_release, &revoked)?)
    };
    revoke(files::load(&record)?.unwrap_or_default())?;
    store.ensure_api(supervisor, revision).await?;
    let api = kubernetes::follow(home.hub_kubeconfig()).await?;
    while kubernetes::probe(&api, "/readyz").await.is_err() {
        sleep(Duration::from_millis(50)).await;
    }
    store.mark_initialized()?;
    let etcd = Etcd::new(site.etcd_port, keys.etcd());
    if let Some(own) = site.member() {
        let session = etcd.session(store.certificate_life)?;
        session.move_if_alone(own.etcd_peer()).await?;
    }
    let hub = Command {
        arguments: vec!["hub".into()],
        inherits: variables::of_hub().map(String::from).collect(),
        ..Command::new(THIS_PROGRAM)
    };
    supervisor
        .ensure(Component::Hub, REVISION, || Ok(hub))
        .await?;
    store.ensure_controllers(supervisor, revision).await?;

    let renewing = async {
        loop {
            sleep(keys::renewal_check(store.certificate_life)).await;
            if let Err(error) = renew().context("cannot renew the store's certificates") {
                tracing::warn!("{error:#}");
            }
        }
    };
    let revoking = async {
        loop {
            let listed = timeout(Duration::from_secs(10), issued::revoked_for_hub(&api)).await;
            if let Ok(Ok(revoked)) = listed
                && let Err(error) = revoke(revoked)
            {
                tracing::warn!("cannot revoke kubeconfigs: {error:#}");
            }
            sleep(Duration::from_secs(3)).await;
        }
    };
    // Of several keepers, only the one beside etcd's leader looks after the members.
    let leads = async || {
        anyhow::Ok(
            etcd.session(store.certificate_life)?
                .usage()
                .await?
                .is_leader,
        )
    };
    let compacting = etcd.keep_room(async || {
        while site.node.is_some() && !leads().await.unwrap_or(false) {
            sleep(Duration::from_secs(10)).await;
        }
        (store.certificate_life, STORE_SIZE)
    });
    let backing_up = backup::follow_schedule(home, &api);
    tokio::select! {
        (never, ..) = async { tokio::join!(renewing, revoking, compacting, backing_up) } => never,
        replaced = follow::until_replaced(home, &site, &api) => {
            replaced?;
            supervisor.stop(Component::Hub).await?;
            bail!("the keeper ends, to start again as the new binary")
        }
    }
}

/// The members of the etcd that this hub's is to join, once that lists it.
async fn until_added(group: &Group) -> Vec<(Uid, SocketAddrV4)> {
    let own = group.own.etcd_peer();
    loop {
        let listed = group.etcd_members_elsewhere().await.unwrap_or_default();
        let peers = Vec::from_iter(listed.iter().filter_map(|member| member.peer));
        if peers.contains(&own) {
            // etcd matches the others by their addresses alone.
            let name = |peer| {
                if peer == own {
                    group.own.id
                } else {
                    Uid::random()
                }
            };
            return peers.into_iter().map(|peer| (name(peer), peer)).collect();
        }
        sleep(Duration::from_millis(250)).await;
    }
}

/// Answers callers until one orders the keeper down. It returns that one, and whether to purge.
async fn answer(
    listener: &UnixListener,
    states: &watch::Receiver<States>,
) -> Result<(UnixStream, bool)> {
    loop {
        let (mut caller, _) = listener.accept().await?;
        let mut line = String::new();
        let mut reader = BufReader::new(&mut caller);
        let _ = timeout(Duration::from_secs(1), reader.read_line(&mut line)).await;
        match serde_json::from_str(&line) {
            Ok(Order::Down { purge }) => return Ok((caller, purge)),
            Ok(Order::Trouble) => {
                let failure = first_failure(&states.borrow());
                let _ = caller.write_all(&serde_json::to_vec(&failure)?).await;
            }
            Err(_) => {}
        }
    }
}

fn first_failure(states: &States) -> Option<String> {
    states.iter().find_map(|(part, state)| match state {
        ProcessState::Failing { exit, log, .. } => {
            Some(format!("{part} {exit}:\n{}", log.join("\n")))
        }
        ProcessState::Running => None,
    })
}
