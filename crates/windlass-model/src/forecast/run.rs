//! One run of the planner against the model, with nothing going wrong, and the steps that it takes.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use kube::core::ObjectMeta;
use windlass_api::forecast::{Step, Verb};
use windlass_api::objects::{Announcer, Network, NodePool, Object, Part, Phase};
use windlass_api::{Code, HostId, Key, Kind, Meta, Reason, Subject};
use windlass_plan::{Action, Contact, Objects, Scope, World, Write, plan_within};

use super::change;
use super::present::hosts_like;
use super::reach::widen;
use crate::hosts::Hosts;
use crate::store::Store;

/// Far enough to see a weekly maintenance window open.
const HORIZON: SignedDuration = SignedDuration::from_hours(8 * 24);
/// An order and its echo take a few passes in which the planner has nothing to do.
const QUIET_PASSES: usize = 5;

pub(super) struct Run<'w> {
    real: &'w World,
    world: World,
    pub store: Store,
    hosts: Hosts,
    now: Timestamp,
    /// What is planned, and so whose hosts work. It grows by whatever the planner acts on.
    pub scope: Scope,
    /// Each with the cluster that it touches.
    pub steps: Vec<(Option<Key>, Step)>,
}

pub(super) fn cluster_of(objects: &Objects, object: &Object) -> Option<Key> {
    let cluster = match object {
        Object::Cluster(cluster) => cluster.subject(),
        Object::NodePool(pool) => pool.cluster_subject(),
        Object::NodePolicy(policy) => {
            let pool = objects.pools.get(&policy.pool_subject().key)?;
            pool.cluster_subject()
        }
        Object::Addon(addon) => addon.cluster_subject()?,
        Object::Machine(machine) => machine.cluster_subject(),
        _ => return None,
    };
    Some(cluster.key)
}

/// Whether one of its nodes is being drained, with no time after which that is forced.
fn has_unforced_drain(pool: &NodePool) -> bool {
    let mut nodes = pool
        .rollout()
        .into_iter()
        .flat_map(|rollout| rollout.nodes.values());
    let is_draining = nodes.any(|node| node.phase() == Some(Phase::Draining));
    is_draining && pool.spec.force_drain_after_seconds.is_none()
}

impl<'w> Run<'w> {
    pub fn new(real: &'w World, now: Timestamp, scope: Scope) -> Self {
        let mut world = real.clone();
        world.failures.clear();
        world.agent_order = None;
        Self {
            real,
            world,
            store: Store::like(real),
            hosts: hosts_like(real, now),
            now,
            scope,
            steps: Vec::new(),
        }
    }

    fn note(&mut self, action: Verb, object: &Object, detail: String) {
        let Subject { kind, key } = object.subject();
        let mut step = Step {
            action,
            subject: object.subject().to_string(),
            machine: None,
            namespace: key.namespace,
            detail,
            under_way: false,
        };
        if let Object::Machine(machine) = object {
            step.machine = Some(machine.id());
            // The end of its name comes from its owner's UID, which the real store may have yet to choose.
            let owner = self.real.objects.metadata(&machine.spec.owner().subject());
            if let (None, Some((start, _))) = (owner, key.name.as_str().rsplit_once('-')) {
                step.subject = format!("{kind}/{start}-*");
            }
        }
        let cluster = cluster_of(&self.store.objects, object);
        self.steps.push((cluster, step));
    }

    pub fn apply(&mut self, mut object: Object) {
        let subject = object.subject();
        let asked = object.metadata().clone();
        let before = self.store.version;
        self.relabel(&object);
        let stored = self.store.objects.metadata(&subject).cloned();
        let how = match stored {
            _ if asked.deletion_timestamp.is_some() => Write::Delete,
            Some(_) => Write::Update,
            None => Write::Create,
        };
        *object.metadata_mut() = stored.unwrap_or(ObjectMeta {
            name: asked.name,
            namespace: asked.namespace,
            labels: asked.labels,
            annotations: asked.annotations,
            ..ObjectMeta::default()
        });
        self.store.write(how, object.clone(), self.now);
        if self.store.version == before {
            return;
        }
        if how == Write::Update {
            let detail = change::describe(&self.real.objects, &object);
            self.note(Verb::Change, &object, detail);
        } else {
            self.note_write(how, &object);
        }
    }

    /// The planner's updates leave labels and annotations alone, and a user's do not.
    fn relabel(&mut self, asked: &Object) {
        let Some(before) = self.store.objects.get(&asked.subject()) else {
            return;
        };
        let mut after = before.clone();
        after.metadata_mut().labels = asked.metadata().labels.clone();
        after.metadata_mut().annotations = asked.metadata().annotations.clone();
        if after != before {
            self.store.commit(after);
        }
    }

