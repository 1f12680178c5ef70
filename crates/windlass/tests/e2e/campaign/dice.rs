//! What a campaign is told, and the chance that it draws on.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// The seeded source of chance, and how many faults there are to be.
pub fn settings() -> (StdRng, u64) {
    let setting = |name, usual| {
        std::env::var(name).map_or(usual, |text: String| text.parse::<u64>().unwrap())
    };
    (
        StdRng::seed_from_u64(setting("WINDLASS_SEED", 1)),
        setting("WINDLASS_FAULTS", 3),
    )
}

/// How long after its edit a fault comes, and how long it lasts.
pub fn timing(random: &mut StdRng, latest: Duration) -> [Duration; 2] {
    let longest = Duration::from_secs(if random.random_ratio(1, 8) { 45 } else { 6 });
    [latest, longest].map(|most| random.random_range(Duration::ZERO..most))
}
