//! What a user waits for, and how far it is.

use windlass_api::objects::{Cluster, Health, Judged, Object, Part};
use windlass_api::{Code, Finding, Kind, Meta, Reference, Subject};
use windlass_plan::Objects;

use crate::causes::root_causes;
use crate::snapshot::Snapshot;
use crate::steps::is_step;

/// What to wait for.
pub enum Goal {
    /// These are ready.
    Ready(Vec<Wanted>),
    /// This cluster, and each pool that follows it, runs its release.
    Upgraded(Wanted),
    /// This cluster's adoption has finished.
    Adopted(Subject),
    /// These very objects are gone.
    Gone(Vec<Reference>),
    /// This cluster has stopped for the sleep that was asked for, or has been woken from that.
    Asleep(Subject),
    /// This cluster signs with its new keys, and has listed what still uses the old ones.
    KeysInUse(Subject),
    /// This cluster has no rotation of its keys under way or asked for.
    Rotated(Subject),
    /// This host is drained.
    Drained(Wanted),
    /// This object has this wait, which is what was asked for.
    Says(Subject, Code),
}

/// An object, as of an edit. A status from before that edit does not count.
#[derive(Clone)]
pub struct Wanted {
    /// The object.
    pub subject: Subject,
    /// The generation that the edit gave it.
    pub generation: Option<i64>,
}

impl Wanted {
    /// The object at its present generation.
    pub fn of(object: &impl Meta) -> Self {
        Self {
            subject: object.subject(),
            generation: object.meta().generation,
        }
    }

    /// The object at any generation.
    pub fn any(subject: Subject) -> Self {
        Self {
            subject,
            generation: None,
        }
    }

    fn is_seen(&self, health: &Health) -> bool {
        health.observed_generation >= self.generation
    }

    fn says(&self, objects: &Objects, code: Code) -> bool {
        let object = objects.get(&self.subject);
        let health = object.as_ref().and_then(Object::health);
        health.is_some_and(|health| self.is_seen(health) && health.waiting(code).is_some())
    }

    fn is_ready(&self, objects: &Objects) -> bool {
        let object = objects.get(&self.subject);
        if !object
            .is_some_and(|found| found.is_ready() && found.metadata().generation >= self.generation)
        {
            return false;
        }
        // A drained host may stay so for days, and holds up no edit. Any other wait is for an edit or for its effects.
        let waits = root_causes(objects, &self.subject);
        let has = |code| waits.iter().any(|(_, wait)| wait.finding.code == code);
        waits.is_empty()
            || (has(Code::HostDrained) && !has(Code::OutsideWindow) && !has(Code::RolloutPaused))
    }

    fn is_drained(&self, objects: &Objects) -> bool {
        let host = objects.hosts.get(&self.subject.key);
        let status = host.and_then(|host| host.status.as_ref());
        status.is_some_and(|status| status.drained && self.is_seen(&status.health))
    }

    fn is_upgraded(&self, objects: &Objects) -> bool {
        let Some(cluster) = objects.clusters.get(&self.subject.key) else {
            return false;
        };
        let (Some(status), Some(release)) = (&cluster.status, cluster.release()) else {
            return false;
        };
        let is_a_node_changing = objects
            .pools
            .values()
            .filter(|pool| pool.cluster_subject() == self.subject)
            .filter_map(|pool| pool.rollout())
            .flat_map(|rollout| rollout.nodes.values())
            .any(|node| node.turn.as_ref().is_some_and(|turn| turn.to.is_some()));
        windlass_api::objects::answers_to(&release.name, &cluster.spec.release)
            && status.upgrade.is_none()
            && self.is_seen(&status.health)
            && status.health.waiting(Code::Upgrading).is_none()
            && status.health.waiting(Code::RollingOut).is_none()
            && !is_a_node_changing
    }

    fn has_failed(&self, objects: &Objects) -> bool {
        let cluster = objects.clusters.get(&self.subject.key);
        let has_given_up = cluster.is_some_and(|cluster| {
            cluster.upgrade_failure().is_some() && cluster.upgrade().is_none()
        });
        (has_given_up && self.says(objects, Code::UpgradeReverted))
            || self.says(objects, Code::SettingsReverted)
            || self.says(objects, Code::TemplateStopped)
            || (self.subject.kind == Kind::Backup && self.says(objects, Code::BackupFailed))
    }
}

