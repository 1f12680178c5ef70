//! An add-on for every cluster that a selector matches. A change goes to one cluster, and then to a few at a time. It
//! stops while any cluster that has it is not healthy, and the others keep what they have.

use std::collections::BTreeMap;

use foldhash::HashSet;
use windlass_api::objects::{Addon, AddonStatus, AddonVersion, Cluster, Reached, Selector};
use windlass_api::protocol::AddonReport;
use windlass_api::tuning::Disruption;
use windlass_api::{ClusterId, Code, Meta};

use crate::engine::Pass;
use crate::facts::addons;
use crate::rollout::{self, Change, Progress, window};
use crate::wait::{Step, Wait};

const USUAL_AT_ONCE: u32 = 3;

/// How long a change must stay healthy in a cluster. Its spoke looks again at least once in this time.
const TRIAL_SECONDS: u32 = 15;

pub(super) fn plan<'v>(
    pass: &mut Pass<'v>,
    addon: &'v Addon,
    selector: &Selector,
    status: &mut AddonStatus,
) -> Vec<Wait> {
    let view = pass.view;
    let is_selected = |cluster: &&Cluster| {
        cluster.metadata.namespace == addon.metadata.namespace
            && selector.matches(*cluster)
            && !cluster.is_deleting()
            && !addon.is_deleting()
    };
    let mut members = Vec::from_iter(view.objects.clusters.values().filter(is_selected));
    let mut waits = leave(pass, addon, &members, &mut status.clusters);
    if addon.is_deleting() {
        return waits;
    }
    let target = match addons::version(view, addon) {
        Ok(version) => version,
        Err(wait) => return [vec![wait], waits].concat(),
    };

    // First comes a cluster that an earlier change has broken, and last one in which the add-on has never worked.
    members.sort_by_cached_key(|cluster| match addon.reached_in(cluster) {
        Some(reached) if reached.has_worked => u8::from(reached.passed),
        Some(_) if status.proven.is_none() => 0,
        _ => 2,
    });
    let reached = status
        .clusters
        .drain(..)
        .map(|reached| (reached.cluster.uid, reached));
    let mut change = NewContent {
        addon,
        target,
        proven: status.proven.clone(),
        reached: reached.collect(),
        passed: 0,
        changing: 0,
        own_troubles: Vec::new(),
    };
    let turns = rollout::roll_out(pass, &mut change, &members);

    if let Err(wait) = turns.finished() {
        let has_it = |reached: &&Reached| reached.version == change.target;
        let given = change.reached.values().filter(has_it).count();
        let news = format!(
            "{given} of {} clusters have been given it; the others keep what they have",
            members.len()
        );
        waits.insert(0, wait.evidence([news]));
    } else if change.passed > 0 {
        status.proven = Some(change.target);
    }
    status.clusters = change.reached.into_values().collect();
    status
        .clusters
        .sort_by(|one, other| one.cluster.name.cmp(&other.cluster.name));
    [waits, change.own_troubles].concat()
}

/// Takes the add-on out of the clusters that are not among the `selected`, and forgets those that have gone.
fn leave(
    pass: &mut Pass,
    addon: &Addon,
    selected: &[&Cluster],
    all: &mut Vec<Reached>,
) -> Vec<Wait> {
    let view = pass.view;
    let selected = HashSet::from_iter(selected.iter().map(|cluster| cluster.id()));
    let mut waits = Vec::new();
    all.retain_mut(|reached| {
        let cluster = match view.live_cluster(&reached.cluster) {
            Ok(cluster) if !cluster.is_frozen() => cluster,
            _ => return !view.is_ending(&reached.cluster),
        };
        if selected.contains(&cluster.id()) {
            reached.leaving = false;
            return true;
        }
        let step = if reached.leaving || addon.is_deleting() {
            addons::removed(view, cluster, addon)
        } else if selected.is_empty() {
            Err(Wait::new(Code::SelectorMatchesNothing))
        } else {
            let allowed = window::allows(
                pass,
                cluster,
                Disruption::Restart,
                "the add-on is to be removed",
            );
            reached.leaving = allowed.is_ok();
            allowed.and(Err(Wait::new(Code::AddonRemoving)))
        };
        waits.extend(step.clone().err().map(|wait| within(cluster, wait)));
        step.is_err()
    });
    waits
}

