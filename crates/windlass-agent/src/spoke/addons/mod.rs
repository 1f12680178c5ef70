//! Add-ons: the user's here, and Windlass's own in [`built_in`]. Both are applied, mended and pruned the same way.

mod built_in;
mod dns;
mod health;
mod objects;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
pub(super) use built_in::{BuiltIn, DNS_PODS, dns_pod};
pub(super) use dns::BUDGET as DNS_BUDGET;
use kube::api::DynamicObject;
use objects::Applier;
use tokio::time::{Instant, timeout};
use windlass_api::Uid;
use windlass_api::manifest::cluster_objects;
use windlass_api::protocol::{AddonContent, AddonOrder, AddonReport, AddonVersion};
use windlass_system::files;
use windlass_system::tls::send;

use super::Spoke;

pub(super) const NAMESPACE: &str = "kube-system";
/// How soon an add-on is looked over again. Watching every kind that it has would cost more than asking.
const WHILE_WELL: Duration = Duration::from_secs(10);
const WHILE_UNWELL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(120);

/// What came of the last look at an add-on, and what that was asked to do.
struct Round<I, O> {
    ended: Instant,
    input: I,
    outcome: O,
}

impl<I: PartialEq, O> Round<I, O> {
    fn now(input: I, outcome: O) -> Self {
        Self {
            ended: Instant::now(),
            input,
            outcome,
        }
    }

    /// Whether another look would be too soon.
    fn stands_for(&self, input: &I, is_well: bool) -> bool {
        self.input == *input
            && self.ended.elapsed() < if is_well { WHILE_WELL } else { WHILE_UNWELL }
    }
}

struct Addon {
    uid: Uid,
    applier: Applier,
    content: Option<(AddonVersion, Result<Vec<DynamicObject>, String>)>,
    /// By its order, and whether a survey is: a preflight is not to go by an old look.
    last: Option<Round<(AddonOrder, bool), AddonReport>>,
}

pub(super) async fn keep(spoke: &Spoke<'_>) {
    let (mut assignments, mut addons) = (
        spoke.machine.assignment.clone(),
        BTreeMap::<Uid, Addon>::new(),
    );
    loop {
        let duty = assignments
            .borrow_and_update()
            .replica_duty()
            .map(|duty| (duty.addons.clone(), duty.survey));
        let (orders, survey) = duty.unwrap_or_default();
        addons.retain(|uid, _| orders.contains_key(uid));
        spoke.report(|report| report.user_addons.retain(|uid, _| orders.contains_key(uid)));
        for copy in files::entries(&folder(spoke))
            .iter()
            .filter(|it| orders.keys().all(|uid| !it.ends_with(uid.to_string())))
        {
            let _ = files::remove(copy);
        }
        for uid in orders.keys() {
            addons.entry(*uid).or_insert_with(|| Addon {
                uid: *uid,
                applier: Applier::new(spoke.client, *uid),
                content: None,
                last: None,
            });
        }
        let rivals = orders
            .iter()
            .map(|(uid, order)| (uid.to_string(), format!("addon/{}", order.name)));
        let rivals = rivals
            .chain(built_in::NAMES.map(|name| (name.into(), format!("the built-in add-on {name}"))))
            .collect();
        let looks = addons
            .values_mut()
            .zip(orders.values())
            .map(|(addon, order)| addon.keep(spoke, (order.clone(), survey), &rivals));
        futures::future::join_all(Vec::from_iter(looks)).await;
        tokio::select! {
            changed = assignments.changed() => if changed.is_err() { return },
            () = tokio::time::sleep(WHILE_UNWELL), if !orders.is_empty() => {}
        }
    }
}

/// Holds a copy of each add-on's manifests, so that drift is mended while the hub is away.
fn folder(spoke: &Spoke) -> PathBuf {
    spoke.machine.folder.join("addons")
}

impl Addon {
    async fn keep(
        &mut self,
        spoke: &Spoke<'_>,
        input: (AddonOrder, bool),
        rivals: &BTreeMap<String, String>,
    ) {
        let is_well = |report: &AddonReport| matches!(report, AddonReport::Applied(_, troubles) if troubles.is_empty());
        if self
            .last
            .as_ref()
            .is_some_and(|last| last.stands_for(&input, is_well(&last.outcome)))
        {
            return;
        }
        spoke.until_in_term().await;
        let outcome = timeout(PATIENCE, self.look(spoke, &input.0, rivals)).await;
        let outcome = outcome.unwrap_or_else(|_| {
            Err(vec![format!(
                "the API server has not taken it in {PATIENCE:?}"
            )])
        });
        let outcome = self
            .last
            .insert(Round::now(
                input,
                outcome.unwrap_or_else(AddonReport::Failed),
            ))
            .outcome
            .clone();
        spoke.report(|report| drop(report.user_addons.insert(self.uid, outcome)));
    }

    async fn look(
        &mut self,
        spoke: &Spoke<'_>,
        order: &AddonOrder,
        rivals: &BTreeMap<String, String>,
    ) -> Result<AddonReport, Vec<String>> {
        if order.remove {
            return self
                .applier
                .converge(&[], rivals)
                .await
                .map(|_| AddonReport::Removed);
        }
        let is_due = |(held, _): &(AddonVersion, _)| {
            order.version.as_ref().is_some_and(|wanted| wanted != held)
        };
        let (version, objects) = match self.content.take().filter(|content| !is_due(content)) {
            Some(content) => self.content.insert(content),
            None => {
                let content = self
                    .content(spoke, order)
                    .await
                    .map_err(|error| vec![format!("{error:#}")])?;
                self.applier.is_secret = content.secret;
                self.content
                    .insert((content.version.clone(), parse(&content)))
            }
        };
        let live = self
            .applier
            .converge(objects.as_ref().map_err(|why| vec![why.clone()])?, rivals)
            .await?;
        Ok(AddonReport::Applied(
            version.clone(),
            health::troubles(spoke.client, &live).await,
        ))
    }

    async fn content(&self, spoke: &Spoke<'_>, order: &AddonOrder) -> Result<AddonContent> {
        let (machine, copy) = (spoke.machine, folder(spoke).join(self.uid.to_string()));
        let held = files::load::<AddonContent>(&copy).unwrap_or_default();
        if let Some(held) = held.filter(|held| order.version.as_ref() == Some(&held.version)) {
            return Ok(held);
        }
        let request = machine
            .host
            .hub
            .get(&format!("machines/{}/addons/{}", machine.uid, self.uid));
        let response = send(request.timeout(Duration::from_secs(20)))
            .await
            .context("cannot get its manifests")?;
        let content = response.json().await?;
        files::save(&copy, &content).map(|()| content)
    }
}

fn parse(content: &AddonContent) -> Result<Vec<DynamicObject>, String> {
    let all = content
        .manifests
        .iter()
        .map(|(key, text)| cluster_objects(&text.0).map_err(|error| format!("{key}: {error}")));
    let objects = all.collect::<Result<Vec<_>, _>>()?.concat();
    if objects.is_empty() {
        Err("its source has no keys".into())
    } else {
        Ok(objects)
    }
}
