//! `doctor`: why a cluster that Windlass does not manage is stuck.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use windlass_doctor::{Catalogue, Doctor, Export};

use crate::arguments::{
    Format, ReportFormat, {self},
};
use crate::output::{BadInput, note, print, render};

pub async fn run(arguments: arguments::Doctor) -> Result<ExitCode> {
    let bad = |error: anyhow::Error| BadInput(format!("{error:#}"));
    let (dashes, paths): (Vec<PathBuf>, Vec<_>) = arguments
        .paths
        .into_iter()
        .partition(|path| path.as_os_str() == "-");
    if let Some((path, error)) = paths
        .iter()
        .find_map(|path| Some((path, path.metadata().err()?)))
    {
        bail!(BadInput(format!(
            "{}: {error}; name a dump, a folder or a file",
            path.display()
        )));
    }
    let is_comparing = arguments.policies.is_some();
    let reads_input = !dashes.is_empty()
        || (paths.is_empty() && arguments.kubeconfig.is_empty() && !is_comparing);
    let mut doctor = Doctor::new(Catalogue::load(&arguments.known_issues).map_err(bad)?);
    if let Some((policies, clusters)) = arguments.policies.zip(arguments.clusters) {
        let policies = Export {
            path: policies,
            column: arguments.policies_column,
        };
        doctor
            .compare(
                &policies,
                &Export {
                    path: clusters,
                    column: arguments.clusters_column,
                },
            )
            .map_err(bad)?;
    }
    for path in &arguments.kubeconfig {
        let client = connect(path, arguments.context.clone())
            .await
            .map_err(bad)?;
        let name = format!("the cluster of {}", path.display());
        doctor
            .read_cluster(&name, &client)
            .await
            .with_context(|| format!("cannot use {name}"))?;
    }
    doctor.read_paths(&paths);
    if reads_input {
        if std::io::stdin().is_terminal() {
            note(
                "Paste logs or objects, and end with Ctrl-D. `windlass doctor --help` shows what else it reads.",
            );
        }
        doctor.read_stream("standard input", std::io::stdin().lock());
    }
    let report = doctor.finish(arguments.to);
    print(match arguments.output {
        ReportFormat::Text => report.text(),
        ReportFormat::Markdown => report.markdown(),
        ReportFormat::Json => render(&report, Format::Json)?,
        ReportFormat::Yaml => render(&report, Format::Yaml)?,
    });
    if report.findings.is_empty()
        && report.read.objects == 0
        && !is_comparing
        && matches!(arguments.output, ReportFormat::Text)
    {
        note(
            "It saw no objects. Get them with `kubectl get -o yaml`, not as tables; give CSV to --policies and --clusters.",
        );
    }
    Ok(
        match (
            report.findings.is_empty(),
            report.read.sources == 0 && report.read.objects == 0,
        ) {
            (true, true) => bail!(BadInput(
                "nothing could be read; name a dump, YAML, JSON or a log".into()
            )),
            (true, false) if report.unread.is_empty() => ExitCode::SUCCESS,
            _ => ExitCode::FAILURE,
        },
    )
}

/// As kubectl would, with the user's proxy and credential plugins.
async fn connect(path: &Path, context: Option<String>) -> Result<Client> {
    path.metadata()
        .with_context(|| path.display().to_string())?;
    // The parser's words could quote a key.
    let kubeconfig = Kubeconfig::read_from(path)
        .ok()
        .with_context(|| format!("{} is not a kubeconfig", path.display()))?;
    let config = Config::from_custom_kubeconfig(
        kubeconfig,
        &KubeConfigOptions {
            context,
            ..Default::default()
        },
    )
    .await;
    let mut config = config.with_context(|| {
        format!(
            "cannot use {}; choose a context with --context",
            path.display()
        )
    })?;
    (config.connect_timeout, config.default_retry) = (Some(Duration::from_secs(10)), false);
    Client::try_from(config).with_context(|| format!("cannot use {}", path.display()))
}
