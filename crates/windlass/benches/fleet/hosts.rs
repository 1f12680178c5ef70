//! Simulated hosts. Each speaks the real protocol under a key of its own, and what it reports comes from the planner's model.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;
use windlass_api::protocol::{
    Assignment, Duty, Probed, Report, SYNC_HOLD, SyncRequest, SyncResponse, WorkerKeys,
};
use windlass_api::{ClusterId, HostId, Uid};
use windlass_client::hub::{HubClient, send};
use windlass_model::{Host, Hosts};

/// A model for each cluster. Every change to one wakes its hosts.
pub type Clusters = Arc<Mutex<HashMap<ClusterId, watch::Sender<Hosts>>>>;

pub struct Agent {
    pub hub: HubClient,
    pub address: Ipv4Addr,
    pub clusters: Clusters,
    pub public_key: String,
    /// When a host of each cluster has last been given an assignment.
    pub assigned: Arc<Mutex<HashMap<ClusterId, Instant>>>,
}

impl Agent {
    pub async fn run(self) {
        let run = Uid::random();
        let uid = HostId::random();
        let mut has = None;
        let mut held = Assignment::default();
        let mut models = BTreeMap::<ClusterId, watch::Receiver<Hosts>>::new();
        for call in 0.. {
            let report = self.report(uid, &held);
            let mut watched = models.clone();
            let request = SyncRequest {
                knows: None,
                run,
                call,
                has,
                holds: None,
                report: report.clone(),
            };
            let answer = async {
                let response =
                    send(self.hub.post("sync").json(&request).timeout(SYNC_HOLD * 6)).await?;
                anyhow::Ok(response.json::<SyncResponse>().await?)
            };
            let news = async {
                tokio::time::sleep(Duration::from_millis(20)).await;
                while !watched.is_empty() && self.report(uid, &held) == report {
                    let _ = futures::future::select_all(
                        watched.values_mut().map(|it| Box::pin(it.changed())),
                    )
                    .await;
                }
            };
            let issued = tokio::select! {
                answer = answer => answer.map(|answer| answer.assignment),
                () = news, if !models.is_empty() => continue,
            };
            match issued {
                Ok(Some(issued)) if self.fetch_secrets(&held, &issued.assignment).await.is_ok() => {
                    has = Some(issued.serial);
                    held = issued.assignment;
                    models = self.obey(uid, &held);
                }
                Ok(None) => {}
                _ => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    }

    /// What a real agent asks the hub for as it starts a Machine.
    async fn fetch_secrets(&self, held: &Assignment, next: &Assignment) -> Result<()> {
        for (uid, machine) in next
            .machines
            .iter()
            .filter(|(uid, _)| !held.machines.contains_key(uid))
        {
            let keys = WorkerKeys {
                kubelet: self.public_key.clone(),
                proxy: self.public_key.clone(),
            };
            let request = match machine.duty {
                Duty::ControlPlane(_) => self.hub.get(&format!("machines/{uid}/keys")),
                Duty::Worker(_) => self
                    .hub
                    .post(&format!("machines/{uid}/certificates"))
                    .json(&keys),
            };
            send(request).await?.bytes().await?;
        }
        Ok(())
    }

    fn obey(
        &self,
        host: HostId,
        assignment: &Assignment,
    ) -> BTreeMap<ClusterId, watch::Receiver<Hosts>> {
        let mut models = BTreeMap::new();
        for (uid, machine) in &assignment.machines {
            self.assigned
                .lock()
                .unwrap()
                .insert(machine.cluster.uid, Instant::now());
            let model = self
                .clusters
                .lock()
                .unwrap()
                .entry(machine.cluster.uid)
                .or_default()
                .clone();
            model.send_modify(|model| {
                model
                    .all
                    .entry(host)
                    .or_insert_with(|| Host::new(None, self.address));
                model.obey(
                    host,
                    Assignment {
                        machines: [(*uid, machine.clone())].into(),
                        ..Default::default()
                    },
                );
                model.work(host);
            });
            models.insert(machine.cluster.uid, model.subscribe());
        }
        models
    }

    fn report(&self, host: HostId, held: &Assignment) -> Report {
        let inventory = Host::new(None, self.address).inventory;
        let probed = held
            .probes
            .keys()
            .map(|claim| (*claim, Probed::Free))
            .collect();
        let mut machines = BTreeMap::new();
        for machine in held.machines.values() {
            self.clusters.lock().unwrap()[&machine.cluster.uid].send_if_modified(|model| {
                let nodes = |model: &Hosts| {
                    model
                        .clusters
                        .values()
                        .map(|it| it.nodes.len())
                        .sum::<usize>()
                };
                let before = nodes(model);
                machines.extend(model.work(host).machines);
                nodes(model) != before
            });
        }
        Report {
            inventory,
            machines,
            probed,
            wiped: held.wipes.clone(),
            low_disk: None,
            minutes_ahead: None,
            upgraded: None,
        }
    }
}
