//! The end of `hub upgrade`: waiting until the other hubs and the agents have followed.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use windlass_api::hubs::{Build, Condition, Member};
use windlass_api::objects::{Host, Judged};
use windlass_api::protocol::AgentOrder;
use windlass_api::{Code, Meta};
use windlass_plan::agents::{is_able, is_due, part};

use crate::home::{Home, Site};
use crate::local::group::Group;
use crate::session::Session;
use crate::ui::{Spinner, exit_code, note, print};

/// A hub that is silent for longer than this is not merely restarting.
const RESTART: Duration = Duration::from_secs(30);

pub async fn hubs(home: &Home, site: &Site, build: &Build, timeout: Duration) -> Result<()> {
    let began = Instant::now();
    let mut spinner: Option<Spinner> = None;
    let mut last_heard = BTreeMap::new();
    // The user may take a hub out meanwhile.
    while let Some(group) = Group::of(home, site)? {
        let others = group.conditions().await;
        let has_followed =
            |said: &Result<Condition, _>| said.as_ref().is_ok_and(|it| it.build == *build);
        let Some((behind, _)) = others.iter().find(|(_, said)| !has_followed(said)) else {
            break;
        };
        let is_late = began.elapsed() >= timeout;
        for (Member { node, .. }, said) in &others {
            let heard = last_heard.entry(*node).or_insert(Some(began));
            if said.is_ok() {
                *heard = Some(Instant::now());
                continue;
            }
            let silence = format!(
                "the hub at {node} does not answer, and the others wait for it; bring it back, or run `windlass hub leave {node}`"
            );
            if heard.take_if(|heard| heard.elapsed() > RESTART).is_some() {
                spinner = None;
                note(format!("warning: {silence}"));
            }
            let has_been_named = heard.is_none();
            ensure!(!(is_late && has_been_named), silence);
        }
        ensure!(
            !is_late,
            "the hub at {} has not followed; see `windlass hub list`, and its `store/logs/keeper.log`",
            behind.node
        );
        spinner.get_or_insert_with(|| Spinner::start("upgrading the other hubs, one at a time"));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    spinner.into_iter().for_each(Spinner::finish);
    Ok(())
}

pub async fn agents(session: &Session, order: &AgentOrder, timeout: Duration) -> Result<ExitCode> {
    let began = Instant::now();
    let mut spinner: Option<Spinner> = None;
    loop {
        let objects = session.snapshot().await?.objects;
        let mut hosts: Vec<&Host> = objects.hosts.values().collect();
        hosts.retain(|host| is_due(host, order));
        for host in &hosts {
            if let Some(why) = part(host, order).and_then(|part| part.failure.as_ref()) {
                drop(spinner);
                let host = host.subject();
                print(format!(
                    "The agent of {host} has gone back, and no more are told to upgrade:\n   {why}"
                ));
                print(
                    "Fix: Run `windlass hub upgrade` from a mended binary, or restore the snapshot with the earlier one.",
                );
                return Ok(ExitCode::FAILURE);
            }
        }
        let all = hosts.len();
        hosts.retain(|host| part(host, order).is_none_or(|part| !part.tried));
        let is_settled = !hosts.iter().any(|host| may_follow(host, order));
        if is_settled || began.elapsed() > timeout {
            if let Some(spinner) = spinner {
                spinner.finish();
            }
            print_outcome(all, &hosts);
            return Ok(exit_code(is_settled));
        }
        spinner.get_or_insert_with(|| Spinner::start("upgrading one agent, and then the others"));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Whether an agent that is behind is worth waiting for.
fn may_follow(host: &Host, order: &AgentOrder) -> bool {
    let mut waits = host.health().into_iter().flat_map(|health| &health.waits);
    let away = [
        Code::HostSilent,
        Code::HostPoweredOff,
        Code::Asleep,
        Code::Frozen,
    ];
    let is_away = waits.any(|wait| away.contains(&wait.finding.code));
    is_able(host) && (part(host, order).is_some() || !is_away)
}

fn print_outcome(all: usize, behind: &[&Host]) {
    let done = all - behind.len();
    print(format!(
        "The hub and {done} of {all} agents run this binary."
    ));
    for host in behind {
        let name = host.name();
        print(if is_able(host) {
            format!("host/{name} has yet to; see `windlass why host {name}`.")
        } else {
            format!(
                "host/{name} cannot replace itself, and keeps what it runs. Put this binary on it and restart its agent; for a sandbox, run `windlass sandbox stop` and `start`."
            )
        });
    }
}
