//! The page of any object but a cluster: why it waits, its facts, and what belongs to it.

use askama::Template;
use axum::extract::Query;
use windlass_api::objects::{Machine, Object, Part};
use windlass_api::{Meta, Subject};

use super::facts::{self, Facts};
use super::heading::Heading;
use super::search::Listing;
use super::{hosts, networks, spec, why};
use crate::actions::offers_for;
use crate::html::parts::{self, stacked, text};
use crate::html::{Answer, Follow, Html, Page, Section, Table, address};
use crate::visit::{Target, Visitor};

#[derive(Template)]
#[template(path = "object.html")]
struct Shown {
    heading: Html,
    why: Html,
    facts: Html,
    spec: Html,
    /// A list, after its title.
    list: Option<(&'static str, Html)>,
}

pub(crate) async fn show(
    visitor: Visitor,
    Target(subject): Target,
    Query(listing): Query<Listing>,
) -> Answer {
    visitor.look_up(&subject).await?;
    let object = visitor.objects().get(&subject);
    let explanation = visitor.explain(&subject);
    let owner = object
        .as_ref()
        .and_then(above)
        .filter(|owner| visitor.view.snapshot.contains(owner));
    let mut heading = Heading::of_object(&subject, owner);
    heading.badge = match &object {
        Some(Object::Host(host)) => hosts::badge(host, explanation.standing()),
        _ => parts::standing(&explanation.standing()),
    };
    if let Some(object) = &object {
        heading.offers = offers_for(&visitor, object).await?;
    }
    let shown = Shown {
        heading: Html::of(heading),
        why: why::panel(&visitor, &explanation),
        facts: object
            .as_ref()
            .map(|object| Html::of(Facts::of(&visitor, object)))
            .unwrap_or_default(),
        spec: object.as_ref().map(spec::of).unwrap_or_default(),
        list: object.and_then(|object| list(&visitor, &object, &listing)),
    };
    Ok(Page::new(&subject, Section::of(subject.kind), shown).following(Follow::Changes))
}

/// The object whose page leads to this one's.
fn above(object: &Object) -> Option<Subject> {
    match object {
        Object::Machine(machine) => Some(machine.cluster_subject()),
        Object::AddressClaim(claim) => Some(claim.spec.network.subject()),
        Object::Host(_) => None,
        other => Some(other.owner()?.subject()),
    }
}

fn list(visitor: &Visitor, object: &Object, listing: &Listing) -> Option<(&'static str, Html)> {
    let machines = &visitor.objects().machines;

    let own: Vec<_> = match object {
        Object::Network(network) => {
            return Some(("Addresses", networks::claims(visitor, network, listing)));
        }
        Object::Host(host) => {
            let bindings = host.spec.bindings.iter();
            bindings
                .filter_map(|binding| machines.with_uid(binding.machine.uid))
                .collect()
        }
        Object::NodePool(pool) => {
            let id = pool.uid();
            machines
                .values()
                .filter(|machine| machine.spec.owner().uid == id)
                .collect()
        }
        _ => return None,
    };
    let paged = listing.page_of(own, &address::of(&object.subject()));
    let mut table = Table::new(
        "machines",
        ["Machine", "Health", "Cluster", "Host", "Waiting for"],
    );
    for machine in paged.rows {
        table.add(machine.id(), machine_row(visitor, machine));
    }
    table.pager = paged.pager;
    Some(("Machines", table.or(parts::empty("No machines", ""))))
}

fn machine_row(visitor: &Visitor, machine: &Machine) -> [Html; 5] {
    let (subject, cluster) = (machine.subject(), machine.cluster_subject());
    let explanation = visitor.explain(&subject);
    [
        stacked(parts::link(&subject, machine.name()), facts::role(machine)),
        parts::standing(&explanation.standing()),
        stacked(
            parts::link(&cluster, &cluster.key.name),
            cluster.key.namespace_or_default(),
        ),
        facts::host_of(visitor, machine).unwrap_or_else(|| text("None")),
        parts::brief(explanation.findings().first().copied()),
    ]
}
