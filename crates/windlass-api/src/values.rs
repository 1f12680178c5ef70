//! Versions, digests, architectures and address ranges.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::written_as_text;
use crate::{HasFamily, Name, ParseError, number_of};

/// A version of three numbers, written `v1.34.3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// How many minor versions it is ahead of `other`. Another major version counts as a thousand.
    pub fn minors_ahead_of(self, other: Self) -> i64 {
        let minors = |it: Self| i64::from(it.0) * 1000 + i64::from(it.1);
        minors(self) - minors(other)
    }

    /// The first version in what a program prints for `--version`.
    pub fn find_in(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.')
            .find_map(|word| word.trim_matches('.').parse().ok())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "v{}.{}.{}", self.0, self.1, self.2)
    }
}

impl FromStr for Version {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let numbers: Result<Vec<u32>, _> = text
            .strip_prefix('v')
            .unwrap_or(text)
            .split('.')
            .map(str::parse)
            .collect();
        match numbers.as_deref() {
            Ok(&[major, minor, patch]) => Ok(Self(major, minor, patch)),
            _ => Err(ParseError::new(text, "a version such as v1.34.3")),
        }
    }
}

written_as_text!(Version, {"type": "string", "maxLength": 32, "pattern": r"^v?[0-9]{1,9}(\.[0-9]{1,9}){2}$"});

/// A SHA-256 digest, written as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        hex::FromHex::from_hex(text)
            .map(Self)
            .map_err(|_| ParseError::new(text, "a SHA-256 digest of 64 hex digits"))
    }
}

written_as_text!(Digest, {"type": "string", "maxLength": 64, "pattern": "^[0-9a-f]{64}$"});

/// The SHA-256 digest of a certificate, written as `openssl` does, or without the colons.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(pub Digest);

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.0.map(|byte| hex::encode_upper([byte])).join(":"))
    }
}

impl FromStr for Fingerprint {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let digest = text.replace(':', "").parse();
        digest
            .map(Self)
            .map_err(|_| ParseError::new(text, "a SHA-256 fingerprint, of 64 hex digits"))
    }
}

written_as_text!(Fingerprint, {"type": "string", "maxLength": 95, "pattern": "^([0-9a-fA-F]{2}:?){32}$"});

/// A processor architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(
    missing_docs,
    reason = "a description on a variant would turn the CRD's enum into a oneOf"
)]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    /// The one that this binary runs on.
    pub const NATIVE: Self = if cfg!(target_arch = "aarch64") {
        Self::Arm64
    } else {
        Self::Amd64
    };
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        })
    }
}

/// Consecutive addresses, both ends included: `10.0.0.10-10.0.0.50`, or a single address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AddressRange {
    /// The lowest address.
    pub first: IpAddr,
    /// The highest address.
    pub last: IpAddr,
}

impl AddressRange {
    /// Each address, in order.
    pub fn addresses(self) -> impl Iterator<Item = IpAddr> {
        let numbers = number_of(self.first)..=number_of(self.last);
        numbers.map(move |number| self.first.family().address(number))
    }

    /// How many they are. The store counts no further than `i64::MAX`.
    pub fn size(self) -> i64 {
        let steps = i64::try_from(number_of(self.last).saturating_sub(number_of(self.first)));
        steps.unwrap_or(i64::MAX).saturating_add(1)
    }

    /// Whether `address` is one of them.
    pub fn contains(self, address: IpAddr) -> bool {
        (self.first..=self.last).contains(&address)
    }

    /// Whether the two have an address in common.
    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

impl<N: Into<ipnet::IpNet>> From<N> for AddressRange {
    fn from(net: N) -> Self {
        let net = net.into();
        Self {
            first: net.network(),
            last: net.broadcast(),
        }
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

impl FromStr for AddressRange {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        // The store cannot order IPv6 addresses, so the Network says if those are the wrong way round.
        match (first.parse::<IpAddr>(), last.parse::<IpAddr>()) {
            (Ok(first), Ok(last))
                if first.family() == last.family() && (first <= last || first.is_ipv6()) =>
            {
                Ok(Self { first, last })
            }
            _ => Err(ParseError::new(
                text,
                "a range such as 10.0.0.10-10.0.0.50, with the lower address first",
            )),
        }
    }
}

written_as_text!(AddressRange, {"type": "string", "maxLength": 79, "pattern": "^[0-9a-fA-F.:]{3,39}(-[0-9a-fA-F.:]{3,39})?$"});

/// An amount of memory in bytes, written `512Mi` or `4Gi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Memory(pub u64);

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 % (1 << 30) {
            0 => write!(f, "{}Gi", self.0 >> 30),
            _ => write!(f, "{}Mi", self.0 >> 20),
        }
    }
}

