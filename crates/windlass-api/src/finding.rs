//! One explanation: what is waiting or wrong, how that is known, and what to do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How much a finding matters: `info` ends by itself, `warning` is overdue, `error` needs a person.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[expect(
    missing_docs,
    reason = "a description on a variant would turn the CRD's enum into a oneOf"
)]
pub enum Severity {
    Info,
    Warning,
    Error,
}

/// What is waiting or wrong, how that is known, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// A stable name for this kind of finding.
    pub code: String,
    /// How much it matters.
    pub severity: Severity,
    /// What it is about, as `kind/name`.
    pub subject: String,
    /// What is the matter, in one sentence.
    pub cause: String,
    /// What shows it, such as the last lines of a log.
    #[serde(default)]
    pub evidence: Vec<String>,
    /// What to do about it.
    pub fix: String,
}
