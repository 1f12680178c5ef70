//! The agent's one conversation with the hub: a report goes up, an assignment comes down.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use windlass_api::Uid;
use windlass_api::protocol::{
    Component, Issued, LogRequest, MachineAssignment, Probe, Report, SYNC_HOLD, SyncRequest,
    SyncResponse,
};
use windlass_system::tls::send;
use windlass_system::{Backoff, Task, files};

use crate::host::Host;
use crate::supervisor::logs;
use crate::{Folder, disk, inventory, machine, probes, wipe};

/// Runs the agent whose state is in `folder`. It returns if that state cannot be read or written, or to make way for another binary.
pub(crate) async fn run(folder: Folder) -> Result<()> {
    let host = Arc::new(Host::open(folder)?);
    let _only_agent = host.folder.lock()?;
    let _rotation = Task::spawn(logs::keep_small(host.folder.log()));
    let (report, mut reports) = watch::channel(Report {
        inventory: inventory::take(host.settings.is_sandbox),
        machines: BTreeMap::new(),
        wiped: Default::default(),
        probed: BTreeMap::new(),
        low_disk: None,
        upgraded: None,
    });
    let _disk = [
        Task::spawn(disk::watch(host.clone(), report.clone())),
        Task::spawn(disk::collect(host.clone())),
    ];
    let (probes, orders) = watch::channel(BTreeMap::new());
    let _prober = Task::spawn(probes::run(orders, report.clone()));
    let (binary, binaries) = watch::channel(None);
    let mut succession = std::pin::pin!(crate::succession::obey(
        host.clone(),
        binaries,
        report.clone()
    ));
    let mut machines = Machines {
        host: host.clone(),
        report,
        probes,
        running: BTreeMap::new(),
        wiping: BTreeMap::new(),
    };
    let mut held: Option<Issued> = files::load(&host.folder.assignment())?;
    if let Some(held) = &held {
        machines.obey(held);
    }

    let mut halt = std::pin::pin!(crate::halt::until_ordered(&host.folder));
    let run = Uid::random();
    let mut backoff = Backoff::new(
        Duration::from_millis(50),
        windlass_api::protocol::LONGEST_RETRY,
    );
    // What is on disk may have been stored by an older agent, without the fields that it did not know.
    let (mut has, mut complaint, mut recalls) = (None, None, false);
    for call in 0.. {
        // Once the hub knows what a host runs, it takes that host to have no more to tell.
        recalls = recalls && crate::control_plane::record::hand_in(&host).await.is_ok();
        let holds = recalls.then(|| {
            held.as_ref()
                .map(|held| held.assignment.clone())
                .unwrap_or_default()
        });
        let request = SyncRequest {
            run,
            call,
            has,
            holds,
            report: reports.borrow_and_update().clone(),
        };
        let answer = tokio::select! {
            answer = sync(&host, &request) => answer,
            caller = &mut halt => return machines.halt(caller).await,
            () = &mut succession => anyhow::bail!("ending, so as to be started again and try the hub's binary"),
            // News ends the waiting call. The pause lets that call arrive, and gathers a burst into one report.
            _ = async { tokio::join!(reports.changed(), tokio::time::sleep(Duration::from_millis(20))) } => continue,
        };
        let taken = answer.and_then(|response| {
            recalls = response.recall;
            for request in response.logs {
                tokio::spawn(send_log(host.clone(), request));
            }
            let Some(offered) = response.assignment else {
                return Ok(());
            };
            let (next, undrained) = succeed(held.as_ref(), offered)?;
            files::save(&host.folder.assignment(), &next)?;
            has = Some(next.serial);
            machines.obey(held.insert(next));
            machines.report.send_modify(|report| {
                for (machine, needs_drain) in undrained {
                    report.machines.entry(machine).or_default().needs_drain = needs_drain;
                }
            });
            Ok(())
        });
        match taken.map_err(|error| format!("{error:#}")) {
            Ok(()) => {
                binary.send_replace(held.as_ref().and_then(|held| held.assignment.agent));
                backoff.reset();
                complaint = None;
            }
            Err(error) => {
                if complaint.as_ref() != Some(&error) {
                    tracing::warn!("keeping the last assignment: {error}");
                }
                complaint = Some(error);
                tokio::select! {
                    caller = &mut halt => return machines.halt(caller).await,
                    () = tokio::time::sleep(backoff.pause()) => {}
                }
            }
        }
    }
    Ok(())
}

async fn sync(host: &Host, request: &SyncRequest) -> Result<SyncResponse> {
    Ok(send(
        host.hub
            .post("sync")
            .json(request)
            .timeout(SYNC_HOLD + Duration::from_secs(5)),
    )
    .await?
    .json()
    .await?)
}

