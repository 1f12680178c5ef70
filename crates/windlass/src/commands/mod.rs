//! The commands, each in a file or a folder of its own with its arguments. Doc comments here are the help text.

mod adopt;
mod agent;
mod apply;
mod backup;
mod check;
mod console;
mod create;
mod delete;
mod doctor;
mod down;
mod export;
mod get;
mod host;
mod hub;
mod image;
mod internal;
mod join;
mod keygen;
mod kubeconfig;
mod kubectl;
mod leave;
mod logs;
mod plan;
mod release;
mod restore;
mod rotate;
mod sandbox;
mod sleep;
mod status;
mod support_bundle;
mod token;
mod up;
mod upgrade;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use windlass_api::Name;

use crate::session::Scope;

/// Creates, changes, upgrades and deletes Kubernetes clusters, and says what each is waiting for.
#[derive(Parser)]
#[command(name = "windlass", version)]
#[command(
    after_help = "State lives in WINDLASS_HOME (~/.local/state/windlass), downloads in WINDLASS_CACHE (~/.cache/windlass)."
)]
pub struct Cli {
    /// The namespace of clusters, pools and machines [default: default]
    #[arg(short, long, global = true, env = "WINDLASS_NAMESPACE")]
    namespace: Option<Name>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start the hub on this machine, apply a manifest (the first time, a demo), and wait until it is ready
    Up(up::Arguments),
    /// Stop the hub and every sandbox; `up` brings them back with their data
    Down(down::Arguments),
    /// Create or change the objects in a manifest
    Apply(apply::Arguments),
    /// Create a cluster from a ClusterTemplate, at once if that has a spare
    Create(create::Arguments),
    /// Show what applying a manifest would do, and to which nodes, without doing it
    Plan(plan::Arguments),
    /// Take a cluster to a newer release, after checking that it can go there
    Upgrade(upgrade::Arguments),
    /// Replace a cluster's CAs and keys while it runs
    Rotate(rotate::Arguments),
    /// Stop a cluster's processes and workers until a user next calls it
    Sleep(sleep::Arguments),
    /// Show objects
    Get(get::Arguments),
    /// Delete objects, and all that they own
    Delete(delete::Arguments),
    /// Show one cluster, or all, as a tree
    Status(status::Arguments),
    /// Open the web console, with a link that works once
    Console(console::Arguments),
    /// Gather objects, findings and logs into one file, without secrets
    SupportBundle(support_bundle::Arguments),
    /// Say what an object is waiting for, down to the root cause
    Why(why::Arguments),
    /// Say why a cluster that Windlass does not manage is stuck, from its API, a dump or logs
    Doctor(doctor::Arguments),
    /// Print a kubeconfig: an administrator's, a short-lived one for a user, or a machine's
    Kubeconfig(kubeconfig::Arguments),
    /// Write a key for backups or for signing releases, and print its public half
    Keygen(keygen::Arguments),
    /// Back a cluster up now
    Backup(backup::Arguments),
    /// Start a cluster's control plane again from a backup
    Restore(restore::Arguments),
    /// Take over a running cluster of kubeadm's, Cluster API's or Tanzu's, with a way back
    Adopt(adopt::Arguments),
    /// Write the keys, the data and the configuration from which kubeadm runs a cluster
    Export(export::Arguments),
    /// Run the release's own kubectl against a cluster or the hub
    Kubectl(kubectl::Arguments),
    /// Print the end of a component's log
    Logs(logs::Arguments),
    /// Put images on nodes
    #[command(subcommand)]
    Image(image::Command),
    /// List, add, download and sign releases, and carry them across an air gap
    #[command(subcommand)]
    Release(release::Command),
    /// Add, power off and on, and reach into sandboxes
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    /// Try settings for VMs against their vCenter
    #[command(subcommand)]
    Vsphere(check::Command),
    /// Try a Network's settings against its Avi controller
    #[command(subcommand)]
    Avi(check::Command),
    /// Print a completion script, as in `source <(windlass completion bash)`
    Completion { shell: clap_complete::Shell },
    /// Invite machines to join
    #[command(subcommand)]
    Token(token::Command),
    /// Make this machine a host; `token create` prints the whole line
    Join(join::Arguments),
    /// Wipe all that Windlass runs on this machine, and remove its agent
    Leave(leave::Arguments),
    /// Approve, drain and retire hosts
    #[command(subcommand)]
    Host(host::Command),
    /// Run the hub in the foreground; or install, join, upgrade, back up or restore it
    Hub(hub::Arguments),
    /// Run a host's agent in the foreground; `join` and each sandbox do this for you
    Agent(agent::Arguments),
    #[command(subcommand, hide = true)]
    Internal(internal::Command),
}

