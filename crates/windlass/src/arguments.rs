//! The arguments that several commands take, and the parsers of their values. Doc comments on fields are the help text.

use std::time::Duration;

use clap::Args;
use ipnet::Ipv4Net;
pub use windlass_actions::words::duration;
use windlass_actions::words::label;
use windlass_api::{Kind, Location, Name, ParseError};

pub const KINDS: &str = "cluster, clustertemplate, nodepool, nodepolicy, addon, backup, image, restore, machine, host, release, network or addressclaim; or KIND/NAME";

#[derive(Args)]
pub struct Waiting {
    /// Show progress until it is done
    #[arg(long)]
    pub wait: bool,
    /// How long to wait, such as 90s or 5m
    #[arg(long, default_value = "10m", value_parser = duration)]
    pub timeout: Duration,
}

/// Objects, named as kubectl would.
#[derive(Args)]
pub struct Selection {
    #[arg(value_name = "KIND", value_parser = kind_and_name, help = KINDS)]
    kind: (Kind, Option<Name>),
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
}

impl Selection {
    pub fn into_parts(self) -> (Kind, Vec<Name>) {
        let (kind, first) = self.kind;
        (kind, first.into_iter().chain(self.names).collect())
    }
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Target {
    #[arg(value_parser = name)]
    pub cluster: Option<Name>,
    /// The hub's store, not a cluster
    #[arg(long)]
    pub hub: bool,
}

#[derive(Args)]
pub struct Labels {
    /// A label for the Host, as KEY=VALUE; repeat it for more
    #[arg(short, long = "label", value_name = "KEY=VALUE", value_parser = label)]
    pub labels: Vec<(String, String)>,
    /// Keep the Host for this namespace's clusters; repeat it for more
    #[arg(long = "for-namespace", value_name = "NAMESPACE")]
    pub namespaces: Vec<Name>,
}

pub fn kind_and_name(text: &str) -> Result<(Kind, Option<Name>), ParseError> {
    match text.split_once('/') {
        Some((kind, name)) => Ok((kind.parse()?, Some(name.parse()?))),
        None => Ok((text.parse()?, None)),
    }
}

/// A name, or the `kind/name` that Windlass itself prints.
pub fn name(text: &str) -> Result<Name, ParseError> {
    match text.split_once('/') {
        Some((kind, name)) if kind.parse::<Kind>().is_ok() => name.parse(),
        _ => text.parse(),
    }
}

pub fn subnet(text: &str) -> Result<Ipv4Net, String> {
    let subnet: Ipv4Net = text
        .parse()
        .map_err(|_| "write an IPv4 range such as 10.77.0.0/16")?;
    match windlass_api::objects::cidr_flaw("", subnet.into(), 8..=24) {
        Some(flaw) => Err(format!("{}; {}", flaw.problem, flaw.fix)),
        None => Ok(subnet),
    }
}

/// On this machine, so a path may be relative.
pub fn location(text: &str) -> anyhow::Result<Location> {
    if text.contains("://") {
        return Ok(text.parse()?);
    }
    Ok(Location::Folder(std::path::absolute(text)?))
}
