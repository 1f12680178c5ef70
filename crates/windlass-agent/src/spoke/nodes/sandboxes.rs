//! Finding the nodes on which no pod starts.
//!
//! A kubelet says in an Event when it cannot make a pod's sandbox. That may be the pod's own fault, so a pod that is
//! known to be sound is tried on that node, and only its failure counts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use windlass_api::protocol::Trouble;
use windlass_api::{Code, MachineId};
use windlass_policy::own_pods::CHECK;

use super::trials::{sweep, trial_pod};
use crate::spoke::addons::last_warning;
use crate::spoke::context::{NAMESPACE, Spoke};

const FAILURES: [&str; 2] = ["FailedCreatePodSandBox", "FailedCreatePodContainer"];
/// A first try may fall into a restart of containerd.
const PATIENCE: Duration = Duration::from_secs(12);
/// A pod that is at fault itself goes on failing, and raises a suspicion only this often.
const SAME_POD_AGAIN: Duration = Duration::from_secs(600);

pub(in crate::spoke) async fn watch_sandboxes(spoke: &Spoke) {
    let (suspects, mut has_suspects) = watch::channel(BTreeSet::<String>::new());
    let warnings = watcher::Config::default().fields("type=Warning,source=kubelet");
    let events = watcher(Api::<Event>::all(spoke.client.clone()), warnings).default_backoff();
    let mut heard_of = BTreeMap::<Option<String>, Instant>::new();
    let listening = events.map(|event| {
        if let Ok(watcher::Event::Apply(event)) = event
            && FAILURES.contains(&event.reason.as_deref().unwrap_or_default())
            && let Some(node) = event.source.and_then(|source| source.host)
        {
            heard_of.retain(|_, when| when.elapsed() < SAME_POD_AGAIN);
            heard_of
                .entry(event.involved_object.uid)
                .or_insert_with(|| {
                    suspects.send_modify(|suspects| suspects.extend([node]));
                    Instant::now()
                });
        }
    });
    let trying = async {
        let mut suspicions = Suspicions::default();
        loop {
            let mut named = BTreeSet::new();
            suspects.send_if_modified(|suspects| {
                named = std::mem::take(suspects);
                false
            });
            spoke.until_in_term().await;
            let is_done = suspicions.follow(spoke, &named).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            if is_done {
                let _ = has_suspects.wait_for(|suspects| !suspects.is_empty()).await;
            }
        }
    };
    tokio::join!(listening.collect::<()>(), trying);
}

#[derive(Default)]
struct Suspicions {
    /// Since when a pod is being tried on each.
    open: BTreeMap<MachineId, Instant>,
}

impl Suspicions {
    /// Takes up the Nodes that are `named`, and reports on all. Returns whether there is nothing left to do.
    async fn follow(&mut self, spoke: &Spoke, named: &BTreeSet<String>) -> bool {
        let assignment = spoke.machine.assignment.borrow().clone();
        let is_drained = |machine| {
            assignment
                .replica_duty()
                .is_none_or(|duty| duty.orders.contains_key(machine))
        };
        let mut workers = BTreeMap::from_iter(&assignment.workers);
        workers.retain(|machine, _| !is_drained(*machine));

        self.open.retain(|machine, _| workers.contains_key(machine));

        let pods = Api::<Pod>::namespaced(spoke.client.clone(), NAMESPACE);
        let mut needed = Vec::new();
        let mut unfit = BTreeMap::new();
        for (&machine, peer) in workers {
            if named.contains(peer.name.as_str()) {
                self.open.entry(machine).or_insert_with(Instant::now);
            }
            let Some(&since) = self.open.get(&machine) else {
                continue;
            };
            let name = format!("windlass-check-{}", machine.short());
            let pod = match pods.get_opt(&name).await {
                // That of the last suspicion has to go first.
                Ok(Some(pod)) if pod.metadata.deletion_timestamp.is_some() => continue,
                Ok(Some(pod)) => Some(pod),
                Ok(None) => match trial_pod(&assignment, &name, peer.name.as_str(), CHECK) {
                    Ok(new) => pods.create(&Default::default(), &new).await.ok(),
                    Err(_) => None,
                },
                Err(_) => return false,
            };
            // A pod that is not admitted, or finds the node full, says nothing against the node.
            let Some(pod) = pod.filter(is_still_starting) else {
                self.open.remove(&machine);
                continue;
            };
            needed.push(name);
            let uid = pod.uid().unwrap_or_default();
            if since.elapsed() > PATIENCE
                && let Some(why) = last_warning(&spoke.client, NAMESPACE, &uid, &FAILURES).await
            {
                unfit.insert(
                    machine,
                    Trouble::new(Code::PodsCannotStart, without_ids(&why)),
                );
            }
        }
        spoke.report(|report| report.unfit = unfit);
        sweep(&spoke.client, CHECK, &needed).await.is_ok() && self.open.is_empty()
    }
}

fn is_still_starting(pod: &Pod) -> bool {
    let status = pod.status.clone().unwrap_or_default();
    let mut conditions = status.conditions.iter().flatten();
    let has_sandbox =
        conditions.any(|it| it.type_ == "PodReadyToStartContainers" && it.status == "True");
    !has_sandbox && status.phase.as_deref() == Some("Pending")
}

/// Each try has a sandbox with a new ID, which would make the same failure news again.
fn without_ids(message: &str) -> String {
    let ids = message
        .split(|letter: char| !letter.is_ascii_hexdigit())
        .filter(|word| word.len() == 64);
    ids.fold(message.into(), |message, id| message.replace(id, "ID"))
}
