//! Giving one cluster what its template holds: its own spec, its pools and its policies.

use windlass_api::objects::{
    Blueprint, Cluster, Following, Judged, MADE_FOR, Object, Part, TEMPLATE, part_name,
};
use windlass_api::{Code, FINALIZER, Flaw, Key, Kind, Meta, Name, Reason, Subject};

use super::merge::{merged, unfit};
use crate::engine::Pass;
use crate::facts::View;
use crate::wait::{Step, Wait};

pub(super) fn applying() -> Wait {
    Wait::new(Code::TemplateApplying)
}

fn readable(cluster: &Cluster, read: Result<Object, Flaw>) -> Step<Object> {
    read.map_err(|flaw| unfit(&cluster.clone().into(), flaw))
}

/// The object in that place as its user has left it, unless there is none.
fn as_stored(view: &View, subject: &Subject) -> Step<Option<Object>> {
    let world = view.world;
    if world.unreadable.contains_key(subject) || matches!(world.edits.get(subject), Some(Err(_))) {
        return Err(Wait::unreadable(subject));
    }
    Ok(world.as_edited(subject))
}

/// A new Cluster with its template's values in the fields that its user has left out.
pub(super) fn filled(cluster: &Cluster, blueprint: &Blueprint, template: &Name) -> Step<Cluster> {
    let longest = blueprint.longest_cluster_name();
    if cluster.name().as_str().len() > longest {
        let cause = format!(
            "its name may have {longest} characters, so that its pools can be named after it"
        );
        return Err(Wait::new(Code::TemplateUnfit).cause(cause));
    }
    let nothing = Blueprint {
        cluster: Default::default(),
        ..blueprint.clone()
    };
    let blank = readable(cluster, nothing.cluster_for(cluster))?;
    let wanted = readable(cluster, blueprint.cluster_for(cluster))?;
    let Object::Cluster(mut next) = merged(&cluster.clone().into(), &[blank], &wanted)? else {
        unreachable!("it keeps its kind");
    };
    if !cluster.awaits_template() {
        next.spec.keep_ranges_of(&cluster.spec);
    }
    let labels = next.metadata.labels.get_or_insert_default();
    labels.insert(TEMPLATE.into(), template.to_string());
    if !cluster.is_held() {
        next.metadata
            .finalizers
            .get_or_insert_default()
            .push(FINALIZER.into());
    }
    Ok(*next)
}

/// The places of the pools and policies that a blueprint gives a cluster.
pub(super) fn places(cluster: &impl Meta, blueprint: &Blueprint) -> Vec<Subject> {
    let own = cluster.key();
    let place = |kind, part: &Name| {
        let name = part_name(&own.name, part).parse().ok()?;
        let key: Key = own.sibling(&name);
        Some(Subject { kind, key })
    };
    let policies = blueprint
        .policies
        .keys()
        .map(|it| place(Kind::NodePolicy, it));
    let pools = blueprint.pools.keys().map(|it| place(Kind::NodePool, it));
    policies.chain(pools).flatten().collect()
}

/// Whether a pool or a policy is of this cluster, and not of another whose name begins alike.
fn belongs(view: &View, cluster: &Cluster, part: &Object) -> bool {
    match part {
        Object::NodePool(pool) => {
            let bound = pool.bound_cluster();
            cluster.is_named(&pool.spec.cluster) && bound.is_none_or(|it| it.uid == cluster.id())
        }
        Object::NodePolicy(policy) => {
            let pool = view.objects.get(&policy.pool_subject());
            pool.is_none_or(|pool| belongs(view, cluster, &pool))
        }
        _ => false,
    }
}

