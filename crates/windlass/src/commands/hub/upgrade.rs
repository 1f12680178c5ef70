//! `hub upgrade`: this binary becomes the hub, then any other hubs, and then every agent. Nothing that they run restarts.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use windlass_api::hubs::Roster;
use windlass_api::objects::{Cluster, Judged, ReleaseSpec, etcd_obstacle};
use windlass_api::protocol::{AgentOrder, Component};
use windlass_api::{Code, Kind, Location, Meta, Name};
use windlass_client::peers::own_build;
use windlass_client::records::{AGENT_ORDER, ROSTER};
use windlass_client::secrets;
use windlass_linux::{files, process};

use super::followers;
use crate::arguments::duration;
use crate::home::{Home, Runner};
use crate::local::backup::Schedule;
use crate::local::group::Group;
use crate::local::{control, root, start};
use crate::releases;
use crate::session::Session;
use crate::ui::{Spinner, confirm, note, print, refuse};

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
    let build = own_build(&next)?;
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
    followers::hubs(home, &site, &build, timeout).await?;
    followers::agents(&session, &order, timeout).await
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
