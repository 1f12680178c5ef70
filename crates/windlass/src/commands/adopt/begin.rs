//! `adopt --check`, and `adopt` itself, which makes the same check first.

use std::process::ExitCode;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_adoption::{Choices, Files, Proposal, Survey};
use windlass_api::joining::{NODE_FILES, node_files_secret};
use windlass_api::manifest::Manifest;
use windlass_api::objects::{AdoptionStage, Cluster, Host, HostSource, answers_to};
use windlass_api::{Code, Key, Kind, Meta};
use windlass_client::kubernetes::api_error;
use windlass_client::secrets;
use windlass_explain::Goal;
use windlass_plan::Objects;

use super::order::{Arguments, change, joined};
use super::report;
use crate::manifest;
use crate::session::{Scope, Session};
use crate::ui::{agree, exit_code, note, print, refuse, render};

pub(super) async fn run(
    scope: &Scope,
    session: &Session,
    arguments: &Arguments,
    stored: Option<Cluster>,
) -> Result<ExitCode> {
    let (_, survey) = arguments.survey().await?;
    if let Some(cluster) = &stored {
        if cluster
            .spec
            .adoption
            .as_ref()
            .is_none_or(|adoption| adoption.authority != survey.authority)
        {
            refuse!(
                "{} is another cluster; choose another name",
                cluster.subject()
            );
        }
        if let Some(adoption) = cluster.adoption() {
            return resume(session, arguments, cluster, adoption.stage, &survey).await;
        }
    }
    let place = survey.manager();
    let manager = arguments
        .manager(
            place
                .as_ref()
                .map(|(namespace, name)| (namespace.as_str(), name.as_str())),
        )
        .await?;
    let objects = session.snapshot().await?.objects;
    let files = match (&arguments.pki, &manager) {
        (Some(folder), _) => Files::Folder(folder.clone()),
        (None, Some(manager)) => manager.files().await?,
        (None, None) => from_a_node(session, &objects, &survey).await?,
    };
    let release = match &arguments.release {
        Some(name) => name.clone(),
        None => survey.version.to_string().parse()?,
    };
    let found = windlass_plan::meant_by(&objects, &release).ok();
    if found.is_none() && arguments.release.is_some() {
        refuse!("--release: release/{release} does not exist; `windlass get releases` lists them");
    }
    let by_label = json!({"selector": {"matchLabels": {"role": "control-plane"}}});
    let hosts = arguments.hosts.clone().unwrap_or(by_label);
    let choices = Choices {
        name: &arguments.cluster,
        release: found,
        joined_hosts: count_joined(
            &objects,
            &hosts,
            &scope.subject(Kind::Cluster, &arguments.cluster).key,
        ),
        hosts,
        replicas: arguments.replicas,
        can_pause: manager.is_some(),
    };
    let mut proposal = Proposal::of(&survey, &files, choices);
    if let Some(manager) = &manager {
        manager.check(&mut proposal.verdict).await?;
    }
    let is_a_rival = |other: &&Cluster| {
        Some(other.id()) != stored.as_ref().map(Meta::id)
            && other
                .spec
                .adoption
                .as_ref()
                .is_some_and(|adoption| adoption.authority == survey.authority)
    };
    if let Some(rival) = objects.clusters.values().find(is_a_rival) {
        proposal.verdict.refuse(
            format!("it is already adopted, as {}", rival.subject()),
            "Go on with that name.",
        );
    }
    let manifest = accepted(scope, session, &mut proposal).await?;
    print(match arguments.output {
        Some(format) => render(
            &json!({"objects": proposal.objects, "verdict": proposal.verdict}),
            format,
        )?,
        None => report::draw(&proposal)?,
    });
    let is_clear = proposal.verdict.obstacles.is_empty();
    let (Some(manifest), Some(keys), true, false) =
        (manifest, proposal.keys, is_clear, arguments.check)
    else {
        return Ok(exit_code(is_clear && arguments.check));
    };
    agree(
        "Adopt it? Until --finish, --undo gives it back.",
        arguments.yes,
    )?;

    manifest::apply(session, &manifest).await?;
    // The hub does nothing until it has the keys, and by then the old manager is paused.
    if let Some(manager) = &manager {
        manager.pause().await?;
    }
    let cluster = session
        .api::<Cluster>()
        .get(arguments.cluster.as_str())
        .await
        .map_err(api_error)?;
    match secrets::store_keys(
        &session.client,
        &cluster.reference(),
        Default::default(),
        &keys,
    )
    .await
    {
        Err(error) if error.status() != Some(409) => return Err(error.into()),
        _ => {}
    }
    until_beside(session, arguments, &cluster).await
}

