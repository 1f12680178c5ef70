//! The other hubs of this machine's store, as its keeper and its commands see them.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use windlass_api::hubs::{Condition, Member, Roster};
use windlass_api::protocol::Identity;
use windlass_checks::etcd::Listed;
use windlass_client::peers::{self, Peer};
use windlass_control_plane::Etcd;
use windlass_linux::files;

use crate::home::{Home, Site};
use crate::releases;

/// This hub's own copy of the roster, and its way to those on it. It needs no store.
pub struct Group {
    pub own: Member,
    pub roster: Roster,
    authority: Identity,
}

impl Group {
    /// Nothing, for a hub that has not been opened to others.
    pub fn of(home: &Home, site: &Site) -> Result<Option<Self>> {
        let Some(own) = site.member() else {
            return Ok(None);
        };
        let file = home.hub_folder().roster();
        let roster = files::load(&file)?.with_context(|| format!("{} is gone", file.display()))?;
        let authority = home.load_store_keys()?.etcd;
        Ok(Some(Self {
            own,
            roster,
            authority,
        }))
    }

    pub fn peer(&self, member: &Member) -> Result<Peer> {
        Ok(Peer::new(&self.authority, member)?)
    }

    /// What each other hub says of itself, in the roster's order.
    pub async fn conditions(&self) -> Vec<(&Member, windlass_client::Result<Condition>)> {
        peers::conditions(&self.authority, &self.roster, self.own.id).await
    }

    /// etcd's members, as the first of these hubs lists them that answers.
    pub async fn etcd_members(&self, asked: impl Iterator<Item = &Member>) -> Result<Vec<Listed>> {
        let mut outcome = Err(anyhow!("there is no other hub"));
        for member in asked {
            let etcd = Etcd::at(member.etcd(), self.authority.clone().into());
            outcome = Ok(etcd.session(Duration::from_hours(1))?.members().await);
            if matches!(outcome, Ok(Ok(_))) {
                break;
            }
        }
        Ok(outcome??)
    }

    /// The same, as another hub lists them.
    pub async fn etcd_members_elsewhere(&self) -> Result<Vec<Listed>> {
        self.etcd_members(self.roster.others(self.own.id)).await
    }

    /// Whether `member` has a place in etcd, as another hub sees it.
    pub async fn is_in_etcd(&self, member: &Member) -> Result<bool> {
        let listed = self.etcd_members(self.roster.others(member.id)).await;
        let listed = listed.context("no other hub answers")?;
        Ok(listed.iter().any(|it| it.peer == Some(member.etcd_peer())))
    }

    /// Fails unless every other hub is well, so that this one's store can restart. It returns what each runs.
    pub async fn check_others(&self) -> Result<Vec<(&Member, Condition)>> {
        let mut all = Vec::new();
        for (hub, condition) in self.conditions().await {
            let node = hub.node;
            let away = || {
                format!(
                    "the hub at {node} does not answer; bring it back, or run `windlass hub leave {node}`"
                )
            };
            all.push((hub, condition.with_context(away)?));
        }
        if all.is_empty() {
            return Ok(all);
        }
        for member in self.etcd_members_elsewhere().await? {
            if let (Some(peer), Some(why)) = (member.peer, member.unhealthy)
                && peer != self.own.etcd_peer()
            {
                bail!("the etcd of the hub at {} is not healthy: {why}", peer.ip());
            }
        }
        Ok(all)
    }

    /// Puts the store's release in the cache, from the first hub that has it.
    pub async fn fetch_store_release(&self, home: &Home) -> Result<()> {
        let release = &self.roster.build.store_release;
        let mut outcome = Ok(());
        for member in self.roster.others(self.own.id) {
            if home.cache().installed(release).is_none() {
                let peer = self.peer(member)?;
                outcome = releases::install_from(home, release, &peer).await.map(drop);
            }
        }
        outcome?;
        Ok(home.cache().locate(release)?.try_programs().await?)
    }
}
