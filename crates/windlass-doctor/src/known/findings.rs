//! Turning what was seen in logs into findings.

use std::cmp::Reverse;

use super::catalogue::Catalogue;
use super::scanner::LogMatch;
use crate::diagnosis::{Code, Confidence, Diagnosis, Subject};
use crate::text::one_line;

/// Adds one finding for each issue that was seen. If a check has found the same fault, its finding
/// gets the evidence instead.
pub(crate) fn add_findings(catalogue: &Catalogue, logs: &[LogMatch], found: &mut Vec<Diagnosis>) {
    for (index, issue) in catalogue.issues.iter().enumerate() {
        let mut seen: Vec<_> = logs.iter().filter(|log| log.issue == index).collect();
        seen.sort_by_key(|log| (Reverse(log.confidence), &log.source));
        let Some(best) = seen.first() else { continue };
        let names: Vec<_> = seen.iter().flat_map(|log| &log.subjects).collect();
        let is_same = |other: &Diagnosis| {
            issue.same_as.contains(&other.finding.code)
                && other.confidence >= best.confidence
                && (names.is_empty() || names.iter().any(|name| mentions(other, name)))
        };
        let mut diagnosis = if let Some(position) = found.iter().position(is_same) {
            let mut same = found.remove(position);
            same.finding.fix += &format!(" {}", one_line(&issue.remedy, 1500));
            same
        } else {
            let code = Code::KnownIssue(issue.code.clone());
            let log = Subject::Log(best.source.clone());
            Diagnosis::new(code, log, &issue.cause, &issue.remedy)
                .suspected_if(best.confidence == Confidence::Suspected, &issue.collect)
        };
        let title = format!("{}, in {}", issue.code, issue.affects);
        diagnosis.known_issue = Some(one_line(&title, 400));
        found.push(diagnosis.showing(seen.iter().flat_map(|log| log.evidence.clone())));
    }
}

/// Whether a finding is about something that another program's log calls `name`.
fn mentions(Diagnosis { finding, .. }: &Diagnosis, name: &str) -> bool {
    let is_in_evidence = finding.evidence.iter().any(|line| line.contains(name));
    is_in_evidence || finding.subject.to_string().contains(name)
}
