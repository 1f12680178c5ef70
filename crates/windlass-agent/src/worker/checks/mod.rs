//! Trying what a pod on this worker needs: a runtime, an address, Services, names, and the pods of other nodes.
//!
//! No pod is made for this. The calls come from a network namespace that the pods' own plugin has wired.

mod leases;
mod paths;
mod probe;
mod runtime;
mod services;

use std::time::{Duration, Instant};

use tokio::sync::watch;
use windlass_api::objects::Cni;
use windlass_api::protocol::{Duty, Trouble};

use crate::machine::calls::{Caller, PodPlace};
use crate::machine::{Lasting, Machine, Pace};
use crate::worker::network::policies;

/// Neighbours have been calling a new probe in vain, and need this long to find that it answers.
const NEIGHBOURS_CATCH_UP: Duration = Duration::from_secs(10);

pub(super) async fn run(machine: Machine, policies: watch::Receiver<policies::Status>) {
    Pace::begin().await;
    let mut checks = Checks {
        caller: Caller::new(machine.uid).await,
        runtime: runtime::Runtime::default(),
        services: services::Services::default(),
        machine: machine.clone(),
    };
    let mut paths = paths::Paths::default();
    let (mut own, mut dns) = (Lasting::default(), Lasting::default());
    let mut plugged = None;
    loop {
        let place = checks.of_node().await;
        let mut found = place.as_ref().err().cloned();
        let mut of_dns = None;
        if let Ok(Some((place, mtu))) = &place {
            plugged.get_or_insert_with(Instant::now);
            found = paths
                .check(&machine, &mut checks.caller, place, *mtu)
                .await
                .err();
            let policies = policies.borrow().clone();
            if matches!(&machine.assignment.borrow().duty, Duty::Worker(duty) if !duty.lacks_policy_role)
            {
                found = found.or(policies.check().err());
            }
            if !policies.is_dns_selective {
                of_dns = services::resolve(&machine, &mut checks.caller, place)
                    .await
                    .err();
            }
        }
        let (trouble, of_dns) = (own.of(found), dns.of(of_dns));
        let are_paths_known = plugged.is_some_and(|since| since.elapsed() > NEIGHBOURS_CATCH_UP);
        machine.report(|report| {
            report.trouble = trouble;
            report.dns = of_dns;
            report.paths = are_paths_known.then(|| paths.troubles());
        });
        Pace::rest(own.is_failing() || dns.is_failing() || paths.is_failing()).await;
    }
}

struct Checks {
    machine: Machine,
    caller: Caller,
    runtime: runtime::Runtime,
    services: services::Services,
}

impl Checks {
    /// The first thing that is wrong with the node itself; or else, on the built-in network, the probe and pods' MTU.
    async fn of_node(&mut self) -> Result<Option<(PodPlace, u16)>, Trouble> {
        let Self {
            machine, caller, ..
        } = self;
        let (cni, own, ranges) = {
            let assignment = machine.assignment.borrow();
            let Duty::Worker(duty) = &assignment.duty else {
                return Ok(None);
            };
            (assignment.cluster.cni, assignment.address, duty.pod_cidrs)
        };
        self.runtime.check(&machine.folder, cni).await?;
        let mut probe = None;
        if cni == Cni::Builtin {
            runtime::renew_watch(machine);
            leases::check(ranges)?;
            probe = probe::ensure(&machine.folder, ranges).await?;
        }
        if let Some((_, mtu)) = probe {
            paths::check_link(own, mtu).await?;
        }
        let place = probe.as_ref().map(|(place, _)| place);
        self.services.check(machine, caller, place).await?;
        Ok(probe)
    }
}