/// Makes each part that the cluster lacks, and waits until it has them all. Policies come before the pools' nodes can.
pub(super) fn make_missing(pass: &mut Pass, cluster: &Cluster, blueprint: &Blueprint) -> Step {
    let view = pass.view;
    let mut missing = Vec::new();
    for place in places(cluster, blueprint) {
        match view.objects.get(&place) {
            Some(part) if belongs(view, cluster, &part) => {}
            Some(_) => {
                let cause = format!("{place} is in the way: it belongs to another cluster");
                return Err(Wait::new(Code::TemplateUnfit).cause(cause));
            }
            None if view.world.unreadable.contains_key(&place) => {
                return Err(Wait::unreadable(&place));
            }
            None => missing.push(place),
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    for (_, part) in blueprint.parts_for(cluster) {
        let mut part = readable(cluster, part)?;
        if missing.contains(&part.subject()) {
            let annotations = part.metadata_mut().annotations.get_or_insert_default();
            annotations.insert(MADE_FOR.into(), cluster.id().to_string());
            pass.create(cluster.id(), part);
        }
    }
    Err(applying())
}

/// Takes a change into the cluster and its parts. It ends once the hub has seen each of them with that.
pub(super) fn change(pass: &mut Pass, cluster: &Cluster, following: &Following) -> Step {
    let view = pass.view;
    let objects_of = |blueprint: &Blueprint| {
        let parts = blueprint
            .parts_for(cluster)
            .into_iter()
            .map(|(_, part)| part);
        let all = parts.chain([blueprint.cluster_for(cluster)]);
        all.map(|object| readable(cluster, object))
            .collect::<Step<Vec<_>>>()
    };
    let Some((last, earlier @ [_, ..])) = following.given.split_last() else {
        return Ok(());
    };
    let wanted = objects_of(last)?;
    let earlier = earlier
        .iter()
        .map(objects_of)
        .collect::<Step<Vec<_>>>()?
        .concat();
    // All is checked before anything is written.
    let mut changes = Vec::new();
    let mut is_seen = true;
    for new in &wanted {
        let place = new.subject();
        let present = as_stored(view, &place)?.ok_or_else(applying)?;
        let old = Vec::from_iter(earlier.iter().filter(|old| old.subject() == place).cloned());
        let next = merged(&present, &old, new)?;
        let seen = present.health().and_then(|it| it.observed_generation);
        is_seen &= seen == present.metadata().generation;
        changes.extend((next != present).then_some(next));
    }
    if !changes.is_empty() {
        for next in changes {
            pass.replace(next);
        }
        return Err(applying());
    }
    // New before old: a pool goes only once those that stay can take its pods.
    let is_kept = |place: &Subject| wanted.iter().any(|new| new.subject() == *place);
    let dropped = earlier
        .iter()
        .map(Object::subject)
        .filter(|it| !is_kept(it));
    for old in dropped.filter_map(|place| view.objects.get(&place)) {
        if belongs(view, cluster, &old) {
            return Err(remove(pass, cluster, last, &old));
        }
    }
    is_seen.then_some(()).ok_or_else(applying)
}

fn remove(pass: &mut Pass, cluster: &Cluster, kept: &Blueprint, old: &Object) -> Wait {
    let view = pass.view;
    match old {
        Object::NodePool(pool) if pool.is_protected() && !pool.is_deleting() => {
            let cause = format!(
                "{} is to go, but is protected from deletion",
                pool.subject()
            );
            Wait::new(Code::TemplateUnfit).cause(cause)
        }
        Object::NodePool(pool) => {
            let staying = places(cluster, kept)
                .into_iter()
                .filter(|it| it.kind == Kind::NodePool);
            let mut staying = staying.filter_map(|place| view.objects.pools.get(&place.key));
            if let Some(unready) = staying.find(|pool| !pool.is_ready()) {
                return Wait::on(unready);
            }
            pass.delete(&**pool, Reason::Superseded);
            Wait::on(&**pool)
        }
        Object::NodePolicy(policy) => {
            pass.delete(&**policy, Reason::Superseded);
            Wait::on(&**policy)
        }
        _ => applying(),
    }
}
