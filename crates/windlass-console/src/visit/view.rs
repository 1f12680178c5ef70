//! The stored objects as pages show them. All who see the same share one copy, and all that is worked out from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use windlass_api::{Key, Kind, Name};
use windlass_explain::Snapshot;
use windlass_explain::fleet::{HostSummary, Summary, summarise, summarise_hosts};

use crate::backend::Backend;

/// However fast the store changes, pages are worked out again no more often than this.
const PACE: Duration = Duration::from_millis(400);
/// The first part of that, in which the hub's answer to an edit arrives, so that both show together.
const GATHER: Duration = Duration::from_millis(80);

/// Where a user may list each kind that they may not list everywhere.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Sight(pub BTreeMap<Kind, BTreeSet<Name>>);

impl Sight {
    pub fn covers(&self, kind: Kind, namespace: Option<&Name>) -> bool {
        let is_among =
            |namespaces: &BTreeSet<Name>| namespace.is_some_and(|name| namespaces.contains(name));
        self.0.get(&kind).is_none_or(is_among)
    }
}

/// What a user sees at one moment.
#[derive(Default)]
pub(crate) struct View {
    pub snapshot: Snapshot,
    fleet: OnceLock<Vec<Summary>>,
    hosts: OnceLock<Vec<HostSummary>>,
    namespaces: OnceLock<BTreeSet<Name>>,
    releases: OnceLock<BTreeSet<Name>>,
}

impl View {
    fn of(snapshot: Snapshot) -> Arc<Self> {
        Arc::new(Self {
            snapshot,
            ..Self::default()
        })
    }

    pub fn fleet(&self) -> &[Summary] {
        self.fleet
            .get_or_init(|| summarise(&self.snapshot, Timestamp::now()))
    }

    pub fn hosts(&self) -> &[HostSummary] {
        self.hosts
            .get_or_init(|| summarise_hosts(&self.snapshot, Timestamp::now()))
    }

    /// Those that hold a cluster, or what can be there without one.
    pub fn namespaces(&self) -> &BTreeSet<Name> {
        self.namespaces.get_or_init(|| {
            let objects = &self.snapshot.objects;
            let keys = (objects.clusters.keys())
                .chain(objects.pools.keys())
                .chain(objects.addons.keys())
                .chain(objects.backups.keys());
            keys.filter_map(|key| key.namespace.clone()).collect()
        })
    }

    /// Those that a cluster runs.
    pub fn releases(&self) -> &BTreeSet<Name> {
        let of = |summary: &Summary| summary.release.clone();
        self.releases
            .get_or_init(|| self.fleet().iter().filter_map(of).collect())
    }

    fn narrowed_to(&self, sight: &Sight) -> Arc<Self> {
        let is_seen = |kind, key: &Key| sight.covers(kind, key.namespace.as_ref());
        let mut unreadable = self.snapshot.unreadable.clone();
        unreadable.retain(|subject, _| is_seen(subject.kind, &subject.key));
        let unseen = sight
            .0
            .iter()
            .filter(|(_, namespaces)| namespaces.is_empty());
        Self::of(Snapshot {
            objects: self.snapshot.objects.only(is_seen),
            unreadable,
            hidden: unseen.map(|(kind, _)| *kind).collect(),
        })
    }
}

/// The views since the store last changed. None is made until a page needs it.
pub(crate) struct Views {
    backend: Arc<dyn Backend>,
    held: Mutex<HashMap<Sight, Arc<View>>>,
    renewals: watch::Sender<()>,
}

impl Views {
    pub(super) fn new(backend: Arc<dyn Backend>) -> Self {
        let (held, renewals) = Default::default();
        Self {
            backend,
            held,
            renewals,
        }
    }

    fn held(&self) -> MutexGuard<'_, HashMap<Sight, Arc<View>>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, sight: &Sight) -> Arc<View> {
        let mut held = self.held();
        let whole = held.entry(Sight::default());
        let whole = whole
            .or_insert_with(|| View::of(self.backend.snapshot()))
            .clone();
        held.entry(sight.clone())
            .or_insert_with(|| whole.narrowed_to(sight))
            .clone()
    }

    /// Wakes its holder when views may differ from the last ones.
    pub fn renewals(&self) -> watch::Receiver<()> {
        self.renewals.subscribe()
    }

    /// Drops the views whenever the store has changed.
    pub async fn renew(&self) -> Infallible {
        let mut changes = self.backend.changes();
        loop {
            let _ = changes.changed().await;
            tokio::time::sleep(GATHER).await;
            changes.mark_unchanged();
            self.held().clear();
            self.renewals.send_replace(());
            tokio::time::sleep(PACE - GATHER).await;
        }
    }
}
