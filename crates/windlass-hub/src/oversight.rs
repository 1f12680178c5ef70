//! What the active hub does for the others: it keeps etcd's membership as the roster has it, tells each hub which
//! files to keep, and publishes how each stands.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use windlass_api::Meta;
use windlass_api::hubs::{Condition, Inventory, Member, Roster, SharedFile, Standing};
use windlass_checks::etcd::{Listed, next_change};
use windlass_client::hub::send;
use windlass_client::records::ROSTER;
use windlass_control_plane::etcd::{Etcd, Session};
use windlass_linux::Backoff;
use windlass_plan::World;

use crate::backups::relative_path;
use crate::execute::needed_uploads;
use crate::group::Group;
use crate::hub::Hub;
use crate::install::publish_address;

pub(crate) async fn tend(hub: &Hub, term: u64) -> Infallible {
    let Some(group) = &hub.group else {
        return std::future::pending().await;
    };
    group.is_active.store(true, Relaxed);
    let mut rosters = group.roster.subscribe();
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
    let etcd = Etcd::new(group.own.etcd_port, group.keys.etcd.clone().into());
    let (mut session, life) = (None, hub.settings.certificate_life);
    loop {
        match async { round(hub, group, etcd.renew(&mut session, life)?, term).await }.await {
            Ok(true) => backoff.reset(),
            Ok(false) => {}
            Err(error) => tracing::warn!("cannot look after the other hubs: {error:#}"),
        }
        let _ = tokio::time::timeout(backoff.pause(), rosters.changed()).await;
    }
}

/// Says whether anything has changed, so that more may.
async fn round(hub: &Hub, group: &Group, etcd: &Session, term: u64) -> Result<bool> {
    let listed = etcd.members().await?;
    // Read after the members, so that none of those is newer than it.
    let Some(roster) = ROSTER.load(&hub.client).await? else {
        return Ok(false);
    };
    let change = next_change(&roster.etcd_peers(), &listed);
    let held = match change {
        Ok(None) => None,
        Ok(Some(change)) => match etcd.make(change).await {
            Ok(()) => {
                tracing::info!("the store's etcd: {change:?}");
                return Ok(true);
            }
            Err(refusal) => Some(refusal.to_string()),
        },
        Err(why) => Some(why),
    };

    let mut inventory = group.records();
    inventory.term = term;
    hub.world(|world| list(world, &mut inventory));
    inventory.releases.push(group.build.store_release.clone());
    let inventory = Arc::new(inventory);
    group.take(inventory.clone());
    let judge = async |member: &Member| {
        let is_active = member.id == group.own.id;
        let condition = match is_active {
            true => Ok(group.condition()),
            false => tell(group, member, &inventory).await,
        };
        Standing {
            node: member.node,
            advertise: member.advertise.clone(),
            is_active,
            answers: condition.is_ok(),
            trouble: trouble_of(member, condition, &roster, &listed, held.as_deref()),
        }
    };
    let standings = join_all(roster.members.iter().map(judge)).await;
    let is_news = group.standings.send_replace(standings) != *group.standings.borrow();
    hub.update_directory();
    publish_address(hub, hub.is_paused()).await?;
    Ok(is_news)
}

fn list(world: &World, inventory: &mut Inventory) {
    let uploads = needed_uploads(world).into_iter().map(SharedFile::Upload);
    let backups = world.objects.backups.values().filter(|backup| {
        let has_file = backup.file().is_some() || world.stored_backups.contains_key(&backup.id());
        has_file && backup.is_on_the_hub() && !world.erased.contains(&backup.id())
    });
    let backups = backups.map(|backup| SharedFile::Backup(relative_path(backup).into()));
    inventory.files = uploads.chain(backups).collect();
    inventory.is_whole = world.unreadable.is_empty();
    let releases = world.objects.releases.values();
    inventory.releases = releases.map(|release| release.spec.clone()).collect();
}

async fn tell(group: &Group, member: &Member, inventory: &Inventory) -> Result<Condition> {
    let request = group.peer(member)?.0.post("inventory").json(inventory);
    let answer = send(request.timeout(Duration::from_secs(4))).await?;
    Ok(answer.json().await?)
}

/// `held` is why etcd's membership cannot change now.
fn trouble_of(
    member: &Member,
    condition: Result<Condition>,
    roster: &Roster,
    listed: &[Listed],
    held: Option<&str>,
) -> Option<String> {
    let in_etcd = listed.iter().find(|it| it.peer == Some(member.etcd_peer()));
    let Some(voter) = in_etcd.filter(|it| !it.is_learner) else {
        let why = held.unwrap_or("another is ahead of it");
        return Some(format!("its etcd is joining: {why}"));
    };
    match (condition, &voter.unhealthy) {
        (Err(_), Some(_)) => Some("neither its hub nor its etcd answers".into()),
        (Err(error), None) => Some(format!("its hub does not answer: {}", error.root_cause())),
        (Ok(_), Some(why)) => Some(format!("its etcd is not healthy: {why}")),
        (Ok(condition), None) if condition.build != roster.build => {
            Some("it is to be upgraded, once every hub answers and it is its turn".into())
        }
        (Ok(condition), None) => condition.lacks,
    }
}
