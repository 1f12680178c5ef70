//! `host`. Each of its commands edits a Host, and the hub does the rest.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use windlass_actions::host::Change;
use windlass_api::objects::Host;
use windlass_api::{Kind, Meta, Name};
use windlass_explain::{Goal, Wanted};

use crate::arguments::{Labels, Waiting, name};
use crate::session::{Scope, Session};
use crate::ui::print;

#[derive(Subcommand)]
pub enum Command {
    /// Let hosts that have joined be given work
    Approve {
        #[arg(required = true, value_name = "HOST", value_parser = name)]
        hosts: Vec<Name>,
        #[command(flatten)]
        labels: Labels,
    },
    /// Move work off a host so that it can be switched off, as far as budgets and quorums allow
    Drain(HostChange),
    /// Give a drained host its work back
    Resume(HostChange),
    /// Replace all that a host runs, wipe it, and revoke it
    Retire(HostChange),
}

#[derive(Args)]
pub struct HostChange {
    #[arg(value_parser = name)]
    host: Name,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(scope: Scope, command: Command) -> Result<ExitCode> {
    let session = scope.open().await?;
    let change = async |name: &Name, change: Change, outcome: &str| {
        session.get(&scope.subject(Kind::Host, name)).await?;
        let host = change.make(&session, name, false).await?;
        print(format!("{} is being {outcome}", host.subject()));
        anyhow::Ok(host)
    };
    let (goal, waiting) = match command {
        Command::Approve { hosts, labels } => {
            for host in &hosts {
                session.get(&scope.subject(Kind::Host, host)).await?;
            }
            return approve(&session, &hosts, labels).await;
        }
        Command::Drain(HostChange { host, waiting }) => {
            let host = change(&host, Change::Drain, "drained").await?;
            (Goal::Drained(Wanted::of(&host)), waiting)
        }
        Command::Resume(HostChange { host, waiting }) => {
            let host = change(&host, Change::Resume, "resumed").await?;
            (back_at_work(&session, &host).await?, waiting)
        }
        Command::Retire(HostChange { host, waiting }) => {
            let host = change(&host, Change::Retire, "retired").await?;
            (Goal::Gone(vec![host.reference().untyped()]), waiting)
        }
    };
    session.wait_if_asked(goal, waiting).await
}

async fn approve(session: &Session, hosts: &[Name], labels: Labels) -> Result<ExitCode> {
    let change = Change::Approve {
        labels: labels.labels.into_iter().collect(),
        namespaces: labels.namespaces,
    };
    for host in hosts {
        change.make(session, host, false).await?;
        print(format!("host/{host} approved"));
    }
    Ok(ExitCode::SUCCESS)
}

/// The host is ready, and so is each of its Machines that is to stay.
async fn back_at_work(session: &Session, host: &Host) -> Result<Goal> {
    let objects = session.snapshot().await?.objects;
    let mut wanted = Vec::new();
    for binding in &host.spec.bindings {
        let subject = binding.machine.subject();
        let machine = objects.machines.get(&subject.key);
        if machine.is_some_and(|machine| !machine.is_deleting()) {
            wanted.push(Wanted::any(subject));
        }
    }
    wanted.push(Wanted::of(host));
    Ok(Goal::Ready(wanted))
}
