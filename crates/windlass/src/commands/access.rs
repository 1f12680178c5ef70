//! Ways in: `kubectl` and `sandbox exec`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use windlass_api::objects::Object;
use windlass_api::operator::KubeconfigQuery;
use windlass_api::{Kind, Name, Subject};
use windlass_hub::{kubeconfig_name, store};
use windlass_provider::sandbox::{
    Sandbox, {self},
};
use windlass_release::catalogue;
use windlass_system::files;
use windlass_system::tls::send;

use super::release;
use crate::arguments::{Format, Target};
use crate::home::{Home, Site};
use crate::output::render;
use crate::session::{Place, Session, path};

/// An administrator's kubeconfig; or nothing, if the one whose ID the caller `has` will still do.
pub async fn issue(
    session: &Session,
    cluster: &Subject,
    has: Option<windlass_api::Uid>,
) -> Result<Option<Value>> {
    let request = session
        .hub()?
        .get(&path(cluster, "kubeconfig"))
        .query(&KubeconfigQuery { has })
        .timeout(Duration::from_secs(30));
    Ok(send(request).await?.json().await?)
}

fn saved_kubeconfig(home: &Home, cluster: &Subject) -> PathBuf {
    home.kubeconfigs().join(kubeconfig_name(&cluster.key))
}

/// Leaves a kubeconfig that works in the state folder. The hub removes it with its cluster.
pub async fn save_kubeconfig(session: &Session, home: &Home, cluster: &Subject) -> Result<PathBuf> {
    let path = saved_kubeconfig(home, cluster);
    let held = windlass_agent::client::credentials(&files::read(&path).unwrap_or_default())
        .await
        .ok()
        .and_then(|it| it.0);
    let has = held.and_then(|held| {
        windlass_system::keys::Claims::of_pem(&held.certificate)
            .ok()?
            .credential()
    });
    if let Some(fresh) = issue(session, cluster, has).await? {
        files::write(&path, render(&fresh, Format::Yaml)?, files::PRIVATE)?;
    }
    Ok(path)
}

pub async fn kubectl(
    place: Place,
    Target { cluster, .. }: Target,
    arguments: Vec<OsString>,
) -> Result<()> {
    let home = &place.home;
    let session = place.open().await?;
    let site = home.site()?;
    let (mut kubeconfig, mut release) = (
        home.store_kubeconfig()?,
        site.as_ref()
            .map_or(Ok(&catalogue::newest().spec), Site::store_release)?
            .clone(),
    );
    if let Some(name) = cluster {
        let subject = place.subject(Kind::Cluster, &name);
        let bound = session.get(&subject).await?.data["status"]["release"]["name"]
            .as_str()
            .map(str::parse::<Name>);
        kubeconfig = saved_kubeconfig(home, &subject);
        // A cluster outlives its hub, and so does the kubeconfig from the last time.
        if let Err(error) = save_kubeconfig(&session, home, &subject).await
            && (!kubeconfig.exists() || session.check_hub().await.is_ok())
        {
            return Err(error);
        }
        if let Some(name) = bound.transpose()?
            && let Ok(Object::Release(own)) = store::read(
                Kind::Release,
                session.get(&place.subject(Kind::Release, &name)).await?,
            )
        {
            release = own.spec;
        }
    }
    let program = release::install(home, &release).await?.program("kubectl")?;
    files::create_dir(&home.kubectl_cache(), 0o700)?;
    let mut kubectl = Command::new(&program);
    // No proxy has a route to this machine's own bridge.
    let direct = format!(
        "{},{}",
        site.and_then(|site| site.subnet)
            .map(|subnet| subnet.to_string())
            .unwrap_or_default(),
        std::env::var("NO_PROXY")
            .or(std::env::var("no_proxy"))
            .unwrap_or_default()
    );
    kubectl
        .args(arguments)
        .env("KUBECONFIG", kubeconfig)
        .env("KUBECACHEDIR", home.kubectl_cache())
        .env("NO_PROXY", direct);
    Err(kubectl.exec()).with_context(|| format!("cannot run {}", program.display()))
}

/// Needs neither hub nor store, so it also works when they are what is broken.
pub async fn exec(home: &Home, host: &Name, command: &[OsString]) -> Result<ExitCode> {
    home.existing_site()?;
    let all = Sandbox::all(&home.sandboxes())?;
    let found = all.iter().find(|(_, sandbox)| {
        sandbox
            .spec()
            .is_ok_and(|spec| spec.is_some_and(|spec| spec.name == *host))
    });
    let (_, sandbox) = found
        .with_context(|| format!("there is no sandbox {host}; `windlass get hosts` lists them"))?;
    Ok(sandbox::exec::run(sandbox, command).await?.into())
}
