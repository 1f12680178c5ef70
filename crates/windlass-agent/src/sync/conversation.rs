//! The agent's one conversation with the hub: a report goes up, an assignment comes down.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use tokio::sync::watch;
use windlass_api::protocol::{
    Component, Issued, LONGEST_RETRY, LogRequest, MeasurementRequest, Report, SYNC_HOLD,
    SyncRequest, SyncResponse,
};
use windlass_api::{MachineId, Uid};
use windlass_client::hub::send;
use windlass_control_plane::audit_log;
use windlass_control_plane::supervisor::logs;
use windlass_linux::{Backoff, Complaint, Task, files};

use super::machines::Machines;
use crate::error::{Error, describe};
use crate::host::{Folder, Host, clock, disk};
use crate::replica::{consumption, record};
use crate::{inventory, teardown, upgrade, watched};

/// Runs the agent whose state is in `folder`, as the binary that the hub has last ordered. It returns only with an
/// error, after which it must be started again.
pub async fn start(folder: Folder) -> Result<(), Error> {
    upgrade::hand_over(&folder).await;
    let host = Arc::new(Host::open(folder)?);
    let _only_agent = host.folder.lock()?;
    let _rotation = Task::spawn(logs::keep_small(host.folder.log()));
    let (report, mut reports) = watch::channel(Report {
        inventory: inventory::take(host.settings.is_sandbox),
        machines: BTreeMap::new(),
        wiped: Default::default(),
        probed: BTreeMap::new(),
        low_disk: None,
        minutes_ahead: None,
        upgraded: None,
    });
    let _measuring = Task::spawn(disk::watch(host.clone(), report.clone()));
    let _collecting = Task::spawn(disk::collect(host.clone()));
    let linked = host.clone();
    let _linking = Task::spawn(async move { linked.link.keep_working().await });
    let mut ways = host.link.changes();
    let (binary, binaries) = watch::channel(None);
    let mut upgrading = pin!(upgrade::obey(host.clone(), binaries, report.clone()));
    let mut machines = Machines::new(host.clone(), report.clone());
    let mut held: Option<Issued> = files::load_unless_damaged(&host.folder.assignment())?;
    if let Some(held) = &held {
        machines.obey(&held.assignment);
    }

    let mut halt = pin!(teardown::until_halt_ordered(&host.folder));
    let run = Uid::random();
    let mut backoff = Backoff::new(Duration::from_millis(50), LONGEST_RETRY);
    // Each run asks for the whole assignment, since the binary that stored it may have known fewer fields.
    let mut has = None;
    let mut complaint = Complaint::default();
    let mut wants_holdings = false;
    for call in 0.. {
        // Once the hub knows what a host runs, it takes that host to have no more to tell.
        let mut holds = None;
        wants_holdings = wants_holdings && record::hand_in(&host).await.is_ok();
        if wants_holdings {
            let assignment = held.as_ref().map(|held| held.assignment.clone());
            holds = Some(assignment.unwrap_or_default());
        }
        let request = SyncRequest {
            run,
            call,
            has,
            holds,
            knows: Some(ways.borrow_and_update().knows),
            report: reports.borrow_and_update().clone(),
        };
        let asked = Timestamp::now();
        let answer = tokio::select! {
            answer = sync(&host, &request) => answer,
            caller = &mut halt => return machines.halt(caller).await,
            () = &mut upgrading => return Err(Error::Upgrading),
            _ = ways.changed() => continue,
            // News ends the waiting call. The pause lets that call arrive, and gathers a burst into one report.
            _ = async { tokio::join!(reports.changed(), tokio::time::sleep(Duration::from_millis(20))) } => continue,
        };
        let taken = answer.and_then(|response| {
            wants_holdings = response.wants_holdings;
            if let Some(its) = response.now {
                let before = request.report.minutes_ahead;
                let ahead = clock::minutes_ahead(asked..=Timestamp::now(), its, before);
                watched::set(&report, |report| &mut report.minutes_ahead, ahead);
            }
            for request in response.logs {
                tokio::spawn(send_log(host.clone(), request));
            }
            for request in response.measurements {
                tokio::spawn(send_measurement(host.clone(), request));
            }
            if let Some(directory) = response.directory {
                host.link.learn(directory)?;
            }
            let Some(offered) = response.assignment else {
                return host.mend_files(held.as_ref());
            };
            let (next, undrained) = accept(held.as_ref(), offered)?;
            files::save(&host.folder.assignment(), &next)?;
            has = Some(next.serial);
            machines.obey(&held.insert(next).assignment);
            report.send_modify(|report| {
                for (machine, needs_drain) in undrained {
                    report.machines.entry(machine).or_default().needs_drain = needs_drain;
                }
            });
            Ok(())
        });
        match taken.map_err(describe) {
            Ok(()) => {
                binary.send_replace(held.as_ref().and_then(|held| held.assignment.agent));
                backoff.reset();
                complaint.clear();
            }
            Err(error) => {
                if complaint.is_new(&error) {
                    tracing::warn!("keeping the last assignment: {error}");
                }
                host.link.doubt();
                tokio::select! {
                    caller = &mut halt => return machines.halt(caller).await,
                    _ = ways.changed() => {}
                    () = tokio::time::sleep(backoff.pause()) => {}
                }
            }
        }
    }
    Ok(())
}

