//! Becoming root for one step, by way of sudo.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use windlass_linux::process;

use crate::home::{Home, variables};
use crate::ui::agree_or;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Asks once for all that is about to be done to the machine. `purpose` says what root is for.
pub fn ask(purpose: &str, packages: &[&str], yes: bool) -> Result<()> {
    let mut needs = Vec::new();
    if !is_root() {
        needs.push(format!("use sudo {purpose}"));
    }
    if !packages.is_empty() {
        needs.push(format!("install {}", packages.join(", ")));
    }
    let request = format!("Windlass needs to {}", needs.join(", and to "));
    let question = format!("{request}. Go ahead?");
    let unasked = format!("{request}; add --yes to allow that");
    agree_or(&question, yes || needs.is_empty(), &unasked)
}

/// Runs `windlass ARGUMENTS` as root. If it fails it has said why, and this process ends likewise.
pub fn run(home: &Home, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<()> {
    let mut command = process::windlass();
    if !is_root() {
        command = Command::new("sudo");
        command.arg("--").arg(std::env::current_exe()?);
    }
    command.args(["internal", "elevated", "--"]).args(arguments);
    let child = command.stdin(Stdio::piped()).spawn();
    let mut child = child.context("cannot run sudo; install it, or run this as root")?;

    // sudo drops the environment, and a proxy's password must not be on a command line.
    let mut variables: BTreeMap<_, OsString> = variables::optional()
        .chain(["WINDLASS_TOKEN"])
        .chain(windlass_backup::Access::VARIABLES)
        .filter_map(|name| Some((name, std::env::var_os(name)?)))
        .collect();
    variables.extend(home.variables().map(|(name, path)| (name, path.into())));
    let input = child.stdin.as_mut().context("sudo has no input")?;
    let sent = input.write_all(&serde_json::to_vec(&variables)?);
    // Waiting closes its input first.
    if !child.wait()?.success() {
        std::process::exit(1);
    }
    Ok(sent?)
}

/// Runs this very command again as root, unless it already is. Says whether it did, and so has nothing left to do.
pub fn rerun(home: &Home, purpose: &str, packages: &[&str], yes: bool) -> Result<bool> {
    if is_root() {
        return Ok(false);
    }
    // The far side has no terminal, so everything is asked here.
    ask(purpose, packages, yes)?;
    let mut arguments: Vec<_> = std::env::args_os().skip(1).collect();
    if !yes {
        arguments.push("--yes".into());
    }
    run(home, arguments)?;
    Ok(true)
}

/// The far side of [`run`]: takes the variables from standard input, and becomes the command that was meant.
pub fn resume(arguments: Vec<OsString>) -> Result<()> {
    let variables: BTreeMap<String, OsString> = serde_json::from_reader(std::io::stdin())?;
    let mut command = process::windlass();
    command.args(arguments).envs(variables).stdin(Stdio::null());
    Err(command.exec().into())
}
