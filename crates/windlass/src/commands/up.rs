//! `up`: from nothing, or from `down`, to clusters that are ready.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use ipnet::Ipv4Net;
use windlass_api::manifest::Manifest;
use windlass_api::{Kind, Meta, Subject};
use windlass_explain::{Goal, Wanted};
use windlass_release::{Bundle, catalogue};

use crate::arguments::{duration, subnet};
use crate::home::variables::{self, CONSOLE, METRICS};
use crate::home::{Home, Runner};
use crate::local::{control, packages, root};
use crate::session::{Scope, Session};
use crate::ui::{namespace_flag, note, print, refuse};
use crate::{manifest, releases};

const DEMO: &str = include_str!("../../../../examples/demo.yaml");

#[derive(clap::Args)]
pub struct Arguments {
    /// The manifest to apply, or - for standard input
    #[arg(short = 'f', long = "filename")]
    file: Option<PathBuf>,
    /// Start the hub and apply nothing
    #[arg(long, conflicts_with = "file")]
    hub_only: bool,
    /// The sandboxes' network, from a /8 to a /24 [default: a /16 that no route uses]
    #[arg(long, value_parser = subnet)]
    subnet: Option<Ipv4Net>,
    /// Start from this file of `release export`, and download nothing
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// Use sudo and install missing packages without asking
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for clusters to be ready
    #[arg(long, default_value = "10m", value_parser = duration)]
    timeout: Duration,
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<ExitCode> {
    let home = &scope.home;
    let site = home.site()?;
    let bundle_file = arguments.bundle.as_deref();
    let bundle = bundle_file.map(releases::open_bundle).transpose()?;
    variables::certificate_life()?;
    let metrics = variables::metrics_address()?;
    variables::check_console()?;
    let has_been_up = site.as_ref().is_some_and(|site| site.has_been_up);
    let manifest = match &arguments.file {
        Some(file) => Some(manifest::read(file, &scope)?),
        None if arguments.hub_only || has_been_up => None,
        None => Some(demo(&scope, bundle.as_ref())?),
    };
    if let Some(kept) = site.as_ref().and_then(|site| site.subnet)
        && arguments.subnet.is_some_and(|asked| asked != kept)
    {
        refuse!(
            "this hub's subnet is {kept}; to change it, first delete everything with `windlass down --purge`"
        );
    }
    let runner = site.map_or(Runner::Keeper, |site| site.runner);
    if runner == Runner::User {
        refuse!("this hub's store is another cluster; start it with `windlass hub`");
    }

    let was_running = home.keeper_is_running();
    if !was_running {
        start(home, runner, &arguments)?;
    }
    // Only a keeper that has just been started has got this command's variables and bundle.
    let is_fresh = !was_running && runner == Runner::Keeper;
    let set = [
        (METRICS, metrics.is_some()),
        (CONSOLE, variables::console().is_some()),
    ];
    for (variable, _) in set.into_iter().filter(|(_, is_set)| *is_set && !is_fresh) {
        let first = match runner {
            Runner::Keeper => "`windlass down` first",
            _ => "`windlass hub install` again",
        };
        note(format!(
            "This hub keeps the {variable} that it has. To change that, run {first}."
        ));
    }
    let session = control::until_hub_answers(home).await?;
    match bundle.zip(bundle_file) {
        Some((bundle, _)) if is_fresh => releases::store(&session, &bundle.release).await?,
        Some((bundle, file)) => releases::send_bundle(&session, &bundle, file).await?,
        None => {}
    }
    if let Some(manifest) = &manifest {
        manifest::check(&session, home, manifest).await?;
        manifest::apply(&session, manifest).await?;
    }
    let mut site = home.existing_site()?;
    site.has_been_up = true;
    home.save_site(&site)?;

    // A manifest's own objects are waited for; with none, all that was there before.
    let objects = session.snapshot().await?.objects;
    let wanted = match &manifest {
        Some(manifest) => manifest::wanted(&objects, manifest),
        None if arguments.hub_only => Vec::new(),
        None => objects
            .clusters
            .values()
            .filter(|cluster| !cluster.is_deleting() && cluster.spec.spare_of.is_none())
            .map(|cluster| Wanted::any(cluster.subject()))
            .collect(),
    };
    let goal = Goal::Ready(wanted.clone());
    if !wanted.is_empty() && session.wait(goal, arguments.timeout).await? != ExitCode::SUCCESS {
        return Ok(ExitCode::FAILURE);
    }
    for Wanted { subject, .. } in &wanted {
        if subject.kind == Kind::Cluster {
            print_usage(&session, home, subject).await?;
        } else if subject.kind == Kind::ClusterTemplate {
            let flag = namespace_flag(subject.key.namespace.as_ref());
            print(format!(
                "\n{subject} is Ready. To make a cluster of it, run:"
            ));
            print(format!(
                "  windlass create{flag} NAME --template {}",
                subject.key.name
            ));
        }
    }
    let kubeconfig = home.hub_kubeconfig();
    print(format!(
        "\nThe hub is running. Its kubeconfig is {}",
        kubeconfig.display()
    ));
    match session.console_link().await {
        Ok(link) => print(format!(
            "Its console is at {}\nThat link works once, for {} minutes; `windlass console` gives another.",
            link.url.0, link.minutes
        )),
        Err(error) => note(format!("note: {error:#}")),
    }
    Ok(ExitCode::SUCCESS)
}

/// The demo runs the bundle's release, if there is a bundle.
fn demo(scope: &Scope, bundle: Option<&Bundle>) -> Result<Manifest> {
    let newest = catalogue::newest();
    let release = bundle.map_or(newest, |bundle| &bundle.release).name();
    let text = DEMO.replace(newest.name().as_str(), &format!("\"{release}\""));
    let namespace = scope.namespace.as_ref();
    Ok(Manifest::read("the demo", Ok(text.as_bytes()), namespace)?)
}

fn start(home: &Home, runner: Runner, arguments: &Arguments) -> Result<()> {
    let packages = match runner {
        Runner::Keeper => packages::missing(),
        _ => Vec::new(),
    };
    let purpose = "to make namespaces, cgroups and a bridge";
    root::ask(purpose, &packages, arguments.yes)?;
    home.create()?;
    let mut words = Vec::from(["internal", "start"].map(OsString::from));
    words.extend(arguments.subnet.map(|subnet| subnet.to_string().into()));
    if let Some(bundle) = &arguments.bundle {
        words.extend(["--bundle".into(), std::path::absolute(bundle)?.into()]);
    }
    root::run(home, words)
}

async fn print_usage(session: &Session, home: &Home, cluster: &Subject) -> Result<()> {
    let path = session.save_kubeconfig(home, cluster).await?;
    let path = quoted(&path.to_string_lossy());
    let flag = namespace_flag(cluster.key.namespace.as_ref());
    let name = &cluster.key.name;
    print(format!("\n{cluster} is Ready. To use it, run either of:"));
    print(format!("  windlass kubectl{flag} {name} -- get nodes"));
    print(format!("  export KUBECONFIG={path}"));
    Ok(())
}

/// As a shell would read it back.
fn quoted(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    if text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