async fn sync(host: &Host, request: &SyncRequest) -> Result<SyncResponse> {
    let request = host.hub().post("sync").json(request);
    let response = send(request.timeout(SYNC_HOLD + Duration::from_secs(5))).await?;
    Ok(response.json().await?)
}

/// An older assignment is refused, and a Machine that a newer one leaves out stays as it was, unless it is to be wiped.
/// It also says, of each Machine that both have, whether a change is put off until it has been drained.
fn accept(
    held: Option<&Issued>,
    mut offered: Issued,
) -> Result<(Issued, BTreeMap<MachineId, bool>)> {
    let mut undrained = BTreeMap::new();
    let Some(Issued { serial, assignment }) = held else {
        return Ok((offered, undrained));
    };
    ensure!(
        offered.serial >= *serial,
        "the hub offers {:?}, which is older than {serial:?}",
        offered.serial
    );
    for (machine, older) in &assignment.machines {
        if offered.assignment.wipes.contains(machine) {
            continue;
        }
        if let Some(newer) = offered.assignment.machines.get_mut(machine) {
            undrained.insert(*machine, newer.put_off_undrained_change(older));
        } else {
            offered.assignment.machines.insert(*machine, older.clone());
        }
    }
    Ok((offered, undrained))
}

async fn send_log(host: Arc<Host>, request: LogRequest) {
    let component = request.component;
    let folder = host.folder.machine(request.machine);
    let path = match component {
        Component::Agent => host.folder.log(),
        Component::Audit => audit_log(&folder),
        _ => logs::path(&folder, component),
    };
    let log = logs::tail(&path, request.lines)
        .map_err(|_| format!("{component} does not run on this machine, or has not started yet"));
    answer(&host, request.id, log).await;
}

async fn send_measurement(host: Arc<Host>, MeasurementRequest { id, machine }: MeasurementRequest) {
    let measured = consumption::measure(machine, &host.folder.machine(machine)).await;
    answer(&host, id, measured).await;
}

/// Answers an operator's request, by way of the hub.
async fn answer(host: &Host, request: Uid, content: impl serde::Serialize) {
    let answer = host.hub().post(&format!("logs/{request}")).json(&content);
    if let Err(error) = send(answer.timeout(SYNC_HOLD)).await {
        tracing::warn!("cannot answer an operator: {}", describe(error));
    }
}

#[cfg(test)]
mod tests {
    use windlass_api::protocol::{Assignment, Serial};

    use super::*;

    fn issued(term: u64, change: u64, machines: &[MachineId]) -> Issued {
        let sample = |&uid| (uid, crate::machine::sample().into());
        let machines = machines.iter().map(sample).collect();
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
        assert!(accept(Some(&issued(2, 1, &[])), issued(1, 9, &[])).is_err());
        assert!(accept(Some(&issued(1, 9, &[])), issued(2, 1, &[])).is_ok());
    }

    #[test]
    fn absence_from_an_assignment_stops_nothing() {
        let machine = MachineId::random();
        let accepted = accept(Some(&issued(1, 1, &[machine])), issued(1, 2, &[]));
        assert_eq!(accepted.unwrap().0, issued(1, 2, &[machine]));
    }
}
