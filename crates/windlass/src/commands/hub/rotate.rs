//! `hub rotate`: replaces the CA by which agents know the hub.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use windlass_actions::calls::call;
use windlass_api::operator::HubRotation;
use windlass_client::hub::send;

use crate::arguments::duration;
use crate::home::Home;
use crate::session::Session;
use crate::ui::{Spinner, agree, note, print};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    /// Wait until every host has dropped the old CA
    #[arg(long)]
    wait: bool,
    /// Begin none, and only say how far the last one is
    #[arg(long)]
    status: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// How long to wait
    #[arg(long, default_value = "10m", value_parser = duration)]
    timeout: Duration,
}

pub async fn run(home: &Home, arguments: Arguments) -> Result<ExitCode> {
    let session = Session::open(home).await?;
    if !arguments.status {
        note(
            "Join tokens will stop working, and agents will refuse a hub that is restored from an earlier backup. No cluster is touched.",
        );
        agree("Replace the hub's CA?", arguments.yes)?;
        send(session.hub()?.post("rotation").timeout(PATIENCE)).await?;
        print(
            "The hub has a new CA. Keep a backup of the hub from now on, in place of the earlier ones.",
        );
        if !arguments.wait {
            note(
                "Agents follow by themselves; `windlass hub rotate --status` lists those that have yet to.",
            );
            return Ok(ExitCode::SUCCESS);
        }
    }
    let spinner = arguments
        .wait
        .then(|| Spinner::start("backing the hub up, and waiting for the agents"));
    let began = Instant::now();
    loop {
        let is_last = !arguments.wait || began.elapsed() > arguments.timeout;
        match progress(&session).await.map(|rotation| remains(&rotation)) {
            Ok(None) => {
                spinner.into_iter().for_each(Spinner::finish);
                print("Every host trusts only the present CA.");
                return Ok(ExitCode::SUCCESS);
            }
            outcome if is_last => {
                drop(spinner);
                print(outcome?.unwrap_or_default());
                return Ok(ExitCode::FAILURE);
            }
            // The hub may be restarting.
            _ => tokio::time::sleep(Duration::from_millis(500)).await,
        }
    }
}

async fn progress(session: &Session) -> Result<HubRotation> {
    let request = session.again().await?.hub()?.get("rotation");
    call(request.timeout(PATIENCE)).await
}

/// What the rotation waits for, if anything.
fn remains(rotation: &HubRotation) -> Option<String> {
    if rotation.awaits_backup {
        return Some("Hosts keep the old CA until the hub has been backed up. If that lasts, read `store/logs/keeper.log` in the active hub's state folder.".into());
    }
    let hosts = rotation
        .behind
        .iter()
        .map(|host| format!("   host/{host}\n"));
    (!rotation.behind.is_empty()).then(|| format!(
        "These hosts may still trust the old CA:\n{}Each drops it when its agent next calls. An agent of an earlier build must first be upgraded; see `windlass why host NAME`.",
        String::from_iter(hosts)
    ))
}
