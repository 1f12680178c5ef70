//! The processes that a sandbox's init starts or inherits.

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, wait, waitid};
use windlass_linux::programs;

/// PID 1 must reap every orphan, so one thread reaps all, and passes on the statuses that someone waits for.
#[derive(Default)]
pub(super) struct Children(Mutex<HashMap<Pid, mpsc::Sender<u8>>>);

impl Children {
    /// Starts `command` in a process group of its own. Its exit status arrives as a shell would give it.
    pub fn spawn(&self, mut command: Command) -> std::io::Result<(Pid, mpsc::Receiver<u8>)> {
        let mut waiting = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        command.env("PATH", programs::PATH).process_group(0);
        let pid = Pid::from_child(&command.spawn()?);
        let (sender, status) = mpsc::channel();
        waiting.insert(pid, sender);
        Ok((pid, status))
    }

    pub fn reap(&self) -> ! {
        loop {
            if waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).is_err() {
                thread::sleep(Duration::from_millis(50));
            }
            let mut waiting = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
                let killed = status.terminating_signal().map(|signal| 128 + signal);
                let code = status.exit_status().or(killed).unwrap_or(1);
                if let Some(waiter) = waiting.remove(&pid) {
                    let _ = waiter.send(code as u8);
                }
            }
        }
    }
}
