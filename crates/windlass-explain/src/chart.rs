//! One operation of a timeline as bars.

use jiff::Timestamp;
use windlass_api::operator::{Operation, Span};

/// A wait that has ended is left out if it took less than this part of its operation.
const SMALLEST: f64 = 1.0 / 80.0;

/// One operation.
pub struct Chart<'o> {
    /// When it began.
    pub start: Timestamp,
    /// How long it took, or has taken so far.
    pub seconds: f64,
    /// Whether something still waits.
    pub is_under_way: bool,
    /// Its waits, those of one object together.
    pub bars: Vec<Bar<'o>>,
    /// How many earlier waits have been forgotten.
    pub dropped: usize,
}

/// One wait.
pub struct Bar<'o> {
    /// The wait.
    pub span: &'o Span,
    /// How many seconds after the operation's start it began.
    pub from: f64,
    /// How many seconds it took, or has taken so far.
    pub seconds: f64,
}

impl<'o> Chart<'o> {
    /// The operation as it is at that time.
    pub fn of(Operation { spans, dropped }: &'o Operation, now: Timestamp) -> Self {
        let start = spans.iter().map(|span| span.began).min().unwrap_or(now);
        let bar = |span: &'o Span| Bar {
            span,
            from: span.began.duration_since(start).as_secs_f64(),
            seconds: (span.ended.unwrap_or(now).duration_since(span.began)).as_secs_f64(),
        };
        let mut bars = Vec::from_iter(spans.iter().map(bar));
        let ends = bars.iter().map(|bar| bar.from + bar.seconds);
        let seconds = ends.fold(0.001, f64::max);
        bars.retain(|bar| bar.span.ended.is_none() || bar.seconds >= seconds * SMALLEST);
        bars.sort_by_key(|bar| {
            spans
                .iter()
                .position(|first| first.waiter == bar.span.waiter)
        });
        Self {
            start,
            seconds,
            is_under_way: spans.iter().any(|span| span.ended.is_none()),
            bars,
            dropped: *dropped,
        }
    }
}

impl Bar<'_> {
    /// The Host or Release that it waited for, or else its code.
    pub fn label(&self) -> String {
        let Span { on, code, .. } = self.span;
        on.as_ref().map_or(code.to_string(), ToString::to_string)
    }
}