/// How many hosts could take a replica of `cluster`, if `hosts` is a selector.
fn count_joined(objects: &Objects, hosts: &Value, cluster: &Key) -> Option<usize> {
    let selector = HostSource::deserialize(hosts).ok()?.selector?;
    let is_offered = |host: &&Host| {
        let spec = &host.spec;
        spec.approved
            && spec.kubeadm.is_none()
            && !spec.provider.is_dedicated()
            && host.is_open_to(cluster)
            && selector.matches(*host)
    };
    Some(objects.hosts.values().filter(is_offered).count())
}

/// Its objects, unless the store would refuse them.
async fn accepted(
    scope: &Scope,
    session: &Session,
    proposal: &mut Proposal,
) -> Result<Option<Manifest>> {
    if proposal.objects.is_empty() {
        return Ok(None);
    }
    let text = report::manifest(proposal)?;
    let checked = async {
        let manifest = Manifest::read(
            "the objects above",
            Ok(text.as_bytes()),
            scope.namespace.as_ref(),
        )?;
        manifest::check(session, &scope.home, &manifest).await?;
        anyhow::Ok(manifest)
    };
    match checked.await {
        Ok(manifest) => return Ok(Some(manifest)),
        Err(error) => {
            for problem in error
                .downcast::<windlass_api::manifest::Refusal>()?
                .problems()
            {
                let flaw = &problem.flaw;
                proposal.verdict.refuse(
                    format!("{}: {}", flaw.field, flaw.problem),
                    format!("In the cluster, or by a flag of `adopt`: {}.", flaw.fix),
                );
            }
        }
    }
    Ok(None)
}

/// What a control-plane node has sent as it joined. Only an administrator of the hub may read that.
async fn from_a_node(session: &Session, objects: &Objects, survey: &Survey) -> Result<Files> {
    for (host, node) in joined(objects, survey.authority) {
        if host.spec.approved && node.is_control_plane {
            let secret = secrets::api(&session.client, None)
                .get_opt(&node_files_secret(host.id()))
                .await
                .map_err(api_error)?;
            if let Some(files) = secret.and_then(|secret| secret.data?.remove(NODE_FILES)) {
                return Ok(Files::Given(
                    host.subject().to_string(),
                    serde_json::from_slice(&files.0)?,
                ));
            }
        }
    }
    Ok(Files::Missing)
}

/// Goes on with an adoption that has begun, and takes in any Node that kubeadm has added since.
async fn resume(
    session: &Session,
    arguments: &Arguments,
    cluster: &Cluster,
    stage: AdoptionStage,
    survey: &Survey,
) -> Result<ExitCode> {
    let subject = cluster.subject();
    if arguments.check || !(AdoptionStage::BackingUp..=AdoptionStage::Beside).contains(&stage) {
        refuse!(
            "the adoption of {subject} has begun already; `windlass why {subject}` says what is left"
        );
    }
    if let Some(flag) = changed_flag(arguments, cluster) {
        refuse!(
            "the adoption of {subject} has begun with another {flag}; leave that out to go on, or --undo it and begin again"
        );
    }
    let machines = session.snapshot().await?.objects.machines;
    let is_new = |node: &String| {
        machines.values().any(|machine| {
            machine.spec.cluster.uid == cluster.id() && machine.name().as_str() == node
        })
    };
    let nodes = Vec::from_iter(survey.node_names().filter(|node| !is_new(node)));
    change(session, cluster, json!({"adoption": {"nodes": nodes}})).await?;
    until_beside(session, arguments, cluster).await
}

/// A flag that asks for something else than the Cluster has.
fn changed_flag(arguments: &Arguments, cluster: &Cluster) -> Option<&'static str> {
    let (plane, release) = (&cluster.spec.control_plane, &cluster.spec.release);
    let is_same = |hosts| HostSource::deserialize(hosts).is_ok_and(|hosts| hosts == plane.hosts);
    if !arguments.hosts.as_ref().is_none_or(is_same) {
        Some("--hosts")
    } else if arguments
        .replicas
        .is_some_and(|replicas| replicas != plane.replicas)
    {
        Some("--replicas")
    } else if arguments
        .release
        .as_ref()
        .is_some_and(|name| !answers_to(release, name))
    {
        Some("--release")
    } else {
        None
    }
}

async fn until_beside(
    session: &Session,
    arguments: &Arguments,
    cluster: &Cluster,
) -> Result<ExitCode> {
    let outcome = session
        .wait(
            Goal::Says(cluster.subject(), Code::AdoptionUnfinished),
            arguments.timeout,
        )
        .await?;
    if outcome == ExitCode::SUCCESS {
        note(
            "Windlass's control plane runs beside kubeadm's, until you run this with --finish or --undo.",
        );
        report::name_unjoined(session, cluster).await?;
    }
    Ok(outcome)
}
