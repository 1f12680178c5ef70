//! What a cluster waits for, how far its upgrade is, and what it is made of.

use askama::Template;
use axum::extract::Query;
use windlass_api::objects::Cluster;
use windlass_api::operator::Share;
use windlass_api::{Kind, Meta, Subject};
use windlass_explain::upgrade::{Progress, Stage};

use super::tabs::Tab;
use super::tree;
use crate::actions::{Action, Scale, allowed};
use crate::html::parts::{self, text, when};
use crate::html::{Answer, Html, address};
use crate::pages::facts::{Facts, link_if_seen};
use crate::pages::fleet::ready_of;
use crate::pages::heading::row_buttons;
use crate::pages::{object, spec, why};
use crate::visit::{Target, Visitor};

const STAGES: [(Stage, &str); 5] = [
    (Stage::Checks, "Checks"),
    (Stage::Backup, "Backup"),
    (Stage::ControlPlane, "Control plane"),
    (Stage::Addons, "Add-ons"),
    (Stage::Workers, "Workers"),
];

#[derive(Template)]
#[template(path = "cluster/overview.html")]
struct Overview {
    upgrade: Option<Progress>,
    why: Html,
    facts: Html,
    tree: Html,
    spec: Html,
    etcd: Option<Html>,
    /// Where the figures come from that only the cluster has.
    usage: String,
}

pub(crate) async fn overview(visitor: Visitor, Target(subject): Target) -> Answer {
    let Some(cluster) = visitor.objects().clusters.get(&subject.key) else {
        return object::show(visitor, Target(subject), Query::default()).await;
    };
    let etcd = cluster
        .status
        .as_ref()
        .and_then(|status| status.etcd)
        .map(|etcd| {
            let share = Share {
                used: etcd.size.0,
                limit: etcd.limit.0,
            };
            parts::byte_meter("etcd", share)
        });
    let scale = allowed(&visitor, vec![Scale(subject.clone()).offer()]).await?;
    let overview = Overview {
        upgrade: Progress::of(visitor.objects(), cluster),
        why: why::panel(&visitor, &visitor.explain(&subject)),
        facts: Html::of(facts(&visitor, cluster)),
        tree: tree::of(&visitor, cluster, row_buttons(scale, &subject)).await?,
        etcd,
        spec: spec::of(&cluster.clone().into()),
        usage: address::below(&subject, "usage"),
    };
    Tab::Overview
        .page(&visitor, cluster, Html::of(overview))
        .await
}

fn facts(visitor: &Visitor, cluster: &Cluster) -> Facts {
    let mut facts = Facts::default();
    let subject = cluster.subject();
    if let Some(summary) = visitor
        .view
        .fleet()
        .iter()
        .find(|summary| summary.subject == subject)
    {
        let release = |name| link_if_seen(visitor, &Subject::new(Kind::Release, None, name), name);
        facts.add("Release", summary.release.as_ref().map(release));
        facts.add("Workers ready", text(ready_of(summary.workers)));
        facts.add(
            "Last backup",
            summary
                .last_backup
                .as_ref()
                .map_or_else(|| text("None"), when),
        );
    }
    facts.add("API", cluster.endpoint().map(text));
    facts.add_metadata(&cluster.clone().into());
    facts
}
