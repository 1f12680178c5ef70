//! The command line's grammar. Doc comments here are the help text.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};
use ipnet::Ipv4Net;
use windlass_api::{Kind, Name, protocol::Component};

/// Creates, changes and deletes Kubernetes clusters, and says what each is waiting for.
#[derive(Parser)]
#[command(name = "windlass", version)]
#[command(
    after_help = "State lives in WINDLASS_HOME (~/.local/state/windlass), downloads in WINDLASS_CACHE (~/.cache/windlass)."
)]
pub struct Arguments {
    /// The namespace of clusters, pools and machines [default: default]
    #[arg(short, long, global = true)]
    pub namespace: Option<Name>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start the hub on this machine, apply a manifest (the first time, a demo), and wait until it is ready
    Up(Up),
    /// Stop the hub and every sandbox; `up` brings them back with their data
    Down {
        /// Also delete every cluster and all state, leaving only the download cache
        #[arg(long)]
        purge: bool,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Create or change the objects in a manifest
    Apply(Apply),
    /// Show objects
    Get(Get),
    /// Delete objects, and all that they own
    Delete(Delete),
    /// Show one cluster, or all, as a tree
    Status {
        #[arg(value_parser = name)]
        cluster: Option<Name>,
    },
    /// Say what an object is waiting for, down to the root cause
    Why(Why),
    /// Print an administrator's kubeconfig
    Kubeconfig(Target),
    /// Run the release's own kubectl against a cluster or the hub
    Kubectl {
        #[command(flatten)]
        target: Target,
        /// kubectl's arguments
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    /// Print the end of a component's log
    Logs(Logs),
    /// Put images on nodes
    #[command(subcommand)]
    Image(Image),
    /// List and download releases
    #[command(subcommand)]
    Release(Release),
    /// Reach into sandboxes
    #[command(subcommand)]
    Sandbox(Sandbox),
    /// Print a completion script, as in `source <(windlass completion bash)`
    Completion { shell: clap_complete::Shell },
    /// Run the hub in the foreground; `up` does this for you
    Hub,
    /// Run a host's agent in the foreground; each sandbox does this for you
    Agent {
        /// The agent's state folder
        #[arg(long, default_value = windlass_agent::Folder::USUAL)]
        state: PathBuf,
    },
    #[command(subcommand, hide = true)]
    Internal(Internal),
}

#[derive(Args)]
pub struct Up {
    /// The manifest to apply, or - for standard input
    #[arg(short = 'f', long = "filename")]
    pub file: Option<PathBuf>,
    /// Start the hub and apply nothing
    #[arg(long, conflicts_with = "file")]
    pub hub_only: bool,
    /// The sandboxes' network, from a /8 to a /24 [default: a /16 that no route uses]
    #[arg(long, value_parser = subnet)]
    pub subnet: Option<Ipv4Net>,
    /// Use sudo and install missing packages without asking
    #[arg(short, long)]
    pub yes: bool,
    /// How long to wait for clusters to be ready
    #[arg(long, default_value = "10m", value_parser = duration)]
    pub timeout: Duration,
}

#[derive(Args)]
pub struct Waiting {
    /// Show progress until it is done
    #[arg(long)]
    pub wait: bool,
    /// How long to wait, such as 90s or 5m
    #[arg(long, default_value = "10m", value_parser = duration)]
    pub timeout: Duration,
}

#[derive(Args)]
pub struct Apply {
    /// The manifest, or - for standard input
    #[arg(short = 'f', long = "filename")]
    pub file: PathBuf,
    #[command(flatten)]
    pub waiting: Waiting,
}

/// Objects, named as kubectl would.
#[derive(Args)]
pub struct Selection {
    /// cluster, nodepool, machine, host, release, network or addressclaim; or KIND/NAME
    #[arg(value_name = "KIND", value_parser = kind_and_name)]
    kind: (Kind, Option<Name>),
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
}

impl Selection {
    pub fn into_parts(self) -> (Kind, Vec<Name>) {
        (self.kind.0, self.kind.1.into_iter().chain(self.names).collect())
    }
}

#[derive(Args)]
pub struct Get {
    #[command(flatten)]
    pub selection: Selection,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only objects with these labels, such as windlass.dev/pool=demo-workers
    #[arg(short = 'l', long, conflicts_with = "names")]
    pub selector: Option<String>,
    /// Print whole objects, not a table
    #[arg(short, long, ignore_case = true)]
    pub output: Option<Format>,
}

#[derive(Args)]
#[command(override_usage = "windlass delete [OPTIONS] <KIND> <NAME>...\n       windlass delete [OPTIONS] -f <FILE>")]
pub struct Delete {
    /// cluster, nodepool, machine, host, release or network; or KIND/NAME
    #[arg(value_parser = kind_and_name, required_unless_present = "file")]
    pub kind: Option<(Kind, Option<Name>)>,
    #[arg(value_name = "NAME")]
    pub names: Vec<Name>,
    /// Delete the objects in this manifest
    #[arg(short = 'f', long = "filename", conflicts_with = "kind")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub waiting: Waiting,
}

#[derive(Args)]
pub struct Why {
    #[command(flatten)]
    pub selection: Selection,
    /// Print findings, root cause first
    #[arg(short, long, ignore_case = true)]
    pub output: Option<Format>,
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
#[command(override_usage = "windlass logs [OPTIONS] <MACHINE> <COMPONENT>\n       windlass logs [OPTIONS] --hub")]
pub struct Logs {
    #[arg(required_unless_present = "hub", value_parser = name)]
    pub machine: Option<Name>,
    /// etcd, kube-apiserver, kube-controller-manager, kube-scheduler, containerd, kubelet, kube-proxy or agent
    #[arg(required_unless_present = "hub")]
    pub component: Option<Component>,
    /// The hub's own log
    #[arg(long, conflicts_with = "machine")]
    pub hub: bool,
    /// How many lines
    #[arg(long, default_value_t = 200)]
    pub tail: usize,
}

#[derive(Subcommand)]
pub enum Image {
    /// Put the images of an archive on every node of a cluster, present and future
    Load {
        #[arg(value_parser = name)]
        cluster: Name,
        /// A tar file, as `docker save` writes
        file: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum Release {
    /// List the releases, and say which are downloaded
    List {
        /// Print whole objects, not a table
        #[arg(short, long, ignore_case = true)]
        output: Option<Format>,
    },
    /// Download a release into the cache; this needs no hub
    Pull { version: Name },
}

#[derive(Subcommand)]
pub enum Sandbox {
    /// Run a command as root in a sandbox
    Exec {
        #[arg(value_parser = name)]
        host: Name,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

/// The parts that Windlass starts for itself.
#[derive(Subcommand)]
pub enum Internal {
    Elevated {
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    Start {
        subnet: Option<Ipv4Net>,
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

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

fn kind_and_name(text: &str) -> Result<(Kind, Option<Name>), windlass_api::ParseError> {
    let (kind, name) = text.split_once('/').map_or((text, None), |(kind, name)| (kind, Some(name)));
    Ok((kind.parse()?, name.map(str::parse).transpose()?))
}

/// A name, or the `kind/name` that Windlass itself prints.
fn name(text: &str) -> Result<Name, windlass_api::ParseError> {
    text.split_once('/').filter(|(kind, _)| kind.parse::<Kind>().is_ok()).map_or(text, |(_, name)| name).parse()
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|duration| Duration::try_from(duration).ok());
    duration.ok_or("write a duration such as 90s or 5m")
}

fn subnet(text: &str) -> Result<Ipv4Net, String> {
    let subnet: Ipv4Net = text.parse().map_err(|_| "write an IPv4 range such as 10.77.0.0/16")?;
    match windlass_api::objects::cidr_flaw("", subnet, 8..=24) {
        Some(flaw) => Err(format!("{}; {}", flaw.problem, flaw.fix)),
        None => Ok(subnet),
    }
}
