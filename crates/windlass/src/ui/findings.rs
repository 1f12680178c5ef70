//! Findings and forecasts as text.

use windlass_api::Finding;
use windlass_api::forecast::Forecast;

use super::output::{namespace_flag, table};

/// A finding's cause and code, with its evidence and its fix below.
pub fn draw(finding: &Finding) -> String {
    let Finding {
        cause, code, fix, ..
    } = finding;
    let evidence = evidence(finding, "   ");
    format!("{cause}   [{code}]\n{evidence}Fix: {fix}\n")
}

/// The lines of a finding's evidence, each behind `margin`.
pub fn evidence(finding: &Finding, margin: &str) -> String {
    let lines = finding.evidence.iter();
    lines.map(|line| format!("{margin}{line}\n")).collect()
}

pub fn draw_forecast(forecast: &Forecast) -> String {
    let mut rows = Vec::new();
    for step in &forecast.steps {
        let mut detail = step.detail.clone();
        if step.under_way {
            detail += " (also without this change)";
        }
        let subject = format!(
            "{}{}",
            step.subject,
            namespace_flag(step.namespace.as_ref())
        );
        rows.push(vec![step.action.to_string(), subject, detail.trim().into()]);
    }
    let mut text = table(&rows);
    if rows.is_empty() {
        text += "Nothing would change.\n";
    }
    for finding in &forecast.findings {
        let subject = &finding.subject;
        text += &format!("\nIt would then wait: {subject}: {}", draw(finding));
    }
    if !forecast.complete {
        text += "\nThere is more, which took too long to work out or which you may not see.\n";
    }
    text
}
