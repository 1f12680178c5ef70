//! What a change would do, found by running the real planner against a model that starts as the real world is.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use windlass_api::forecast::{Forecast, Step, Verb};
use windlass_api::objects::{Cluster, Machine, NodePool, Object, Phase, Usage};
use windlass_api::protocol::{Duty, NodeState, Standing};
use windlass_api::{Finding, Key, Kind, Meta, Name, Severity, Subject, Uid};
use windlass_checks::etcd::MemberId;

use super::{Event, Host, Hosts, Inside, Store};
use crate::view::View;
use crate::{Action, Code, Contact, Objects, World, Write, plan, root_causes};

/// Far enough to see a weekly maintenance window open.
const HORIZON: SignedDuration = SignedDuration::from_hours(8 * 24);
/// An order and its echo take a few passes in which the planner has nothing to do.
const QUIET_PASSES: usize = 5;
/// The waits that, once overdue, are taken to last.
const AILMENTS: [Code; 5] = [
    Code::AgentError,
    Code::ComponentFailing,
    Code::ComponentUnhealthy,
    Code::NodeNotRegistered,
    Code::NodeNotReady,
];

struct Run<'w> {
    real: &'w World,
    world: World,
    store: Store,
    hosts: Hosts,
    now: Timestamp,
    /// Each with the cluster that it touches.
    steps: Vec<(Option<Key>, Step)>,
}

/// `changes` are objects as a user is about to store them. `is_out_of_time` is asked between passes.
pub fn forecast(
    world: &World,
    now: Timestamp,
    changes: &[Object],
    is_out_of_time: impl Fn() -> bool,
) -> Forecast {
    let (mut changed, mut unchanged) = (Run::new(world, now), Run::new(world, now));
    let mut changes = changes.to_vec();
    changes.sort_by_key(|object| object.subject().kind);
    changes
        .iter()
        .for_each(|object| changed.apply(object.clone()));
    let touched: BTreeSet<_> = changes
        .iter()
        .filter_map(|object| cluster_of(&changed.store.objects, object))
        .collect();
    let complete =
        changed.finish(&touched, &is_out_of_time) && unchanged.finish(&touched, &is_out_of_time);

    let objects = &changed.store.objects;
    let steps = changed
        .steps
        .iter()
        .cloned()
        .filter_map(|(cluster, mut step)| {
            if let Some(index) = unchanged.steps.iter().position(|(_, other)| *other == step) {
                unchanged.steps.remove(index);
                step.under_way = true;
            }
            (!step.under_way || cluster.is_some_and(|cluster| touched.contains(&cluster)))
                .then_some(step)
        });
    let mut forecast = Forecast {
        steps: steps.collect(),
        findings: Vec::new(),
        complete,
    };
    let clusters = touched.iter().map(|key| Subject {
        kind: Kind::Cluster,
        key: key.clone(),
    });
    for subject in changes
        .iter()
        .map(Object::subject)
        .chain(clusters)
        .filter(|_| complete)
    {
        let tree = root_causes(objects, &subject);
        let leaves = tree
            .iter()
            .enumerate()
            .filter(|(index, (depth, _))| tree.get(index + 1).is_none_or(|it| it.0 <= *depth));
        for (_, (_, waiting)) in leaves {
            if !forecast
                .findings
                .iter()
                .any(|it| (&it.code, &it.cause) == (&waiting.finding.code, &waiting.finding.cause))
            {
                forecast.findings.push(waiting.finding.clone());
            }
        }
    }
    forecast
}

fn cluster_of(objects: &Objects, object: &Object) -> Option<Key> {
    match object {
        Object::Cluster(cluster) => Some(cluster.key()),
        Object::NodePool(pool) => Some(pool.cluster_subject().key),
        Object::NodePolicy(policy) => Some(
            objects
                .pools
                .get(&policy.pool_subject().key)?
                .cluster_subject()
                .key,
        ),
        Object::Addon(addon) => Some(addon.cluster_subject().key),
        Object::Machine(machine) => Some(machine.spec.cluster.subject().key),
        _ => None,
    }
}

