//! The tree of `windlass status`: replicas, pools with their workers and policies, and add-ons.

use anyhow::Result;
use askama::Template;
use windlass_api::objects::Cluster;
use windlass_api::{Kind, Meta, Subject};
use windlass_explain::status::{Detail, Phase, Tree};

use crate::actions::{Action, Add, Scale, allowed};
use crate::html::{Html, parts};
use crate::pages::heading::row_buttons;
use crate::visit::Visitor;

/// Of one pool's workers. Its own page has them all.
const MOST_SHOWN: usize = 20;

#[derive(Template)]
#[template(path = "cluster/tree.html")]
struct Branches {
    buttons: Html,
    branches: Vec<Branch>,
}

#[derive(Default, Template)]
#[template(path = "cluster/node.html")]
struct Node {
    id: String,
    name: Html,
    detail: String,
    badge: Html,
    cause: Option<String>,
    buttons: Html,
}

struct Branch {
    head: Html,
    leaves: Vec<Html>,
    /// A link to the leaves that are not shown.
    more: Option<Html>,
}

/// `buttons` are those of the control plane.
pub(super) async fn of(visitor: &Visitor, cluster: &Cluster, buttons: Html) -> Result<Html> {
    let objects = visitor.objects();
    let tree = Tree::of_cluster(objects, cluster);
    let of_kind = |kind| {
        tree.children
            .iter()
            .filter(move |child| child.subject.kind == kind)
    };
    let leaves = |kind| Vec::from_iter(of_kind(kind).map(|leaf| Html::of(node(visitor, leaf))));
    let heading = |id: &str, name: &str| Node {
        id: id.into(),
        name: parts::text(name),
        ..Node::default()
    };

    let ready = cluster
        .status
        .as_ref()
        .map_or(0, |status| status.ready_replicas);
    let plane = Node {
        detail: format!("{ready} of {} ready", cluster.spec.control_plane.replicas),
        buttons,
        ..heading("control-plane", "Control plane")
    };
    let mut branches = vec![Branch {
        head: Html::of(plane),
        leaves: leaves(Kind::Machine),
        more: None,
    }];
    for pool in of_kind(Kind::NodePool) {
        branches.push(pool_branch(visitor, pool).await?);
    }
    if of_kind(Kind::Addon).next().is_some() {
        let head = Html::of(heading("add-ons", "Add-ons"));
        branches.push(Branch {
            head,
            leaves: leaves(Kind::Addon),
            more: None,
        });
    }
    let offers = allowed(visitor, vec![Add(cluster.subject()).offer()]).await?;
    let buttons = row_buttons(offers, &cluster.subject());
    Ok(Html::of(Branches { buttons, branches }))
}

async fn pool_branch(visitor: &Visitor, pool: &Tree) -> Result<Branch> {
    let subject = &pool.subject;
    let offers = allowed(visitor, vec![Scale(subject.clone()).offer()]).await?;
    let head = Node {
        buttons: row_buttons(offers, subject),
        ..node(visitor, pool)
    };
    let mut workers = Vec::from_iter(&pool.children);
    if workers.len() > MOST_SHOWN {
        workers.sort_by_key(|worker| worker.phase == Phase::Ready);
    }
    let mut leaves = Vec::from_iter(
        workers
            .iter()
            .take(MOST_SHOWN)
            .map(|worker| node(visitor, worker)),
    );
    let policies = visitor
        .objects()
        .policies
        .values()
        .filter(|policy| policy.pool_subject() == *subject);
    leaves.extend(policies.map(|policy| Node {
        detail: "Node policy".into(),
        ..bare(visitor, &policy.subject())
    }));
    Ok(Branch {
        head: Html::of(head),
        leaves: leaves.into_iter().map(Html::of).collect(),
        more: (workers.len() > MOST_SHOWN)
            .then(|| parts::link(subject, format!("All {} workers", workers.len()))),
    })
}

fn bare(visitor: &Visitor, subject: &Subject) -> Node {
    Node {
        id: subject.to_string(),
        name: parts::link(subject, &subject.key.name),
        badge: parts::standing(&visitor.explain(subject).standing()),
        ..Node::default()
    }
}

fn node(visitor: &Visitor, tree: &Tree) -> Node {
    Node {
        detail: tree
            .detail
            .as_ref()
            .map(Detail::to_string)
            .unwrap_or_default(),
        cause: tree.cause.clone(),
        ..bare(visitor, &tree.subject)
    }
}
