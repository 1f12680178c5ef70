//! One Machine as its tasks see it: its assignment, its folder and its part of the report.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use reqwest::RequestBuilder;
use tokio::sync::{Notify, watch};
use windlass_api::protocol::{
    Component, MachineAssignment, MachineReport, NapState, ProcessState, Report,
};
use windlass_api::{MachineId, Memory};
use windlass_control_plane::supervisor::Supervisor;
use windlass_linux::process::ProcessId;

use super::pulses::Pulses;
use crate::host::Host;

/// What the parts of one Machine share.
#[derive(Clone)]
pub(crate) struct Machine {
    pub host: Arc<Host>,
    pub uid: MachineId,
    pub folder: PathBuf,
    pub assignment: watch::Receiver<MachineAssignment>,
    report: watch::Sender<Report>,
    wake: Arc<Notify>,
    pub(super) pulses: Arc<Pulses>,
}

impl Machine {
    pub fn new(
        host: Arc<Host>,
        uid: MachineId,
        assignment: watch::Receiver<MachineAssignment>,
        report: watch::Sender<Report>,
    ) -> Self {
        Self {
            folder: host.folder.machine(uid),
            host,
            uid,
            assignment,
            report,
            wake: Arc::default(),
            pulses: Arc::default(),
        }
    }

    pub fn name(&self) -> String {
        self.assignment.borrow().name.to_string()
    }

    pub fn certificate_life(&self) -> Duration {
        self.assignment.borrow().cluster.certificate_life()
    }

    /// A request for something that the hub holds for this Machine.
    pub fn get(&self, route: &str) -> RequestBuilder {
        self.host
            .hub()
            .get(&format!("machines/{}/{route}", self.uid))
    }

    pub fn post(&self, route: &str) -> RequestBuilder {
        self.host
            .hub()
            .post(&format!("machines/{}/{route}", self.uid))
    }

    /// Reads from this Machine's report.
    pub fn reported<T: Default>(&self, read: impl FnOnce(&MachineReport) -> T) -> T {
        let report = self.report.borrow();
        report
            .machines
            .get(&self.uid)
            .map(|own| read(own))
            .unwrap_or_default()
    }

    /// Tells of each change to the host's report.
    pub fn reports(&self) -> watch::Receiver<Report> {
        self.report.subscribe()
    }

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

    /// The same, once this much time has passed.
    pub fn wake_after(&self, time: Duration) {
        let wake = self.wake.clone();
        tokio::spawn(async move {
            tokio::time::sleep(time).await;
            wake.notify_one();
        });
    }

    /// Whether its processes have been stopped for its cluster's sleep.
    pub fn is_asleep(&self) -> bool {
        self.reported(|own| matches!(own.nap, Some((_, NapState::Asleep))))
    }

    /// Returns after the next [`Self::wake`].
    pub async fn woken(&self) {
        self.wake.notified().await;
    }

    fn serves_in(&self, report: &Report) -> bool {
        let own = report.machines.get(&self.uid);
        own.is_some_and(|own| own.serving)
    }

    pub fn is_serving(&self) -> bool {
        self.serves_in(&self.report.borrow())
    }

    /// The size of a replica's etcd, if that is known.
    pub fn etcd_size(&self) -> Option<Memory> {
        self.reported(|own| Some(own.etcd?.size))
    }

    /// Whether `component` has ended, and has not stayed up since.
    pub fn is_failing(&self, component: Component) -> bool {
        self.reported(|own| {
            matches!(
                own.components.get(&component),
                Some(ProcessState::Failing { .. })
            )
        })
    }

    /// Tells the watchdog that `component` has answered, well or ill.
    pub fn heard(&self, component: Component) {
        self.pulses
            .with(component, |pulse| pulse.has_answered = true);
    }

    pub fn process(&self, component: Component) -> Option<ProcessId> {
        let records = Supervisor::new(self.folder.clone(), |_, _| ());
        records.running(component).ok()?
    }

    /// Kills a process that does not work, so that it is started again, unless that has been tried too often.
    pub fn restart(&self, component: Component, because: &str) {
        if self.process(component).is_some()
            && self.pulses.with(component, |pulse| pulse.take_restart())
        {
            self.restart_anyway(component, because);
        }
    }

    /// The same however often it happens, for a cause that is not the process's own.
    pub fn restart_anyway(&self, component: Component, because: &str) {
        let Some(process) = self.process(component) else {
            return;
        };
        tracing::warn!("restarting {component}, because {because}");
        self.pulses.with(component, |pulse| {
            pulse.killed_because = Some(because.into())
        });
        process.kill();
    }

    /// Returns once the report says that the Machine is, or is not, serving.
    pub async fn until_serving(&self, serving: bool) {
        let is_so = |report: &Report| self.serves_in(report) == serving;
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
                self.report(|report| {
                    report.serving = failures == 0;
                    report.last_end.take_if(|_| failures == 0);
                });
                self.wake();
            }
            // Neither the API server nor the kubelet announces that it has started, so they are asked.
            let is_starting = (1..600).contains(&failures);
            let pause = if is_starting { 50 } else { 2000 };
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }

    /// Stops a process and forgets its command, so that its next start renders a new one.
    pub async fn stop(&self, supervisor: &mut Supervisor, component: Component) -> Result<()> {
        supervisor.stop(component).await?;
        self.report(|report| {
            report.components.remove(&component);
            report.serving = false;
            report.unhealthy = None;
            report.last_end = None;
        });
        Ok(())
    }

    /// A supervisor for this Machine's processes, whose starts and ends go into its report.
    pub fn supervisor(&self) -> Supervisor {
        let this = self.clone();
        Supervisor::new(self.folder.clone(), move |component, mut state| {
            let because = this
                .pulses
                .with(component, |pulse| pulse.killed_because.take());
            if let Some(because) = because {
                let exit = format!("has been restarted, because {because}");
                state = ProcessState::Failing {
                    exit,
                    log: Vec::new(),
                    crash: None,
                };
            }
            this.report(|report| {
                let is_vital = matches!(component, Component::ApiServer | Component::Kubelet);
                if is_vital && let ProcessState::Failing { exit, log, .. } = &state {
                    report.serving = false;
                    report.last_end = Some(match log.first() {
                        Some(line) => format!("{exit}: {line}"),
                        None => exit.clone(),
                    });
                }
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
    if failing.is_empty() {
        return format!("{said:.400}");
    }
    format!("{:.400}", failing.join(", "))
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
        "releaseUid": "22222222-2222-4222-8222-222222222222",
        "workers": {},
        "duty": {"worker": {"podCidr": "10.244.1.0/24", "labels": {"windlass.dev/pool": "demo-workers"}, "tunnels": [], "images": []}},
    }))
    .unwrap()
}
