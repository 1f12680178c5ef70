//! The hub's endpoint, which stores each snapshot that a replica sends.

use jiff::Timestamp;
use windlass_api::objects::BackupFile;
use windlass_api::{Digest, Location};

use super::{Hosts, Store};
use crate::Write;

impl Hosts {
    /// Has each replica that is on and has data send the snapshots that it has been asked for.
    pub fn send_backups(&self, store: &mut Store, now: Timestamp) {
        for host in self.all.values().filter(|host| host.is_on) {
            for (_, replica) in host
                .machines
                .iter()
                .filter(|(uid, _)| host.started.contains(uid))
            {
                for uid in replica.replica_duty().iter().flat_map(|duty| &duty.backups) {
                    let pending = store
                        .objects
                        .backups
                        .with_uid(*uid)
                        .filter(|backup| backup.file().is_none());
                    let Some(mut backup) = pending
                        .filter(|it| it.metadata.deletion_timestamp.is_none())
                        .cloned()
                    else {
                        continue;
                    };
                    let (url, kubernetes) = (
                        Location::Folder("/backup".into()),
                        replica.release.kubernetes,
                    );
                    let file = BackupFile {
                        url,
                        sha256: Digest([0; 32]),
                        size: 1,
                        taken: now,
                        kubernetes,
                    };
                    backup.status.get_or_insert_default().file = Some(file);
                    store.write(Write::Status, backup.into(), now);
                }
            }
        }
    }
}
