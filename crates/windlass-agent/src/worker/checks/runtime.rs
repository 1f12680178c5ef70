//! Whether the programs that start a pod can be run. Each is run once, and again whenever its file changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use windlass_api::Code;
use windlass_api::objects::Cni;
use windlass_api::protocol::{Component, Trouble};
use windlass_linux::programs;

use crate::error::describe;
use crate::host::CONTAINERD_SOCKET;
use crate::machine::Machine;
use crate::machine::surroundings::{Stamp, stamp};
use crate::worker::commands::RUNTIME_HELPERS;
use crate::worker::network::plugins::{CONFIG_FILE, PLUGINS};

const PATIENCE: Duration = Duration::from_secs(10);

/// The files that have been seen to run.
#[derive(Default)]
pub(super) struct Runtime(BTreeMap<PathBuf, Stamp>);

impl Runtime {
    pub async fn check(&mut self, folder: &Path, cni: Cni) -> Result<(), Trouble> {
        for name in RUNTIME_HELPERS {
            let own = Some(folder.join("bin").join(name)).filter(|link| link.is_symlink());
            let missing = || Trouble::new(Code::RuntimeBroken, format!("{name} is not installed"));
            let program = own.or_else(|| programs::find(name)).ok_or_else(missing)?;
            self.try_out(program, &["-v"]).await?;
        }
        if cni == Cni::Builtin {
            for name in PLUGINS {
                self.try_out(folder.join("cni/bin").join(name), &[]).await?;
            }
        }
        Ok(())
    }

    async fn try_out(&mut self, program: PathBuf, arguments: &[&str]) -> Result<(), Trouble> {
        let now = stamp(&program);
        if now.is_some() && self.0.get(&program) == now.as_ref() {
            return Ok(());
        }
        let path = program.display().to_string();
        let why = match tokio::time::timeout(PATIENCE, programs::run(&path, arguments, "")).await {
            Ok(Ok(_)) => {
                self.0.extend(now.map(|now| (program, now)));
                return Ok(());
            }
            Ok(Err(error)) => describe(error),
            Err(_) => format!("{path} does not end within {PATIENCE:?}"),
        };
        Err(Trouble::new(
            Code::RuntimeBroken,
            format!("no pod can start: {why}"),
        ))
    }
}

/// containerd watches the folder of the pod network's configuration, and does not notice one that has been made again.
pub(super) fn renew_watch(machine: &Machine) {
    let made = |path: &Path| path.metadata().and_then(|file| file.created()).ok();
    let folder = machine.folder.join(CONFIG_FILE).parent().and_then(made);
    let started = Path::new(CONTAINERD_SOCKET)
        .metadata()
        .and_then(|socket| socket.modified())
        .ok();
    if started.is_some() && folder > started && !machine.is_failing(Component::Containerd) {
        machine.restart(
            Component::Containerd,
            "the folder of its CNI configuration was deleted",
        );
    }
}
