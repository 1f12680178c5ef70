//! `hub diff` and `hub resume`, for a hub that `hub restore` has paused.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use windlass_actions::calls::call;
use windlass_api::operator::Differences;

use crate::home::Home;
use crate::session::Session;
use crate::ui::{Format, agree, exit_code, findings, note, print, render};

#[derive(clap::Args)]
pub struct Diff {
    /// Print findings
    #[arg(short, long, ignore_case = true)]
    output: Option<Format>,
}

#[derive(clap::Args)]
pub struct Resume {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub async fn diff(home: &Home, Diff { output }: Diff) -> Result<ExitCode> {
    let differences = differences(&Session::open(home).await?).await?;
    print(match output {
        Some(format) => render(&differences, format)?,
        None => draw(&differences),
    });
    Ok(exit_code(differences == Differences::default()))
}

pub async fn resume(home: &Home, Resume { yes }: Resume) -> Result<()> {
    let session = Session::open(home).await?;
    let shown = differences(&session).await?;
    print(draw(&shown));
    agree("Resume the hub?", yes || shown == Differences::default())?;
    let request = session.hub()?.post("resume");
    let found: Differences = call(request.timeout(Duration::from_secs(600))).await?;
    if found != shown {
        print(format!(
            "\nBy the time that it resumed:\n\n{}",
            draw(&found)
        ));
    }
    note("The hub has resumed.");
    Ok(())
}

pub async fn differences(session: &Session) -> Result<Differences> {
    if !session.is_paused() {
        bail!("the hub is not paused; only `windlass hub restore` pauses it");
    }
    let request = session.hub()?.get("differences");
    call(request.timeout(Duration::from_secs(60))).await
}

pub fn draw(Differences { findings, unheard }: &Differences) -> String {
    let mut parts = Vec::new();
    for finding in findings {
        parts.push(format!("{}: {}", finding.subject, findings::draw(finding)));
    }
    if *unheard > 0 {
        parts.push(format!(
            "{unheard} of the hosts have not said what they run.\n"
        ));
    }
    if parts.is_empty() {
        return "Every host runs what the hub remembers.".into();
    }
    parts.join("\n")
}
