//! Text of any kind. What people paste mixes prompts, YAML, JSON and logs, so each stretch is told by its first line.
//! Only what is not part of an object is scanned as a log, and so may be quoted.

use std::io::{BufRead, BufReader, Read};
use std::sync::LazyLock;

use anyhow::Result;
use regex::bytes::Regex;

use super::json;
use super::sink::Sink;
use super::yaml::Documents;
use crate::known::{Scanner, time_in};

/// A longer line is taken in pieces.
const LONGEST_LINE: u64 = 1 << 20;

/// A bracket on a line of its own, or with a field that only an object or a list starts with.
static JSON_START: LazyLock<Regex> = LazyLock::new(|| {
    let start = r#"^\s*(\[\s*|\{\s*|\[\s*\{\s*|(\[\s*)?\{\s*"(apiVersion|kind|metadata|items|data|stringData|spec|status)"\s*:\s*["{\[](?s-u:.*))$"#;
    Regex::new(start).expect("a test uses it")
});

fn file_name(name: &str) -> &str {
    name.rsplit(['/', '!']).next().unwrap_or(name)
}

pub(super) fn is_log(name: &str) -> bool {
    let parts: Vec<_> = file_name(name).split('.').collect();
    parts.iter().any(|part| matches!(*part, "log" | "logs"))
        && !parts
            .iter()
            .any(|part| matches!(*part, "yaml" | "yml" | "json"))
}

pub(super) fn read(sink: &mut Sink, stream: &mut dyn Read) -> Result<()> {
    let mut scanner = Scanner::new(sink.catalogue());
    let mut start = Vec::new();
    stream.take(16).read_to_end(&mut start)?;
    let is_object = ["apiVersion:", "{\n", "{\r", "{\"apiVersion\""]
        .iter()
        .any(|it| start.starts_with(it.as_bytes()));
    let mut stream = start.as_slice().chain(stream);
    let outcome = match is_log(&sink.name) && !is_object {
        true => scanner.stream(&mut stream).map_err(Into::into),
        false => read_mixed(
            sink,
            &mut scanner,
            BufReader::with_capacity(1 << 16, stream),
        ),
    };
    sink.harvest.sightings.extend(scanner.finish(&sink.name));
    outcome
}

fn read_mixed<'c>(
    sink: &mut Sink<'c>,
    scanner: &mut Scanner<'c>,
    mut reader: impl BufRead,
) -> Result<()> {
    let ending = file_name(&sink.name)
        .rsplit('.')
        .next()
        .unwrap_or_default()
        .to_lowercase();
    let (is_yaml, is_clock) = (
        matches!(&*ending, "yaml" | "yml"),
        file_name(&sink.name) == "timestamp",
    );
    let (mut documents, mut line, mut number) = (Documents::new(is_yaml), Vec::new(), 1);
    // `kubectl cluster-info dump` marks the logs that it prints between its objects.
    let mut is_in_log = false;
    while !line.is_empty()
        || reader
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)?
            > 0
    {
        if line.starts_with(b"==== END logs") {
            let ended = std::mem::replace(scanner, Scanner::new(sink.catalogue()));
            sink.harvest.sightings.extend(ended.finish(&sink.name));
        }
        is_in_log = line.starts_with(b"==== START logs")
            || (is_in_log && !line.starts_with(b"==== END logs"));
        if !is_in_log && documents.take(sink, &line, number)? {
        } else if !is_in_log
            && line
                .trim_ascii_start()
                .first()
                .is_some_and(|it| b"[{".contains(it))
            && JSON_START.is_match(&line)
        {
            let mut rest = line.as_slice();
            number = json::read(sink, (&mut rest).chain(&mut reader), number)?;
            line.drain(..line.len() - rest.len());
            if JSON_START.is_match(&line) {
                continue;
            }
        } else if let Some(time) = time_in(&line[..if is_clock { line.len() } else { 0 }]) {
            // must-gather's own note of its time, in a zone that may not be UTC.
            let is_utc = line.windows(5).any(|it| it == b"+0000");
            jiff::Timestamp::from_second(time.second)
                .into_iter()
                .filter(|_| is_utc)
                .for_each(|time| sink.facts().saw_time(time, true));
        } else {
            scanner.line(&line, number);
        }
        number += u64::from(line.ends_with(b"\n"));
        line.clear();
    }
    documents.finish(sink)
}
