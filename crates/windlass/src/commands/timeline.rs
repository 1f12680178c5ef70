//! `status --timeline`: where the time of a cluster's last operations went.

use anyhow::Result;
use jiff::Timestamp;
use windlass_api::operator::{Operation, Span};
use windlass_api::{Kind, Name, Subject};
use windlass_system::tls::send;

use crate::output::{print, table};
use crate::session::{Place, Session, path};

const WIDTH: f64 = 40.0;

pub async fn run(place: Place, cluster: &Name) -> Result<()> {
    let (session, subject) = (place.open().await?, place.subject(Kind::Cluster, cluster));
    session.get(&subject).await?;
    print(of(&session, &subject).await?);
    Ok(())
}

pub async fn of(session: &Session, cluster: &Subject) -> Result<String> {
    let request = session
        .hub()?
        .get(&path(cluster, "timeline"))
        .timeout(std::time::Duration::from_secs(30));
    let operations: Vec<Operation> = send(request).await?.json().await?;
    let drawn = Vec::from_iter(
        operations
            .iter()
            .map(|operation| draw(cluster, operation, Timestamp::now())),
    );
    Ok(if drawn.is_empty() {
        format!("{cluster} has begun no wait since the hub started.")
    } else {
        drawn.join("\n")
    })
}

fn draw(cluster: &Subject, Operation { spans, dropped }: &Operation, now: Timestamp) -> String {
    let start = spans.iter().map(|span| span.began).min().unwrap_or(now);
    let seconds = |time: Option<Timestamp>| time.unwrap_or(now).duration_since(start).as_secs_f64();
    let whole = spans
        .iter()
        .map(|span| seconds(span.ended))
        .fold(0.001, f64::max);
    let row = |span: &Span| {
        let (from, to) = (seconds(Some(span.began)), seconds(span.ended));
        let first = (from / whole * WIDTH).round().min(WIDTH - 1.0);
        let length = ((to / whole * WIDTH).round() - first).max(1.0);
        let bar = " ".repeat(first as usize)
            + &"█".repeat(length as usize)
            + if span.ended.is_none() { "…" } else { "" };
        vec![
            span.waiter.clone(),
            span.on.as_ref().unwrap_or(&span.code).clone(),
            format!("{:>7.1}s", to - from),
            bar,
        ]
    };
    let is_visible = |span: &&Span| {
        span.ended.is_none()
            || seconds(span.ended) - seconds(Some(span.began)) >= whole / WIDTH / 2.0
    };
    let mut ordered = Vec::from_iter(spans.iter().filter(is_visible));
    ordered.sort_by_key(|span| spans.iter().position(|first| first.waiter == span.waiter));
    let state = if spans.iter().any(|span| span.ended.is_none()) {
        " so far"
    } else {
        ""
    };
    let rest = if *dropped > 0 {
        format!("and {dropped} earlier waits\n")
    } else {
        String::new()
    };
    format!(
        "{cluster}: {whole:.1}s{state}, from {start:.0}\n{}{rest}",
        table(&Vec::from_iter(ordered.into_iter().map(row)))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wait_that_would_show_is_a_bar_beside_those_of_the_same_object() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let span = |waiter: &str, code: &str, began, ended: Option<i64>| Span {
            waiter: waiter.into(),
            code: code.into(),
            on: None,
            began: at(began),
            ended: ended.map(at),
        };
        let spans = vec![
            span("a", "First", 0, Some(2)),
            span("b", "Next", 1, Some(2)),
            span("b", "Brief", 2, Some(2)),
            span("a", "Last", 36, None),
        ];
        let drawn = draw(
            &Subject::new(Kind::Cluster, None, &Name::fixed("c")),
            &Operation { spans, dropped: 0 },
            at(40),
        );
        let last = format!("a   Last        4.0s   {:36}████…", "");
        let expected = [
            "cluster/c: 40.0s so far, from 1970-01-01T00:00:00Z",
            "a   First       2.0s   ██",
            &last,
            "b   Next        1.0s    █",
        ];
        assert_eq!(Vec::from_iter(drawn.lines()), expected);
    }
}