impl Cli {
    pub fn runs_hub(&self) -> bool {
        matches!(&self.command, Command::Hub(hub) if hub.command.is_none())
    }

    pub async fn run(self) -> Result<ExitCode> {
        // Some commands work without a home folder.
        let scope = || Scope::find(self.namespace.clone());
        match self.command {
            Command::Up(arguments) => return up::run(scope()?, arguments).await,
            Command::Down(arguments) => down::run(arguments).await?,
            Command::Apply(arguments) => return apply::run(scope()?, arguments).await,
            Command::Create(arguments) => return create::run(scope()?, arguments).await,
            Command::Rotate(arguments) => return rotate::run(scope()?, arguments).await,
            Command::Sleep(arguments) => return sleep::run(scope()?, arguments).await,
            Command::Plan(arguments) => return plan::run(scope()?, arguments).await,
            Command::Upgrade(arguments) => return upgrade::run(scope()?, arguments).await,
            Command::Get(arguments) => get::run(scope()?, arguments).await?,
            Command::Delete(arguments) => return delete::run(scope()?, arguments).await,
            Command::Status(arguments) => status::run(scope()?, arguments).await?,
            Command::Console(arguments) => console::run(scope()?, arguments).await?,
            Command::SupportBundle(arguments) => support_bundle::run(scope()?, arguments).await?,
            Command::Why(arguments) => return why::run(scope()?, arguments).await,
            Command::Doctor(arguments) => return doctor::run(self.namespace, arguments).await,
            Command::Kubeconfig(arguments) => kubeconfig::run(scope()?, arguments).await?,
            Command::Keygen(arguments) => keygen::run(arguments)?,
            Command::Backup(arguments) => return backup::run(scope()?, arguments).await,
            Command::Restore(arguments) => return restore::run(scope()?, arguments).await,
            Command::Adopt(arguments) => return adopt::run(scope()?, arguments).await,
            Command::Export(arguments) => return export::run(scope()?, arguments).await,
            Command::Kubectl(arguments) => kubectl::run(scope()?, arguments).await?,
            Command::Logs(arguments) => logs::run(scope()?, arguments).await?,
            Command::Image(command) => return image::run(scope()?, command).await,
            Command::Release(command) => release::run(scope()?, command).await?,
            Command::Sandbox(command) => return sandbox::run(scope()?, command).await,
            Command::Vsphere(command) => {
                return check::run(scope()?, check::VSPHERE, command).await;
            }
            Command::Avi(command) => return check::run(scope()?, check::AVI, command).await,
            Command::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "windlass", &mut script);
                crate::ui::print(String::from_utf8(script)?);
            }
            Command::Token(command) => token::run(command).await?,
            Command::Join(arguments) => join::run(arguments).await?,
            Command::Leave(arguments) => leave::run(arguments).await?,
            Command::Host(command) => return host::run(scope()?, command).await,
            Command::Hub(arguments) => return hub::run(arguments).await,
            Command::Agent(arguments) => agent::run(arguments).await?,
            Command::Internal(command) => internal::run(command).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
