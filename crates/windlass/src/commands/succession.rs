//! `hub upgrade`: this binary becomes the hub, and then every agent. Nothing that they run restarts.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use windlass_api::objects::Host;
use windlass_api::protocol::AgentOrder;
use windlass_api::{Location, Meta};
use windlass_plan::agents::{is_able, is_due, part};
use windlass_system::{files, process};

use super::{hub, recovery, up};
use crate::home::{Home, Runner};
use crate::local::{keeper, root, start};
use crate::output::{note, print};
use crate::progress::Board;
use crate::session::Session;

const SNAPSHOTS_KEPT: usize = 3;

pub async fn run(home: &Home, yes: bool, timeout: Duration) -> Result<ExitCode> {
    let (site, (sha256, size)) = (home.existing_site()?, process::own_digest()?);
    site.store_release()?;
    let order = AgentOrder {
        sha256,
        size,
        since: Timestamp::now(),
    };
    let order_file = home.hub_folder().join(windlass_hub::AGENT_ORDER);
    let leave_order = || files::save(&order_file, &order);
    if site.runner == Runner::User {
        leave_order()?;
        print(
            "Back up the store, apply `windlass hub rbac`, and restart `windlass hub` as this binary. Its agents then follow.",
        );
        return Ok(ExitCode::SUCCESS);
    } else if root::rerun(home, "to replace the hub", &[], yes)? {
        return Ok(ExitCode::SUCCESS);
    }
    // Repeating the command must not push out the snapshot from before the upgrade.
    if files::load::<AgentOrder>(&order_file)?.is_none_or(|earlier| earlier.sha256 != sha256) {
        let (step, folder) = (
            Board::default().step("taking a snapshot of the store"),
            home.store().join("snapshots"),
        );
        let (store, key_file) = (
            Session::open(home).await?.client,
            home.hub_folder().join(windlass_hub::BACKUP_KEY),
        );
        let key = windlass_hub::backup_key(&store).await?;
        files::write(&key_file, key.text(), files::PRIVATE)?;
        let (to, recipient) = (Location::Folder(folder), key.recipient()?);
        let snapshot = recovery::write(
            home,
            &to,
            &Default::default(),
            &recipient,
            Some(SNAPSHOTS_KEPT),
        )
        .await?;
        step.finish();
        note(format_args!(
            "The snapshot is {snapshot}, and its key {}",
            key_file.display()
        ));
    }
    leave_order()?;
    if site.runner == Runner::Service {
        hub::replace_service(home, None).await?;
    } else {
        let (_turn, settings) = (keeper::take_turn(home)?, keeper::hub_settings(home)?);
        keeper::end(home).await?;
        keeper::stop_hub(home).await?;
        start::start_keeper(home, settings).await?;
    }
    let session = up::hub(home).await.context(
        "clusters run on; to go back, run `hub restore` on that snapshot with the earlier binary",
    )?;
    follow(&session, &order, timeout).await
}

async fn follow(session: &Session, order: &AgentOrder, timeout: Duration) -> Result<ExitCode> {
    let (board, began) = (Board::default(), Instant::now());
    let mut step = None;
    loop {
        let objects = session.snapshot().await?.objects;
        let hosts: Vec<&Host> = objects
            .hosts
            .values()
            .filter(|host| is_due(host, order))
            .collect();
        if let Some((host, why)) = hosts
            .iter()
            .find_map(|host| Some((host.subject(), part(host, order)?.failure.as_ref()?)))
        {
            drop(step);
            print(format_args!(
                "The agent of {host} has gone back, and no more are told to upgrade:\n   {why}"
            ));
            print(
                "Fix: Run `windlass hub upgrade` from a mended binary, or restore the snapshot with the earlier one.",
            );
            return Ok(ExitCode::FAILURE);
        }
        let (done, behind): (Vec<&Host>, Vec<_>) = hosts
            .iter()
            .partition(|host| part(host, order).is_some_and(|it| it.tried));
        let is_off = |host: &Host| {
            let says = |code| {
                host.status
                    .as_ref()
                    .is_some_and(|status| status.health.waiting(code).is_some())
            };
            part(host, order).is_none()
                && (says("HostSilent") || says("HostPoweredOff") || says("Frozen"))
        };
        if behind.iter().all(|host| !is_able(host) || is_off(host)) || began.elapsed() > timeout {
            step.into_iter().for_each(crate::progress::Step::finish);
            print(format_args!(
                "The hub and {} of {} agents run this binary.",
                done.len(),
                hosts.len()
            ));
            for host in &behind {
                print(match is_able(host) {
                    true => format!(
                        "{} has yet to; see `windlass why host {}`.",
                        host.subject(),
                        host.name()
                    ),
                    false => format!(
                        "{} cannot replace itself, and keeps what it runs. Put this binary on it and restart its agent; for a sandbox, run `windlass sandbox stop` and `start`.",
                        host.subject()
                    ),
                });
            }
            let is_settled = behind.iter().all(|host| !is_able(host) || is_off(host));
            return Ok(if is_settled {
                ExitCode::SUCCESS
            } else {
                ExitCode::FAILURE
            });
        }
        step.get_or_insert_with(|| board.step("upgrading one agent, and then the others"));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
