//! `join` and `leave`: making this machine a host, and undoing that.

mod checks;

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
pub use checks::Check;
use windlass_agent::{Folder, Settings, inventory};
use windlass_api::HubAddress;
use windlass_api::joining::{Admission, Application, Greeting, Token};
use windlass_system::keys::{
    Claims, {self},
};
use windlass_system::network::Netlink;
use windlass_system::tls::{HubClient, send};
use windlass_system::{files, systemd};

use crate::arguments::Join;
use crate::home::Home;
use crate::local::{packages, root};
use crate::output::{BadInput, confirm, note, print};

const PATIENCE: Duration = Duration::from_secs(30);

/// Nothing on the machine changes, and the token is not spent, until every check has passed.
pub async fn join(
    Join {
        hub,
        token,
        name,
        node_address,
        skip,
        no_service,
        state,
        yes,
    }: Join,
) -> Result<()> {
    let token: Token = token
        .parse()
        .map_err(|error| BadInput(format!("--token: {error}")))?;
    if root::rerun(
        &Home::find()?,
        "to make this machine a host",
        &packages::missing(),
        yes,
    )? {
        return Ok(());
    }
    let folder = Folder(state);
    ensure!(
        folder.machines().is_empty(),
        "this machine already runs part of a cluster; `windlass leave` wipes it"
    );
    if let Some(foreign) = folder.foreign_entry() {
        bail!(BadInput(format!(
            "{} is not Windlass's; give --state a folder of its own",
            foreign.display()
        )));
    }
    let greeting = greet(&hub, &token).await?;
    let address = match node_address {
        Some(address) if address.is_loopback() => {
            bail!(BadInput(format!(
                "--node-address: no other host can reach {address}"
            )))
        }
        Some(address) => Netlink::open()?
            .link_with(address)
            .await
            .map(|_| address)
            .map_err(|error| BadInput(format!("--node-address: {error}")))?,
        None => address_towards(&hub).await?,
    };
    let problems = checks::problems(
        &checks::Facts::gather(&folder, greeting.time, !no_service).await?,
        &skip,
    );
    if !problems.is_empty() {
        bail!(
            "this machine cannot be a host yet:\n\n{}\nNothing was changed. `--skip CHECK` overrules a check.",
            problems.join("\n")
        );
    }
    root::ask("", &packages::missing(), yes)?;
    packages::install_missing()?;

    files::create_dir(&folder.0, 0o755)?;
    let client = HubClient::new(&hub, &greeting.authority, &folder.identity()?, None)?;
    let application = Application {
        token,
        name,
        address,
        inventory: inventory::take(false),
    };
    let Admission { name, held } = send(client.post("enrol").json(&application).timeout(PATIENCE))
        .await?
        .json()
        .await?;
    let settings = Settings {
        hub,
        authority: greeting.authority,
        is_sandbox: false,
        shared_cache: None,
    };
    folder.settle(&settings)?;
    print(format_args!("This machine is host/{name}, at {address}."));
    if no_service {
        note(format_args!(
            "Now keep `windlass agent --state {}` running.",
            folder.0.display()
        ));
    } else {
        systemd::AGENT.install(Some(&[])).await?;
    }
    if let Some(reason) = held {
        note(format_args!(
            "It waits for approval, because {reason}. On the hub, run `windlass host approve {name}`."
        ));
    }
    Ok(())
}

/// The token's secret is sent only to a hub that has the authority that the token names.
async fn greet(hub: &HubAddress, token: &Token) -> Result<Greeting> {
    let stranger = HubClient::unverified(hub, &keys::new_authority("windlass join")?)?;
    let answer = send(stranger.get("greeting").timeout(PATIENCE)).await;
    let answer = answer.map_err(|error| {
        anyhow::anyhow!("cannot reach the hub at {hub}: {}", error.root_cause())
    })?;
    let greeting: Greeting = answer
        .json()
        .await
        .with_context(|| format!("{hub} is not a Windlass hub"))?;
    let is_pinned = greeting.authority.matches("BEGIN").count() == 1
        && Claims::of_pem(&greeting.authority)?.key == token.authority;
    ensure!(
        is_pinned,
        "the hub at {hub} is not the one that made this token"
    );
    Ok(greeting)
}

/// The address that this machine uses to reach the hub.
async fn address_towards(hub: &HubAddress) -> Result<Ipv4Addr> {
    let socket = tokio::net::UdpSocket::bind("0.0.0.0:0").await?;
    let address = socket
        .connect(hub.to_string())
        .await
        .and_then(|()| socket.local_addr());
    match address.map(|address| address.ip()) {
        Ok(std::net::IpAddr::V4(address)) if !address.is_loopback() => Ok(address),
        _ => bail!(BadInput(
            "name the IPv4 address at which other hosts reach this one, with --node-address".into()
        )),
    }
}

pub async fn leave(folder: Folder, yes: bool) -> Result<()> {
    ensure!(root::is_root(), "run this with sudo");
    if !folder.has_identity() {
        bail!(
            "{} is not the folder of a Windlass host",
            folder.0.display()
        );
    }
    let question =
        "Delete every control plane and pod that Windlass runs on this machine, with their data?";
    match yes.then_some(true).or_else(|| confirm(question)) {
        Some(true) => {}
        Some(false) => bail!("nothing was changed"),
        None => bail!(BadInput(
            "this deletes all that Windlass runs on this machine; add --yes to allow that".into()
        )),
    }
    let has_service = folder.0.as_os_str() == Folder::USUAL;
    if has_service {
        systemd::AGENT.stop().await?;
    }
    let _no_agent = folder.lock()?;
    windlass_agent::wipe_all(&folder).await?;
    if has_service {
        systemd::AGENT.uninstall().await?;
    }
    folder.remove()?;
    print("This machine is no longer a host. If its Host still exists, delete that on the hub.");
    Ok(())
}
