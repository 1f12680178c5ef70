//! What a cluster keeps in its own etcd: members, Nodes and Services.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddrV4;

use windlass_api::objects::Member;
use windlass_api::protocol::{
    AddonOrder, AddonReport, Grant, Marks, MemberReport, NodeOrder, NodeState, ServiceReport,
    Survey,
};
use windlass_api::{Name, Uid};
use windlass_checks::etcd::{Change, Listed, MemberId, judge};

#[derive(Default)]
pub struct Inside {
    /// Each member's ID and whether it votes, by its peer address.
    pub members: BTreeMap<SocketAddrV4, (MemberId, bool)>,
    pub leader: Option<MemberId>,
    /// How many changes of membership have been made.
    pub changes: u64,
    pub term: u32,
    /// The Machine that has the API address's Lease.
    pub holder: Option<Uid>,
    /// By Machine, and whether each has been drained.
    pub nodes: BTreeMap<Uid, bool>,
    /// The Machines that were drained before they had a Node. One that registers after that is given no pods.
    pub drained_unborn: BTreeSet<Uid>,
    pub services: BTreeMap<Uid, ServiceReport>,
    /// By Machine, the pods that a disruption budget does not let go.
    pub guarded: BTreeMap<Uid, Vec<String>>,
    /// The Nodes that are cordoned, and still have such pods.
    pub held: BTreeSet<Uid>,
    /// What is wrong with add-ons and stays so.
    pub addons: BTreeMap<Name, Vec<String>>,
    /// How the user's add-ons are. One whose content changes is taken to be mended.
    pub user_addons: BTreeMap<Uid, AddonReport>,
    pub survey: Survey,
    /// The Nodes that a user has cordoned.
    pub cordoned: BTreeSet<Uid>,
    pub local_volumes: BTreeMap<Uid, Vec<String>>,
    /// What a change of membership has done that none should.
    pub harm: Vec<&'static str>,
}

impl Inside {
    pub fn founded_by(peer: SocketAddrV4) -> Self {
        Self {
            members: [(peer, (MemberId(0), true))].into(),
            leader: Some(MemberId(0)),
            ..Self::default()
        }
    }

    /// `up` are the peer addresses at which an etcd runs.
    pub fn has_quorum(&self, up: &BTreeSet<SocketAddrV4>) -> bool {
        let voters = || self.members.iter().filter(|(_, (_, votes))| *votes);
        voters().filter(|(peer, _)| up.contains(peer)).count() * 2 > voters().count()
    }

    /// Takes one step with the spoke's real rules. This etcd refuses nothing that would cost its quorum.
    pub fn change_members(
        &mut self,
        orders: &[Member],
        up: &BTreeSet<SocketAddrV4>,
    ) -> BTreeMap<Uid, MemberReport> {
        let listed = self.members.iter().map(|(peer, &(id, votes))| Listed {
            id,
            peer: Some(*peer),
            is_learner: !votes,
            is_leader: self.leader == Some(id),
            unhealthy: (votes && !up.contains(peer)).then(|| "no answer".into()),
        });
        let verdict = judge(orders, &Vec::from_iter(listed));
        let before = self.members.clone();
        match verdict.next.map(|(_, change)| change) {
            Some(Change::Add(peer))
                if self
                    .members
                    .iter()
                    .all(|(peer, (_, votes))| *votes && up.contains(peer)) =>
            {
                self.members
                    .insert(peer, (MemberId(self.changes + 1), false));
            }
            Some(Change::Promote(id)) => {
                self.members
                    .iter_mut()
                    .filter(|(peer, it)| it.0 == id && up.contains(peer))
                    .for_each(|(_, it)| it.1 = true);
            }
            Some(Change::HandOver(_, heir)) => self.leader = Some(heir),
            Some(Change::Remove(id)) => {
                let is_up = self
                    .members
                    .iter()
                    .any(|(peer, it)| it.0 == id && up.contains(peer));
                self.harm.extend(
                    (is_up && self.leader == Some(id))
                        .then_some("a leader is removed without a handover"),
                );
                self.members.retain(|_, it| it.0 != id);
            }
            _ => {}
        }
        self.changes += u64::from(self.members != before);
        self.harm.extend(
            (!self.has_quorum(up)).then_some("a change of membership costs etcd its quorum"),
        );
        verdict.members
    }

    pub fn keep_addons(
        &mut self,
        orders: &BTreeMap<Uid, AddonOrder>,
    ) -> BTreeMap<Uid, AddonReport> {
        for (addon, order) in orders {
            let next = match (self.user_addons.get(addon), &order.version) {
                _ if order.remove => AddonReport::Removed,
                (Some(AddonReport::Applied(held, _)), Some(version)) if held == version => continue,
                (_, Some(version)) => AddonReport::Applied(version.clone(), Vec::new()),
                (_, None) => continue,
            };
            self.user_addons.insert(*addon, next);
        }
        self.user_addons
            .clone()
            .into_iter()
            .filter(|(addon, _)| orders.contains_key(addon))
            .collect()
    }

    pub fn publish(&mut self, grants: Option<&BTreeMap<Uid, Grant>>) {
        for (uid, service) in &mut self.services {
            service.has = grants.and_then(|grants| grants.get(uid)?.address);
        }
    }

    /// Lifts the cordon of a drain that has ended, and says what is then on the Node.
    pub fn mark(&mut self, worker: Uid, marks: &Marks, order: Option<&NodeOrder>) -> (u32, bool) {
        self.nodes
            .entry(worker)
            .and_modify(|is_drained| *is_drained &= marks.keeps_cordon || order.is_some());
        self.held
            .retain(|held| *held != worker || marks.keeps_cordon || order.is_some());
        (marks.revision, self.is_cordoned(worker))
    }

    pub fn is_cordoned(&self, worker: Uid) -> bool {
        self.nodes.get(&worker) == Some(&true) || self.held.contains(&worker)
    }

    pub fn node(&mut self, worker: Uid, is_on: bool, order: Option<&NodeOrder>) -> NodeState {
        match (order, self.nodes.get_mut(&worker)) {
            (Some(NodeOrder::Remove), _) => {
                self.nodes.remove(&worker);
                NodeState::Removed
            }
            (Some(NodeOrder::Drain), Some(false)) if let Some(pods) = self.guarded.get(&worker) => {
                self.held.insert(worker);
                NodeState::Draining(pods.clone())
            }
            (Some(_), Some(drained @ false)) => {
                self.guarded.remove(&worker);
                *drained = true;
                NodeState::Draining(vec!["pod default/web is stopping".into()])
            }
            (Some(_), Some(true)) => NodeState::Drained,
            (Some(_), None) => {
                self.drained_unborn.insert(worker);
                NodeState::Drained
            }
            (None, None) => NodeState::Absent,
            (None, Some(_)) if is_on => NodeState::Ready,
            (None, Some(_)) => NodeState::NotReady("the kubelet stopped posting".into()),
        }
    }
}
