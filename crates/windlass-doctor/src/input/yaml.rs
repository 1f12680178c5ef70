//! Cutting YAML into documents and the items of lists, line by line. So a list of any size takes little memory, an
//! item that is corrupt costs only itself, and each has its line.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::Result;
use regex::bytes::Regex;
use serde_json::{Value, json};

use super::LARGEST_OBJECT;
use super::sink::Sink;

static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^(- +)?["']?([a-z][A-Za-z0-9]*)["']? *:(\s|$)"#).expect("a test uses it")
});
/// The fields by which an object is known among other text.
const TELLING: [&str; 7] = [
    "apiVersion",
    "kind",
    "metadata",
    "items",
    "data",
    "stringData",
    "spec",
];

pub(super) struct Documents {
    /// Whether the file's name says that all of it is YAML.
    is_yaml: bool,
    open: Option<Document>,
    /// Whether the last line was a piece of a longer one.
    is_mid_line: bool,
}

#[derive(Default)]
struct Document {
    /// How far all of it is indented.
    margin: usize,
    fields: BTreeSet<Vec<u8>>,
    head: Piece,
    /// While its items are being read: how far they are indented, once that is known.
    items: Option<Option<usize>>,
    item: Piece,
}

#[derive(Default)]
struct Piece {
    line: u64,
    text: Vec<u8>,
}

impl Piece {
    fn push(&mut self, text: &[u8], line: u64) {
        if self.text.is_empty() {
            self.line = line;
        }
        if self.text.len() <= LARGEST_OBJECT {
            self.text.extend(text);
        }
    }

    fn parse(&self) -> Result<Value, String> {
        let options = serde_saphyr::options! {
            strict_booleans: true,
            with_snippet: false,
            duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
            non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 50_000 },
            budget: serde_saphyr::budget! { max_depth: 100, enforce_alias_anchor_ratio: false },
        };
        if self.text.len() > LARGEST_OBJECT {
            return Err(format!(
                "the object at line {} is larger than 8 MiB",
                self.line
            ));
        }
        // troubleshoot.sh redacts YAML as plain text, which leaves false aliases and repeated keys.
        let text = String::from_utf8_lossy(&self.text).replace("***HIDDEN***", "HIDDEN");
        serde_saphyr::from_str_with_options(&text, options).map_err(|error| {
            let line = self.line + error.location().map_or(0, |at| at.line().saturating_sub(1));
            format!(
                "its YAML is not valid, or is too complex, at line {line}; that object was left out"
            )
        })
    }

    fn flush(&mut self, sink: &mut Sink, list: &Value) -> Result<()> {
        let piece = std::mem::take(self);
        match if piece.text.is_empty() {
            Ok(Value::Null)
        } else {
            piece.parse()
        } {
            Ok(Value::Array(items)) => items
                .into_iter()
                .try_for_each(|item| sink.take(item, list, piece.line))?,
            Ok(object) => sink.take(object, list, piece.line)?,
            Err(reason) => sink.harvest.cannot_read(&sink.name, reason),
        }
        Ok(())
    }
}

impl Document {
    fn flush_item(&mut self, sink: &mut Sink) -> Result<()> {
        let is_typed = self.fields.contains(&b"kind"[..]) && !self.item.text.is_empty();
        let list = if is_typed {
            self.head.parse().unwrap_or_default()
        } else {
            json!({})
        };
        self.item.flush(sink, &list)
    }

    /// `text` is without the margin.
    fn push(
        &mut self,
        sink: &mut Sink,
        text: &[u8],
        field: Option<&[u8]>,
        line: u64,
    ) -> Result<()> {
        let (indent, content) = (
            text.len() - text.trim_ascii_start().len(),
            text.trim_ascii(),
        );
        if let Some(field) = field {
            self.flush_item(sink)?;
            self.fields.insert(field.into());
            self.items = (content == b"items:").then_some(None);
        } else if (content == b"-" || content.starts_with(b"- "))
            && let Some(at) = &mut self.items
            && *at.get_or_insert(indent) == indent
        {
            self.flush_item(sink)?;
        }
        let is_of_item = self.items.is_some_and(|indent| indent.is_some());
        if is_of_item {
            self.item.push(text, line)
        } else {
            self.head.push(text, line)
        }
        Ok(())
    }
}

impl Documents {
    pub fn new(is_yaml: bool) -> Self {
        Self {
            is_yaml,
            open: None,
            is_mid_line: false,
        }
    }

    /// Says whether the line is YAML's.
    pub fn take(&mut self, sink: &mut Sink, text: &[u8], line: u64) -> Result<bool> {
        let is_rest = std::mem::replace(&mut self.is_mid_line, !text.ends_with(b"\n"));
        let content = text.trim_ascii_start();
        let indent = text.len() - content.len();
        if let Some(document) = &mut self.open {
            let is_inner = indent > document.margin
                || content.is_empty()
                || content.starts_with(b"#")
                || content.starts_with(b"- ");
            if is_rest || is_inner || content.trim_ascii() == b"-" {
                let margin = if is_rest || content.is_empty() {
                    0
                } else {
                    indent.min(document.margin)
                };
                return document
                    .push(sink, &text[margin..], None, line)
                    .map(|()| true);
            }
        }
        let may_be_field = content
            .first()
            .is_some_and(|first| first.is_ascii_lowercase() || b"-\"'".contains(first));
        let found = may_be_field.then(|| FIELD.captures(content)).flatten();
        let found =
            found.filter(|it| self.is_yaml || !matches!(&it[2], b"error" | b"warning" | b"panic"));
        let (is_item, field) = found.map_or((false, None), |it| {
            (it.get(1).is_some(), it.get(2).map(|it| it.as_bytes()))
        });
        // Two outputs that are pasted one after the other have nothing between them.
        if self.open.as_ref().is_some_and(|it| {
            field.is_none_or(|field| it.fields.contains(field)) || (it.fields.is_empty())
        }) {
            self.finish(sink)?;
        }
        let is_telling = field
            .is_some_and(|field| self.is_yaml || TELLING.iter().any(|it| it.as_bytes() == field));
        if self.open.is_none() && is_telling {
            self.open = Some(Document {
                margin: indent,
                items: is_item.then_some(None),
                ..Document::default()
            });
        } else if self.open.is_none()
            && self.is_yaml
            && content.starts_with(b"{")
            && !content[1..].trim_ascii().is_empty()
            && !content.starts_with(b"{\"")
        {
            self.open = Some(Document {
                margin: indent,
                ..Document::default()
            });
        }
        match &mut self.open {
            Some(document) => document
                .push(sink, content, field.filter(|_| !is_item), line)
                .map(|()| true),
            // Stray lines of a YAML file may be what is left of a Secret.
            None => Ok(self.is_yaml && !content.starts_with(b"{") && !content.starts_with(b"[")),
        }
    }

    pub fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        let Some(mut document) = self.open.take() else {
            return Ok(());
        };
        document.flush_item(sink)?;
        document.head.flush(sink, &Value::Null)
    }
}
