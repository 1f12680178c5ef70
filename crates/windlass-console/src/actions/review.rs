//! The page that shows what an action would do, before it is done.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use askama::Template;
use futures::future::OptionFuture;
use similar::{ChangeTag, TextDiff};
use windlass_api::forecast::{Forecast, Step, Verb};
use windlass_api::{Finding, Name, Severity};

use super::action::{Plan, Text};
use super::form::Form;
use crate::html::Page;
use crate::html::parts::{self, Tone};
use crate::visit::Visitor;

/// The field in which a name is typed to confirm.
pub(super) const TYPED: &str = "typed";

/// More are folded away, so that what would wait and the buttons stay in sight.
const MOST_STEPS: usize = 20;

#[derive(Template)]
#[template(path = "review.html")]
struct Review<'a> {
    form: &'a Form,
    verb: String,
    command: String,
    notes: Vec<String>,
    manifest: Option<String>,
    /// Each line of a change, with the sign that it starts with.
    diff: Vec<(char, String)>,
    forecast: Option<Result<Forecast, String>>,
    checks: Option<Result<Vec<Finding>, String>>,
    name_to_type: Option<Name>,
    mistyped: Option<&'a str>,
}

impl Review<'_> {
    fn tone(&self, step: &Step) -> Tone {
        match step.action {
            Verb::Delete => Tone::Bad,
            verb if verb.disrupts() => Tone::Warning,
            Verb::Create => Tone::Good,
            _ => Tone::Plain,
        }
    }

    fn is_held(&self) -> bool {
        let findings = self.checks.iter().flatten().flatten();
        findings
            .into_iter()
            .any(|finding| finding.severity > Severity::Info)
    }
}

/// `mistyped` is what the user has typed in place of the name.
pub(super) async fn page(
    visitor: &Visitor,
    form: &Form,
    plan: Plan,
    mistyped: Option<&str>,
) -> Page {
    let forecast = async {
        visitor
            .connection(None)
            .await?
            .forecast(&plan.changes)
            .await
    };
    let forecast = OptionFuture::from((!plan.changes.is_empty()).then_some(forecast));
    let (forecast, checks) = tokio::join!(forecast, OptionFuture::from(plan.checks));
    let may_delete = match &forecast {
        Some(Ok(forecast)) => {
            !forecast.complete
                || forecast
                    .steps
                    .iter()
                    .any(|step| step.action == Verb::Delete && !step.under_way)
        }
        Some(Err(_)) => true,
        None => false,
    };
    let (manifest, diff) = match plan.text {
        Some(Text::New(manifest)) => (Some(manifest), Vec::new()),
        Some(Text::Changed { before, after }) => (None, diff(&before, &after)),
        None => (None, Vec::new()),
    };
    let review = Review {
        form,
        verb: plan.verb,
        command: plan.command,
        notes: plan.notes,
        manifest,
        diff,
        forecast: forecast.map(in_words),
        checks: checks.map(in_words),
        name_to_type: plan
            .name
            .filter(|_| plan.destroys || may_delete || mistyped.is_some()),
        mistyped,
    };
    Page::new(&form.title, form.section, review)
}

/// How many steps there are of each kind, the gravest first.
fn tally(forecast: &Forecast) -> String {
    let mut counts = BTreeMap::<Verb, usize>::new();
    for step in &forecast.steps {
        *counts.entry(step.action).or_default() += 1;
    }
    Vec::from_iter(
        counts
            .iter()
            .rev()
            .map(|(verb, count)| format!("{verb} {count}")),
    )
    .join(", ")
}

fn in_words<T>(outcome: Result<T>) -> Result<T, String> {
    outcome.map_err(|error| format!("{error:#}"))
}

/// The lines that differ, with three on each side.
fn diff(before: &str, after: &str) -> Vec<(char, String)> {
    let mut config = TextDiff::configure();
    let diff = config
        .timeout(Duration::from_millis(200))
        .diff_lines(before, after);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(3) {
        if !lines.is_empty() {
            lines.push((' ', "…".into()));
        }
        for change in group
            .iter()
            .flat_map(|operation| diff.iter_changes(operation))
        {
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            lines.push((sign, change.value().trim_end().into()));
        }
    }
    lines
}
