//! `why`: what the planner last said of an object, followed down to the root cause.

mod connection;

use std::process::ExitCode;

use anyhow::Result;
use windlass_explain::Snapshot;
use windlass_explain::why::{Explanation, State};

use crate::arguments::Selection;
use crate::session::Scope;
use crate::ui::{Format, exit_code, print, refuse, render, trees};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    selection: Option<Selection>,
    /// Print findings, root cause first
    #[arg(short, long, ignore_case = true)]
    output: Option<Format>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Say whether NetworkPolicies let one pod call another, and which
    Connection(connection::Arguments),
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<ExitCode> {
    match (arguments.command, arguments.selection) {
        (Some(Command::Connection(arguments)), _) => connection::run(scope, arguments).await,
        (None, Some(selection)) => explain(scope, selection, arguments.output).await,
        (None, None) => refuse!("name an object, as in `windlass why cluster NAME`"),
    }
}

async fn explain(scope: Scope, selection: Selection, output: Option<Format>) -> Result<ExitCode> {
    let (kind, names) = selection.into_parts();
    if names.is_empty() {
        refuse!("name the {kind}, as in `windlass why {kind} NAME`");
    }
    let session = scope.open().await?;
    let subjects: Vec<_> = names.iter().map(|name| scope.subject(kind, name)).collect();
    for subject in &subjects {
        session.get(subject).await?;
    }
    // Asked first: a hub that has just started answers only once the statuses are its own.
    let _ = session.check_hub().await;
    let mut snapshot = Snapshot::default();
    session
        .add_with_causes(&mut snapshot, subjects.clone())
        .await?;
    let all = session.explain(&snapshot, &subjects).await;
    if let Some(format) = output {
        let mut findings: Vec<_> = all.iter().flat_map(Explanation::findings).collect();
        findings.extend(all.iter().flat_map(|explanation| &explanation.notices));
        print(render(&serde_json::json!({"findings": findings}), format)?);
    } else {
        print(trees::draw_explanations(&all));
    }
    let is_well = all
        .iter()
        .all(|explanation| explanation.state == State::Ready);
    Ok(exit_code(is_well))
}
