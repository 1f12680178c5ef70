//! This hub among the others: who they are, whether it may be the active one, and what it has of the shared files.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use kube::Client;
use tokio::sync::watch;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};
use windlass_api::hubs::{Build, Condition, Inventory, Member, Roster, SharedFile, Standing};
use windlass_api::protocol::ClusterKeys;
use windlass_client::hub::send;
use windlass_client::peers::{Peer, own_build};
use windlass_client::records::ROSTER;
use windlass_linux::files;

use super::copies::Copies;
use crate::settings::Settings;

pub(crate) struct Group {
    pub own: Member,
    pub build: Build,
    /// The store's. Hubs know each other by the CA of its etcd.
    pub keys: ClusterKeys,
    pub roster: watch::Sender<Roster>,
    /// What this hub has found of each, while it is the active one.
    pub standings: watch::Sender<Vec<Standing>>,
    /// Whether this hub has the Lease, and has started its work.
    pub is_active: AtomicBool,
    pub(super) copies: Copies,
    inventory: watch::Sender<Arc<Inventory>>,
    lacks: watch::Sender<Option<String>>,
}

impl Group {
    /// Nothing, for a hub that has never had others. It puts this hub's own facts in the roster.
    pub async fn open(settings: &Settings, client: &Client) -> Result<Option<Arc<Self>>> {
        let Some((store, Some(own))) = settings.store.as_ref().map(|it| (it, it.member.clone()))
        else {
            return Ok(None);
        };
        let build = block_in_place(|| own_build(&settings.store_release))?;
        let announce = |roster: &mut Roster| {
            for member in roster.members.iter_mut().filter(|it| it.id == own.id) {
                *member = own.clone();
            }
            if let Some(next) = roster.next.take_if(|next| *next == build) {
                roster.build = next;
            }
            anyhow::Ok(())
        };
        let roster = ROSTER.edit(client, announce).await?;
        let roster = roster.context("the store has lost its list of hubs")?;
        let lacks = (roster.others(own.id).next())
            .map(|_| "it has yet to compare its files with the others'".into());
        let copies = Copies::open(settings)?;
        files::save(&copies.places.folder.roster(), &roster)?;
        Ok(Some(Arc::new(Self {
            own,
            build,
            keys: files::load(&store.keys)?.context("the store has no keys")?,
            roster: watch::Sender::new(roster),
            standings: Default::default(),
            is_active: false.into(),
            copies,
            inventory: Default::default(),
            lacks: watch::Sender::new(lacks),
        })))
    }

    /// Why this hub must not be the active one. An older binary would put its own definitions of the kinds back.
    pub fn unfitness(&self) -> Option<&'static str> {
        let roster = self.roster.borrow();
        if roster.member(self.own.id).is_none() {
            return Some("this hub has been told to leave");
        }
        (roster.build != self.build).then_some("another hub has been upgraded")
    }

    pub async fn until_unfit(&self) -> &'static str {
        let mut changes = self.roster.subscribe();
        loop {
            if let Some(why) = self.unfitness() {
                return why;
            }
            let _ = changes.changed().await;
        }
    }

    /// Lists the hubs as one that has just taken the Lease knows them.
    pub fn take_over(&self) {
        let unasked = |member: &Member| Standing {
            node: member.node,
            advertise: member.advertise.clone(),
            is_active: member.id == self.own.id,
            answers: true,
            trouble: (member.id != self.own.id)
                .then(|| "the active hub has just started, and has yet to ask it".into()),
        };
        let all = self.roster.borrow().members.iter().map(unasked).collect();
        self.standings.send_replace(all);
    }

    pub fn condition(&self) -> Condition {
        Condition {
            build: self.build.clone(),
            is_active: self.is_active.load(Relaxed),
            lacks: self.lacks.borrow().clone(),
        }
    }

    pub fn others(&self) -> Vec<Member> {
        self.roster.borrow().others(self.own.id).cloned().collect()
    }

    pub fn peer(&self, member: &Member) -> Result<Peer> {
        Ok(Peer::new(&self.keys.etcd, member)?)
    }

    /// The parts of an inventory that are records on this machine.
    pub fn records(&self) -> Inventory {
        self.copies.places.read_records()
    }

    /// Has the copies follow this inventory, unless it is from a hub that has been replaced.
    pub fn take(&self, inventory: Arc<Inventory>) {
        self.inventory.send_if_modified(|held| {
            let is_current = held.term <= inventory.term;
            if is_current {
                *held = inventory;
            }
            is_current
        });
    }

    /// Fetches these files from the other hubs.
    pub(super) async fn fetch(
        &self,
        wanted: &BTreeSet<SharedFile>,
        on_copy: impl Fn(),
    ) -> Result<()> {
        let peers: Result<Vec<_>> = self.others().iter().map(|it| self.peer(it)).collect();
        self.copies.fetch(&peers?, wanted, on_copy).await
    }

    /// Returns once each hub that answers has a copy of a new file, or has failed to get one.
    pub async fn spread(&self, file: SharedFile) {
        let answers = |member: &Member| {
            let standings = self.standings.borrow();
            !standings
                .iter()
                .any(|it| it.node == member.node && !it.answers)
        };
        let tell = async |member: Member| {
            let told =
                async { anyhow::Ok(send(self.peer(&member)?.0.post("fetch").json(&file)).await?) };
            if let Err(error) = told.await {
                tracing::warn!(
                    "the hub at {} has no copy of a new file: {error:#}",
                    member.node
                );
            }
        };
        join_all(self.others().into_iter().filter(answers).map(tell)).await;
    }

    pub async fn follow_roster(&self, client: &Client) -> Infallible {
        loop {
            sleep(Duration::from_secs(1)).await;
            if let Ok(Ok(Some(roster))) = timeout(Duration::from_secs(3), ROSTER.load(client)).await
                && *self.roster.borrow() != roster
            {
                if let Err(error) = files::save(&self.copies.places.folder.roster(), &roster) {
                    tracing::warn!("{error:#}");
                }
                self.roster.send_replace(roster);
            }
        }
    }

    /// `on_round` is called when files may have arrived.
    pub async fn follow_inventories(&self, on_round: impl Fn()) {
        let mut inventories = self.inventory.subscribe();
        while inventories.changed().await.is_ok() {
            let inventory = inventories.borrow_and_update().clone();
            let outcome = self.follow(&inventory).await;
            self.lacks
                .send_replace(outcome.err().map(|error| format!("{error:#}")));
            on_round();
        }
    }

    async fn follow(&self, inventory: &Inventory) -> Result<()> {
        let places = &self.copies.places;
        let is_standby = !self.is_active.load(Relaxed);
        let note = || drop(self.lacks.send_replace(Some("it is copying files".into())));
        block_in_place(|| self.copies.tidy(inventory, is_standby))?;
        if is_standby {
            block_in_place(|| places.write_records(inventory))?;
        }
        self.fetch(&places.missing(inventory), note).await?;
        if is_standby {
            self.copies.unpack(inventory).await?;
        }
        Ok(())
    }
}
