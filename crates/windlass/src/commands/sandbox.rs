//! `sandbox`. All but `exec` edit a Host, and the hub does the rest.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use kube::Api;
use windlass_actions::host::Change;
use windlass_api::objects::{Host, HostSpec, Provider};
use windlass_api::{Code, Kind, Meta, Name};
use windlass_client::kubernetes::api_error;
use windlass_explain::{Goal, Wanted};
use windlass_provider::sandbox::{Sandbox, exec};

use crate::arguments::{Labels, name};
use crate::home::Home;
use crate::session::Scope;
use crate::ui::{print, refuse};

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Subcommand)]
pub enum Command {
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

pub async fn run(scope: Scope, command: Command) -> Result<ExitCode> {
    match command {
        Command::Create { name, labels } => create(scope, name, labels).await,
        Command::Stop { host } => power(scope, host, false).await,
        Command::Start { host } => power(scope, host, true).await,
        Command::Exec { host, command } => exec(&scope.home, &host, &command).await,
    }
}

async fn create(scope: Scope, name: Name, labels: Labels) -> Result<ExitCode> {
    if name.as_str().len() > 63 {
        refuse!("a sandbox's name is its host name, and has at most 63 characters");
    }
    let session = scope.open().await?;
    let mut host = Host::new(name.as_str(), HostSpec::new(Provider::BareSandbox));
    host.spec.namespaces = labels.namespaces;
    host.metadata.labels = Some(labels.labels.into_iter().collect());
    let hosts = Api::all(session.client.clone());
    let created = hosts.create(&Default::default(), &host).await;
    let host = created.map_err(api_error)?;
    print(format!("{} created", host.subject()));
    let goal = Goal::Ready(vec![Wanted::of(&host)]);
    session.wait(goal, TIMEOUT).await
}

async fn power(scope: Scope, name: Name, on: bool) -> Result<ExitCode> {
    let session = scope.open().await?;
    let subject = scope.subject(Kind::Host, &name);
    let provider = session.get(&subject).await?.data["spec"]["provider"].take();
    if !serde_json::from_value::<Provider>(provider)?.is_sandbox() {
        refuse!("{subject} is not a sandbox");
    }
    let host = Change::Power { on }.make(&session, &name, false).await?;
    let goal = if on {
        Goal::Ready(vec![Wanted::of(&host)])
    } else {
        Goal::Says(subject, Code::HostPoweredOff)
    };
    session.wait(goal, TIMEOUT).await
}

/// Needs neither hub nor store, so it also works when they are what is broken.
async fn exec(home: &Home, host: &Name, command: &[OsString]) -> Result<ExitCode> {
    home.existing_site()?;
    for (_, sandbox) in Sandbox::all(&home.sandboxes())? {
        if matches!(sandbox.spec(), Ok(Some(spec)) if spec.name == *host) {
            return Ok(exec::run(&sandbox, command).await?.into());
        }
    }
    bail!("there is no sandbox {host}; `windlass get hosts` lists them")
}
