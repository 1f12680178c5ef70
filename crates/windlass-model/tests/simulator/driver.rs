//! The hub's loop, with every delay, crash and late write under a seed's control.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use windlass_api::objects::{Judged, Object};
use windlass_api::protocol::Assignment;
use windlass_api::{Architecture, HostId, Meta};
use windlass_model::{Hosts, Store, key_of};
use windlass_plan::{Action, Contact, World, plan};

use crate::simulation::{Announcer, Simulation};
use crate::trace::Trace;
use crate::{invariants, scopes, users};

impl Simulation {
    pub fn new(seed: u64) -> Self {
        let mut simulation = Self {
            random: StdRng::seed_from_u64(seed),
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            store: Store::default(),
            hosts: Hosts {
                stops_kubelet: Some(users::is_fatal),
                ..Hosts::default()
            },
            world: World::new("10.77.0.0/16".parse().ok(), Architecture::Amd64),
            announced: Vec::new(),
            decided: Vec::new(),
            forced: BTreeSet::new(),
            broken: BTreeSet::new(),
            died: BTreeSet::new(),
            first_ids: BTreeMap::new(),
            hosts_fail: true,
            announcer: [
                Announcer::Segment,
                Announcer::Avi,
                Announcer::Segment,
                Announcer::Bgp,
            ][seed as usize % 4],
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
        self.hosts
            .send_backups(&self.store, &mut self.world, self.now);
        // Each watch lags by itself, so the hub sees mixes of old and new that the store never held.
        self.store.deliver(&mut self.world, |waiting| {
            self.random.random_range(0..=waiting * 2).min(waiting)
        });
        for host in self.hosts.all.keys().copied().collect::<Vec<_>>() {
            match self.random.random_range(0..100) {
                0 | 1 if !self.hosts_fail => {}
                0 => self.power_off(host),
                1 => {
                    self.world.contacts.insert(host, Contact::Silent);
                }
                // It works on with the orders that it has, out of the hub's hearing.
                60..70 if self.hosts.all[&host].is_on => {
                    self.hosts.work(host);
                }
                2..60 => {
                    self.sync(host);
                }
                _ => {}
            }
        }
        invariants::check_state(self);
        if self.random.random_ratio(1, 3) {
            self.land_late_writes();
        }
        if self.first_unseen().is_none() {
            let crashes = self.random.random_ratio(1, 12);
            self.pass(crashes);
        }
    }

    fn first_unseen(&self) -> Option<&Action> {
        let mut writes = self.unseen.iter();
        writes.find(|action| !action.shows_in(&self.world))
    }

    /// Runs without faults until nothing happens, and then checks that planning again changes nothing.
    pub fn settle(&mut self) {
        self.land_late_writes();
        let mut quiet = 0;
        for _ in 0..2000 {
            self.store.deliver(&mut self.world, |waiting| waiting);
            assert_eq!(self.first_unseen(), None, "a write changed nothing");
            // The planner is pure, so after a plan with no action only news can lead to another plan.
            let is_quiet = (!self.hear_everything() && quiet > 0) || self.pass(false) == 0;
            quiet = if is_quiet { quiet + 1 } else { 0 };
            if quiet < 6 {
                continue;
            }
            let Some(wake) = self.end_of_pause() else {
                return invariants::check_indexes(self);
            };
            self.now = wake;
            quiet = 0;
        }
        let actions = plan(&self.world, self.now).actions;
        panic!("the planner never rests: {actions:?}");
    }

    /// Only the short pauses of a rollout, an upgrade, a rotation or a pool that shrinks are sat out.
    fn end_of_pause(&self) -> Option<Timestamp> {
        let objects = &self.world.objects;
        let follows_pods = objects
            .pools
            .values()
            .any(|it| it.spec.autoscaling.is_some());
        let seconds = if objects.clusters.values().any(|it| it.rotation().is_some()) {
            70
        } else if follows_pods || !objects.templates.is_empty() {
            30
        } else if objects
            .clusters
            .values()
            .any(|cluster| cluster.upgrade().is_some())
        {
            15
        } else if objects.pools.values().any(|pool| pool.rollout().is_some()) {
            10
        } else {
            return None;
        };
        let latest = self.now + SignedDuration::from_secs(seconds);
        self.wake.filter(|wake| *wake <= latest)
    }

    /// Takes this many steps without faults.
    pub fn steps(&mut self, count: usize) {
        for _ in 0..count {
            self.step(false);
        }
    }

    /// Takes one step without faults, but for a crash of the hub if that is asked for.
    pub fn step(&mut self, crashes: bool) -> usize {
        self.hear_everything();
        self.pass(crashes)
    }

    /// Lets every host work and call. Says whether the hub has learnt anything.
    fn hear_everything(&mut self) -> bool {
        let version = self.store.version;
        let backups = self.world.stored_backups.len();
        self.hosts.enrol(&mut self.store, self.now);
        self.hosts
            .send_backups(&self.store, &mut self.world, self.now);
        self.store.deliver(&mut self.world, |waiting| waiting);
        let hosts = Vec::from_iter(self.hosts.all.keys().copied());
        let news = hosts.into_iter().filter(|host| self.sync(*host)).count();
        invariants::check_state(self);
        news > 0 || self.store.version != version || self.world.stored_backups.len() != backups
    }

    /// Plans once and carries the plan out in any order. A crash comes after any number of its actions.
    fn pass(&mut self, crashes: bool) -> usize {
        if let Some(trace) = &mut self.trace {
            trace.print_changes(&self.store.objects, self.now);
        }
        let plan = plan(&self.world, self.now);
        assert!(
            plan.wake.is_none_or(|wake| wake > self.now),
            "the planner asks to be woken in the past"
        );
        invariants::check_reasons(&plan);
        if let Some(last) = self.last.take() {
            scopes::check(&last, &self.world, self.now, &plan);
        }
        let mut actions: Vec<_> = plan.actions.into_iter().map(|(_, action)| action).collect();
        // With no cluster that is ready, a scope leaves nothing out.
        if !crashes && self.world.objects.clusters.values().any(Judged::is_ready) {
            self.last = Some(scopes::Last {
                world: self.world.clone(),
                assignments: plan.assignments.clone(),
                actions: actions.clone(),
                wake: plan.wake,
            });
        }
        let count = actions.len();
        self.assignments = plan.assignments;
        self.wake = plan.wake;
        self.unseen.clear();
        actions.shuffle(&mut self.random);
        let mut lost = Vec::new();
        if crashes {
            lost = actions.split_off(self.random.random_range(0..=count));
        }
        for action in actions {
            self.perform(action);
        }
        for decision in plan.decisions {
            let mut written = self.unseen.iter().filter_map(Action::target);
            if written.any(|subject| subject == decision.write) {
                self.decided.push(decision);
            }
        }
        if crashes {
            let writes = lost.into_iter().filter(|action| action.target().is_some());
            self.in_flight.extend(writes.take(2));
            self.restart_hub();
        }
        count
    }

    fn land_late_writes(&mut self) {
        let unseen = std::mem::take(&mut self.unseen);
        for action in std::mem::take(&mut self.in_flight) {
            self.perform(action);
        }
        self.unseen = unseen;
    }

    pub fn restart_hub(&mut self) {
        self.store.deliver(&mut self.world, |waiting| waiting);
        self.world.contacts.clear();
        self.world.fetches.clear();
        self.world.vms.clear();
        self.world.avi.clear();
        self.world.stored_backups.clear();
        self.assignments.clear();
        self.unseen.clear();
    }

    fn perform(&mut self, action: Action) {
        invariants::check_action(self, &action);
        if let Action::Announce(_, finding) = &action {
            self.announced.push(finding.code);
        }
        self.hosts.perform(&action, &mut self.world);
        if self.store.perform(&action, self.now) {
            if let Action::Write(_, Object::Cluster(cluster)) = &action
                && let Some(spare) = cluster.spare()
            {
                let mut others = self
                    .first_ids
                    .iter()
                    .filter(|(taker, _)| **taker != cluster.id());
                assert!(
                    others.all(|(_, taken)| *taken != spare.uid),
                    "two clusters take one spare"
                );
                self.first_ids.insert(cluster.id(), spare.uid);
            }
            self.unseen.push(action);
        }
        invariants::check_state(self);
    }

    pub fn power_off(&mut self, host: HostId) {
        self.died.extend(self.hosts.vms.get(&host));
        self.hosts.power_off(host, &mut self.world);
    }

    /// A host works whether or not the hub knows it, and talks to the hub only if it does. Says whether the hub
    /// has learnt anything.
    fn sync(&mut self, uid: HostId) -> bool {
        let host = self.hosts.all.get_mut(&uid).unwrap();
        // A real hub finds this out in time, even if it has just started.
        let has_fallen_silent = !host.is_on
            && self.hosts.vms.contains(&uid)
            && self.world.contacts.insert(uid, Contact::Silent) != Some(Contact::Silent);
        host.is_on |= host.made_for.is_none() && !self.broken.contains(&uid);
        if !host.is_on {
            return has_fallen_silent;
        }
        let stored = self.world.objects.hosts.with_uid(uid);
        let is_known = stored.is_some_and(|host| host.spec.key == Some(key_of(uid)));
        let is_news = |offered: &&Assignment| {
            offered.machines != host.machines
                || offered.wipes != host.wiped
                || offered.probes != host.probes
        };
        if is_known && let Some(assignment) = self.assignments.get(&uid).filter(is_news).cloned() {
            for machine in &assignment.wipes {
                invariants::check_destruction(self, uid, *machine);
            }
            for (machine, offered) in &assignment.machines {
                invariants::check_assignment(&self.hosts, uid, *machine, offered);
            }
            self.hosts.obey(uid, assignment);
            invariants::check_state(self);
        }
        let contact = Contact::Reporting(self.hosts.work(uid).into());
        let is_news = is_known && self.world.contacts.get(&uid) != Some(&contact);
        if is_news {
            self.world.contacts.insert(uid, contact);
            invariants::check_state(self);
        }
        is_news || has_fallen_silent
    }
}
