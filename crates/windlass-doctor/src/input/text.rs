//! Text of any kind. What people paste mixes prompts, YAML, JSON and logs, so each stretch is told
//! by its first line. Only what is not part of an object is scanned as a log, and so may be quoted.

use std::io::{BufRead, BufReader, Read};
use std::sync::LazyLock;

use anyhow::Result;
use jiff::Timestamp;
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
    let has = |words: &[&str]| file_name(name).split('.').any(|part| words.contains(&part));
    has(&["log", "logs"]) && !has(&["yaml", "yml", "json"])
}

fn starts_json(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [b'[' | b'{', ..]) && JSON_START.is_match(line)
}

pub(super) fn read(sink: &mut Sink, stream: &mut dyn Read) -> Result<()> {
    let mut scanner = Scanner::new(sink.catalogue());
    let mut start = Vec::new();
    stream.take(16).read_to_end(&mut start)?;
    let openings = ["apiVersion:", "{\n", "{\r", "{\"apiVersion\""].map(str::as_bytes);
    let is_object = openings.iter().any(|opening| start.starts_with(opening));
    let mut stream = start.as_slice().chain(stream);
    let outcome = if is_log(&sink.name) && !is_object {
        scanner.stream(&mut stream).map_err(Into::into)
    } else {
        let reader = BufReader::with_capacity(1 << 16, stream);
        read_mixed(sink, &mut scanner, reader)
    };
    sink.collected.matches.extend(scanner.finish(&sink.name));
    outcome
}

fn read_mixed<'c>(
    sink: &mut Sink<'c>,
    scanner: &mut Scanner<'c>,
    mut reader: impl BufRead,
) -> Result<()> {
    let name = file_name(&sink.name);
    // must-gather notes its own time in this file, in a zone that may not be UTC.
    let is_clock = name == "timestamp";
    let ending = name.rsplit('.').next().unwrap_or_default().to_lowercase();
    let mut documents = Documents::new(ending == "yaml" || ending == "yml");
    let mut line = Vec::new();
    let mut number = 1;
    // `kubectl cluster-info dump` marks the logs that it prints between its objects.
    let mut is_in_log = false;
    loop {
        let mut piece = reader.by_ref().take(LONGEST_LINE);
        if line.is_empty() && piece.read_until(b'\n', &mut line)? == 0 {
            return documents.finish(sink);
        }
        if line.starts_with(b"==== END logs") {
            let ended = std::mem::replace(scanner, Scanner::new(sink.catalogue()));
            sink.collected.matches.extend(ended.finish(&sink.name));
            is_in_log = false;
        }
        is_in_log |= line.starts_with(b"==== START logs");
        if !is_in_log && documents.take(sink, &line, number)? {
            // It was a line of YAML.
        } else if !is_in_log && starts_json(&line) {
            let mut rest = line.as_slice();
            number = json::read(sink, (&mut rest).chain(&mut reader), number)?;
            line.drain(..line.len() - rest.len());
            if starts_json(&line) {
                continue;
            }
        } else if is_clock && let Some(time) = time_in(&line) {
            let is_utc = line.windows(5).any(|zone| zone == b"+0000");
            if is_utc && let Ok(time) = Timestamp::from_second(time.second) {
                sink.facts().saw_time(time, true);
            }
        } else {
            scanner.line(&line, number);
        }
        number += u64::from(line.ends_with(b"\n"));
        line.clear();
    }
}
