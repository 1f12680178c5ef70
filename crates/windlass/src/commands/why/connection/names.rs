//! How pods and ports are written on the command line.

use std::fmt;
use std::str::FromStr;

use windlass_api::{Name, ParseError};
use windlass_policy::Protocol;

#[derive(Clone, PartialEq)]
pub struct PodName {
    pub namespace: Name,
    pub name: Name,
}

impl FromStr for PodName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parts = text.split_once('/');
        let (namespace, name) =
            parts.ok_or_else(|| ParseError::new(text, "NAMESPACE/POD, such as default/web"))?;
        Ok(Self {
            namespace: namespace.parse()?,
            name: name.parse()?,
        })
    }
}

impl fmt::Display for PodName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone)]
pub enum Port {
    Numbered(u16, Protocol),
    Named(Name),
}

impl FromStr for Port {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (port, protocol) = text.split_once('/').unwrap_or((text, "TCP"));
        match (port.parse(), text.parse()) {
            (Ok(number @ 1..), _) => Ok(Self::Numbered(number, protocol.parse()?)),
            (_, Ok(name)) if text.contains(char::is_alphabetic) => Ok(Self::Named(name)),
            _ => Err(ParseError::new(
                text,
                "a port from 1 to 65535, such as 80 or 53/UDP, or a port's name",
            )),
        }
    }
}
