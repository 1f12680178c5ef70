//! `delete`: asks the store, and the hub does the rest.

use std::process::ExitCode;

use anyhow::{Result, bail};
use kube::api::{DeleteParams, Patch, Preconditions};
use serde_json::json;
use windlass_agent::client::{has_status, plain};
use windlass_api::objects::{
    Cluster, Host, Object, Provider, SANDBOX_API, SANDBOX_HOSTS, SANDBOX_SERVICES, Stage, Usage,
};
use windlass_api::{ABANDON, Meta, Reference, Subject};
use windlass_hub::store;
use windlass_plan::Objects;

use super::apply;
use crate::arguments::Delete;
use crate::output::{BadInput, print};
use crate::progress::{
    Goal, {self},
};
use crate::session::{Place, Session};

pub async fn run(
    place: Place,
    Delete {
        kind,
        names,
        file,
        abandon,
        waiting,
    }: Delete,
) -> Result<ExitCode> {
    let subjects: Vec<Subject> = match (&file, kind) {
        (Some(file), _) => apply::read(file, &place)?
            .entries
            .iter()
            .map(|entry| entry.object.subject())
            .collect(),
        (None, Some((kind, name))) => name
            .iter()
            .chain(&names)
            .map(|name| place.subject(kind, name))
            .collect(),
        (None, None) => Vec::new(),
    };
    if subjects.is_empty() {
        bail!(BadInput(
            "name what to delete, as in `windlass delete cluster demo`".into()
        ));
    }
    // All are looked up first, so that a slip in one name deletes nothing.
    let session = place.open().await?;
    let mut doomed = Vec::new();
    for subject in subjects {
        let uid = session
            .get(&subject)
            .await?
            .metadata
            .uid
            .unwrap_or_default()
            .parse()?;
        doomed.push(Reference {
            kind: subject.kind,
            namespace: subject.key.namespace,
            name: subject.key.name,
            uid,
        });
    }
    let objects = session.snapshot().await?.objects;
    if let Some(reason) = doomed
        .iter()
        .find_map(|object| reason_to_keep(&objects, object, &doomed, abandon))
    {
        bail!(BadInput(reason));
    }
    // The store cannot count a quorum, so it keeps a joined host with any replica unless told that this has been done.
    let is_joined = |it: &Reference| {
        objects
            .hosts
            .with_uid(it.uid)
            .is_some_and(|it| it.spec.provider == Provider::Joined)
    };
    for object in doomed.iter().filter(|object| !is_joined(object)) {
        delete(&session, object, true).await?;
    }
    for object in &doomed {
        if abandon || is_joined(object) {
            let note = Patch::Merge(
                json!({"metadata": {"uid": object.uid, "annotations": {ABANDON: "true"}}}),
            );
            let api = store::api_of(&session.client, &object.subject());
            unless_gone(
                api.patch(object.name.as_str(), &Default::default(), &note)
                    .await,
            )?;
        }
        delete(&session, object, false).await?;
        print(format_args!("{} is being deleted", object.subject()));
    }
    if abandon && objects.hosts.values().any(|host| host.vm_id().is_some()) {
        crate::output::note(
            "A VM that vCenter does not destroy is left running, and its address is freed. Power it off yourself.",
        );
    }
    if waiting.wait {
        progress::wait(&session, Goal::Gone(doomed), waiting.timeout).await
    } else {
        Ok(ExitCode::SUCCESS)
    }
}

/// A pool may already have gone with its cluster.
fn unless_gone<T>(outcome: kube::Result<T>) -> Result<()> {
    outcome.map(drop).or_else(|error| {
        if has_status(&error, 404) {
            Ok(())
        } else {
            Err(plain(error))
        }
    })
}

async fn delete(session: &Session, object: &Reference, dry_run: bool) -> Result<()> {
    let preconditions = Some(Preconditions {
        uid: Some(object.uid.to_string()),
        resource_version: None,
    });
    let (subject, parameters) = (
        object.subject(),
        DeleteParams {
            dry_run,
            preconditions,
            ..DeleteParams::default()
        },
    );
    match store::api_of(&session.client, &subject)
        .delete(object.name.as_str(), &parameters)
        .await
    {
        Err(kube::Error::Api(status)) if status.message.contains("deletionProtection") => {
            bail!(
                "{subject} is protected from deletion; first apply it with `deletionProtection: false` in its spec"
            )
        }
        outcome => unless_gone(outcome),
    }
}

