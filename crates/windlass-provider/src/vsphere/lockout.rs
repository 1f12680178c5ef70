//! Keeps a bad password from locking its account. Refusals are on disk, so a hub that keeps restarting tries no more.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use windlass_linux::files;

/// How long a password rests. Directories usually forget a failure after half an hour.
const REST: SignedDuration = SignedDuration::from_hours(1);
/// By default vCenter locks an account at the fifth failure within this time.
const WINDOW: SignedDuration = SignedDuration::from_mins(3);
const MOST_IN_A_WINDOW: usize = 2;

/// The record of one account at one server: when each version of its credentials was last refused.
pub(super) struct Lockout(pub PathBuf);

/// Whether to send a password.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Try,
    Refused,
    TooSoon,
}

impl Lockout {
    fn refusals(&self, now: Timestamp) -> Result<BTreeMap<String, Timestamp>> {
        let mut refusals: BTreeMap<String, Timestamp> = files::load(&self.0)?.unwrap_or_default();
        refusals.retain(|_, refused| now.duration_since(*refused).abs() < REST);
        Ok(refusals)
    }

    pub fn verdict(&self, version: &str, now: Timestamp) -> Result<Verdict> {
        let refusals = self.refusals(now)?;
        if refusals.contains_key(version) {
            return Ok(Verdict::Refused);
        }
        let ages = refusals.values().map(|when| now.duration_since(*when));
        if ages.filter(|age| *age < WINDOW).count() >= MOST_IN_A_WINDOW {
            return Ok(Verdict::TooSoon);
        }
        Ok(Verdict::Try)
    }

    pub fn note_refusal(&self, version: &str, now: Timestamp) -> Result<()> {
        let mut refusals = self.refusals(now)?;
        refusals.insert(version.into(), now);
        Ok(files::save(&self.0, &refusals)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refused_password_rests_an_hour_and_a_run_of_others_is_slowed() {
        let folder = tempfile::tempdir().unwrap();
        let lockout = Lockout(folder.path().join("account"));
        let now = Timestamp::UNIX_EPOCH;
        let allows =
            |version, after| lockout.verdict(version, now + after).unwrap() == Verdict::Try;
        lockout.note_refusal("1", now).unwrap();
        assert!(!allows("1", REST / 2));
        assert!(allows("1", REST));
        assert!(allows("2", SignedDuration::ZERO));
        lockout.note_refusal("2", now).unwrap();
        assert!(!allows("3", WINDOW / 2));
        assert!(allows("3", WINDOW));
    }
}
