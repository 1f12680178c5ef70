//! `upgrade`: edits a Cluster's release. The hub runs the same checks however that is edited.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use windlass_actions::upgrade;
use windlass_api::objects::{Check, is_minor_version};
use windlass_api::operator::PreflightQuery;
use windlass_api::{Finding, Kind, Meta, Name, Severity, Subject};
use windlass_explain::releases::describe_path;
use windlass_explain::{Goal, Wanted};

use crate::arguments::{duration, name};
use crate::releases;
use crate::session::{Scope, Session};
use crate::ui::{Format, exit_code, findings, note, print, refuse, render};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = name)]
    cluster: Name,
    /// The release to go to, or a version such as v1.34 to follow its patches; minor versions on the way are taken one by one
    #[arg(long, value_name = "RELEASE", value_parser = name)]
    to: Name,
    /// Only run the checks, and change nothing
    #[arg(long, conflicts_with = "wait")]
    check: bool,
    /// A check that is not to hold this upgrade, by its code; repeat it for more
    #[arg(long, value_name = "CODE", value_parser = check)]
    waive: Vec<Check>,
    /// Print the findings of --check
    #[arg(short, long, ignore_case = true, requires = "check")]
    output: Option<Format>,
    /// Show progress until it is done
    #[arg(long)]
    wait: bool,
    /// How long to wait, such as 90s or 5m
    #[arg(long, default_value = "2h", value_parser = duration)]
    timeout: Duration,
}

fn check(text: &str) -> Result<Check, String> {
    let codes = Check::ALL.map(|check| check.code().to_string());
    match codes
        .iter()
        .position(|code| code.eq_ignore_ascii_case(text))
    {
        Some(index) => Ok(Check::ALL[index]),
        None => Err(format!(
            "the checks that can be waived are {}",
            codes.join(", ")
        )),
    }
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<ExitCode> {
    let (session, subject) = scope.open_at(Kind::Cluster, &arguments.cluster).await?;
    let mut objects = session.snapshot().await?.objects;
    let mut spellings = [arguments.to.clone()]
        .into_iter()
        .chain(format!("v{}", arguments.to).parse());
    let minor = spellings.find(is_minor_version);
    if let (None, Err(missing)) = (
        &minor,
        releases::find(objects.releases.values(), &arguments.to),
    ) {
        releases::store(
            &session,
            &releases::look_up(&scope.home, &arguments.to, missing).await?,
        )
        .await?;
        objects = session.snapshot().await?.objects;
    }
    let Some(cluster) = objects.clusters.get(&subject.key) else {
        bail!("{subject} cannot be read");
    };
    let to = match minor {
        Some(minor) => minor,
        None => releases::find(objects.releases.values(), &arguments.to)?.name(),
    };
    let steps = windlass_plan::upgrade_path(&objects, cluster, &to);
    let way = steps.as_deref().ok().and_then(describe_path);
    let waive = arguments.waive;
    let query = PreflightQuery { to, waive };
    if arguments.check {
        return preflight(&session, &subject, query, way, arguments.output).await;
    }
    if let Err(wait) = steps {
        refuse!("{}Nothing was changed.", draw(wait.finding(&subject, true)));
    }
    let changed = upgrade::set_release(&session, cluster, &query, false).await?;
    let to = query.to;
    print(match &way {
        Some(way) => format!("{subject} goes to {way} once its checks pass"),
        None if cluster.spec.release == to => format!("{subject} already has {to} as its release"),
        None => format!("{subject} is set to {to}"),
    });
    if arguments.wait {
        // What has been waived may keep the cluster from being ready afterwards, as it did before.
        let goal = if changed.spec.waivers.is_empty() {
            Goal::Ready(vec![Wanted::of(&changed)])
        } else {
            Goal::Upgraded(Wanted::of(&changed))
        };
        return session.wait(goal, arguments.timeout).await;
    }
    if way.is_some() {
        let name = cluster.name();
        note(format!("`windlass why cluster {name}` says how far it is."));
    }
    Ok(ExitCode::SUCCESS)
}

async fn preflight(
    session: &Session,
    cluster: &Subject,
    query: PreflightQuery,
    way: Option<String>,
    format: Option<Format>,
) -> Result<ExitCode> {
    let findings = upgrade::preflight(session, cluster, &query).await?;
    let is_obstacle = |finding: &&Finding| finding.severity > Severity::Info;
    let obstacles = Vec::from_iter(findings.iter().filter(is_obstacle).cloned().map(draw));
    let to = way.clone().unwrap_or(query.to.to_string());
    print(match format {
        Some(format) => render(&json!({"findings": findings}), format)?,
        None if !obstacles.is_empty() => format!(
            "{cluster} cannot go to {to} now:\n\n{}",
            obstacles.join("\n")
        ),
        None if way.is_none() => format!("{cluster} already runs {to}."),
        None if findings.is_empty() => format!("{cluster} can go to {to}."),
        None => {
            format!("{cluster} can go to {to}. First, every host will download it.")
        }
    });
    Ok(exit_code(obstacles.is_empty()))
}

fn draw(mut finding: Finding) -> String {
    let code = finding.code;
    if Check::ALL.map(Check::code).contains(&code) {
        finding.fix += &format!(" To go ahead regardless, add `--waive {code}`.");
    }
    findings::draw(&finding)
}
