//! What a support bundle takes from the store and the hub.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::Api;
use serde_json::json;
use windlass_actions::calls::call;
use windlass_api::objects::{Cluster, Object, Part, Role};
use windlass_api::operator::LogQuery;
use windlass_api::protocol::Component;
use windlass_api::{Flaw, Kind, Meta, Name, Subject};
use windlass_client::kubernetes::api_error;
use windlass_explain::Snapshot;
use windlass_explain::status::Tree;
use windlass_explain::why::Explanation;
use windlass_plan::Objects;

use super::archive::Archive;
use super::{inside, redaction};
use crate::home::Home;
use crate::session::Session;
use crate::ui::{Format, render, timeline, trees};

pub const LOG_LINES: usize = 2000;
const FETCHERS: usize = 16;

/// Adds what bears on the cluster that was `asked` for; or else on those in `namespace`; or else everything.
pub async fn run(
    archive: &mut Archive<impl Write>,
    session: &Session,
    home: &Home,
    asked: Option<&Subject>,
    namespace: Option<&Name>,
) -> Result<()> {
    let snapshot = match in_time(session.snapshot()).await {
        Ok(snapshot) => snapshot,
        Err(error) => return archive.add("every object", Err(error)),
    };
    let objects = &snapshot.objects;
    let is_in_scope = |subject: &Subject| {
        let both = subject.key.namespace.as_ref().zip(namespace);
        both.is_none_or(|(its, ours)| its == ours)
    };
    let only = asked.and_then(|subject| objects.clusters.get(&subject.key));
    let mut clusters = Vec::from_iter(objects.clusters.values());
    clusters.retain(|cluster| is_in_scope(&cluster.subject()));
    let mut logs = Vec::new();
    for object in objects.all() {
        let subject = object.subject();
        let is_of = |cluster: &Cluster| bears_on(objects, cluster, &object);
        let is_wanted = match only {
            Some(cluster) => is_of(cluster),
            None if namespace.is_none() || subject.key.namespace.is_some() => true,
            None => clusters.iter().copied().any(is_of),
        };
        if !is_wanted || !is_in_scope(&subject) {
            continue;
        }
        let yaml = render(&redaction::of_object(json!(object)), Format::Yaml);
        archive.add(&format!("{}.yaml", file_of(&subject)), yaml)?;
        if let Object::Cluster(cluster) = &object {
            add_cluster(archive, session, &snapshot, cluster).await?;
            if cluster.is_initialized() {
                let folder = file_of(&subject);
                match in_time(inside::fetch(session, home, &subject, only.is_some())).await {
                    Ok(files) => {
                        for (name, text) in files {
                            archive.add(&format!("{folder}/{name}"), Ok(text))?;
                        }
                    }
                    Err(error) => archive.add(&format!("{folder}/nodes.yaml"), Err(error))?,
                }
            }
        } else if let Object::Machine(machine) = &object {
            logs.extend(components(machine.spec.role).map(|part| (subject.clone(), part)));
        }
    }
    for (subject, Flaw { field, problem, .. }) in &snapshot.unreadable {
        if is_in_scope(subject) {
            let file = file_of(subject);
            archive.missing.push(format!("{file}: {field}: {problem}"));
        }
    }
    let fetch = async |(machine, component)| {
        let name = format!("{}/{component}.log", file_of(&machine));
        (name, log(session, &machine, component).await)
    };
    let mut logs = stream::iter(logs).map(fetch).buffered(FETCHERS);
    while let Some((name, log)) = logs.next().await {
        archive.add(&name, log)?;
    }
    Ok(())
}

async fn add_cluster(
    archive: &mut Archive<impl Write>,
    session: &Session,
    snapshot: &Snapshot,
    cluster: &Cluster,
) -> Result<()> {
    let subject = cluster.subject();
    let mut add = |name, text| archive.add(&format!("{}/{name}", file_of(&subject)), text);
    let tree = Tree::of_cluster(&snapshot.objects, cluster);
    add("status.txt", Ok(trees::draw_status(&[tree])))?;
    let explanation = Explanation::of(snapshot, &subject, None, Timestamp::now());
    add("why.txt", Ok(trees::draw_explanation(&explanation)))?;
    let operations = session.timeline(&subject).await;
    let drawn = operations.map(|operations| timeline::draw(&subject, &operations));
    add("timeline.txt", drawn)?;
    let events = in_time(events(session, &snapshot.objects, cluster)).await;
    add("events.jsonl", events)
}

