//! Noticing that this worker's Node has been deleted. A kubelet registers only as it starts.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::api::PartialObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::watch_object;
use kube::{Api, Client};
use windlass_linux::Task;

use crate::machine::Machine;

/// Kubernetes deletes the pods of a Node that has been gone for 40 s.
const AFTER_DELETION: Duration = Duration::from_secs(2);
/// How long a kubelet that has just started gets to register.
const AFTER_START: Duration = Duration::from_secs(60);

pub(super) struct Registration {
    is_lost: Arc<AtomicBool>,
    _watch: Task,
}

impl Registration {
    /// `client` has the kubelet's rights. The Machine is woken whenever its kubelet is to start again.
    pub fn watch(machine: Machine, client: Client) -> Self {
        let is_lost = Arc::new(AtomicBool::new(false));
        Self {
            is_lost: is_lost.clone(),
            _watch: Task::spawn(watch(machine, client, is_lost)),
        }
    }

    /// Whether the kubelet is to start again. It says so once.
    pub fn take_loss(&self) -> bool {
        self.is_lost.swap(false, Ordering::Relaxed)
    }
}

async fn watch(machine: Machine, client: Client, is_lost: Arc<AtomicBool>) {
    let name = machine.name();
    let mut events =
        pin!(watch_object(Api::<PartialObjectMeta<Node>>::all(client), &name).default_backoff());
    let mut is_absent = false;
    let mut patience = AFTER_START;
    loop {
        let limit = if is_absent { patience } else { Duration::MAX };
        match tokio::time::timeout(limit, events.next()).await {
            Ok(Some(Ok(Some(_)))) => {
                is_absent = false;
                patience = AFTER_DELETION;
            }
            Ok(Some(Ok(None))) => is_absent = true,
            Ok(Some(Err(_))) => {}
            Ok(None) => return,
            Err(_) => {
                tracing::info!("node {name} does not exist, so its kubelet starts again");
                is_lost.store(true, Ordering::Relaxed);
                machine.wake();
                patience = AFTER_START;
            }
        }
    }
}
