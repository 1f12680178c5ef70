//! Running the doctor in a process of its own, so that no upload can stop the hub or use its rights.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::extract::Request;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use windlass_doctor::Sheet;
use windlass_linux::process;

use super::upload;

static TURNS: Semaphore = Semaphore::const_new(2);
/// For the upload, and again for the examination.
const PATIENCE: Duration = Duration::from_mins(10);

/// The files are gone when it returns, or when the browser hangs up.
pub(super) async fn examine(uploads: &Path, request: Request) -> Result<Sheet> {
    let turn = timeout(Duration::from_mins(1), TURNS.acquire()).await;
    let _turn = turn.context("Other uploads are being examined. Try again in a few minutes.")??;
    let folder = tempfile::tempdir_in(uploads)?;
    let received = timeout(PATIENCE, upload::receive(folder.path(), request)).await;
    let names = received.context("The upload has taken more than ten minutes")??;
    // For the examiner, who is not root. No one else gets through the folders above.
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755))?;
    for name in &names {
        fs::set_permissions(folder.path().join(name), Permissions::from_mode(0o644))?;
    }

    let mut examiner = tokio::process::Command::from(process::windlass());
    examiner
        .args(["internal", "examine"])
        .args(names)
        .env_clear();
    examiner
        .current_dir(folder.path())
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let advice = "Run `windlass doctor` on it instead";
    let output = timeout(PATIENCE, examiner.output()).await;
    let output =
        output.with_context(|| format!("It takes more than ten minutes to read. {advice}"))??;
    ensure!(
        output.status.success(),
        "It needs more memory than the hub can spare, or cannot be read. {advice}."
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}
