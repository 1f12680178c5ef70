//! What workers tell each other, in Ethernet broadcasts: they reach exactly the hosts that ARP does.
//!
//! ```text
//! "WL" 1 │ cluster UID │ sender UID │ count │ count × (address, word, fitness)
//!   3    │     16      │     16     │   1   │             4      1      1
//! ```
//!
//! A frame about IPv6 addresses begins with `"WL" 6`, and has 16 bytes for each.

use std::net::IpAddr;

use uuid::Uuid;
use windlass_api::{ClusterId, Family, HasFamily, MachineId, Uid};

/// The first of the two types that IEEE 802 sets aside for local use.
pub(super) const ETHER_TYPE: u16 = 0x88b5;
/// How many bytes of a frame are for addresses. That keeps it under 1,280, with its signature.
const ROOM: usize = 1200;

/// How a frame about addresses of this family begins, and how many bytes it has for each.
fn layout(family: Family) -> (&'static [u8; 3], usize) {
    match family {
        Family::IPv4 => (b"WL\x01", 6),
        Family::IPv6 => (b"WL\x06", 18),
    }
}

pub(super) fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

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
    pub address: IpAddr,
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
        let sizes = self.says.iter().map(|say| layout(say.address.family()).1);
        3 + 16 + 16 + 1 + sizes.sum::<usize>()
    }

    pub fn frames(&self) -> Vec<Vec<u8>> {
        let mut frames = Vec::new();
        for family in [Family::IPv4, Family::IPv6] {
            let (start, size) = layout(family);
            let all = Vec::from_iter(
                self.says
                    .iter()
                    .filter(|say| say.address.family() == family),
            );
            for says in all.chunks(ROOM / size) {
                let mut frame = start.to_vec();
                frame.extend(self.cluster.0.0.as_bytes());
                frame.extend(self.sender.0.0.as_bytes());
                frame.push(says.len() as u8);
                for say in says {
                    frame.extend(octets(say.address));
                    frame.extend([say.word as u8, say.fitness as u8]);
                }
                frames.push(frame);
            }
        }
        frames
    }

    /// Nothing, unless it is a whole advert of this version. Ethernet pads a short frame.
    pub fn read(frame: &[u8]) -> Option<Self> {
        let (start, rest) = frame.split_first_chunk()?;
        let family = [Family::IPv4, Family::IPv6]
            .into_iter()
            .find(|family| layout(*family).0 == start)?;
        let size = layout(family).1;
        let (cluster, rest) = rest.split_first_chunk()?;
        let (sender, rest) = rest.split_first_chunk()?;
        let (count, rest) = rest.split_first()?;
        let say = |bytes: &[u8]| {
            let (address, &[word, fitness]) = bytes.split_last_chunk()?;
            let number = address
                .iter()
                .fold(0, |number, byte| number << 8 | u128::from(*byte));
            Some(Say {
                address: family.address(number),
                word: *[Word::Resigns, Word::Claims, Word::Holds].get(usize::from(word))?,
                fitness: *[Fitness::Unfit, Fitness::Reluctant, Fitness::Fit]
                    .get(usize::from(fitness))?,
            })
        };
        let says = rest.get(..usize::from(*count) * size)?;
        Some(Self {
            cluster: Uid(Uuid::from_bytes(*cluster)).into(),
            sender: Uid(Uuid::from_bytes(*sender)).into(),
            says: says.chunks(size).map(say).collect::<Option<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_family_has_frames_of_its_own_that_any_link_carries() {
        let say = |family: Family, number| Say {
            address: family.address(number),
            word: Word::Claims,
            fitness: Fitness::Fit,
        };
        let says = [Family::IPv4, Family::IPv6]
            .map(|family| Vec::from_iter((0..300).map(|n| say(family, u128::MAX - n))));
        let advert = Advert {
            cluster: ClusterId::random(),
            sender: MachineId::random(),
            says: says.concat(),
        };
        let mut heard = Vec::new();
        for frame in advert.frames() {
            let read = Advert::read(&frame).unwrap();
            assert!(read.length() == frame.len() && frame.len() + 24 <= 1280);
            heard.extend(read.says);
        }
        assert_eq!(heard, advert.says);
    }

    #[test]
    fn advert_is_read_whole_or_not_at_all() {
        let says = vec![Say {
            address: IpAddr::from([10, 77, 30, 10]),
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
