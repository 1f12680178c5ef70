//! Becoming root for one step, by way of sudo.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use windlass_system::process;

use super::keeper;
use crate::home::Home;
use crate::output::{BadInput, confirm};

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Asks once for all that is about to be done to the machine. `purpose` says what root is for.
pub fn ask(purpose: &str, packages: &[&str], yes: bool) -> Result<()> {
    let sudo = (!is_root()).then(|| format!("use sudo {purpose}"));
    let install = (!packages.is_empty()).then(|| format!("install {}", packages.join(", ")));
    let needs = sudo
        .into_iter()
        .chain(install)
        .collect::<Vec<_>>()
        .join(", and to ");
    if needs.is_empty() || yes {
        return Ok(());
    }
    match confirm(&format!("Windlass needs to {needs}. Go ahead?")) {
        Some(true) => Ok(()),
        Some(false) => bail!("nothing was changed"),
        None => bail!(BadInput(format!(
            "Windlass needs to {needs}; add --yes to allow that"
        ))),
    }
}

/// Runs `windlass ARGUMENTS` as root. If it fails it has said why, and this process ends likewise.
pub fn run(home: &Home, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<()> {
    let mut command = if is_root() {
        process::windlass()
    } else {
        Command::new("sudo")
    };
    if !is_root() {
        command.arg("--").arg(std::env::current_exe()?);
    }
    command
        .args(["internal", "elevated", "--"])
        .args(arguments)
        .stdin(Stdio::piped());
    let mut child = command
        .spawn()
        .context("cannot run sudo; install it, or run this as root")?;

    // sudo drops the environment, and a proxy's password must not be on a command line.
    let settings = keeper::optional_variables()
        .chain(["WINDLASS_TOKEN"])
        .chain(windlass_backup::Access::VARIABLES)
        .filter_map(|name| Some((name, std::env::var_os(name)?)));
    let variables: BTreeMap<_, OsString> = settings
        .chain(home.variables().map(|(name, path)| (name, path.into())))
        .collect();
    let sent = child
        .stdin
        .take()
        .context("sudo has no input")?
        .write_all(&serde_json::to_vec(&variables)?);
    if !child.wait()?.success() {
        std::process::exit(1);
    }
    Ok(sent?)
}

/// Runs this very command again as root, unless it already is. Says whether it did, and so has nothing left to do.
pub fn rerun(home: &Home, purpose: &str, packages: &[&str], yes: bool) -> Result<bool> {
    if !is_root() {
        // The far side has no terminal, so everything is asked here.
        ask(purpose, packages, yes)?;
        run(
            home,
            std::env::args_os()
                .skip(1)
                .chain((!yes).then(|| "--yes".into())),
        )?;
    }
    Ok(!is_root())
}

/// The far side of [`run`]: takes the variables from standard input, and becomes the command that was meant.
pub fn resume(arguments: Vec<OsString>) -> Result<()> {
    let variables: BTreeMap<String, OsString> = serde_json::from_reader(std::io::stdin())?;
    Err(process::windlass()
        .args(arguments)
        .envs(variables)
        .stdin(Stdio::null())
        .exec()
        .into())
}
