//! Results go to standard output; progress, questions and errors go to standard error.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use tracing_subscriber::EnvFilter;
use windlass_system::files;

use crate::arguments::Format;

/// A mistake in how the command was called. It ends in exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Prints a result. A reader that has had enough, as `head` does, is no error.
pub fn print(text: impl Display) {
    let text = text.to_string();
    match writeln!(std::io::stdout(), "{}", text.trim_end_matches('\n')) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            note(format_args!(
                "error: cannot write to standard output: {error}"
            ));
            std::process::exit(1);
        }
        _ => {}
    }
}

pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

pub fn render(value: &impl Serialize, format: Format) -> Result<String> {
    Ok(match format {
        Format::Json => serde_json::to_string_pretty(value)?,
        Format::Yaml => serde_saphyr::to_string(value)?,
    })
}

/// Rows in columns, as kubectl lays them out.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}   "))
            .collect::<String>()
    };
    rows.iter()
        .map(|row| line(row).trim_end().to_owned() + "\n")
        .collect()
}

/// The time since `then`, in one unit.
pub fn age(then: Timestamp) -> String {
    match Timestamp::now().duration_since(then).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86400),
    }
}

/// The user's answer, or nothing if there is no terminal to ask on.
pub fn confirm(question: &str) -> Option<bool> {
    std::io::stdin().is_terminal().then(|| {
        let _ = write!(std::io::stderr(), "{question} [y/N] ");
        let answer = std::io::stdin()
            .lines()
            .next()
            .and_then(Result::ok)
            .unwrap_or_default();
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    })
}

/// Fails unless the user agrees, on a terminal or by `--yes`.
pub fn agree(question: &str, yes: bool) -> Result<()> {
    match yes.then_some(true).or_else(|| confirm(question)) {
        Some(true) => Ok(()),
        Some(false) => anyhow::bail!("nothing was changed"),
        None => anyhow::bail!(BadInput(format!("{question} Add --yes to agree."))),
    }
}

/// For the long-running parts. `WINDLASS_LOG` chooses what they say. It goes to `file`, or else to standard error.
pub fn start_log(file: Option<PathBuf>) {
    let filter = EnvFilter::try_from_env("WINDLASS_LOG").unwrap_or_else(|_| "info,kube=off".into());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false);
    match file.and_then(|path| files::append(&path, files::PRIVATE).ok()) {
        Some(file) => log.with_writer(file).init(),
        None => log.with_writer(std::io::stderr).init(),
    }
}
