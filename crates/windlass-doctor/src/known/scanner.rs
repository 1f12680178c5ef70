//! Looking through one log for marks. Lines are told apart only where the text of a mark has been found.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{
    Read, {self},
};

use memchr::{memchr, memchr_iter, memrchr};

use super::time::Moment;
use super::{Catalogue, Mark, Sequel, time_in};
use crate::Confidence;

/// A line that is longer than this is scanned in pieces.
const BUFFER: usize = 256 << 10;
const QUOTED: usize = 420;
const MOST_SUBJECTS: usize = 50;

/// One issue in one log.
pub(crate) struct Sighting {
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
    let start = line.floor_char_boundary(
        at.min(line.len().saturating_sub(QUOTED))
            .min(at.saturating_sub(QUOTED / 3)),
    );
    let end = line.floor_char_boundary(start + QUOTED);
    format!(
        "{}{}{}",
        if start > 0 { "…" } else { "" },
        &line[start..end],
        if end < line.len() { "…" } else { "" }
    )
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
        let (mut buffer, mut held, mut number) = (vec![0; 16 << 10], 0, 1);
        loop {
            let count = match stream.read(&mut buffer[held..]) {
                Ok(count @ 1..) => count,
                ended => {
                    self.lines(&buffer[..held], number);
                    return ended.map(drop);
                }
            };
            let filled = held + count;
            let end = memrchr(b'\n', &buffer[held..filled])
                .map(|at| held + at + 1)
                .or((filled == BUFFER).then_some(filled))
                .unwrap_or(0);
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
            let found = if self.pending.is_empty() {
                self.catalogue.texts.find(text).map(|it| it.start())
            } else {
                Some(0)
            };
            let Some(found) = found else {
                return number + count(text);
            };
            let start = memrchr(b'\n', &text[..found]).map_or(0, |at| at + 1);
            let end = memchr(b'\n', &text[found..]).map_or(text.len(), |at| found + at + 1);
            number += count(&text[..start]);
            self.line(&text[start..end], number);
            (number, text) = (number + count(&text[start..end]), &text[end..]);
        }
        number
    }

    pub fn line(&mut self, bytes: &[u8], number: u64) {
        if self.pending.is_empty() && !self.catalogue.texts.is_match(bytes) {
            return;
        }
        let line = String::from_utf8_lossy(bytes.trim_ascii());
        self.follow(&line, number);
        let mut plain = None;
        for (index, issue) in self.catalogue.issues.iter().enumerate() {
            for (name, mark) in &issue.marks {
                if mark
                    .cancelled_by
                    .as_ref()
                    .is_some_and(|text| line.contains(text))
                {
                    self.hits.remove(&(index, name));
                }
                let Some(at) = line.find(&mark.text) else {
                    continue;
                };
                let plain = plain.get_or_insert_with(|| line.replace('\\', ""));
                let caught = mark.pattern.as_ref().map(|pattern| pattern.captures(plain));
                let (key, quoted) = ((index, name.as_str()), || (number, quote(&line, at)));
                match caught {
                    Some(None) => {}
                    _ if mark.then.is_some() => {
                        self.pending.retain(|pending| pending.key != key);
                        self.pending.push(Pending {
                            key,
                            mark,
                            time: time_in(bytes),
                            quoted: quoted(),
                        });
                    }
                    caught => self.hit(
                        key,
                        || vec![quoted()],
                        caught
                            .flatten()
                            .and_then(|it| it.name("subject"))
                            .map(|it| it.as_str()),
                    ),
                }
            }
        }
    }

    /// A line without a time is the rest of the one before it.
    fn follow(&mut self, line: &str, number: u64) {
        let Some(time) = Some(line)
            .filter(|_| !self.pending.is_empty())
            .and_then(|line| time_in(line.as_bytes()))
        else {
            return;
        };
        for pending in std::mem::take(&mut self.pending) {
            match (
                pending.mark.then,
                pending.time.and_then(|earlier| time.since(earlier)),
            ) {
                _ if pending
                    .mark
                    .echo
                    .as_ref()
                    .is_some_and(|echo| line.contains(echo)) =>
                {
                    self.pending.push(Pending {
                        time: Some(time),
                        ..pending
                    });
                }
                (Some(Sequel::SilenceSeconds(least)), Some(gap)) if gap >= least => {
                    // This line has no mark, and could hold anything.
                    let next = (
                        number,
                        format!("the next line comes {} minutes later", gap / 60),
                    );
                    self.hit(pending.key, || vec![pending.quoted, next], None);
                }
                _ => {}
            }
        }
    }

    fn hit(
        &mut self,
        key: Key<'c>,
        quoted: impl FnOnce() -> Vec<(u64, String)>,
        subject: Option<&str>,
    ) {
        let hits = self.hits.entry(key).or_default();
        hits.count += 1;
        if hits.count == 1 {
            hits.quoted = quoted();
        }
        hits.subjects.extend(
            subject
                .filter(|_| hits.subjects.len() < MOST_SUBJECTS)
                .map(|it| crate::diagnosis::tidy(it, 253)),
        );
    }

    /// Each issue of which some rule has all of its marks. `source` is what evidence is to call the log.
    pub fn finish(mut self, source: &str) -> Vec<Sighting> {
        for pending in std::mem::take(&mut self.pending)
            .into_iter()
            .filter(|it| matches!(it.mark.then, Some(Sequel::End)))
        {
            self.hit(pending.key, || vec![pending.quoted], None);
        }
        let sightings = self
            .catalogue
            .issues
            .iter()
            .enumerate()
            .filter(|_| !self.hits.is_empty())
            .filter_map(|(index, issue)| {
                let holds = |rules: &[Vec<String>]| {
                    rules.iter().any(|rule| {
                        rule.iter()
                            .all(|name| self.hits.contains_key(&(index, name)))
                    })
                };
                let rules = [
                    (&issue.confirmed, Confidence::Confirmed),
                    (&issue.suspected, Confidence::Suspected),
                ];
                let (_, confidence) = rules.into_iter().find(|(rules, _)| holds(rules))?;
                let hits = || {
                    self.hits
                        .iter()
                        .filter(|((of, _), _)| *of == index)
                        .map(|(_, hits)| hits)
                };
                let lines = BTreeMap::from_iter(hits().flat_map(|it| {
                    it.quoted
                        .iter()
                        .map(|(number, text)| (*number, (text, it.count)))
                }));
                let evidence = lines.into_iter().map(|(number, (text, count))| {
                    let place = if number > 0 {
                        format!("{source}:{number}")
                    } else {
                        source.into()
                    };
                    format!(
                        "{place}: {text}{}",
                        if count > 1 {
                            format!(" ({count} times)")
                        } else {
                            String::new()
                        }
                    )
                });
                let subjects = hits().flat_map(|it| it.subjects.clone()).collect();
                Some(Sighting {
                    issue: index,
                    confidence,
                    source: source.into(),
                    evidence: evidence.collect(),
                    subjects,
                })
            });
        sightings.collect()
    }
}
