//! Where the time of a cluster's last operations went.

use askama::Template;
use jiff::Timestamp;
use windlass_explain::chart::{Bar, Chart};

use super::tabs::Tab;
use crate::html::{Answer, Html, parts};
use crate::visit::{Target, Visitor};

#[derive(Template)]
#[template(path = "cluster/timeline.html")]
struct Timeline<'a> {
    /// The newest first.
    charts: Vec<Chart<'a>>,
}

/// Where a bar begins and how wide it is, in percent.
fn place(chart: &Chart, bar: &Bar) -> (String, String) {
    let width = (bar.seconds / chart.seconds * 100.0).max(0.6);
    let from = (bar.from / chart.seconds * 100.0).min(100.0 - width);
    (format!("{from:.1}%"), format!("{width:.1}%"))
}

fn length(seconds: &f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

pub(crate) async fn timeline(visitor: Visitor, Target(subject): Target) -> Answer {
    let cluster = visitor.cluster(&subject).await?;
    let operations = visitor.connection(None).await?.timeline(&subject).await?;
    let charts = operations
        .iter()
        .rev()
        .map(|operation| Chart::of(operation, Timestamp::now()));
    let content = Html::of(Timeline {
        charts: charts.collect(),
    });
    Tab::Timeline.page(&visitor, &cluster, content).await
}
