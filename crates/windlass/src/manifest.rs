//! A user's manifest, as commands read it and tell of it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use anyhow::Result;
use kube::api::{DynamicObject, ObjectMeta};
use windlass_actions::manifest::{self, Intent};
use windlass_api::manifest::{Entry, Manifest};
use windlass_api::objects::{Object, Part};
use windlass_api::{Kind, Meta, Subject};
use windlass_explain::Wanted;
use windlass_plan::Objects;

use crate::home::Home;
use crate::session::{Scope, Session};
use crate::ui::{Tally, note, print};

pub fn read(file: &Path, scope: &Scope) -> Result<Manifest> {
    let namespace = scope.namespace.as_ref();
    Ok(match file.to_str() {
        Some("-") => Manifest::read("standard input", Ok(std::io::stdin()), namespace)?,
        _ => Manifest::read(&file.display().to_string(), File::open(file), namespace)?,
    })
}

pub fn subjects(manifest: &Manifest) -> impl Iterator<Item = Subject> {
    manifest.entries.iter().map(|entry| entry.object.subject())
}

/// The manifest's objects at their present generations.
pub fn wanted(objects: &Objects, manifest: &Manifest) -> Vec<Wanted> {
    let wanted = subjects(manifest).map(|subject| Wanted {
        generation: objects.metadata(&subject).and_then(|meta| meta.generation),
        subject,
    });
    wanted.collect()
}

/// Refuses a manifest with any flaw. Otherwise it returns its objects as the store would hold them.
pub async fn check(
    session: &Session,
    home: &Home,
    manifest: &Manifest,
) -> Result<Vec<DynamicObject>> {
    let subnet = home.site()?.and_then(|site| site.subnet);
    let stored = session.snapshot().await?.objects;
    for entry in &manifest.entries {
        if let Object::Release(release) = &entry.object
            && !stored.releases.contains_key(&release.key())
        {
            crate::releases::check_trust(session, &home.cache(), release).await?;
        }
    }
    let tally = Tally::of("checking", manifest.entries.len());
    let count = || tally.count();
    manifest::check(session, &stored, subnet, manifest, &Intent::Apply, count).await
}

/// Writes a manifest that has passed [`check`].
pub async fn apply(session: &Session, manifest: &Manifest) -> Result<()> {
    let objects = session.snapshot().await?.objects;
    let own = BTreeSet::from_iter(subjects(manifest));
    let is_there = |named: &Subject| match named.kind {
        Kind::Release if windlass_plan::meant_by(&objects, &named.key.name).is_ok() => true,
        _ => objects.metadata(named).is_some() || own.contains(named),
    };
    let report = |entry: &Entry, after: ObjectMeta| {
        let subject = entry.object.subject();
        let outcome = match objects.metadata(&subject) {
            None => "created",
            Some(before) if is_unchanged(before, &after) => "unchanged",
            Some(_) => "configured",
        };
        print(format!("{subject} {outcome}"));
        // Naming what does not exist yet is allowed, but it is often a slip.
        for named in named_by(&entry.object) {
            if !is_there(&named) {
                note(format!(
                    "warning: {subject} waits for {named}, which does not exist"
                ));
            }
        }
    };
    manifest::apply(session, manifest, &Intent::Apply, report).await
}

fn is_unchanged(before: &ObjectMeta, after: &ObjectMeta) -> bool {
    before.generation == after.generation
        && before.labels == after.labels
        && before.annotations == after.annotations
}

/// The objects that an object's spec names.
fn named_by(object: &Object) -> Vec<Subject> {
    let network = |name| Subject::new(Kind::Network, None, name);
    let release = |name| Subject::new(Kind::Release, None, name);
    match object {
        Object::Cluster(cluster) => {
            let spec = &cluster.spec;
            let for_services = spec
                .load_balancer
                .iter()
                .flat_map(|balancer| &balancer.network);
            let all = spec.control_plane.network.iter().chain(for_services);
            let own = (!spec.release.is_empty()).then(|| release(&spec.release));
            let namespace = cluster.key().namespace;
            let template = spec.template.iter();
            let template =
                template.map(|it| Subject::new(Kind::ClusterTemplate, namespace.as_ref(), it));
            all.map(network).chain(own).chain(template).collect()
        }
        Object::NodePool(pool) => {
            let pinned = pool.spec.release.iter().map(release);
            pinned.chain([pool.cluster_subject()]).collect()
        }
        Object::Addon(addon) => Vec::from_iter(addon.cluster_subject()),
        Object::NodePolicy(policy) => vec![policy.pool_subject()],
        _ => Vec::new(),
    }
}
