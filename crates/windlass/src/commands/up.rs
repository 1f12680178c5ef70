//! `up`: from nothing, or from `down`, to clusters that are ready.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use windlass_api::manifest::Manifest;
use windlass_api::{Kind, Meta};
use windlass_release::catalogue;

use super::{access, apply, bundle, release};
use crate::arguments::Up;
use crate::home::{Home, METRICS_VARIABLE, Runner, Site, certificate_life, metrics_address};
use crate::local::{keeper, packages, root};
use crate::output::{BadInput, note, print};
use crate::progress::{
    Board, Goal, {self},
};
use crate::session::{Place, Session};

const DEMO: &str = include_str!("../../../../examples/demo.yaml");

pub async fn run(
    place: Place,
    Up {
        file,
        hub_only,
        subnet,
        bundle: carried,
        yes,
        timeout,
    }: Up,
) -> Result<ExitCode> {
    let home = &place.home;
    let site = home.site()?;
    let bundle = carried.as_deref().map(bundle::open).transpose()?;
    certificate_life()?;
    let metrics = metrics_address()?;
    let manifest = match &file {
        Some(file) => Some(apply::read(file, &place)?),
        None if hub_only || site.as_ref().is_some_and(|site| site.has_been_up) => None,
        None => {
            let release = bundle
                .as_ref()
                .map_or(catalogue::newest(), |bundle| &bundle.release)
                .name();
            let demo = DEMO.replace(
                catalogue::newest().name().as_str(),
                &format!("\"{release}\""),
            );
            Some(Manifest::read(
                "the demo",
                Ok(demo.as_bytes()),
                place.namespace.as_ref(),
            )?)
        }
    };
    if let Some(kept) = site
        .as_ref()
        .and_then(|site| site.subnet)
        .filter(|kept| subnet.is_some_and(|asked| asked != *kept))
    {
        bail!(BadInput(format!(
            "this hub's subnet is {kept}; to change it, first delete everything with `windlass down --purge`"
        )));
    }

    let runner = site.map_or(Runner::Keeper, |site| site.runner);
    let was_running = keeper::is_running(home);
    if runner == Runner::User {
        bail!(BadInput(
            "this hub's store is another cluster; start it with `windlass hub`".into()
        ));
    } else if !was_running {
        let packages = if runner == Runner::Keeper {
            packages::missing()
        } else {
            Vec::new()
        };
        root::ask("to make namespaces, cgroups and a bridge", &packages, yes)?;
        home.create()?;
        let mut arguments = Vec::from(["internal", "start"].map(OsString::from));
        arguments.extend(subnet.map(|subnet| subnet.to_string().into()));
        for path in carried.iter().map(std::path::absolute) {
            arguments.extend(["--bundle".into(), path?.into()]);
        }
        root::run(home, arguments)?;
    }
    if metrics.is_some() && (was_running || runner != Runner::Keeper) {
        let first = if runner == Runner::Keeper {
            "`windlass down` first"
        } else {
            "`windlass hub install` again"
        };
        note(format_args!(
            "This hub keeps the {METRICS_VARIABLE} that it has. To change that, run {first}."
        ));
    }
    let session = hub(home).await?;
    match bundle.as_ref().zip(carried.as_deref()) {
        Some((bundle, path)) if was_running || runner != Runner::Keeper => {
            bundle::hand_to(&session, bundle, path).await?
        }
        Some((bundle, _)) => release::store(&session, &bundle.release).await?,
        None => {}
    }
    if let Some(manifest) = &manifest {
        apply::check(&session, home, manifest).await?;
        apply::store(&session, manifest).await?;
    }
    home.save_site(&Site {
        has_been_up: true,
        ..home.existing_site()?
    })?;

    // A manifest's own objects are waited for; with none, all that was there before.
    let objects = session.snapshot().await?.objects;
    let wanted = match &manifest {
        Some(manifest) => apply::goal(&objects, manifest),
        None => (objects
            .clusters
            .values()
            .filter(|cluster| !hub_only && !cluster.is_deleting()))
        .map(|cluster| (cluster.subject(), None))
        .collect(),
    };
    let clusters: Vec<_> = wanted
        .iter()
        .map(|(subject, _)| subject.clone())
        .filter(|it| it.kind == Kind::Cluster)
        .collect();
    if !wanted.is_empty()
        && progress::wait(&session, Goal::Ready(wanted), timeout).await? != ExitCode::SUCCESS
    {
        return Ok(ExitCode::FAILURE);
    }
    for cluster in &clusters {
        let path = access::save_kubeconfig(&session, home, cluster).await?;
        let namespace = cluster
            .key
            .namespace
            .as_ref()
            .filter(|namespace| namespace.as_str() != "default");
        let namespace = namespace
            .map(|namespace| format!(" -n {namespace}"))
            .unwrap_or_default();
        print(format_args!(
            "\n{cluster} is Ready. To use it, run either of:"
        ));
        print(format_args!(
            "  windlass kubectl{namespace} {} -- get nodes",
            cluster.key.name
        ));
        print(format_args!(
            "  export KUBECONFIG={}",
            quoted(&path.to_string_lossy())
        ));
    }
    print(format_args!(
        "\nThe hub is running. Its kubeconfig is {}",
        home.hub_kubeconfig().display()
    ));
    Ok(ExitCode::SUCCESS)
}

/// As a shell would read it back.
fn quoted(text: &str) -> String {
    let is_plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Waits for the hub to start. If it does not, the error holds the last words of whatever is failing.
pub async fn hub(home: &Home) -> Result<Session> {
    let (step, began) = (
        Board::default().step("waiting for the hub and its store"),
        Instant::now(),
    );
    let mut last_well = began;
    loop {
        let attempt = async {
            let session = Session::open(home).await?;
            session.check_hub().await.map(|()| session)
        };
        let error = match attempt.await {
            Ok(session) => {
                step.finish();
                return Ok(session);
            }
            Err(error) => error,
        };
        // The keeper restarts what fails, so only a failure that lasts is the end.
        let trouble = keeper::trouble(home);
        if trouble.is_none() {
            last_well = Instant::now();
        }
        let is_hopeless =
            last_well.elapsed() > Duration::from_secs(20) || !keeper::is_running(home);
        if is_hopeless || began.elapsed() > Duration::from_secs(600) {
            bail!(
                "the hub did not start: {}",
                trouble.unwrap_or(format!("{error:#}"))
            );
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