/// An older assignment is refused, and a Machine that a newer one leaves out stays as it was, unless it is to be wiped.
/// It also says, of each Machine that both have, whether a change is put off until it has been drained.
fn succeed(held: Option<&Issued>, mut offered: Issued) -> Result<(Issued, BTreeMap<Uid, bool>)> {
    let mut undrained = BTreeMap::new();
    if let Some(held) = held {
        anyhow::ensure!(
            offered.serial >= held.serial,
            "the hub offers {:?}, which is older than {:?}",
            offered.serial,
            held.serial
        );
        for (machine, assignment) in held
            .assignment
            .machines
            .iter()
            .filter(|(uid, _)| !offered.assignment.wipes.contains(uid))
        {
            match offered.assignment.machines.get_mut(machine) {
                Some(newer) => {
                    _ = undrained.insert(*machine, newer.put_off_undrained_change(assignment))
                }
                None => {
                    _ = offered
                        .assignment
                        .machines
                        .insert(*machine, assignment.clone())
                }
            }
        }
    }
    Ok((offered, undrained))
}

async fn send_log(
    host: Arc<Host>,
    LogRequest {
        id,
        machine,
        component,
        lines,
    }: LogRequest,
) {
    let path = match component {
        Component::Agent => host.folder.log(),
        Component::Audit => crate::control_plane::audit_log(&host.folder.machine(machine)),
        component => logs::path(&host.folder.machine(machine), component),
    };
    let log = logs::tail(&path, lines)
        .map_err(|_| format!("{component} does not run on this machine, or has not started yet"));
    if let Err(error) = send(
        host.hub
            .post(&format!("logs/{id}"))
            .json(&log)
            .timeout(SYNC_HOLD),
    )
    .await
    {
        tracing::warn!("cannot send a log: {error:#}");
    }
}

struct Machines {
    host: Arc<Host>,
    report: watch::Sender<Report>,
    probes: watch::Sender<BTreeMap<Uid, Probe>>,
    running: BTreeMap<Uid, (watch::Sender<MachineAssignment>, Task)>,
    wiping: BTreeMap<Uid, Task>,
}

impl Machines {
    /// Stops everything, tells `caller` so, and waits for the power to go.
    async fn halt(self, caller: tokio::net::UnixStream) -> Result<()> {
        for (_, task) in self.running.into_values() {
            task.end().await;
        }
        if let Err(error) = crate::halt::stop_everything(&self.host.folder).await {
            tracing::warn!("cannot stop everything: {error:#}");
        }
        drop(caller);
        std::future::pending().await
    }
    fn obey(&mut self, issued: &Issued) {
        self.probes.send_replace(issued.assignment.probes.clone());
        let wipes = &issued.assignment.wipes;
        self.wiping.retain(|uid, _| wipes.contains(uid));
        self.report
            .send_modify(|report| report.wiped.retain(|uid| wipes.contains(uid)));
        for &uid in wipes {
            let (folder, report, running) = (
                self.host.folder.clone(),
                self.report.clone(),
                self.running.remove(&uid),
            );
            self.wiping.entry(uid).or_insert_with(|| {
                Task::spawn(wipe::run(
                    folder,
                    uid,
                    running.map(|(_, task)| task),
                    report,
                ))
            });
        }
        for (&uid, assignment) in &issued.assignment.machines {
            let (sender, _) = self.running.entry(uid).or_insert_with(|| {
                let (sender, receiver) = watch::channel(MachineAssignment::clone(assignment));
                (
                    sender,
                    Task::spawn(machine::run(
                        self.host.clone(),
                        uid,
                        receiver,
                        self.report.clone(),
                    )),
                )
            });
            sender.send_if_modified(|held| {
                std::mem::replace(held, *assignment.clone()) != **assignment
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use windlass_api::protocol::{Assignment, Serial};

    use super::*;

    fn issued(term: u64, change: u64, machines: &[Uid]) -> Issued {
        let machines = machines
            .iter()
            .map(|&uid| (uid, machine::sample().into()))
            .collect();
        Issued {
            serial: Serial { term, change },
            assignment: Assignment {
                machines,
                ..Assignment::default()
            },
        }
    }

    #[test]
    fn assignment_of_an_earlier_hub_is_refused() {
        assert!(succeed(Some(&issued(2, 1, &[])), issued(1, 9, &[])).is_err());
        assert!(succeed(Some(&issued(1, 9, &[])), issued(2, 1, &[])).is_ok());
    }

    #[test]
    fn absence_from_an_assignment_stops_nothing() {
        let machine = Uid::random();
        assert_eq!(
            succeed(Some(&issued(1, 1, &[machine])), issued(1, 2, &[]))
                .unwrap()
                .0,
            issued(1, 2, &[machine])
        );
    }
}
