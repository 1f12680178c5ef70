//! One cluster's way through the stages of following its template.

use windlass_api::objects::{
    Admitted, Cluster, ClusterStatus, ClusterTemplate, Following, FollowingStage, Judged, Object,
};
use windlass_api::{Code, Kind, Meta, Name, Reason, Subject};

use super::parts::{self, applying};
use super::{handover, spares};
use crate::engine::Pass;
use crate::facts::{Fate, View};
use crate::wait::{Step, Wait};

/// How long a cluster must be at rest with a change before the next one is given it.
pub(super) const TRIAL_SECONDS: u32 = 15;

/// Plans a cluster that is not an ordinary one yet, or no longer: a new one of a template's, or a spare that has been
/// asked for. It says whether it has, and then no other rule does.
pub(crate) fn plan_transition(pass: &mut Pass, cluster: &Cluster) -> bool {
    let view = pass.view;
    let step = if let Some(reason) = reason_to_go(view, cluster) {
        pass.delete(cluster, reason);
        Ok(())
    } else if may_have_been_taken(view, cluster) {
        pass.update(cluster, |next| {
            next.spec = spares::as_ordinary(&cluster.spec)
        });
        return false;
    } else if cluster.is_taking_a_spare() {
        take_over(pass, cluster)
    } else if view.changes_hands(cluster.id()) {
        Ok(())
    } else if let Some(name) = &cluster.spec.template
        && !cluster.is_deleting()
        && !cluster.has_accepted_spec()
        && cluster
            .following()
            .is_none_or(|it| it.stage == FollowingStage::New)
    {
        begin(pass, cluster, name)
    } else {
        return false;
    };
    if step.is_err() {
        pass.conclude_with(cluster, step);
    }
    true
}

/// A restored hub cannot tell whether a spare that it has frozen was taken after its backup. So that becomes an ordinary
/// cluster, which is neither handed out nor deleted.
fn may_have_been_taken(view: &View, spare: &Cluster) -> bool {
    let is_asked_for = spare.status.iter().any(|it| it.taken_by.is_some());
    if spare.spec.spare_of.is_none() || !spare.is_frozen() || is_asked_for {
        return false;
    }
    // Once that change is stored, it has only to be accepted.
    let stored = view.world.as_edited(&spare.subject());
    !matches!(stored, Some(Object::Cluster(it)) if it.spec.spare_of.is_none())
}

/// A spare is kept for one Cluster at most, and is not offered again if that does without it.
fn reason_to_go(view: &View, spare: &Cluster) -> Option<Reason> {
    let template = spare.spec.spare_of.as_ref()?;
    if spare.is_deleting() || spare.is_frozen() {
        return None;
    }
    let Some(taker) = spare.status.as_ref().and_then(|it| it.taken_by.as_ref()) else {
        return view.is_ending(template).then_some(Reason::OwnerDeleted);
    };
    let wants_it = |taker: &Cluster| match taker.following().map(|it| it.stage) {
        Some(FollowingStage::Taking) => taker.first_id() == spare.id(),
        Some(FollowingStage::New) => !taker.has_accepted_spec(),
        _ => false,
    };
    match view.fate(taker) {
        Fate::Unreadable => None,
        Fate::Live if view.cluster(taker).is_some_and(wants_it) => None,
        _ => Some(Reason::Unused),
    }
}

fn store(pass: &mut Pass, cluster: &Cluster, following: Following) {
    let mut next = cluster.clone();
    next.status.get_or_insert_default().template = Some(following);
    pass.record(cluster, next);
}

fn named<'w>(view: &View<'w>, cluster: &Cluster, name: &Name) -> Step<&'w ClusterTemplate> {
    let subject = Subject::new(
        Kind::ClusterTemplate,
        cluster.key().namespace.as_ref(),
        name,
    );
    match view.objects.templates.get(&subject.key) {
        Some(template) if template.has_accepted_spec() && !template.is_deleting() => Ok(template),
        Some(template) => Err(Wait::on(template)),
        None if view.world.unreadable.contains_key(&subject) => Err(Wait::unreadable(&subject)),
        None => Err(Wait::new(Code::TemplateMissing).cause(format!("{subject} does not exist"))),
    }
}

