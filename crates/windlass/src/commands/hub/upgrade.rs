//! `hub upgrade`: this binary becomes the hub, and then every agent. Nothing that they run restarts.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use windlass_api::objects::{Cluster, Host, Judged, ReleaseSpec, etcd_obstacle};
use windlass_api::protocol::{AgentOrder, Component};
use windlass_api::{Code, Kind, Location, Meta, Name};
use windlass_client::secrets;
use windlass_linux::{files, process};
use windlass_plan::agents::{is_able, is_due, part};

use crate::arguments::duration;
use crate::home::{Home, Runner};
use crate::local::backup::Schedule;
use crate::local::{control, root, start};
use crate::releases;
use crate::session::Session;
use crate::ui::{Spinner, confirm, exit_code, note, print, refuse};

const SNAPSHOTS_KEPT: usize = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// Move the hub's store to this release [default: its own, with a mended etcd]
    #[arg(long, value_name = "RELEASE")]
    store: Option<Name>,
    /// Ask nothing, and use sudo
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for the agents
    #[arg(long, default_value = "30m", value_parser = duration)]
    timeout: Duration,
}

pub async fn run(
    home: &Home,
    Arguments {
        store,
        yes,
        timeout,
    }: Arguments,
) -> Result<ExitCode> {
    let mut site = home.existing_site()?;
    let (sha256, size) = process::own_digest()?;
    site.store_release()?;
    let order = AgentOrder {
        sha256,
        size,
        since: Timestamp::now(),
    };
    let order_file = home.hub_folder().agent_order();
    if site.runner == Runner::User {
        if store.is_some() {
            refuse!("--store: this hub's store is a cluster of your own");
        }
        announce_enforcement(home, yes).await?;
        files::save(&order_file, &order)?;
        print(
            "Back up the store, apply `windlass hub rbac`, and restart `windlass hub` as this binary. Its agents then follow.",
        );
        return Ok(ExitCode::SUCCESS);
    }
    if root::rerun(home, "to replace the hub", &[], yes)? {
        return Ok(ExitCode::SUCCESS);
    }
    announce_enforcement(home, yes).await?;
    let next = next_store(home, site.store_release()?, store).await?;
    // Repeating the command must not push out the snapshot from before the upgrade.
    let is_another_binary =
        files::load::<AgentOrder>(&order_file)?.is_none_or(|earlier| earlier.sha256 != sha256);
    if is_another_binary || next != *site.store_release()? {
        take_snapshot(home).await?;
    }
    site.set_store_release(&next);
    home.save_site(&site)?;
    files::save(&order_file, &order)?;
    if site.runner == Runner::Service {
        start::replace_service(home, None).await?;
    } else {
        let _lock = control::lock(home)?;
        let variables = control::hub_variables(home)?;
        control::end(home).await?;
        control::supervisor(home).stop(Component::Hub).await?;
        start::start_keeper(home, variables).await?;
    }
    let session = control::until_hub_answers(home).await.context(
        "clusters run on; to go back, run `hub restore` on that snapshot with the earlier binary",
    )?;
    follow_agents(&session, &order, timeout).await
}

/// Agents that ignore NetworkPolicies are about to enforce them, which may cut off traffic that flows today.
async fn announce_enforcement(home: &Home, yes: bool) -> Result<()> {
    // The hub is still the old one, which may not know every kind.
    let listing = async {
        Session::open(home)
            .await?
            .snapshot_of(&[(Kind::Cluster, Default::default())])
            .await
    };
    let objects = match listing.await {
        Ok(snapshot) => snapshot.objects,
        Err(error) => {
            note(format!(
                "warning: cannot tell which clusters have NetworkPolicies that are not enforced yet: {error:#}"
            ));
            return Ok(());
        }
    };
    let ignores_policies = |cluster: &&Cluster| {
        let mut notices = cluster
            .health()
            .into_iter()
            .flat_map(|health| &health.notices);
        notices.any(|notice| notice.code == Code::NetworkPolicyIgnored)
    };
    let clusters = Vec::from_iter(objects.clusters.values().filter(ignores_policies));
    if clusters.is_empty() {
        return Ok(());
    }
    print(
        "These clusters have NetworkPolicies that are not enforced yet. Each worker enforces them once its agent is upgraded:",
    );
    for cluster in clusters {
        print(format!(
            "   cluster/{} in namespace {}",
            cluster.name(),
            cluster.key().namespace_or_default()
        ));
    }
    print("`windlass why connection` says beforehand what they will allow.");
    // A script cannot be asked, and goes on.
    if !yes && confirm("Upgrade now?") == Some(false) {
        bail!("nothing was changed");
    }
    Ok(())
}

