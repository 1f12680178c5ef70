//! Policies: bound once to a pool, added up, and ready when every node of that pool has the sum.

use windlass_api::objects::{Admitted, Host, NodePolicy, NodePolicyStatus, NodePool};
use windlass_api::tuning::Tuning;
use windlass_api::{Kind, Meta};

use crate::pass::{Pass, Step};
use crate::view::View;
use crate::{Code, Wait};

pub(crate) fn plan(pass: &mut Pass, policy: &NodePolicy) {
    if !pass.hold(policy) {
        return;
    } else if policy
        .bound_pool()
        .is_some_and(|pool| pass.view.fate(pool).is_ending())
    {
        // The nodes go too, and wiping a host undoes its tuning.
        return if policy.is_deleting() {
            pass.let_go(policy)
        } else {
            pass.delete(policy)
        };
    }
    let Some(objections) = crate::admit::gate(pass, policy) else {
        return;
    };
    let mut judged = policy.clone();
    let status = judged.status.get_or_insert_default();
    let step = in_force(pass.view, policy, status);
    let waits = if objections.is_empty() {
        Vec::from_iter(step.err())
    } else {
        objections
    };
    pass.judge(policy, &mut status.health, waits);
    pass.record(policy, judged);
}

/// For a policy that is being deleted, this waits until no node has what it added.
fn in_force(view: &View, policy: &NodePolicy, status: &mut NodePolicyStatus) -> Step {
    let subject = policy.pool_subject();
    let Some(bound) = &status.pool else {
        return match view.world.objects.pools.get(&subject.key) {
            _ if policy.is_deleting() => Ok(()),
            Some(pool) if pool.is_deleting() || is_doomed(view, pool) => Err(Wait::on(pool)),
            Some(pool) => {
                status.pool = Some(pool.reference());
                Err(Wait::new(Code::Allocating))
            }
            None if view.world.unreadable.contains_key(&subject) => Err(Wait::unreadable(&subject)),
            None => Err(Wait::new(Code::PoolMissing).cause(format!("{subject} does not exist"))),
        };
    };
    let pool = view.pool(bound).ok_or_else(|| Wait::unreadable(&subject))?;
    let wanted = wanted(view, pool)?;
    let is_done = pool
        .rollout()
        .map_or(wanted == Tuning::default(), |rollout| {
            // Revisions that differ only in their release are all the same to a policy.
            let numbers = rollout
                .revisions
                .iter()
                .map(|revision| revision.number)
                .chain([0]);
            let fitting: Vec<_> = numbers
                .filter(|number| rollout.tuning(*number) == wanted)
                .collect();
            let has_target = |machine| {
                rollout.nodes.get(&machine).is_some_and(|node| {
                    let to = node.turn.as_ref().and_then(|turn| turn.to);
                    fitting.contains(&node.revision)
                        && to.is_none_or(|to| {
                            to != node.revision && fitting.contains(&to) && !node.is_new()
                        })
                })
            };
            let started = view
                .machines_of(pool.id())
                .iter()
                .filter(|it| !it.is_deleting());
            let mut started =
                started.filter(|it| !policy.is_deleting() || rollout.nodes.contains_key(&it.id()));
            fitting.contains(&rollout.target) && started.all(|machine| has_target(machine.id()))
        });
    let has_nodes =
        policy.is_deleting() || view.machines_of(pool.id()).len() >= pool.spec.replicas as usize;
    if is_done && has_nodes {
        return Ok(());
    }
    if let Some(failure) = pool
        .rollout()
        .filter(|it| it.tuning(it.target) == wanted)
        .and_then(|it| it.failure.as_ref())
    {
        let all = Vec::from_iter(
            view.policies_of(pool)
                .into_iter()
                .map(|it| it.subject().to_string()),
        );
        let together =
            (all.len() > 1).then(|| format!("these were tried together: {}", all.join(", ")));
        return Err(Wait::new(Code::RolloutStopped)
            .cause(&failure.cause)
            .evidence(failure.evidence.clone())
            .more_evidence(together));
    }
    let mut waits = pool
        .status
        .iter()
        .flat_map(|status| &status.health.waits)
        .map(|waiting| &waiting.finding);
    let held = waits.find_map(|it| {
        let code = [Code::RolloutPaused, Code::OutsideWindow]
            .into_iter()
            .find(|code| it.code == code.as_str())?;
        Some(Wait::new(code).cause(&it.cause))
    });
    let cause = format!("the nodes of {subject} do not all have their tuning yet");
    Err(held.unwrap_or(Wait::new(Code::RollingOut).cause(cause).below(subject)))
}

