//! Removing every trace of one Machine, so that its host can be used again. It touches listed paths only.

use std::net::SocketAddrV4;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::mount::{UnmountFlags, unmount};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use windlass_api::Uid;
use windlass_api::protocol::{Component, Duty, MachineAssignment, MachineReport, Report};
use windlass_system::{Backoff, Task, files};

use crate::supervisor::Supervisor;
use crate::{Folder, control_plane, tuning, worker};

/// What a wipe must know of a Machine. It is stored before the Machine changes anything, and removed last.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Footprint {
    ControlPlane {
        cluster: Uid,
        endpoint: Option<SocketAddrV4>,
    },
    Worker,
}

fn footprint_in(folder: &Path) -> PathBuf {
    folder.join("footprint.json")
}

pub(crate) fn remember(
    folder: &Path,
    MachineAssignment { cluster, duty, .. }: &MachineAssignment,
) -> Result<()> {
    let footprint = match duty {
        Duty::ControlPlane(_) => Footprint::ControlPlane {
            cluster: cluster.uid,
            endpoint: cluster.api_address(),
        },
        Duty::Worker(_) => Footprint::Worker,
    };
    files::save(&footprint_in(folder), &footprint)
}

/// Carries out the hub's order, and keeps trying until it is done.
pub(crate) async fn run(
    folder: Folder,
    machine: Uid,
    running: Option<Task>,
    report: watch::Sender<Report>,
) {
    if let Some(task) = running {
        task.end().await;
    }
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
    while let Err(error) = wipe(&folder, machine, true).await {
        let error = format!("{error:#}");
        tracing::warn!(%machine, "cannot wipe: {error}");
        report.send_modify(|report| {
            report.machines.insert(
                machine,
                MachineReport {
                    error: Some(error),
                    ..MachineReport::default()
                }
                .into(),
            );
        });
        tokio::time::sleep(backoff.pause()).await;
    }
    report.send_modify(|report| {
        report.machines.remove(&machine);
        report.wiped.insert(machine);
    });
}

/// Wipes every Machine on a host whose agent has been stopped. Kernel arguments last until the host next boots.
pub async fn wipe_all(folder: &Folder) -> Result<()> {
    for machine in folder.machines() {
        wipe(folder, machine, false).await?;
    }
    Ok(())
}

async fn wipe(host: &Folder, machine: Uid, may_reboot: bool) -> Result<()> {
    let folder = host.machine(machine);
    if let Some(footprint) = files::load(&footprint_in(&folder))? {
        let mut supervisor = Supervisor::new(folder.clone(), |_, _| ());
        for component in Component::CONTROL_PLANE
            .into_iter()
            .chain(Component::WORKER)
            .rev()
        {
            supervisor.kill(component).await?;
        }
        match footprint {
            Footprint::ControlPlane { cluster, endpoint } => {
                control_plane::clear(machine, cluster, endpoint).await?
            }
            Footprint::Worker => worker::clear().await?,
        }
        // The host's next Machine must not inherit this one's kernel. The order to wipe is obeyed again after the boot.
        if tuning::undo(&folder).await? && may_reboot {
            tuning::boot::reboot().await?;
            std::future::pending::<()>().await;
        }
        empty(&folder, Some(&footprint_in(&folder)))?;
    }
    files::remove(&folder)
}

/// Removes what is in `folder`. Mounts go first and are checked to be gone, since the data behind one is not ours.
pub(crate) fn empty(folder: &Path, but: Option<&Path>) -> Result<()> {
    let Ok(folder) = folder.canonicalize() else {
        return Ok(());
    };
    let inner_mounts = || {
        anyhow::Ok(
            files::mounts_under(&folder)?
                .into_iter()
                .filter(|point| *point != folder),
        )
    };
    for point in inner_mounts()? {
        // One that went with the mount above it fails here, and is not found below.
        let _ = unmount(&point, UnmountFlags::DETACH);
    }
    let left: Vec<_> = inner_mounts()?.collect();
    ensure!(left.is_empty(), "cannot unmount {left:?}");
    for entry in
        std::fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let entry = entry?;
        if but.and_then(Path::file_name) != Some(&entry.file_name()) {
            files::remove(&entry.path())?;
        }
    }
    Ok(())
}
