//! `release add`: a release made of upstream's official files.

use std::path::PathBuf;

use anyhow::{Context, Result};
use url::Url;
use windlass_api::objects::{Release, least_containerd, refusal_of};
use windlass_api::{Name, Version};
use windlass_release::logins::host_of;
use windlass_release::{Bundle, official, signatures};

use super::access::Access;
use super::signing::read_key;
use crate::releases;
use crate::session::Scope;
use crate::ui::refuse;

#[derive(clap::Args)]
pub struct Arguments {
    /// The version of Kubernetes, such as v1.34.4
    version: Version,
    /// The release's name [default: the version]
    #[arg(long)]
    name: Option<Name>,
    /// A server that has each file at URL/HOST/PATH [default: $WINDLASS_MIRROR]
    #[arg(long, value_name = "URL", value_parser = official::mirror)]
    mirror: Option<Url>,
    /// A registry that mirrors Kubernetes' own, with the path of its project if it has one [default: $WINDLASS_REGISTRY]
    #[arg(long, value_name = "URL", value_parser = official::mirror)]
    registry: Option<Url>,
    /// The version of etcd [default: the one that this Kubernetes was tested with, raised to the patch that etcd upgrades from]
    #[arg(long, value_name = "VERSION")]
    etcd: Option<Version>,
    /// The version of CoreDNS [default: the one that this Kubernetes was tested with]
    #[arg(long, value_name = "VERSION")]
    coredns: Option<Version>,
    /// The version of containerd
    #[arg(long, value_name = "VERSION", default_value_t = official::CONTAINERD)]
    containerd: Version,
    /// The version of runc
    #[arg(long, value_name = "VERSION", default_value_t = official::RUNC)]
    runc: Version,
    /// The version of the CNI plugins
    #[arg(long, value_name = "VERSION", default_value_t = official::CNI_PLUGINS)]
    cni_plugins: Version,
    /// The version of Helm 3
    #[arg(long, value_name = "VERSION", default_value_t = official::HELM)]
    helm: Version,
    /// Have workers use their hosts' own containerd and runc
    #[arg(long, conflicts_with_all = ["containerd", "runc"])]
    no_runtime: bool,
    /// Sign it with this file from `windlass keygen --signing`
    #[arg(long, value_name = "FILE")]
    sign: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

pub async fn run(scope: &Scope, asked: Arguments) -> Result<()> {
    let (home, version) = (&scope.home, asked.version);
    let key = asked.sign.as_deref().map(read_key).transpose()?;
    if let Some(refusal) = refusal_of(version) {
        refuse!("{refusal}");
    }
    let least = least_containerd(version);
    if asked.containerd < least {
        refuse!("--containerd: Kubernetes {version} needs {least} or later");
    }
    if asked.helm.0 != official::HELM.0 {
        refuse!(
            "--helm: give a version of Helm 3; Helm 4 cannot render a chart whose CRDs a cluster lacks"
        );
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
        mirror: asked
            .mirror
            .map_or_else(|| official::mirror_in(official::FILES), |url| Ok(Some(url)))?,
        registry: asked.registry.map_or_else(
            || official::mirror_in(official::REGISTRY),
            |url| Ok(Some(url)),
        )?,
        etcd: asked.etcd,
        coredns: asked.coredns,
        cni_plugins: asked.cni_plugins,
        runtime: (!asked.no_runtime).then_some((asked.containerd, asked.runc)),
        helm: asked.helm,
    };
    let hosts = Vec::from_iter(
        versions
            .registry
            .iter()
            .chain(&versions.mirror)
            .map(host_of),
    );
    let upstream = asked.access.upstream(scope, &hosts, None).await?;
    let spec = releases::describe(home, &versions, &upstream).await;
    let spec = spec
        .context("cannot make the release; check the versions, and any --mirror or --registry")?;
    let mut release = Release::new(name.as_str(), spec);
    if let Some(key) = &key {
        signatures::sign(&mut release, key);
    }
    if let Some(session) = &session {
        releases::check_trust(session, &home.cache(), &release).await?;
    }
    if releases::is_taken(&objects, &release) {
        refuse!("{taken}");
    }
    let installed = releases::install_from(home, &release.spec, &upstream).await?;
    installed.try_programs().await?;
    let Some(session) = session else {
        return releases::remember(home, &release);
    };
    if !asked.access.is_given() {
        return releases::store(&session, &release).await;
    }

    // The hub could not download the files itself.
    let file = tempfile::NamedTempFile::new_in(home.cache().contents())?;
    Bundle::write(&home.cache(), &release, &Default::default(), file.path())?;
    releases::send_bundle(&session, &Bundle::open(file.path())?, file.path()).await
}