/// A delete cannot be taken back, so one that could never finish by itself is not begun. `all` go in the same breath.
fn reason_to_keep(
    objects: &Objects,
    doomed: &Reference,
    all: &[Reference],
    abandon: bool,
) -> Option<String> {
    let subject = doomed.subject();
    let stays = |cluster: &&Cluster| !cluster.is_deleting() && !all.contains(&cluster.reference());
    let mut clusters = objects.clusters.values().filter(stays);
    match objects.get(&subject)? {
        Object::Machine(_) => clusters.find_map(|cluster| strands_data(objects, cluster, doomed)),
        Object::Host(host) if host.spec.provider == Provider::Joined => {
            let reason = clusters
                .find_map(|cluster| costs_quorum(objects, cluster, &host, all))
                .filter(|_| !abandon)?;
            Some(format!(
                "{reason}; first delete its Machine, which moves it, or add --abandon to revoke the host anyway"
            ))
        }
        Object::Host(host) => clusters.find_map(|cluster| {
            host.spec
                .bindings
                .iter()
                .find_map(|it| strands_data(objects, cluster, &it.machine))
        }),
        Object::AddressClaim(claim) if !claim.spec.reserved => Some(format!(
            "{subject} goes when {} does; delete that",
            claim.user()
        )),
        Object::Network(_)
            if [SANDBOX_HOSTS, SANDBOX_API, SANDBOX_SERVICES].contains(&doomed.name.as_str()) =>
        {
            Some(format!("{subject} is built in, and sandboxes need it"))
        }
        Object::Network(_) => {
            let owners: Vec<_> = clusters.map(Meta::id).collect();
            let mut claims = objects
                .claims
                .values()
                .filter(|it| it.spec.network == *doomed && it.usage() == Usage::InUse);
            let claim = claims.find(|claim| owners.contains(&claim.spec.owner.uid))?;
            Some(format!(
                "{subject} is in use: {} has {}; delete that first",
                claim.user(),
                claim.spec.address
            ))
        }
        _ => None,
    }
}

/// A sole replica is replaced by handing its data to a successor, which it cannot while it is down.
fn strands_data(objects: &Objects, cluster: &Cluster, machine: &Reference) -> Option<String> {
    let is_sole =
        cluster.is_founded() && matches!(cluster.members(), [sole] if sole.machine == *machine);
    (is_sole && !objects.get(&machine.subject())?.is_ready()).then(|| {
        let (machine, cluster) = (machine.subject(), cluster.subject());
        format!("{machine} holds the only copy of the data of {cluster} and is not ready; mend it, or delete the cluster instead")
    })
}

/// A joined host is revoked at once, with no handover.
fn costs_quorum(
    objects: &Objects,
    cluster: &Cluster,
    host: &Host,
    all: &[Reference],
) -> Option<String> {
    let is_on = |host: &Host, machine: &Reference| {
        host.spec.bindings.iter().any(|it| it.machine == *machine)
    };
    let revoked: Vec<_> = objects
        .hosts
        .values()
        .filter(|host| all.contains(&host.reference()))
        .collect();
    let voters: Vec<_> = cluster
        .members()
        .iter()
        .filter(|it| it.stage >= Stage::Voting)
        .map(|it| &it.machine)
        .collect();
    let is_left = |machine: &Reference| {
        !revoked.iter().any(|host| is_on(host, machine))
            && objects
                .get(&machine.subject())
                .is_some_and(|it| it.is_ready())
    };
    let is_vital = cluster.is_founded()
        && voters.iter().filter(|machine| is_left(machine)).count() * 2 <= voters.len();
    let what = if voters.len() == 1 {
        "the only copy of the data"
    } else {
        "a replica that is vital to the quorum"
    };
    (is_vital && voters.iter().any(|machine| is_on(host, machine)))
        .then(|| format!("{} holds {what} of {}", host.subject(), cluster.subject()))
}
