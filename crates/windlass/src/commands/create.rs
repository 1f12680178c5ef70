//! `create`: makes a Cluster from a ClusterTemplate.

use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kube::runtime::watcher::{Config, Event};
use serde_json::json;
use windlass_api::objects::{Cluster, FollowingStage, Judged, Object};
use windlass_api::{API_VERSION, Kind, Meta, Name};
use windlass_client::kubernetes::{api_error, has_status};
use windlass_client::store;
use windlass_explain::{Goal, Wanted};

use crate::arguments::{Waiting, name};
use crate::session::{Scope, Session};
use crate::ui::{note, print, refuse};

/// How long a hub that is at work may take to hand a spare over.
const HANDOVER: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = name)]
    name: Name,
    /// The ClusterTemplate, in the same namespace
    #[arg(long, value_parser = name)]
    template: Name,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(
    scope: Scope,
    Arguments {
        name,
        template,
        waiting,
    }: Arguments,
) -> Result<ExitCode> {
    let session = scope.open().await?;
    let source = scope.subject(Kind::ClusterTemplate, &template);
    let Ok(Object::ClusterTemplate(stored)) = store::read(source.kind, session.get(&source).await?)
    else {
        refuse!("{source} cannot be read; `windlass why {source}` says why");
    };
    let longest = stored.spec.blueprint.longest_cluster_name();
    if name.as_str().len() > longest || name.as_str().contains('.') {
        refuse!(
            "{name} cannot be the start of a node's name; use at most {longest} characters and no dots"
        );
    }
    if stored.is_deleting() {
        refuse!("{source} is being deleted");
    }
    let subject = scope.subject(Kind::Cluster, &name);
    let cluster = json!({"apiVersion": API_VERSION, "kind": "Cluster", "metadata": {"name": name}, "spec": {"template": template}});
    let api = store::api_of(&session.client, &subject);
    match api
        .create(&Default::default(), &serde_json::from_value(cluster)?)
        .await
    {
        Err(error) if has_status(&error, 409) => {
            refuse!("{subject} already exists; choose another name")
        }
        created => created.map_err(api_error)?,
    };
    let decided = tokio::time::timeout(HANDOVER, until_decided(&session, &name)).await;
    match decided.ok().flatten() {
        Some(cluster) if cluster.spare().is_some() => {
            print(format!("{subject} created from a spare, and is Ready"));
            return Ok(ExitCode::SUCCESS);
        }
        Some(_) if stored.spec.spares > 0 => print(format!(
            "{subject} created; no spare was ready, so it starts afresh"
        )),
        _ => print(format!("{subject} created")),
    }
    if !waiting.wait {
        note(format!("`windlass why cluster {name}` says how far it is."));
    }
    session
        .wait_if_asked(Goal::Ready(vec![Wanted::any(subject)]), waiting)
        .await
}

/// The Cluster, once it is Ready with a spare's Machines, or is to have its own.
async fn until_decided(session: &Session, name: &Name) -> Option<Cluster> {
    let by_name = Config::default().fields(&format!("metadata.name={name}"));
    let mut events = pin!(store::events(session.api::<Cluster>(), by_name));
    while let Some(event) = events.next().await {
        if let Event::Apply(cluster) | Event::InitApply(cluster) = event
            && cluster
                .following()
                .is_some_and(|it| it.stage != FollowingStage::New)
            && (cluster.spare().is_none() || cluster.is_ready())
        {
            return Some(cluster);
        }
    }
    None
}
