//! `release add`: a release made of upstream's official files.

use anyhow::{Context, Result};
use url::Url;
use windlass_api::objects::{Release, refusal_of};
use windlass_api::{Name, Version};
use windlass_release::{Upstream, official};

use crate::home::Home;
use crate::releases;
use crate::ui::{Spinner, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    /// The version of Kubernetes, such as v1.34.4
    version: Version,
    /// The release's name [default: the version]
    #[arg(long)]
    name: Option<Name>,
    /// A server that has each file at URL/HOST/PATH
    #[arg(long, value_name = "URL", value_parser = mirror)]
    mirror: Option<Url>,
    /// A registry that mirrors Kubernetes' own, with the path of its project if it has one
    #[arg(long, value_name = "URL", value_parser = mirror)]
    registry: Option<Url>,
    /// The version of etcd [default: the one that this Kubernetes was tested with]
    #[arg(long, value_name = "VERSION")]
    etcd: Option<Version>,
    /// The version of CoreDNS [default: likewise]
    #[arg(long, value_name = "VERSION")]
    coredns: Option<Version>,
    /// The version of containerd
    #[arg(long, value_name = "VERSION", default_value = "v2.1.5")]
    containerd: Version,
    /// The version of runc
    #[arg(long, value_name = "VERSION", default_value = "v1.3.3")]
    runc: Version,
    /// The version of the CNI plugins
    #[arg(long, value_name = "VERSION", default_value = "v1.8.0")]
    cni_plugins: Version,
    /// The version of metrics-server
    #[arg(long, value_name = "VERSION", default_value = "v0.8.0")]
    metrics_server: Version,
    /// Have workers use their hosts' own containerd and runc
    #[arg(long, conflicts_with_all = ["containerd", "runc"])]
    no_runtime: bool,
    /// Leave metrics-server out
    #[arg(long, conflicts_with = "metrics_server")]
    no_metrics_server: bool,
}

fn mirror(text: &str) -> Result<Url, &'static str> {
    let url = match text.parse::<Url>() {
        Ok(url) if matches!(url.scheme(), "http" | "https") && url.query().is_none() => url,
        _ => return Err("write a URL such as https://mirror.example.com/kubernetes"),
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err("leave out the password, which anyone who may read Releases would see");
    }
    Ok(url)
}

pub async fn run(home: &Home, asked: Arguments) -> Result<()> {
    let version = asked.version;
    if let Some(refusal) = refusal_of(version) {
        refuse!("{refusal}");
    }
    let name = asked.name.map_or_else(|| version.to_string().parse(), Ok)?;
    let (objects, session) = releases::known(home).await?;
    let taken =
        format!("release/{name} is another release, and none can change; give --name another name");
    if releases::is_built_in(&name) {
        refuse!("{taken}");
    }
    let versions = official::Versions {
        kubernetes: version,
        mirror: asked.mirror,
        registry: asked.registry,
        etcd: asked.etcd,
        coredns: asked.coredns,
        cni_plugins: asked.cni_plugins,
        runtime: (!asked.no_runtime).then_some((asked.containerd, asked.runc)),
        metrics_server: (!asked.no_metrics_server).then_some(asked.metrics_server),
    };
    home.create_cache()?;
    let label = format!("looking up the files of {version} and their checksums");
    let spinner = Spinner::start(label);
    let spec = official::describe(&versions, &home.cache(), &Upstream::new()?)
        .await
        .context("cannot make the release; check the versions, and any --mirror or --registry")?;
    let release = Release::new(name.as_str(), spec);
    spinner.finish();
    if releases::is_taken(&objects, &release) {
        refuse!("{taken}");
    }
    releases::install(home, &release.spec).await?;
    match session {
        Some(session) => releases::store(&session, &release).await,
        None => releases::remember(home, &release),
    }
}
