//! What the parts of a spoke share during one term.
//!
//! There is one spoke at a time. A replica that has lost the hub does not learn that the spoke has moved, so each new
//! spoke writes its term into the cluster, and each checks that before it acts.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::runtime::reflector::Store;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use windlass_api::SPOKE_LEASE;
use windlass_api::objects::BuiltInAddon;
use windlass_api::protocol::{Keyring, SpokeReport};
use windlass_client::kubernetes::has_status;
use windlass_control_plane::Etcd;
use windlass_linux::Task;
pub(super) use windlass_policy::own_pods::NAMESPACE;

use crate::machine::Machine;

/// This replica's keys, and what a program needs in order to run as a part of it.
pub(crate) struct Plane {
    pub keys: Keyring,
    pub user: u32,
    pub cgroups: Vec<PathBuf>,
    pub kubeconfig: PathBuf,
}

#[derive(Clone)]
pub(super) struct Spoke {
    pub plane: Arc<Plane>,
    pub machine: Machine,
    pub client: Client,
    pub etcd: Etcd,
    pub term: u32,
}

impl Spoke {
    /// Whether the cluster is to have a built-in add-on.
    pub fn wants(&self, addon: BuiltInAddon) -> bool {
        let assignment = self.machine.assignment.borrow();
        let duty = assignment.replica_duty();
        duty.is_none_or(|duty| !duty.built_ins.disabled.contains(&addon))
    }

    pub fn report(&self, change: impl FnOnce(&mut SpokeReport)) {
        self.machine
            .report(|report| change(report.spoke.get_or_insert_default()));
    }

    /// Keeps a copy of the objects of one kind that `which` selects, and tells `news` of every change.
    pub fn mirror<K>(&self, which: watcher::Config, news: &watch::Sender<()>) -> (Store<K>, Task)
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let (cache, writer) = reflector::store();
        let events = watcher(Api::all(self.client.clone()), which).default_backoff();
        let news = news.clone();
        let events = events.modify(|object: &mut K| object.meta_mut().managed_fields = None);
        let changes = events.reflect(writer).map(move |_| news.send_replace(()));
        (cache, Task::spawn(changes.collect::<()>()))
    }

    /// Returns once it is known that no later spoke has begun. The read also brings this replica's etcd up to date.
    pub async fn until_in_term(&self) {
        loop {
            let answer = tokio::time::timeout(Duration::from_secs(2), self.is_in_term()).await;
            let pause = match answer {
                Ok(Ok(true)) => return,
                Ok(Ok(false)) => 10_000,
                _ => 200,
            };
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }

    async fn is_in_term(&self) -> Result<bool> {
        let leases = Api::<Lease>::namespaced(self.client.clone(), NAMESPACE);
        let stored = leases.get_opt(SPOKE_LEASE).await?;
        let own = i32::try_from(self.term).unwrap_or(i32::MAX);
        let mut lease = stored.clone().unwrap_or_default();
        let spec = lease.spec.get_or_insert_default();
        let latest = spec.lease_transitions.unwrap_or(0);
        if latest >= own {
            return Ok(latest == own);
        }
        spec.lease_transitions = Some(own);
        spec.holder_identity = Some(self.machine.name());
        lease.metadata.name = Some(SPOKE_LEASE.into());
        let written = match stored {
            Some(_) => {
                leases
                    .replace(SPOKE_LEASE, &Default::default(), &lease)
                    .await
            }
            None => leases.create(&Default::default(), &lease).await,
        };
        let Err(error) = written else {
            return Ok(true);
        };
        // No other spoke can write to a full etcd either, and it takes a spoke to make room.
        let life = self.machine.certificate_life();
        if !has_status(&error, 409) && self.etcd.session(life)?.is_full().await? {
            return Ok(true);
        }
        Err(error.into())
    }
}