/// What a cluster's spoke last said of it.
fn inside_of(view: &View, cluster: &Cluster) -> Inside {
    let spoke = view.spoke_of(cluster.id()).cloned().unwrap_or_default();
    let mut inside = Inside {
        term: spoke.term,
        changes: 1 << 32,
        guarded: spoke.guarded,
        ..Inside::default()
    };
    (inside.services, inside.local_volumes) =
        (spoke.services.unwrap_or_default(), spoke.local_volumes);
    (inside.user_addons, inside.cordoned) = (spoke.user_addons, spoke.cordoned);
    let surveys = view
        .control_plane_of(cluster.id())
        .filter_map(|replica| view.report_of(replica)?.survey.clone()?.ok());
    inside.survey = surveys.last().unwrap_or_default();
    // An add-on that has no worker to run on yet is not broken, nor is one whose node a rollout has just disturbed.
    let mut rollouts = view
        .pools_of(cluster)
        .into_iter()
        .filter_map(NodePool::rollout);
    let is_disturbed = rollouts
        .any(|it| it.failure.is_some() || it.nodes.values().any(|node| node.turn.is_some()));
    if !is_disturbed && spoke.nodes.values().any(|it| *it == NodeState::Ready) {
        inside.addons = spoke.addons;
    }
    for (member, id) in cluster.members().iter().zip(0..) {
        match spoke
            .members
            .get(&member.machine.uid)
            .map_or(Standing::Voter, |report| report.standing)
        {
            Standing::Absent | Standing::Removed => {}
            standing => drop(
                inside
                    .members
                    .insert(member.peer, (MemberId(id), standing == Standing::Voter)),
            ),
        }
    }
    for (worker, state) in spoke
        .nodes
        .iter()
        .filter(|(_, it)| !matches!(it, NodeState::Absent | NodeState::Removed))
    {
        let is_cordoned = *state == NodeState::Drained
            || spoke
                .marked
                .get(worker)
                .is_some_and(|(_, cordoned)| *cordoned);
        inside.nodes.insert(
            *worker,
            is_cordoned && !matches!(state, NodeState::Draining(_)),
        );
    }
    inside
}

fn hosts_like(world: &World, now: Timestamp) -> Hosts {
    let (view, mut hosts) = (View::new(world, now), Hosts::default());
    for cluster in world
        .objects
        .clusters
        .values()
        .filter(|cluster| cluster.is_founded())
    {
        hosts
            .clusters
            .insert(cluster.id(), inside_of(&view, cluster));
    }
    let skipped = world
        .objects
        .claims
        .values()
        .filter(|claim| claim.usage() == Usage::Skipped);
    hosts.squatted = skipped.map(|claim| claim.spec.address).collect();
    let mut assignments = plan(world, now).assignments;
    for real in world.objects.hosts.values() {
        hosts.vms.extend(
            real.vm_id()
                .filter(|_| !crate::vm::is_gone(&view, real))
                .map(|_| real.id()),
        );
        hosts.hung.extend(view.is_silent(real).then(|| real.id()));
        let trouble = world
            .vms
            .get(&real.id())
            .and_then(|sighting| sighting.outcome.clone().err());
        hosts.vcenter_troubles.extend(
            trouble
                .filter(|_| view.host_report(real).is_none())
                .map(|it| (real.id(), it)),
        );
        let (Some(address), report) = (real.spec.address, view.host_report(real)) else {
            continue;
        };
        let sandbox = world.sandboxes.get(&real.id());
        let mut host = Host::new(sandbox.and_then(|sandbox| sandbox.machine), address);
        host.is_on = report.is_some()
            || sandbox.is_some_and(|it| it.running.is_some() && !view.is_silent(real));
        host.inventory = report
            .map(|it| &it.inventory)
            .or(real.inventory())
            .cloned()
            .unwrap_or(host.inventory);
        host.low_disk = report.and_then(|report| report.low_disk.clone());
        host.machines = assignments.remove(&real.id()).unwrap_or_default().machines;
        for (uid, assignment) in &host.machines {
            let has_started = match &assignment.duty {
                Duty::ControlPlane(duty) => !duty.found,
                Duty::Worker(duty) => {
                    hosts.tunings.insert(*uid, (*duty.tuning).clone());
                    !duty.tunnels.is_empty()
                }
            };
            hosts.astray.extend(
                report
                    .and_then(|it| it.machines.get(uid))
                    .filter(|it| it.needs_drain)
                    .map(|_| *uid),
            );
            hosts
                .releases
                .extend(assignment.release_uid.map(|release| (*uid, release)));
            host.started.extend(has_started.then_some(*uid));
            // What is starting, or in the middle of its turn, is not broken.
            let machine = real
                .spec
                .bindings
                .iter()
                .find(|it| it.machine.uid == *uid)
                .and_then(|it| view.machine(&it.machine));
            let is_ailing = machine.is_some_and(|machine| {
                let mut waits = machine
                    .status
                    .iter()
                    .flat_map(|status| &status.health.waits)
                    .map(|it| &it.finding);
                let is_own = |it: &Finding| {
                    AILMENTS.iter().any(|code| it.code == code.as_str())
                        && it.severity > Severity::Info
                };
                waits.any(is_own)
                    && view
                        .progress_of(machine)
                        .is_none_or(|node| node.turn.is_none())
            });
            let ailing = report
                .and_then(|report| report.machines.get(uid))
                .filter(|it| {
                    is_ailing && (!it.serving || machine.is_some_and(|it| it.spec.pool.is_some()))
                });
            hosts
                .ailing
                .extend(ailing.map(|report| (*uid, *report.clone())));
        }
        hosts.all.insert(real.id(), host);
    }
    hosts
}

