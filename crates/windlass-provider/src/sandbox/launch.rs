//! The launcher: the short-lived process that does a sandbox's setting up from the outside.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
use windlass_linux::network::Netlink;
use windlass_linux::process::{self, ProcessId};
use windlass_linux::{cgroup, kernel};

use super::folder::{Sandbox, Traces};
use super::spec::Spec;
use crate::error::Result;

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
    let mut traces = Traces::default();
    for hierarchy in cgroup::hierarchies()? {
        traces.cgroups.push(hierarchy.parent().join(&name));
    }
    sandbox.record(&traces)?;

    kernel::unshare_pids().context("cannot make a PID namespace")?;
    let mut command = process::windlass();
    command.args(["internal", "sandbox-init"]).arg(&sandbox.0);
    // If this process dies before it says to go on, the init finds its input closed, and ends.
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.env_clear().stderr(Stdio::null()).spawn()?;
    let init = ProcessId::of(child.id())?;
    traces.init = Some(init);
    let booted = boot(&sandbox, &spec, &traces, &mut child).await;
    if booted.is_err() {
        init.stop(Duration::ZERO).await?;
    }
    Ok(booted?)
}

/// Between the init's two stages, plugs in its cable and records `traces`.
async fn boot(
    sandbox: &Sandbox,
    spec: &Spec,
    traces: &Traces,
    init: &mut Child,
) -> anyhow::Result<()> {
    let pid = init.id();
    let pipes = init.stdin.as_mut().zip(init.stdout.as_mut());
    let (orders, answers) = pipes.context("the init has no pipes")?;
    let mut answers = BufReader::new(answers).lines();
    let mut stage = || {
        let answer = answers.next();
        let answer = answer.context("the sandbox's init ended without a word")??;
        ensure!(answer == DONE, "{answer}");
        Ok(())
    };
    stage()?;
    let netlink = Netlink::open()?;
    let bridge = netlink.link(&spec.bridge.name()).await;
    let bridge = bridge.context("run `windlass down` and `windlass up`")?;
    netlink
        .plug(&bridge, &spec.near_end(), &spec.far_end(), pid)
        .await?;
    sandbox.record(traces)?;
    writeln!(orders)?;
    stage()
}