impl Goal {
    /// The objects that are not yet as wanted.
    pub fn unmet(&self, snapshot: &Snapshot) -> Vec<Subject> {
        let objects = &snapshot.objects;
        let (is_met, subject) = match self {
            Self::Ready(all) => {
                let unready = all.iter().filter(|wanted| !wanted.is_ready(objects));
                return unready.map(|wanted| wanted.subject.clone()).collect();
            }
            Self::Gone(all) => {
                let left = all.iter().filter(|object| exists(snapshot, object));
                return left.map(Reference::subject).collect();
            }
            Self::Upgraded(cluster) => (cluster.is_upgraded(objects), &cluster.subject),
            Self::Adopted(subject) => {
                let cluster = objects.clusters.get(&subject.key);
                (
                    cluster.is_some_and(|cluster| {
                        cluster.adoption().is_some() && cluster.unfinished_adoption().is_none()
                    }),
                    subject,
                )
            }
            Self::Asleep(subject) => {
                let cluster = objects.clusters.get(&subject.key);
                let has_slept = |cluster: &Cluster| {
                    cluster.open_sleep_request().is_none()
                        && (cluster.nap().is_none() || cluster.is_at_rest())
                };
                (cluster.is_some_and(has_slept), subject)
            }
            Self::KeysInUse(subject) | Self::Rotated(subject) => {
                let is_so = |cluster: &Cluster| match cluster.rotation() {
                    Some(rotation) => {
                        matches!(self, Self::KeysInUse(_)) && rotation.users.is_some()
                    }
                    None => cluster.open_rotation_request().is_none(),
                };
                (
                    objects.clusters.get(&subject.key).is_some_and(is_so),
                    subject,
                )
            }
            Self::Drained(host) => (host.is_drained(objects), &host.subject),
            Self::Says(subject, code) => {
                let lines = root_causes(objects, subject);
                let says = lines.iter().any(|(_, wait)| wait.finding.code == *code);
                (says, subject)
            }
        };
        if is_met {
            vec![]
        } else {
            vec![subject.clone()]
        }
    }

    /// Whether waiting longer is of no use: an upgrade, settings or every policy has been reverted, or a backup fails.
    pub fn has_stopped(&self, snapshot: &Snapshot) -> bool {
        let objects = &snapshot.objects;
        let all = match self {
            Self::Ready(all) => all,
            Self::Upgraded(cluster) => std::slice::from_ref(cluster),
            Self::KeysInUse(cluster) => {
                return Wanted::any(cluster.clone()).says(objects, Code::ChangeUnsupported);
            }
            _ => return false,
        };
        let is_policy = |wanted: &&Wanted| wanted.subject.kind == Kind::NodePolicy;
        let mut policies = all.iter().filter(is_policy).peekable();
        let have_policies_stopped = policies.peek().is_some()
            && policies.all(|policy| policy.says(objects, Code::RolloutStopped));
        have_policies_stopped || all.iter().any(|wanted| wanted.has_failed(objects))
    }

    /// The [steps](crate::steps) that are under way, each with the object that takes it.
    pub fn steps(&self, snapshot: &Snapshot) -> Vec<(Subject, Finding)> {
        let mut steps = Vec::new();
        for subject in self.unmet(snapshot) {
            // What an object waited for before it was told to go or to stop is no step of that.
            if matches!(self, Self::Gone(_) | Self::Says(..))
                && has_old_status(&snapshot.objects, &subject)
            {
                continue;
            }
            let waits = root_causes(&snapshot.objects, &subject).into_iter();
            let findings = waits.map(|(_, wait)| wait.finding).filter(is_step);
            let namespace = subject.key.namespace.as_ref();
            steps.extend(findings.map(|finding| (finding.subject.within(namespace), finding)));
        }
        steps
    }
}

fn exists(snapshot: &Snapshot, object: &Reference) -> bool {
    match snapshot.objects.get(&object.subject()) {
        Some(found) => found.reference().uid == object.uid,
        None => snapshot.contains(&object.subject()),
    }
}

fn has_old_status(objects: &Objects, subject: &Subject) -> bool {
    objects.get(subject).is_some_and(|object| {
        let health = object.health();
        health.is_some_and(|health| health.observed_generation != object.metadata().generation)
    })
}