/// The release that the store is to run. All of it is in the cache, and runs here.
async fn next_store(home: &Home, own: &ReleaseSpec, asked: Option<Name>) -> Result<ReleaseSpec> {
    let next = match asked {
        Some(name) => {
            releases::mend(home, &releases::find_anywhere(home, &name).await?)
                .await?
                .spec
        }
        None => releases::mend_store(home, own).await?,
    };
    if next == *own {
        return Ok(next);
    }
    if next.kubernetes < own.kubernetes || next.kubernetes.minors_ahead_of(own.kubernetes) > 1 {
        refuse!(
            "--store: the store runs {}, and goes up one minor version at a time, never down",
            own.kubernetes
        );
    }
    if let Some(why) = own
        .etcd()
        .zip(next.etcd())
        .and_then(|(old, new)| etcd_obstacle(old, new))
    {
        refuse!("--store: {why}");
    }
    releases::install(home, &next).await?.try_programs().await?;
    note(format!(
        "The store goes to {}",
        next.describe_step_from(own)
    ));
    Ok(next)
}

async fn take_snapshot(home: &Home) -> Result<()> {
    let spinner = Spinner::start("taking a snapshot of the store");
    let key = secrets::backup_key(&Session::open(home).await?.client).await?;
    let key_file = home.hub_folder().backup_key();
    files::write(&key_file, key.text(), files::PRIVATE)?;
    let once = Schedule {
        to: Some(Location::Folder(home.store().join("snapshots"))),
        recipient: Some(key.recipient()?),
        keep: Some(SNAPSHOTS_KEPT),
        ..Schedule::default()
    };
    let snapshot = once.back_up(home).await?;
    spinner.finish();
    let key = key_file.display();
    note(format!("The snapshot is {snapshot}, and its key {key}"));
    Ok(())
}

async fn follow_agents(
    session: &Session,
    order: &AgentOrder,
    timeout: Duration,
) -> Result<ExitCode> {
    let began = Instant::now();
    let mut spinner: Option<Spinner> = None;
    loop {
        let objects = session.snapshot().await?.objects;
        let mut hosts: Vec<&Host> = objects.hosts.values().collect();
        hosts.retain(|host| is_due(host, order));
        for host in &hosts {
            if let Some(why) = part(host, order).and_then(|part| part.failure.as_ref()) {
                drop(spinner);
                let host = host.subject();
                print(format!(
                    "The agent of {host} has gone back, and no more are told to upgrade:\n   {why}"
                ));
                print(
                    "Fix: Run `windlass hub upgrade` from a mended binary, or restore the snapshot with the earlier one.",
                );
                return Ok(ExitCode::FAILURE);
            }
        }
        let all = hosts.len();
        hosts.retain(|host| part(host, order).is_none_or(|part| !part.tried));
        let is_settled = !hosts.iter().any(|host| may_follow(host, order));
        if is_settled || began.elapsed() > timeout {
            if let Some(spinner) = spinner {
                spinner.finish();
            }
            print_outcome(all, &hosts);
            return Ok(exit_code(is_settled));
        }
        spinner.get_or_insert_with(|| Spinner::start("upgrading one agent, and then the others"));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Whether an agent that is behind is worth waiting for.
fn may_follow(host: &Host, order: &AgentOrder) -> bool {
    let mut waits = host.health().into_iter().flat_map(|health| &health.waits);
    let away = [
        Code::HostSilent,
        Code::HostPoweredOff,
        Code::Asleep,
        Code::Frozen,
    ];
    let is_away = waits.any(|wait| away.contains(&wait.finding.code));
    is_able(host) && (part(host, order).is_some() || !is_away)
}

fn print_outcome(all: usize, behind: &[&Host]) {
    let done = all - behind.len();
    print(format!(
        "The hub and {done} of {all} agents run this binary."
    ));
    for host in behind {
        let name = host.name();
        print(if is_able(host) {
            format!("host/{name} has yet to; see `windlass why host {name}`.")
        } else {
            format!(
                "host/{name} cannot replace itself, and keeps what it runs. Put this binary on it and restart its agent; for a sandbox, run `windlass sandbox stop` and `start`."
            )
        });
    }
}
