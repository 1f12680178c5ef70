//! A cluster's last operations as bars.

use jiff::Timestamp;
use windlass_api::Subject;
use windlass_api::operator::Operation;
use windlass_explain::chart::Chart;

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
    let chart = Chart::of(operation, now);
    let column = |seconds: f64| (seconds / chart.seconds * WIDTH).round();
    let mut rows = Vec::new();
    for bar in &chart.bars {
        let first = column(bar.from).min(WIDTH - 1.0);
        let columns = (column(bar.from + bar.seconds) - first).max(1.0);
        let mut drawn = " ".repeat(first as usize) + &"█".repeat(columns as usize);
        if bar.span.ended.is_none() {
            drawn += "…";
        }
        let length = format!("{:>7.1}s", bar.seconds);
        rows.push(vec![
            bar.span.waiter.to_string(),
            bar.label(),
            length,
            drawn,
        ]);
    }
    let state = if chart.is_under_way { " so far" } else { "" };
    let (seconds, start) = (chart.seconds, chart.start);
    let mut text = format!("{cluster}: {seconds:.1}s{state}, from {start:.0}\n") + &table(&rows);
    if chart.dropped > 0 {
        text += &format!("and {} earlier waits\n", chart.dropped);
    }
    text
}

#[cfg(test)]
mod tests {
    use windlass_api::operator::Span;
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
