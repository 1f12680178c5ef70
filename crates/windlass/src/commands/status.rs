//! `status`: clusters as trees of pools and machines.

use anyhow::Result;
use windlass_api::objects::{Cluster, Machine};
use windlass_api::{Kind, Meta, Name, Subject};
use windlass_plan::{Objects, root_causes};

use crate::output::{note, print, table};
use crate::session::Place;

pub async fn run(place: Place, cluster: Option<Name>) -> Result<()> {
    let session = place.open().await?;
    let asked = cluster.map(|name| place.subject(Kind::Cluster, &name));
    if let Some(subject) = &asked {
        session.get(subject).await?;
    }
    if session.check_hub().await.is_err() {
        note(
            "warning: the hub does not answer, so this may be out of date; see `windlass logs --hub`",
        );
    }
    let snapshot = session.snapshot().await?;
    let is_shown = |cluster: &&Cluster| match &asked {
        Some(subject) => cluster.subject() == *subject,
        None => place.namespace.is_none() || cluster.key().namespace == place.namespace,
    };
    let clusters = snapshot.objects.clusters.values().filter(is_shown);
    let mut rows: Vec<_> = clusters
        .flat_map(|cluster| rows(&snapshot.objects, cluster))
        .collect();
    for pool in snapshot.objects.pools.values().filter(|_| asked.is_none()) {
        if !snapshot
            .objects
            .clusters
            .contains_key(&pool.cluster_subject().key)
        {
            let (state, cause) = state(&snapshot.objects, &pool.subject());
            rows.push(vec![
                pool.subject().to_string(),
                state.into(),
                String::new(),
                cause,
            ]);
        }
    }
    if rows.is_empty() {
        note("No clusters. Create one with `windlass apply -f FILE`.");
    } else {
        print(table(&rows));
    }
    for (subject, flaw) in &snapshot.unreadable {
        note(format_args!(
            "warning: {subject} cannot be read: {}: {}",
            flaw.field, flaw.problem
        ));
    }
    Ok(())
}

pub fn rows(objects: &Objects, cluster: &Cluster) -> Vec<Vec<String>> {
    let row = |branch: &str, subject: Subject, detail: String| {
        let (state, cause) = state(objects, &subject);
        vec![format!("{branch}{subject}"), state.into(), detail, cause]
    };
    let machine_row = |branch: &str, machine: &Machine| {
        let address = machine.status.as_ref().and_then(|status| status.address);
        let holder = cluster
            .status
            .as_ref()
            .and_then(|status| status.address_holder.as_ref());
        let holds = if holder == Some(&machine.name()) && machine.spec.replicated {
            ", holds the API address"
        } else {
            ""
        };
        let ordered = cluster
            .upgrade()
            .and_then(|upgrade| upgrade.replicas.get(&machine.id()));
        let other = Some(ordered.unwrap_or(&machine.spec.release))
            .filter(|it| Some(*it) != cluster.release());
        let other = other
            .map(|release| format!(", {}", release.name))
            .unwrap_or_default();
        row(
            branch,
            machine.subject(),
            address
                .map(|address| format!("{address}{other}{holds}"))
                .unwrap_or_default(),
        )
    };
    let machines_of = |owner| {
        objects
            .machines
            .values()
            .filter(move |it| it.spec.owner().uid == owner)
            .collect::<Vec<_>>()
    };
    let branch = |is_last| if is_last { "└─ " } else { "├─ " };

    let endpoint = cluster
        .status
        .as_ref()
        .and_then(|status| status.endpoint.as_ref())
        .map(|it| format!(" at {it}"))
        .unwrap_or_default();
    let release = cluster
        .status
        .as_ref()
        .and_then(|status| status.release.as_ref())
        .map_or(&cluster.spec.release, |it| &it.name);
    let asked = if *release == cluster.spec.release {
        String::new()
    } else {
        format!(" → {}", cluster.spec.release)
    };
    let mut rows = vec![row(
        "",
        cluster.subject(),
        format!("{release}{asked}{endpoint}"),
    )];
    if let Some(namespace) = cluster
        .key()
        .namespace
        .filter(|namespace| namespace.as_str() != "default")
    {
        rows[0][0] += &format!(" -n {namespace}");
    }
    let pools: Vec<_> = objects
        .pools
        .values()
        .filter(|pool| pool.cluster_subject().key == cluster.key())
        .collect();
    let addons: Vec<_> = objects
        .addons
        .values()
        .filter(|addon| addon.cluster_subject().key == cluster.key())
        .collect();
    let replicas = machines_of(cluster.id());
    rows.extend(replicas.iter().zip(1..).map(|(it, nth)| {
        machine_row(
            branch(nth == replicas.len() && pools.is_empty() && addons.is_empty()),
            it,
        )
    }));
    for (pool, nth) in pools.iter().zip(1..) {
        let (is_last, workers) = (
            nth == pools.len() && addons.is_empty(),
            machines_of(pool.id()),
        );
        let ready = pool
            .status
            .as_ref()
            .map_or(0, |status| status.ready_replicas);
        rows.push(row(
            branch(is_last),
            pool.subject(),
            format!("{ready} of {} ready", pool.spec.replicas),
        ));
        let margin = if is_last { "   " } else { "│  " };
        rows.extend(workers.iter().zip(1..).map(|(it, nth)| {
            machine_row(&format!("{margin}{}", branch(nth == workers.len())), it)
        }));
    }
    rows.extend(
        addons
            .iter()
            .zip(1..)
            .map(|(addon, nth)| row(branch(nth == addons.len()), addon.subject(), String::new())),
    );
    rows
}

/// One word, and the object's own first wait. What has no row of its own, such as a host, is looked into.
fn state(objects: &Objects, subject: &Subject) -> (&'static str, String) {
    let chain = root_causes(objects, subject);
    let cause = match &chain[..] {
        [(_, first), (1, below), ..]
            if !["cluster/", "nodepool/", "machine/", "addon/"]
                .iter()
                .any(|it| first.finding.subject.starts_with(it)) =>
        {
            Some(format!(
                "{}: {}",
                first.finding.subject, below.finding.cause
            ))
        }
        _ => chain.first().map(|(_, first)| first.finding.cause.clone()),
    };
    let word = match objects.get(subject) {
        Some(object) if object.is_ready() => "Ready",
        Some(object) if object.metadata().deletion_timestamp.is_some() => "Deleting",
        _ => "NotReady",
    };
    (word, cause.unwrap_or_default())
}
