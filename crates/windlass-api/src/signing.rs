//! Signatures of releases and bundles, and the keys that check them.

use std::fmt;
use std::str::FromStr;

use crate::text::{ParseError, written_as_text};

/// On a Release: its [`Signature`].
pub const SIGNATURE: &str = "windlass.dev/signature";

/// The public half of a signing key: `ed25519:` and 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signer(pub [u8; 32]);

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ed25519:{}", hex::encode(self.0))
    }
}

impl FromStr for Signer {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let digits = text.trim().strip_prefix("ed25519:");
        let bytes = digits.and_then(|digits| hex::FromHex::from_hex(digits).ok());
        let expected = "the line `ed25519:…` that `windlass keygen --signing` has printed";
        bytes.map(Self).ok_or(ParseError::new(text, expected))
    }
}

written_as_text!(Signer, {"type": "string"});

/// An Ed25519 signature, as 128 hex digits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Signature(pub [u8; 64]);

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Signature {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let bytes = hex::FromHex::from_hex(text.trim());
        bytes
            .map(Self)
            .map_err(|_| ParseError::new(text, "a signature"))
    }
}

written_as_text!(Signature, {"type": "string"});
