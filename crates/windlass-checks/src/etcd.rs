//! Whether a change of etcd's membership is safe, judged from what etcd itself says.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::time::Duration;

use windlass_api::MachineId;
use windlass_api::objects::{Member, Stage};
use windlass_api::protocol::{MemberReport, Standing};

/// How often settled members are looked at. etcd announces neither a member's death nor that a learner has caught up.
pub const AT_REST: Duration = Duration::from_secs(2);
const IN_CHANGE: Duration = Duration::from_millis(200);

/// How long to wait before members with these orders are looked at again.
pub fn pause_for(orders: &[Member]) -> Duration {
    let is_settled = orders.iter().all(|member| member.stage == Stage::Voting);
    if is_settled { AT_REST } else { IN_CHANGE }
}

/// etcd's own number for a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemberId(pub u64);

/// A member as etcd lists it.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    /// Its ID.
    pub id: MemberId,
    /// Where its peers reach it, if that is an address and a port.
    pub peer: Option<SocketAddrV4>,
    /// Whether it has no vote yet.
    pub is_learner: bool,
    /// Whether it leads.
    pub is_leader: bool,
    /// Why a voter cannot answer a read that takes a quorum.
    pub unhealthy: Option<String>,
}

/// One call that changes etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Add a learner at this peer address.
    Add(SocketAddrV4),
    /// Give a learner its vote. etcd refuses until it has caught up.
    Promote(MemberId),
    /// Have the first member hand its leadership to the second.
    HandOver(MemberId, MemberId),
    /// Remove a member.
    Remove(MemberId),
}

/// What the hub's orders come to.
#[derive(Debug, Default)]
pub struct Verdict {
    /// The one change to make now, with the Machine that it is for.
    pub next: Option<(MachineId, Change)>,
    /// How each member stands before that change, by its Machine.
    pub members: BTreeMap<MachineId, MemberReport>,
}

/// Removals come first, and of those the broken members, since each one that goes makes the next
/// change safer.
pub fn judge(orders: &[Member], listed: &[Listed]) -> Verdict {
    let find = |member: &Member| listed.iter().find(|found| found.peer == Some(member.peer));
    let mut by_urgency: Vec<_> = orders.iter().collect();
    by_urgency.sort_by_key(|member| {
        let is_healthy = find(member).is_some_and(|found| found.unhealthy.is_none());
        (member.stage != Stage::Leaving, is_healthy)
    });
    let mut verdict = Verdict::default();
    for member in by_urgency {
        let found = find(member);
        let standing = match found {
            None if member.stage == Stage::Leaving => Standing::Removed,
            None => Standing::Absent,
            Some(found) if found.is_learner => Standing::Learner,
            Some(_) => Standing::Voter,
        };
        let change = change_for(member, found, orders, listed);
        if let Ok(Some(change)) = change {
            verdict.next.get_or_insert((member.machine.uid, change));
        }
        let report = MemberReport {
            standing,
            leads: found.is_some_and(|found| found.is_leader),
            unhealthy: found.and_then(|found| found.unhealthy.clone()),
            held: change.err(),
        };
        verdict.members.insert(member.machine.uid, report);
    }
    verdict
}

/// The change that `member` needs, or why it must wait.
fn change_for(
    member: &Member,
    found: Option<&Listed>,
    orders: &[Member],
    listed: &[Listed],
) -> Result<Option<Change>, String> {
    let order_at = |peer| orders.iter().find(|order| Some(order.peer) == peer);
    let Some(found) = found else {
        // etcd takes one learner at a time, and a call that timed out can leave one behind.
        let is_stray = |other: &&Listed| other.is_learner && order_at(other.peer).is_none();
        return match (member.stage, listed.iter().find(is_stray)) {
            (Stage::Adding, Some(stray)) => Ok(Some(Change::Remove(stray.id))),
            (Stage::Adding, None) => Ok(Some(Change::Add(member.peer))),
            (Stage::Learning, _) => Err("etcd no longer lists it".into()),
            _ => Ok(None),
        };
    };
    let is_other_voter = |other: &&Listed| !other.is_learner && *other != found;
    let others = listed.iter().filter(is_other_voter);
    // A resting member's host may be switched off at any moment.
    let rests = |peer| {
        orders
            .iter()
            .any(|order| order.resting && Some(order.peer) == peer)
    };
    let is_healthy = |other: &&Listed| other.unhealthy.is_none() && !rests(other.peer);
    let healthy = others.clone().filter(is_healthy);
    let quorum = check_quorum(healthy.clone().count(), others.count());
    let stays = |peer| order_at(peer).is_some_and(|order| order.stage == Stage::Voting);
    let successor = healthy.min_by_key(|other| !stays(other.peer));
    let hand_over = successor.map(|successor| Change::HandOver(found.id, successor.id));
    match member.stage {
        Stage::Adding if !found.is_learner => Err(format!(
            "etcd already has a voter at {}, which Windlass did not add",
            member.peer
        )),
        Stage::Learning if found.is_learner => quorum.and(Ok(Some(Change::Promote(found.id)))),
        Stage::Leaving if found.is_learner => Ok(Some(Change::Remove(found.id))),
        Stage::Leaving => {
            quorum?;
            if found.is_leader && found.unhealthy.is_none() && hand_over.is_some() {
                return Ok(hand_over);
            }
            Ok(Some(Change::Remove(found.id)))
        }
        _ if member.resting && found.is_leader => {
            Ok(Some(hand_over.ok_or("no other member can lead")?))
        }
        _ => Ok(None),
    }
}

