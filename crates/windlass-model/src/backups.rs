//! The hub's endpoint, which stores each snapshot that a replica sends.

use jiff::Timestamp;
use windlass_api::objects::{Backup, BackupFile};
use windlass_api::{Digest, Location, Meta};
use windlass_plan::World;

use crate::hosts::Hosts;
use crate::store::Store;

impl Hosts {
    /// Has each replica that is on and has data send the snapshots that it has been asked for.
    pub fn send_backups(&self, store: &Store, world: &mut World, now: Timestamp) {
        let is_pending = |backup: &Backup| backup.file().is_none() && !backup.is_deleting();
        for host in self.all.values().filter(|host| host.is_on) {
            for (machine, replica) in &host.machines {
                for id in replica.replica_duty().iter().flat_map(|duty| &duty.backups) {
                    let backup = store.objects.backups.with_uid(*id);
                    if host.started.contains(machine) && backup.is_some_and(is_pending) {
                        world.stored_backups.entry(*id).or_insert(BackupFile {
                            url: Location::Folder("/backup".into()),
                            sha256: Digest([0; 32]),
                            size: 1,
                            taken: now,
                            kubernetes: replica.release.kubernetes,
                        });
                    }
                }
            }
        }
    }
}
