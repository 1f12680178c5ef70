//! ClusterTemplates. A template keeps its spares and its add-ons, and says whose turn it is for a change. Each cluster
//! does the rest for itself, from the copy of the template in its own status.

mod addons;
pub(crate) mod follow;
mod handover;
mod merge;
mod parts;
mod spares;
mod waves;

use windlass_api::objects::{Admitted, Cluster, ClusterTemplate, TEMPLATE};
use windlass_api::{Code, Meta, Reason};

use crate::engine::Pass;
use crate::wait::Wait;

pub(crate) fn plan<'v>(pass: &mut Pass<'v>, template: &'v ClusterTemplate) {
    let view = pass.view;
    if !pass.hold(template) {
        return;
    }
    let Some(mut waits) = pass.admit(template) else {
        return;
    };
    let follows = |cluster: &&Cluster| {
        let bound = cluster.following().map(|following| following.template.uid);
        cluster.spec.template.is_some()
            && cluster.spec.spare_of.is_none()
            && bound == Some(template.id())
    };
    let mut clusters = Vec::from_iter(view.clusters_of(template).iter().filter(follows));
    clusters.retain(|cluster| !cluster.is_deleting());
    let mut next = template.clone();
    let status = next.status.get_or_insert_default();
    status.clusters = clusters.len() as u32;
    if template.is_deleting() {
        status.ready_spares = 0;
        waits.extend(remove(pass, template));
    } else if template.has_accepted_spec() {
        waits.extend(waves::plan(pass, template, &clusters).err());
        waits.extend(addons::keep(pass, template));
        waits.extend(spares::keep(pass, template, status));
    }
    pass.conclude(template, next, waits, Vec::new());
}

/// Its spares see that it is going, and go. Its add-ons stay for as long as a cluster has them.
fn remove(pass: &mut Pass, template: &ClusterTemplate) -> Vec<Wait> {
    let view = pass.view;
    let addons = addons::present(view, template);
    let uses_it = |cluster: &&Cluster| {
        let is_bound = cluster
            .following()
            .is_some_and(|it| it.template.uid == template.id());
        is_bound || addons.iter().any(|it| it.reached_in(cluster).is_some())
    };
    let (own, others): (Vec<_>, Vec<_>) = (view.clusters_of(template).iter())
        .partition(|cluster| cluster.spec.spare_of.is_some() || uses_it(cluster));
    let (going, staying): (Vec<_>, Vec<_>) = (own.into_iter())
        .partition(|cluster| cluster.is_deleting() || cluster.spec.spare_of.is_some());
    let users = staying.iter().map(|cluster| cluster.subject().to_string());
    let fix = "Delete those clusters, or remove their `spec.template` and their label `windlass.dev/template`.";
    let mut waits = Vec::from_iter(Wait::if_any(Code::StillInUse, users).map(|it| it.fix(fix)));
    waits.extend(going.into_iter().map(Wait::on));
    // By its label, a cluster that has left would get the add-ons of the next template of this name.
    for left in others.into_iter().filter(|it| it.spec.template.is_none()) {
        if let Some(mut unlabelled) = view.world.as_edited(&left.subject()) {
            let labels = unlabelled.metadata_mut().labels.get_or_insert_default();
            labels.remove(TEMPLATE);
            pass.replace(unlabelled);
        }
        let cause = format!("its label is being taken off {}", left.subject());
        waits.push(Wait::new(Code::DependencyDeleting).cause(cause));
    }
    if waits.is_empty() {
        for addon in addons {
            pass.delete(addon, Reason::OwnerDeleted);
            waits.push(Wait::on(addon));
        }
    }
    waits
}