/// The next change that leaves etcd with a voter at each of `peers` and no other member, or why that must wait.
pub fn next_change(peers: &[SocketAddrV4], listed: &[Listed]) -> Result<Option<Change>, String> {
    let stays = |member: &&Listed| member.peer.is_some_and(|peer| peers.contains(&peer));
    let going = listed.iter().filter(|member| !stays(member));
    if let Some(going) = going.min_by_key(|member| member.unhealthy.is_none()) {
        let others = listed
            .iter()
            .filter(|other| !other.is_learner && *other != going);
        let mut healthy = others.clone().filter(|other| other.unhealthy.is_none());
        if !going.is_learner {
            check_quorum(healthy.clone().count(), others.count())?;
        }
        return Ok(Some(match healthy.find(stays) {
            Some(heir) if going.is_leader => Change::HandOver(going.id, heir.id),
            _ => Change::Remove(going.id),
        }));
    }
    if let Some(learner) = listed.iter().find(|member| member.is_learner) {
        return Ok(Some(Change::Promote(learner.id)));
    }
    let is_absent = |peer: &&SocketAddrV4| listed.iter().all(|member| member.peer != Some(**peer));
    Ok(peers.iter().find(is_absent).copied().map(Change::Add))
}

fn check_quorum(healthy: usize, all: usize) -> Result<(), String> {
    if healthy * 2 > all {
        return Ok(());
    }
    Err(format!(
        "only {healthy} of the other {all} voters are healthy, so etcd could lose its quorum"
    ))
}

#[cfg(test)]
mod tests {
    use windlass_api::objects::Stage::*;
    use windlass_api::{Kind, Name, Reference};

    use super::*;

    fn peer(index: usize) -> SocketAddrV4 {
        SocketAddrV4::new([10, 0, 0, index as u8].into(), 12001)
    }

    /// In `etcd`, each member is `L` if it leads, `v` if it votes, `x` if it is a dead voter, and
    /// `l` if it learns.
    fn listed(etcd: &str) -> Vec<Listed> {
        let member = |(index, letter): (usize, char)| Listed {
            id: MemberId(index as u64),
            peer: Some(peer(index)),
            is_learner: letter == 'l',
            is_leader: letter == 'L',
            unhealthy: (letter == 'x').then(|| "no answer".into()),
        };
        etcd.chars()
            .enumerate()
            .filter(|(_, letter)| *letter != ' ')
            .map(member)
            .collect()
    }

    fn next(stages: &[Stage], etcd: &str) -> Option<Change> {
        let machine = || Reference {
            kind: Kind::Machine,
            namespace: None,
            name: Name::fixed("m"),
            uid: MachineId::random(),
        };
        let order = |(index, &stage)| Member {
            machine: machine(),
            peer: peer(index),
            stage,
            resting: false,
        };
        judge(
            &stages.iter().enumerate().map(order).collect::<Vec<_>>(),
            &listed(etcd),
        )
        .next
        .map(|(_, change)| change)
    }

    #[test]
    fn healthy_member_stays_while_a_dead_one_makes_it_vital() {
        assert_eq!(next(&[Voting, Voting, Leaving], "Lxv"), None);
        assert_eq!(
            next(&[Voting, Leaving, Leaving], "Lvx"),
            Some(Change::Remove(MemberId(2)))
        );
        assert_eq!(next(&[Leaving], "L"), None);
    }

    #[test]
    fn leader_hands_over_to_a_member_that_stays() {
        assert_eq!(
            next(&[Leaving, Yielding, Voting], "Lvv"),
            Some(Change::HandOver(MemberId(0), MemberId(2)))
        );
    }

    #[test]
    fn learner_left_by_a_crash_is_reused_or_cleared_away() {
        assert_eq!(next(&[Voting, Adding], "Ll"), None);
        assert_eq!(
            next(&[Voting, Adding], "L l"),
            Some(Change::Remove(MemberId(2)))
        );
        assert_eq!(next(&[Voting, Adding], "L"), Some(Change::Add(peer(1))));
    }

    #[test]
    fn hubs_come_and_go_one_at_a_time_and_never_cost_the_quorum() {
        use Change::*;
        let next = |wanted: &[usize], etcd| {
            next_change(
                &Vec::from_iter(wanted.iter().copied().map(peer)),
                &listed(etcd),
            )
        };
        assert_eq!(next(&[0, 1, 2], "L"), Ok(Some(Add(peer(1)))));
        assert_eq!(next(&[0, 1, 2], "Ll"), Ok(Some(Promote(MemberId(1)))));
        assert_eq!(next(&[0, 2], "Ll"), Ok(Some(Remove(MemberId(1)))));
        assert_eq!(next(&[0, 1, 2], "Lvx"), Ok(None));
        assert_eq!(next(&[0], "Lvx"), Ok(Some(Remove(MemberId(2)))));
        assert_eq!(
            next(&[2], "Lvv"),
            Ok(Some(HandOver(MemberId(0), MemberId(2))))
        );
        assert!(next(&[0, 2], "Lvx").is_err());
        assert!(next(&[], "L").is_err());
    }
}
