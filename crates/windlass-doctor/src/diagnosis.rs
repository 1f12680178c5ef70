//! A finding, and how sure it is.

use serde::{Deserialize, Serialize};
use windlass_api::{Finding, Severity};

const MOST_EVIDENCE: usize = 12;

/// How sure a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    /// The evidence has other explanations too.
    Suspected,
    /// The evidence shows it.
    Confirmed,
}

/// A finding of the doctor's.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    /// The same fields as `why` prints.
    #[serde(flatten)]
    pub finding: Finding,
    /// How sure it is.
    pub confidence: Confidence,
    /// For a suspicion, what would settle it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collect: Option<String>,
    /// The subject of the finding that this one follows from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caused_by: Option<String>,
    /// Where its cluster's objects came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The code of the known issue whose marks were seen, and what that affects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_issue: Option<String>,
}

/// Other people's text goes onto terminals and into tickets, so it is kept short and on one line.
pub(crate) fn tidy(text: &str, longest: usize) -> String {
    let mut tidied: String = text
        .trim()
        .chars()
        .take(longest)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    tidied.extend(text.trim().chars().nth(longest).map(|_| '…'));
    tidied
}

impl Diagnosis {
    pub(crate) fn confirmed(
        code: &str,
        subject: impl ToString,
        cause: impl AsRef<str>,
        fix: &str,
    ) -> Self {
        let (subject, cause, fix) = (
            tidy(&subject.to_string(), 400),
            tidy(cause.as_ref(), 900),
            tidy(fix, 1500),
        );
        let finding = Finding {
            code: code.into(),
            severity: Severity::Error,
            subject,
            cause,
            evidence: Vec::new(),
            fix,
        };
        Self {
            finding,
            confidence: Confidence::Confirmed,
            collect: None,
            caused_by: None,
            cluster: None,
            known_issue: None,
        }
    }

    /// Makes it a suspicion, if there is something to `collect`.
    pub(crate) fn unless(mut self, collect: Option<&str>) -> Self {
        if let Some(collect) = collect {
            (self.confidence, self.collect) = (Confidence::Suspected, Some(tidy(collect, 900)));
            self.finding.severity = self.finding.severity.min(Severity::Warning);
        }
        self
    }

    /// For what is not wrong now, but would stop an upgrade.
    pub(crate) fn of_upgrade(mut self) -> Self {
        self.finding.severity = Severity::Warning;
        self
    }

    pub(crate) fn showing(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        let (evidence, mut lines) = (&mut self.finding.evidence, lines.into_iter());
        evidence.extend(
            lines
                .by_ref()
                .take(MOST_EVIDENCE)
                .map(|line| tidy(&line, 900)),
        );
        evidence.extend(
            Some(lines.count())
                .filter(|more| *more > 0)
                .map(|more| format!("and {more} more")),
        );
        self
    }

    pub(crate) fn because_of(self, subject: Option<impl ToString>) -> Self {
        Self {
            caused_by: subject.map(|subject| tidy(&subject.to_string(), 400)),
            ..self
        }
    }
}
