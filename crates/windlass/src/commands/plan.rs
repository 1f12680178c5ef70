//! `plan`: what applying a manifest would do.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use kube::api::DynamicObject;
use windlass_api::forecast::{Forecast, Step};
use windlass_system::tls::send;

use super::apply;
use crate::arguments::Format;
use crate::output::{print, render, table};
use crate::session::{Place, Session};

pub async fn run(place: Place, file: &Path, format: Option<Format>) -> Result<ExitCode> {
    let manifest = apply::read(file, &place)?;
    let session = place.open().await?;
    let forecast = ask(
        &session,
        &apply::check(&session, &place.home, &manifest).await?,
    )
    .await?;
    print(format.map_or_else(|| Ok(draw(&forecast)), |format| render(&forecast, format))?);
    Ok(if forecast.findings.is_empty() && forecast.complete {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// `objects` are as the store would hold them.
pub async fn ask(session: &Session, objects: &[DynamicObject]) -> Result<Forecast> {
    session.check_hub().await?;
    Ok(send(
        session
            .hub()?
            .post("plan")
            .json(objects)
            .timeout(Duration::from_secs(120)),
    )
    .await?
    .json()
    .await?)
}

pub fn draw(
    Forecast {
        steps,
        findings,
        complete,
    }: &Forecast,
) -> String {
    let row = |step: &Step| {
        let namespace = step
            .namespace
            .as_ref()
            .filter(|it| it.as_str() != "default")
            .map(|it| format!(" -n {it}"));
        let detail = [
            step.detail.as_str(),
            if step.under_way {
                "(also without this change)"
            } else {
                ""
            },
        ]
        .join(" ");
        vec![
            step.action.to_string(),
            step.subject.clone() + &namespace.unwrap_or_default(),
            detail.trim().into(),
        ]
    };
    let mut text = if steps.is_empty() {
        "Nothing would change.\n".into()
    } else {
        table(&Vec::from_iter(steps.iter().map(row)))
    };
    for finding in findings {
        text += &format!(
            "\nIt would then wait: {}: {}   [{}]\n",
            finding.subject, finding.cause, finding.code
        );
        text.extend(finding.evidence.iter().map(|line| format!("   {line}\n")));
        text += &format!("Fix: {}\n", finding.fix);
    }
    if !complete {
        text += "\nThere is more, which took too long to work out or which you may not see.\n";
    }
    text
}
