//! When a cluster's owner allows it to be disrupted.

use windlass_api::Code;
use windlass_api::objects::Cluster;
use windlass_api::tuning::Disruption;

use crate::engine::Pass;
use crate::wait::{Step, Wait};

/// Whether that much is allowed now. `because` says why it is that much.
pub(crate) fn allows(
    pass: &mut Pass,
    cluster: &Cluster,
    disruption: Disruption,
    because: &str,
) -> Step {
    if cluster.is_paused() {
        return Err(Wait::new(Code::RolloutPaused));
    }
    if disruption > Disruption::Live
        && let Some(maintenance) = &cluster.spec.maintenance
        && let Some(window) = &maintenance.window
    {
        let (opens, closes) = window.around(pass.view.now).map_err(Wait::invalid)?;
        if !pass.has_come(opens) {
            let when = format!("{} {}, which is {opens}", window.start, window.time_zone);
            let cause = format!("{because}, and the maintenance window opens at {when}");
            return Err(Wait::new(Code::OutsideWindow).cause(cause));
        }
        pass.has_come(closes);
    }
    Ok(())
}

/// Whether its nodes may now be given that much of what their pool has changed.
pub(crate) fn allows_node_change(
    pass: &mut Pass,
    cluster: &Cluster,
    disruption: Disruption,
) -> Step {
    let because = "the pool's changes together take a restart or more";
    allows(pass, cluster, disruption, because)
}

/// Whether its outdated VMs may be replaced now.
pub(crate) fn allows_new_vms(pass: &mut Pass, cluster: &Cluster) -> Step {
    let because = "its VMs are to be replaced";
    allows(pass, cluster, Disruption::Drain, because)
}

/// What their owner waits for meanwhile.
pub(crate) fn replacing_vms(outdated: usize) -> Wait {
    Wait::new(Code::RollingOut).cause(format!("{outdated} of its VMs have yet to be replaced"))
}