fn within(cluster: &Cluster, wait: Wait) -> Wait {
    let cause = format!("in {}: {}", cluster.subject(), wait.text());
    wait.cause(cause)
}

struct NewContent<'v> {
    addon: &'v Addon,
    target: AddonVersion,
    proven: Option<AddonVersion>,
    reached: BTreeMap<ClusterId, Reached>,
    /// How many clusters have the target, and are healthy with it.
    passed: usize,
    /// How many have it, and are not yet or no longer so.
    changing: usize,
    /// What is wrong in the clusters where the add-on has never worked, although it has elsewhere.
    own_troubles: Vec<Wait>,
}

impl NewContent<'_> {
    /// Waits until the target has been healthy in a cluster for long enough, and still is.
    fn trial(pass: &mut Pass, addon: &Addon, cluster: &Cluster, reached: &mut Reached) -> Step {
        if reached.passed && cluster.nap().is_some() {
            return Ok(());
        }
        let health = addons::healthy(pass.view, cluster, addon);
        let since = reached.healthy_since.take();
        health?;
        if !reached.passed {
            let since = since.unwrap_or(pass.view.this_second());
            reached.passed = pass.has_lasted(since, TRIAL_SECONDS);
            if !reached.passed {
                reached.healthy_since = Some(since);
                return Err(Wait::new(Code::RollingOut)
                    .cause(format!("it must stay healthy for {TRIAL_SECONDS} s")));
            }
        }
        reached.has_worked = true;
        Ok(())
    }
}

impl<'v> Change<'v> for NewContent<'v> {
    type Member = &'v Cluster;

    fn check(&mut self, pass: &mut Pass<'v>, cluster: &'v Cluster) -> Progress {
        let report = addons::report(pass.view, cluster, self.addon);
        match self.reached.get_mut(&cluster.id()) {
            _ if cluster.is_frozen() => Progress::Done,
            Some(reached) if reached.version == self.target => {
                match Self::trial(pass, self.addon, cluster, reached) {
                    Ok(()) => {
                        self.passed += 1;
                        Progress::Done
                    }
                    Err(wait) if self.proven.is_some() && !reached.has_worked => {
                        self.own_troubles.push(within(cluster, wait));
                        Progress::Done
                    }
                    Err(wait) => {
                        self.changing += 1;
                        Progress::Changing(within(cluster, wait))
                    }
                }
            }
            None if self.proven.as_ref() == Some(&self.target) => Progress::Urgent,
            // Its turn wakes it.
            _ if cluster.nap().is_some() => Progress::Due,
            // One that cannot be reached does not take a turn from the others.
            _ if let Err(wait) = report => Progress::Held(within(cluster, wait)),
            _ => Progress::Due,
        }
    }

    fn queue(&mut self, _: &mut Pass<'v>, due: &mut Vec<&'v Cluster>) {
        if self.changing > 0 {
            due.clear();
        }
    }

    fn at_once(&self) -> usize {
        match self.passed {
            0 => 1,
            _ => self.addon.spec.max_concurrent.unwrap_or(USUAL_AT_ONCE) as usize,
        }
    }

    fn permit(&mut self, pass: &mut Pass<'v>, cluster: &'v Cluster) -> Step {
        let report = addons::report(pass.view, cluster, self.addon);
        let is_broken = match report {
            Ok(Some(AddonReport::Applied(_, troubles))) => !troubles.is_empty(),
            Ok(Some(AddonReport::Failed(_))) => true,
            _ => false,
        };
        // Where nothing works yet, nothing is disturbed.
        let disruption = if is_broken || !self.reached.contains_key(&cluster.id()) {
            Disruption::Live
        } else {
            Disruption::Restart
        };
        let because = "a changed add-on may restart pods";
        window::allows(pass, cluster, disruption, because).map_err(|wait| within(cluster, wait))
    }

    fn begin(&mut self, _: &mut Pass<'v>, cluster: &'v Cluster) -> Progress {
        let reached = Reached {
            cluster: cluster.reference(),
            version: self.target.clone(),
            healthy_since: None,
            passed: false,
            leaving: false,
            has_worked: self
                .reached
                .get(&cluster.id())
                .is_some_and(|old| old.has_worked),
        };
        self.reached.insert(cluster.id(), reached);
        Progress::Changing(within(cluster, Wait::new(Code::AddonApplying)))
    }
}
