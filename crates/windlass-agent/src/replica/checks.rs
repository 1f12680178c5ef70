//! Trying whether a replica's etcd takes a write, and whether its ports can be reached.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use kube::Client;
use windlass_api::Code;
use windlass_api::protocol::{Component, MachineAssignment, Trouble};
use windlass_client::kubernetes;
use windlass_control_plane::Etcd;
use windlass_control_plane::etcd::Session;

use crate::error::describe;
use crate::machine::calls::{Call, Caller};
use crate::machine::{Lasting, Machine, Pace};

/// etcd asks for a disk that takes 10 ms. With writes as slow as this, Leases begin to be lost.
const SLOW: Duration = Duration::from_secs(1);

pub(super) async fn watch_api(machine: Machine, api: Client) {
    let ask = async || {
        let answer = kubernetes::probe(&api, "/readyz").await;
        if answer
            .as_ref()
            .err()
            .is_none_or(|error| error.status().is_some())
        {
            machine.heard(Component::ApiServer);
        }
        Ok(answer?)
    };
    machine.clone().watch_health(ask).await;
}

/// `data` is the folder that etcd needs for its next start.
pub(super) async fn run(machine: Machine, etcd: Etcd, data: PathBuf) {
    Pace::begin().await;
    let mut checks = Checks {
        caller: Caller::new(machine.uid).await,
        machine,
        syncs: None,
        overheard: Default::default(),
    };
    let mut assignments = checks.machine.assignment.clone();
    let mut session = None;
    let mut lasting = Lasting::default();
    loop {
        let of_workers = checks.of_workers_calls().await;
        let mut found = checks.of_ports().await;
        if found.is_none()
            && let Ok(session) = etcd.renew(&mut session, checks.machine.certificate_life())
        {
            found = checks.of_etcd(session, &data).await;
        }
        let trouble = of_workers.or(lasting.of(found));
        checks.machine.report(|report| report.trouble = trouble);
        tokio::select! {
            () = Pace::rest(lasting.is_failing() || checks.syncs.is_some()) => {}
            _ = async { assignments.wait_for(|now| cut_off(now) != checks.overheard.0).await.is_ok() } => {}
        }
    }
}

struct Checks {
    machine: Machine,
    caller: Caller,
    /// What etcd has last said of its disk, while its writes are slow.
    syncs: Option<(f64, f64)>,
    /// The workers that are cut off, and the rule that has been seen to drop their calls.
    overheard: (BTreeSet<Ipv4Addr>, Option<String>),
}

fn cut_off(assignment: &MachineAssignment) -> BTreeSet<Ipv4Addr> {
    assignment
        .replica_duty()
        .map(|duty| duty.cut_off.clone())
        .unwrap_or_default()
}

impl Checks {
    /// A rule that drops only other hosts' calls is seen only while they call.
    async fn of_workers_calls(&mut self) -> Option<Trouble> {
        let (workers, ports) = {
            let assignment = self.machine.assignment.borrow();
            let api = assignment.replica_duty()?.ports.api;
            (
                cut_off(&assignment),
                [assignment.cluster.endpoint.port, api],
            )
        };
        if self.overheard.0 != workers {
            self.overheard = (workers, None);
        }
        let (workers, rule) = &mut self.overheard;
        if !workers.is_empty() && rule.is_none() {
            *rule = self.caller.overhear(workers, &ports).await;
        }
        let cause = format!("{} drops workers' calls to the API", rule.as_ref()?);
        Some(Trouble::new(Code::TrafficBlocked, cause))
    }

    /// Only a rule counts here. Whatever else keeps a port from answering has a check of its own.
    async fn of_ports(&mut self) -> Option<Trouble> {
        let ports = {
            let assignment = self.machine.assignment.borrow();
            let ports = assignment.replica_duty()?.ports;
            let own = |port| SocketAddrV4::new(assignment.address, port);
            [
                ("the API server", own(ports.api)),
                ("the tunnel to kubelets", own(ports.tunnel)),
            ]
        };
        for (name, port) in ports {
            if let Err(failed) = self.caller.call(None, Call::Knock(port.into())).await {
                return failed.blocked(&format!("calls to {name} at {port}"));
            }
        }
        None
    }

    async fn of_etcd(&mut self, etcd: &Session, data: &Path) -> Option<Trouble> {
        let began = Instant::now();
        let written = etcd.try_write().await;
        let before = self.syncs.take();
        if began.elapsed() > SLOW {
            self.syncs = etcd.log_syncs().await.ok();
        }
        if let Some(((seconds, count), (seconds_before, count_before))) = self.syncs.zip(before)
            && count > count_before
            && (seconds - seconds_before) / (count - count_before) > SLOW.as_secs_f64() / 2.0
        {
            let cause = format!(
                "the disk under etcd takes over {:?} to sync a write, where etcd needs 10ms",
                SLOW / 2
            );
            return Some(Trouble::new(Code::DiskSlow, cause));
        }
        let Err(error) = written else {
            let cause = format!(
                "etcd's data in {} is gone, and it runs only on the files that it has open",
                data.display()
            );
            return (!data.exists()).then(|| Trouble::new(Code::EtcdDataGone, cause));
        };
        if etcd.is_corrupt().await.unwrap_or(false) {
            return Some(Trouble::new(
                Code::EtcdCorrupt,
                "etcd has raised the alarm CORRUPT, and takes no writes",
            ));
        }
        let mut trouble = Trouble::new(
            Code::EtcdFailing,
            format!("etcd takes no writes: {}", describe(error)),
        );
        let replication = self
            .machine
            .assignment
            .borrow()
            .replica_duty()?
            .replication
            .clone();
        for member in replication
            .into_iter()
            .flat_map(|replication| replication.members)
        {
            if let Err(failed) = self
                .caller
                .call(None, Call::Connect(member.peer.into()))
                .await
            {
                let traffic = format!(
                    "calls to the etcd of {} at {}",
                    member.machine.subject(),
                    member.peer
                );
                if let Some(blocked) = failed.blocked(&traffic) {
                    return Some(blocked);
                }
                trouble
                    .evidence
                    .push(format!("{traffic} fail: {}", failed.error));
            }
        }
        Some(trouble)
    }
}
