//! The real planner against a simulated store, hosts and users, in every order that a seed can choose.
//!
//! `WINDLASS_SEEDS=A..B` chooses the seeds. A failure names its seed, and the same seed fails the same way again.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod addresses;
mod convergence;
mod excuses;
mod forecasts;
mod invariants;
mod maintenance;
mod mistakes;
mod policies;
mod reasons;
mod recovery;
mod replicas;
mod safety;
mod scenarios;
mod scopes;
mod simulation;
mod trace;
mod upgrades;
mod users;
mod vms;

use std::thread::available_parallelism;

use simulation::Simulation;

/// Much of a seed's time goes to small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs every chosen seed, on every core.
fn for_each_seed(run: fn(u64)) {
    let seeds = std::env::var("WINDLASS_SEEDS").unwrap_or("0..30".into());
    let (first, end) = seeds.split_once("..").expect("WINDLASS_SEEDS is A..B");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let cores = available_parallelism().unwrap().get();
    let fails = |seed: &u64| {
        let outcome = std::panic::catch_unwind(|| run(*seed));
        outcome
            .inspect_err(|_| eprintln!("That was seed {seed}."))
            .is_err()
    };
    let mut failed = Vec::new();
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for core in 0..cores {
            let share = seeds.clone().skip(core).step_by(cores);
            threads.push(scope.spawn(move || Vec::from_iter(share.filter(fails).take(5))));
        }
        for thread in threads {
            failed.extend(thread.join().unwrap());
        }
    });
    assert!(
        failed.is_empty(),
        "the seeds {failed:?} fail; repeat one with WINDLASS_SEEDS=N..N+1"
    );
}

#[test]
fn any_edits_with_crashes_and_stale_reads_converge_and_delete_cleanly() {
    for_each_seed(run);
}

#[test]
fn sandbox_that_a_late_write_has_made_takes_no_address_that_has_been_given_up() {
    run(18292);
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
