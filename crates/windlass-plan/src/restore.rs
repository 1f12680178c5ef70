//! Restoring a cluster: its present data is backed up, every earlier replica goes, one new one starts from the snapshot, and the rest then join it.

use windlass_api::Meta;
use windlass_api::objects::{Cluster, ClusterStatus, Occasion, Restore, Seat, Stage};

use crate::pass::{Pass, Step};
use crate::{Code, Wait, backup, machine, membership, readiness};

fn restoring(doing: &str) -> Wait {
    Wait::new(Code::Restoring).cause(format!("it is being restored: {doing}"))
}

/// Ends once the data is in a Backup, or no replica that answers has any, or the user has given it up.
fn save_present_data(pass: &mut Pass, cluster: &Cluster, restore: &Restore) -> Step {
    let view = pass.view;
    let saving = restoring("its present data is being backed up first");
    let (source, begun) = (
        backup::best_copy(view, cluster),
        backup::of_present_data(view, cluster),
    );
    if source.is_none() && (begun.is_none() || restore.abandon) {
        let mut replicas = cluster
            .members()
            .iter()
            .filter(|member| !view.is_out_of_reach(&member.machine));
        let is_unheard = replicas.any(|it| {
            view.machine(&it.machine)
                .is_some_and(|it| view.report_of(it).is_none())
        });
        return if is_unheard { Err(saving) } else { Ok(()) };
    }
    let report = source.and_then(|replica| view.report_of(replica));
    let has_failed = report
        .zip(begun)
        .is_some_and(|(report, begun)| report.failed_backups.contains_key(&begun.id()));
    match backup::before(pass, cluster, Occasion::Restore) {
        Ok(_) => Ok(()),
        Err(_) if restore.abandon && has_failed => Ok(()),
        Err(wait) => Err(wait
            .subject()
            .into_iter()
            .fold(saving, |saving, backup| saving.below(backup.clone()))),
    }
}

/// It takes the place of every other rule for the control plane, since they all assume a quorum.
pub(crate) fn plan(
    pass: &mut Pass,
    cluster: &Cluster,
    restore: &Restore,
    status: &mut ClusterStatus,
) -> Step {
    let view = pass.view;
    if restore.saving {
        save_present_data(pass, cluster, restore)?;
        status.restore = Some(Restore {
            saving: false,
            ..*restore
        });
        return Err(restoring("its replicas are about to be replaced"));
    }
    let is_new = |it: &&windlass_api::objects::Machine| {
        it.spec.ordinal >= restore.first_ordinal && !it.is_deleting()
    };
    let founder = view
        .control_plane_of(cluster.id())
        .filter(is_new)
        .min_by_key(|replica| replica.spec.ordinal);
    let others = Vec::from_iter(
        view.control_plane_of(cluster.id())
            .filter(|it| Some(it.id()) != founder.map(Meta::id)),
    );
    let named = view
        .control_plane_of(cluster.id())
        .map(|replica| replica.spec.ordinal + 1);
    status.machines_named = named.fold(status.machines_named.max(restore.first_ordinal), u32::max);
    (status.upgrade, status.address_holder, status.ready_replicas) = (None, None, 0);
    status
        .members
        .retain(|member| Some(member.machine.uid) == founder.map(Meta::id));

    // An earlier replica that ran on would hold the same address, with other data.
    others.iter().for_each(|replica| pass.delete(*replica));

    if let Some(earlier) = others.first() {
        return Err(
            restoring(&format!("{} goes first", earlier.subject())).below(earlier.subject())
        );
    }
    let Some(founder) = founder else {
        let release = status
            .release
            .clone()
            .ok_or(Wait::new(Code::ReleaseMissing))?;
        pass.create(
            cluster.id(),
            machine::control_plane(cluster, release, status.machines_named, true),
        );
        return Err(restoring("a new replica is being made"));
    };
    status.members = Vec::from_iter(membership::entry(view, founder, Stage::Voting));
    status.spoke = Some(Seat {
        machine: founder.id(),
        term: restore.term,
    });
    let starting = restoring(&format!("{} starts from the snapshot", founder.subject()))
        .below(founder.subject());
    readiness::replica_serving(view, cluster, founder).map_err(|_| starting.clone())?;
    status.restored = Some(restore.since);
    match view
        .spoke_of(cluster.id())
        .and_then(|spoke| spoke.cleared.as_ref())
    {
        Some(Ok(since)) if *since == restore.since => status.restore = None,
        Some(Err(why)) => {
            return Err(
                restoring("what is out of date cannot be cleared away").evidence([why.clone()])
            );
        }
        _ => {}
    }
    Err(restoring("what is out of date is being cleared away"))
}
