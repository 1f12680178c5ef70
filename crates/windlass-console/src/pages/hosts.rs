//! Every host, those that need a person first.

use axum::extract::Query;
use windlass_api::objects::Host;
use windlass_api::{Kind, Meta};
use windlass_explain::fleet::HostSummary;
use windlass_explain::why::Standing;

use super::facts::{self, labels};
use super::heading::{Heading, list_page, row_buttons};
use super::search::{Listing, text_of};
use crate::actions::{Action, HostAction, Join, allowed};
use crate::html::parts::{self, Tone, stacked, text};
use crate::html::{Answer, Html, Section, Table};
use crate::visit::{Right, Visitor};

pub(crate) async fn show(visitor: Visitor, Query(listing): Query<Listing>) -> Answer {
    visitor
        .require(&Right::to("list", Kind::Host, None))
        .await?;
    let mut heading = Heading::of(
        Section::Hosts,
        "The servers, VMs and sandboxes that clusters run on.",
    );
    heading.offers = allowed(&visitor, vec![Join.offer()]).await?;
    if visitor.view.hosts().is_empty() {
        let nothing = parts::empty(
            "No hosts yet",
            "Add your own servers, or create a cluster on sandboxes or vSphere.",
        );
        return Ok(list_page(Section::Hosts, heading, Html::default(), nothing));
    }

    let search = listing.search();
    let mut found = Vec::new();
    for summary in visitor.view.hosts() {
        let host = &visitor.objects().hosts[&summary.subject.key];
        if search.finds(host.metadata.labels.as_ref(), || texts(host, summary)) {
            found.push((host, summary));
        }
    }
    found.sort_by_key(|(host, _)| host.spec.approved);
    let paged = listing.page_of(found, &Section::Hosts.address());
    let mut table = Table::new(
        "hosts",
        ["Host", "Health", "Address", "Runs", "Waiting for", ""],
    );
    for (host, summary) in paged.rows {
        let approve = (!host.spec.approved).then(|| HostAction::Approve(host.subject()).offer());
        let offers = allowed(&visitor, Vec::from_iter(approve)).await?;
        let cells = [
            stacked(
                parts::link(&summary.subject, host.name()),
                labels(&host.metadata),
            ),
            badge(host, summary.standing),
            stacked(
                host.spec.address.map(text).unwrap_or_default(),
                facts::provider(host),
            ),
            runs(host),
            parts::brief(summary.findings.first()),
            row_buttons(offers, &summary.subject),
        ];
        table.add(host.id(), cells);
    }
    table.pager = paged.pager;
    let list = table.or(parts::empty(
        "No host matches",
        "Search by name, address, label, machine or cause.",
    ));
    Ok(list_page(
        Section::Hosts,
        heading,
        listing.search_box("Search hosts"),
        list,
    ))
}

fn texts(host: &Host, summary: &HostSummary) -> Vec<String> {
    let mut texts = vec![host.name().to_string()];
    texts.extend(host.addresses().map(|address| address.to_string()));
    texts.extend(
        host.spec
            .bindings
            .iter()
            .map(|binding| binding.machine.name.to_string()),
    );
    texts.extend(summary.findings.iter().map(text_of));
    texts
}

fn runs(host: &Host) -> Html {
    let Some((first, others)) = host.spec.bindings.split_first() else {
        return text("Nothing");
    };
    let more = if others.is_empty() {
        String::new()
    } else {
        format!("and {} more", others.len())
    };
    stacked(
        parts::link(&first.machine.subject(), &first.machine.name),
        more,
    )
}

/// What a user has done to a host says more than its health.
pub(super) fn badge(host: &Host, standing: Standing) -> Html {
    let is_drained = host.status.as_ref().is_some_and(|status| status.drained);
    match &host.spec {
        spec if !spec.approved => parts::badge(Tone::Warning, "Needs approval"),
        spec if spec.retire => parts::badge(Tone::Plain, "Retiring"),
        spec if spec.drain && is_drained => parts::badge(Tone::Plain, "Drained"),
        _ => parts::standing(&standing),
    }
}
