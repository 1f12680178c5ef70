//! Where a backup is, and whom it is encrypted for.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::ParseError;
use crate::text::written_as_text;

/// A file or a folder, on this machine or in a bucket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// An absolute path.
    Folder(PathBuf),
    /// A key in a bucket, or the start of some.
    S3 {
        /// The bucket.
        bucket: String,
        /// The key, with no slash at either end.
        key: String,
    },
}

impl Location {
    /// What is at `path` below it.
    pub fn join(&self, path: &str) -> Self {
        match self {
            Self::Folder(folder) => Self::Folder(folder.join(path)),
            Self::S3 { bucket, key } => Self::S3 {
                bucket: bucket.clone(),
                key: format!("{key}/{path}").trim_matches('/').into(),
            },
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::S3 { bucket, key } => {
                f.write_str(format!("s3://{bucket}/{key}").trim_end_matches('/'))
            }
        }
    }
}

impl FromStr for Location {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_plain = !text.contains(char::is_control)
            && text.split('/').all(|part| !matches!(part, "." | ".."));
        let is_bucket = |name: &str| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let in_bucket = text
            .strip_prefix("s3://")
            .map(|rest| rest.split_once('/').unwrap_or((rest, "")));
        match (in_bucket, text.strip_prefix("file://").unwrap_or(text)) {
            (Some((bucket, key)), _) if is_plain && is_bucket(bucket) && !key.contains("//") => {
                Ok(Self::S3 {
                    bucket: bucket.into(),
                    key: key.trim_matches('/').into(),
                })
            }
            (None, path) if is_plain && path.starts_with('/') => Ok(Self::Folder(path.into())),
            _ => Err(ParseError::new(
                text,
                "an absolute path, or s3://BUCKET/PREFIX, without `..`",
            )),
        }
    }
}

written_as_text!(Location, {"type": "string", "maxLength": 2048, "pattern": "^(/|file:///|s3://.)"});

/// The public half of an age key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipient(String);

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for Recipient {
    type Err = ParseError;

    /// The error does not repeat the text, which may be the secret half.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_one = text.starts_with("age1")
            && text.len() == 62
            && text.chars().all(|c| c.is_ascii_alphanumeric());
        is_one.then(|| Self(text.into())).ok_or(ParseError::new(
            "…",
            "the line `age1…` that `windlass keygen` prints",
        ))
    }
}

written_as_text!(Recipient, {"type": "string", "maxLength": 62, "pattern": "^age1[0-9a-z]{58}$"});