impl<'w> Run<'w> {
    fn new(real: &'w World, now: Timestamp) -> Self {
        let world = World {
            failures: Default::default(),
            agent_order: None,
            ..real.clone()
        };
        Self {
            real,
            world,
            store: Store::like(real),
            hosts: hosts_like(real, now),
            now,
            steps: Vec::new(),
        }
    }

    fn note(&mut self, action: Verb, object: &Object, detail: String) {
        let Subject { kind, key } = object.subject();
        let is_real = |machine: &Machine| {
            self.real
                .objects
                .get(&machine.spec.owner().subject())
                .is_some()
        };
        let subject = match (object, key.name.as_str().rsplit_once('-')) {
            // The end of its name comes from a UID that the real store has yet to choose.
            (Object::Machine(machine), Some((start, _))) if !is_real(machine) => {
                format!("{kind}/{start}-*")
            }
            _ => object.subject().to_string(),
        };
        let step = Step {
            action,
            subject,
            namespace: key.namespace,
            detail,
            under_way: false,
        };
        self.steps
            .push((cluster_of(&self.store.objects, object), step));
    }

    fn apply(&mut self, mut object: Object) {
        let (subject, version) = (object.subject(), self.store.version);
        let stored = self.store.objects.metadata(&subject).cloned();
        let (how, action) = if stored.is_some() {
            (Write::Update, Verb::Change)
        } else {
            (Write::Create, Verb::Create)
        };
        let namespace = subject.key.namespace.as_ref().map(Name::to_string);
        let fresh = kube::core::ObjectMeta {
            name: Some(subject.key.name.to_string()),
            namespace,
            ..Default::default()
        };
        *object.metadata_mut() = stored.unwrap_or(fresh);
        if self.store.write(how, object.clone(), self.now) && self.store.version != version {
            self.note(action, &object, String::new());
        }
    }

    /// Says whether it came to rest.
    fn finish(&mut self, touched: &BTreeSet<Key>, is_out_of_time: impl Fn() -> bool) -> bool {
        let (horizon, mut quiet) = (self.now + HORIZON, 0);
        while !is_out_of_time() {
            let (acted, wake) = self.pass();
            quiet = if acted { 0 } else { quiet + 1 };
            // Waiting hours on a drain that is held would only show it being called off, when its window closes.
            let is_draining = |pool: &NodePool| {
                pool.rollout().is_some_and(|it| {
                    it.nodes
                        .values()
                        .any(|it| it.phase() == Some(Phase::Draining))
                })
            };
            let is_stuck = self
                .world
                .objects
                .pools
                .values()
                .filter(|pool| touched.contains(&pool.cluster_subject().key))
                .any(|pool| is_draining(pool) && pool.spec.force_drain_after_seconds.is_none());
            let horizon = if is_stuck {
                self.now + SignedDuration::from_secs(30)
            } else {
                horizon
            };
            match wake.filter(|wake| *wake < horizon) {
                _ if quiet < QUIET_PASSES => {}
                Some(wake) => {
                    self.note_closed_windows();
                    (self.now, quiet) = (wake, 0);
                }
                None => return true,
            }
        }
        false
    }

