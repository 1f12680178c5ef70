//! Looking through one log for marks. It is split into lines only where a mark's text is found.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use memchr::{memchr, memchr_iter, memrchr};

use super::catalogue::{Catalogue, Issue, Mark, Sequel};
use super::time::{Moment, time_in};
use crate::diagnosis::Confidence;
use crate::text::one_line;

/// A line that is longer than this is scanned in pieces.
const BUFFER: usize = 256 << 10;
const QUOTED: usize = 420;
const MOST_SUBJECTS: usize = 50;

/// One issue in one log.
pub(crate) struct LogMatch {
    pub issue: usize,
    pub confidence: Confidence,
    pub source: String,
    pub evidence: Vec<String>,
    /// What the patterns' groups called `subject` have caught.
    pub subjects: BTreeSet<String>,
}

/// An issue's number, and the name of one of its marks.
type Key<'c> = (usize, &'c str);

#[derive(Default)]
struct Hits {
    /// The first line, and the one that ended its silence, each with its number.
    quoted: Vec<(u64, String)>,
    count: u64,
    subjects: BTreeSet<String>,
}

/// A line whose sequel has yet to come.
struct Pending<'c> {
    key: Key<'c>,
    mark: &'c Mark,
    time: Option<Moment>,
    quoted: (u64, String),
}

pub(crate) struct Scanner<'c> {
    catalogue: &'c Catalogue,
    hits: BTreeMap<Key<'c>, Hits>,
    pending: Vec<Pending<'c>>,
}

/// The part of a line around `at`.
fn quote(line: &str, at: usize) -> String {
    let latest = line.len().saturating_sub(QUOTED);
    let start = line.floor_char_boundary(at.saturating_sub(QUOTED / 3).min(latest));
    let end = line.floor_char_boundary(start + QUOTED);
    let before = if start > 0 { "…" } else { "" };
    let after = if end < line.len() { "…" } else { "" };
    format!("{before}{}{after}", &line[start..end])
}

impl<'c> Scanner<'c> {
    pub fn new(catalogue: &'c Catalogue) -> Self {
        Self {
            catalogue,
            hits: BTreeMap::new(),
            pending: Vec::new(),
        }
    }

    pub fn stream(&mut self, stream: &mut dyn Read) -> io::Result<()> {
        let mut buffer = vec![0; 16 << 10];
        let mut held = 0;
        let mut number = 1;
        loop {
            let count = match stream.read(&mut buffer[held..]) {
                Ok(count @ 1..) => count,
                ended => {
                    self.lines(&buffer[..held], number);
                    return ended.map(drop);
                }
            };
            let filled = held + count;
            let end = match memrchr(b'\n', &buffer[held..filled]) {
                Some(at) => held + at + 1,
                None if filled == BUFFER => filled,
                None => 0,
            };
            number = self.lines(&buffer[..end], number);
            buffer.copy_within(end..filled, 0);
            held = filled - end;
            // Most logs are small, and there are thousands.
            if filled == buffer.len() {
                buffer.resize(BUFFER, 0);
            }
        }
    }

    /// Takes whole lines, of which the first has this number. Returns the number of the next.
    fn lines(&mut self, mut text: &[u8], mut number: u64) -> u64 {
        let count = |text: &[u8]| memchr_iter(b'\n', text).count() as u64;
        while !text.is_empty() {
            // While a sequel is awaited, every line matters.
            let mut found = 0;
            if self.pending.is_empty() {
                match self.catalogue.texts.find(text) {
                    Some(mark) => found = mark.start(),
                    None => return number + count(text),
                }
            }
            let start = memrchr(b'\n', &text[..found]).map_or(0, |at| at + 1);
            let end = memchr(b'\n', &text[found..]).map_or(text.len(), |at| found + at + 1);
            number += count(&text[..start]);
            self.line(&text[start..end], number);
            number += count(&text[start..end]);
            text = &text[end..];
        }
        number
    }

