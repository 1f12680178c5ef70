//! Kernel arguments, by way of GRUB.
//!
//! Two fixed hooks make the usual boot entries append a variable of GRUB's environment block. So a user's text is never
//! part of a script, and the arguments outlive a change of kernel. GRUB itself clears those that are on trial, before
//! it boots with them.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use windlass_api::Uid;
use windlass_api::protocol::Attempt;
use windlass_api::tuning::Tuning;
use windlass_linux::process::boot_id;
use windlass_linux::{files, programs, systemd};
use windlass_pki::keys::sha256;

const ENVIRONMENT: &str = "/boot/grub/grubenv";
const KEPT: &str = "windlass_args";
const ON_TRIAL: &str = "windlass_trial";
/// Ends the arguments, so that the running kernel shows which it was booted with.
const MARK: &str = "windlass.boot=";

const HOOKS: [(&str, u32, &str); 2] = [
    (
        "/etc/default/grub.d/zz-windlass.cfg",
        0o644,
        "# Windlass removes this with its kernel arguments.\n\
         GRUB_CMDLINE_LINUX_DEFAULT=\"$GRUB_CMDLINE_LINUX_DEFAULT \\${windlass_args}\"\n",
    ),
    (
        "/etc/grub.d/01_windlass",
        0o755,
        r#"#!/bin/sh
# Windlass removes this with its kernel arguments.
cat <<'END'
if [ -n "${windlass_trial}" ]; then
  set windlass_once="${windlass_trial}"
  set windlass_trial=
  if save_env windlass_trial; then
    set windlass_args="${windlass_once}"
  fi
fi
export windlass_args
END
"#,
    ),
];

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Record {
    /// Whether anything of Windlass's may be in the boot loader.
    has_hooks: bool,
    /// The arguments of every boot; none, while GRUB may hold others.
    kept: Option<String>,
    /// The attempt that the host was last rebooted for, and the boot that this ended. A wipe is no attempt.
    rebooted: Option<(Option<Attempt>, Uid)>,
}

/// How the running kernel stands to a tuning.
#[derive(PartialEq)]
pub(super) enum Boot {
    AsWanted,
    /// The next boot will be right, and may happen now.
    Due,
    Differs(String),
}

pub(crate) fn is_supported() -> bool {
    let tools = ["update-grub", "grub-editenv"];
    let has_tools = tools.iter().all(|tool| programs::find(tool).is_some());
    has_tools && Path::new("/boot/grub/grub.cfg").exists() && systemd::is_running()
}

fn record_in(folder: &Path) -> PathBuf {
    folder.join("boot.json")
}

fn marked(tuning: &Tuning) -> String {
    let line = tuning.boot_arguments().join(" ");
    if line.is_empty() {
        return line;
    }
    format!("{line} {MARK}{:.8}", sha256(line.as_bytes()).to_string())
}

fn is_running(line: &str) -> Result<bool> {
    fn mark(line: &str) -> Option<&str> {
        line.split_whitespace().find(|word| word.starts_with(MARK))
    }
    Ok(mark(&files::read("/proc/cmdline".as_ref())?) == mark(line))
}

async fn edit(arguments: &[&str]) -> Result<()> {
    programs::run("grub-editenv", [ENVIRONMENT].iter().chain(arguments), "").await?;
    rustix::fs::sync();
    Ok(())
}

async fn install_hooks(folder: &Path, record: &mut Record) -> Result<()> {
    record.has_hooks = true;
    record.kept = None;
    files::save(&record_in(folder), record)?;
    for (path, mode, text) in HOOKS {
        files::write(path.as_ref(), text, mode)?;
    }
    if !files::read("/boot/grub/grub.cfg".as_ref())?.contains(ON_TRIAL) {
        programs::run("update-grub", [""; 0], "").await?;
    }
    Ok(())
}

/// Makes `line` the arguments of every boot.
async fn make_default(folder: &Path, record: &mut Record, line: &str) -> Result<()> {
    if record.kept.as_deref() == Some(line) || (line.is_empty() && !record.has_hooks) {
        return Ok(());
    }
    if line.is_empty() {
        edit(&["unset", KEPT, ON_TRIAL]).await?;
        for (path, ..) in HOOKS {
            files::remove(path.as_ref())?;
        }
        programs::run("update-grub", [""; 0], "").await?;
    } else {
        install_hooks(folder, record).await?;
        edit(&["set", &format!("{KEPT}={line}"), &format!("{ON_TRIAL}=")]).await?;
    }
    record.has_hooks = !line.is_empty();
    record.kept = Some(line.into());
    Ok(files::save(&record_in(folder), record)?)
}

/// Whether the host has yet to reboot for this. It does so once.
fn is_due(folder: &Path, record: &mut Record, attempt: Option<Attempt>) -> Result<bool> {
    let boot = boot_id()?;
    if matches!(record.rebooted, Some((earlier, ended)) if earlier == attempt && ended != boot) {
        return Ok(false);
    }
    record.rebooted = Some((attempt, boot));
    files::save(&record_in(folder), record)?;
    Ok(true)
}

pub(super) async fn settle(
    folder: &Path,
    tuning: &Tuning,
    attempt: Option<Attempt>,
) -> Result<Boot> {
    let mut record = files::load::<Record>(&record_in(folder))?.unwrap_or_default();
    let line = marked(tuning);
    let attempt = attempt.filter(|attempt| attempt.may_reboot);
    // The host's own arguments need no trial.
    let is_trial = attempt.is_some_and(|attempt| attempt.is_trial) && !line.is_empty();
    if !is_trial {
        make_default(folder, &mut record, &line).await?;
    }
    let difference = if is_running(&line)? {
        missing_pages(tuning)
    } else if attempt.is_some() && is_due(folder, &mut record, attempt)? {
        if is_trial {
            install_hooks(folder, &mut record).await?;
            edit(&["set", &format!("{ON_TRIAL}={line}")]).await?;
        }
        return Ok(Boot::Due);
    } else {
        Some("its host has booted with other kernel arguments than its policies have".into())
    };
    match difference {
        Some(how) if attempt.is_some() => bail!(how),
        Some(how) => Ok(Boot::Differs(how)),
        None => Ok(Boot::AsWanted),
    }
}

fn missing_pages(tuning: &Tuning) -> Option<String> {
    for (size, wanted) in tuning.hugepages.by_kilobytes() {
        let path = format!("/sys/kernel/mm/hugepages/hugepages-{size}kB/nr_hugepages");
        let count = files::read(path.as_ref()).unwrap_or_default();
        let count: u32 = count.trim().parse().unwrap_or(0);
        if count < wanted {
            return Some(format!(
                "its kernel has set aside {count} huge pages of {} MiB, not {wanted}",
                size >> 10
            ));
        }
    }
    None
}

/// Says whether the host is to reboot, because it still runs with arguments that this Machine gave it.
pub(super) async fn undo(folder: &Path) -> Result<bool> {
    let Some(mut record) = files::load::<Record>(&record_in(folder))? else {
        return Ok(false);
    };
    make_default(folder, &mut record, "").await?;
    Ok(!is_running("")? && is_due(folder, &mut record, None)?)
}

pub(crate) async fn reboot() -> Result<()> {
    tracing::info!("rebooting");
    Ok(systemd::systemctl(&["reboot"]).await?)
}
