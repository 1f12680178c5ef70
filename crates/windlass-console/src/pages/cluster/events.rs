//! What the hub has decided about a cluster and its parts, and warned of.

use axum::extract::Query;
use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use kube::api::ListParams;
use windlass_api::operator::EVENT_OF;
use windlass_api::{Meta, Subject};
use windlass_client::kubernetes::api_error;

use super::tabs::Tab;
use crate::html::parts::{self, Tone, text};
use crate::html::{Answer, Html, Table, address};
use crate::pages::facts::link_if_seen;
use crate::pages::search::Listing;
use crate::visit::{Target, Visitor};

pub(crate) async fn events(
    visitor: Visitor,
    Target(subject): Target,
    Query(listing): Query<Listing>,
) -> Answer {
    let cluster = visitor.cluster(&subject).await?;
    let connection = visitor.connection(subject.key.namespace.as_ref()).await?;
    let own = ListParams::default().labels(&format!("{EVENT_OF}={}", cluster.id()));
    let mut events = connection
        .api::<Event>()
        .list(&own)
        .await
        .map_err(api_error)?
        .items;
    events.sort_by_key(|event| std::cmp::Reverse(event.creation_timestamp()));

    let paged = listing.page_of(events, &address::below(&subject, "events"));
    let mut table = Table::new("events", ["Object", "Reason", "When", "What happened"]);
    for event in &paged.rows {
        table.add(event.name_any(), row(&visitor, &subject, event));
    }
    table.pager = paged.pager;
    let advice = "The hub records why it deletes or restarts something, and each wait that lasts too long. The store keeps them for an hour.";
    let content = table.or(parts::empty("No recent events", advice));
    Tab::Events.page(&visitor, &cluster, content).await
}

fn row(visitor: &Visitor, cluster: &Subject, event: &Event) -> [Html; 4] {
    let about = || {
        let object = &event.involved_object;
        let (kind, name) = (
            object.kind.as_ref()?.parse().ok()?,
            object.name.as_ref()?.parse().ok()?,
        );
        let subject = Subject::new(kind, cluster.key.namespace.as_ref(), &name);
        Some(link_if_seen(visitor, &subject, &subject))
    };
    let tone = if event.type_.as_deref() == Some("Warning") {
        Tone::Warning
    } else {
        Tone::Plain
    };
    [
        about().unwrap_or_else(|| text("Unknown")),
        parts::badge(tone, event.reason.as_deref().unwrap_or_default()),
        event
            .creation_timestamp()
            .map(|time| parts::when(&time.0))
            .unwrap_or_default(),
        parts::prose(event.message.as_deref().unwrap_or_default()),
    ]
}
