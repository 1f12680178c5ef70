//! What workers tell each other, in Ethernet broadcasts: they reach exactly the hosts that ARP does.
//!
//! ```text
//! "WL" 1 │ cluster UID │ sender UID │ count │ count × (address, word, fitness)
//!   3    │     16      │     16     │   1   │             4      1      1
//! ```

use std::net::Ipv4Addr;

use uuid::Uuid;
use windlass_api::{ClusterId, MachineId, Uid};

/// The first of the two types that IEEE 802 sets aside for local use.
pub(super) const ETHER_TYPE: u16 = 0x88b5;
const START: &[u8] = b"WL\x01";
/// Keeps a frame under 1,280 bytes, with its signature.
const MOST_SAYS: usize = 200;

/// How well placed a worker is to hold an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fitness {
    /// What arrived there would be dropped.
    Unfit,
    /// It is better than nobody.
    Reluctant,
    Fit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Word {
    Resigns,
    Claims,
    Holds,
}

/// What a worker says of one address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Say {
    pub address: Ipv4Addr,
    pub word: Word,
    pub fitness: Fitness,
}

#[derive(Debug, PartialEq)]
pub(super) struct Advert {
    pub cluster: ClusterId,
    pub sender: MachineId,
    pub says: Vec<Say>,
}

impl Advert {
    /// How many bytes it has taken of the frame that it was read from.
    pub fn length(&self) -> usize {
        START.len() + 16 + 16 + 1 + 6 * self.says.len()
    }

    pub fn frames(&self) -> Vec<Vec<u8>> {
        let mut frames = Vec::new();
        for says in self.says.chunks(MOST_SAYS) {
            let mut frame = START.to_vec();
            frame.extend(self.cluster.0.0.as_bytes());
            frame.extend(self.sender.0.0.as_bytes());
            frame.push(says.len() as u8);
            for say in says {
                frame.extend(say.address.octets());
                frame.extend([say.word as u8, say.fitness as u8]);
            }
            frames.push(frame);
        }
        frames
    }

    /// Nothing, unless it is a whole advert of this version. Ethernet pads a short frame.
    pub fn read(frame: &[u8]) -> Option<Self> {
        let (cluster, rest) = frame.strip_prefix(START)?.split_first_chunk()?;
        let (sender, rest) = rest.split_first_chunk()?;
        let (count, rest) = rest.split_first()?;
        let say = |&[a, b, c, d, word, fitness]: &[u8; 6]| {
            Some(Say {
                address: Ipv4Addr::new(a, b, c, d),
                word: *[Word::Resigns, Word::Claims, Word::Holds].get(usize::from(word))?,
                fitness: *[Fitness::Unfit, Fitness::Reluctant, Fitness::Fit]
                    .get(usize::from(fitness))?,
            })
        };
        let says = rest.as_chunks().0.get(..usize::from(*count))?;
        Some(Self {
            cluster: Uid(Uuid::from_bytes(*cluster)).into(),
            sender: Uid(Uuid::from_bytes(*sender)).into(),
            says: says.iter().map(say).collect::<Option<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advert_is_read_whole_or_not_at_all() {
        let says = vec![Say {
            address: Ipv4Addr::new(10, 77, 30, 10),
            word: Word::Holds,
            fitness: Fitness::Reluctant,
        }];
        let advert = Advert {
            cluster: Uid(Uuid::from_u128(1)).into(),
            sender: Uid(Uuid::from_u128(2)).into(),
            says,
        };
        let frame = advert.frames().remove(0);
        let rest = [2, 1, 10, 77, 30, 10, 2, 1];
        let expected = [b"WL\x01", &[0; 15][..], &[1], &[0; 15], &rest].concat();
        assert_eq!(frame, expected);
        assert!((0..frame.len()).all(|length| Advert::read(&frame[..length]).is_none()));
        assert_eq!(Advert::read(&[frame, vec![0; 10]].concat()), Some(advert));
    }
}
