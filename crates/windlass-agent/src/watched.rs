//! Changing a value that other tasks watch.

use tokio::sync::watch;

/// Sets one field, and wakes the watchers only if that changes it.
pub(crate) fn set<T, V: PartialEq>(
    watched: &watch::Sender<T>,
    field: fn(&mut T) -> &mut V,
    value: V,
) {
    watched.send_if_modified(|whole| {
        let held = field(whole);
        let differs = *held != value;
        *held = value;
        differs
    });
}
