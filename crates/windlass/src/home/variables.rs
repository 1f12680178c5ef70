//! The environment variables that commands and the hub read.

use std::env;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use windlass_api::objects::YEAR;
use windlass_release::Upstream;

use crate::ui::{BadInput, refuse};

pub const HOME: &str = "WINDLASS_HOME";
pub const CACHE: &str = "WINDLASS_CACHE";
/// Names the kubeconfig of a store to use instead of the state folder's own.
pub const KUBECONFIG: &str = "WINDLASS_KUBECONFIG";
/// Says how long the certificates of the hub and its store last.
const CERTIFICATE: &str = "WINDLASS_CERTIFICATE_SECONDS";
/// Says where the hub serves metrics and its health.
pub const METRICS: &str = "WINDLASS_METRICS";
/// Names the file of the console's settings, or says `off`.
pub const CONSOLE: &str = "WINDLASS_CONSOLE";

/// Those that a user may set for the hub.
pub fn optional() -> impl Iterator<Item = &'static str> {
    let own = [CERTIFICATE, METRICS, CONSOLE, "WINDLASS_LOG"];
    own.into_iter().chain(Upstream::SETTINGS)
}

/// All that the hub reads.
pub fn of_hub() -> impl Iterator<Item = &'static str> {
    [HOME, CACHE].into_iter().chain(optional())
}

pub fn certificate_life() -> Result<Duration> {
    const LONGEST: u32 = 10 * YEAR;
    match env::var(CERTIFICATE).map_or(Ok(YEAR), |text| text.parse()) {
        Ok(seconds @ 60..=LONGEST) => Ok(Duration::from_secs(seconds.into())),
        _ => refuse!("{CERTIFICATE} must be a number from 60 to {LONGEST}"),
    }
}

pub fn metrics_address() -> Result<Option<SocketAddr>> {
    let text = env::var(METRICS).unwrap_or_default();
    let address = text.parse().ok();
    if address.is_none() && !text.is_empty() {
        refuse!("{METRICS} must be an IP address and a port, such as 127.0.0.1:9440");
    }
    Ok(address)
}

/// What [`CONSOLE`] says, if it is set.
pub enum ConsoleChoice {
    Off,
    File(PathBuf),
}

pub fn console() -> Option<ConsoleChoice> {
    let value = env::var_os(CONSOLE).filter(|value| !value.is_empty())?;
    Some(
        if value
            .to_str()
            .is_some_and(|word| !windlass_api::says_yes(word))
        {
            ConsoleChoice::Off
        } else {
            ConsoleChoice::File(value.into())
        },
    )
}

/// Refuses any variable with which a hub would not start as asked.
pub fn check_all() -> Result<()> {
    certificate_life()?;
    metrics_address()?;
    check_console()
}

/// Refuses settings with which the hub would serve no console. The hub reads them again, from a folder of its own.
pub fn check_console() -> Result<()> {
    let Some(ConsoleChoice::File(file)) = console() else {
        return Ok(());
    };
    if file.is_relative() {
        let whole = std::path::absolute(file)?;
        refuse!(
            "{CONSOLE} must be `off`, or a full path such as {}",
            whole.display()
        );
    }
    // The key may be for root's eyes only. A command that starts a hub comes here again once it is root.
    if rustix::process::geteuid().is_root() {
        windlass_console::Settings::read(&file).map_err(BadInput::of)?;
    }
    Ok(())
}
