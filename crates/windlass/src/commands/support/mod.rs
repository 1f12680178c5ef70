//! `support-bundle`: what someone else needs in order to help. It reads no Secret, and says what it could not get.

mod redaction;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::Api;
use serde_json::json;
use windlass_agent::client::plain;
use windlass_agent::supervisor::logs;
use windlass_api::objects::{Cluster, Machine, Object, Role};
use windlass_api::operator::LogQuery;
use windlass_api::protocol::Component;
use windlass_api::{Kind, Meta, Name, Subject};
use windlass_plan::Objects;
use windlass_system::files;
use windlass_system::tls::send;

use super::{status, timeline, why};
use crate::arguments::Format;
use crate::local::keeper;
use crate::output::{BadInput, note, print, render, table};
use crate::progress::Board;
use crate::session::{Place, Session, path};

const LOG_LINES: usize = 2000;
const FETCHERS: usize = 16;

struct Bundle<W: Write> {
    tar: tar::Builder<W>,
    missing: Vec<String>,
}

impl<W: Write> Bundle<W> {
    fn add(&mut self, name: &str, content: Result<String>) -> Result<()> {
        match content {
            Ok(text) => {
                let (text, mut header) = (redaction::of_text(&text), tar::Header::new_gnu());
                header.set_size(text.len() as u64);
                header.set_mode(files::PRIVATE);
                header.set_mtime(Timestamp::now().as_second().unsigned_abs());
                self.tar.append_data(
                    &mut header,
                    format!("windlass-support/{name}"),
                    text.as_bytes(),
                )?;
            }
            Err(error) => self.missing.push(format!("{name}: {error:#}")),
        }
        Ok(())
    }
}

fn file_of(subject: &Subject) -> String {
    format!(
        "{}/{subject}",
        subject
            .key
            .namespace
            .as_ref()
            .map_or("_shared", Name::as_str)
    )
}

/// Whether an object is a part of the cluster, or something that it uses.
fn bears_on(objects: &Objects, cluster: &Cluster, object: &Object) -> bool {
    let is_its = |machine: &Subject| {
        objects
            .machines
            .get(&machine.key)
            .is_some_and(|it| it.spec.cluster.uid == cluster.id())
    };
    let owner = match object {
        Object::Release(_) | Object::Network(_) => return true,
        Object::Host(host) => {
            return host.spec.bindings.is_empty()
                || host
                    .spec
                    .bindings
                    .iter()
                    .any(|it| is_its(&it.machine.subject()));
        }
        Object::AddressClaim(claim) if claim.spec.owner.kind == Kind::Machine => {
            return is_its(&claim.spec.owner.subject());
        }
        Object::AddressClaim(claim) => claim.spec.owner.subject(),
        Object::NodePolicy(policy) => objects
            .pools
            .get(&policy.pool_subject().key)
            .map_or(policy.subject(), |it| it.cluster_subject()),
        Object::Cluster(other) => other.subject(),
        Object::NodePool(pool) => pool.cluster_subject(),
        Object::Addon(addon) => addon.cluster_subject(),
        Object::Backup(backup) => backup.cluster_subject(),
        Object::Machine(machine) => machine.spec.cluster.subject(),
    };
    owner == cluster.subject()
}

/// Not the audit log, which may hold whole requests.
fn components(machine: &Machine) -> impl Iterator<Item = Component> {
    let own = if machine.spec.role == Role::Worker {
        &Component::WORKER[..]
    } else {
        &Component::CONTROL_PLANE
    };
    own.iter().copied().chain([Component::Agent])
}

async fn log(session: &Session, machine: &Subject, component: Component) -> Result<String> {
    let request = session.hub()?.get(&path(machine, "log")).query(&LogQuery {
        component,
        lines: LOG_LINES,
    });
    Ok(send(request.timeout(std::time::Duration::from_secs(15)))
        .await?
        .json::<Vec<String>>()
        .await?
        .join("\n"))
}

/// Those of objects that are gone stay, since nothing says whose they were.
async fn events(session: &Session, objects: &Objects, cluster: &Cluster) -> Result<String> {
    let events =
        Api::<Event>::namespaced(session.client.clone(), cluster.key().namespace_or_default());
    let object_of = |Event {
                         involved_object: it,
                         ..
                     }: &Event| {
        let (kind, name) = (
            it.kind.as_ref()?.parse().ok()?,
            it.name.as_ref()?.parse().ok()?,
        );
        objects.get(&Subject::new(kind, cluster.key().namespace.as_ref(), &name))
    };
    let row = |it: &Event| {
        let row = json!([
            it.last_timestamp,
            it.involved_object.kind,
            it.involved_object.name,
            it.reason,
            it.message
        ]);
        format!("{}\n", redaction::of_object(row))
    };
    let all = events.list(&Default::default()).await.map_err(plain)?;
    Ok(all
        .iter()
        .filter(|it| object_of(it).is_none_or(|it| bears_on(objects, cluster, &it)))
        .map(row)
        .collect())
}

/// A store that has stopped answering must not hold up the rest.
async fn in_time<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(std::time::Duration::from_secs(60), call)
        .await
        .context("the store does not answer")?
}

