//! A node's pods, as the node itself has wired them. It knows their addresses before the API does.

use std::fmt;
use std::str::FromStr;

use windlass_api::{Addresses, Cidrs, Mac, ParseError};

use crate::cluster::Place;

/// The name of the node's end of a pod's veth pair. It is safe to write in a rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cable(String);

impl FromStr for Cable {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if (1..16).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Ok(Self(text.into()));
        }
        Err(ParseError::new(text, "the name of a network interface"))
    }
}

impl fmt::Display for Cable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Something on a node's bridge that may have traffic.
#[derive(Clone, Debug, PartialEq)]
pub struct Plugged {
    /// Its way to the bridge.
    pub cable: Cable,
    /// Its Ethernet address.
    pub hardware: Mac,
    /// Its addresses.
    pub addresses: Addresses,
    /// The pod whose policies apply to it. With none, it is open.
    pub pod: Option<Place>,
}

/// A node.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Its share of the pod range.
    pub ranges: Cidrs,
    /// The name of its pods' bridge.
    pub bridge: &'static str,
    /// The bridge's Ethernet address.
    pub hardware: Mac,
    /// What is known to be on the bridge. Anything else there gets no traffic.
    pub plugged: Vec<Plugged>,
}