    pub fn line(&mut self, bytes: &[u8], number: u64) {
        if self.pending.is_empty() && !self.catalogue.texts.is_match(bytes) {
            return;
        }
        let line = String::from_utf8_lossy(bytes.trim_ascii());
        self.follow(&line, number);
        let mut unescaped = None;
        for (index, issue) in self.catalogue.issues.iter().enumerate() {
            for (name, mark) in &issue.marks {
                let key = (index, name.as_str());
                if holds(&line, &mark.cancelled_by) {
                    self.hits.remove(&key);
                }
                let Some(at) = line.find(&mark.text) else {
                    continue;
                };
                let mut subject = None;
                if let Some(pattern) = &mark.pattern {
                    let unescaped = unescaped.get_or_insert_with(|| line.replace('\\', ""));
                    match pattern.captures(unescaped) {
                        Some(groups) => subject = groups.name("subject"),
                        None => continue,
                    }
                }
                let quoted = || (number, quote(&line, at));
                if mark.then.is_some() {
                    self.pending.retain(|pending| pending.key != key);
                    self.pending.push(Pending {
                        key,
                        mark,
                        time: time_in(bytes),
                        quoted: quoted(),
                    });
                    continue;
                }
                let subjects = &mut self.hit(key, || vec![quoted()]).subjects;
                if subjects.len() < MOST_SUBJECTS {
                    subjects.extend(subject.map(|name| one_line(name.as_str(), 253)));
                }
            }
        }
    }

    /// A line without a time is the rest of the one before it.
    fn follow(&mut self, line: &str, number: u64) {
        if self.pending.is_empty() {
            return;
        }
        let Some(time) = time_in(line.as_bytes()) else {
            return;
        };
        for mut pending in std::mem::take(&mut self.pending) {
            if holds(line, &pending.mark.echo) {
                pending.time = Some(time);
                self.pending.push(pending);
            } else if let Some(Sequel::SilenceSeconds(least)) = pending.mark.then
                && let Some(gap) = pending.time.and_then(|earlier| time.since(earlier))
                && gap >= least
            {
                // This line has no mark and could hold anything, so it is not quoted.
                let next = format!("the next line comes {} minutes later", gap / 60);
                self.hit(pending.key, || vec![pending.quoted, (number, next)]);
            }
        }
    }

    fn hit(&mut self, key: Key<'c>, quoted: impl FnOnce() -> Vec<(u64, String)>) -> &mut Hits {
        let hits = self.hits.entry(key).or_default();
        hits.count += 1;
        if hits.count == 1 {
            hits.quoted = quoted();
        }
        hits
    }

    /// Each issue of which some rule has all of its marks. Evidence will call the log `source`.
    pub fn finish(mut self, source: &str) -> Vec<LogMatch> {
        for pending in std::mem::take(&mut self.pending) {
            if matches!(pending.mark.then, Some(Sequel::End)) {
                self.hit(pending.key, || vec![pending.quoted]);
            }
        }
        let issues = self.catalogue.issues.iter().enumerate();
        let found = issues.filter_map(|(index, issue)| self.match_of(index, issue, source));
        found.collect()
    }

    fn match_of(&self, index: usize, issue: &Issue, source: &str) -> Option<LogMatch> {
        let hits_of = |name| self.hits.get(&(index, name));
        let is_met = |rule: &Vec<String>| {
            rule.iter()
                .all(|name| self.hits.contains_key(&(index, name)))
        };
        let confidence = if issue.confirmed.iter().any(is_met) {
            Confidence::Confirmed
        } else if issue.suspected.iter().any(is_met) {
            Confidence::Suspected
        } else {
            return None;
        };
        let mut lines = BTreeMap::new();
        let mut subjects = BTreeSet::new();
        for hits in issue.marks.keys().map(String::as_str).filter_map(hits_of) {
            subjects.extend(hits.subjects.clone());
            for (number, text) in &hits.quoted {
                let mut line = match number {
                    0 => format!("{source}: {text}"),
                    _ => format!("{source}:{number}: {text}"),
                };
                if hits.count > 1 {
                    line += &format!(" ({} times)", hits.count);
                }
                lines.insert(number, line);
            }
        }
        Some(LogMatch {
            issue: index,
            confidence,
            source: source.into(),
            evidence: lines.into_values().collect(),
            subjects,
        })
    }
}

fn holds(line: &str, text: &Option<String>) -> bool {
    text.as_ref().is_some_and(|text| line.contains(text))
}
