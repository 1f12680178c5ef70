//! `release list`: the releases, and where each cluster can go.

use anyhow::Result;
use windlass_api::Meta;
use windlass_api::objects::{Cluster, Release, answers_to};
use windlass_explain::releases::{Way, offered, release_of, users, ways};
use windlass_plan::Objects;
use windlass_release::{Cache, catalogue};

use crate::releases;
use crate::session::Scope;
use crate::ui::{Format, as_list, headings, note, print, render, table};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print whole objects, not a table
    #[arg(short, long, ignore_case = true)]
    output: Option<Format>,
}

pub async fn run(scope: &Scope, Arguments { output }: Arguments) -> Result<()> {
    let (objects, session) = releases::known(&scope.home).await?;
    if let Some(format) = output {
        let mut releases: Vec<&Release> = objects.releases.values().collect();
        releases.sort_by_key(|release| release.spec.kubernetes);
        print(render(&as_list(&releases), format)?);
        return Ok(());
    }
    let releases = offered(&objects);
    let mut rows = headings(&[
        "NAME",
        "KUBERNETES",
        "SIZE",
        "DOWNLOADED",
        "CLUSTERS",
        "ETCD",
        "CONTAINERD",
        "RUNC",
        "COREDNS",
        "HELM",
    ]);
    for release in &releases {
        rows.push(release_row(&objects, &scope.home.cache(), release));
    }
    print(table(&rows));
    for release in releases.iter().filter(|release| release.is_deleting()) {
        note(format!("{} is being deleted.", release.subject()));
    }
    if let Some(session) = session {
        let trust = releases::visible_trust(&session).await?;
        // Only the hub's own cache has the etcd by which its mended releases are known.
        for release in releases.iter().filter(|it| !is_named_as_built_in(it)) {
            if let Err(why) = trust.check(&scope.home.cache(), release) {
                note(format!("{why}, so the hub will not use it."));
            }
        }
    }

    let mut rows = headings(&["CLUSTER", "RUNS", "CAN GO TO"]);
    for cluster in objects.clusters.values() {
        let is_in_scope = scope.namespace.is_none() || cluster.key().namespace == scope.namespace;
        if is_in_scope && cluster.is_initialized() {
            rows.push(cluster_row(&objects, &releases, cluster));
        }
    }
    if rows.len() > 1 {
        print(format!("\n{}", table(&rows)));
        if rows.iter().any(|row| row[2].contains('*')) {
            note("* cannot be undone");
        }
    }
    Ok(())
}

fn is_named_as_built_in(release: &Release) -> bool {
    let mut all = catalogue::built_in().iter();
    all.any(|own| answers_to(&release.name(), &own.name()))
}

fn release_row(objects: &Objects, cache: &Cache, release: &Release) -> Vec<String> {
    let size = match cache.locate(&release.spec) {
        Ok(located) => format!("{} MB", located.artifacts.size() / 1_000_000),
        Err(_) => "none for this architecture".into(),
    };
    let is_downloaded = cache.installed(&release.spec).is_some();
    let [(_, kubernetes), others @ ..] = release.spec.parts();
    let mut row = vec![
        release.name().to_string(),
        kubernetes,
        size,
        if is_downloaded { "yes" } else { "no" }.into(),
        users(objects, release).to_string(),
    ];
    row.extend(others.map(|(_, version)| version));
    row
}

fn cluster_row(objects: &Objects, releases: &[&Release], cluster: &Cluster) -> Vec<String> {
    let marked = |way: Way| way.description + if way.can_return { "" } else { "*" };
    let mut ways = Vec::from_iter(ways(objects, releases, cluster).into_iter().map(marked));
    if ways.is_empty() {
        ways.push("nothing newer".into());
    }
    let name = match cluster.key().namespace_or_default() {
        "default" => cluster.name().to_string(),
        namespace => format!("{namespace}/{}", cluster.name()),
    };
    vec![name, release_of(cluster).to_string(), ways.join(", ")]
}
