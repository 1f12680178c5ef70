//! Everything that would make an upgrade fail half-way, found before it touches anything. The checks go by what hosts
//! say now, since stored statuses lag.

use std::collections::BTreeSet;

use jiff::Timestamp;
use windlass_api::objects::{Check, Cluster, Machine, Member, Release, Rollout, Stage};
use windlass_api::protocol::{Component, Disk, Survey};
use windlass_api::{Finding, Meta, Severity, Uid};

use super::path;
use crate::membership::Roster;
use crate::pass::Pass;
use crate::rollout::orders::is_held_back;
use crate::view::View;
use crate::{Code, Wait, World, addon, policy, readiness, release, root_causes};

struct Preflight<'p, 'v> {
    view: &'v View<'v>,
    cluster: &'p Cluster,
    target: &'v Release,
    path: &'p [&'v Release],
    /// Those that have a host, and are to stay.
    machines: Vec<&'v Machine>,
}

/// A wait, if there is any evidence for it.
fn unless_empty(code: Code, evidence: impl IntoIterator<Item = String>) -> Option<Wait> {
    Some(Wait::new(code).evidence(evidence)).filter(Wait::has_evidence)
}

/// All that holds the upgrade along `path`, less what the cluster waives.
pub(super) fn run<'v>(view: &'v View<'v>, cluster: &Cluster, path: &[&'v Release]) -> Vec<Wait> {
    let Some(target) = path.last() else {
        return Vec::new();
    };
    let is_there = |machine: &&Machine| !machine.is_deleting() && view.host_of(machine).is_some();
    let machines = view
        .machines_of(cluster.id())
        .iter()
        .filter(is_there)
        .collect();
    let checks = Preflight {
        view,
        cluster,
        target,
        path,
        machines,
    };
    let found = |part: fn(&Survey) -> &Vec<String>| {
        BTreeSet::from_iter(checks.surveys().flat_map(part).cloned())
    };
    let etcd = replica_troubles(view, cluster, None)
        .into_iter()
        .chain(found(|survey| &survey.alarms));
    let waits = [
        checks.architectures(),
        checks.skew(),
        unless_empty(Code::EtcdUnhealthy, etcd),
        checks.disks(),
        checks.nodes(),
        unless_empty(
            Code::ApiServiceUnavailable,
            found(|survey| &survey.unavailable_apis),
        ),
        unless_empty(
            Code::WebhookUnserved,
            found(|survey| &survey.unserved_webhooks),
        ),
        checks.budgets(),
        checks.removed_apis(),
    ];
    let is_waived = |wait: &Wait| {
        Check::with_code(wait.code.as_str()).is_some_and(|check| waives(cluster, check))
    };
    (waits
        .into_iter()
        .flatten()
        .chain(addon::troubles(view, cluster))
        .chain(checks.staging())
        .chain(checks.unanswered()))
    .filter(|wait| !is_waived(wait))
    .collect()
}

pub(super) fn waives(cluster: &Cluster, check: Check) -> bool {
    cluster
        .spec
        .waivers
        .iter()
        .any(|waiver| waiver.check == check && waiver.release == cluster.spec.release)
}

/// Why the control plane cannot spare a replica now. `but` is one that is not asked about.
pub(crate) fn replica_troubles(view: &View, cluster: &Cluster, but: Option<Uid>) -> Vec<String> {
    let (roster, members) = (Roster::new(view, cluster), cluster.members());
    // Restarting one that has failed costs no API server, and those that fail alike would wait for each other.
    let is_needed = !members
        .iter()
        .any(|member| Some(member.machine.uid) == but && roster.has_failed(member));
    // With no API there is no spoke to ask etcd, so the agents' word that it runs has to do.
    let has_only_etcd =
        |member: &Member| roster.has_failed(member) && !roster.is_failing(member, Component::Etcd);
    let mut others = members
        .iter()
        .filter(|member| member.stage == Stage::Voting && Some(member.machine.uid) != but);
    if !is_needed && others.all(has_only_etcd) {
        return Vec::new();
    }
    let troubles = members
        .iter()
        .filter(|member| Some(member.machine.uid) != but)
        .filter_map(|member| {
            let replica = view.machine(&member.machine);
            let trouble = match () {
                () if member.stage != Stage::Voting
                    || replica.is_none_or(|it| is_needed && it.is_deleting()) =>
                {
                    "is joining or leaving etcd"
                }
                () if member.resting
                    || replica
                        .and_then(|it| view.host_of(it))
                        .is_some_and(|it| it.spec.drain) =>
                {
                    "is drained"
                }
                () if is_needed && !roster.is_serving(member) => "does not serve",
                () if members.len() > 1 && roster.is_healthy(member.machine.uid) != Some(true) => {
                    "has no healthy etcd member"
                }
                () => return None,
            };
            Some(format!("{} {trouble}", member.machine.subject()))
        });
    // Of two, the one that serves may be unable to leave until the other does.
    troubles
        .chain(
            (is_needed && members.len() == 2)
                .then(|| "of two members, etcd can spare neither".into()),
        )
        .collect()
}