fn file_of(subject: &Subject) -> String {
    let namespace = subject.key.namespace.as_ref();
    format!("{}/{subject}", namespace.map_or("_shared", Name::as_str))
}

/// Whether an object is a part of the cluster, or something that it uses.
fn bears_on(objects: &Objects, cluster: &Cluster, object: &Object) -> bool {
    let is_its = |machine: Subject| {
        let machine = objects.machines.get(&machine.key);
        machine.is_some_and(|machine| machine.spec.cluster.uid == cluster.id())
    };
    let owner = match object {
        Object::Release(_) | Object::Network(_) => return true,
        Object::ClusterTemplate(template) => {
            let named = cluster.spec.template.as_ref();
            return named.is_some_and(|name| cluster.key().sibling(name) == template.key());
        }
        Object::Host(host) => {
            let bindings = &host.spec.bindings;
            let mut machines = bindings.iter().map(|binding| binding.machine.subject());
            return bindings.is_empty() || machines.any(is_its);
        }
        Object::AddressClaim(claim) if claim.spec.owner.kind == Kind::Machine => {
            return is_its(claim.spec.owner.subject());
        }
        Object::AddressClaim(claim) => claim.spec.owner.subject(),
        Object::NodePolicy(policy) => match objects.pools.get(&policy.pool_subject().key) {
            Some(pool) => pool.cluster_subject(),
            None => return false,
        },
        Object::Cluster(other) => other.subject(),
        Object::NodePool(pool) => pool.cluster_subject(),
        Object::Addon(addon) => {
            return addon.cluster_subject() == Some(cluster.subject())
                || addon.reached_in(cluster).is_some();
        }
        Object::Backup(backup) => backup.cluster_subject(),
        Object::Image(image) => image.cluster_subject(),
        Object::Restore(restore) => restore.cluster_subject(),
        Object::Machine(machine) => machine.spec.cluster.subject(),
    };
    owner == cluster.subject()
}

/// Not the audit log, which may hold whole requests.
fn components(role: Role) -> impl Iterator<Item = Component> {
    let own = match role {
        Role::Worker => &Component::WORKER[..],
        Role::ControlPlane => &Component::CONTROL_PLANE,
    };
    own.iter().copied().chain([Component::Agent])
}

async fn log(session: &Session, machine: &Subject, component: Component) -> Result<String> {
    let lines = LOG_LINES;
    let request = session.log_request(machine, LogQuery { component, lines })?;
    let lines: Vec<String> = call(request.timeout(Duration::from_secs(15))).await?;
    Ok(lines.join("\n"))
}

/// Those of objects that are gone stay, since nothing says whose they were.
async fn events(session: &Session, objects: &Objects, cluster: &Cluster) -> Result<String> {
    let key = cluster.key();
    let events = Api::<Event>::namespaced(session.client.clone(), key.namespace_or_default());
    let object_of = |event: &Event| {
        let kind = event.involved_object.kind.as_ref()?.parse().ok()?;
        let name = event.involved_object.name.as_ref()?.parse().ok()?;
        objects.get(&Subject::new(kind, key.namespace.as_ref(), &name))
    };
    let mut text = String::new();
    for event in events.list(&Default::default()).await.map_err(api_error)? {
        if object_of(&event).is_none_or(|object| bears_on(objects, cluster, &object)) {
            let about = event.involved_object;
            let time = event.last_timestamp;
            let row = json!([time, about.kind, about.name, event.reason, event.message]);
            text += &format!("{}\n", redaction::of_object(row));
        }
    }
    Ok(text)
}

/// A store or a cluster that has stopped answering must not hold up the rest.
async fn in_time<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(Duration::from_secs(60), call).await;
    answer.context("there is no answer")?
}
