//! The clusters that a template keeps running for no one yet.

use serde_json::json;
use windlass_api::objects::{
    Admitted, Announcer, BackupPlan, Cluster, ClusterSpec, ClusterTemplate, ClusterTemplateStatus,
    FollowingStage, Judged, Object, Part, TEMPLATE,
};
use windlass_api::{Code, Family, Key, Meta, Reason, Reference, TemplateId};

use super::parts;
use crate::engine::Pass;
use crate::facts::View;
use crate::machine::new;
use crate::wait::{Step, Wait};

/// How long after a Cluster has taken a spare the next is begun. Its start would slow down that cluster's first pods.
const HEAD_START_SECONDS: u32 = 4;

/// A spec without what a spare has no use for, which is also what a Cluster may have of its own and still take one.
pub(super) fn as_spare(spec: &ClusterSpec, template: &Reference<TemplateId>) -> ClusterSpec {
    ClusterSpec {
        template: Some(template.name.clone()),
        spare_of: Some(template.clone()),
        backup: Some(BackupPlan {
            enabled: false,
            ..BackupPlan::default()
        }),
        deletion_protection: Some(false),
        maintenance: None,
        sleep: None,
        ..spec.clone()
    }
}

/// The spec of a spare that is to be an ordinary cluster.
pub(super) fn as_ordinary(spec: &ClusterSpec) -> ClusterSpec {
    ClusterSpec {
        template: None,
        spare_of: None,
        backup: None,
        deletion_protection: None,
        ..spec.clone()
    }
}

fn new_spare(template: &ClusterTemplate, ordinal: u32) -> Option<Cluster> {
    let Ok(Object::Cluster(mut spare)) = template.spec.blueprint.cluster_for(template) else {
        return None;
    };
    let suffix = new::suffix(template.uid(), ordinal);
    spare.metadata.name = Some(format!("{}-{suffix}", template.name()));
    spare.metadata.labels = Some([(TEMPLATE.into(), template.name().to_string())].into());
    spare.spec = as_spare(&spare.spec, &template.reference());
    Some(*spare)
}

/// Those that no Cluster has asked for. A frozen one may be in use, for all that a restored hub knows.
pub(super) fn free<'w>(view: &View<'w>, template: &ClusterTemplate) -> Vec<&'w Cluster> {
    let own = Some(template.reference());
    let mut spares = Vec::from_iter(view.clusters_of(template).iter());
    spares.retain(|spare| {
        let is_taken = spare.status.iter().any(|status| status.taken_by.is_some());
        spare.spec.spare_of == own && !is_taken && !spare.is_deleting() && !spare.is_frozen()
    });
    spares
}

/// Whether a spare is as its template now says, and nobody has made it or any part of it their own.
fn is_untouched(view: &View, template: &ClusterTemplate, spare: &Cluster) -> bool {
    let blueprint = &template.spec.blueprint;
    let is_as_written = |wanted: &Object| {
        let present = view.world.as_edited(&wanted.subject());
        present.is_none_or(|present| json!(present)["spec"] == json!(wanted)["spec"])
    };
    let own = parts::places(spare, blueprint);
    let pools = view.pools_of(spare);
    let policies = pools.iter().flat_map(|pool| view.policies_of(pool));
    let mut present = policies
        .map(Meta::subject)
        .chain(pools.iter().map(|it| it.subject()));
    let mut members = spare.members().iter();
    let mut parts = blueprint.parts_for(spare).into_iter();
    new_spare(template, 0).is_some_and(|wanted| {
        wanted.spec == spare.spec && wanted.metadata.labels == spare.metadata.labels
    }) && !view.world.edits.contains_key(&spare.subject())
        && spare
            .following()
            .is_none_or(|it| it.given.last() == Some(blueprint))
        && present.all(|part| own.contains(&part))
        && parts.all(|(_, part)| part.is_ok_and(|part| is_as_written(&part)))
        && view
            .addons_of(spare)
            .iter()
            .all(|it| it.spec.cluster.is_none())
        && view.backups_of(spare).is_empty()
        && members.all(|member| {
            let replica = view.machine(&member.machine);
            replica.is_none_or(|replica| replica.bound_cluster() == Some(&spare.reference()))
        })
}