    fn note_closed_windows(&mut self) {
        let Objects {
            clusters, pools, ..
        } = &self.world.objects;
        let owners = clusters
            .values()
            .cloned()
            .map(Object::from)
            .chain(pools.values().cloned().map(Object::from));
        for object in Vec::from_iter(owners) {
            let closed = object
                .health()
                .and_then(|health| health.waiting(Code::OutsideWindow.as_str()));
            let closed = closed.map(|waiting| waiting.finding.cause.clone());
            if let Some(cause) =
                closed.filter(|cause| self.steps.iter().all(|(_, step)| step.detail != *cause))
            {
                self.note(Verb::Wait, &object, cause);
            }
        }
    }

    fn pass(&mut self) -> (bool, Option<Timestamp>) {
        self.hosts.enrol(&mut self.store, self.now);
        self.store.deliver(&mut self.world, |waiting| waiting);
        // Backups disturb nothing, and a schedule of them would never come to rest.
        self.world.objects.backups = Default::default();
        for mut cluster in Vec::from_iter(
            self.world
                .objects
                .clusters
                .values()
                .filter(|it| it.backup_plan().enabled)
                .cloned(),
        ) {
            cluster.spec.backup = Some(windlass_api::objects::BackupPlan {
                enabled: false,
                ..Default::default()
            });
            self.world.objects.insert(cluster.into());
        }
        let mut plan = plan(&self.world, self.now);
        let on: Vec<Uid> = self
            .hosts
            .all
            .iter()
            .filter(|(_, host)| host.is_on)
            .map(|(uid, _)| *uid)
            .collect();
        for host in on {
            self.hosts
                .obey(host, plan.assignments.remove(&host).unwrap_or_default());
            self.world
                .contacts
                .insert(host, Contact::Reporting(self.hosts.work(host).into()));
        }
        for Event {
            machine,
            action,
            detail,
        } in std::mem::take(&mut self.hosts.events)
        {
            if let Some(machine) = self.world.objects.machines.with_uid(machine).cloned() {
                self.note(action, &machine.into(), detail);
            }
        }
        for (_, action) in &plan.actions {
            self.hosts.perform(action, &mut self.world);
            if let (true, Action::Write(how, object)) =
                (self.store.perform(action, self.now), action)
            {
                let is_gone = self.store.objects.metadata(&object.subject()).is_none();
                match object {
                    Object::AddressClaim(claim)
                        if *how == Write::Create && claim.spec.owner.kind == Kind::Cluster =>
                    {
                        self.note(
                            Verb::Create,
                            object,
                            format!("for {}, unless something answers for it", claim.user()),
                        );
                    }
                    Object::AddressClaim(claim) if is_gone && claim.spec.service.is_some() => {
                        self.note(Verb::Delete, object, format!("of {}", claim.user()));
                    }
                    Object::AddressClaim(_) => {}
                    Object::Host(host) if host.spec.provider.is_for_one_machine() => {}
                    Object::Machine(machine)
                        if let (Write::Create, Some(vm)) = (how, &machine.spec.hosts.vsphere) =>
                    {
                        self.note(
                            Verb::Create,
                            object,
                            format!(
                                "a VM of {} CPUs and {}, from {}",
                                vm.cpus, vm.memory, vm.template
                            ),
                        );
                    }
                    _ if *how == Write::Create => self.note(Verb::Create, object, String::new()),
                    _ if is_gone => self.note(Verb::Delete, object, String::new()),
                    _ => {}
                }
            }
        }
        (!plan.actions.is_empty(), plan.wake)
    }
}
