//! One pass over the world: collects actions, and remembers what they are about to take.

use std::net::Ipv4Addr;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use ipnet::Ipv4Net;
use jiff::{SignedDuration, Timestamp};
use windlass_api::objects::{Health, Judged, Object};
use windlass_api::{FINALIZER, Finding, Meta, Subject, Uid};

use crate::placement::{Demand, Market};
use crate::view::View;
use crate::{Action, Code, Plan, Wait, Write, health};

/// A step's result, or what it waits for.
pub(crate) type Step<T = ()> = Result<T, Wait>;

pub(crate) struct Pass<'v> {
    pub view: &'v View<'v>,
    pub claimed: HashSet<Ipv4Addr>,
    pub pod_ranges: HashMap<Uid, HashSet<Ipv4Net>>,
    pub api_ports: HashSet<u16>,
    /// The clusters that have had a replica placed. The next one must see which zone that went to.
    pub placing: HashSet<Uid>,
    /// Why Services do not get what they ask for, by the UIDs of cluster and Service.
    pub refusals: HashMap<(Uid, Uid), Finding>,
    /// The Machines that may now be drained for their host's maintenance.
    pub draining: HashSet<Uid>,
    /// The Hosts whose agents are now to be told to become the hub's binary.
    pub upgrading: HashSet<Uid>,
    pub markets: HashMap<Demand, Rc<Market<'v>>>,
    written: HashSet<Subject>,
    plan: Plan,
}

/// Any kind of object.
pub(crate) trait Stored: Meta + Clone + PartialEq + Into<Object> {}
impl<T: Meta + Clone + PartialEq + Into<Object>> Stored for T {}

impl<'v> Pass<'v> {
    pub fn new(view: &'v View<'v>) -> Self {
        let (claimed, pod_ranges, api_ports, placing, refusals, draining, upgrading, written, plan) =
            Default::default();
        Self {
            view,
            markets: HashMap::default(),
            claimed,
            pod_ranges,
            api_ports,
            placing,
            refusals,
            draining,
            upgrading,
            written,
            plan,
        }
    }

    pub fn finish(self) -> Plan {
        self.plan
    }

    pub fn act(&mut self, on_behalf_of: Uid, action: Action) {
        if action
            .target()
            .is_none_or(|target| self.written.insert(target))
        {
            self.plan.actions.push((on_behalf_of, action));
        }
    }

    /// Whether this pass already writes `object`, so that another write to it must wait for the next.
    pub fn writes(&self, object: &impl Meta) -> bool {
        self.written.contains(&object.subject())
    }

    /// Whether `time` has come. If not, the plan asks to be made again then.
    pub fn has_come(&mut self, time: Timestamp) -> bool {
        if time > self.view.now {
            self.plan.wake = self.plan.wake.into_iter().chain([time]).min();
        }
        time <= self.view.now
    }

    /// Whether `seconds` have passed since `since`.
    pub fn has_lasted(&mut self, since: Timestamp, seconds: u32) -> bool {
        since
            .checked_add(SignedDuration::from_secs(seconds.into()))
            .is_ok_and(|due| self.has_come(due))
    }

    /// Creates a child that is held from the start.
    pub fn create(&mut self, owner: Uid, mut child: impl Stored) {
        child.meta_mut().finalizers = Some(vec![FINALIZER.into()]);
        self.act(owner, Action::Write(Write::Create, child.into()));
    }

    pub fn update(&mut self, changed: impl Stored) {
        self.act(changed.id(), Action::Write(Write::Update, changed.into()));
    }

    /// The store would refuse to delete an only copy, so that waits until its own rule has taken the mark off.
    pub fn delete(&mut self, object: &impl Stored) {
        let whole: Object = object.clone().into();
        if !object.is_deleting() && !whole.is_only_copy() {
            self.act(object.id(), Action::Write(Write::Delete, whole));
        }
    }

    /// Whether it is safe to make things for `object`. Until the hub's finalizer is stored, it is not.
    pub fn hold(&mut self, object: &impl Stored) -> bool {
        let safe = object.is_held() || object.is_deleting();
        if !safe {
            let mut held = object.clone();
            held.meta_mut()
                .finalizers
                .get_or_insert_default()
                .push(FINALIZER.into());
            self.act(object.id(), Action::Write(Write::Finalizers, held.into()));
        }
        safe
    }

    /// Lets an object that is being deleted go.
    pub fn let_go(&mut self, object: &impl Stored) {
        if object.is_held() {
            let mut free = object.clone();
            free.meta_mut()
                .finalizers
                .get_or_insert_default()
                .retain(|finalizer| finalizer != FINALIZER);
            self.act(object.id(), Action::Write(Write::Finalizers, free.into()));
        }
    }

    /// Records what `object` waits for, in `health`. With nothing to wait for, a deleted object is let go.
    pub fn judge(
        &mut self,
        object: &impl Stored,
        health: &mut Health,
        waits: impl IntoIterator<Item = Wait>,
    ) {
        let mut waits = Vec::from_iter(waits);
        if object.is_deleting() && waits.is_empty() {
            self.let_go(object);
            let others = object
                .meta()
                .finalizers
                .iter()
                .flatten()
                .filter(|finalizer| *finalizer != FINALIZER);
            waits.push(Wait::new(Code::ForeignFinalizer).evidence(others.cloned()));
        }
        if let Some(error) = self.view.world.failures.get(&object.id()) {
            waits.insert(0, Wait::failure_of(&object.subject(), error));
        }
        let verdict = health::judge(
            health,
            &object.subject(),
            object.meta().generation,
            &waits,
            self.view.now,
        );
        *health = verdict.health;
        self.plan.wake = self
            .plan
            .wake
            .into_iter()
            .chain(verdict.next_deadline)
            .min();
        if !self.written.contains(&object.subject()) {
            for finding in verdict.newly_overdue {
                self.act(object.id(), Action::Announce(object.reference(), finding));
            }
        }
    }

    /// For a part of a frozen cluster, whose status would otherwise go on saying what the backup says.
    pub fn leave_frozen(&mut self, object: &(impl Stored + Judged)) {
        let mut judged = object.clone();
        self.judge(object, judged.health_mut(), [Wait::new(Code::Frozen)]);
        self.record(object, judged);
    }

    /// Stores the status of `judged` if it is news.
    pub fn record<T: Stored>(&mut self, seen: &T, judged: T) {
        if judged != *seen {
            self.act(seen.id(), Action::Write(Write::Status, judged.into()));
        }
    }
}

/// Waits for `object` unless its stored status says that it is ready.
pub(crate) fn ready(object: &impl Judged) -> Step {
    if object.is_ready() {
        Ok(())
    } else {
        Err(Wait::on(object))
    }
}
