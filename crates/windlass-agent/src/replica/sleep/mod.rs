//! A lone replica's sleep. The hub orders it, and a user's call ends it, with or without the hub.
//!
//! Calls are led to a door of the agent's before the API server stops, and until it serves again, so none is refused.

mod callers;
mod door;
pub(super) mod idle;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
pub(super) use door::Door;
use jiff::Timestamp;
use windlass_api::protocol::{NapState, SleepDuty};
use windlass_linux::files;

use crate::machine::Machine;

/// After this long the hub is told that the sleep is over although the API server does not serve, so that it says why.
const WAKING: Duration = Duration::from_secs(15);

/// Holds the time of the last order to sleep that has been carried out to its end.
fn record(machine: &Machine) -> PathBuf {
    machine.folder.join("woken.json")
}

#[derive(Default)]
pub(super) struct Sleep {
    /// Open while calls cannot go to the API server.
    pub door: Option<Door>,
    /// The order under which its processes have been stopped.
    stopped_for: Option<Timestamp>,
    woken: Option<Instant>,
}

impl Sleep {
    /// The order to sleep that is to be obeyed now, if there is one. Otherwise it reports how far the waking is.
    pub fn due(&mut self, machine: &Machine, duty: SleepDuty) -> Result<Option<Timestamp>> {
        let Some(order) = duty.nap else {
            self.stopped_for = None;
            machine.report(|report| report.nap = None);
            return Ok(None);
        };
        if files::load_unless_damaged(&record(machine))? != Some(order) {
            let is_called = self.door.as_ref().is_some_and(Door::has_callers);
            // A call can come while the order is on its way.
            let was_called = self.stopped_for.is_none()
                && !duty.is_requested
                && machine.reported(|report| report.serving && !report.is_idle);
            if !is_called && !was_called {
                self.stopped_for = Some(order);
                return Ok(Some(order));
            }
            files::save(&record(machine), &order)?;
            self.stopped_for = None;
            self.woken = Some(Instant::now());
            machine.wake_after(WAKING);
        }
        let is_starting =
            !machine.is_serving() && self.woken.is_some_and(|it| it.elapsed() < WAKING);
        let state = if is_starting {
            NapState::Waking
        } else {
            NapState::Over
        };
        machine.report(|report| report.nap = Some((order, state)));
        Ok(None)
    }
}
