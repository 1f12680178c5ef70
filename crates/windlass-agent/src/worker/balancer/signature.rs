//! Signing what a worker broadcasts, so that nothing else on its segment can take an address or give one up.
//!
//! ```text
//! advert │ sequence │ tag
//!             8        16
//! ```

use std::collections::HashMap;
use std::path::Path;

use windlass_api::MachineId;
use windlass_api::protocol::Secret;
use windlass_linux::files;
use windlass_pki::keys;

use super::advert::Advert;

pub(super) struct Signatures {
    /// The number of this worker's last frame. Its upper half grows with each start.
    sent: u64,
    /// That of the last frame from each of the others. A frame that is played again does not pass it.
    heard: HashMap<MachineId, u64>,
}

impl Signatures {
    /// `record` keeps the sequence from going back with the clock. On a full disk, the clock has to do.
    pub fn begin(record: &Path) -> Self {
        let last = files::load::<u64>(record).ok().flatten().unwrap_or(0);
        let clock = jiff::Timestamp::now().as_second().unsigned_abs();
        let start = clock.max(last + 1);
        let _ = files::save(record, &start);
        Self {
            sent: start << 32,
            heard: HashMap::new(),
        }
    }

    pub fn sign(&mut self, key: &Secret, mut frame: Vec<u8>) -> Vec<u8> {
        self.sent += 1;
        frame.extend(self.sent.to_be_bytes());
        frame.extend(keys::derive(key, &frame));
        frame
    }

    /// Whether `frame`, which holds `advert`, has been signed with `key`, and has not been heard before.
    pub fn check(&mut self, key: &Secret, advert: &Advert, frame: &[u8]) -> bool {
        let Some((signed, rest)) = frame.split_at_checked(advert.length() + 8) else {
            return false;
        };
        let (Some(sequence), Some(tag)) = (signed.last_chunk(), rest.first_chunk::<16>()) else {
            return false;
        };
        // Digests are compared, so that the time that this takes tells nothing of the right tag.
        if keys::sha256(tag) != keys::sha256(&keys::derive(key, signed)) {
            return false;
        }
        let sequence = u64::from_be_bytes(*sequence);
        let last = self.heard.entry(advert.sender).or_default();
        let is_new = sequence > *last;
        *last = sequence.max(*last);
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::balancer::advert::{Fitness, Say, Word};

    #[test]
    fn frame_counts_only_once_and_only_with_the_clusters_key() {
        let folder = tempfile::tempdir().unwrap();
        let begin = |name| Signatures::begin(&folder.path().join(name));
        let key = Secret("ours".into());
        let other = Secret("theirs".into());
        let says = vec![Say {
            address: [10, 0, 0, 1].into(),
            word: Word::Holds,
            fitness: Fitness::Fit,
        }];
        let advert = Advert {
            cluster: windlass_api::ClusterId::random(),
            sender: MachineId::random(),
            says,
        };
        let plain = advert.frames().remove(0);
        let mut sender = begin("sender");
        let mut listener = begin("listener");
        let signed = sender.sign(&key, plain.clone());
        for at in 0..signed.len() {
            let mut altered = signed.clone();
            altered[at] ^= 1;
            assert!(!listener.check(&key, &advert, &altered), "{at}");
        }
        assert!(!listener.check(&key, &advert, &plain));
        assert!(!listener.check(&key, &advert, &sender.sign(&other, plain.clone())));
        assert!(listener.check(&key, &advert, &[&signed[..], &[0; 9]].concat()));
        assert!(!listener.check(&key, &advert, &signed));
        assert!(listener.check(&key, &advert, &begin("sender").sign(&key, plain)));
    }
}
