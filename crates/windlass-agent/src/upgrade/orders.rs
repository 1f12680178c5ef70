//! The running agent's part: fetching the binary that the hub orders, or proving itself while on trial.

use std::convert::Infallible;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;
use windlass_api::protocol::{AgentOrder, Report};
use windlass_linux::{files, process};

use super::binaries::{Binaries, is_handed_over};
use crate::error::describe;
use crate::host::{Host, disk};
use crate::watched;

/// How long a new agent must have run when the hub answers it.
const SOAK: Duration = Duration::from_secs(8);

/// Obeys the hub's orders for a binary. `orders` changes with each answer of the hub's. It returns once the agent must
/// end, so that a trial can begin.
pub(crate) async fn obey(
    host: Arc<Host>,
    mut orders: watch::Receiver<Option<AgentOrder>>,
    report: watch::Sender<Report>,
) {
    let binaries = Binaries::of(&host.folder);
    let began = Instant::now();
    let clear_false_starts = async {
        tokio::time::sleep(SOAK).await;
        if let Ok(Some(mut record)) = binaries.load() {
            record.false_starts = 0;
            let _ = binaries.save(&record);
        }
        std::future::pending::<Infallible>().await
    };
    let follow = async {
        while orders.changed().await.is_ok() {
            let Some(order) = *orders.borrow_and_update() else {
                continue;
            };
            let outcome = match advance(&host, &binaries, order, began).await {
                Ok(Progress::Fetched) => return,
                Ok(Progress::OnTrial) => continue,
                Ok(Progress::Over(outcome)) => Some((order, outcome)),
                Err(error) => Some((order, Err(describe(error)))),
            };
            watched::set(&report, |report| &mut report.upgraded, outcome);
            // Whatever has come of it stands until the next order.
            let is_new = |next: &Option<AgentOrder>| next.is_some_and(|next| next != order);
            let _ = orders.wait_for(is_new).await;
            orders.mark_changed();
        }
    };
    tokio::select! {
        never = clear_false_starts => match never {},
        () = follow => {}
    }
}

enum Progress {
    Fetched,
    OnTrial,
    Over(Result<(), String>),
}

async fn advance(
    host: &Host,
    binaries: &Binaries,
    order: AgentOrder,
    began: Instant,
) -> Result<Progress> {
    let mut record = binaries.load()?.unwrap_or_default();
    let own = tokio::task::spawn_blocking(process::own_digest).await??.0;
    if is_handed_over() && !record.is_current(own) {
        if began.elapsed() >= SOAK {
            files::write(&binaries.proof(), "", files::PRIVATE)?;
        }
        return Ok(Progress::OnTrial);
    }
    if own == order.sha256 {
        return Ok(Progress::Over(Ok(())));
    }
    if let Some((tried, outcome)) = &record.outcome
        && *tried == order
    {
        return Ok(Progress::Over(outcome.clone()));
    }
    disk::check_room(host, order.size)?;
    let request = host.hub().get("agent").timeout(Duration::from_secs(900));
    let blobs = binaries.blobs();
    let binary = blobs.fetch(order.sha256, order.size, request, drop).await?;
    std::fs::set_permissions(binary, PermissionsExt::from_mode(0o755))?;
    record.trial = Some(order);
    binaries.save(&record)?;
    Ok(Progress::Fetched)
}
