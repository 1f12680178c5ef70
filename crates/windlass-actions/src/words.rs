//! Values as users type them, on the command line and in forms.

use std::time::Duration;

use windlass_api::Name;

/// A label, from `KEY=VALUE`.
pub fn label(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if windlass_api::is_label(key, value) => Ok((key.into(), value.into())),
        _ => Err("write a Kubernetes label, such as role=worker"),
    }
}

/// A duration of at most a year.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    match text.parse::<jiff::SignedDuration>().map(Duration::try_from) {
        Ok(Ok(duration)) if duration.as_secs() <= 366 * 86400 => Ok(duration),
        _ => Err("write a duration such as 90s, 5m or 48h, of at most a year"),
    }
}

/// What a command needs in order to reach that namespace.
pub fn namespace_flag(namespace: Option<&Name>) -> String {
    match namespace {
        Some(name) if name.as_str() != "default" => format!(" -n {name}"),
        _ => String::new(),
    }
}
