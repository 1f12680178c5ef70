//! A cluster as a tree of its replicas, pools, workers and add-ons.

use std::fmt;
use std::net::Ipv4Addr;

use windlass_api::objects::{Cluster, Machine, Part, answers_to};
use windlass_api::{Endpoint, Kind, Meta, Name, Subject, Uid};
use windlass_plan::Objects;

use crate::causes;

/// One object, with those that belong to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    /// The object.
    pub subject: Subject,
    /// How it is.
    pub phase: Phase,
    /// What is worth knowing of its kind.
    pub detail: Option<Detail>,
    /// The first thing that it waits for.
    pub cause: Option<String>,
    /// What belongs to it.
    pub children: Vec<Tree>,
}

/// How an object is, in one word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// It is what its spec asks for.
    Ready,
    /// It waits for something.
    NotReady,
    /// It is, or is part of, a cluster that sleeps.
    Asleep,
    /// Its deletion has been asked for.
    Deleting,
}

/// What is worth knowing of an object.
#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    /// Of a cluster.
    Cluster {
        /// The release that it runs.
        release: Name,
        /// The release in its spec.
        asked: Name,
        /// Where its API is.
        endpoint: Option<Endpoint>,
    },
    /// Of a pool: how many of its workers are ready, and how many it asks for.
    Pool(u32, u32),
    /// Of a Machine that has an address.
    Machine {
        /// Its host's address.
        address: Ipv4Addr,
        /// Its release, unless that is its cluster's.
        release: Option<Name>,
        /// Whether it is the one of several replicas that holds the API address.
        is_holder: bool,
    },
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cluster {
                release,
                asked,
                endpoint,
            } => {
                write!(f, "{release}")?;
                if !answers_to(release, asked) {
                    write!(f, " → {asked}")?;
                }
                if let Some(endpoint) = endpoint {
                    write!(f, " at {endpoint}")?;
                }
            }
            Self::Pool(ready, replicas) => write!(f, "{ready} of {replicas} ready")?,
            Self::Machine {
                address,
                release,
                is_holder,
            } => {
                write!(f, "{address}")?;
                if let Some(release) = release {
                    write!(f, ", {release}")?;
                }
                if *is_holder {
                    write!(f, ", holds the API address")?;
                }
            }
        }
        Ok(())
    }
}

impl Tree {
    /// A cluster and its parts.
    pub fn of_cluster(objects: &Objects, cluster: &Cluster) -> Self {
        let subject = cluster.subject();
        let mut children = machines(objects, cluster, cluster.uid());
        for pool in objects.pools.values() {
            if pool.cluster_subject() == subject {
                let ready = pool
                    .status
                    .as_ref()
                    .map_or(0, |status| status.ready_replicas);
                children.push(Self {
                    detail: Some(Detail::Pool(ready, pool.size())),
                    children: machines(objects, cluster, pool.uid()),
                    ..Self::leaf(objects, pool.subject())
                });
            }
        }
        for addon in objects.addons.values() {
            if addon.cluster_subject().as_ref() == Some(&subject)
                || addon.reached_in(cluster).is_some()
            {
                children.push(Self::leaf(objects, addon.subject()));
            }
        }
        let asked = &cluster.spec.release;
        let status = cluster.status.as_ref();
        let detail = Some(Detail::Cluster {
            release: cluster.release().map_or(asked, |bound| &bound.name).clone(),
            asked: asked.clone(),
            endpoint: status.and_then(|status| status.endpoint.clone()),
        });
        let mut tree = Self {
            detail,
            children,
            ..Self::leaf(objects, subject)
        };
        if cluster.is_asleep() {
            tree.put_to_sleep();
        }
        tree
    }

    /// What is stored of its parts is from before the sleep.
    fn put_to_sleep(&mut self) {
        self.phase = Phase::Asleep;
        self.cause = None;
        self.detail
            .take_if(|detail| matches!(detail, Detail::Pool(..)));
        self.children.iter_mut().for_each(Self::put_to_sleep);
    }

    /// The pools whose cluster does not exist.
    pub fn of_orphans(objects: &Objects) -> impl Iterator<Item = Self> {
        let pools = objects.pools.values();
        pools
            .filter(|pool| !objects.clusters.contains_key(&pool.cluster_subject().key))
            .map(|pool| Self::leaf(objects, pool.subject()))
    }

    fn leaf(objects: &Objects, subject: Subject) -> Self {
        let phase = match objects.get(&subject) {
            Some(object) if object.is_ready() => Phase::Ready,
            Some(object) if object.metadata().deletion_timestamp.is_some() => Phase::Deleting,
            _ => Phase::NotReady,
        };
        Self {
            cause: first_cause(objects, &subject),
            subject,
            phase,
            detail: None,
            children: Vec::new(),
        }
    }
}

fn machines(objects: &Objects, cluster: &Cluster, owner: Uid) -> Vec<Tree> {
    let all = objects.machines.values();
    all.filter(|machine| machine.spec.owner().uid == owner)
        .map(|machine| Tree {
            detail: machine_detail(cluster, machine),
            ..Tree::leaf(objects, machine.subject())
        })
        .collect()
}

fn machine_detail(cluster: &Cluster, machine: &Machine) -> Option<Detail> {
    let status = cluster.status.as_ref();
    let holder = status.and_then(|status| status.address_holder.as_ref());
    let ordered = cluster
        .upgrade()
        .and_then(|upgrade| upgrade.replicas.get(&machine.id()));
    let release = ordered.unwrap_or(&machine.spec.release);
    Some(Detail::Machine {
        address: machine.status.as_ref()?.address?,
        release: (Some(release) != cluster.release()).then(|| release.name.clone()),
        is_holder: machine.spec.replicated && holder == Some(&machine.name()),
    })
}

/// What has no place of its own in the tree, such as a host, is looked into.
fn first_cause(objects: &Objects, subject: &Subject) -> Option<String> {
    let first = causes::tree(objects, subject).into_iter().next()?;
    let finding = first.waiting.finding;
    let shown = [Kind::Cluster, Kind::NodePool, Kind::Machine, Kind::Addon];
    match first.below.first() {
        Some(below) if !shown.contains(&finding.subject.kind) => {
            let cause = &below.waiting.finding.cause;
            Some(format!("{}: {cause}", finding.subject))
        }
        _ => Some(finding.cause),
    }
}