impl<'v> Preflight<'_, 'v> {
    fn replicas(&self) -> impl Iterator<Item = &'v Machine> {
        self.machines
            .iter()
            .copied()
            .filter(|machine| self.view.member(machine.id()).is_some())
    }

    fn workers(&self) -> impl Iterator<Item = &'v Machine> {
        self.machines
            .iter()
            .copied()
            .filter(|machine| machine.spec.pool.is_some())
    }

    fn surveys(&self) -> impl Iterator<Item = &'v Survey> {
        self.replicas()
            .filter_map(|replica| self.view.report_of(replica)?.survey.as_ref()?.as_ref().ok())
    }

    fn unanswered(&self) -> Option<Wait> {
        let view = self.view;
        let silent = self.replicas().filter_map(|replica| {
            match view
                .report_of(replica)
                .filter(|report| report.serving)?
                .survey
                .as_ref()
            {
                Some(Ok(_)) => None,
                Some(Err(why)) => Some(format!("{} cannot look: {why}", replica.subject())),
                None => Some(format!("{} has yet to answer", replica.subject())),
            }
        });
        let blind = view
            .spoke_of(self.cluster.id())
            .is_none()
            .then(|| "nothing is known of its nodes and add-ons".into());
        unless_empty(Code::PreflightRunning, silent.chain(blind))
    }

    fn architectures(&self) -> Option<Wait> {
        let hosts = self
            .machines
            .iter()
            .filter_map(|machine| self.view.host_of(machine)?.inventory());
        let mut all = hosts
            .map(|inventory| inventory.architecture)
            .chain([self.view.world.architecture]);
        all.find_map(|architecture| {
            self.path
                .iter()
                .find_map(|it| release::fits(it, architecture).err())
        })
    }

    /// The pools that follow the cluster catch up after each step.
    fn skew(&self) -> Option<Wait> {
        let (view, target) = (self.view, self.target.spec.kubernetes);
        let laggards = view.pools_of(self.cluster).into_iter().filter_map(|pool| {
            let pinned = release::find(&view.world.objects, pool.spec.release.as_ref()?).ok();
            let running = view
                .machines_of(pool.id())
                .iter()
                .filter_map(|it| view.release(&it.spec.release));
            let oldest = running
                .chain(pinned)
                .map(|release| release.spec.kubernetes)
                .min()?;
            (oldest < target && !windlass_checks::is_within_skew(oldest, target))
                .then(|| format!("{} would stay on {oldest}", pool.subject()))
        });
        unless_empty(Code::VersionSkew, laggards)
    }

    fn disks(&self) -> Option<Wait> {
        let hosts = self
            .machines
            .iter()
            .filter_map(|machine| self.view.host_of(machine));
        let low = hosts.filter_map(|host| {
            let disk = self
                .view
                .host_report(host)?
                .low_disk
                .as_ref()
                .filter(|disk| disk.free < Disk::LOW)?;
            Some(format!("{} has {disk}", host.subject()))
        });
        unless_empty(Code::DiskLow, low)
    }

    fn nodes(&self) -> Option<Wait> {
        let unready = self
            .workers()
            .filter(|_| self.view.spoke_of(self.cluster.id()).is_some())
            .filter_map(|worker| {
                let cause = match self.view.report_of(worker) {
                    None => "its host is not reporting".into(),
                    // It has never run, and its pool may be waiting for this very upgrade.
                    Some(_) if is_held_back(self.view, worker) => return None,
                    Some(_)
                        if self
                            .view
                            .progress_of(worker)
                            .is_some_and(|node| node.turn.is_some()) =>
                    {
                        "it is being drained or changed".into()
                    }
                    Some(_) => {
                        readiness::worker_serving(self.view, self.cluster, worker)
                            .err()?
                            .finding(&worker.subject(), true)
                            .cause
                    }
                };
                Some(format!("{}: {cause}", worker.subject()))
            });
        unless_empty(Code::NodesNotReady, unready.chain(self.halted_pools()))
    }

    /// A release rolls out together with the pool's policies, so it would stop where they have.
    fn halted_pools(&self) -> impl Iterator<Item = String> {
        self.view
            .pools_of(self.cluster)
            .into_iter()
            .filter(|pool| pool.spec.release.is_none())
            .filter_map(|pool| {
                let is_for_tuning = |it: &&Rollout| {
                    it.nodes
                        .values()
                        .any(|node| it.tuning(node.revision) != it.tuning(it.target))
                };
                let finding = match policy::wanted(self.view, pool) {
                    Err(wait) => wait.finding(&pool.subject(), true),
                    // A pool that waits for its cluster takes no new target, so its failure may be of policies that have gone.
                    Ok(wanted) => pool
                        .rollout()
                        .filter(|it| it.tuning(it.target) == wanted)
                        .filter(is_for_tuning)?
                        .failure
                        .clone()?,
                };
                Some(format!(
                    "{} cannot roll out its policies: {}",
                    pool.subject(),
                    finding.cause
                ))
            })
    }

    fn budgets(&self) -> Option<Wait> {
        let guarded = &self.view.spoke_of(self.cluster.id())?.guarded;
        let is_drained_gently = |worker: &&Machine| {
            let pool = worker
                .spec
                .pool
                .as_ref()
                .and_then(|pool| self.view.pool(pool));
            pool.is_some_and(|pool| {
                pool.spec.release.is_none() && pool.spec.force_drain_after_seconds.is_none()
            })
        };
        let pods = self
            .workers()
            .filter(is_drained_gently)
            .filter_map(|worker| guarded.get(&worker.id()));
        unless_empty(Code::DrainBlocked, pods.flatten().cloned())
    }

    fn removed_apis(&self) -> Option<Wait> {
        let expiring = self.surveys().flat_map(|survey| &survey.expiring_apis);
        let removed = expiring.filter(|(_, version)| **version <= self.target.spec.kubernetes);
        let lines = removed.map(|(api, version)| format!("{api} is removed in {version}"));
        unless_empty(Code::RemovedApiInUse, BTreeSet::from_iter(lines))
    }

    /// The whole way is staged first, so that no cluster is stranded between two releases.
    fn staging(&self) -> Option<Wait> {
        let view = self.view;
        if let Some(release) = self.path.iter().find(|release| !view.is_at_hand(release)) {
            let cause = format!("the hub does not have all of {} yet", release.subject());
            return Some(
                Wait::new(Code::ArtifactsNotStaged)
                    .below(release.subject())
                    .cause(cause),
            );
        }
        let lacking = self.replicas().chain(self.workers()).filter_map(|machine| {
            let own = [
                &machine.spec.release,
                super::orders::release(view, self.cluster, machine),
            ]
            .map(|it| it.uid);
            let is_had = |it: &Release| view.is_staged(machine, it.id()) || own.contains(&it.id());
            let release = self.path.iter().find(|release| !is_had(release))?;
            let host = view.host_of(machine)?.subject();
            Some(
                match view
                    .report_of(machine)
                    .and_then(|report| report.staged.get(&release.id()))
                {
                    Some(Err(why)) => format!("{host} cannot get {}: {why}", release.name()),
                    _ => format!("{host} does not have {} yet", release.name()),
                },
            )
        });
        unless_empty(Code::ArtifactsNotStaged, lacking)
    }
}

