//! One explanation: what is waiting or wrong, how that is known, and what to do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, LocalSubject, Subject};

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
#[schemars(bound = "")]
pub struct Finding<C = Code, S = LocalSubject> {
    /// A stable name for this kind of finding.
    #[schemars(with = "String")]
    pub code: C,
    /// How much it matters.
    pub severity: Severity,
    /// What it is about, as `kind/name`.
    #[schemars(with = "String")]
    pub subject: S,
    /// What is the matter, in one sentence.
    pub cause: String,
    /// What shows it, such as the last lines of a log.
    #[serde(default)]
    pub evidence: Vec<String>,
    /// What to do about it.
    pub fix: String,
    /// What is being done about it, where the code alone does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<String>,
}

impl Finding {
    /// A wait of `subject` that has just begun, in its code's own words.
    pub fn new(code: Code, subject: &Subject) -> Self {
        let is_error = code.deadline().is_zero();
        Self {
            code,
            severity: if is_error {
                Severity::Error
            } else {
                Severity::Info
            },
            subject: subject.local(),
            cause: code.meaning().into(),
            evidence: Vec::new(),
            fix: code.fix().into(),
            activity: None,
        }
    }
}
