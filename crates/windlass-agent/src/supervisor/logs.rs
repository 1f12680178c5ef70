//! Processes' logs: where they are, how they are kept small, and their last lines.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use windlass_api::protocol::Component;
use windlass_system::files;

/// The size at which a log is rotated. One older file is kept beside it.
pub(super) const LARGEST: u64 = 10 << 20;

/// The log of `component` in a supervisor's folder.
pub fn path(folder: &Path, component: Component) -> PathBuf {
    folder.join("logs").join(format!("{component}.log"))
}

fn older(log: &Path) -> PathBuf {
    log.with_extension("log.1")
}

/// The last lines of a log, reaching back past a rotation if need be.
pub fn tail(log: &Path, lines: usize) -> Result<Vec<String>> {
    let newest = files::tail(log, lines)?;
    let was_read_whole = log.metadata()?.len() < 1 << 20;
    let earlier =
        if was_read_whole { files::tail(&older(log), lines - newest.len()).unwrap_or_default() } else { Vec::new() };
    Ok([earlier, newest].concat())
}

/// Enough of a log's end to say why its process ended, and little enough for a status.
pub fn last_words(log: &Path) -> Vec<String> {
    tail(log, 3).unwrap_or_default().into_iter().map(|line| line.chars().take(400).collect()).collect()
}

/// Rotates `log` whenever it has grown too large.
pub async fn keep_small(log: PathBuf) {
    loop {
        if let Err(error) = rotate(&log) {
            tracing::warn!("cannot rotate {}: {error:#}", log.display());
        }
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
}

/// Copies and truncates, because the process keeps its file open, for appending, and cannot be told to reopen it.
pub(super) fn rotate(log: &Path) -> Result<()> {
    if log.metadata().is_ok_and(|metadata| metadata.len() >= LARGEST) {
        let mut file = File::options().read(true).write(true).open(log)?;
        let mut copy = files::draft(log)?;
        std::io::copy(&mut file, &mut copy)?;
        file.set_len(0)?;
        files::commit(copy, &older(log), files::PRIVATE)?;
    }
    Ok(())
}