async fn gather(
    bundle: &mut Bundle<impl Write>,
    session: &Session,
    asked: Option<&Subject>,
    namespace: Option<&Name>,
) -> Result<()> {
    let snapshot = match in_time(session.snapshot()).await {
        Ok(snapshot) => snapshot,
        Err(error) => return bundle.add("every object", Err(error)),
    };
    let objects = &snapshot.objects;
    let only = asked.and_then(|subject| objects.clusters.get(&subject.key));
    let is_near = |subject: &Subject| {
        subject
            .key
            .namespace
            .as_ref()
            .zip(namespace)
            .is_none_or(|(its, ours)| its == ours)
    };
    let all = Kind::ALL
        .into_iter()
        .flat_map(|kind| objects.subjects(kind))
        .filter(is_near)
        .filter_map(|subject| objects.get(&subject));
    let near = Vec::from_iter(
        objects
            .clusters
            .values()
            .filter(|cluster| is_near(&cluster.subject())),
    );
    let is_wanted = |object: &Object| match only {
        Some(cluster) => bears_on(objects, cluster, object),
        None if namespace.is_none() || object.subject().key.namespace.is_some() => true,
        None => near
            .iter()
            .any(|cluster| bears_on(objects, cluster, object)),
    };
    let mut wanted = Vec::new();
    for object in all.filter(is_wanted) {
        let (subject, file) = (object.subject(), file_of(&object.subject()));
        bundle.add(
            &format!("{file}.yaml"),
            render(&redaction::of_object(json!(object)), Format::Yaml),
        )?;
        if let Object::Cluster(cluster) = &object {
            bundle.add(
                &format!("{file}/status.txt"),
                Ok(table(&status::rows(objects, cluster))),
            )?;
            bundle.add(
                &format!("{file}/why.txt"),
                Ok(why::text(&snapshot, &subject)),
            )?;
            bundle.add(
                &format!("{file}/timeline.txt"),
                timeline::of(session, &subject).await,
            )?;
            bundle.add(
                &format!("{file}/events.jsonl"),
                in_time(events(session, objects, cluster)).await,
            )?;
        } else if let Object::Machine(machine) = &object {
            wanted.extend(components(machine).map(|component| (subject.clone(), component)));
        }
    }
    bundle.missing.extend(
        snapshot
            .unreadable
            .iter()
            .filter(|(it, _)| is_near(it))
            .map(|(it, flaw)| format!("{}: {}: {}", file_of(it), flaw.field, flaw.problem)),
    );
    let fetch = async |(machine, component)| {
        (
            format!("{}/{component}.log", file_of(&machine)),
            log(session, &machine, component).await,
        )
    };
    let mut logs = stream::iter(wanted).map(fetch).buffered(FETCHERS);
    while let Some((name, log)) = logs.next().await {
        bundle.add(&name, log)?;
    }
    Ok(())
}

pub async fn run(place: Place, cluster: Option<Name>, file: Option<PathBuf>) -> Result<()> {
    if file.as_ref().is_some_and(|file| file.as_os_str() == "-") {
        bail!(BadInput(
            "a support bundle is to be looked through before it is sent; name a file with -f"
                .into()
        ));
    }
    let now = Timestamp::now();
    let file = std::path::absolute(
        file.unwrap_or(format!("windlass-support-{}.tar.gz", now.strftime("%Y%m%d-%H%M%S")).into()),
    )?;
    if file.symlink_metadata().is_ok() {
        bail!(BadInput(format!(
            "{} exists; name another file",
            file.display()
        )));
    }
    let (session, asked) = (
        place.open().await,
        cluster.map(|name| place.subject(Kind::Cluster, &name)),
    );
    let is_local = place.home.store().exists();
    match (&session, &asked) {
        (Ok(session), Some(subject)) => drop(session.get(subject).await?),
        (Err(error), _) if !is_local => bail!("{error:#}"),
        _ => {}
    }
    let (step, draft) = (
        Board::default().step("gathering objects and logs"),
        files::draft(&file)?,
    );
    let mut bundle = Bundle {
        tar: tar::Builder::new(GzEncoder::new(draft, Compression::default())),
        missing: Vec::new(),
    };
    let about = json!({"version": 1, "windlass": env!("CARGO_PKG_VERSION"), "taken": now});
    bundle.add("bundle.json", render(&about, Format::Json))?;
    let local = keeper::PARTS
        .map(|part| logs::path(&place.home.store(), part))
        .into_iter()
        .chain([keeper::log(&place.home)]);
    for log in local.filter(|_| is_local) {
        let name = format!("_hub/{}", log.file_name().unwrap_or_default().display());
        bundle.add(
            &name,
            logs::tail(&log, LOG_LINES).map(|lines| lines.join("\n")),
        )?;
    }
    // With the store down, the hub's own logs are what matters.
    match session {
        Ok(session) => {
            gather(
                &mut bundle,
                &session,
                asked.as_ref(),
                place.namespace.as_ref(),
            )
            .await?
        }
        Err(error) => bundle.missing.push(format!("every object: {error:#}")),
    }
    let missing = std::mem::take(&mut bundle.missing);
    bundle.add(
        "missing.txt",
        Ok(missing.iter().map(|line| format!("{line}\n")).collect()),
    )?;
    files::commit(bundle.tar.into_inner()?.finish()?, &file, files::PRIVATE)?;
    step.finish();
    if !missing.is_empty() {
        note(format_args!(
            "warning: missing.txt in it says why {} of its parts could not be had",
            missing.len()
        ));
    }
    note("It holds names and addresses. Look through it before you send it.");
    print(file.display());
    Ok(())
}
