//! Saying when no user has called the API server for as long as the hub has asked.

use std::time::Duration;

use kube::Client;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use windlass_api::protocol::MachineAssignment;

use crate::machine::Machine;

fn patience(assignment: &MachineAssignment) -> Option<Duration> {
    let seconds = assignment.replica_duty()?.sleep?.idle_after_seconds?;
    Some(Duration::from_secs(seconds.into()))
}

/// `calls` changes whenever the API server has had a call from a user.
pub(in crate::replica) async fn watch(
    machine: Machine,
    api: Client,
    mut calls: watch::Receiver<()>,
) {
    let mut assignments = machine.assignment.clone();
    loop {
        machine.report(|report| report.is_idle = false);
        let asked = patience(&assignments.borrow());
        let becoming_idle = async {
            let Some(patience) = asked else {
                return std::future::pending().await;
            };
            machine.until_serving(true).await;
            sleep(patience).await;
            while has_open_stream(&api).await {
                sleep(patience).await;
            }
            machine.report(|report| report.is_idle = true);
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = becoming_idle => {}
            Ok(()) = calls.changed() => {}
            is_assigned = async { assignments.wait_for(|it| patience(it) != asked).await.is_ok() } => if !is_assigned { return },
        }
    }
}

/// Whether an `exec`, a `port-forward` or a `logs -f` is under way, or that cannot be told. Each is only one call.
async fn has_open_stream(api: &Client) -> bool {
    let Ok(request) = http::Request::get("/metrics").body(Vec::new()) else {
        return true;
    };
    let answer = timeout(Duration::from_secs(10), api.request_text(request)).await;
    !matches!(answer, Ok(Ok(metrics)) if !metrics.lines().any(counts_a_stream))
}

fn counts_a_stream(metric: &str) -> bool {
    metric.starts_with("apiserver_longrunning_requests{")
        && metric.contains(r#"resource="pods""#)
        && !metric.contains(r#"subresource="""#)
        && !metric.ends_with(" 0")
}
