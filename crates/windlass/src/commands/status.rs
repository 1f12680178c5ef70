//! `status`: clusters as trees of pools and machines, or where the time of one's last operations went.

use anyhow::Result;
use kube::api::ListParams;
use windlass_api::{Flaw, Kind, Meta, Name, Subject};
use windlass_explain::Snapshot;
use windlass_explain::status::Tree;

use crate::arguments::name;
use crate::session::{Scope, Session};
use crate::ui::{note, print, timeline, trees};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = name)]
    cluster: Option<Name>,
    /// Draw where the time of its last operations went
    #[arg(long, requires = "cluster")]
    timeline: bool,
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<()> {
    let session = scope.open().await?;
    let asked = arguments
        .cluster
        .map(|name| scope.subject(Kind::Cluster, &name));
    if let Some(cluster) = &asked {
        session.get(cluster).await?;
        if arguments.timeline {
            print(timeline::draw(cluster, &session.timeline(cluster).await?));
            return Ok(());
        }
    }
    if session.check_hub().await.is_err() {
        note(
            "warning: the hub does not answer, so this may be out of date; see `windlass logs --hub`",
        );
    }
    for hub in session.hubs() {
        if let Some(trouble) = hub.trouble {
            note(format!(
                "warning: the hub at {} could not take over: {trouble}",
                hub.node
            ));
        }
    }
    let snapshot = read(&session, asked.as_ref()).await?;
    let mut shown = Vec::new();
    for cluster in snapshot.objects.clusters.values() {
        let is_shown = match &asked {
            Some(subject) => cluster.subject() == *subject,
            None => scope.namespace.is_none() || cluster.key().namespace == scope.namespace,
        };
        if is_shown {
            shown.push(Tree::of_cluster(&snapshot.objects, cluster));
        }
    }
    if asked.is_none() {
        shown.extend(Tree::of_orphans(&snapshot.objects));
    }
    if shown.is_empty() {
        note("No clusters. Create one with `windlass apply -f FILE`.");
    } else {
        print(trees::draw_status(&shown));
    }
    for (subject, Flaw { field, problem, .. }) in &snapshot.unreadable {
        note(format!(
            "warning: {subject} cannot be read: {field}: {problem}"
        ));
    }
    Ok(())
}

/// The kinds that are in a tree, of one cluster or of all, and what those wait for.
async fn read(session: &Session, cluster: Option<&Subject>) -> Result<Snapshot> {
    let mut parts = ListParams::default();
    let (mut clusters, mut machines) = (parts.clone(), parts.clone());
    if let Some(Subject { key, .. }) = cluster {
        let namespace = format!("metadata.namespace={}", key.namespace_or_default());
        parts = parts.fields(&namespace);
        clusters = clusters.fields(&format!("{namespace},metadata.name={}", key.name));
        machines = parts
            .clone()
            .labels(&format!("windlass.dev/cluster={}", key.name));
    }
    let kinds = [
        (Kind::Cluster, clusters),
        (Kind::Machine, machines),
        (Kind::NodePool, parts.clone()),
        (Kind::Addon, parts),
    ];
    let mut snapshot = session.snapshot_of(&kinds).await?;
    let listed = kinds
        .iter()
        .flat_map(|(kind, _)| snapshot.objects.subjects(*kind));
    let roots = cluster.map_or_else(|| listed.collect(), |cluster| vec![cluster.clone()]);
    session.add_with_causes(&mut snapshot, roots).await?;
    Ok(snapshot)
}
