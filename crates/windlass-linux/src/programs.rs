//! Running the host's own programs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use windlass_api::Version;
use windlass_api::objects::Prerequisite;

use crate::{Context, Error, Result};

/// Where programs are looked for. A sandbox sees these folders, and not the rest of a user's `PATH`.
pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Where `program` is installed, if it is.
pub fn find(program: &str) -> Option<PathBuf> {
    PATH.split(':')
        .map(|folder| Path::new(folder).join(program))
        .find(|path| path.is_file())
}

/// Runs `program` on `input`, with no shell, and returns what it prints. Its complaint becomes the error.
pub async fn run(
    program: &str,
    arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    input: &str,
) -> Result<String> {
    let path = find(program).ok_or_else(|| Error::NotInstalled(program.into()))?;
    let mut child = Command::new(path)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot start {program}"))?;
    if let Some(mut stdin) = child.stdin.take() {
        // A program that ends without reading says why in its own output.
        let _ = stdin.write_all(input.as_bytes()).await;
    }
    let output = tokio::time::timeout(Duration::from_secs(600), child.wait_with_output());
    let output = output
        .await
        .with_context(|| format!("{program} did not finish in ten minutes"))??;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr).trim().into();
        return Err(Error::ProgramFailed(program.into(), complaint));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Fails unless the host has the program, in a version that will do.
pub async fn check(prerequisite: &Prerequisite) -> Result<()> {
    let program = prerequisite.program.as_str();
    let least = prerequisite.least_version;
    let said = run(program, ["--version"], "").await?;
    let version =
        Version::find_in(&said).with_context(|| format!("{program} does not say its version"))?;
    if version < least {
        return Err(Error::TooOld(program.into(), version, least));
    }
    Ok(())
}
