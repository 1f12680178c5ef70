//! `release`. All of its commands but `sign` and `trust` work without a hub.

mod access;
mod add;
mod bundle;
mod list;
mod signing;

use std::path::PathBuf;

use anyhow::Result;
use windlass_api::{Meta, Name};

use crate::releases;
use crate::session::Scope;
use crate::ui::print;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the releases, and where each cluster can be upgraded to
    List(list::Arguments),
    /// Download a release into the cache; this needs no hub
    Pull { version: Name },
    /// Make a release of upstream's official binaries and images, and download it
    Add(Box<add::Arguments>),
    /// Write a release, and any charts, as one file; this needs no hub
    Export(bundle::Export),
    /// Check a file of `release export`, and give its release to the hub
    Import { file: PathBuf },
    /// Sign a release that the hub has
    Sign(signing::Sign),
    /// Have the hub take only releases and bundles that these keys have signed
    Trust(signing::Signers),
    /// Check the signature of a file of `release export`; this needs no hub
    Verify(signing::Verify),
}

pub async fn run(scope: Scope, command: Command) -> Result<()> {
    let home = &scope.home;
    match command {
        Command::List(arguments) => list::run(&scope, arguments).await,
        Command::Pull { version } => {
            let release = releases::find_anywhere(home, &version).await?;
            // Clusters that already run a built-in release keep it, and new ones get the mended one.
            releases::install(home, &release.spec).await?;
            let release = releases::mend(home, &release).await?;
            releases::install(home, &release.spec)
                .await?
                .try_programs()
                .await?;
            let cache = home.downloads.display();
            print(format!("{} is in {cache}", release.name()));
            Ok(())
        }
        Command::Add(arguments) => add::run(&scope, *arguments).await,
        Command::Export(arguments) => bundle::export(&scope, arguments).await,
        Command::Sign(arguments) => signing::sign(home, arguments).await,
        Command::Trust(arguments) => signing::trust(home, arguments).await,
        Command::Verify(arguments) => signing::verify(arguments),
        Command::Import { file } => bundle::import(home, &file).await,
    }
}
