//! `internal`: the hidden commands with which Windlass starts its own parts.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use ipnet::Ipv4Net;
use windlass_agent::{CONTAINERD_SOCKET, Folder};
use windlass_provider::sandbox;

use crate::home::Home;
use crate::local::{keeper, root, start, stop};

/// The parts that Windlass starts for itself.
#[derive(clap::Subcommand)]
pub enum Command {
    Elevated {
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    Start {
        subnet: Option<Ipv4Net>,
        #[arg(long)]
        bundle: Option<PathBuf>,
    },
    Stop {
        #[arg(long)]
        purge: bool,
    },
    Keeper,
    Preflight {
        scratch: PathBuf,
    },
    SandboxLaunch {
        folder: PathBuf,
    },
    SandboxInit {
        folder: PathBuf,
    },
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Elevated { arguments } => root::resume(arguments)?,
        Command::Start { subnet, bundle } => {
            start::run(&Home::find()?, subnet, bundle.as_deref()).await?
        }
        Command::Stop { purge } => stop::without_keeper(&Home::find()?, purge).await?,
        Command::Keeper => keeper::run(&Home::find()?).await?,
        Command::Preflight { scratch } => {
            for feature in sandbox::preflight::missing_features(&scratch).await? {
                crate::ui::print(feature);
            }
        }
        Command::SandboxLaunch { folder } => sandbox::launch::run(folder).await?,
        Command::SandboxInit { folder } => {
            let agent_log = Folder(Folder::USUAL.into()).log();
            sandbox::init::run(folder, agent_log, CONTAINERD_SOCKET).await?;
        }
    }
    Ok(())
}
