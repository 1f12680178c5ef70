//! The loop that keeps one Machine matching its assignment.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{Notify, watch};
use windlass_api::Uid;
use windlass_api::protocol::{
    Component, Duty, MachineAssignment, MachineReport, ProcessState, Report,
};
use windlass_system::{Backoff, Task, keys};

use crate::control_plane::{Replica, backups, record};
use crate::host::Host;
use crate::supervisor::Supervisor;
use crate::worker::Worker;
use crate::{staging, wipe};

/// What the parts of one Machine share.
#[derive(Clone)]
pub(crate) struct Machine {
    pub host: Arc<Host>,
    pub uid: Uid,
    pub folder: PathBuf,
    pub assignment: watch::Receiver<MachineAssignment>,
    report: watch::Sender<Report>,
    wake: Arc<Notify>,
}

impl Machine {
    /// Changes this Machine's report. The hub hears of it only if it differs.
    pub fn report(&self, change: impl FnOnce(&mut MachineReport)) {
        self.report.send_if_modified(|report| {
            let own = report.machines.entry(self.uid).or_default();
            let before = own.clone();
            change(own);
            *own != before
        });
    }

    /// Has the loop look again, because something that it waits for has happened.
    pub fn wake(&self) {
        self.wake.notify_one();
    }

    pub fn is_serving(&self) -> bool {
        self.report
            .borrow()
            .machines
            .get(&self.uid)
            .is_some_and(|report| report.serving)
    }

    /// The size of a replica's etcd, if that is known.
    pub fn etcd_size(&self) -> Option<windlass_api::Memory> {
        Some(self.report.borrow().machines.get(&self.uid)?.etcd?.size)
    }

    /// Whether `component` has ended, and has not stayed up since.
    pub fn is_failing(&self, component: Component) -> bool {
        let report = self.report.borrow();
        let state = report
            .machines
            .get(&self.uid)
            .and_then(|report| report.components.get(&component));
        matches!(state, Some(ProcessState::Failing { .. }))
    }

    /// Returns once the report says that the Machine is, or is not, serving.
    pub async fn until_serving(&self, serving: bool) {
        let is_so = |report: &Report| {
            report
                .machines
                .get(&self.uid)
                .is_some_and(|report| report.serving)
                == serving
        };
        let _ = self.report.subscribe().wait_for(is_so).await;
    }

    /// Keeps `serving` true to what `check` finds. One failed check does not end it, since hosts have busy moments.
    pub async fn watch_health<F: Future<Output = Result<()>>>(self, check: impl Fn() -> F) {
        let mut failures = 0u64;
        loop {
            let trouble = check().await.err();
            failures = if trouble.is_none() { 0 } else { failures + 1 };
            // A start passes through many states, and each one reported would cost a write.
            if !(1..100).contains(&failures) {
                self.report(|report| report.unhealthy = trouble.map(|error| summary(&error)));
            }
            if failures != 1 && self.is_serving() != (failures == 0) {
                self.report(|report| report.serving = failures == 0);
                self.wake();
            }
            // Neither the API server nor the kubelet announces that it has started, so they are asked.
            let pause = match failures {
                1..600 => 50,
                _ => 2000,
            };
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }

    /// Stops a process and forgets its command, so that its next start renders a new one.
    pub async fn stop(&self, supervisor: &mut Supervisor, component: Component) -> Result<()> {
        supervisor.stop(component).await?;
        self.report(|report| {
            report.components.remove(&component);
            (report.serving, report.unhealthy) = (false, None);
        });
        Ok(())
    }

    fn supervisor(&self) -> Supervisor {
        let this = self.clone();
        Supervisor::new(self.folder.clone(), move |component, state| {
            this.report(|report| {
                let is_vital = matches!(component, Component::ApiServer | Component::Kubelet);
                report.serving &= !is_vital || state == ProcessState::Running;
                report.components.insert(component, state);
            });
        })
    }
}

/// A failed `/readyz` lists every check, of which those that fail start with `[-]`.
fn summary(error: &anyhow::Error) -> String {
    let said = format!("{error:#}").replace("\\n", "\n");
    let failing: Vec<_> = said
        .lines()
        .filter(|line| line.starts_with("[-]"))
        .collect();
    (if failing.is_empty() {
        said.clone()
    } else {
        failing.join(", ")
    })
    .chars()
    .take(400)
    .collect()
}

pub(crate) async fn run(
    host: Arc<Host>,
    uid: Uid,
    mut assignments: watch::Receiver<MachineAssignment>,
    report: watch::Sender<Report>,
) {
    let folder = host.folder.machine(uid);
    let machine = Machine {
        host,
        uid,
        folder,
        assignment: assignments.clone(),
        report,
        wake: Arc::default(),
    };
    let (mut supervisor, _staging) = (
        machine.supervisor(),
        Task::spawn(staging::run(machine.clone())),
    );
    let is_replica = machine.assignment.borrow().replica_duty().is_some();
    let _keepers = is_replica.then(|| {
        [
            Task::spawn(backups::keep(machine.clone())),
            Task::spawn(record::keep(machine.clone())),
        ]
    });
    let (mut replica, mut worker) = (Replica::default(), Worker::default());
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
    loop {
        let assignment = assignments.borrow_and_update().clone();
        let outcome = match &assignment.duty {
            _ if let Err(error) = wipe::remember(&machine.folder, &assignment) => Err(error),
            Duty::ControlPlane(duty) => {
                replica
                    .reconcile(&machine, &mut supervisor, &assignment, duty)
                    .await
            }
            Duty::Worker(duty) => {
                worker
                    .reconcile(&machine, &mut supervisor, &assignment, duty)
                    .await
            }
        };
        let error = outcome.err().map(|error| format!("{error:#}"));
        let pause = if let Some(error) = &error {
            tracing::warn!(machine = %assignment.name, "{error}");
            backoff.pause()
        } else {
            backoff.reset();
            keys::renewal_check(assignment.cluster.certificate_life())
        };
        machine.report(|report| {
            report.revision = error
                .is_none()
                .then_some(assignment.revision)
                .or(report.revision);
            report.error = error;
        });
        tokio::select! {
            changed = assignments.changed() => if changed.is_err() { return },
            () = machine.wake.notified() => {}
            () = tokio::time::sleep(pause) => {}
        }
    }
}

#[cfg(test)]
pub(crate) fn sample() -> MachineAssignment {
    serde_json::from_value(serde_json::json!({
        "name": "demo-workers-x4k2b",
        "revision": 1,
        "address": "10.77.0.3",
        "cluster": {
            "uid": "11111111-1111-4111-8111-111111111111",
            "name": "demo",
            "endpoint": "10.77.0.150:6443",
            "podCidr": "10.244.0.0/16",
            "serviceCidr": "10.96.0.0/16",
        },
        "release": windlass_release::catalogue::built_in()[3].spec,
        "workers": {},
        "duty": {"worker": {"podCidr": "10.244.1.0/24", "labels": {"windlass.dev/pool": "demo-workers"}, "tunnels": [], "images": []}},
    }))
    .unwrap()
}
