//! `rotate`: asks for new keys in a Cluster's spec, and later agrees there that the old ones may go.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};
use windlass_api::objects::{Cluster, KeyKind, RotationStage};
use windlass_api::{Kind, Meta, Name, Subject};
use windlass_client::kubernetes::api_error;
use windlass_client::store;
use windlass_explain::Goal;

use crate::arguments::{duration, name};
use crate::session::{Scope, Session};
use crate::ui::{confirm, exit_code, findings, note, print, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = name)]
    cluster: Name,
    /// Rotate the CAs of the cluster, its etcd and its front proxy [default: these and both keys]
    #[arg(long)]
    ca: bool,
    /// Rotate the key that signs service accounts' tokens
    #[arg(long)]
    service_account_key: bool,
    /// Rotate the key that encrypts Secrets
    #[arg(long)]
    encryption_key: bool,
    /// Only show what would be restarted, and change nothing
    #[arg(long, conflicts_with_all = ["wait", "yes"])]
    plan: bool,
    /// Drop the old keys even if kubeconfigs, pods or Secrets may still use them
    #[arg(short, long)]
    yes: bool,
    /// Show progress until it is done
    #[arg(long)]
    wait: bool,
    /// How long to wait, such as 90s or 5m
    #[arg(long, default_value = "2h", value_parser = duration)]
    timeout: Duration,
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<ExitCode> {
    let session = scope.open().await?;
    let subject = scope.subject(Kind::Cluster, &arguments.cluster);
    let cluster = session.cluster(&subject).await?;
    refuse_if_unfit(&cluster)?;
    let flags = [
        arguments.ca,
        arguments.service_account_key,
        arguments.encryption_key,
    ];
    let named = KeyKind::ALL.into_iter().zip(flags);
    let kinds = Vec::from_iter(named.filter_map(|(kind, is_named)| is_named.then_some(kind)));

    let (requested, mut change, news) = match cluster.rotation() {
        Some(under_way) => {
            if let Some(other) = kinds.iter().find(|kind| !under_way.replaces(**kind)) {
                refuse!(
                    "{subject} is rotating {}, and that must end before {other} can be; `windlass why {subject}` says how far it is",
                    in_words(&under_way.keys)
                );
            }
            let news = format!(
                "{subject} is already rotating {}",
                in_words(&under_way.keys)
            );
            (under_way.requested, json!({}), news)
        }
        None => {
            let requested = cluster
                .open_rotation_request()
                .unwrap_or_else(Timestamp::now);
            let news = format!("{subject} rotates {}", in_words(&kinds));
            (
                requested,
                json!({"requested": requested, "keys": kinds}),
                news,
            )
        }
    };
    if arguments.yes || arguments.plan {
        change["confirmed"] = json!(requested);
    }
    let edited = edit(&session, &cluster, change, arguments.plan).await?;
    if arguments.plan {
        if cluster.rotation().is_some() {
            note(format!("{news}. This is what remains:"));
        }
        let forecast = session.forecast(&[edited]).await?;
        print(findings::draw_forecast(&forecast));
        return Ok(exit_code(forecast.findings.is_empty() && forecast.complete));
    }
    print(news);
    if arguments.wait {
        return follow(&session, &subject, requested, &arguments).await;
    }
    note(format!(
        "`windlass why {subject}` says how far it is, and what still uses the old keys."
    ));
    Ok(ExitCode::SUCCESS)
}

fn refuse_if_unfit(cluster: &Cluster) -> Result<()> {
    let why = if cluster.is_deleting() {
        "is being deleted"
    } else if cluster.spec.spare_of.is_some() {
        "is a spare, and no one has any of its keys"
    } else if cluster.unfinished_adoption().is_some() {
        "is being adopted; first run `windlass adopt` with --finish"
    } else if !cluster.is_initialized() {
        "has no API yet"
    } else {
        return Ok(());
    };
    refuse!("{} {why}", cluster.subject())
}

fn in_words(kinds: &[KeyKind]) -> String {
    if kinds.is_empty() || kinds == KeyKind::ALL {
        return "its CAs and keys".into();
    }
    Vec::from_iter(kinds.iter().map(ToString::to_string)).join(" and ")
}

async fn edit(
    session: &Session,
    cluster: &Cluster,
    change: Value,
    is_dry: bool,
) -> Result<DynamicObject> {
    let patch = json!({"metadata": {"uid": cluster.id()}, "spec": {"rotation": change}});
    let mut by_user = PatchParams::apply("windlass-rotate");
    by_user.dry_run = is_dry;
    let api = store::api_of(&session.client, &cluster.subject());
    let edited = api
        .patch(cluster.name().as_str(), &by_user, &Patch::Merge(patch))
        .await;
    Ok(edited.map_err(api_error)?)
}

/// Waits for the list of what still uses the old keys, shows it, and goes on if there is none or the user agrees.
async fn follow(
    session: &Session,
    subject: &Subject,
    requested: Timestamp,
    arguments: &Arguments,
) -> Result<ExitCode> {
    let mut began = Instant::now();
    let listed = session
        .wait_since(began, Goal::KeysInUse(subject.clone()), arguments.timeout)
        .await?;
    if listed != ExitCode::SUCCESS {
        return Ok(listed);
    }
    let cluster = session.cluster(subject).await?;
    if let Some(rotation) = cluster.rotation()
        && let Some(users @ [_, ..]) = rotation.users.as_deref()
    {
        print(format!(
            "These may still use the old keys:\n  {}",
            users.join("\n  ")
        ));
        let confirmed = cluster.spec.rotation.as_ref().and_then(|it| it.confirmed);
        if rotation.stage == RotationStage::Checking && confirmed != Some(requested) {
            let asked = Instant::now();
            if confirm("Drop the old keys now?") != Some(true) {
                let name = cluster.name();
                note(format!(
                    "The old keys stay trusted until nothing uses them, or you run `windlass rotate {name} --yes`."
                ));
                return Ok(ExitCode::FAILURE);
            }
            // The time that the user takes does not count.
            began += asked.elapsed();
            edit(session, &cluster, json!({"confirmed": requested}), false).await?;
        }
    }
    session
        .wait_since(began, Goal::Rotated(subject.clone()), arguments.timeout)
        .await
}
