//! The real planner against a simulated store, hosts and users, in every order that a seed can choose.
//!
//! `WINDLASS_SEEDS=A..B` chooses the seeds. A failure names its seed, and the same seed fails the same way again.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod addresses;
mod announcers;
mod autoscaling;
mod convergence;
mod driver;
mod elastic;
mod excuses;
mod fleets;
mod forecasts;
mod invariants;
mod maintenance;
mod mistakes;
mod policies;
mod reasons;
mod recovery;
mod replicas;
mod rotation;
mod safety;
mod scenarios;
mod scopes;
mod seeds;
mod simulation;
mod sleep;
mod templates;
mod trace;
mod upgrades;
mod usability;
mod users;
mod vms;
mod volumes;

use seeds::for_each_seed;
use simulation::Simulation;

/// Much of a seed's time goes to small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[test]
fn any_edits_with_crashes_and_stale_reads_converge_and_delete_cleanly() {
    for_each_seed(run);
}

fn run(seed: u64) {
    let mut simulation = Simulation::new(seed);
    for _ in 0..3 {
        for _ in 0..150 {
            simulation.random_step();
        }
        simulation.settle();
        users::resume_every_host(&mut simulation);
        mistakes::mend_what_was_never_read(&mut simulation);
        simulation.settle();
        convergence::check_converged(&simulation);
    }
    users::delete_everything(&mut simulation);
    for _ in 0..40 {
        simulation.random_fault_or_progress();
    }
    simulation.settle();
    simulation.now += jiff::SignedDuration::from_hours(7 * 24 + 1);
    simulation.settle();
    convergence::check_nothing_is_left(&simulation);
}
