//! A cluster's backups, the newest first.

use askama::Template;
use axum::extract::Query;
use windlass_api::objects::{Cluster, Part};

use super::tabs::Tab;
use crate::actions::{self, Action, Offer, allowed};
use crate::html::{Answer, Html, address};
use crate::pages::backups::table;
use crate::pages::search::Listing;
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
    Query(listing): Query<Listing>,
) -> Answer {
    let cluster = visitor.cluster(&subject).await?;
    let all = visitor.objects().backups.values();
    let own = Vec::from_iter(all.filter(|backup| backup.cluster_subject() == subject));
    let content = Backups {
        schedule: schedule(&cluster),
        offers: allowed(&visitor, vec![actions::Backup(subject.clone()).offer()]).await?,
        list: table(
            &visitor,
            own,
            &listing,
            &address::below(&subject, "backups"),
        )
        .await?,
    };
    Tab::Backups
        .page(&visitor, &cluster, Html::of(content))
        .await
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
