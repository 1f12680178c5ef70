//! The arguments for backing up and restoring.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::Args;
use windlass_api::{HubAddress, Location, Name, Recipient};

use super::{Waiting, name};

#[derive(Args)]
pub struct Backup {
    #[arg(value_parser = name)]
    pub cluster: Name,
    /// s3://BUCKET/PREFIX, or a folder on the hub's machine [default: as the Cluster's `backup` says]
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
    /// The file from `windlass keygen`
    #[arg(long, value_name = "FILE")]
    pub key: PathBuf,
    /// Do not wait for the hosts of old replicas that do not answer; each is wiped if it returns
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
    /// A folder, or s3://BUCKET/PREFIX with AWS's usual variables
    #[arg(long, value_name = "URL", value_parser = location)]
    pub to: Location,
    /// The public half of the key, from `windlass keygen`
    #[arg(long, value_name = "age1…", required_unless_present = "key")]
    pub recipient: Option<Recipient>,
    /// The key's file instead, of which only the public half is used
    #[arg(long, value_name = "FILE", conflicts_with = "recipient")]
    pub key: Option<PathBuf>,
    /// Afterwards delete all but this many of this hub's backups there
    #[arg(long, value_name = "COUNT")]
    pub keep: Option<NonZeroUsize>,
}

#[derive(Args)]
pub struct HubRestore {
    /// The backup's file or s3:// URL; or the --to of `hub backup`, for the newest there
    #[arg(long, value_name = "URL", value_parser = location)]
    pub from: Location,
    /// The file from `windlass keygen`; the snapshot of `hub upgrade` needs none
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
        true => text.parse().map_err(|error: windlass_api::ParseError| error.to_string()),
        false => std::path::absolute(text).map(Location::Folder).map_err(|error| error.to_string()),
    }
}
