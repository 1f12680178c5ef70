//! Keeps a bad password from locking its account. Refusals are on disk, so a hub that keeps restarting tries no more.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use windlass_system::files;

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
        let recent = refusals
            .values()
            .filter(|refused| now.duration_since(**refused) < WINDOW);
        Ok(match recent.count() {
            _ if refusals.contains_key(version) => Verdict::Refused,
            MOST_IN_A_WINDOW.. => Verdict::TooSoon,
            _ => Verdict::Try,
        })
    }

    pub fn note_refusal(&self, version: &str, now: Timestamp) -> Result<()> {
        let mut refusals = self.refusals(now)?;
        refusals.insert(version.into(), now);
        files::save(&self.0, &refusals)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refused_password_rests_an_hour_and_a_run_of_others_is_slowed() {
        let folder = tempfile::tempdir().unwrap();
        let (lockout, now) = (
            Lockout(folder.path().join("account")),
            Timestamp::UNIX_EPOCH,
        );
        let allows =
            |version, after| lockout.verdict(version, now + after).unwrap() == Verdict::Try;
        lockout.note_refusal("1", now).unwrap();
        assert_eq!(
            [
                allows("1", REST / 2),
                allows("1", REST),
                allows("2", SignedDuration::ZERO)
            ],
            [false, true, true]
        );
        lockout.note_refusal("2", now).unwrap();
        assert_eq!(
            [allows("3", WINDOW / 2), allows("3", WINDOW)],
            [false, true]
        );
    }
}
