//! What the doctor has found, root causes first, as text or as Markdown.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;

use crate::cluster::Cluster;
use crate::collected::{Collected, Unread};
use crate::diagnosis::{Confidence, Diagnosis, Subject};

const MOST_UNREAD_SHOWN: usize = 20;

/// All that came of an examination.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Each root cause, the gravest first, and after it what follows from it.
    pub findings: Vec<Diagnosis>,
    /// What could not be read.
    pub unread: Vec<Unread>,
    /// How much could.
    pub read: Tally,
    /// For each finding, how many others lie between it and its root cause.
    #[serde(skip)]
    depths: Vec<usize>,
}

/// How much was read.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    /// Files of text, and live clusters.
    pub sources: u64,
    /// Objects, each once.
    pub objects: usize,
    /// The files that were passed over, since they are not text.
    pub binary_files: u64,
}

/// Several images of one must-gather each collect the same cluster.
fn drop_repeats(findings: &mut Vec<Diagnosis>) {
    let without_images = |path: &String| -> String {
        let folders = path.split('/');
        folders.filter(|name| !name.contains("sha256-")).collect()
    };
    let mut seen = BTreeSet::new();
    findings.retain(
        |Diagnosis {
             finding, cluster, ..
         }| {
            let dump = cluster.as_ref().map(without_images);
            seen.insert((dump, finding.code.clone(), finding.cause.clone()))
        },
    );
}

/// Puts each finding after the one that it follows from, and gives its depth below its root cause.
fn by_cause(mut rest: Vec<Diagnosis>) -> (Vec<Diagnosis>, Vec<usize>) {
    let key =
        |diagnosis: &Diagnosis| (diagnosis.cluster.clone(), diagnosis.finding.subject.clone());
    let subjects: BTreeSet<_> = rest.iter().map(key).collect();
    for diagnosis in &mut rest {
        let is_found =
            |cause: &_| subjects.contains(&(diagnosis.cluster.clone(), Subject::clone(cause)));
        diagnosis.caused_by = diagnosis.caused_by.take().filter(is_found);
    }
    let mut ordered = Vec::new();
    while !rest.is_empty() {
        // Owners that hold each other have no root, and any of them will do.
        let root = rest.iter().position(|next| next.caused_by.is_none());
        let mut stack = vec![(rest.remove(root.unwrap_or(0)), 0)];
        while let Some((cause, depth)) = stack.pop() {
            let follows = |other: &mut Diagnosis| {
                other.caused_by.as_ref() == Some(&cause.finding.subject)
                    && other.cluster == cause.cluster
            };
            let effects: Vec<_> = rest.extract_if(.., follows).collect();
            stack.extend(effects.into_iter().rev().map(|effect| (effect, depth + 1)));
            ordered.push((cause, depth));
        }
    }
    ordered.into_iter().unzip()
}

impl Report {
    pub(crate) fn new(
        mut found: Vec<Diagnosis>,
        clusters: &[Cluster],
        collected: Collected,
    ) -> Self {
        found.sort_by_key(|diagnosis| {
            let is_known = diagnosis.known_issue.is_some();
            Reverse((diagnosis.finding.severity, diagnosis.confidence, is_known))
        });
        drop_repeats(&mut found);
        let (findings, depths) = by_cause(found);
        let mut unread = collected.unread;
        unread.sort_by(|a, b| a.source.cmp(&b.source));
        let read = Tally {
            sources: collected.files,
            objects: clusters.iter().map(|cluster| cluster.objects.len()).sum(),
            binary_files: collected.binary_files,
        };
        Self {
            findings,
            unread,
            read,
            depths,
        }
    }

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
        let mut summary = if self.findings.is_empty() {
            "Nothing was found".into()
        } else {
            let confirmed = self.root_causes(Confidence::Confirmed);
            let suspected = self.root_causes(Confidence::Suspected);
            format!("Root causes: {confirmed} confirmed and {suspected} suspected,")
        };
        let sources = count(self.read.sources, "source");
        let objects = count(self.read.objects as u64, "object");
        summary += &format!(" in {sources} with {objects}.");
        if self.read.binary_files > 0 {
            let files = count(self.read.binary_files, "binary file");
            summary += &format!(" It passed over {files}.");
        }
        summary
    }

    fn unread_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for Unread { source, reason } in self.unread.iter().take(MOST_UNREAD_SHOWN) {
            lines.push(format!("{source}: {reason}"));
        }
        let more = self.unread.len() - lines.len();
        if more > 0 {
            lines.push(format!("and {more} more, which `-o json` lists"));
        }
        lines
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
        if !self.unread.is_empty() {
            let lines = indented("   ", &self.unread_lines());
            text += &format!("Could not be read:\n{lines}\n");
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
        if !self.unread.is_empty() {
            text += "\n## Could not be read\n\n";
            text += &indented("    ", &self.unread_lines());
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
    let notes = [
        ("Known issue", diagnosis.known_issue.as_ref()),
        ("To be sure, collect", diagnosis.collect.as_ref()),
        ("Fix", Some(&diagnosis.finding.fix)),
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
