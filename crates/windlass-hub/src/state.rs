//! What the hub holds in memory. All of it is rebuilt after a restart.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use windlass_api::objects::{Host, Provider};
use windlass_api::protocol::{Assignment, Issued, LogRequest, SILENCE, Serial};
use windlass_api::{Digest, Meta, Uid};
use windlass_plan::{Contact, Scope, World};

use crate::timeline::Timelines;

/// The lines of a log, or why there are none.
pub(crate) type Log = Result<Vec<String>, String>;

pub(crate) struct State {
    pub world: World,
    /// By the Host's UID.
    pub lines: HashMap<Uid, Line>,
    pub hosts_by_key: HashMap<Digest, Uid>,
    /// Whether any Host may have changed since that index was made.
    pub may_have_other_hosts: bool,
    /// Whether this hub has had nothing left to write at least once, so that no status is its predecessor's.
    pub has_settled: bool,
    /// While the hub is paused: what each agent says that it runs, by its key.
    pub recalled: Option<BTreeMap<Digest, Assignment>>,
    pub timelines: Timelines,
    /// What has changed since the last plan. Planning takes it while it only reads the rest.
    scope: Mutex<Scope>,
    serial: Serial,
}

/// The hub's side of its conversation with one host.
pub(crate) struct Line {
    pub mail: watch::Sender<Mail>,
    /// The run and number of the agent's latest call.
    pub last_call: Option<(Uid, u64)>,
    /// When that call came, or else when this hub began to listen for it.
    pub heard: Instant,
    /// The operators who wait for a log from this host.
    pub readers: HashMap<Uid, oneshot::Sender<Log>>,
}

/// What waits for an agent's next call.
pub(crate) struct Mail {
    pub issued: Issued,
    pub logs: Vec<LogRequest>,
}

impl State {
    /// Returns what had changed until now.
    pub fn replace_scope(&self, scope: Scope) -> Scope {
        std::mem::replace(
            &mut self.scope.lock().unwrap_or_else(PoisonError::into_inner),
            scope,
        )
    }

    /// Forgets the hosts that are gone, and knows the others by their keys.
    fn index_hosts(&mut self) {
        let hosts = &self.world.objects.hosts;
        self.lines.retain(|host, _| hosts.with_uid(*host).is_some());
        self.world
            .contacts
            .retain(|host, _| hosts.with_uid(*host).is_some());
        self.world
            .vms
            .retain(|host, _| hosts.with_uid(*host).is_some());
        // Deleting a joined Host revokes it, whatever finalizers keep the object.
        let is_revoked = |host: &Host| host.spec.provider == Provider::Joined && host.is_deleting();
        self.hosts_by_key = self
            .world
            .objects
            .hosts
            .values()
            .filter(|host| !is_revoked(host))
            .filter_map(|host| Some((host.spec.key?, host.id())))
            .collect();
    }

    /// Hands out the assignments that have changed.
    pub fn publish(&mut self, assignments: BTreeMap<Uid, Assignment>) {
        if std::mem::take(&mut self.may_have_other_hosts) {
            self.index_hosts();
        }
        self.timelines.tidy(&self.world.objects);
        for (host, assignment) in assignments {
            let line = self.lines.get(&host);
            if line.is_some_and(|line| line.mail.borrow().issued.assignment == assignment) {
                continue;
            }
            self.serial.change += 1;
            let issued = Issued {
                serial: self.serial,
                assignment,
            };
            match line {
                Some(line) => line.mail.send_modify(|mail| mail.issued = issued),
                None => {
                    let mail = watch::Sender::new(Mail {
                        issued,
                        logs: Vec::new(),
                    });
                    self.lines.insert(
                        host,
                        Line {
                            mail,
                            last_call: None,
                            heard: Instant::now(),
                            readers: HashMap::new(),
                        },
                    );
                }
            }
        }
    }
}

/// The state, and word of each change to it.
pub(crate) struct Shared(watch::Sender<State>);

impl Shared {
    pub fn new(world: World, term: u64, is_paused: bool) -> Self {
        let (lines, hosts_by_key) = Default::default();
        Self(watch::Sender::new(State {
            world,
            lines,
            hosts_by_key,
            may_have_other_hosts: true,
            timelines: Timelines::default(),
            scope: Scope::Everything.into(),
            has_settled: is_paused,
            recalled: is_paused.then(BTreeMap::new),
            serial: Serial { term, change: 0 },
        }))
    }

    pub fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.0.borrow())
    }

    /// Changes the state, and has the hub plan again.
    pub fn change(&self, change: impl FnOnce(&mut State)) {
        self.change_if(|state| {
            state.may_have_other_hosts = true;
            change(state);
            true
        });
    }

    /// Changes the state, and has the hub plan again only if `change` returns true.
    pub fn change_if(&self, change: impl FnOnce(&mut State) -> bool) {
        self.change_within(|state, scope| {
            let has_changed = change(state);
            if has_changed {
                *scope = Scope::Everything;
            }
            has_changed
        });
    }

    /// The same, for a change that adds to the scope all that it reaches.
    pub fn change_within(&self, change: impl FnOnce(&mut State, &mut Scope) -> bool) {
        self.0.send_if_modified(|state| {
            let mut scope = state.replace_scope(Scope::Everything);
            let has_changed = change(state, &mut scope);
            state.replace_scope(scope);
            has_changed
        });
    }

    pub fn changes(&self) -> watch::Receiver<State> {
        self.0.subscribe()
    }

    /// Whether `condition` came to hold within `patience`.
    pub async fn until(&self, patience: Duration, condition: impl FnMut(&State) -> bool) -> bool {
        tokio::time::timeout(patience, async {
            self.changes().wait_for(condition).await.is_ok()
        })
        .await
        .unwrap_or(false)
    }

    /// Marks the hosts whose agents have stopped calling.
    pub async fn notice_silence(&self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            self.change_if(|State { world, lines, .. }| {
                let silent = lines
                    .iter()
                    .filter(|(_, line)| line.heard.elapsed() > SILENCE);
                silent
                    .filter(|(host, _)| {
                        world.contacts.insert(**host, Contact::Silent) != Some(Contact::Silent)
                    })
                    .count()
                    > 0
            });
        }
    }
}