/// What `upgrade --check` prints for a cluster that had this spec, and whether every check has had its answer.
pub fn check(world: &World, now: Timestamp, cluster: &Cluster) -> (Vec<Finding>, bool) {
    let view = View::new(world, now);
    let waits = path(&world.objects, cluster, &cluster.spec.release).map_or_else(
        |wait| vec![wait],
        |path| {
            let laggards = path
                .first()
                .map(|next| super::laggards(&view, cluster, next));
            let closed = path
                .first()
                .and_then(|_| super::is_allowed(&mut Pass::new(&view), cluster).err());
            [
                laggards.unwrap_or_default(),
                run(&view, cluster, &path),
                Vec::from_iter(closed),
            ]
            .concat()
        },
    );
    let is_stored = world
        .objects
        .clusters
        .get(&cluster.key())
        .is_some_and(|it| it.spec.release == cluster.spec.release);
    let explain = |wait: &Wait| {
        let mut finding = Finding {
            severity: Severity::Error,
            ..wait.finding(&cluster.subject(), true)
        };
        if let Some((_, it)) = wait
            .subject()
            .and_then(|below| root_causes(&world.objects, below).into_iter().next())
        {
            finding
                .evidence
                .extend([it.finding.cause].into_iter().chain(it.finding.evidence));
        }
        // A check changes nothing, so it stages nothing.
        if wait.code == Code::ArtifactsNotStaged && !is_stored {
            (finding.severity, finding.fix) = (
                Severity::Info,
                "None. The upgrade begins by staging it.".into(),
            );
        }
        finding
    };
    (
        waits.iter().map(explain).collect(),
        waits.iter().all(|wait| wait.code != Code::PreflightRunning),
    )
}
