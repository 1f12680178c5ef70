//! Known issues. Each is a file of data, which is checked against its own samples whenever it is loaded.

mod scanner;
mod time;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use regex::{Regex, bytes};
pub(crate) use scanner::{Scanner, Sighting};
use serde::Deserialize;
pub(crate) use time::time_in;

use crate::{Confidence, Diagnosis};

const BUILT_IN: [&str; 5] = [
    include_str!("../../known-issues/stale-node-policy.yaml"),
    include_str!("../../known-issues/release-controller-stalled.yaml"),
    include_str!("../../known-issues/upgrade-died-on-addon.yaml"),
    include_str!("../../known-issues/vip-from-wrong-network.yaml"),
    include_str!("../../known-issues/node-not-found-by-name.yaml"),
];
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Issue {
    version: u32,
    code: String,
    affects: String,
    cause: String,
    remedy: String,
    /// What would settle a suspicion.
    collect: String,
    /// The codes of the checks that find the same fault in objects.
    #[serde(default)]
    same_as: Vec<String>,
    marks: BTreeMap<String, Mark>,
    /// Each is a set of marks that must all be in one log.
    #[serde(default)]
    confirmed: Vec<Vec<String>>,
    #[serde(default)]
    suspected: Vec<Vec<String>>,
    samples: Vec<Sample>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Mark {
    /// Looked for as it is, at the speed of grep.
    text: String,
    /// What the line must also match, once its quotes have lost their backslashes.
    #[serde(default, deserialize_with = "pattern")]
    pattern: Option<Regex>,
    /// What must come after that line.
    then: Option<Sequel>,
    /// Lines with this only repeat the first, and are no sequel.
    echo: Option<String>,
    /// A line with this shows that those before it came to no harm.
    cancelled_by: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Sequel {
    /// No line for this many seconds, and then one.
    SilenceSeconds(i64),
    /// No line at all.
    End,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sample {
    expect: Expectation,
    log: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Expectation {
    Nothing,
    Suspected,
    Confirmed,
}

fn pattern<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Regex>, D::Error> {
    Regex::new(&String::deserialize(deserializer)?)
        .map(Some)
        .map_err(serde::de::Error::custom)
}

/// The issues to look for.
pub struct Catalogue {
    issues: Vec<Issue>,
    /// Finds the text of any mark.
    texts: bytes::Regex,
}

impl Issue {
    fn read(text: &str) -> Result<Self> {
        let issue: Self = serde_saphyr::from_str_with_options(
            text,
            serde_saphyr::options! { with_snippet: false },
        )?;
        ensure!(
            issue.version == 1,
            "version: this Windlass reads version 1, not {}",
            issue.version
        );
        ensure!(
            !issue.code.is_empty() && issue.code.bytes().all(|it| it.is_ascii_alphanumeric()),
            "code: write one word, such as DiskTooSlow"
        );
        for (name, Mark { text, .. }) in &issue.marks {
            let is_plain = text.len() >= 6 && !text.contains(['"', '\\', '\n']);
            ensure!(
                is_plain,
                "marks.{name}.text: write six characters or more without quotes, which logs may escape; put the rest in `pattern`"
            );
        }
        for rule in issue.confirmed.iter().chain(&issue.suspected) {
            ensure!(
                !rule.is_empty(),
                "confirmed, suspected: each list must name a mark"
            );
            if let Some(name) = rule.iter().find(|name| !issue.marks.contains_key(*name)) {
                bail!("confirmed, suspected: there is no mark {name:?}; name one from `marks`");
            }
        }
        let is_negative = |sample: &Sample| sample.expect == Expectation::Nothing;
        ensure!(
            issue.samples.iter().any(is_negative) && !issue.samples.iter().all(is_negative),
            "samples: write one that shows the issue, and one with `expect: nothing`"
        );
        let mut alone = Catalogue::of(vec![issue])?;
        for (index, sample) in alone.issues[0].samples.iter().enumerate() {
            let found = alone.judge(&sample.log)?;
            ensure!(
                found == sample.expect,
                "samples[{index}]: its marks give {found:?}, not {:?}; correct one or the other",
                sample.expect
            );
        }
        Ok(alone.issues.remove(0))
    }
}

impl Catalogue {
    /// The built-in issues, and those in the `.yaml` files of these folders. One of those replaces a built-in one of
    /// the same code.
    pub fn load(folders: &[impl AsRef<Path>]) -> Result<Self> {
        let mut issues = BUILT_IN
            .into_iter()
            .map(Issue::read)
            .collect::<Result<Vec<_>>>()?;
        for folder in folders.iter().map(AsRef::as_ref) {
            let entries = std::fs::read_dir(folder)
                .with_context(|| format!("cannot read the folder {}", folder.display()))?;
            let is_yaml = |path: &std::path::PathBuf| {
                path.is_file()
                    && path
                        .extension()
                        .is_some_and(|it| it == "yaml" || it == "yml")
            };
            let mut paths: Vec<_> = entries
                .flatten()
                .map(|entry| entry.path())
                .filter(is_yaml)
                .collect();
            ensure!(
                !paths.is_empty(),
                "{} has no .yaml file; put each known issue in one",
                folder.display()
            );
            paths.sort();
            for path in paths {
                let issue = crate::policies::read_text(&path, LARGEST_FILE)
                    .and_then(|text| Issue::read(&text));
                let issue = issue.with_context(|| path.display().to_string())?;
                issues.retain(|other| other.code != issue.code);
                issues.push(issue);
            }
        }
        Self::of(issues)
    }

    fn of(issues: Vec<Issue>) -> Result<Self> {
        let texts = issues.iter().flat_map(|issue| issue.marks.values());
        let texts = texts
            .flat_map(|mark| mark.cancelled_by.iter().chain([&mark.text]))
            .map(|text| regex::escape(text));
        let texts = Vec::from_iter(std::collections::BTreeSet::from_iter(texts));
        ensure!(!texts.is_empty(), "marks: write at least one");
        Ok(Self {
            texts: bytes::Regex::new(&texts.join("|"))?,
            issues,
        })
    }

    fn judge(&self, log: &str) -> Result<Expectation> {
        let mut scanner = Scanner::new(self);
        scanner.stream(&mut log.as_bytes())?;
        Ok(
            match scanner
                .finish("")
                .first()
                .map(|sighting| sighting.confidence)
            {
                None => Expectation::Nothing,
                Some(Confidence::Suspected) => Expectation::Suspected,
                Some(Confidence::Confirmed) => Expectation::Confirmed,
            },
        )
    }

    /// One finding for each issue that was seen, unless a check has found the same fault, which then gets its evidence.
    pub(crate) fn add_findings(&self, sightings: &[Sighting], findings: &mut Vec<Diagnosis>) {
        for (index, issue) in self.issues.iter().enumerate() {
            let mut seen: Vec<_> = sightings
                .iter()
                .filter(|sighting| sighting.issue == index)
                .collect();
            seen.sort_by_key(|sighting| (std::cmp::Reverse(sighting.confidence), &sighting.source));
            let Some(best) = seen.first() else { continue };
            let evidence = seen.iter().flat_map(|sighting| sighting.evidence.clone());
            let is_named = |it: &Diagnosis| {
                let mut subjects = seen.iter().flat_map(|sighting| &sighting.subjects);
                subjects.any(|subject| {
                    it.finding
                        .evidence
                        .iter()
                        .chain([&it.finding.subject])
                        .any(|line| line.contains(subject))
                })
            };
            let has_names = seen.iter().any(|sighting| !sighting.subjects.is_empty());
            let is_same = |it: &Diagnosis| {
                issue.same_as.contains(&it.finding.code)
                    && it.confidence >= best.confidence
                    && (!has_names || is_named(it))
            };
            let same = findings
                .iter()
                .position(is_same)
                .map(|at| findings.remove(at));
            let diagnosis = match same {
                Some(mut same) => {
                    same.finding.fix = format!(
                        "{} {}",
                        same.finding.fix,
                        crate::diagnosis::tidy(&issue.remedy, 1500)
                    );
                    same
                }
                None => {
                    Diagnosis::confirmed(&issue.code, &best.source, &issue.cause, &issue.remedy)
                        .unless(
                            (best.confidence == Confidence::Suspected).then_some(&issue.collect),
                        )
                }
            };
            let known_issue = Some(crate::diagnosis::tidy(
                &format!("{}, in {}", issue.code, issue.affects),
                400,
            ));
            findings.push(Diagnosis {
                known_issue,
                ..diagnosis.showing(evidence)
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As runtimes, `kubectl logs --prefix`, journals, JSON log drivers and Windows leave a line.
    const DRESSES: [fn(&str) -> String; 5] = [
        |line| format!("{line}\r"),
        |line| format!("[pod/manager-7d9/manager] {line}"),
        |line| format!("stderr F {line}"),
        |line| format!("\x1b[31m{line}\x1b[0m"),
        |line| serde_json::json!({"log": serde_json::json!({"msg": line}).to_string()}).to_string(),
    ];

    #[test]
    fn every_sample_is_judged_the_same_however_its_lines_are_dressed() {
        for text in BUILT_IN {
            let alone = Catalogue::of(vec![Issue::read(text).unwrap()]).unwrap();
            for (sample, dress) in alone.issues[0]
                .samples
                .iter()
                .flat_map(|sample| DRESSES.map(|dress| (sample, dress)))
            {
                let log = Vec::from_iter(sample.log.lines().map(dress)).join("\n");
                assert_eq!(alone.judge(&log).unwrap(), sample.expect, "{log}");
            }
        }
    }

    #[test]
    fn issue_that_fails_its_own_sample_or_names_no_mark_is_refused() {
        let refusal = |old, new| {
            Issue::read(&BUILT_IN[3].replacen(old, new, 1))
                .err()
                .unwrap()
                .to_string()
        };
        assert!(
            refusal("expect: confirmed", "expect: suspected")
                .starts_with("samples[0]: its marks give Confirmed")
        );
        assert!(refusal("[[refusal]]", "[[refusl]]").contains("there is no mark \"refusl\""));
        assert!(refusal("remedy:", "remdy:").contains("line"));
    }
}
