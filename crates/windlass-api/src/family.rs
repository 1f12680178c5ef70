//! IPv4 and IPv6, and what there is one of for each.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::ParseError;
use crate::text::written_as_text;

/// An IP family, spelt as in a Service's `ipFamilies`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Family {
    IPv4,
    IPv6,
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// An address or a range.
pub trait HasFamily: Copy {
    /// The family that it is of.
    fn family(self) -> Family;
}

impl HasFamily for IpAddr {
    fn family(self) -> Family {
        match self {
            Self::V4(_) => Family::IPv4,
            Self::V6(_) => Family::IPv6,
        }
    }
}

impl HasFamily for IpNet {
    fn family(self) -> Family {
        self.addr().family()
    }
}

/// An address as a number.
pub fn number_of(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl Family {
    /// The address that is this number.
    pub fn address(self, number: u128) -> IpAddr {
        match self {
            Self::IPv4 => Ipv4Addr::from_bits(number as u32).into(),
            Self::IPv6 => Ipv6Addr::from_bits(number).into(),
        }
    }
}

/// The address that is `offset` after the start of `range`.
pub fn address_at(range: IpNet, offset: u8) -> IpAddr {
    let start = number_of(range.network());
    range.family().address(start + u128::from(offset))
}

/// One value, or one of each family. As in Kubernetes' own flags, it is written with a comma between them, and the
/// first is the primary one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PerFamily<T> {
    first: T,
    second: Option<T>,
}

/// A range of one family, or of each.
pub type Cidrs = PerFamily<IpNet>;
/// An address of one family, or of each.
pub type Addresses = PerFamily<IpAddr>;

impl<T: HasFamily> PerFamily<T> {
    /// Nothing, unless these are one value or one of each family.
    pub fn of(values: impl IntoIterator<Item = T>) -> Option<Self> {
        let mut values = values.into_iter();
        let (first, second) = (values.next()?, values.next());
        let are_alike = second.is_some_and(|second| second.family() == first.family());
        (!are_alike && values.next().is_none()).then_some(Self { first, second })
    }

    /// The only one.
    pub fn one(value: impl Into<T>) -> Self {
        Self {
            first: value.into(),
            second: None,
        }
    }

    /// The first.
    pub fn primary(self) -> T {
        self.first
    }

    /// The one of this family, if there is one.
    pub fn get(self, family: Family) -> Option<T> {
        self.iter().find(|value| value.family() == family)
    }

    /// Each, the primary one first.
    pub fn iter(self) -> impl Iterator<Item = T> {
        std::iter::once(self.first).chain(self.second)
    }

    /// The same, with `value` in place of the one of its family, or else as the second.
    pub fn with(mut self, value: T) -> Self {
        if self.first.family() == value.family() {
            self.first = value;
        } else {
            self.second = Some(value);
        }
        self
    }
}

impl Cidrs {
    /// Whether one of them holds `address`.
    pub fn contains(self, address: IpAddr) -> bool {
        self.iter().any(|range| range.contains(&address))
    }

    /// The shares that nodes get of a pod range. The nth share of one family goes with the nth of the other.
    pub fn node_shares(self) -> impl Iterator<Item = Self> {
        let shares = |range: IpNet| {
            let subnets = range.subnets(node_prefix(range.family()));
            subnets.into_iter().flatten()
        };
        let mut seconds = self.second.map(shares);
        shares(self.first).map_while(move |first| match &mut seconds {
            Some(seconds) => Self::of([first, seconds.next()?]),
            None => Some(Self::one(first)),
        })
    }
}

/// The size of each node's share of the pod range.
pub fn node_prefix(family: Family) -> u8 {
    match family {
        Family::IPv4 => 24,
        Family::IPv6 => 64,
    }
}

impl<T: fmt::Display> fmt::Display for PerFamily<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.second {
            Some(second) => write!(f, "{},{second}", self.first),
            None => self.first.fmt(f),
        }
    }
}

impl<T: HasFamily + FromStr> FromStr for PerFamily<T> {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let values = text.split(',').map(|value| value.trim().parse().ok());
        let values: Option<Vec<T>> = values.collect();
        let expected = "an IPv4 or IPv6 address, or one of each with a comma between them";
        values
            .and_then(Self::of)
            .ok_or_else(|| ParseError::new(text, expected))
    }
}

written_as_text!(Cidrs, {"type": "string", "maxLength": 68});
written_as_text!(Addresses, {"type": "string", "maxLength": 61});

/// The form of [`Cidrs`] in a spec, where it is a list.
pub(crate) mod as_list {
    use serde::de::Error;

    use super::*;

    pub fn serialize<S: serde::Serializer>(cidrs: &Cidrs, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(cidrs.iter())
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Cidrs, D::Error> {
        let cidrs = Cidrs::of(Vec::deserialize(from)?);
        cidrs.ok_or_else(|| D::Error::custom("must be one range, or one of each IP family"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_at_most_one_of_each_family() {
        for text in ["10.0.0.1", "fd00::1,10.0.0.1"] {
            assert_eq!(text.parse::<Addresses>().unwrap().to_string(), text);
        }
        for text in ["", "10.0.0.1,10.0.0.2", "10.0.0.1,fd00::1,fd00::2"] {
            assert!(text.parse::<Addresses>().is_err(), "{text}");
        }
    }

    #[test]
    fn nodes_get_as_many_shares_as_the_smaller_range_has() {
        let pods: Cidrs = "10.244.0.0/16,fd00:1::/63".parse().unwrap();
        assert_eq!(
            Vec::from_iter(pods.node_shares().map(|share| share.to_string())),
            ["10.244.0.0/24,fd00:1::/64", "10.244.1.0/24,fd00:1:0:1::/64"]
        );
    }
}
