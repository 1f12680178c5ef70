//! `upgrade`: edits a Cluster's release. The hub runs the same checks however that is edited.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use windlass_agent::client::plain;
use windlass_api::objects::{Check, Cluster, Waiver};
use windlass_api::operator::PreflightQuery;
use windlass_api::{Finding, Kind, Meta, RETRY, Severity, Subject};
use windlass_system::tls::send;

use super::release;
use crate::arguments::{Format, Upgrade};
use crate::output::{BadInput, note, print, render};
use crate::progress::{
    Goal, {self},
};
use crate::session::{Place, Session, path};

pub async fn run(
    place: Place,
    Upgrade {
        cluster,
        to,
        check,
        waive,
        output,
        wait,
        timeout,
    }: Upgrade,
) -> Result<ExitCode> {
    let (session, subject) = (place.open().await?, place.subject(Kind::Cluster, &cluster));
    session.get(&subject).await?;
    let objects = session.snapshot().await?.objects;
    let cluster = objects
        .clusters
        .get(&subject.key)
        .with_context(|| format!("{subject} cannot be read"))?;
    let to = release::find(objects.releases.values(), &to)?.name();
    let steps = windlass_plan::upgrade::path(&objects, cluster, &to);
    let way = steps.as_ref().ok().and_then(|steps| release::way(steps));
    if check {
        return preflight(
            &session,
            &subject,
            PreflightQuery { to, waive },
            way,
            output,
        )
        .await;
    } else if let Err(refusal) = steps {
        bail!(BadInput(format!(
            "{}Nothing was changed.",
            draw(&refusal.finding(&subject, true))
        )));
    } else if cluster.is_deleting() {
        bail!(BadInput(format!("{subject} is being deleted")));
    }

    let mut waivers: Vec<_> = cluster
        .spec
        .waivers
        .iter()
        .filter(|it| it.release == to && !waive.contains(&it.check))
        .cloned()
        .collect();
    waivers.extend(
        Check::ALL
            .into_iter()
            .filter(|it| waive.contains(it))
            .map(|check| Waiver {
                check,
                release: to.clone(),
            }),
    );
    let (has_waivers, waivers) = (
        !waivers.is_empty(),
        Some(waivers).filter(|waivers| !waivers.is_empty()),
    );
    let mut change =
        json!({"metadata": {"uid": cluster.id()}, "spec": {"release": to, "waivers": waivers}});
    if cluster.upgrade_failure().is_some() {
        change["metadata"]["annotations"] = json!({RETRY: Timestamp::now()});
    }
    let clusters =
        Api::<Cluster>::namespaced(session.client.clone(), subject.key.namespace_or_default());
    let by_user = PatchParams {
        field_manager: Some("windlass".into()),
        ..PatchParams::default()
    };
    let changed = clusters
        .patch(subject.key.name.as_str(), &by_user, &Patch::Merge(change))
        .await
        .map_err(plain)?;
    match &way {
        Some(way) => print(format_args!("{subject} goes to {way} once its checks pass")),
        None if cluster.spec.release == to => {
            print(format_args!("{subject} already has {to} as its release"))
        }
        None => print(format_args!("{subject} is set to {to}")),
    }
    if wait {
        // What has been waived may keep the cluster from being ready afterwards, as it did before.
        let wanted = (subject, changed.metadata.generation);
        let goal = if has_waivers {
            Goal::Upgraded(wanted)
        } else {
            Goal::Ready(vec![wanted])
        };
        return progress::wait(&session, goal, timeout).await;
    } else if way.is_some() {
        note(format_args!(
            "`windlass why cluster {}` says how far it is.",
            subject.key.name
        ));
    }
    Ok(ExitCode::SUCCESS)
}

async fn preflight(
    session: &Session,
    cluster: &Subject,
    query: PreflightQuery,
    way: Option<String>,
    format: Option<Format>,
) -> Result<ExitCode> {
    session.check_hub().await?;
    let request = session
        .hub()?
        .post(&path(cluster, "preflight"))
        .json(&query)
        .timeout(Duration::from_secs(60));
    let mut findings: Vec<Finding> = send(request).await?.json().await?;
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let holds: Vec<_> = findings
        .iter()
        .filter(|finding| finding.severity > Severity::Info)
        .collect();
    let to = way.clone().unwrap_or(query.to.to_string());
    print(match format {
        Some(format) => render(&json!({"findings": findings}), format)?,
        None if !holds.is_empty() => {
            format!(
                "{cluster} cannot go to {to} now:\n\n{}",
                Vec::from_iter(holds.iter().map(|it| draw(it))).join("\n")
            )
        }
        None if way.is_none() => format!("{cluster} already runs {to}."),
        None if findings.is_empty() => format!("{cluster} can go to {to}."),
        None => {
            format!("{cluster} can go to {to}. The upgrade begins by putting that on every host.")
        }
    });
    Ok(if holds.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn draw(
    Finding {
        code,
        cause,
        evidence,
        fix,
        ..
    }: &Finding,
) -> String {
    let evidence: String = evidence.iter().map(|line| format!("   {line}\n")).collect();
    let waiver =
        Check::with_code(code).map(|_| format!(" To go ahead regardless, add `--waive {code}`."));
    format!(
        "{cause}   [{code}]\n{evidence}Fix: {fix}{}\n",
        waiver.unwrap_or_default()
    )
}
