//! A report as text, as Markdown, or ready for a web page.

use super::result::Report;
use super::sheet::{Entry, Sheet};
use crate::collected::Unread;
use crate::diagnosis::{Code, Confidence, Diagnosis, Subject};

/// The heading of each list of what was not checked, whether it is of what was not understood, and how much of it is shown.
const UNREAD: [(&str, bool, usize); 2] = [
    ("Could not be read", false, 20),
    ("Not understood", true, 5),
];

impl Report {
    fn root_causes(&self, confidence: Confidence) -> usize {
        let all = self.findings.iter().zip(&self.depths);
        all.filter(|(root, depth)| **depth == 0 && root.confidence == confidence)
            .count()
    }

    fn summary(&self) -> String {
        let count = |count: u64, noun: &str| match count {
            1 => format!("1 {noun}"),
            _ => format!("{count} {noun}s"),
        };
        let mut summary = if self.findings.is_empty() && self.read.sources == 0 {
            return "None of the input was understood, so nothing has been checked.".into();
        } else if self.findings.is_empty() && !self.unread.is_empty() {
            "Not everything has been checked. No fault shows".into()
        } else if self.findings.is_empty() {
            "Nothing was found".into()
        } else {
            let confirmed = self.root_causes(Confidence::Confirmed);
            let suspected = self.root_causes(Confidence::Suspected);
            format!("Root causes: {confirmed} confirmed and {suspected} suspected,")
        };
        let sources = count(self.read.sources, "source");
        let objects = count(self.read.objects as u64, "object");
        summary += &format!(" in {sources} with {objects}.");
        if let Some(namespace) = &self.namespace {
            summary += &format!(" It looked only in the namespace {namespace}.");
        }
        if self.read.binary_files > 0 {
            let files = count(self.read.binary_files, "binary file");
            summary += &format!(" It passed over {files}.");
        }
        summary
    }

    /// Each list that is not empty, after its heading.
    fn unread_lists(&self) -> Vec<(&str, Vec<String>)> {
        let mut lists = Vec::new();
        for (heading, is_foreign, most) in UNREAD {
            let mut all = self
                .unread
                .iter()
                .filter(|unread| unread.is_foreign == is_foreign);
            let line = |Unread { source, reason, .. }: &Unread| format!("{source}: {reason}");
            let mut lines: Vec<_> = all.by_ref().take(most).map(line).collect();
            let more = all.count();
            if more > 0 {
                lines.push(format!("and {more} more, which `-o json` lists"));
            }
            if !lines.is_empty() {
                lists.push((heading, lines));
            }
        }
        lists
    }

    /// For a web page.
    pub fn sheet(&self) -> Sheet {
        let entry = |(diagnosis, &depth): (&Diagnosis, &usize)| Entry {
            depth,
            cause: diagnosis.finding.cause.clone(),
            code: diagnosis.finding.code.to_string(),
            severity: diagnosis.finding.severity,
            confidence: word(diagnosis.confidence),
            evidence: diagnosis.finding.evidence.clone(),
            notes: notes(diagnosis)
                .map(|(label, note)| (label.into(), note.clone()))
                .collect(),
        };
        let unread = self.unread_lists().into_iter();
        Sheet {
            summary: self.summary(),
            entries: self.findings.iter().zip(&self.depths).map(entry).collect(),
            unread: unread
                .map(|(heading, lines)| (heading.into(), lines))
                .collect(),
        }
    }

    /// For a terminal.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for (diagnosis, &depth) in self.findings.iter().zip(&self.depths) {
            let margin = "   ".repeat(depth.min(8));
            if depth > 0 {
                text += &format!("{}└─ so ", &margin[3..]);
            } else if !text.is_empty() {
                text += "\n";
            }
            let finding = &diagnosis.finding;
            let confidence = word(diagnosis.confidence);
            text += &format!("{}   [{}, {confidence}]\n", finding.cause, finding.code);
            text += &indented(&format!("{margin}   "), &finding.evidence);
            for (label, note) in notes(diagnosis) {
                text += &format!("{margin}{label}: {note}\n");
            }
        }
        if !text.is_empty() {
            text += "\n";
        }
        for (heading, lines) in self.unread_lists() {
            text += &format!("{heading}:\n{}\n", indented("   ", &lines));
        }
        format!("{text}{}\n", self.summary())
    }

    /// For a ticket. What is quoted goes in indented blocks, which nothing in it can end.
    pub fn markdown(&self) -> String {
        let mut text = format!("# Diagnosis\n\n{}\n", self.summary());
        for (diagnosis, &depth) in self.findings.iter().zip(&self.depths) {
            let finding = &diagnosis.finding;
            let level = if depth == 0 { "##" } else { "### As a result:" };
            let confidence = word(diagnosis.confidence);
            text += &format!("\n{level} {} ({confidence})\n\n", finding.code);
            text += &format!("{}\n\n", escape(&finding.cause));
            text += &indented("    ", &finding.evidence);
            for (label, note) in notes(diagnosis) {
                let note = note.replace('<', "&lt;").replace("](", "]\\(");
                text += &format!("\n**{label}:** {note}\n");
            }
        }
        for (heading, lines) in self.unread_lists() {
            text += &format!("\n## {heading}\n\n{}", indented("    ", &lines));
        }
        text
    }
}

fn indented(margin: &str, lines: &[String]) -> String {
    let lines = lines.iter().map(|line| format!("{margin}{line}\n"));
    lines.collect()
}

fn word(confidence: Confidence) -> String {
    format!("{confidence:?}").to_lowercase()
}

fn notes(diagnosis: &Diagnosis) -> impl Iterator<Item = (&str, &String)> {
    // An object that only tells of its cause has nothing of its own to mend, nor has one that a known issue explains.
    let is_echo = match diagnosis.caused_by {
        None => false,
        Some(Subject::Log(_)) => true,
        Some(_) => {
            diagnosis.finding.code == Code::ConditionFailing && diagnosis.known_issue.is_none()
        }
    };
    let notes = [
        ("Known issue", diagnosis.known_issue.as_ref()),
        ("Reported at", diagnosis.reports.first()),
        (
            "To be sure, collect",
            diagnosis.collect.as_ref().filter(|_| !is_echo),
        ),
        ("Fix", Some(&diagnosis.finding.fix).filter(|_| !is_echo)),
    ];
    notes
        .into_iter()
        .filter_map(|(label, note)| Some((label, note?)))
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if "\\`*_[]<>#|".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
