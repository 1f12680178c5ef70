//! Changing etcd's membership on the hub's order: one change at a time, each checked against etcd just before.

use std::time::Duration;

use anyhow::Result;
use windlass_api::objects::{Member, Stage};
use windlass_checks::etcd::judge;

use super::etcd::Session;
use super::{Etcd, Spoke};

/// etcd announces neither a member's death nor that a learner has caught up.
const AT_REST: Duration = Duration::from_secs(2);
const IN_CHANGE: Duration = Duration::from_millis(200);

pub(super) async fn keep(spoke: &Spoke<'_>, etcd: &Etcd) {
    let (mut assignments, mut session) = (spoke.machine.assignment.clone(), None);
    loop {
        let orders = assignments
            .borrow_and_update()
            .replica_duty()
            .and_then(|duty| duty.replication.clone())
            .map(|it| it.members);
        let mut pause = Duration::MAX;
        if let Some(orders) = orders {
            pause = if orders.iter().all(|member| member.stage == Stage::Voting) {
                AT_REST
            } else {
                IN_CHANGE
            };
            let outcome = async {
                let life = spoke.machine.assignment.borrow().cluster.certificate_life();
                step(spoke, etcd.young(&mut session, life)?, &orders).await
            };
            match outcome.await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => {
                    tracing::warn!("cannot list etcd's members: {error:#}");
                    spoke.report(|report| report.members.clear());
                    pause = AT_REST / 2;
                }
            }
        }
        tokio::select! {
            Ok(()) = assignments.changed() => {}
            () = tokio::time::sleep(pause) => {}
        }
    }
}

/// Says whether it has changed anything.
async fn step(spoke: &Spoke<'_>, etcd: &Session<'_>, orders: &[Member]) -> Result<bool> {
    spoke.until_in_term().await;
    let mut verdict = judge(orders, &etcd.members().await?);
    if let Some((machine, change)) = verdict.next {
        // Asking the members may have taken seconds.
        spoke.until_in_term().await;
        let Err(refusal) = etcd.make(change).await else {
            tracing::info!(%machine, "etcd: {change:?}");
            return Ok(true);
        };
        verdict
            .members
            .entry(machine)
            .and_modify(|member| member.held = Some(format!("{refusal:#}")));
    }
    spoke.report(|report| report.members = verdict.members);
    Ok(false)
}
