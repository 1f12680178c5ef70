//! Printing, asking and ending.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Value, json};
use tracing_subscriber::EnvFilter;
pub use windlass_actions::words::namespace_flag;
pub use windlass_actions::{BadInput, refuse};
use windlass_linux::files;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

pub fn exit_code(is_success: bool) -> ExitCode {
    ExitCode::from(u8::from(!is_success))
}

/// Prints a result. A reader that has had enough, as `head` does, is no error.
pub fn print(text: impl Display) {
    let text = text.to_string();
    if let Err(error) = writeln!(std::io::stdout(), "{}", text.trim_end_matches('\n'))
        && error.kind() != std::io::ErrorKind::BrokenPipe
    {
        note(format!("error: cannot write to standard output: {error}"));
        std::process::exit(1);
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

/// Objects as kubectl wraps them.
pub fn as_list(items: &[impl Serialize]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items, "metadata": {"resourceVersion": ""}})
}

/// Rows in columns, as kubectl lays them out.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let mut text = String::new();
    for row in rows {
        let cells = row.iter().zip(&widths);
        let line: String = cells
            .map(|(cell, width)| format!("{cell:width$}   "))
            .collect();
        text = text + line.trim_end() + "\n";
    }
    text
}

/// The rows of a table that has only its headings so far.
pub fn headings(names: &[&str]) -> Vec<Vec<String>> {
    vec![names.iter().map(|name| name.to_string()).collect()]
}

/// The user's answer, or nothing if there is no terminal to ask on.
pub fn confirm(question: &str) -> Option<bool> {
    if !std::io::stdin().is_terminal() {
        return None;
    }
    let _ = write!(std::io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    let _ = std::io::stdin().read_line(&mut answer);
    Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Fails unless the user agrees, on a terminal or by `--yes`.
pub fn agree(question: &str, yes: bool) -> Result<()> {
    agree_or(question, yes, &format!("{question} Add --yes to agree."))
}

/// The same, with the error for when there is no terminal.
pub fn agree_or(question: &str, yes: bool, unasked: &str) -> Result<()> {
    if yes {
        return Ok(());
    }
    match confirm(question) {
        Some(true) => Ok(()),
        Some(false) => bail!("nothing was changed"),
        None => bail!(BadInput(unasked.into())),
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
