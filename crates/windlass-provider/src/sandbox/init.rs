//! A sandbox's first process: it builds the host, keeps the agent running, reaps orphans and serves `sandbox exec`.

use std::collections::HashMap;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ipnet::Ipv4Net;
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, wait, waitid};
use windlass_agent::Folder;
use windlass_system::network::{Netlink, hardware_for};
use windlass_system::{Backoff, cgroup, files, kernel, process, programs, socket};

use super::launch::DONE;
use super::{Sandbox, Spec, exec, mounts};

/// Boots the sandbox in `folder`, and then runs until it is killed. The process must have one thread.
pub async fn run(folder: PathBuf) -> Result<()> {
    let listener = boot(&Sandbox(folder))
        .await
        .inspect_err(|error| println!("{error:#}"))?;
    println!("{DONE}");
    let children = Arc::new(Children::default());
    thread::scope(|scope| {
        scope.spawn(|| keep_agent(&children));
        scope.spawn(|| exec::serve(&listener, &children));
        children.reap()
    })
}

async fn boot(sandbox: &Sandbox) -> Result<UnixListener> {
    let spec = sandbox.spec()?.context("the sandbox has been destroyed")?;
    let hierarchies = cgroup::hierarchies()?;
    for group in sandbox.traces()?.cgroups {
        cgroup::join(&group)?;
        if spec.has_priority {
            cgroup::favour(&group)?;
        }
    }
    kernel::unshare_host().context("cannot make the sandbox's namespaces")?;
    println!("{DONE}");
    ensure!(
        std::io::stdin().lines().next().is_some(),
        "the launcher has gone"
    );

    rustix::process::umask(0o022.into());
    rustix::system::sethostname(spec.name.as_str().as_bytes())?;
    connect(&spec).await?;
    let listener = socket::listen(&sandbox.0, exec::SOCKET)?;
    mounts::enter(sandbox, &spec, &hierarchies)?;
    cgroup::delegate()?;
    Ok(listener)
}

async fn connect(spec: &Spec) -> Result<()> {
    let netlink = Netlink::open()?;
    netlink.raise(&netlink.link("lo").await?, None).await?;
    let cable = netlink.link(&spec.far_end()).await?;
    netlink
        .raise(&cable, Some(("eth0", hardware_for(spec.address))))
        .await?;
    netlink
        .add_address(
            &cable,
            Ipv4Net::new(spec.address, spec.bridge.subnet.prefix_len())?,
        )
        .await?;
    netlink.set_default_route(spec.bridge.gateway()).await
}

fn keep_agent(children: &Children) {
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(5));
    loop {
        let began = Instant::now();
        let mut agent = process::windlass();
        agent
            .arg("agent")
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        // On a full disk, an agent without a log can still say that the disk is full.
        if let Ok(log) = files::append(&Folder(Folder::USUAL.into()).log(), files::PRIVATE) {
            agent.stderr(log);
        }
        if let Ok((_, status)) = children.spawn(agent) {
            let _ = status.recv();
        }
        if began.elapsed() > Duration::from_secs(2) {
            backoff.reset();
        }
        thread::sleep(backoff.pause());
    }
}

/// PID 1 must reap every orphan, so one thread reaps all, and passes on the statuses that someone waits for.
#[derive(Default)]
pub(super) struct Children(Mutex<HashMap<Pid, mpsc::Sender<u8>>>);

impl Children {
    fn lock(&self) -> MutexGuard<'_, HashMap<Pid, mpsc::Sender<u8>>> {
        self.0
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// Starts `command` in a process group of its own. Its exit status arrives as a shell would give it.
    pub fn spawn(&self, mut command: Command) -> std::io::Result<(Pid, mpsc::Receiver<u8>)> {
        let mut waiting = self.lock();
        let pid = Pid::from_child(
            &command
                .env("PATH", programs::PATH)
                .process_group(0)
                .spawn()?,
        );
        let (sender, status) = mpsc::channel();
        waiting.insert(pid, sender);
        Ok((pid, status))
    }

    fn reap(&self) -> ! {
        loop {
            if waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).is_err() {
                thread::sleep(Duration::from_millis(50));
            }
            let mut waiting = self.lock();
            while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
                let code = status
                    .exit_status()
                    .or(status.terminating_signal().map(|signal| 128 + signal));
                if let Some(waiter) = waiting.remove(&pid) {
                    let _ = waiter.send(code.unwrap_or(1) as u8);
                }
            }
        }
    }
}
