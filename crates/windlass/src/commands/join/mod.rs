//! `join`: makes this machine a host.

mod checks;
mod firewall;
mod greeting;

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
pub use checks::MOST_SKEW;
use checks::{Check, Facts};
use greeting::TIMEOUT;
pub use greeting::{greet, node_address};
use windlass_actions::calls::call;
use windlass_agent::{Folder, inventory};
use windlass_api::joining::{Admission, Application, Greeting, Token};
use windlass_api::protocol::AgentSettings;
use windlass_api::{HubAddress, Name};
use windlass_client::hub::HubClient;
use windlass_linux::{files, systemd};

use crate::home::Home;
use crate::local::{packages, root};
use crate::ui::{BadInput, note, print, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    /// The hub's name or address, and port
    hub: HubAddress,
    /// From `windlass token create`
    #[arg(long, env = "WINDLASS_TOKEN", hide_env_values = true)]
    token: String,
    /// The Host's name [default: the host name and six characters of its key]
    #[arg(long)]
    name: Option<Name>,
    /// The address at which other hosts reach this one [default: the one that leads to the hub]
    #[arg(long)]
    node_address: Option<Ipv4Addr>,
    /// This is a node of a kubeadm cluster, which keeps its Node, its containerd and its pods. A control-plane node sends the hub its keys
    #[arg(long)]
    adopt: bool,
    /// This is a host already. Only have it call this address, and trust this hub's CA
    #[arg(long, conflicts_with_all = ["name", "node_address", "adopt"])]
    trust_only: bool,
    /// Checks to overrule
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    skip: Vec<Check>,
    /// Install no systemd unit; you keep `windlass agent` running
    #[arg(long)]
    no_service: bool,
    /// Install no containerd or runc, for a control-plane host or for releases that bring their own
    #[arg(long)]
    no_runtime: bool,
    /// The agent's state folder, with --no-service
    #[arg(long, default_value = windlass_agent::Folder::USUAL, requires = "no_service")]
    state: PathBuf,
    /// Use sudo and install missing packages without asking
    #[arg(short, long)]
    yes: bool,
}

/// Nothing on the machine changes, and the token is not spent, until every check has passed.
pub async fn run(arguments: Arguments) -> Result<()> {
    let Arguments { hub, yes, .. } = arguments;
    let token = arguments.token.parse::<Token>().context("--token");
    let token = token.map_err(BadInput::of)?;
    if arguments.trust_only {
        if !root::rerun(&Home::find()?, "to change the agent's settings", &[], yes)? {
            trust(&Folder(arguments.state), hub, &token, arguments.no_service).await?;
        }
        return Ok(());
    }
    let runtime = if arguments.no_runtime || arguments.adopt {
        Vec::new()
    } else {
        packages::missing_runtime()
    };
    let missing = [packages::missing_of_host(), runtime.clone()].concat();
    if root::rerun(&Home::find()?, "to make this machine a host", &missing, yes)? {
        return Ok(());
    }
    let folder = Folder(arguments.state);
    if !folder.machines().is_empty() {
        bail!("this machine already runs part of a cluster; `windlass leave` wipes it");
    }
    if let Some(foreign) = folder.foreign_entry() {
        let foreign = foreign.display();
        refuse!("{foreign} is not Windlass's; give --state a folder of its own");
    }
    let Greeting {
        authority, time, ..
    } = greet(&hub, &token).await?;
    let mut skipped = arguments.skip;
    let mut found = None;
    if arguments.adopt {
        skipped.extend(checks::MET_BY_A_NODE);
        found = Some(
            windlass_adoption::node::inspect()
                .await
                .context("this machine cannot be adopted")?,
        );
    }
    let asked = arguments
        .node_address
        .or(found.as_ref().and_then(|found| found.address));
    let address = node_address(&hub, asked).await?;
    let facts = Facts::gather(&folder, time, !arguments.no_service).await?;
    let problems = checks::problems(&facts, &skipped).join("\n");
    ensure!(
        problems.is_empty(),
        "this machine cannot be a host yet:\n\n{problems}\nNothing was changed. `--skip CHECK` overrules a check."
    );
    root::ask("", &missing, yes)?;
    packages::install(&packages::missing_of_host())?;
    install_runtime(&runtime).await;

    files::create_dir(&folder.0, 0o755)?;
    let client = HubClient::new(&hub, &authority, &folder.identity()?, None)?;
    let application = Application {
        token,
        name: arguments.name,
        address,
        inventory: inventory::take(false),
        kubeadm: found.as_ref().map(|found| found.node.clone()),
        files: found
            .as_ref()
            .map(|found| found.files.clone())
            .unwrap_or_default(),
    };
    let request = client.post("enrol").json(&application).timeout(TIMEOUT);
    let Admission { name, held } = call(request).await?;
    if let Some(found) = &found {
        files::save(&folder.old_kubelet(), &found.kubelet)?;
    }
    folder.settle(&AgentSettings {
        hub,
        addresses: Vec::new(),
        authority,
        is_sandbox: false,
        shared_cache: None,
    })?;
    print(format!("This machine is host/{name}, at {address}."));
    if arguments.no_service {
        let state = folder.0.display();
        note(format!(
            "Now keep `windlass agent --state {state}` running."
        ));
    } else {
        systemd::AGENT.install(Some(&[])).await?;
    }
    if let Some(reason) = held {
        note(format!(
            "It waits for approval, because {reason}. On the hub, run `windlass host approve {name}`."
        ));
    }
    Ok(())
}

/// The host keeps its key, and all that it runs.
async fn trust(folder: &Folder, hub: HubAddress, token: &Token, no_service: bool) -> Result<()> {
    let Some(mut settings) = files::load::<AgentSettings>(&folder.settings())? else {
        refuse!("this machine is not a host; leave out --trust-only");
    };
    settings.authority = greet(&hub, token).await?.authority;
    settings.addresses.clear();
    settings.hub = hub;
    files::save(&folder.settings(), &settings)?;
    if no_service {
        note("Now restart `windlass agent`.");
    } else {
        systemd::AGENT.stop().await?;
        systemd::AGENT.start().await?;
    }
    print(format!("This host now trusts the hub at {}.", settings.hub));
    Ok(())
}

/// Some distributions, RHEL for one, have no containerd. Their hosts can still run releases that bring one.
async fn install_runtime(missing: &[&str]) {
    if let Err(error) = packages::install(missing) {
        note(format!(
            "warning: as a worker, this machine can only run releases that bring their own containerd: {error:#}"
        ));
    } else if missing.contains(&"containerd") && systemd::is_running() {
        // The package starts a containerd that nothing uses, at the socket where tools look for the node's.
        let _ = systemd::systemctl(&["disable", "--now", "containerd"]).await;
    }
}
