//! The part of a control-plane host's agent that works inside the cluster. It carries out orders and reports.

mod addons;
mod checks;
mod context;
mod members;
mod metrics_apis;
mod nodes;
mod old_keys;
mod restored;
mod roles;
mod rotation;
mod services;
mod survey;
mod volumes;

use std::sync::Arc;

use kube::Client;
pub(crate) use survey::survey;
use tokio::sync::watch;
use windlass_api::protocol::MachineAssignment;
use windlass_control_plane::Etcd;

pub(crate) use self::context::Plane;
use self::context::Spoke;
use crate::machine::Machine;

/// Works while the hub has chosen this replica and its API serves. Otherwise the report says nothing, rather than
/// something stale.
pub(crate) async fn run(machine: Machine, client: Client, etcd: Etcd, plane: Arc<Plane>) {
    let term_of = |assignment: &MachineAssignment| assignment.replica_duty()?.spoke_term();
    let mut assignments = machine.assignment.clone();
    loop {
        machine.until_serving(true).await;
        let term = term_of(&assignments.borrow());
        let working = async {
            let Some(term) = term else {
                return std::future::pending().await;
            };
            let spoke = Spoke {
                plane: plane.clone(),
                machine: machine.clone(),
                client: client.clone(),
                etcd: etcd.clone(),
                term,
            };
            work(&spoke).await;
        };
        let is_other_term = |assignment: &MachineAssignment| term_of(assignment) != term;
        let has_moved = async { assignments.wait_for(is_other_term).await.is_ok() };
        tokio::select! {
            () = working => {}
            () = machine.until_serving(false) => {}
            is_assigned = has_moved => if !is_assigned { return },
        }
        machine.report(|report| report.spoke = None);
    }
}

async fn work(spoke: &Spoke) {
    let etcd_terms = async || {
        spoke.until_in_term().await;
        let assignment = spoke.machine.assignment.borrow();
        let limits = assignment.replica_duty().map(|duty| duty.limits);
        let life = assignment.cluster.certificate_life();
        (life, limits.unwrap_or_default().etcd_size)
    };
    // The other parts add to a report that the first has begun.
    let (begun, mut has_begun) = watch::channel(false);
    let others = async {
        let _ = has_begun.wait_for(|has_begun| *has_begun).await;
        tokio::join!(
            members::run(spoke),
            services::run(spoke),
            nodes::watch_budgets(spoke),
            nodes::watch_needs(spoke),
            addons::run(spoke),
            spoke.etcd.keep_room(etcd_terms),
            roles::run(spoke),
            metrics_apis::run(spoke),
            volumes::run(spoke),
            checks::run(spoke),
            nodes::watch_sandboxes(spoke),
            rotation::run(spoke),
            restored::clear(spoke)
        );
    };
    tokio::join!(nodes::run(spoke, &begun), others);
}
