//! A cluster's backups, the newest first.

use askama::Template;
use axum::extract::Query;
use windlass_api::Meta;
use windlass_api::objects::{Backup, Cluster, Occasion, Part};

use super::tabs::Tab;
use crate::actions::{self, Action, Offer, allowed, offers_for};
use crate::html::parts::{self, bytes, stacked, text};
use crate::html::{Answer, Html, Paged, Table, address};
use crate::pages::heading::row_buttons;
use crate::pages::object::Position;
use crate::visit::{Target, Visitor};

#[derive(Template)]
#[template(path = "cluster/backups.html")]
struct Backups {
    schedule: String,
    offers: Vec<Offer>,
    list: Html,
}

pub(crate) async fn backups(
    visitor: Visitor,
    Target(subject): Target,
    Query(Position { page }): Query<Position>,
) -> Answer {
    let cluster = visitor.cluster(&subject).await?;
    let mut own = Vec::from_iter(
        visitor
            .objects()
            .backups
            .values()
            .filter(|backup| backup.cluster_subject() == subject),
    );
    own.sort_by_key(|backup| std::cmp::Reverse(&backup.metadata.creation_timestamp));
    let paged = Paged::of(own, page, |page| {
        address::with_query(&address::below(&subject, "backups"), &Position { page })
    });
    let mut table = Table::new("backups", ["Backup", "Health", "Taken", "Size", ""]);
    for backup in paged.rows {
        let explanation = visitor.explain(&backup.subject());
        let cause = explanation
            .findings()
            .first()
            .map(|finding| finding.cause.clone());
        let offers = offers_for(&visitor, &backup.clone().into()).await?;
        let file = backup.file();
        let cells = [
            stacked(
                parts::link(&backup.subject(), backup.name()),
                occasion(backup, &cluster),
            ),
            stacked(
                parts::standing(&explanation.standing()),
                cause.unwrap_or_default(),
            ),
            file.map(|file| stacked(parts::when(&file.taken), file.kubernetes))
                .unwrap_or_default(),
            file.map(|file| text(bytes(&file.size))).unwrap_or_default(),
            row_buttons(offers, &backup.subject()),
        ];
        table.add(backup.id(), cells);
    }
    table.pager = paged.pager;
    let content = Backups {
        schedule: schedule(&cluster),
        offers: allowed(&visitor, vec![actions::Backup(subject.clone()).offer()]).await?,
        list: table.or(parts::empty("No backups yet", "")),
    };
    Tab::Backups
        .page(&visitor, &cluster, Html::of(content))
        .await
}

fn occasion(backup: &Backup, cluster: &Cluster) -> &'static str {
    match backup.spec.before {
        _ if backup
            .bound_cluster()
            .is_some_and(|bound| bound.uid != cluster.id()) =>
        {
            "Of an earlier cluster of this name"
        }
        Some(Occasion::Upgrade) => "Before an upgrade",
        Some(Occasion::Restore) => "Before a restore",
        None if backup.spec.scheduled => "By the schedule",
        None => "On demand",
    }
}

fn schedule(cluster: &Cluster) -> String {
    let plan = cluster.backup_plan();
    let Some(seconds) = plan.period() else {
        return "This cluster is backed up only on demand.".into();
    };
    let period = jiff::SignedDuration::from_secs(seconds.into());
    let place = plan
        .scheduled_destination()
        .to
        .map_or("the hub's own folder".into(), |to| to.to_string());
    format!(
        "It is backed up every {period:#} to {place}, and the last {} are kept.",
        plan.keep
    )
}
