//! An upgrade of Windlass reaches one agent first, and the others once that has come back. A failure stops it.

use foldhash::HashSet;
use windlass_api::objects::{AgentUpgrade, Host};
use windlass_api::protocol::AgentOrder;
use windlass_api::{Architecture, Code, HostId, Meta, Reason};

use crate::engine::Pass;
use crate::facts::View;
use crate::rollout;
use crate::rollout::{Change, Progress};
use crate::wait::Wait;

/// How many agents fetch the binary at once.
const MOST_AT_ONCE: usize = 10;

/// Whether an upgrade is for this host. One that was made later has the hub's binary, or what its user gave it.
pub fn is_due(host: &Host, order: &AgentOrder) -> bool {
    let created = host.metadata.creation_timestamp.as_ref();
    let is_older = created.is_some_and(|created| created.0 <= order.since);
    is_older && host.spec.approved && !host.is_deleting() && !host.has_yet_to_join()
}

/// Whether its agent can replace itself with the hub's binary.
pub fn is_able(host: &Host) -> bool {
    host.inventory().map(|inventory| inventory.architecture) == Some(Architecture::NATIVE)
}

/// A host's part in this upgrade, once it has been given the order.
pub fn part<'h>(host: &'h Host, order: &AgentOrder) -> Option<&'h AgentUpgrade> {
    let part = host.status.as_ref()?.agent.as_ref();
    part.filter(|part| part.since == order.since)
}

struct Agents<'v> {
    order: &'v AgentOrder,
    is_proven: bool,
    has_failed: bool,
    chosen: HashSet<HostId>,
}

impl<'v> Change<'v> for Agents<'v> {
    type Member = &'v Host;

    fn check(&mut self, pass: &mut Pass<'v>, host: &'v Host) -> Progress {
        let view = pass.view;
        let can_be_told = is_able(host) && view.host_report(host).is_some();
        match part(host, self.order) {
            Some(part) if part.failure.is_some() => {
                Progress::Failed(Wait::new(Code::AgentUpgradeFailed))
            }
            Some(part) if part.tried || (self.is_proven && view.is_silent(host)) => Progress::Done,
            Some(_) => Progress::Changing(Wait::new(Code::RollingOut)),
            None if can_be_told && !view.is_frozen_host(host) => Progress::Due,
            None => Progress::Done,
        }
    }

    /// The agent has gone back by itself.
    fn go_back(&mut self, _: &mut Pass<'v>, _: &'v Host, why: Wait) -> Progress {
        self.has_failed = true;
        Progress::Held(why)
    }

    /// The canary is one that runs no control plane, if there is any.
    fn queue(&mut self, _: &mut Pass<'v>, due: &mut Vec<&'v Host>) {
        due.sort_by_key(|host| {
            host.spec
                .bindings
                .iter()
                .flat_map(|binding| binding.ports)
                .count()
        });
    }

    fn at_once(&self) -> usize {
        match (self.has_failed, self.is_proven) {
            (true, _) => 0,
            (false, true) => MOST_AT_ONCE,
            (false, false) => 1,
        }
    }

    fn begin(&mut self, _: &mut Pass<'v>, host: &'v Host) -> Progress {
        self.chosen.insert(host.id());
        Progress::Changing(Wait::new(Code::RollingOut))
    }
}

/// The hosts that are now to be given the order.
pub(crate) fn next(pass: &mut Pass) -> HashSet<HostId> {
    let world = pass.view.world;
    let Some(order) = &world.agent_order else {
        return HashSet::default();
    };
    let hosts = world.objects.hosts.values();
    let hosts: Vec<_> = hosts.filter(|host| is_due(host, order)).collect();
    let mut parts = hosts.iter().filter_map(|host| part(host, order));
    let mut agents = Agents {
        order,
        is_proven: parts.any(|part| part.tried),
        has_failed: false,
        chosen: HashSet::default(),
    };
    rollout::roll_out(pass, &mut agents, &hosts);
    agents.chosen
}

/// A host's part, if it has just been chosen or its agent says what has come of the order.
pub(super) fn next_part(pass: &mut Pass, host: &Host, is_chosen: bool) -> Option<AgentUpgrade> {
    let order = pass.view.world.agent_order?;
    let (tried, failure) = match pass
        .view
        .host_report(host)
        .and_then(|report| report.upgraded.as_ref())
    {
        Some((done, outcome)) if *done == order => (true, outcome.as_ref().err()),
        _ if is_chosen => {
            pass.explain(host, host, Reason::AgentUpgrade);
            (false, None)
        }
        _ => return None,
    };
    Some(AgentUpgrade {
        since: order.since,
        tried,
        failure: failure.map(|why| why.chars().take(800).collect()),
    })
}

/// What is to be said of an agent that has not come back as the hub's binary.
pub(super) fn notice(view: &View, host: &Host) -> Option<Wait> {
    let part = part(host, view.world.agent_order.as_ref()?)?;
    if !part.tried && view.is_silent(host) {
        return Some(Wait::new(Code::AgentUpgradeUnheard));
    }
    Wait::if_any(Code::AgentUpgradeFailed, part.failure.clone())
}
