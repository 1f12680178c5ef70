//! Trying a snapshot before anything is destroyed for it, and moving its revision forward.
//!
//! A watcher that has seen revision 900 would hear nothing from an etcd that is back at 500. An etcd that has compacted
//! past 900 tells it to list again. Every etcd starts from its last compaction if that is ahead of its last write, so
//! changing that one number in the snapshot is enough, even where the tools have no `--bump-revision`.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{bail, ensure};
use tokio::sync::watch;
use windlass_api::protocol::{ClusterKeys, Component, Keyring, ProcessState};
use windlass_api::{Memory, Uid};
use windlass_linux::files;
use windlass_pki::keys;
use windlass_release::Installed;

use crate::error::{Error, Result};
use crate::etcd::Etcd;
use crate::plane::{ControlPlane, Peers};
use crate::supervisor::Supervisor;

/// Every cluster has it.
const KNOWN_KEY: &str = "/registry/namespaces/kube-system";
const PATIENCE: Duration = Duration::from_secs(600);
const LIFE: Duration = Duration::from_hours(24);

/// Rewrites `snapshot` with a revision beyond any that a watcher has seen, and fails unless the etcd of `release`
/// then starts from it. It works in `folder`, and leaves nothing there.
///
/// With `rekeying`, its Secrets go from a key of the first to that of the second, so that no replica needs the old key.
pub async fn rehearse(
    folder: &Path,
    release: Installed,
    snapshot: &Path,
    rekeying: Option<(&Keyring, &ClusterKeys)>,
) -> Result<()> {
    let rehearsed = try_out(folder, release, snapshot, rekeying).await;
    end_rehearsal(folder).await?;
    rehearsed.map_err(|error| Error::BadSnapshot(Box::new(error.into())))
}

/// Clears away a rehearsal in `folder`, whoever began it.
pub async fn end_rehearsal(folder: &Path) -> Result<()> {
    let mut supervisor = Supervisor::new(folder.into(), |_, _| ());
    supervisor.kill(Component::Etcd).await?;
    Ok(files::remove(folder)?)
}

/// Clears away every rehearsal that has its own folder in `parent`. None of them may be under way.
pub async fn end_rehearsals(parent: &Path) -> Result<()> {
    for rehearsal in files::entries(parent) {
        end_rehearsal(&rehearsal).await?;
    }
    Ok(())
}

/// Both are bound at once, so that they differ.
fn two_free_ports() -> std::io::Result<(u16, u16)> {
    let first = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let second = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    Ok((first.local_addr()?.port(), second.local_addr()?.port()))
}

async fn try_out(
    folder: &Path,
    release: Installed,
    snapshot: &Path,
    rekeying: Option<(&Keyring, &ClusterKeys)>,
) -> anyhow::Result<()> {
    let (etcd_port, etcd_peer_port) = two_free_ports()?;
    let plane = ControlPlane {
        folder: folder.into(),
        release,
        member: Uid::random(),
        address: Ipv4Addr::LOCALHOST,
        api_port: 0,
        etcd_port,
        etcd_peer_port,
        etcd_size: Memory(32 << 30),
        user: None,
        cgroups: Vec::new(),
        service_cidrs: Default::default(),
        certificate_life: LIFE,
        peers: Peers::Alone,
        workloads: None,
    };
    let keys = Keyring::from(keys::new_cluster_keys()?);
    let etcd = Etcd::new(etcd_port, keys.etcd());

    let supervisor = start(&plane, &keys, &etcd, snapshot).await?;
    if let Some((from, to)) = rekeying {
        // The snapshot of a full etcd holds its alarm, and would take no write.
        let session = etcd.session(LIFE)?;
        session.disarm().await?;
        session.move_secrets(from, to).await?;
    }
    let compacted = etcd.session(LIFE)?.compact().await?;
    let mut file = File::options()
        .read(true)
        .write(true)
        .truncate(true)
        .open(snapshot)?;
    etcd.snapshot(LIFE, &mut file).await?;
    drop(supervisor);
    // No etcd takes 100,000 writes a second, so the clock is ahead of whatever any earlier restore has led to.
    let clock = jiff::Timestamp::now().as_microsecond().unsigned_abs() / 10;
    let ahead = clock.max(compacted + 1);
    move_compaction(&mut file, compacted, ahead)?;

    let _supervisor = start(&plane, &keys, &etcd, snapshot).await?;
    let (revision, _) = etcd.session(LIFE)?.look_for(KNOWN_KEY).await?;
    ensure!(
        revision >= ahead,
        "its revision is {revision}, and cannot be moved to {ahead}"
    );
    Ok(())
}

/// Returns once a new etcd answers with the snapshot's data.
async fn start(
    plane: &ControlPlane,
    keys: &Keyring,
    etcd: &Etcd,
    snapshot: &Path,
) -> anyhow::Result<Supervisor> {
    end_rehearsal(&plane.folder).await?;
    files::create_dir(&plane.folder, 0o700)?;
    plane.restore(snapshot).await?;
    let (state, seen) = watch::channel(ProcessState::Running);
    let mut supervisor = Supervisor::new(plane.folder.clone(), move |_, new| {
        state.send_replace(new);
    });
    plane.prepare(keys)?;
    plane.ensure_etcd(&mut supervisor, 1).await?;
    let session = etcd.session(LIFE)?;
    let began = tokio::time::Instant::now();
    loop {
        let state = seen.borrow().clone();
        match (session.look_for(KNOWN_KEY).await, state) {
            (Ok((_, true)), _) => return Ok(supervisor),
            (Ok((_, false)), _) => bail!("it holds no data of Kubernetes"),
            (_, ProcessState::Failing { exit, log, .. }) => bail!("etcd {exit}: {}", log.join(" ")),
            (Err(error), _) if began.elapsed() > PATIENCE => return Err(error.into()),
            _ => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

/// A revision, as etcd's database holds it.
fn stored(revision: u64) -> Vec<u8> {
    [&revision.to_be_bytes()[..], b"_", &[0; 8]].concat()
}

/// A key and its value lie side by side in the database, whose pages have no checksums. The snapshot as a whole has one.
fn move_compaction(snapshot: &mut File, from: u64, to: u64) -> Result<()> {
    const KEY: &[u8] = b"finishedCompactRev";
    const BLOCK: u64 = 4 << 20;
    let entry = [KEY, &stored(from)].concat();
    let length = snapshot.metadata()?.len().saturating_sub(32);
    for start in (0..length).step_by(BLOCK as usize) {
        let mut block = vec![0; (BLOCK + entry.len() as u64).min(length - start) as usize];
        snapshot.read_exact_at(&mut block, start)?;
        for at in memchr::memmem::find_iter(&block, &entry) {
            snapshot.write_all_at(&stored(to), start + (at + KEY.len()) as u64)?;
        }
    }
    let mut hasher = keys::Hasher::default();
    snapshot.rewind()?;
    std::io::copy(&mut Read::take(&mut *snapshot, length), &mut hasher)?;
    snapshot.write_all(&hasher.finish().0)?;
    Ok(snapshot.sync_all()?)
}
