//! `plan`: what applying a manifest would do.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::manifest;
use crate::session::Scope;
use crate::ui::{Format, exit_code, findings, print, render};

#[derive(clap::Args)]
pub struct Arguments {
    /// The manifest, or - for standard input
    #[arg(short = 'f', long = "filename")]
    file: PathBuf,
    /// Print steps and findings
    #[arg(short, long, ignore_case = true)]
    output: Option<Format>,
}

pub async fn run(scope: Scope, Arguments { file, output }: Arguments) -> Result<ExitCode> {
    let manifest = manifest::read(&file, &scope)?;
    let session = scope.open().await?;
    let objects = manifest::check(&session, &scope.home, &manifest).await?;
    let forecast = session.forecast(&objects).await?;
    print(match output {
        Some(format) => render(&forecast, format)?,
        None => findings::draw_forecast(&forecast),
    });
    Ok(exit_code(forecast.findings.is_empty() && forecast.complete))
}
