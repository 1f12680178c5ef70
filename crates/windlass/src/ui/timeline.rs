//! A cluster's last operations as bars.

use jiff::Timestamp;
use windlass_api::Subject;
use windlass_api::operator::{Operation, Span};

use super::output::table;

const WIDTH: f64 = 40.0;

pub fn draw(cluster: &Subject, operations: &[Operation]) -> String {
    if operations.is_empty() {
        return format!("{cluster} has begun no wait since the hub started.");
    }
    let draw = |operation| draw_operation(cluster, operation, Timestamp::now());
    Vec::from_iter(operations.iter().map(draw)).join("\n")
}

fn draw_operation(cluster: &Subject, operation: &Operation, now: Timestamp) -> String {
    let Operation { spans, dropped } = operation;
    let start = spans.iter().map(|span| span.began).min().unwrap_or(now);
    let seconds = |time: Timestamp| time.duration_since(start).as_secs_f64();
    let end_of = |span: &Span| seconds(span.ended.unwrap_or(now));
    let whole = spans.iter().map(end_of).fold(0.001, f64::max);
    let mut ordered = Vec::from_iter(spans);
    ordered.sort_by_key(|span| spans.iter().position(|first| first.waiter == span.waiter));
    let mut rows = Vec::new();
    for span in ordered {
        let length = end_of(span) - seconds(span.began);
        if span.ended.is_some() && length < whole / WIDTH / 2.0 {
            continue;
        }
        let first = (seconds(span.began) / whole * WIDTH)
            .round()
            .min(WIDTH - 1.0);
        let columns = ((end_of(span) / whole * WIDTH).round() - first).max(1.0);
        let mut bar = " ".repeat(first as usize) + &"█".repeat(columns as usize);
        if span.ended.is_none() {
            bar += "…";
        }
        let what = span
            .on
            .as_ref()
            .map_or(span.code.to_string(), ToString::to_string);
        let length = format!("{length:>7.1}s");
        rows.push(vec![span.waiter.to_string(), what, length, bar]);
    }
    let is_under_way = spans.iter().any(|span| span.ended.is_none());
    let state = if is_under_way { " so far" } else { "" };
    let mut text = format!("{cluster}: {whole:.1}s{state}, from {start:.0}\n") + &table(&rows);
    if *dropped > 0 {
        text += &format!("and {dropped} earlier waits\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use windlass_api::{Code, Kind, Name};

    use super::*;

    #[test]
    fn each_wait_that_would_show_is_a_bar_beside_those_of_the_same_object() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let span = |waiter: &str, code, began, ended: Option<i64>| Span {
            waiter: waiter.parse().unwrap(),
            code,
            on: None,
            began: at(began),
            ended: ended.map(at),
        };
        let spans = vec![
            span("host/a", Code::Draining, 0, Some(2)),
            span("host/b", Code::Wiping, 1, Some(2)),
            span("host/b", Code::Rebooting, 2, Some(2)),
            span("host/a", Code::Tuning, 36, None),
        ];
        let cluster = Subject::new(Kind::Cluster, None, &Name::fixed("c"));
        let drawn = draw_operation(&cluster, &Operation { spans, dropped: 0 }, at(40));
        let last = format!("host/a   Tuning         4.0s   {:36}████…", "");
        let expected = [
            "cluster/c: 40.0s so far, from 1970-01-01T00:00:00Z",
            "host/a   Draining       2.0s   ██",
            &last,
            "host/b   Wiping         1.0s    █",
        ];
        assert_eq!(Vec::from_iter(drawn.lines()), expected);
    }
}
