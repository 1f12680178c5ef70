//! The packages that sandboxes borrow from this machine.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use windlass_system::programs;

use crate::progress::Board;

/// Each program with its package. A containerd that is there, Docker's for one, is used as it is.
const PROGRAMS: [(&str, &str); 4] = [
    ("containerd", "containerd"),
    ("ctr", "containerd"),
    ("runc", "runc"),
    ("nft", "nftables"),
];

/// Each package manager, with the arguments that refresh its lists and that install.
const MANAGERS: [(&str, &[&str], &[&str]); 4] = [
    (
        "apt-get",
        &["update"],
        &["install", "--yes", "--no-install-recommends", "--no-remove"],
    ),
    ("dnf", &[], &["install", "--assumeyes"]),
    ("zypper", &[], &["--non-interactive", "install"]),
    ("pacman", &[], &["--sync", "--needed", "--noconfirm"]),
];

pub fn missing() -> Vec<&'static str> {
    let mut missing: Vec<_> = PROGRAMS
        .iter()
        .filter(|(program, _)| programs::find(program).is_none())
        .map(|it| it.1)
        .collect();
    missing.dedup();
    missing
}

pub fn install_missing() -> Result<()> {
    let packages = missing();
    if packages.is_empty() {
        return Ok(());
    }
    let by_hand = format!(
        "install {} yourself, and run this again",
        packages.join(", ")
    );
    let found = MANAGERS
        .into_iter()
        .find_map(|(name, refresh, install)| Some((programs::find(name)?, refresh, install)));
    let (manager, refresh, install) =
        found.with_context(|| format!("there is no known package manager; {by_hand}"))?;
    let step = Board::default().step(format!("installing {}", packages.join(", ")));
    let run = |arguments: &[&str]| {
        Command::new(&manager)
            .args(arguments)
            .env("DEBIAN_FRONTEND", "noninteractive")
            .env("PATH", programs::PATH)
            .output()
    };
    // One broken repository fails a refresh, and need not stop the install.
    if !refresh.is_empty() {
        run(refresh)?;
    }
    let output = run(&[install, &packages].concat())?;
    ensure!(
        output.status.success(),
        "{} failed; {by_hand}:\n{}",
        manager.display(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    step.finish();
    Ok(())
}
