//! Loading known issues, and trying each on its own samples.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::catalogue::{Catalogue, Expectation, Issue};
use super::scanner::Scanner;
use crate::diagnosis::Confidence;
use crate::error::{Error, Result};
use crate::text::read_text;

const BUILT_IN: [&str; 5] = [
    include_str!("../../known-issues/stale-node-policy.yaml"),
    include_str!("../../known-issues/release-controller-stalled.yaml"),
    include_str!("../../known-issues/upgrade-died-on-addon.yaml"),
    include_str!("../../known-issues/vip-from-wrong-network.yaml"),
    include_str!("../../known-issues/node-not-found-by-name.yaml"),
];

const LARGEST_FILE: u64 = 512 << 10;

impl Catalogue {
    /// The built-in issues, and those in the `.yaml` files of these folders. One of those replaces
    /// a built-in one of the same code.
    pub fn load(folders: &[impl AsRef<Path>]) -> Result<Self> {
        let mut issues = Vec::new();
        for text in BUILT_IN {
            issues.push(read_issue(text).map_err(Error::InvalidIssue)?);
        }
        for folder in folders {
            for path in yaml_files(folder.as_ref())? {
                let issue = read_text(&path, LARGEST_FILE)
                    .and_then(|text| read_issue(&text))
                    .with_context(|| path.display().to_string())
                    .map_err(Error::InvalidIssue)?;
                issues.retain(|other| other.code != issue.code);
                issues.push(issue);
            }
        }
        Self::of(issues).map_err(Error::InvalidIssue)
    }
}

fn yaml_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let unreadable = |error| Error::UnreadableFolder(folder.into(), error);
    let entries = folder.read_dir().map_err(unreadable)?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    let is_yaml = |ending: &OsStr| ending == "yaml" || ending == "yml";
    paths.retain(|path| path.is_file() && path.extension().is_some_and(is_yaml));
    if paths.is_empty() {
        return Err(Error::EmptyFolder(folder.into()));
    }
    paths.sort();
    Ok(paths)
}

fn read_issue(text: &str) -> anyhow::Result<Issue> {
    let mut alone = Catalogue::of(vec![Issue::parse(text)?])?;
    for (index, sample) in alone.issues[0].samples.iter().enumerate() {
        let found = judge(&alone, &sample.log)?;
        let expected = sample.expect;
        if found != expected {
            bail!(
                "samples[{index}]: its marks give {found:?}, not {expected:?}; correct one or the other"
            );
        }
    }
    Ok(alone.issues.remove(0))
}

fn judge(catalogue: &Catalogue, log: &str) -> std::io::Result<Expectation> {
    let mut scanner = Scanner::new(catalogue);
    scanner.stream(&mut log.as_bytes())?;
    let confidence = scanner.finish("").first().map(|found| found.confidence);
    Ok(match confidence {
        None => Expectation::Nothing,
        Some(Confidence::Suspected) => Expectation::Suspected,
        Some(Confidence::Confirmed) => Expectation::Confirmed,
    })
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
            let alone = Catalogue::of(vec![read_issue(text).unwrap()]).unwrap();
            for sample in &alone.issues[0].samples {
                for dress in DRESSES {
                    let log = Vec::from_iter(sample.log.lines().map(dress)).join("\n");
                    assert_eq!(judge(&alone, &log).unwrap(), sample.expect, "{log}");
                }
            }
        }
    }

    #[test]
    fn issue_that_fails_its_own_sample_or_names_no_mark_is_refused() {
        let refusal = |old, new| {
            let text = BUILT_IN[3].replacen(old, new, 1);
            read_issue(&text).err().unwrap().to_string()
        };
        assert!(
            refusal("expect: confirmed", "expect: suspected")
                .starts_with("samples[0]: its marks give Confirmed")
        );
        assert!(refusal("[[refusal]]", "[[refusl]]").contains("there is no mark \"refusl\""));
        assert!(refusal("remedy:", "remdy:").contains("line"));
    }
}
