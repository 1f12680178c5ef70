//! Following an upgrade that `hub upgrade` has begun on another hub.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::Client;
use windlass_api::hubs::{Build, Condition};
use windlass_client::peers::own_build;
use windlass_client::records::ROSTER;
use windlass_linux::{Complaint, files, systemd};
use windlass_release::Blobs;

use super::group::Group;
use crate::home::{Home, Site};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const UNPROVEN: &str = "no hub is active with the new binary";

/// Returns once the hubs' build has been installed in place of this one. The keeper must then end, and be started again.
pub async fn until_replaced(home: &Home, site: &Site, store: &Client) -> Result<()> {
    if site.node.is_none() {
        return std::future::pending().await;
    }
    let own = own_build(site.store_release()?)?;
    let (mut complaint, mut fetched) = (Complaint::default(), None);
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        match replace_if_due(home, site, store, &own, &mut fetched).await {
            Ok(true) => return Ok(()),
            Ok(false) => complaint.clear(),
            Err(error) => {
                let error = format!("{error:#}");
                if complaint.is_new(&error) {
                    tracing::warn!("cannot follow the other hubs' upgrade: {error}");
                }
            }
        }
    }
}

/// `fetched` is the build whose files are here.
async fn replace_if_due(
    home: &Home,
    site: &Site,
    store: &Client,
    own: &Build,
    fetched: &mut Option<Build>,
) -> Result<bool> {
    let group = Group::of(home, site)?.context("this hub is alone")?;
    let build = &group.roster.build;
    if build == own || group.roster.next.as_ref() == Some(own) {
        return Ok(false);
    }
    if fetched.as_ref() != Some(build) {
        fetch(home, &group).await?;
        *fetched = Some(build.clone());
    }
    // This hub's copy of the roster may be from before `hub upgrade` was run here.
    if !has_turn(&group).await? || ROSTER.load(store).await?.as_ref() != Some(&group.roster) {
        return Ok(false);
    }
    tracing::info!("upgrading this hub to the binary {}", build.binary);
    let binary = std::fs::read(Blobs::new(binaries(home)).path(build.binary))?;
    files::write(systemd::PROGRAM.as_ref(), binary, 0o755)?;
    let mut site = home.existing_site()?;
    site.set_store_release(&build.store_release);
    home.save_site(&site)?;
    files::remove(&binaries(home))?;
    Ok(true)
}

fn binaries(home: &Home) -> PathBuf {
    home.store().join("binaries")
}

/// A build works if a hub is active with it.
fn proves(hub: &Condition, build: &Build) -> bool {
    hub.is_active && hub.build == *build
}

/// Gets the build from the active hub.
async fn fetch(home: &Home, group: &Group) -> Result<()> {
    let build = &group.roster.build;
    let mut conditions = group.conditions().await.into_iter();
    let source =
        conditions.find(|(_, condition)| condition.as_ref().is_ok_and(|it| proves(it, build)));
    let (source, _) = source.context(UNPROVEN)?;
    group.fetch_store_release(home).await?;
    let request = group.peer(source)?.0.get("binary");
    let request = request.timeout(Duration::from_secs(900));
    let blobs = Blobs::new(binaries(home));
    blobs.fetch(build.binary, build.size, request, drop).await?;
    Ok(())
}

/// The build must still work, and those before this hub in the roster must be done.
async fn has_turn(group: &Group) -> Result<bool> {
    let Group { own, roster, .. } = group;
    let earlier = roster
        .members
        .iter()
        .take_while(|member| member.id != own.id);
    let others = group.check_others().await?;
    let is_proven = others.iter().any(|(_, hub)| proves(hub, &roster.build));
    ensure!(is_proven, UNPROVEN);
    let mut before = others.iter().take(earlier.count());
    Ok(before.all(|(_, condition)| condition.build == roster.build))
}