impl FromStr for Memory {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let amount = |(unit, shift): (&str, u8)| {
            Some(u64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) << shift)
        };
        let bytes = [("Mi", 20), ("Gi", 30)].into_iter().find_map(amount);
        bytes
            .map(Self)
            .ok_or_else(|| ParseError::new(text, "a size such as 1536Mi or 4Gi"))
    }
}

written_as_text!(Memory, {"type": "string", "maxLength": 11, "pattern": "^[0-9]{1,9}[MG]i$"});

/// A DNS name or an IPv4 address, and a port, which is `USUAL` if the text names none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostAndPort<const USUAL: u16> {
    /// The DNS name or address.
    pub host: Name,
    /// The port.
    pub port: u16,
}

/// Where a hub is.
pub type HubAddress = HostAndPort<7440>;
/// Where a cluster's API is.
pub type Endpoint = HostAndPort<6443>;
/// Where a server of HTTPS is.
pub type ServerAddress = HostAndPort<443>;

impl<const USUAL: u16> HostAndPort<USUAL> {
    /// The port of an address that names none.
    pub const USUAL_PORT: u16 = USUAL;

    /// The usual port of `address`.
    pub fn at(address: Ipv4Addr) -> Self {
        Self {
            host: Name::of_address(address),
            port: USUAL,
        }
    }

    /// The host, unless it is a DNS name.
    pub fn address(&self) -> Option<Ipv4Addr> {
        self.host.as_str().parse().ok()
    }
}

impl<const USUAL: u16> fmt::Display for HostAndPort<USUAL> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl<const USUAL: u16> FromStr for HostAndPort<USUAL> {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (host, port) = text
            .split_once(':')
            .map_or((text, Ok(USUAL)), |(host, port)| (host, port.parse()));
        match (host.to_lowercase().parse(), port) {
            (Ok(host), Ok(port @ 1..)) => Ok(Self { host, port }),
            _ => Err(ParseError::new(
                text,
                "a DNS name or IPv4 address, with or without a colon and a port",
            )),
        }
    }
}

written_as_text!(HubAddress, {"type": "string"});
written_as_text!(ServerAddress, {"type": "string", "maxLength": 259, "pattern": "^[-.a-zA-Z0-9]+(:[0-9]{1,5})?$"});
written_as_text!(Endpoint, {"type": "string", "maxLength": 259, "pattern": "^[-.a-zA-Z0-9]+(:[0-9]{1,5})?$"});

/// An Ethernet address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mac(pub [u8; 6]);

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.map(|byte| hex::encode([byte])).join(":"))
    }
}

impl FromStr for Mac {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        hex::FromHex::from_hex(text.replace(':', ""))
            .map(Self)
            .map_err(|_| ParseError::new(text, "an Ethernet address"))
    }
}

written_as_text!(Mac, {"type": "string", "maxLength": 17});

/// The schema of an [`ipnet::IpNet`].
pub(crate) struct CidrSchema;

impl JsonSchema for CidrSchema {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Cidr".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "format": "cidr", "maxLength": 43, "pattern": "^([0-9./]+|[0-9a-fA-F:/]+)$"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_is_found_in_what_programs_print() {
        let containerd = "containerd github.com/containerd/containerd 1.6.20~ds1 1.6.20~ds1-1+b1";
        assert_eq!(Version::find_in(containerd), Some(Version(1, 6, 20)));
        assert_eq!(
            Version::find_in("nftables v1.0.6 (Lester Gooch #5)"),
            Some(Version(1, 0, 6))
        );
        assert_eq!(Version::find_in("no such option"), None);
    }
}
