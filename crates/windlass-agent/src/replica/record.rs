//! Keeping a copy of the hub's record of this cluster, for a hub that is restored from an older backup.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use windlass_api::Digest;
use windlass_api::protocol::{RecordQuery, SealedRecord};
use windlass_client::hub::send;
use windlass_linux::files;

use crate::host::Host;
use crate::machine::Machine;

/// Most changes that matter change the assignment too. The hub's writes that follow one take a moment.
const AFTER_A_CHANGE: Duration = Duration::from_secs(2);
const AT_REST: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(60);

fn record_in(machine: &Path) -> PathBuf {
    machine.join("record.json")
}

pub(crate) async fn run(machine: Machine) {
    let mut assignments = machine.assignment.clone();
    let mut has = None;
    loop {
        tokio::time::sleep(AFTER_A_CHANGE).await;
        assignments.mark_unchanged();
        if let Ok(Some(version)) = fetch(&machine, has).await {
            has = Some(version);
        } else if let Ok(Err(_)) = tokio::time::timeout(AT_REST, assignments.changed()).await {
            return;
        }
    }
}

/// Returns the version that it has stored, if there is a newer one.
async fn fetch(machine: &Machine, has: Option<Digest>) -> Result<Option<Digest>> {
    let request = machine.get("record").query(&RecordQuery { has });
    let response = send(request.timeout(PATIENCE)).await?;
    let Some(record) = response.json::<Option<SealedRecord>>().await? else {
        return Ok(None);
    };
    files::save(&record_in(&machine.folder), &record)?;
    Ok(Some(record.version))
}

/// Gives a restored hub every record on this host.
pub(crate) async fn hand_in(host: &Host) -> Result<()> {
    for machine in host.folder.machines() {
        let path = record_in(&host.folder.machine(machine));
        if let Ok(Some(record)) = files::load::<SealedRecord>(&path) {
            send(host.hub().post("records").json(&record).timeout(PATIENCE)).await?;
        }
    }
    Ok(())
}
