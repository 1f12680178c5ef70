//! Switching off the sandbox or the VM of a worker whose cluster sleeps. The usual rules switch it on again.

use windlass_api::objects::{Host, Machine};
use windlass_api::protocol::NapState;
use windlass_api::provisioning::Order;
use windlass_api::{Code, Meta};

use super::vm;
use crate::engine::{Action, Pass};
use crate::facts::sleep;
use crate::wait::Wait;

/// The power goes only once the worker's pods have had their time to end.
pub(super) fn switch_off(pass: &mut Pass, host: &Host, worker: &Machine) -> Wait {
    let view = pass.view;
    if sleep::is_off(view, host) {
        return Wait::new(Code::Asleep).cause("it is off while its cluster sleeps");
    }
    let stopped = sleep::order_for(view, worker).map(|since| (since, NapState::Asleep));
    if view.reports(worker, |report| report.nap == stopped) || view.is_silent(host) {
        if host.spec.vm.is_none() {
            pass.act(host.id(), Action::Provision(Order::Stop, host.id()));
        } else if let Err(refusal) = vm::order(pass, host, Order::Stop) {
            return refusal;
        }
    }
    Wait::new(Code::FallingAsleep)
}
