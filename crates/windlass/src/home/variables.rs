//! The environment variables that commands and the hub read.

use std::env;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use windlass_api::objects::YEAR;
use windlass_release::Upstream;

use crate::ui::refuse;

pub const HOME: &str = "WINDLASS_HOME";
pub const CACHE: &str = "WINDLASS_CACHE";
/// Names the kubeconfig of a store to use instead of the state folder's own.
pub const KUBECONFIG: &str = "WINDLASS_KUBECONFIG";
/// Says how long the certificates of the hub and its store last.
const CERTIFICATE: &str = "WINDLASS_CERTIFICATE_SECONDS";
/// Says where the hub serves metrics and its health.
pub const METRICS: &str = "WINDLASS_METRICS";

/// Those that a user may set for the hub.
pub fn optional() -> impl Iterator<Item = &'static str> {
    let own = [CERTIFICATE, METRICS, "WINDLASS_LOG"];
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
