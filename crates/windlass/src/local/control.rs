//! The keeper and the hub, as another process sees them.
//!
//! The keeper's socket belongs to the user. It takes one [`Order`] as a line of JSON, and answers with a complaint or
//! nothing.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use windlass_api::Digest;
use windlass_api::protocol::Component;
use windlass_control_plane::supervisor::{Supervisor, logs};
use windlass_linux::process::ProcessId;
use windlass_linux::socket;
use windlass_pki::keys::digest_of;

use super::group::Group;
use crate::home::{Home, KEEPER_SOCKET, variables};
use crate::session::Session;
use crate::ui::Spinner;

/// All that the keeper runs, in the order of stopping.
pub const PARTS: [Component; 4] = [
    Component::Hub,
    Component::ControllerManager,
    Component::ApiServer,
    Component::Etcd,
];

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

/// Waits for a keeper that has been started, for as long as it `may_come`.
pub async fn until_running(home: &Home, mut may_come: impl FnMut() -> bool) -> Result<()> {
    let began = Instant::now();
    while !home.keeper_is_running() {
        if !may_come() || began.elapsed() >= Duration::from_secs(60) {
            bail!(trouble(home).unwrap_or_default());
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

/// Waits for the hub to start. If it does not, the error holds the last words of whatever is failing.
pub async fn until_hub_answers(home: &Home) -> Result<Session> {
    let spinner = Spinner::start("waiting for the hub and its store");
    let mut last_error = anyhow!("its store does not answer");
    let attempts = async {
        loop {
            let attempt = async {
                let session = Session::open(home).await?;
                session.check_hub().await.map(|()| session)
            };
            match attempt.await {
                Ok(session) => return session,
                Err(error) => last_error = error,
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let trouble = tokio::select! {
        session = attempts => {
            spinner.finish();
            return Ok(session);
        }
        trouble = until_hopeless(home) => trouble,
    };
    refuse_if_taken_out(home).await?;
    let why = trouble.unwrap_or(format!("{last_error:#}"));
    bail!("the hub did not start: {why}")
}

/// The keeper restarts what fails, so only a failure that lasts is the end. It returns that failure, if there is one.
async fn until_hopeless(home: &Home) -> Option<String> {
    let began = Instant::now();
    let mut last_well = began;
    loop {
        tokio::time::sleep(Duration::from_millis(250)).await;
        let trouble = trouble(home);
        if trouble.is_none() {
            last_well = Instant::now();
        }
        if last_well.elapsed() > Duration::from_secs(20)
            || began.elapsed() > Duration::from_secs(600)
            || !home.keeper_is_running()
        {
            return trouble;
        }
    }
}

/// The etcd of a hub that has been taken out says so only in terms of its own.
async fn refuse_if_taken_out(home: &Home) -> Result<()> {
    let site = home.existing_site()?;
    if site.has_been_up
        && let Some(group) = Group::of(home, &site)?
        && let Ok(false) = group.is_in_etcd(&group.own).await
    {
        bail!(
            "this hub has been taken out; `windlass hub leave` deletes its keys and data, and it can then join again"
        );
    }
    Ok(())
}

/// Ends the keeper alone, which leaves running all that it has started.
pub async fn end(home: &Home) -> Result<()> {
    if let Ok(stream) = socket::connect(&home.state, KEEPER_SOCKET) {
        let peer = rustix::net::sockopt::socket_peercred(&stream)?;
        let keeper = ProcessId::of(peer.pid.as_raw_pid().try_into()?)?;
        keeper.stop(Duration::from_secs(5)).await?;
    }
    Ok(())
}

/// A supervisor of what a keeper has started. To stop anything with it, no keeper may be running.
pub fn supervisor(home: &Home) -> Supervisor {
    Supervisor::new(home.store(), |_, _| ())
}

/// The variables that the running hub was started with, but for those that this process has too.
pub fn hub_variables(home: &Home) -> Result<Vec<(&'static str, String)>> {
    let Some(hub) = supervisor(home).running(Component::Hub)? else {
        return Ok(Vec::new());
    };
    let all = std::fs::read_to_string(format!("/proc/{}/environ", hub.pid)).unwrap_or_default();
    let read = |name| {
        let mut entries = all.split('\0');
        let value = entries.find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))?;
        Some((name, value.into()))
    };
    let unset = variables::of_hub().filter(|name| std::env::var_os(name).is_none());
    Ok(unset.filter_map(read).collect())
}

/// The digest of the binary that the hub runs.
pub fn hub_binary(home: &Home) -> Result<Digest> {
    let hub = supervisor(home).running(Component::Hub)?;
    let hub = hub.context("the hub is not running; run `windlass up`")?;
    Ok(digest_of(File::open(format!("/proc/{}/exe", hub.pid))?)?.0)
}

/// Starting and stopping take turns.
pub fn lock(home: &Home) -> Result<File> {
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
fn trouble(home: &Home) -> Option<String> {
    order(home, &Order::Trouble).unwrap_or_else(|_| {
        let last_words = logs::last_words(&log(home)).join("\n");
        Some(format!("the keeper ended: {last_words}"))
    })
}
