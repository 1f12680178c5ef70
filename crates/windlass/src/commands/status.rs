//! `status`: clusters as trees of pools and machines, or where the time of one's last operations went.

use anyhow::Result;
use windlass_api::{Flaw, Kind, Meta, Name};
use windlass_explain::status::Tree;

use crate::arguments::name;
use crate::session::Scope;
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
    let snapshot = session.snapshot().await?;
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