/// What a template gives is stored before it is written into the spec, so that it is never taken for the user's own.
fn begin(pass: &mut Pass, cluster: &Cluster, name: &Name) -> Step {
    let view = pass.view;
    // Until its spec has been filled in, it may as well start from what the template has become.
    let following = match cluster.following() {
        Some(following) if !cluster.awaits_template() => following.clone(),
        _ => {
            let template = named(view, cluster, name)?;
            Following {
                template: template.reference(),
                given: vec![template.spec.blueprint.clone()],
                stage: FollowingStage::New,
                healthy_since: None,
                vouches: false,
            }
        }
    };
    if cluster.following() != Some(&following) {
        store(pass, cluster, following);
        return Ok(());
    }
    let mut filled = cluster.clone();
    if cluster.spec.spare_of.is_none() {
        filled = parts::filled(cluster, following.given.last().ok_or_else(applying)?, name)?;
    }
    match ask_for_spare(pass, &filled, &following) {
        _ if filled != *cluster => drop(pass.replace(filled)),
        Spare::Kept(spare) => {
            let mut next = cluster.clone();
            next.status = Some(handover::first_status(cluster, &following, spare));
            pass.record(cluster, next);
        }
        Spare::Asked => return Err(applying()),
        Spare::Without => {
            let stage = FollowingStage::Applying;
            store(pass, cluster, Following { stage, ..following });
        }
    }
    Ok(())
}

/// Whether a new cluster gets a spare.
enum Spare<'v> {
    /// This one's status names it.
    Kept(&'v Cluster),
    /// That has yet to be stored, and another cluster may win.
    Asked,
    Without,
}

fn ask_for_spare<'v>(pass: &mut Pass<'v>, cluster: &Cluster, following: &Following) -> Spare<'v> {
    let view = pass.view;
    let template = view.objects.templates.with_uid(following.template.uid);
    let Some(template) = template.filter(|_| cluster.spec.spare_of.is_none()) else {
        return Spare::Without;
    };
    let wanted = spares::as_spare(&cluster.spec, &following.template);
    let suits = |spare: &&Cluster| {
        let has = spare.following().map(|its| &its.given);
        spare.spec == wanted && has == Some(&following.given) && !spare.is_deleting()
    };
    let taker = Some(cluster.reference());
    let is_kept = |spare: &&Cluster| spare.status.iter().any(|it| it.taken_by == taker);
    if let Some(kept) = view
        .clusters_of(template)
        .iter()
        .filter(is_kept)
        .find(suits)
    {
        return Spare::Kept(kept);
    }
    let ready = Vec::from_iter(spares::ready(view, template).into_iter().filter(suits));
    if let Some(&spare) = ready.iter().find(|spare| !pass.writes(**spare)) {
        let mut next = spare.clone();
        next.status.get_or_insert_default().taken_by = taker;
        pass.record(spare, next);
    }
    if ready.is_empty() {
        Spare::Without
    } else {
        Spare::Asked
    }
}

fn take_over(pass: &mut Pass, cluster: &Cluster) -> Step {
    let (following, spare) = cluster
        .following()
        .zip(cluster.spare())
        .ok_or_else(applying)?;
    let blueprint = following.given.last().ok_or_else(applying)?;
    handover::take_over(pass, cluster, blueprint, spare)?;
    let stage = FollowingStage::Done;
    store(
        pass,
        cluster,
        Following {
            stage,
            ..following.clone()
        },
    );
    Ok(())
}

/// Keeps a cluster's parts as its template has them. It waits while any is being made or changed.
pub(crate) fn apply(pass: &mut Pass, cluster: &Cluster, status: &mut ClusterStatus) -> Step {
    status.template.take_if(|_| cluster.spec.template.is_none());
    let Some(following) = &mut status.template else {
        return Ok(());
    };
    let last = following.given.last().ok_or_else(applying)?.clone();
    let is_quick = |wait: Wait| {
        let is_harmless = wait.code == Code::TemplateApplying && cluster.is_ready();
        wait.planned(is_harmless)
    };
    parts::make_missing(pass, cluster, &last).map_err(is_quick)?;
    if following.stage == FollowingStage::Applying {
        parts::change(pass, cluster, following).map_err(is_quick)?;
        let is_change = following.given.len() > 1;
        following.given = vec![last];
        following.stage = if is_change {
            FollowingStage::Trying
        } else {
            FollowingStage::Done
        };
    }
    Ok(())
}

/// Counts the time for which a cluster has waited for nothing since its last change.
pub(crate) fn judge_trial(pass: &mut Pass, status: &mut ClusterStatus, is_at_rest: bool) {
    let following = status.template.as_mut();
    let Some(following) = following.filter(|it| it.stage == FollowingStage::Trying) else {
        return;
    };
    let since = following
        .healthy_since
        .take()
        .unwrap_or(pass.view.this_second());
    if is_at_rest && pass.has_lasted(since, TRIAL_SECONDS) {
        following.stage = FollowingStage::Done;
        following.vouches = true;
    } else if is_at_rest {
        following.healthy_since = Some(since);
    }
}
