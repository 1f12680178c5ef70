//! `internal`: the hidden commands with which Windlass starts its own parts.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use ipnet::Ipv4Net;
use rustix::process::{Gid, Resource, Rlimit, Uid, setrlimit};
use rustix::thread;
use windlass_agent::{CONTAINERD_SOCKET, Folder};
use windlass_doctor::{Catalogue, Doctor};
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
    Examine {
        files: Vec<PathBuf>,
    },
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
        Command::Examine { files } => examine(&files)?,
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

/// The doctor, for the console. Anyone who has signed in chooses the files, so it first gives up root, the CPU's favour
/// and most of the machine's memory.
fn examine(files: &[PathBuf]) -> Result<()> {
    const NOBODY: u32 = 65534;
    let most = Some(2 << 30);
    setrlimit(
        Resource::Data,
        Rlimit {
            current: most,
            maximum: most,
        },
    )?;
    rustix::process::nice(19)?;
    if root::is_root() {
        // This is the only thread so far, and later ones take after it.
        thread::set_thread_groups(&[])?;
        thread::set_thread_gid(Gid::from_raw(NOBODY))?;
        thread::set_thread_uid(Uid::from_raw(NOBODY))?;
    }
    let mut doctor = Doctor::new(Catalogue::load(&[] as &[PathBuf])?, None);
    doctor.read_paths(files);
    crate::ui::print(serde_json::to_string(&doctor.finish(None).sheet())?);
    Ok(())
}
