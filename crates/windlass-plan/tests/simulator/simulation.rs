//! The hub's loop, with every delay, crash and late write under a seed's control.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use windlass_api::objects::Judged;
use windlass_api::protocol::Assignment;
use windlass_api::{Architecture, Uid};
use windlass_plan::model::{Hosts, Store, key_of};
use windlass_plan::{Action, Contact, World, plan};

use crate::trace::Trace;
use crate::{invariants, scopes, users};

pub struct Simulation {
    pub random: StdRng,
    pub now: Timestamp,
    pub store: Store,
    pub hosts: Hosts,
    /// What the hub believes.
    pub world: World,
    pub announced: Vec<String>,
    /// The objects whose finalizers a user has removed, with which the hub's promises about them end.
    pub forced: BTreeSet<Uid>,
    /// The joined hosts that stay off, whatever happens.
    pub broken: BTreeSet<Uid>,
    /// The VMs that have been down, and so may have been given up without a drain.
    pub died: BTreeSet<Uid>,
    /// Whether hosts lose power and fall silent at random.
    pub hosts_fail: bool,
    wake: Option<Timestamp>,
    assignments: BTreeMap<Uid, Assignment>,
    /// The writes that the hub waits to see before it plans again.
    unseen: Vec<Action>,
    /// What a killed hub had sent and the store has yet to handle.
    in_flight: Vec<Action>,
    last: Option<scopes::Last>,
    trace: Option<Trace>,
}

impl Simulation {
    pub fn new(seed: u64) -> Self {
        let mut simulation = Self {
            random: StdRng::seed_from_u64(seed),
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            store: Store::default(),
            hosts: Hosts {
                stops_kubelet: Some(|it| {
                    it.kubelet.get("maxPods") == Some(&users::FATAL_MAX_PODS.into())
                }),
                ..Hosts::default()
            },
            world: World::new("10.77.0.0/16".parse().ok(), Architecture::Amd64),
            announced: Vec::new(),
            forced: BTreeSet::new(),
            broken: BTreeSet::new(),
            died: BTreeSet::new(),
            hosts_fail: true,
            wake: None,
            assignments: BTreeMap::new(),
            unseen: Vec::new(),
            in_flight: Vec::new(),
            last: None,
            trace: Trace::if_asked_for(),
        };
        users::install_built_ins(&mut simulation);
        simulation
    }

    pub fn random_step(&mut self) {
        match self.random.random_range(0..35) {
            0..5 => users::random_edit(self),
            5 => crate::mistakes::random_risk(self),
            _ => self.random_fault_or_progress(),
        }
    }

    pub fn random_fault_or_progress(&mut self) {
        self.now += SignedDuration::from_millis(self.random.random_range(0..3000));
        self.hosts.enrol(&mut self.store, self.now);
        self.hosts.send_backups(&mut self.store, self.now);
        // Each watch lags by itself, so the hub sees mixes of old and new that the store never held.
        self.store.deliver(&mut self.world, |waiting| {
            self.random.random_range(0..=waiting * 2).min(waiting)
        });
        for host in self.hosts.all.keys().copied().collect::<Vec<_>>() {
            match self.random.random_range(0..100) {
                0 | 1 if !self.hosts_fail => {}
                0 => self.power_off(host),
                1 => drop(self.world.contacts.insert(host, Contact::Silent)),
                // It works on with the orders that it has, out of the hub's hearing.
                60..70 if self.hosts.all[&host].is_on => drop(self.hosts.work(host)),
                2..60 => _ = self.sync(host),
                _ => {}
            }
        }
        invariants::check_state(self);
        if self.random.random_ratio(1, 3) {
            self.land_late_writes();
        }
        if self
            .unseen
            .iter()
            .all(|action| action.shows_in(&self.world))
        {
            let crashes = self.random.random_ratio(1, 12);
            self.pass(crashes);
        }
    }

    /// Runs without faults until nothing happens, and then checks that planning again changes nothing.
    pub fn settle(&mut self) {
        self.land_late_writes();
        let mut quiet = 0;
        for _ in 0..2000 {
            self.store.deliver(&mut self.world, |waiting| waiting);
            assert_eq!(
                self.unseen
                    .iter()
                    .find(|action| !action.shows_in(&self.world)),
                None,
                "a write changed nothing"
            );
            // The planner is pure, so after a plan with no action only news can lead to another plan.
            let is_quiet = (!self.hear_everything() && quiet > 0) || self.pass(false) == 0;
            quiet = if is_quiet { quiet + 1 } else { 0 };
            // Only the short pauses of a rollout or an upgrade are sat out.
            let is_upgrading = self
                .world
                .objects
                .clusters
                .values()
                .any(|cluster| cluster.upgrade().is_some());
            let is_rolling = is_upgrading
                || self
                    .world
                    .objects
                    .pools
                    .values()
                    .any(|pool| pool.rollout().is_some());
            let pause = SignedDuration::from_secs(if is_upgrading { 15 } else { 10 });
            match self
                .wake
                .filter(|wake| is_rolling && *wake <= self.now + pause)
            {
                _ if quiet < 6 => {}
                Some(wake) => (self.now, quiet) = (wake, 0),
                None => return invariants::check_indexes(self),
            }
        }
        panic!(
            "the planner never rests: {:?}",
            plan(&self.world, self.now).actions
        );
    }

