//! The hub's loop, with every delay, crash and late write under a seed's control.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use windlass_api::{Architecture, Digest, Meta, Uid, protocol::Assignment};
use windlass_plan::{Action, Contact, Fetch, Sandbox, World, plan};

use crate::{
    hosts::{Host, Hosts},
    invariants,
    store::Store,
    users,
};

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
    assignments: BTreeMap<Uid, Assignment>,
    /// The writes that the hub waits to see before it plans again.
    unseen: Vec<Action>,
    /// What a killed hub had sent and the store has yet to handle.
    in_flight: Vec<Action>,
}

pub fn key_of(host: Uid) -> Digest {
    Digest([*host.0.as_bytes(); 2].concat().try_into().unwrap())
}

impl Simulation {
    pub fn new(seed: u64) -> Self {
        let mut simulation = Self {
            random: StdRng::seed_from_u64(seed),
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            store: Store::default(),
            hosts: Hosts::default(),
            world: World::new("10.77.0.0/16".parse().ok(), Architecture::Amd64),
            announced: Vec::new(),
            forced: BTreeSet::new(),
            broken: BTreeSet::new(),
            assignments: BTreeMap::new(),
            unseen: Vec::new(),
            in_flight: Vec::new(),
        };
        users::install_built_ins(&mut simulation);
        simulation
    }

    pub fn random_step(&mut self) {
        if self.random.random_ratio(1, 7) { users::random_edit(self) } else { self.random_fault_or_progress() }
    }

    pub fn random_fault_or_progress(&mut self) {
        self.now += SignedDuration::from_millis(self.random.random_range(0..3000));
        // Each watch lags by itself, so the hub sees mixes of old and new that the store never held.
        self.store.deliver(&mut self.world, |waiting| self.random.random_range(0..=waiting * 2).min(waiting));
        for host in self.hosts.all.keys().copied().collect::<Vec<_>>() {
            match self.random.random_range(0..100) {
                0 => self.power_off(host),
                1 => drop(self.world.contacts.insert(host, Contact::Silent)),
                // It works on with the orders that it has, out of the hub's hearing.
                60..70 if self.hosts.all[&host].is_on => drop(self.hosts.work(host)),
                2..60 => self.sync(host),
                _ => {}
            }
        }
        if self.random.random_ratio(1, 3) {
            self.land_late_writes();
        }
        if self.unseen.iter().all(|action| action.shows_in(&self.world)) {
            let crashes = self.random.random_ratio(1, 12);
            self.pass(crashes);
        }
    }

    /// Runs without faults until nothing happens, and then checks that planning again changes nothing.
    pub fn settle(&mut self) {
        self.land_late_writes();
        let mut quiet = 0;
        for _ in 0..300 {
            self.store.deliver(&mut self.world, |waiting| waiting);
            assert!(self.unseen.iter().all(|action| action.shows_in(&self.world)), "a write changed nothing");
            quiet = if self.step(false) == 0 { quiet + 1 } else { 0 };
            if quiet == 6 {
                return;
            }
        }
        panic!("the planner never rests: {:#?}", plan(&self.world, self.now).actions);
    }

    /// Takes one step without faults, but for a crash of the hub if that is asked for.
    pub fn step(&mut self, crashes: bool) -> usize {
        self.store.deliver(&mut self.world, |waiting| waiting);
        self.hosts.all.keys().copied().collect::<Vec<_>>().into_iter().for_each(|host| self.sync(host));
        self.pass(crashes)
    }

    /// Plans once and carries the plan out in any order. A crash comes after any number of its actions.
    fn pass(&mut self, crashes: bool) -> usize {
        let plan = plan(&self.world, self.now);
        assert!(plan.wake.is_none_or(|wake| wake > self.now), "the planner asks to be woken in the past");
        let mut actions: Vec<_> = plan.actions.into_iter().map(|(_, action)| action).collect();
        let count = actions.len();
        self.assignments = plan.assignments;
        self.unseen.clear();
        actions.shuffle(&mut self.random);
        let lost = actions.split_off(if crashes { self.random.random_range(0..=count) } else { count });
        actions.into_iter().for_each(|action| self.perform(action));
        if crashes {
            self.in_flight.extend(lost.into_iter().filter(|action| action.target().is_some()).take(2));
            self.restart_hub();
        }
        count
    }

    fn land_late_writes(&mut self) {
        let unseen = std::mem::take(&mut self.unseen);
        std::mem::take(&mut self.in_flight).into_iter().for_each(|action| self.perform(action));
        self.unseen = unseen;
    }

    pub fn restart_hub(&mut self) {
        self.store.deliver(&mut self.world, |waiting| waiting);
        self.world.contacts.clear();
        self.world.fetches.clear();
        self.assignments.clear();
        self.unseen.clear();
    }

    fn perform(&mut self, action: Action) {
        invariants::check_action(self, &action);
        let is_written = match action.clone() {
            Action::Write(how, object) => self.store.write(how, object, self.now),
            Action::CreateKeys(cluster) => self.store.set_keys(cluster.uid, Some(cluster.subject().key)),
            Action::DeleteKeys(cluster, _) => self.store.set_keys(cluster, None),
            Action::Announce(_, finding) => return self.announced.push(finding.code),
            Action::FetchRelease(release) => return self.world.fetches.extend([(release.uid, Fetch::Done)]),
            Action::StartSandbox(host) => {
                let spec = &self.world.objects.hosts[&host.subject().key].spec;
                let (machine, address) = (Some(spec.bindings[0].machine.uid), spec.address.unwrap());
                self.hosts.all.entry(host.uid).or_insert(Host::new(machine, address)).is_on = true;
                self.world.sandboxes.insert(host.uid, Sandbox { machine, address, running: Some(key_of(host.uid)) });
                false
            }
            Action::StopSandbox(host) => return self.power_off(host),
            Action::DestroySandbox(host) => {
                self.hosts.all.remove(&host);
                self.world.sandboxes.remove(&host);
                self.world.contacts.remove(&host);
                false
            }
        };
        self.unseen.extend(is_written.then_some(action));
        invariants::check_state(self);
    }

    pub fn power_off(&mut self, host: Uid) {
        self.hosts.all.get_mut(&host).unwrap().is_on = false;
        match self.world.sandboxes.get_mut(&host) {
            Some(sandbox) => {
                sandbox.running = None;
                self.world.contacts.remove(&host);
            }
            None => drop(self.world.contacts.insert(host, Contact::Silent)),
        }
    }

    /// A host works whether or not the hub knows it, and talks to the hub only if it does.
    fn sync(&mut self, uid: Uid) {
        let host = self.hosts.all.get_mut(&uid).unwrap();
        host.is_on |= host.made_for.is_none() && !self.broken.contains(&uid);
        if !host.is_on {
            return;
        }
        let is_known = self.world.objects.hosts.values().any(|it| it.id() == uid && it.spec.key == Some(key_of(uid)));
        if let Some(Assignment { machines, wipes, probes }) = self.assignments.get(&uid).filter(|_| is_known).cloned() {
            wipes.iter().for_each(|machine| invariants::check_destruction(self, uid, *machine));
            let host = self.hosts.all.get_mut(&uid).unwrap();
            host.machines.retain(|machine, _| !wipes.contains(machine));
            (host.wiped, host.probes) = (wipes, probes);
            for (machine, assignment) in machines {
                invariants::check_assignment(host, machine, &assignment);
                host.machines.insert(machine, assignment);
            }
            invariants::check_state(self);
        }
        let report = self.hosts.work(uid);
        self.world.contacts.extend(is_known.then_some((uid, Contact::Reporting(report.into()))));
    }
}
