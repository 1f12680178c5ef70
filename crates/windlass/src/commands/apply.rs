//! `apply`: creates or changes the objects in a manifest, all or none.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use windlass_api::Code;
use windlass_api::forecast::Forecast;
use windlass_explain::Goal;

use crate::arguments::Waiting;
use crate::manifest;
use crate::session::Scope;
use crate::ui::{confirm, findings, note};

#[derive(clap::Args)]
pub struct Arguments {
    /// The manifest, or - for standard input
    #[arg(short = 'f', long = "filename")]
    file: PathBuf,
    /// Do not ask, on a terminal, before anything is restarted, drained, rebooted or deleted
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(scope: Scope, Arguments { file, yes, waiting }: Arguments) -> Result<ExitCode> {
    let manifest = manifest::read(&file, &scope)?;
    let session = scope.open().await?;
    let objects = manifest::check(&session, &scope.home, &manifest).await?;
    if !yes && std::io::stdin().is_terminal() {
        let forecast = session.forecast(&objects).await;
        note(match &forecast {
            Ok(forecast) => findings::draw_forecast(forecast),
            Err(error) => format!("What this would do cannot be told: {error:#}"),
        });
        if !forecast.is_ok_and(is_harmless) && confirm("Go on?") != Some(true) {
            note("Nothing was changed.");
            return Ok(ExitCode::FAILURE);
        }
    }
    manifest::apply(&session, &manifest).await?;
    if !waiting.wait {
        return Ok(ExitCode::SUCCESS);
    }
    let wanted = manifest::wanted(&session.snapshot().await?.objects, &manifest);
    session.wait(Goal::Ready(wanted), waiting.timeout).await
}

fn is_harmless(forecast: Forecast) -> bool {
    let mut codes = forecast.findings.iter().map(|finding| finding.code);
    let mut new_steps = forecast.steps.iter().filter(|step| !step.under_way);
    forecast.complete
        && !codes.any(|code| code == Code::Draining)
        && !new_steps.any(|step| step.action.disrupts())
}
