//! `hub`: running it in the foreground, and looking after it on its own machine.

mod backup;
mod followers;
mod foreground;
mod install;
mod join;
mod leave;
mod list;
mod paused;
mod restore;
mod rotate;
mod token;
mod upgrade;

use std::process::ExitCode;

use anyhow::Result;

use crate::home::Home;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    foreground: foreground::Foreground,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install the hub and its store as a systemd service, and start it
    Install(install::Arguments),
    /// Print the line that makes another machine a hub of this one's store
    Token(token::Arguments),
    /// Make this machine one more hub; `hub token` prints the whole line
    Join(join::Arguments),
    /// List the hubs, and whether each could take over
    List(list::Arguments),
    /// Take this hub, or one that is gone, out of several
    Leave(leave::Arguments),
    /// Replace the CA by which agents know the hub
    Rotate(rotate::Arguments),
    /// Print a service account with the least rights that `hub --kubeconfig` needs, and the roles for teams
    Rbac,
    /// Make this binary the hub, then any other hubs in turn, and then the agents, one first; clusters are not touched
    Upgrade(upgrade::Arguments),
    /// Store an encrypted backup of the hub
    Backup(backup::Arguments),
    /// Start a paused hub on this machine from a backup
    Restore(restore::Arguments),
    /// Show how hosts differ from what a paused hub remembers
    Diff(paused::Diff),
    /// Let a paused hub act; what differs is left as it is
    Resume(paused::Resume),
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    match arguments.command {
        None => foreground::run(&Home::find()?, arguments.foreground).await?,
        Some(Command::Install(arguments)) => install::run(arguments).await?,
        Some(Command::Token(arguments)) => token::run(&Home::find()?, arguments).await?,
        Some(Command::Join(arguments)) => join::run(arguments).await?,
        Some(Command::List(arguments)) => return list::run(&Home::find()?, arguments).await,
        Some(Command::Leave(arguments)) => leave::run(&Home::find()?, arguments).await?,
        Some(Command::Rotate(arguments)) => return rotate::run(&Home::find()?, arguments).await,
        Some(Command::Rbac) => foreground::print_rbac(),
        Some(Command::Upgrade(arguments)) => return upgrade::run(&Home::find()?, arguments).await,
        Some(Command::Backup(arguments)) => backup::run(&Home::find()?, arguments).await?,
        Some(Command::Restore(arguments)) => restore::run(arguments).await?,
        Some(Command::Diff(arguments)) => return paused::diff(&Home::find()?, arguments).await,
        Some(Command::Resume(arguments)) => paused::resume(&Home::find()?, arguments).await?,
    }
    Ok(ExitCode::SUCCESS)
}
