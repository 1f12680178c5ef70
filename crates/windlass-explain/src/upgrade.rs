//! How far a cluster's upgrade is.

use windlass_api::objects::{Cluster, Machine, UpgradeStage, answers_to};
use windlass_api::{Meta, Name};
use windlass_plan::Objects;

use crate::fleet::Count;
use crate::releases::target_of;

/// An upgrade takes these in order, once for each minor version on its way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Its checks run, or hold it.
    Checks,
    /// The cluster is backed up.
    Backup,
    /// The replicas change, one at a time.
    ControlPlane,
    /// The built-in add-ons change.
    Addons,
    /// The workers change, within their pools' budgets.
    Workers,
}

/// An upgrade that is under way.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    /// The release that it goes to.
    pub to: Name,
    /// Where it is.
    pub stage: Stage,
    /// How many of the Machines that follow the cluster run that release.
    pub machines: Count,
}

impl Progress {
    /// Nothing, if no upgrade is under way, or if it has gone back.
    pub fn of(objects: &Objects, cluster: &Cluster) -> Option<Self> {
        let (runs, to) = (cluster.release()?, target_of(cluster));
        let follows = |machine: &&Machine| {
            let pool = machine
                .spec
                .pool
                .as_ref()
                .and_then(|pool| objects.pools.with_uid(pool.uid));
            pool.is_none_or(|pool| pool.spec.release.is_none())
        };
        let id = cluster.id();
        let own = objects
            .machines
            .values()
            .filter(|machine| machine.spec.cluster.uid == id);
        let releases = Vec::from_iter(own.filter(follows).map(|machine| &machine.spec.release));
        let stage = match cluster.upgrade().map(|upgrade| upgrade.stage) {
            _ if !cluster.is_initialized() || cluster.is_deleting() => return None,
            Some(UpgradeStage::Snapshot) => Stage::Backup,
            Some(UpgradeStage::Replicas | UpgradeStage::Reverting) => Stage::ControlPlane,
            Some(UpgradeStage::Addons) => Stage::Addons,
            None if releases.iter().any(|release| *release != runs) => Stage::Workers,
            None if answers_to(&runs.name, to) || cluster.upgrade_failure().is_some() => {
                return None;
            }
            None => Stage::Checks,
        };
        let arrived = releases
            .iter()
            .filter(|release| answers_to(&release.name, to));
        let machines = Count {
            ready: arrived.count() as u32,
            wanted: releases.len() as u32,
        };
        Some(Self {
            to: to.clone(),
            stage,
            machines,
        })
    }
}
