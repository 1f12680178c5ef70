//! The arguments for backing up and restoring.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use windlass_api::{HubAddress, Location, Name, Recipient};

use super::{Waiting, name};

#[derive(Args)]
pub struct Backup {
    #[arg(value_parser = name)]
    pub cluster: Name,
    /// s3://BUCKET/PREFIX, or a folder on the hub's machine [default: as the Cluster's `backup` says, or else the hub's own]
    #[arg(long, value_name = "URL")]
    pub to: Option<Location>,
    /// The public half of the key, from `windlass keygen` [default: likewise]
    #[arg(long, value_name = "age1…")]
    pub recipient: Option<Recipient>,
    /// The Secret with the bucket's keys
    #[arg(long, value_name = "SECRET", requires = "to")]
    pub credentials: Option<Name>,
    #[command(flatten)]
    pub waiting: Waiting,
}

#[derive(Args)]
pub struct Restore {
    /// The cluster; one that does not exist is created
    #[arg(value_parser = name)]
    pub cluster: Name,
    /// The Backup [default: the cluster's newest]
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub backup: Option<Name>,
    /// A backup's file or s3:// URL instead, which this command reads itself
    #[arg(long, value_name = "URL", value_parser = location, conflicts_with = "backup")]
    pub from: Option<Location>,
    /// The file from `windlass keygen`, for a backup that is not under the hub's own key
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// For a new cluster: the Network that its API address comes from [default: the original's]
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub network: Option<Name>,
    /// For a new cluster: a load balancer or DNS name of your own instead
    #[arg(long, value_name = "HOST[:PORT]", conflicts_with = "network")]
    pub endpoint: Option<windlass_api::Endpoint>,
    /// Do not wait for the hosts of old replicas that do not answer, nor for a backup of their data that fails
    #[arg(long)]
    pub abandon: bool,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub waiting: Waiting,
}

#[derive(Args)]
pub struct HubBackup {
    /// A folder, or s3://BUCKET/PREFIX with AWS's usual variables [default: the hub's own folder]
    #[arg(long, value_name = "URL", value_parser = location)]
    pub to: Option<Location>,
    /// The public half of the key, from `windlass keygen` [default: the hub's own]
    #[arg(long, value_name = "age1…")]
    pub recipient: Option<Recipient>,
    /// The key's file instead, of which only the public half is used
    #[arg(long, value_name = "FILE", conflicts_with = "recipient")]
    pub key: Option<PathBuf>,
    /// Afterwards delete all but this many of this hub's backups there
    #[arg(long, value_name = "COUNT")]
    pub keep: Option<NonZeroUsize>,
    /// Do the same again this often, such as 6h, in place of the hub's present schedule
    #[arg(long, value_name = "TIME", value_parser = super::duration)]
    pub every: Option<std::time::Duration>,
}

#[derive(Args)]
pub struct HubRestore {
    /// The backup's file or s3:// URL; or the --to of `hub backup`, for the newest there
    #[arg(long, value_name = "URL", value_parser = location)]
    pub from: Location,
    /// The file from `windlass keygen`, or your copy of the hub's own `hub/backup.key`
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// The name at which new hosts reach this machine [default: as before]
    #[arg(long, value_name = "NAME[:PORT]")]
    pub advertise: Option<HubAddress>,
    /// Take the store's release from this file of `release export`, and download nothing
    #[arg(long, value_name = "FILE")]
    pub bundle: Option<PathBuf>,
    /// Use sudo and install missing packages without asking
    #[arg(short, long)]
    pub yes: bool,
}

/// On this machine, so a path may be relative.
fn location(text: &str) -> Result<Location, String> {
    match text.contains("://") {
        true => text
            .parse()
            .map_err(|error: windlass_api::ParseError| error.to_string()),
        false => std::path::absolute(text)
            .map(Location::Folder)
            .map_err(|error| error.to_string()),
    }
}