    /// Takes one step without faults, but for a crash of the hub if that is asked for.
    pub fn step(&mut self, crashes: bool) -> usize {
        self.hear_everything();
        self.pass(crashes)
    }

    /// Lets every host work and call. Says whether the hub has learnt anything.
    fn hear_everything(&mut self) -> bool {
        let version = self.store.version;
        self.hosts.enrol(&mut self.store, self.now);
        self.hosts.send_backups(&mut self.store, self.now);
        self.store.deliver(&mut self.world, |waiting| waiting);
        let hosts = Vec::from_iter(self.hosts.all.keys().copied());
        let news = hosts.into_iter().filter(|host| self.sync(*host)).count();
        invariants::check_state(self);
        news > 0 || self.store.version != version
    }

    /// Plans once and carries the plan out in any order. A crash comes after any number of its actions.
    fn pass(&mut self, crashes: bool) -> usize {
        self.trace
            .iter_mut()
            .for_each(|trace| trace.print_changes(&self.store.objects, self.now));
        let plan = plan(&self.world, self.now);
        assert!(
            plan.wake.is_none_or(|wake| wake > self.now),
            "the planner asks to be woken in the past"
        );
        self.last
            .take()
            .iter()
            .for_each(|last| scopes::check(last, &self.world, self.now, &plan));
        let mut actions: Vec<_> = plan.actions.into_iter().map(|(_, action)| action).collect();
        // With no cluster that is ready, a scope leaves nothing out.
        self.last =
            (!crashes && self.world.objects.clusters.values().any(Judged::is_ready)).then(|| {
                scopes::Last {
                    world: self.world.clone(),
                    assignments: plan.assignments.clone(),
                    actions: actions.clone(),
                    wake: plan.wake,
                }
            });
        let count = actions.len();
        (self.assignments, self.wake) = (plan.assignments, plan.wake);
        self.unseen.clear();
        actions.shuffle(&mut self.random);
        let lost = actions.split_off(if crashes {
            self.random.random_range(0..=count)
        } else {
            count
        });
        actions.into_iter().for_each(|action| self.perform(action));
        if crashes {
            self.in_flight.extend(
                lost.into_iter()
                    .filter(|action| action.target().is_some())
                    .take(2),
            );
            self.restart_hub();
        }
        count
    }

    fn land_late_writes(&mut self) {
        let unseen = std::mem::take(&mut self.unseen);
        std::mem::take(&mut self.in_flight)
            .into_iter()
            .for_each(|action| self.perform(action));
        self.unseen = unseen;
    }

    pub fn restart_hub(&mut self) {
        self.store.deliver(&mut self.world, |waiting| waiting);
        self.world.contacts.clear();
        self.world.fetches.clear();
        self.world.vms.clear();
        self.assignments.clear();
        self.unseen.clear();
    }

    fn perform(&mut self, action: Action) {
        invariants::check_action(self, &action);
        if let Action::Announce(_, finding) = &action {
            self.announced.push(finding.code.clone());
        }
        self.hosts.perform(&action, &mut self.world);
        let is_written = self.store.perform(&action, self.now);
        self.unseen.extend(is_written.then_some(action));
        invariants::check_state(self);
    }

    pub fn power_off(&mut self, host: Uid) {
        self.died.extend(self.hosts.vms.get(&host));
        self.hosts.power_off(host, &mut self.world);
    }

    /// A host works whether or not the hub knows it, and talks to the hub only if it does. Says whether the hub
    /// has learnt anything.
    fn sync(&mut self, uid: Uid) -> bool {
        let host = self.hosts.all.get_mut(&uid).unwrap();
        // A real hub finds this out in time, even if it has just started.
        let has_fallen_silent = !host.is_on
            && self.hosts.vms.contains(&uid)
            && self.world.contacts.insert(uid, Contact::Silent) != Some(Contact::Silent);
        host.is_on |= host.made_for.is_none() && !self.broken.contains(&uid);
        if !host.is_on {
            return has_fallen_silent;
        }
        let is_known = self
            .world
            .objects
            .hosts
            .with_uid(uid)
            .is_some_and(|it| it.spec.key == Some(key_of(uid)));
        let is_news = |offered: &&Assignment| {
            (&offered.machines, &offered.wipes, &offered.probes)
                != (&host.machines, &host.wiped, &host.probes)
        };
        if let Some(assignment) = self
            .assignments
            .get(&uid)
            .filter(|_| is_known)
            .filter(is_news)
            .cloned()
        {
            assignment
                .wipes
                .iter()
                .for_each(|machine| invariants::check_destruction(self, uid, *machine));
            for (machine, offered) in &assignment.machines {
                invariants::check_assignment(&self.hosts, uid, *machine, offered);
            }
            self.hosts.obey(uid, assignment);
            invariants::check_state(self);
        }
        let contact = Contact::Reporting(self.hosts.work(uid).into());
        let is_news = is_known && self.world.contacts.get(&uid) != Some(&contact);
        self.world
            .contacts
            .extend(is_news.then_some((uid, contact)));
        if is_news {
            invariants::check_state(self);
        }
        is_news || has_fallen_silent
    }
}
