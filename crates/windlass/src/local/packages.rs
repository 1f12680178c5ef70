//! The packages that sandboxes borrow from this machine.

use std::process::Command;

use anyhow::{Result, bail};
use windlass_linux::programs;

use crate::ui::Spinner;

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
    let mut missing = Vec::new();
    for (program, package) in PROGRAMS {
        if programs::find(program).is_none() && !missing.contains(&package) {
            missing.push(package);
        }
    }
    missing
}

pub fn install_missing() -> Result<()> {
    let packages = missing();
    if packages.is_empty() {
        return Ok(());
    }
    let names = packages.join(", ");
    let by_hand = format!("install {names} yourself, and run this again");
    let find = |(name, refresh, install)| Some((programs::find(name)?, refresh, install));
    let Some((manager, refresh, install)) = MANAGERS.into_iter().find_map(find) else {
        bail!("there is no known package manager; {by_hand}");
    };
    let spinner = Spinner::start(format!("installing {names}"));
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
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!("{} failed; {by_hand}:\n{}", manager.display(), said.trim());
    }
    spinner.finish();
    Ok(())
}
