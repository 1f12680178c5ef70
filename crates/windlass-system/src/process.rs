//! Naming one process for good, so that it can be adopted or stopped by a program that did not start it.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};
use windlass_api::Uid;

/// This very binary, even if its file has been replaced or is out of sight.
pub const THIS_PROGRAM: &str = "/proc/self/exe";

/// A command that runs this very binary, under its usual name.
pub fn windlass() -> Command {
    let mut command = Command::new(THIS_PROGRAM);
    command.arg0("windlass");
    command
}

/// The digest and the size of this very binary.
pub fn own_digest() -> Result<(windlass_api::Digest, u64)> {
    static KNOWN: std::sync::OnceLock<(windlass_api::Digest, u64)> = std::sync::OnceLock::new();
    if let Some(known) = KNOWN.get() {
        return Ok(*known);
    }
    let mut hasher = crate::keys::Hasher::default();
    let size = std::io::copy(&mut fs::File::open(THIS_PROGRAM)?, &mut hasher)?;
    Ok(*KNOWN.get_or_init(|| (hasher.finish(), size)))
}

/// The PID of every process that this one can see.
pub fn all_pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Tells this boot of the machine from every other.
pub fn boot_id() -> Result<Uid> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?
        .trim()
        .parse()?)
}

/// One process. A later process with the same PID is another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    /// Its PID.
    pub pid: u32,
    /// When it started, in clock ticks since boot.
    pub started: u64,
    /// The boot in which it started.
    pub boot: Uid,
}

impl ProcessId {
    /// The process that has `pid` now, even if it has ended and is not yet reaped.
    pub fn of(pid: u32) -> Result<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
        // The program's name may hold spaces, so count fields from its closing bracket.
        let started = stat
            .rsplit(')')
            .next()
            .and_then(|rest| rest.split_whitespace().nth(19));
        let boot = boot_id()?;
        Ok(Self {
            pid,
            started: started.context("unexpected /proc/PID/stat")?.parse()?,
            boot,
        })
    }

    fn pidfd(self) -> Option<OwnedFd> {
        let pidfd = pidfd_open(
            Pid::from_raw(self.pid.try_into().ok()?)?,
            PidfdFlags::empty(),
        )
        .ok()?;
        // Checked after opening, so the descriptor cannot be that of a successor.
        (Self::of(self.pid).ok()? == self).then_some(pidfd)
    }

    /// Whether it has yet to end.
    pub fn is_running(self) -> bool {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        self.pidfd().is_some_and(|pidfd| {
            poll(
                &mut [PollFd::new(&pidfd, PollFlags::IN)],
                Some(&Timespec::default()),
            ) == Ok(0)
        })
    }

    /// Returns once it has ended.
    pub async fn ended(self) -> Result<()> {
        if let Some(pidfd) = self.pidfd() {
            crate::kernel::until_readable(pidfd).await?;
        }
        Ok(())
    }

    /// Asks it to end, and after `grace` ends it.
    pub async fn stop(self, grace: Duration) -> Result<()> {
        for (signal, patience) in [
            (Signal::TERM, grace),
            (Signal::KILL, Duration::from_secs(30)),
        ] {
            match self.pidfd().map(|pidfd| pidfd_send_signal(pidfd, signal)) {
                None | Some(Err(rustix::io::Errno::SRCH)) => return Ok(()),
                Some(sent) => {
                    sent.with_context(|| format!("cannot signal process {}", self.pid))?
                }
            }
            if let Ok(ended) = tokio::time::timeout(patience, self.ended()).await {
                return ended;
            }
        }
        anyhow::bail!(
            "process {} has not ended 30 s after SIGKILL; it may be stuck on a disk or mount",
            self.pid
        )
    }
}
