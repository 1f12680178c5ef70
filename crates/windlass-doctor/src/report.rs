//! What the doctor has found, root causes first, as text or as Markdown.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write;

use serde::Serialize;

use crate::cluster::Cluster;
use crate::harvest::Harvest;
use crate::{Confidence, Diagnosis, Unread};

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

impl Report {
    pub(crate) fn new(
        mut waiting: Vec<Diagnosis>,
        clusters: &[Cluster],
        mut harvest: Harvest,
    ) -> Self {
        waiting.sort_by_key(|it| {
            (
                Reverse(it.finding.severity),
                Reverse(it.confidence),
                it.known_issue.is_none(),
            )
        });
        // Several images of one must-gather each collect the same cluster.
        let mut seen = BTreeSet::new();
        let is_not_an_image = |folder: &&str| !folder.contains("sha256-");
        let dump = |it: &Diagnosis| {
            it.cluster
                .as_ref()
                .map(|it| String::from_iter(it.split('/').filter(is_not_an_image)))
        };
        waiting.retain(|it| {
            seen.insert((dump(it), it.finding.code.clone(), it.finding.cause.clone()))
        });
        let subjects: BTreeSet<_> = waiting
            .iter()
            .map(|it| (it.cluster.clone(), it.finding.subject.clone()))
            .collect();
        waiting.iter_mut().for_each(|it| {
            _ = it
                .caused_by
                .take_if(|cause| !subjects.contains(&(it.cluster.clone(), cause.clone())))
        });
        let (mut findings, mut depths) = (Vec::new(), Vec::new());
        while !waiting.is_empty() {
            // Owners that hold each other have no root, and any of them will do.
            let mut stack = vec![(
                waiting.remove(
                    waiting
                        .iter()
                        .position(|it| it.caused_by.is_none())
                        .unwrap_or(0),
                ),
                0,
            )];
            while let Some((diagnosis, depth)) = stack.pop() {
                let follows = |it: &mut Diagnosis| {
                    it.caused_by.as_ref() == Some(&diagnosis.finding.subject)
                        && it.cluster == diagnosis.cluster
                };
                stack.extend(
                    Vec::from_iter(waiting.extract_if(.., follows))
                        .into_iter()
                        .rev()
                        .map(|it| (it, depth + 1)),
                );
                findings.push(diagnosis);
                depths.push(depth);
            }
        }
        harvest.unread.sort_by(|a, b| a.source.cmp(&b.source));
        let objects = clusters.iter().map(|cluster| cluster.objects.len()).sum();
        Self {
            findings,
            depths,
            unread: harvest.unread,
            read: Tally {
                sources: harvest.files,
                objects,
                binary_files: harvest.binary_files,
            },
        }
    }

    fn summary(&self) -> String {
        let count =
            |count: u64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let roots = || {
            self.findings
                .iter()
                .zip(&self.depths)
                .filter(|(_, depth)| **depth == 0)
        };
        let [confirmed, suspected] = [Confidence::Confirmed, Confidence::Suspected]
            .map(|it| roots().filter(|(root, _)| root.confidence == it).count());
        let found = if self.findings.is_empty() {
            "Nothing was found".into()
        } else {
            format!("Root causes: {confirmed} confirmed and {suspected} suspected,")
        };
        let binary = (self.read.binary_files > 0).then(|| {
            format!(
                " It passed over {}.",
                count(self.read.binary_files, "binary file")
            )
        });
        format!(
            "{found} in {} with {}.{}",
            count(self.read.sources, "source"),
            count(self.read.objects as u64, "object"),
            binary.unwrap_or_default()
        )
    }

    fn unread_lines(&self) -> Vec<String> {
        let more = self
            .unread
            .len()
            .checked_sub(MOST_UNREAD_SHOWN)
            .filter(|more| *more > 0);
        let lines = self
            .unread
            .iter()
            .take(MOST_UNREAD_SHOWN)
            .map(|it| format!("{}: {}", it.source, it.reason));
        lines
            .chain(more.map(|more| format!("and {more} more, which `-o json` lists")))
            .collect()
    }

    /// For a terminal.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for (diagnosis, depth) in self.findings.iter().zip(&self.depths) {
            let (margin, finding) = ("   ".repeat((*depth).min(8)), &diagnosis.finding);
            let lead = if *depth == 0 {
                if text.is_empty() { "" } else { "\n" }.into()
            } else {
                format!("{}└─ so ", &margin[3..])
            };
            let _ = writeln!(
                text,
                "{lead}{}   [{}, {}]",
                finding.cause,
                finding.code,
                word(diagnosis.confidence)
            );
            text.extend(
                finding
                    .evidence
                    .iter()
                    .map(|line| format!("{margin}   {line}\n")),
            );
            text.extend(notes(diagnosis).map(|(label, note)| format!("{margin}{label}: {note}\n")));
        }
        if !self.unread.is_empty() {
            text += if text.is_empty() {
                "Could not be read:\n"
            } else {
                "\nCould not be read:\n"
            };
            text.extend(
                self.unread_lines()
                    .iter()
                    .map(|line| format!("   {line}\n")),
            );
        }
        format!(
            "{text}{}{}\n",
            if text.is_empty() { "" } else { "\n" },
            self.summary()
        )
    }

    /// For a ticket. What is quoted goes in indented blocks, which nothing in it can end.
    pub fn markdown(&self) -> String {
        let block =
            |lines: &[String]| String::from_iter(lines.iter().map(|line| format!("    {line}\n")));
        let mut text = format!("# Diagnosis\n\n{}\n", self.summary());
        for (diagnosis, depth) in self.findings.iter().zip(&self.depths) {
            let (finding, level) = (
                &diagnosis.finding,
                if *depth == 0 {
                    "##"
                } else {
                    "### As a result:"
                },
            );
            let _ = write!(
                text,
                "\n{level} {} ({})\n\n{}\n\n{}",
                finding.code,
                word(diagnosis.confidence),
                escape(&finding.cause),
                block(&finding.evidence)
            );
            text.extend(notes(diagnosis).map(|(label, note)| {
                format!(
                    "\n**{label}:** {}\n",
                    note.replace('<', "&lt;").replace("](", "]\\(")
                )
            }));
        }
        if !self.unread.is_empty() {
            let _ = write!(
                text,
                "\n## Could not be read\n\n{}",
                block(&self.unread_lines())
            );
        }
        text
    }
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
    text.chars()
        .flat_map(|c| {
            "\\`*_[]<>#|"
                .contains(c)
                .then_some('\\')
                .into_iter()
                .chain([c])
        })
        .collect()
}
