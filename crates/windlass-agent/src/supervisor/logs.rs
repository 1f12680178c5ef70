//! Processes' logs: where they are, how they are kept small, and their last lines.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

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
    let earlier = if was_read_whole {
        files::tail(&older(log), lines - newest.len()).unwrap_or_default()
    } else {
        Vec::new()
    };
    Ok([earlier, newest].concat())
}

/// Enough of a log's end to say why its process ended, and little enough for a status.
pub fn last_words(log: &Path) -> Vec<String> {
    let is_chatter = |line: &String| {
        let is_klog_info = line.starts_with('I')
            && line
                .get(1..5)
                .is_some_and(|date| date.parse::<u16>().is_ok());
        is_klog_info
            || [r#""level":"info""#, "level=info", " INFO "]
                .iter()
                .any(|mark| line.contains(mark))
    };
    let mut lines = tail(log, 20).unwrap_or_default();
    if !lines.iter().all(is_chatter) {
        lines.retain(|line| !is_chatter(line));
    }
    lines[lines.len().saturating_sub(3)..]
        .iter()
        .map(|line| plain(line).chars().take(400).collect())
        .collect()
}

/// etcd logs JSON, in which the message and the error are what a person wants.
fn plain(line: &str) -> String {
    let entry: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
    let parts: Vec<_> = ["msg", "error"]
        .iter()
        .filter_map(|field| entry[field].as_str())
        .collect();
    if parts.is_empty() {
        line.into()
    } else {
        parts.join(": ")
    }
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
    if log
        .metadata()
        .is_ok_and(|metadata| metadata.len() >= LARGEST)
    {
        let mut file = File::options().read(true).write(true).open(log)?;
        let mut copy = files::draft(log)?;
        std::io::copy(&mut file, &mut copy)?;
        file.set_len(0)?;
        files::commit(copy, &older(log), files::PRIVATE)?;
    }
    Ok(())
}
