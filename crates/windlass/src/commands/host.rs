//! `host`. Each of its commands edits a Host, and the hub does the rest.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use kube::Api;
use kube::api::Patch;
use serde_json::{Value, json};
use windlass_api::objects::Host;
use windlass_api::{Kind, Meta, Name};
use windlass_client::kubernetes::api_error;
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
    let change = async |name: &Name, spec: Value, outcome: &str| {
        session.get(&scope.subject(Kind::Host, name)).await?;
        let host = edit(&session, name, json!({"spec": spec})).await?;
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
            let host = change(&host, json!({"drain": true}), "drained").await?;
            (Goal::Drained(Wanted::of(&host)), waiting)
        }
        Command::Resume(HostChange { host, waiting }) => {
            let host = change(&host, json!({"drain": false, "retire": false}), "resumed").await?;
            (back_at_work(&session, &host).await?, waiting)
        }
        Command::Retire(HostChange { host, waiting }) => {
            let host = change(&host, json!({"retire": true}), "retired").await?;
            (Goal::Gone(vec![host.reference().untyped()]), waiting)
        }
    };
    session.wait_if_asked(goal, waiting).await
}

pub async fn edit(session: &Session, host: &Name, change: Value) -> Result<Host> {
    let hosts = Api::all(session.client.clone());
    let edited = hosts
        .patch(host.as_str(), &Default::default(), &Patch::Merge(change))
        .await;
    Ok(edited.map_err(api_error)?)
}

async fn approve(session: &Session, hosts: &[Name], labels: Labels) -> Result<ExitCode> {
    let metadata = json!({"labels": BTreeMap::from_iter(labels.labels)});
    let mut change = json!({"metadata": metadata, "spec": {"approved": true}});
    if !labels.namespaces.is_empty() {
        change["spec"]["namespaces"] = json!(labels.namespaces);
    }
    for host in hosts {
        edit(session, host, change.clone()).await?;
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
