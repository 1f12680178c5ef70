//! The launcher: the short-lived process that does a sandbox's setting up from the outside.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use windlass_system::network::Netlink;
use windlass_system::process::{
    ProcessId, {self},
};
use windlass_system::{cgroup, kernel};

use super::{Sandbox, Traces};

/// What the init says after each of its two stages, unless it has a complaint instead.
pub(super) const DONE: &str = "done";

/// Starts the sandbox in `folder` unless it runs. The process must have one thread, and end afterwards.
pub async fn run(folder: PathBuf) -> Result<()> {
    let sandbox = Sandbox(folder);
    let _turn = sandbox.lock()?;
    if sandbox.traces()?.init.is_some_and(ProcessId::is_running) {
        return Ok(());
    }
    sandbox.clear().await?;
    let spec = sandbox.spec()?.context("the sandbox has been destroyed")?;
    let name = format!("windlass-{}", spec.host.short());
    let cgroups = cgroup::hierarchies()?
        .iter()
        .map(|hierarchy| hierarchy.parent().join(&name))
        .collect();
    let mut traces = Traces {
        cgroups,
        init: None,
    };
    sandbox.record(&traces)?;

    kernel::unshare_pids().context("cannot make a PID namespace")?;
    let mut command = process::windlass();
    command
        .args(["internal", "sandbox-init"])
        .arg(&sandbox.0)
        .env_clear();
    // If this process dies before it says to go on, the init finds its input closed, and ends.
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let init = ProcessId::of(child.id())?;
    let (mut orders, answers) = child
        .stdin
        .take()
        .zip(child.stdout.take())
        .context("the init has no pipes")?;
    let mut answers = BufReader::new(answers).lines();
    let mut stage = || {
        let answer = answers
            .next()
            .context("the sandbox's init ended without a word")??;
        ensure!(answer == DONE, "{answer}");
        Ok(())
    };
    let booted = async {
        stage()?;
        let netlink = Netlink::open()?;
        let bridge = netlink
            .link(&spec.bridge.name())
            .await
            .context("run `windlass down` and `windlass up`")?;
        netlink
            .plug(&bridge, &spec.near_end(), &spec.far_end(), init.pid)
            .await?;
        traces.init = Some(init);
        sandbox.record(&traces)?;
        writeln!(orders)?;
        stage()
    };
    let booted = booted.await;
    if booted.is_err() {
        init.stop(Duration::ZERO).await?;
    }
    booted
}
