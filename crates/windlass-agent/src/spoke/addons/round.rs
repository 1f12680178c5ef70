//! How soon an add-on is looked over again. Watching every kind that it has would cost more than asking.

use std::time::Duration;

use tokio::time::Instant;

pub(super) const WHILE_WELL: Duration = Duration::from_secs(10);
pub(super) const WHILE_UNWELL: Duration = Duration::from_secs(1);

/// What came of the last look at an add-on, and what that was asked to do.
pub(super) struct Round<I, O> {
    pub ended: Instant,
    pub input: I,
    pub outcome: O,
}

impl<I: PartialEq, O> Round<I, O> {
    pub fn now(input: I, outcome: O) -> Self {
        Self {
            ended: Instant::now(),
            input,
            outcome,
        }
    }

    /// Whether another look would be too soon.
    pub fn stands_for(&self, input: &I, is_well: bool) -> bool {
        let rest = if is_well { WHILE_WELL } else { WHILE_UNWELL };
        self.input == *input && self.ended.elapsed() < rest
    }
}
