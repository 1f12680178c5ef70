//! `kubectl`: the release's own, against a cluster or the store.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use windlass_api::Kind;
use windlass_api::objects::Object;
use windlass_client::store;
use windlass_linux::files;
use windlass_release::catalogue;

use crate::arguments::Target;
use crate::releases;
use crate::session::Scope;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// kubectl's arguments
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

pub async fn run(scope: Scope, Arguments { target, arguments }: Arguments) -> Result<()> {
    let home = &scope.home;
    let session = scope.open().await?;
    let site = home.site()?;
    let mut kubeconfig = home.store_kubeconfig()?;
    let mut release = match &site {
        Some(site) => site.store_release()?.clone(),
        None => catalogue::newest().spec.clone(),
    };
    if let Some(name) = target.cluster {
        let subject = scope.subject(Kind::Cluster, &name);
        let cluster = session.get(&subject).await?;
        kubeconfig = session.usable_kubeconfig(home, &subject).await?;
        if let Some(name) = cluster.data["status"]["release"]["name"].as_str() {
            let bound = scope.subject(Kind::Release, &name.parse()?);
            let stored = session.get(&bound).await?;
            if let Ok(Object::Release(own)) = store::read(Kind::Release, stored) {
                release = own.spec;
            }
        }
    }
    let installed = releases::install(home, &release).await?;
    let program = installed.program("kubectl")?;
    files::create_dir(&home.kubectl_cache(), 0o700)?;
    // No proxy has a route to this machine's own bridge.
    let subnet = site.and_then(|site| site.subnet);
    let subnet = subnet.map_or(String::new(), |subnet| subnet.to_string());
    let others = env::var("NO_PROXY").or(env::var("no_proxy"));
    let direct = format!("{subnet},{}", others.unwrap_or_default());
    let error = Command::new(&program)
        .args(arguments)
        .env("KUBECONFIG", kubeconfig)
        .env("KUBECACHEDIR", home.kubectl_cache())
        .env("NO_PROXY", direct)
        .exec();
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}
