//! `hub list`: each hub of the store, and whether it could take over.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use windlass_api::hubs::Standing;

use crate::home::Home;
use crate::session::Session;
use crate::ui::{Format, Spinner, exit_code, headings, note, print, render, table};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print them for a program
    #[arg(short, long, ignore_case = true)]
    output: Option<Format>,
}

pub async fn run(home: &Home, Arguments { output }: Arguments) -> Result<ExitCode> {
    let session = Session::open(home).await?;
    let answer = session.check_hub().await;
    let hubs = session.again().await?.hubs();
    match output {
        Some(format) => print(render(&hubs, format)?),
        None if hubs.is_empty() => print(format!(
            "The hub at {} is alone. If `windlass hub install` has made it, `windlass hub token` invites another.",
            session.hub_address()?.0
        )),
        None => draw(&hubs),
    }
    if let Err(error) = &answer {
        note(format!(
            "warning: no active hub answers, so this may be out of date: {}\nSee `windlass logs --hub` on each hub.",
            error.root_cause()
        ));
    }
    let are_ready = hubs.iter().all(|hub| hub.trouble.is_none());
    Ok(exit_code(answer.is_ok() && are_ready))
}

fn draw(hubs: &[Standing]) {
    let mut rows = headings(&["HUB", "ADVERTISES", "ROLE", "STATE"]);
    rows.extend(hubs.iter().map(|hub| {
        vec![
            hub.node.to_string(),
            hub.advertise.to_string(),
            if hub.is_active { "active" } else { "standby" }.into(),
            hub.trouble.clone().unwrap_or("ready".into()),
        ]
    }));
    print(table(&rows));
    if hubs.len() == 2 {
        note(
            "warning: with two hubs, the loss of either stops the store; add a third with `windlass hub token`",
        );
    }
}

/// Waits until the hubs stand as wanted, and prints them.
pub(super) async fn until(
    session: &Session,
    doing: &str,
    timeout: Duration,
    is_done: impl Fn(&[Standing]) -> bool,
) -> Result<()> {
    let spinner = Spinner::start(doing);
    let began = Instant::now();
    let mut hubs = Vec::new();
    while began.elapsed() <= timeout {
        // This machine's store may be restarting.
        if let Ok(Ok(now)) = tokio::time::timeout(Duration::from_secs(5), session.again()).await {
            hubs = now.hubs();
            if is_done(&hubs) {
                spinner.finish();
                draw(&hubs);
                return Ok(());
            }
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    drop(spinner);
    draw(&hubs);
    bail!(
        "that has not ended in {timeout:?}, and goes on by itself; `windlass hub list` shows how far it is"
    )
}
