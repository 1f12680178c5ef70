//! The command line's grammar. Doc comments here are the help text.

mod backup;
mod credentials;

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

pub use backup::*;
use clap::{Args, Parser, Subcommand, ValueEnum};
pub use credentials::*;
use ipnet::Ipv4Net;
use url::Url;
use windlass_api::protocol::Component;
use windlass_api::{HubAddress, Kind, Name, Version, objects};

use crate::commands::join::Check;

/// Creates, changes, upgrades and deletes Kubernetes clusters, and says what each is waiting for.
#[derive(Parser)]
#[command(name = "windlass", version)]
#[command(
    after_help = "State lives in WINDLASS_HOME (~/.local/state/windlass), downloads in WINDLASS_CACHE (~/.cache/windlass)."
)]
pub struct Arguments {
    /// The namespace of clusters, pools and machines [default: default]
    #[arg(short, long, global = true, env = "WINDLASS_NAMESPACE")]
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
    /// Show what applying a manifest would do, and to which nodes, without doing it
    Plan {
        /// The manifest, or - for standard input
        #[arg(short = 'f', long = "filename")]
        file: PathBuf,
        /// Print steps and findings
        #[arg(short, long, ignore_case = true)]
        output: Option<Format>,
    },
    /// Take a cluster to a newer release, after checking that it can go there
    Upgrade(Upgrade),
    /// Show objects
    Get(Get),
    /// Delete objects, and all that they own
    Delete(Delete),
    /// Show one cluster, or all, as a tree
    Status {
        #[arg(value_parser = name)]
        cluster: Option<Name>,
        /// Draw where the time of its last operations went
        #[arg(long, requires = "cluster")]
        timeline: bool,
    },
    /// Gather objects, findings and logs into one file, without secrets
    SupportBundle {
        /// The cluster [default: every one that you may see]
        #[arg(value_parser = name)]
        cluster: Option<Name>,
        /// The file to write [default: windlass-support-TIME.tar.gz]
        #[arg(short = 'f', long = "filename")]
        file: Option<PathBuf>,
    },
    /// Say what an object is waiting for, down to the root cause
    Why(Why),
    /// Say why a cluster that Windlass does not manage is stuck, from its API, a dump or logs
    Doctor(Doctor),
    /// Print a kubeconfig: an administrator's, a short-lived one for a user, or a machine's
    Kubeconfig(Kubeconfig),
    /// Write a key for backups, and print its public half
    Keygen { file: PathBuf },
    /// Back a cluster up now
    Backup(Backup),
    /// Start a cluster's control plane again from a backup
    Restore(Restore),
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
    /// List, add and download releases, and carry them across an air gap
    #[command(subcommand)]
    Release(Release),
    /// Add, power off and on, and reach into sandboxes
    #[command(subcommand)]
    Sandbox(Sandbox),
    /// Print a completion script, as in `source <(windlass completion bash)`
    Completion { shell: clap_complete::Shell },
    /// Invite machines to join
    #[command(subcommand)]
    Token(Token),
    /// Make this machine a host; `token create` prints the whole line
    Join(Join),
    /// Wipe all that Windlass runs on this machine, and remove its agent
    Leave {
        /// The agent's state folder
        #[arg(long, default_value = windlass_agent::Folder::USUAL)]
        state: PathBuf,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Approve, drain and retire hosts
    #[command(subcommand)]
    Host(Host),
    /// Run the hub in the foreground; or install, upgrade, back up or restore it
    Hub(Hub),
    /// Run a host's agent in the foreground; `join` and each sandbox do this for you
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
    /// Start from this file of `release export`, and download nothing
    #[arg(long, value_name = "FILE")]
    pub bundle: Option<PathBuf>,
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
    /// Do not ask, on a terminal, before anything is restarted, drained, rebooted or deleted
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub waiting: Waiting,
}

#[derive(Args)]
pub struct Upgrade {
    #[arg(value_parser = name)]
    pub cluster: Name,
    /// The release to go to; minor versions on the way are taken one by one
    #[arg(long, value_name = "RELEASE", value_parser = name)]
    pub to: Name,
    /// Only run the checks, and change nothing
    #[arg(long, conflicts_with = "wait")]
    pub check: bool,
    /// A check that is not to hold this upgrade, by its code; repeat it for more
    #[arg(long, value_name = "CODE", value_parser = check)]
    pub waive: Vec<objects::Check>,
    /// Print the findings of --check
    #[arg(short, long, ignore_case = true, requires = "check")]
    pub output: Option<Format>,
    /// Show progress until it is done
    #[arg(long)]
    pub wait: bool,
    /// How long to wait, such as 90s or 5m
    #[arg(long, default_value = "2h", value_parser = duration)]
    pub timeout: Duration,
}

/// Objects, named as kubectl would.
#[derive(Args)]
pub struct Selection {
    /// cluster, nodepool, nodepolicy, addon, backup, machine, host, release, network or addressclaim; or KIND/NAME
    #[arg(value_name = "KIND", value_parser = kind_and_name)]
    kind: (Kind, Option<Name>),
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
}

impl Selection {
    pub fn into_parts(self) -> (Kind, Vec<Name>) {
        (
            self.kind.0,
            self.kind.1.into_iter().chain(self.names).collect(),
        )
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
#[command(
    override_usage = "windlass delete [OPTIONS] <KIND> <NAME>...\n       windlass delete [OPTIONS] -f <FILE>"
)]
pub struct Delete {
    /// cluster, nodepool, nodepolicy, addon, backup, machine, host, release, network or addressclaim; or KIND/NAME
    #[arg(value_parser = kind_and_name, required_unless_present = "file")]
    pub kind: Option<(Kind, Option<Name>)>,
    #[arg(value_name = "NAME")]
    pub names: Vec<Name>,
    /// Delete the objects in this manifest
    #[arg(short = 'f', long = "filename", conflicts_with = "kind")]
    pub file: Option<PathBuf>,
    /// Do not wait for hosts that do not answer; each is wiped if it returns
    #[arg(long)]
    pub abandon: bool,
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
#[command(after_help = "It only reads, and needs neither a hub nor root.")]
pub struct Doctor {
    /// Dumps (folders, tar, tar.gz, tar.xz or zip), YAML, JSON or logs; - or nothing for standard input
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Examine the live cluster of this kubeconfig; repeat it for a management cluster and its workload cluster
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Vec<PathBuf>,
    /// The context to use, instead of the kubeconfig's current one
    #[arg(long, requires = "kubeconfig")]
    pub context: Option<String>,
    /// The Kubernetes version to check an upgrade for [default: the next minor version]
    #[arg(long, value_name = "VERSION")]
    pub to: Option<Version>,
    /// A folder of known issues of your own
    #[arg(long, value_name = "FOLDER")]
    pub known_issues: Vec<PathBuf>,
    /// A CSV export of Telco Cloud Automation's node policies, to list the stale ones
    #[arg(long, value_name = "FILE", requires = "clusters")]
    pub policies: Option<PathBuf>,
    /// A CSV export of its clusters
    #[arg(long, value_name = "FILE", requires = "policies")]
    pub clusters: Option<PathBuf>,
    /// The heading of the cluster IDs in --policies [default: cluster_id]
    #[arg(long, value_name = "HEADING", requires = "policies")]
    pub policies_column: Option<String>,
    /// The heading of the IDs in --clusters [default: cluster_id or id]
    #[arg(long, value_name = "HEADING", requires = "clusters")]
    pub clusters_column: Option<String>,
    /// How to print the findings
    #[arg(short, long, ignore_case = true, default_value = "text")]
    pub output: ReportFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
    Yaml,
    #[value(alias = "md")]
    Markdown,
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
#[command(
    override_usage = "windlass logs [OPTIONS] <MACHINE> <COMPONENT>\n       windlass logs [OPTIONS] --hub"
)]
pub struct Logs {
    #[arg(required_unless_present = "hub", value_parser = name)]
    pub machine: Option<Name>,
    /// etcd, kube-apiserver, kube-controller-manager, kube-scheduler, containerd, kubelet, kube-proxy, agent or audit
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
    /// List the images that have been loaded into a cluster
    List {
        #[arg(value_parser = name)]
        cluster: Name,
    },
    /// Take a loaded image off every node of a cluster
    Unload {
        #[arg(value_parser = name)]
        cluster: Name,
        /// Its name, as a pod would give it
        image: String,
    },
}

#[derive(Subcommand)]
pub enum Release {
    /// List the releases, and where each cluster can be upgraded to
    List {
        /// Print whole objects, not a table
        #[arg(short, long, ignore_case = true)]
        output: Option<Format>,
    },
    /// Download a release into the cache; this needs no hub
    Pull { version: Name },
    /// Make a release of upstream's official binaries and images, and download it
    Add(Box<AddRelease>),
    /// Write a release as one file; this needs no hub
    Export {
        release: Name,
        /// Where to write it [default: RELEASE.bundle]
        file: Option<PathBuf>,
    },
    /// Check a file of `release export`, and give its release to the hub
    Import { file: PathBuf },
}

#[derive(Args)]
pub struct AddRelease {
    /// The version of Kubernetes, such as v1.34.4
    pub version: Version,
    /// The release's name [default: the version]
    #[arg(long)]
    pub name: Option<Name>,
    /// A server that has each file at URL/HOST/PATH
    #[arg(long, value_name = "URL", value_parser = mirror)]
    pub mirror: Option<Url>,
    /// A registry that mirrors Kubernetes' own, with the path of its project if it has one
    #[arg(long, value_name = "URL", value_parser = mirror)]
    pub registry: Option<Url>,
    /// The version of etcd [default: the one that this Kubernetes was tested with]
    #[arg(long, value_name = "VERSION")]
    pub etcd: Option<Version>,
    /// The version of CoreDNS [default: likewise]
    #[arg(long, value_name = "VERSION")]
    pub coredns: Option<Version>,
    /// The version of containerd
    #[arg(long, value_name = "VERSION", default_value = "v2.1.5")]
    pub containerd: Version,
    /// The version of runc
    #[arg(long, value_name = "VERSION", default_value = "v1.3.3")]
    pub runc: Version,
    /// The version of the CNI plugins
    #[arg(long, value_name = "VERSION", default_value = "v1.8.0")]
    pub cni_plugins: Version,
    /// The version of metrics-server
    #[arg(long, value_name = "VERSION", default_value = "v0.8.0")]
    pub metrics_server: Version,
    /// Have workers use their hosts' own containerd and runc
    #[arg(long, conflicts_with_all = ["containerd", "runc"])]
    pub no_runtime: bool,
    /// Leave metrics-server out
    #[arg(long, conflicts_with = "metrics_server")]
    pub no_metrics_server: bool,
}

#[derive(Subcommand)]
pub enum Sandbox {
    /// Add a bare sandbox, which selectors choose as they would a joined machine
    Create {
        name: Name,
        #[command(flatten)]
        labels: Labels,
    },
    /// Power a sandbox off; it stays off until `sandbox start`
    Stop {
        #[arg(value_parser = name)]
        host: Name,
    },
    /// Power a sandbox on
    Start {
        #[arg(value_parser = name)]
        host: Name,
    },
    /// Run a command as root in a sandbox
    Exec {
        #[arg(value_parser = name)]
        host: Name,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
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

#[derive(Subcommand)]
pub enum Token {
    /// Print the line that joins a machine
    Create {
        /// How long it works
        #[arg(long, default_value = "1h", value_parser = duration)]
        ttl: Duration,
        /// How many machines may join with it
        #[arg(long, default_value = "1")]
        uses: NonZeroUsize,
        /// Approve them at once, without `host approve`
        #[arg(long)]
        approve: bool,
        #[command(flatten)]
        labels: Labels,
    },
    /// List tokens and their uses
    List,
    /// End a token; hosts that have joined with it stay
    Delete { name: Name },
}

#[derive(Args)]
pub struct Join {
    /// The hub's name or address, and port
    pub hub: HubAddress,
    /// From `windlass token create`
    #[arg(long, env = "WINDLASS_TOKEN", hide_env_values = true)]
    pub token: String,
    /// The Host's name [default: the host name and six characters of its key]
    #[arg(long)]
    pub name: Option<Name>,
    /// The address at which other hosts reach this one [default: the one that leads to the hub]
    #[arg(long)]
    pub node_address: Option<Ipv4Addr>,
    /// Checks to overrule
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    pub skip: Vec<Check>,
    /// Install no systemd unit; you keep `windlass agent` running
    #[arg(long)]
    pub no_service: bool,
    /// The agent's state folder, with --no-service
    #[arg(long, default_value = windlass_agent::Folder::USUAL, requires = "no_service")]
    pub state: PathBuf,
    /// Use sudo and install missing packages without asking
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum Host {
    /// Let hosts that have joined be given work
    Approve {
        #[arg(required = true, value_name = "HOST", value_parser = name)]
        hosts: Vec<Name>,
        #[command(flatten)]
        labels: Labels,
    },
    /// Move work off a host so that it can be switched off, as far as budgets and quorums allow
    Drain(HostChange),
    /// Give a drained host its work back
    Resume(HostChange),
    /// Replace all that a host runs, wipe it, and revoke it
    Retire(HostChange),
}

#[derive(Args)]
pub struct HostChange {
    #[arg(value_parser = name)]
    pub host: Name,
    #[command(flatten)]
    pub waiting: Waiting,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Hub {
    #[command(subcommand)]
    pub command: Option<HubCommand>,
    /// Use this cluster as the store; `hub rbac` prints the rights that it takes
    #[arg(long)]
    pub kubeconfig: Option<PathBuf>,
    /// Serve other machines at this name or address, and run no sandboxes
    #[arg(long, requires = "kubeconfig", value_name = "NAME[:PORT]")]
    pub advertise: Option<HubAddress>,
    /// The sandboxes' network [default: a /16 that no route uses]
    #[arg(long, requires = "kubeconfig", conflicts_with = "advertise", value_parser = subnet)]
    pub subnet: Option<Ipv4Net>,
}

#[derive(Subcommand)]
pub enum HubCommand {
    /// Install the hub and its store as a systemd service, and start it
    Install {
        /// The name or address at which hosts reach this machine
        #[arg(long, value_name = "NAME[:PORT]")]
        advertise: HubAddress,
        /// Start from this file of `release export`, and download nothing
        #[arg(long, value_name = "FILE")]
        bundle: Option<PathBuf>,
        /// Use sudo without asking
        #[arg(short, long)]
        yes: bool,
    },
    /// Print a service account with the least rights that `hub --kubeconfig` needs, and the roles for teams
    Rbac,
    /// Make this binary the hub, and then its agents, one first; clusters are not touched
    Upgrade {
        /// Use sudo without asking
        #[arg(short, long)]
        yes: bool,
        /// How long to wait for the agents
        #[arg(long, default_value = "30m", value_parser = duration)]
        timeout: Duration,
    },
    /// Store an encrypted backup of the hub
    Backup(HubBackup),
    /// Start a paused hub on this machine from a backup
    Restore(HubRestore),
    /// Show how hosts differ from what a paused hub remembers
    Diff {
        /// Print findings
        #[arg(short, long, ignore_case = true)]
        output: Option<Format>,
    },
    /// Let a paused hub act; what differs is left as it is
    Resume {
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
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

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

fn kind_and_name(text: &str) -> Result<(Kind, Option<Name>), windlass_api::ParseError> {
    let (kind, name) = text
        .split_once('/')
        .map_or((text, None), |(kind, name)| (kind, Some(name)));
    Ok((kind.parse()?, name.map(str::parse).transpose()?))
}

/// A name, or the `kind/name` that Windlass itself prints.
fn name(text: &str) -> Result<Name, windlass_api::ParseError> {
    text.split_once('/')
        .filter(|(kind, _)| kind.parse::<Kind>().is_ok())
        .map_or(text, |(_, name)| name)
        .parse()
}

fn check(text: &str) -> Result<objects::Check, String> {
    let all = objects::Check::ALL
        .map(|check| format!("{check:?}"))
        .join(", ");
    objects::Check::with_code(text).ok_or(format!("the checks that can be waived are {all}"))
}

fn mirror(text: &str) -> Result<Url, &'static str> {
    let url = text
        .parse::<Url>()
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
    let url = url.ok_or("write a URL such as https://mirror.example.com/kubernetes")?;
    let is_public = url.username().is_empty() && url.password().is_none();
    is_public
        .then_some(url)
        .ok_or("leave out the password, which anyone who may read Releases would see")
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair = text
        .split_once('=')
        .filter(|(key, value)| windlass_api::is_label(key, value));
    pair.map(|(key, value)| (key.into(), value.into()))
        .ok_or("write a Kubernetes label, such as role=worker")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = text
        .parse::<jiff::SignedDuration>()
        .ok()
        .and_then(|duration| Duration::try_from(duration).ok());
    duration
        .filter(|duration| duration.as_secs() <= 366 * 86400)
        .ok_or("write a duration such as 90s, 5m or 48h, of at most a year")
}

fn subnet(text: &str) -> Result<Ipv4Net, String> {
    let subnet: Ipv4Net = text
        .parse()
        .map_err(|_| "write an IPv4 range such as 10.77.0.0/16")?;
    match windlass_api::objects::cidr_flaw("", subnet, 8..=24) {
        Some(flaw) => Err(format!("{}; {}", flaw.problem, flaw.fix)),
        None => Ok(subnet),
    }
}
