//! `hub upgrade`: this binary becomes the hub, then any other hubs, and then every agent. Nothing that they run restarts.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use windlass_api::hubs::{Build, Condition, Roster};
use windlass_api::objects::{Cluster, Host, Judged, ReleaseSpec, etcd_obstacle};
use windlass_api::protocol::{AgentOrder, Component};
use windlass_api::{Code, Kind, Location, Meta, Name};
use windlass_client::records::{AGENT_ORDER, ROSTER};
use windlass_client::secrets;
use windlass_linux::{files, process};
use windlass_plan::agents::{is_able, is_due, part};

use crate::arguments::duration;
use crate::home::{Home, Runner};
use crate::local::backup::Schedule;
use crate::local::group::Group;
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
    let (sha256, size) = process::own_digest()?;
    let order = AgentOrder {
        sha256,
        size,
        since: Timestamp::now(),
    };
    let Some(mut site) = home.site()?.filter(|site| site.runner != Runner::User) else {
        if store.is_some() {
            refuse!("--store: this hub's store is a cluster of your own");
        }
        let session = Session::open(home).await?;
        announce_enforcement(&session, yes).await?;
        AGENT_ORDER.save(&session.client, &order).await?;
        print(
            "Back up the store, apply `windlass hub rbac`, and restart `windlass hub` as this binary. Its agents then follow.",
        );
        return Ok(ExitCode::SUCCESS);
    };
    site.store_release()?;
    if root::rerun(home, "to replace the hub", &[], yes)? {
        return Ok(ExitCode::SUCCESS);
    }
    let session = Session::open(home).await?;
    let group = Group::of(home, &site)?;
    // With no active hub there is nothing to spare, and this is the way to have one again.
    if let Some(group) = &group
        && session.check_hub().await.is_ok()
    {
        group.check_others().await?;
    }
    announce_enforcement(&session, yes).await?;
    let next = next_store(home, &session, site.store_release()?, store).await?;
    // Repeating the command must not push out the snapshot from before the upgrade.
    let earlier = AGENT_ORDER.load(&session.client).await?;
    let is_another_binary = earlier.is_none_or(|earlier| earlier.sha256 != sha256);
    if is_another_binary || next != *site.store_release()? {
        take_snapshot(home, &session).await?;
    }
    site.set_store_release(&next);
    AGENT_ORDER.save(&session.client, &order).await?;
    let build = Build {
        binary: sha256,
        size,
        store_release: next,
    };
    if group.is_some() {
        let ask = |roster: &mut Roster| {
            roster.next = Some(build.clone());
            anyhow::Ok(())
        };
        ROSTER.edit(&session.client, ask).await?;
    }
    home.save_site(&site)?;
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
    if let Some(group) = Group::of(home, &site)? {
        let runs_it = |condition: &Condition| condition.build == build;
        let mut behind = group.conditions().await;
        let spinner = Spinner::start("upgrading the other hubs, one at a time");
        let began = Instant::now();
        while let Some((hub, _)) = behind
            .iter()
            .find(|(_, it)| !it.as_ref().is_ok_and(runs_it))
        {
            ensure!(
                began.elapsed() < timeout,
                "the hub at {} has not followed; see `windlass hub list`, and its `store/logs/keeper.log`",
                hub.node
            );
            tokio::time::sleep(Duration::from_secs(1)).await;
            behind = group.conditions().await;
        }
        spinner.finish();
    }
    follow_agents(&session, &order, timeout).await
}

/// Agents that ignore NetworkPolicies are about to enforce them, which may cut off traffic that flows today.
async fn announce_enforcement(session: &Session, yes: bool) -> Result<()> {
    // The hub is still the old one, which may not know every kind.
    let objects = match session
        .snapshot_of(&[(Kind::Cluster, Default::default())])
        .await
    {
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
async fn next_store(
    home: &Home,
    session: &Session,
    own: &ReleaseSpec,
    asked: Option<Name>,
) -> Result<ReleaseSpec> {
    let next = match asked {
        Some(name) => {
            let release = releases::find_anywhere(home, &name).await?;
            releases::check_trust(session, &home.cache(), &release).await?;
            releases::mend(home, &release).await?.spec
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

async fn take_snapshot(home: &Home, session: &Session) -> Result<()> {
    let spinner = Spinner::start("taking a snapshot of the store");
    let key = secrets::backup_key(&session.client).await?;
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
