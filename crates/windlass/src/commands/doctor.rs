//! `doctor`: why a cluster that Windlass does not manage is stuck.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use windlass_api::{Name, Version};
use windlass_doctor::{Catalogue, Doctor, Export};

use crate::ui::{BadInput, Format, exit_code, note, print, refuse, render};

#[derive(Args)]
#[command(
    after_help = "It only reads, and needs neither a hub nor root. It searches every namespace, unless -n names one; WINDLASS_NAMESPACE does not count."
)]
pub struct Arguments {
    /// Dumps (folders, tar, tar.gz, tar.xz or zip), YAML, JSON, kubectl's output or logs; - or nothing for standard input
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Examine the live cluster of this kubeconfig; repeat it for a management cluster and its workload cluster
    #[arg(long, value_name = "FILE")]
    kubeconfig: Vec<PathBuf>,
    /// The context to use, instead of the kubeconfig's current one
    #[arg(long, requires = "kubeconfig")]
    context: Option<String>,
    /// The Kubernetes version to check an upgrade for [default: the next minor version]
    #[arg(long, value_name = "VERSION")]
    to: Option<Version>,
    /// A folder of known issues of your own
    #[arg(long, value_name = "FOLDER")]
    known_issues: Vec<PathBuf>,
    /// Telco Cloud Automation's node policies as CSV, or as psql or mysql prints them, to list the stale ones
    #[arg(long, value_name = "FILE", requires = "clusters")]
    policies: Option<PathBuf>,
    /// Its clusters, in the same way
    #[arg(long, value_name = "FILE", requires = "policies")]
    clusters: Option<PathBuf>,
    /// The heading of the cluster IDs in --policies [default: cluster_id]
    #[arg(long, value_name = "HEADING", requires = "policies")]
    policies_column: Option<String>,
    /// The heading of the IDs in --clusters [default: cluster_id, id, uid or uuid]
    #[arg(long, value_name = "HEADING", requires = "clusters")]
    clusters_column: Option<String>,
    /// How to print the findings
    #[arg(short, long, ignore_case = true, default_value = "text")]
    output: ReportFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
    Yaml,
    #[value(alias = "md")]
    Markdown,
    Html,
}

pub async fn run(namespace: Option<Name>, arguments: Arguments) -> Result<ExitCode> {
    // WINDLASS_NAMESPACE is a namespace of the hub, and must not hide another cluster's faults.
    let has_flag = std::env::args_os().any(|word| {
        let word = word.as_encoded_bytes();
        word.starts_with(b"-n") || word.starts_with(b"--namespace")
    });
    let namespace = namespace.filter(|_| has_flag);
    let is_dash = |path: &PathBuf| path.as_os_str() == "-";
    let (dashes, paths): (Vec<_>, Vec<_>) = arguments.paths.into_iter().partition(is_dash);
    for path in &paths {
        if let Err(error) = path.metadata() {
            let path = path.display();
            refuse!("{path}: {error}; name a dump, a folder or a file");
        }
    }
    let is_comparing = arguments.policies.is_some();
    let has_input = !paths.is_empty() || !arguments.kubeconfig.is_empty() || is_comparing;
    let mut doctor = Doctor::new(
        Catalogue::load(&arguments.known_issues).map_err(BadInput::of)?,
        namespace,
    );
    if let Some((policies, clusters)) = arguments.policies.zip(arguments.clusters) {
        let export = |path, column| Export { path, column };
        let policies = export(policies, arguments.policies_column);
        let clusters = export(clusters, arguments.clusters_column);
        doctor.compare(&policies, &clusters).map_err(BadInput::of)?;
    }
    for path in &arguments.kubeconfig {
        let client = connect(path, arguments.context.clone()).await;
        let client = client.map_err(BadInput::of)?;
        let name = format!("the cluster of {}", path.display());
        let read = doctor.read_cluster(&name, &client).await;
        read.with_context(|| format!("cannot use {name}"))?;
    }
    doctor.read_paths(&paths);
    if !has_input || !dashes.is_empty() {
        if std::io::stdin().is_terminal() {
            note(
                "Paste logs, objects or what kubectl printed, and end with Ctrl-D. `windlass doctor --help` shows what else it reads.",
            );
        }
        doctor.read_stream("standard input", std::io::stdin().lock());
    }
    let report = doctor.finish(arguments.to);
    print(match arguments.output {
        ReportFormat::Text => report.text(),
        ReportFormat::Markdown => report.markdown(),
        ReportFormat::Html => windlass_console::report_file(&report.sheet()),
        ReportFormat::Json => render(&report, Format::Json)?,
        ReportFormat::Yaml => render(&report, Format::Yaml)?,
    });
    if report.findings.is_empty() && report.read.sources == 0 {
        refuse!(
            "nothing could be read; give it a dump, a log, or the output of `kubectl get` or `describe`. A database's tables go to --policies and --clusters"
        );
    }
    let is_well = report.findings.is_empty() && report.unread.is_empty();
    Ok(exit_code(is_well))
}

/// As kubectl would, with the user's proxy and credential plugins.
async fn connect(path: &Path, context: Option<String>) -> Result<Client> {
    let file = path.display();
    path.metadata().context(file.to_string())?;
    // The parser's words could quote a key.
    let Ok(kubeconfig) = Kubeconfig::read_from(path) else {
        bail!("{file} is not a kubeconfig");
    };
    let options = KubeConfigOptions {
        context,
        ..Default::default()
    };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .with_context(|| format!("cannot use {file}; choose a context with --context"))?;
    config.connect_timeout = Some(Duration::from_secs(10));
    config.default_retry = false;
    Client::try_from(config).with_context(|| format!("cannot use {file}"))
}