    /// Says whether it came to rest.
    pub fn finish(&mut self, touched: &BTreeSet<Key>, is_out_of_time: impl Fn() -> bool) -> bool {
        let clusters = &self.store.objects.clusters;
        for cluster in touched.iter().filter_map(|key| clusters.get(key)) {
            self.scope.touch(cluster.id());
        }
        let end = self.now + HORIZON;
        let mut quiet = 0;
        while !is_out_of_time() {
            let (acted, wake) = self.pass();
            quiet = if acted { 0 } else { quiet + 1 };
            if quiet < QUIET_PASSES {
                continue;
            }
            // Waiting hours on a drain that is held would only show it being called off, when its window closes.
            let is_touched = |pool: &&NodePool| touched.contains(&pool.cluster_subject().key);
            let pools = &self.world.objects.pools;
            let horizon = if pools.values().filter(is_touched).any(has_unforced_drain) {
                self.now + SignedDuration::from_secs(30)
            } else {
                end
            };
            let Some(wake) = wake.filter(|wake| *wake < horizon) else {
                return true;
            };
            self.note_closed_windows();
            self.now = wake;
            quiet = 0;
        }
        false
    }

    fn note_closed_windows(&mut self) {
        let objects = &self.world.objects;
        let clusters = objects.clusters.values().cloned().map(Object::from);
        let pools = objects.pools.values().cloned().map(Object::from);
        for object in Vec::from_iter(clusters.chain(pools)) {
            if let Some(health) = object.health()
                && let Some(closed) = health.waiting(Code::OutsideWindow)
                && self
                    .steps
                    .iter()
                    .all(|(_, step)| step.detail != closed.finding.cause)
            {
                self.note(Verb::Wait, &object, closed.finding.cause.clone());
            }
        }
    }

    /// Backups disturb nothing.
    fn hide_backups(&mut self) {
        self.world.objects.backups = Default::default();
        self.world.makes_backups = false;
    }

    /// Says whether the planner did anything, and when it wants to be woken.
    fn pass(&mut self) -> (bool, Option<Timestamp>) {
        self.hosts.enrol(&mut self.store, self.now);
        self.store.deliver(&mut self.world, |waiting| waiting);
        self.hide_backups();
        widen(&mut self.scope, &self.world.objects);
        let mut plan = plan_within(&self.world, self.now, &self.scope);
        // A host that has been revoked runs on, with no orders.
        let is_revoked = |id: &&HostId| self.world.objects.hosts.with_uid(**id).is_none();
        let revoked = self.hosts.all.keys().filter(is_revoked);
        plan.assignments
            .extend(revoked.map(|id| (*id, Default::default())));
        for (host, assignment) in plan.assignments {
            if self.hosts.all.get(&host).is_some_and(|host| host.is_on) {
                self.hosts.obey(host, assignment);
                let contact = Contact::Reporting(self.hosts.work(host).into());
                self.world.contacts.insert(host, contact);
            }
        }
        for event in std::mem::take(&mut self.hosts.events) {
            if let Some(machine) = self.world.objects.machines.with_uid(event.machine) {
                self.note(event.action, &machine.clone().into(), event.detail);
            }
        }
        for (owner, action) in &plan.actions {
            self.scope.touch_owner_of(&self.world.objects, *owner);
            self.hosts.perform(action, &mut self.world);
            if self.store.perform(action, self.now)
                && let Action::Write(how, object) = action
            {
                self.note_write(*how, object);
            }
        }
        for turn in plan
            .decisions
            .iter()
            .filter(|it| it.reason == Reason::TemplateChanged)
        {
            if let Some(cluster) = self.world.objects.get(&turn.write) {
                self.note(Verb::Change, &cluster, "as its template has".into());
            }
        }
        (!plan.actions.is_empty(), plan.wake)
    }

    /// Notes a write that has made or removed something that a user would look for.
    fn note_write(&mut self, how: Write, object: &Object) {
        let is_new = how == Write::Create;
        let stored = self.store.objects.get(&object.subject());
        if !is_new && stored.is_some() {
            return;
        }
        let detail = match object {
            Object::AddressClaim(claim) if is_new && claim.spec.owner.kind == Kind::Cluster => {
                let network = self.store.objects.networks.with_uid(claim.spec.network.uid);
                match network.map(Network::announcer) {
                    Some(Announcer::Avi(_)) => {
                        format!("for {}, or another that Avi gives", claim.user())
                    }
                    Some(Announcer::Bgp(_)) => format!("for {}", claim.user()),
                    _ => format!("for {}, unless something answers for it", claim.user()),
                }
            }
            Object::AddressClaim(claim) if !is_new && claim.spec.service.is_some() => {
                format!("of {}", claim.user())
            }
            Object::AddressClaim(_) => return,
            Object::Host(host) if host.spec.provider.is_dedicated() => return,
            Object::Machine(machine) if is_new && let Some(vm) = machine.spec.hosts.vm() => {
                vm.to_string()
            }
            _ => String::new(),
        };
        let action = if is_new { Verb::Create } else { Verb::Delete };
        // Only the stored copy of a new object has a UID.
        self.note(action, stored.as_ref().unwrap_or(object), detail);
    }
}
