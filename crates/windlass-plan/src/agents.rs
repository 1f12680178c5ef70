//! An upgrade of Windlass reaches one agent first, and the others once that has come back. A failure stops it.

use foldhash::HashSet;
use windlass_api::objects::{AgentUpgrade, Host, HostStatus};
use windlass_api::protocol::AgentOrder;
use windlass_api::{Finding, Meta, Uid};

use crate::pass::Pass;
use crate::view::View;
use crate::{Code, Wait};

/// How many agents fetch the binary at once.
const MOST_AT_ONCE: usize = 10;

/// Whether an upgrade is for this host. One that was made later has the hub's binary, or what its user gave it.
pub fn is_due(host: &Host, order: &AgentOrder) -> bool {
    let is_older = host
        .metadata
        .creation_timestamp
        .as_ref()
        .is_some_and(|made| made.0 <= order.since);
    is_older && host.spec.approved && !host.is_deleting() && !host.has_yet_to_join()
}

/// Whether its agent can replace itself with the hub's binary.
pub fn is_able(host: &Host) -> bool {
    host.inventory()
        .is_some_and(|it| it.architecture == windlass_api::Architecture::NATIVE)
}

/// A host's part in this upgrade, once it has been given the order.
pub fn part<'h>(host: &'h Host, order: &AgentOrder) -> Option<&'h AgentUpgrade> {
    host.status
        .as_ref()?
        .agent
        .as_ref()
        .filter(|part| part.since == order.since)
}

/// The hosts that are now to be given the order. The canary is one that runs no control plane, if there is any.
pub(crate) fn next(view: &View) -> HashSet<Uid> {
    let Some(order) = &view.world.agent_order else {
        return HashSet::default();
    };
    let hosts = || {
        view.world
            .objects
            .hosts
            .values()
            .filter(|host| is_due(host, order))
    };
    let parts = || hosts().filter_map(|host| Some((host, part(host, order)?)));
    let is_proven = parts().any(|(_, part)| part.tried);
    let busy = parts()
        .filter(|(host, part)| !(part.tried || (is_proven && view.is_silent(host))))
        .count();
    let room = match is_proven {
        _ if parts().any(|(_, part)| part.failure.is_some()) => 0,
        true => MOST_AT_ONCE,
        false => 1,
    };
    let is_waiting = |host: &&Host| {
        part(host, order).is_none() && is_able(host) && view.host_report(host).is_some()
    };
    let mut waiting: Vec<_> = hosts()
        .filter(|host| is_waiting(host) && !view.is_frozen_host(host))
        .collect();
    waiting.sort_by_key(|host| {
        host.spec
            .bindings
            .iter()
            .filter(|binding| binding.ports.is_some())
            .count()
    });
    waiting
        .into_iter()
        .take(room.saturating_sub(busy))
        .map(Meta::id)
        .collect()
}

/// Keeps a host's part in its status, and notes a failure.
pub(crate) fn plan(pass: &Pass, host: &Host, status: &mut HostStatus) -> Option<Finding> {
    let order = pass.view.world.agent_order.as_ref()?;
    let reported = pass
        .view
        .host_report(host)
        .and_then(|report| report.upgraded.as_ref())
        .filter(|(it, _)| it == order);
    if reported.is_some() || pass.upgrading.contains(&host.id()) {
        let failure = reported
            .and_then(|(_, outcome)| outcome.as_ref().err())
            .map(|why| why.chars().take(800).collect());
        status.agent = Some(AgentUpgrade {
            since: order.since,
            tried: reported.is_some(),
            failure,
        });
    }
    match part(host, order)? {
        part if !part.tried && pass.view.is_silent(host) => {
            Some(Wait::new(Code::AgentUpgradeUnheard).finding(&host.subject(), true))
        }
        part => Wait::notice(
            Code::AgentUpgradeFailed,
            &host.subject(),
            part.failure.clone(),
        ),
    }
}

pub(crate) fn order(view: &View, host: &Host) -> Option<AgentOrder> {
    view.world
        .agent_order
        .filter(|order| part(host, order).is_some())
}
