//! A report in the words in which it is shown, for a caller that lays it out itself.

use serde::{Deserialize, Serialize};
use windlass_api::Severity;

/// A whole report.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sheet {
    /// How much was read and found, in a sentence or two.
    pub summary: String,
    /// Each root cause, and after it what follows from it.
    pub entries: Vec<Entry>,
    /// What was not checked: each list after its heading.
    pub unread: Vec<(String, Vec<String>)>,
}

/// One finding.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    /// How many others lie between it and its root cause.
    pub depth: usize,
    /// What is the matter.
    pub cause: String,
    /// Its code.
    pub code: String,
    /// How much it matters.
    pub severity: Severity,
    /// How sure it is, in one word.
    pub confidence: String,
    /// What shows it.
    pub evidence: Vec<String>,
    /// Its fix and more, each after its label.
    pub notes: Vec<(String, String)>,
}
