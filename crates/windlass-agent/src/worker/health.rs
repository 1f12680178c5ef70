//! Asking this host's own processes how they are.

use std::time::Duration;

use anyhow::Result;
use windlass_linux::Task;

use crate::machine::Machine;

pub(super) const KUBELET_HEALTH_PORT: u16 = 10248;

/// A client for their health ports.
pub(super) fn local_http(patience: Duration) -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    Ok(builder.timeout(patience).build()?)
}

pub(super) fn watch_kubelet(machine: Machine) -> Result<Task> {
    let http = local_http(Duration::from_secs(5))?;
    let url = format!("http://127.0.0.1:{KUBELET_HEALTH_PORT}/healthz");
    Ok(Task::spawn(machine.watch_health(move || {
        let answer = http.get(&url).send();
        async {
            answer.await?.error_for_status()?;
            Ok(())
        }
    })))
}
