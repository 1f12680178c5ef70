//! The format of a known issue, and the set of those to look for.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use regex::{Regex, bytes};
use serde::Deserialize;

use crate::diagnosis::Code;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Issue {
    version: u32,
    pub code: String,
    pub affects: String,
    pub cause: String,
    pub remedy: String,
    /// What would settle a suspicion.
    pub collect: String,
    /// The codes of the checks that find the same fault in objects.
    #[serde(default)]
    pub same_as: Vec<Code>,
    pub marks: BTreeMap<String, Mark>,
    /// Each is a set of marks that must all be in one log.
    #[serde(default)]
    pub confirmed: Vec<Vec<String>>,
    #[serde(default)]
    pub suspected: Vec<Vec<String>>,
    pub samples: Vec<Sample>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Mark {
    /// Looked for as it is, at the speed of grep.
    pub text: String,
    /// What the line must also match, once its quotes have lost their backslashes.
    #[serde(default, deserialize_with = "pattern")]
    pub pattern: Option<Regex>,
    /// What must come after that line.
    pub then: Option<Sequel>,
    /// Lines with this only repeat the first, and are no sequel.
    pub echo: Option<String>,
    /// A line with this shows that those before it came to no harm.
    pub cancelled_by: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Sequel {
    /// No line for this many seconds, and then one.
    SilenceSeconds(i64),
    /// No line at all.
    End,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Sample {
    pub expect: Expectation,
    pub log: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Expectation {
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
    pub(super) issues: Vec<Issue>,
    /// Finds the text of any mark.
    pub(super) texts: bytes::Regex,
}

impl Issue {
    pub fn parse(text: &str) -> Result<Self> {
        let options = serde_saphyr::options! { with_snippet: false };
        let issue: Self = serde_saphyr::from_str_with_options(text, options)?;
        let version = issue.version;
        if version != 1 {
            bail!("version: this Windlass reads version 1, not {version}");
        }
        if issue.code.is_empty() || !issue.code.chars().all(|c| c.is_ascii_alphanumeric()) {
            bail!("code: write one word, such as DiskTooSlow");
        }
        for (name, Mark { text, .. }) in &issue.marks {
            let is_plain = text.len() >= 6 && !text.contains(['"', '\\', '\n']);
            ensure!(
                is_plain,
                "marks.{name}.text: write six characters or more without quotes, which logs may escape; put the rest in `pattern`"
            );
        }
        for rule in issue.confirmed.iter().chain(&issue.suspected) {
            if rule.is_empty() {
                bail!("confirmed, suspected: each list must name a mark");
            }
            if let Some(name) = rule.iter().find(|name| !issue.marks.contains_key(*name)) {
                bail!("confirmed, suspected: there is no mark {name:?}; name one from `marks`");
            }
        }
        let is_negative = |sample: &Sample| sample.expect == Expectation::Nothing;
        ensure!(
            issue.samples.iter().any(is_negative) && !issue.samples.iter().all(is_negative),
            "samples: write one that shows the issue, and one with `expect: nothing`"
        );
        Ok(issue)
    }
}

impl Catalogue {
    pub(super) fn of(issues: Vec<Issue>) -> Result<Self> {
        let mut texts = BTreeSet::new();
        for mark in issues.iter().flat_map(|issue| issue.marks.values()) {
            texts.insert(regex::escape(&mark.text));
            texts.extend(mark.cancelled_by.as_deref().map(regex::escape));
        }
        ensure!(!texts.is_empty(), "marks: write at least one");
        let texts = bytes::Regex::new(&Vec::from_iter(texts).join("|"))?;
        Ok(Self { issues, texts })
    }
}
