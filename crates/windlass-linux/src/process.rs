//! Naming one process for good, so that it can be adopted or stopped by a program that did not start it.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};
use windlass_api::{Digest, Uid};
use windlass_pki::keys::digest_of;

use crate::{Context, Error, Result, files, kernel};

/// This very binary, even if its file has been replaced or is out of sight.
pub const THIS_PROGRAM: &str = "/proc/self/exe";

/// A command that runs this very binary, under its usual name.
pub fn windlass() -> Command {
    let mut command = Command::new(THIS_PROGRAM);
    command.arg0("windlass");
    command
}

/// The digest and the size of this very binary.
pub fn own_digest() -> Result<(Digest, u64)> {
    static KNOWN: OnceLock<(Digest, u64)> = OnceLock::new();
    if let Some(known) = KNOWN.get() {
        return Ok(*known);
    }
    let measured = digest_of(fs::File::open(THIS_PROGRAM)?)?;
    Ok(*KNOWN.get_or_init(|| measured))
}

/// The PID of every process that this one can see.
pub fn all_pids() -> impl Iterator<Item = u32> {
    let entries = files::entries("/proc".as_ref()).into_iter();
    entries.filter_map(|path| path.file_name()?.to_str()?.parse().ok())
}

/// Tells this boot of the machine from every other.
pub fn boot_id() -> Result<Uid> {
    let text = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    Ok(text.trim().parse().context("unexpected boot ID")?)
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

/// What a process's threads are doing at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// How often they have left a processor so far.
    pub switches: u64,
    /// Whether one has a processor, or waits for one.
    pub is_running: bool,
    /// Whether one waits in the kernel, as for a disk.
    pub is_on_disk: bool,
}

impl ProcessId {
    /// The process that has `pid` now, even if it has ended and is not yet reaped.
    pub fn of(pid: u32) -> Result<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
        // The program's name may hold spaces, so count fields from its closing bracket.
        let (_, fields) = stat.rsplit_once(')').unwrap_or_default();
        let started = fields.split_whitespace().nth(19).unwrap_or_default();
        let started = started.parse().ok().context("unexpected /proc/PID/stat")?;
        let boot = boot_id()?;
        Ok(Self { pid, started, boot })
    }

    fn pidfd(self) -> Option<OwnedFd> {
        let pid = Pid::from_raw(self.pid.try_into().ok()?)?;
        let pidfd = pidfd_open(pid, PidfdFlags::empty()).ok()?;
        // Checked after opening, so the descriptor cannot be that of a successor.
        (Self::of(self.pid).ok()? == self).then_some(pidfd)
    }

    /// Whether it has yet to end.
    pub fn is_running(self) -> bool {
        let Some(pidfd) = self.pidfd() else {
            return false;
        };
        let mut ending = [PollFd::new(&pidfd, PollFlags::IN)];
        poll(&mut ending, Some(&Timespec::default())) == Ok(0)
    }

    /// What its threads are doing, unless it has ended.
    pub fn activity(self) -> Option<Activity> {
        let mut activity = Activity::default();
        for thread in fs::read_dir(format!("/proc/{}/task", self.pid))
            .ok()?
            .flatten()
        {
            let status = fs::read_to_string(thread.path().join("status")).unwrap_or_default();
            for (name, value) in status.lines().filter_map(|line| line.split_once(":\t")) {
                if name == "State" {
                    activity.is_running |= value.starts_with('R');
                    activity.is_on_disk |= value.starts_with('D');
                } else if name.ends_with("ctxt_switches") {
                    activity.switches += value.parse().unwrap_or(0);
                }
            }
        }
        Some(activity)
    }

    /// Returns once it has ended.
    pub async fn ended(self) -> Result<()> {
        if let Some(pidfd) = self.pidfd() {
            kernel::until_readable(pidfd).await?;
        }
        Ok(())
    }

    /// Sends it SIGKILL, if it is still there.
    pub fn kill(self) {
        if let Some(pidfd) = self.pidfd() {
            let _ = pidfd_send_signal(pidfd, Signal::KILL);
        }
    }

    /// Asks it to end, and after `grace` ends it.
    pub async fn stop(self, grace: Duration) -> Result<()> {
        let last_wait = Duration::from_secs(30);
        for (signal, patience) in [(Signal::TERM, grace), (Signal::KILL, last_wait)] {
            let Some(pidfd) = self.pidfd() else {
                return Ok(());
            };
            match pidfd_send_signal(pidfd, signal) {
                Err(rustix::io::Errno::SRCH) => return Ok(()),
                sent => sent.with_context(|| format!("cannot signal process {}", self.pid))?,
            }
            if let Ok(ended) = tokio::time::timeout(patience, self.ended()).await {
                return ended;
            }
        }
        Err(Error::Stuck(self.pid))
    }
}

/// How many processors this process may use, and how much memory its machine has.
pub fn machine_size() -> (u32, windlass_api::Memory) {
    let cpus = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32);
    let system = rustix::system::sysinfo();
    (
        cpus,
        windlass_api::Memory(system.totalram * u64::from(system.mem_unit)),
    )
}
