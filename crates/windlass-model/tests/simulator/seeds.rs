//! Chooses the seeds, and shares them among the cores.

use std::thread::available_parallelism;

/// Runs every chosen seed, on every core.
pub fn for_each_seed(run: fn(u64)) {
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
