//! The real planner against a simulated store, hosts and users, in every order that a seed can choose.
//!
//! `WINDLASS_SEEDS=A..B` chooses the seeds. A failure names its seed, and the same seed fails the same way again.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod hosts;
mod invariants;
mod scenarios;
mod simulation;
mod store;
mod users;

use simulation::Simulation;

#[test]
fn any_edits_with_crashes_and_stale_reads_converge_and_delete_cleanly() {
    let seeds = std::env::var("WINDLASS_SEEDS").unwrap_or("0..100".into());
    let (first, end) = seeds.split_once("..").expect("WINDLASS_SEEDS is A..B");
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let run = std::panic::catch_unwind(|| {
            let mut simulation = Simulation::new(seed);
            for _ in 0..3 {
                (0..150).for_each(|_| simulation.random_step());
                simulation.settle();
                invariants::check_converged(&simulation);
            }
            users::delete_everything(&mut simulation);
            (0..40).for_each(|_| simulation.random_fault_or_progress());
            simulation.settle();
            invariants::check_nothing_is_left(&simulation);
        });
        assert!(run.is_ok(), "seed {seed} fails; repeat it with WINDLASS_SEEDS={seed}..{}", seed + 1);
    }
}