/// Whether a pool is about to follow its cluster.
fn is_doomed(view: &View, pool: &NodePool) -> bool {
    let cluster = pool
        .status
        .as_ref()
        .and_then(|status| status.cluster.as_ref());
    cluster.is_some_and(|cluster| view.fate(cluster).is_ending())
}

/// The sum of a pool's policies. While that cannot be told or cannot be had, its nodes stay as they are.
pub(crate) fn wanted(view: &View, pool: &NodePool) -> Step<Tuning> {
    let is_its_policy = |(subject, it): &(&windlass_api::Subject, &crate::Unreadable)| {
        subject.kind == Kind::NodePolicy
            && it
                .pool
                .as_ref()
                .is_some_and(|name| subject.key.sibling(name) == pool.key())
    };
    if let Some((unreadable, _)) = view.world.unreadable.iter().find(is_its_policy) {
        return Err(Wait::unreadable(unreadable));
    }
    let policies = view.policies_of(pool);
    let mut sum = Tuning::default();
    for (index, policy) in policies.iter().enumerate() {
        let tuning = policy.tuning();
        // Nodes are not to start without a policy that was meant for them, so one that was never accepted holds all.
        if !policy.has_accepted_spec()
            && let Some(objection) = crate::admit::objections(view.world, *policy)
                .into_iter()
                .next()
        {
            let cause = objection.finding(&policy.subject(), true).cause;
            return Err(objection.cause(format!("{} {cause}", policy.subject())));
        } else if policy.bound_pool().is_none() {
            return Err(
                Wait::new(Code::Allocating).cause(format!("{} is being bound", policy.subject()))
            );
        }
        for earlier in &policies[..index] {
            earlier.tuning().with(&tuning).map_err(|conflict| {
                let [first, second] = [earlier, policy].map(|it| it.subject());
                let says = [&first, &second]
                    .into_iter()
                    .zip(&conflict.values)
                    .map(|(who, what)| format!("{who} says {what}"));
                let cause = format!("{first} and {second} disagree on {}", conflict.key);
                Wait::new(Code::PolicyConflict).cause(cause).evidence(says)
            })?;
        }
        let hosts = view
            .machines_of(pool.id())
            .iter()
            .filter(|it| !it.is_deleting())
            .filter_map(|it| view.host_of(it));

        let refusal = hosts
            .filter_map(|host| Some(format!("{} {}", host.subject(), refusal(host, &tuning)?)))
            .next();
        let beyond = tuning
            .beyond_a_sandbox()
            .filter(|_| pool.spec.hosts.sandbox.is_some());
        if let Some(why) = beyond
            .map(|flaw| format!("{}: {}", flaw.field, flaw.problem))
            .or(refusal)
        {
            return Err(Wait::new(Code::PolicyUnsupported)
                .cause(format!("{} cannot be applied: {why}", policy.subject())));
        }
        sum = sum
            .with(&tuning)
            .map_err(|conflict| Wait::new(Code::PolicyConflict).evidence([conflict.key]))?;
    }
    sum.excess()
        .map_or(Ok(sum), |flaw| Err(Wait::invalid(flaw)))
}

/// Why a host could never have a tuning.
pub(crate) fn refusal(host: &Host, tuning: &Tuning) -> Option<String> {
    let pages: u64 = tuning
        .hugepages
        .by_kilobytes()
        .map(|(size, count)| (size << 10) * u64::from(count))
        .sum();
    if let Some(flaw) = tuning
        .beyond_a_sandbox()
        .filter(|_| host.spec.provider.is_sandbox())
    {
        Some(format!(
            "is a sandbox, which shares its machine's kernel and cannot have {}",
            flaw.field
        ))
    } else if !tuning.boot_arguments().is_empty() && !host.inventory()?.takes_kernel_args {
        Some("does not boot by a GRUB that `update-grub` configures, so it cannot try kernel arguments".into())
    } else {
        (pages > 0 && pages >= host.inventory()?.memory)
            .then(|| "has less memory than the huge pages would take".into())
    }
}