fn is_complete(view: &View, template: &ClusterTemplate, spare: &Cluster) -> bool {
    let addons = view.addons_of(spare).into_iter();
    let from_template = addons.filter(|addon| super::addons::is_of(addon, template));
    let stage = spare.following().map(|following| following.stage);
    spare.is_at_rest()
        && stage == Some(FollowingStage::Done)
        && from_template.count() == template.spec.addons.len()
}

/// Those that a Cluster could take now.
pub(super) fn ready<'w>(view: &View<'w>, template: &ClusterTemplate) -> Vec<&'w Cluster> {
    let mut spares = free(view, template);
    spares.retain(|it| is_complete(view, template, it) && is_untouched(view, template, it));
    spares
}

/// Avi knows a cluster's objects by its UID, which a Cluster does not take over with the rest.
fn can_change_hands(view: &View, spare: &Cluster) -> Step {
    let for_services = [Family::IPv4, Family::IPv6].map(|it| spare.service_network_of(it));
    let names = for_services
        .into_iter()
        .chain([spare.spec.control_plane.api_network()]);
    let mut networks = names.filter_map(|name| view.objects.networks.get(&Key::global(&name?)));
    match networks.find(|network| matches!(network.announcer(), Announcer::Avi(_))) {
        Some(network) => Err(Wait::new(Code::NetworkUnsuitable)
            .cause(format!(
                "a spare cannot have an address from {}, which is Avi's",
                network.subject()
            ))
            .fix("Set the template's `spares` to 0.")),
        None => Ok(()),
    }
}

/// How many Clusters have taken a spare a moment ago, or may be about to.
fn just_taken(pass: &mut Pass, template: &ClusterTemplate) -> usize {
    let clusters = pass.view.clusters_of(template).iter();
    clusters
        .filter(|it| {
            it.spec.spare_of.is_none() && (it.spare().is_some() || !it.has_accepted_spec())
        })
        .filter_map(|it| it.metadata.creation_timestamp.as_ref())
        .filter(|created| !pass.has_lasted(created.0, HEAD_START_SECONDS))
        .count()
}

/// Keeps a template at its number of spares.
pub(super) fn keep(
    pass: &mut Pass,
    template: &ClusterTemplate,
    status: &mut ClusterTemplateStatus,
) -> Vec<Wait> {
    let view = pass.view;
    let is_named = |ordinal| {
        let spare = new_spare(template, ordinal);
        spare.is_some_and(|spare| view.objects.clusters.contains_key(&spare.key()))
    };
    while is_named(status.spares_named) {
        status.spares_named += 1;
    }
    let wanted = template.spec.spares as usize;
    let (mut kept, unfit): (Vec<_>, Vec<_>) = free(view, template)
        .into_iter()
        .partition(|spare| is_untouched(view, template, spare));
    for spare in unfit {
        pass.delete(spare, Reason::SpareUnfit);
    }
    kept.sort_by_key(|spare| !spare.is_ready());
    for surplus in kept.drain(wanted.min(kept.len())..) {
        pass.delete(surplus, Reason::ScaledDown);
    }
    let put_off = just_taken(pass, template);
    let missing = (status.spares_named..).take((wanted - kept.len()).saturating_sub(put_off));
    for spare in missing.filter_map(|ordinal| new_spare(template, ordinal)) {
        if let Err(wait) = can_change_hands(view, &spare) {
            return vec![wait];
        }
        pass.create(template.id(), spare);
    }
    kept.retain(|spare| !is_complete(view, template, spare));
    let ready = ready(view, template).len().min(wanted);
    status.ready_spares = ready as u32;
    let mut waits = Vec::from_iter(kept.into_iter().map(Wait::on));
    if ready < wanted {
        let cause = format!("{ready} of its {wanted} spares are ready");
        waits.push(Wait::new(Code::SparesStarting).cause(cause));
    }
    waits
}
