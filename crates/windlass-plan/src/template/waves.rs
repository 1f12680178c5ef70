//! A change to a template goes to one cluster, and then to a few at a time. Each wave waits for the whole of the last.

use windlass_api::objects::{Blueprint, Cluster, ClusterTemplate, FollowingStage, Judged};
use windlass_api::tuning::Disruption;
use windlass_api::{Code, Meta, Reason};

use super::follow::TRIAL_SECONDS;
use crate::admit;
use crate::engine::Pass;
use crate::facts::View;
use crate::rollout::{self, Change, Progress, window};
use crate::wait::{Step, Wait};

const USUAL_AT_ONCE: u32 = 3;

pub(super) fn plan<'v>(
    pass: &mut Pass<'v>,
    template: &'v ClusterTemplate,
    clusters: &[&'v Cluster],
) -> Step {
    // First comes a cluster that an earlier change has broken, and last one that is broken for reasons of its own.
    let mut members = clusters.to_vec();
    members.sort_by_key(|cluster| (!is_in_turn(cluster), !cluster.is_ready()));
    let mut waves = Waves {
        target: &template.spec.blueprint,
        most: template.spec.max_concurrent.unwrap_or(USUAL_AT_ONCE),
        is_proven: false,
        changing: 0,
        done: 0,
    };
    let turns = rollout::roll_out(pass, &mut waves, &members);
    let (done, all) = (waves.done, members.len());
    let news = format!(
        "{done} of {all} clusters have the change; the others keep what they have until their turn"
    );
    turns.finished().map_err(|wait| wait.evidence([news]))
}

fn is_in_turn(cluster: &Cluster) -> bool {
    cluster.following().is_some_and(|following| {
        following.stage == FollowingStage::Trying || following.given.len() > 1
    })
}

/// Whether any part of a cluster has gone back from a change, or has refused it.
fn has_failed(view: &View, cluster: &Cluster) -> bool {
    let mut rollouts = view
        .pools_of(cluster)
        .into_iter()
        .filter_map(|it| it.rollout());
    let is_edited = view.world.edits.contains_key(&cluster.subject());
    cluster.upgrade_failure().is_some()
        || cluster
            .status
            .iter()
            .any(|it| it.api_server_failure.is_some())
        || (is_edited && !admit::objections(view.world, cluster).is_empty())
        || rollouts.any(|rollout| rollout.failure.is_some())
}

struct Waves<'v> {
    target: &'v Blueprint,
    most: u32,
    is_proven: bool,
    changing: usize,
    done: usize,
}

fn changing(cluster: &Cluster) -> Wait {
    let cause = format!(
        "{} is being given the change, and must then be at rest for {TRIAL_SECONDS} s",
        cluster.subject()
    );
    Wait::new(Code::RollingOut)
        .below(cluster.subject())
        .cause(cause)
        .fix("Wait. Any other change or restart in that cluster starts the time again.")
}

impl<'v> Change<'v> for Waves<'v> {
    type Member = &'v Cluster;

    fn check(&mut self, pass: &mut Pass<'v>, cluster: &'v Cluster) -> Progress {
        let Some(following) = cluster.following().filter(|_| !cluster.is_frozen()) else {
            return Progress::Done;
        };
        let has_target = following.given.last() == Some(self.target);
        match following.stage {
            FollowingStage::New | FollowingStage::Taking => Progress::Done,
            // With no API yet, it has nothing to lose.
            _ if !has_target && !cluster.is_initialized() => Progress::Urgent,
            _ if !has_target => Progress::Due,
            _ if !is_in_turn(cluster) => {
                self.done += 1;
                self.is_proven |= following.vouches;
                Progress::Done
            }
            stage => {
                self.changing += 1;
                if stage == FollowingStage::Trying && has_failed(pass.view, cluster) {
                    let cause = format!("the change has failed in {}", cluster.subject());
                    let wait = Wait::new(Code::TemplateStopped).below(cluster.subject());
                    return Progress::Failed(wait.cause(cause));
                }
                let refusal = pass.view.world.failures.get(&cluster.uid()).cloned();
                Progress::Changing(changing(cluster).evidence(refusal))
            }
        }
    }

    fn queue(&mut self, _: &mut Pass<'v>, due: &mut Vec<&'v Cluster>) {
        if self.changing > 0 {
            due.clear();
        }
    }

    fn at_once(&self) -> usize {
        if self.is_proven {
            self.most as usize
        } else {
            1
        }
    }

    /// A cluster that is not ready may be waiting for this very change.
    fn permit(&mut self, pass: &mut Pass<'v>, cluster: &'v Cluster) -> Step {
        let disruption = if cluster.is_ready() {
            Disruption::Restart
        } else {
            Disruption::Live
        };
        let because = "its template has changed";
        window::allows(pass, cluster, disruption, because).map_err(|wait| {
            let cause = format!("in {}: {}", cluster.subject(), wait.text());
            wait.cause(cause)
        })
    }

    fn begin(&mut self, pass: &mut Pass<'v>, cluster: &'v Cluster) -> Progress {
        let mut next = cluster.clone();
        if let Some(following) = &mut next.status.get_or_insert_default().template {
            following.given.retain(|given| given != self.target);
            following.given.push(self.target.clone());
            following.stage = FollowingStage::Applying;
            following.healthy_since = None;
            following.vouches = false;
        }
        pass.record(cluster, next);
        pass.explain(cluster, cluster, Reason::TemplateChanged);
        Progress::Changing(changing(cluster))
    }
}
