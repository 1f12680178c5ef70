//! What a cluster keeps in its own etcd: members, Nodes and Services.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddrV4;

use jiff::Timestamp;
use windlass_api::objects::Member;
use windlass_api::protocol::{
    AddonOrder, AddonReport, Grant, KeyringReport, Leftovers, Marked, Marks, MemberReport, Need,
    NodeOrder, NodeState, PoolNeeds, RotationOrder, RotationTask, ScalingOrder, ServiceReport,
    Survey,
};
use windlass_api::{AddonId, MachineId, Name, PoolId, ServiceId};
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
    pub holder: Option<MachineId>,
    /// By Machine, and whether each has been drained.
    pub nodes: BTreeMap<MachineId, bool>,
    /// The Machines that were drained before they had a Node. One that registers after that is given no pods.
    pub drained_unborn: BTreeSet<MachineId>,
    pub services: BTreeMap<ServiceId, ServiceReport>,
    /// By Machine, the pods that a disruption budget does not let go.
    pub guarded: BTreeMap<MachineId, Vec<String>>,
    /// The Nodes that are cordoned, and still have such pods.
    pub held: BTreeSet<MachineId>,
    /// What is wrong with add-ons and stays so.
    pub addons: BTreeMap<Name, Vec<String>>,
    /// How the user's add-ons are. One whose content changes is taken to be mended.
    pub user_addons: BTreeMap<AddonId, AddonReport>,
    pub survey: Survey,
    /// The Nodes that a user has cordoned.
    pub cordoned: BTreeSet<MachineId>,
    pub local_volumes: BTreeMap<MachineId, Vec<String>>,
    /// Whether no user has called for a long time, and whether one is calling now.
    pub is_idle: bool,
    pub is_called: bool,
    /// Whether the last call came before any order to sleep, and it has not been idle since.
    pub is_in_use: bool,
    /// How many nodes its pods need of each pool that follows them. Without an entry, it needs those that it has.
    pub demand: BTreeMap<PoolId, u32>,
    /// What its replicas say of their keys, unless those are new.
    pub keyring: Option<KeyringReport>,
    /// What in it uses the keys that are being rotated, or keeps the spoke from its part in that.
    pub leftovers: Option<Result<Leftovers, String>>,
    /// What a change of membership has done that none should.
    pub harm: Vec<&'static str>,
}

impl Inside {
    pub fn with_one_member(peer: SocketAddrV4) -> Self {
        Self {
            members: [(peer, (MemberId(0), true))].into(),
            leader: Some(MemberId(0)),
            ..Self::default()
        }
    }

    pub fn keyring(&self) -> KeyringReport {
        self.keyring.unwrap_or(KeyringReport {
            due: Timestamp::MAX,
            expires: Timestamp::MAX,
            can_bridge: true,
            has_own_encryption: false,
        })
    }

    pub fn rotate(&mut self, order: RotationOrder) -> Result<Leftovers, String> {
        if order.task == RotationTask::Clear {
            self.keyring = None;
            self.leftovers = None;
        }
        self.leftovers.clone().unwrap_or(Ok(Leftovers::default()))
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
    ) -> BTreeMap<MachineId, MemberReport> {
        let listed = self.members.iter().map(|(peer, &(id, votes))| Listed {
            id,
            peer: Some(*peer),
            is_learner: !votes,
            is_leader: self.leader == Some(id),
            unhealthy: (votes && !up.contains(peer)).then(|| "no answer".into()),
        });
        let verdict = judge(orders, &Vec::from_iter(listed));
        let before = self.members.clone();
        let is_whole = before
            .iter()
            .all(|(peer, (_, votes))| *votes && up.contains(peer));
        let is_up = |id| {
            up.iter()
                .any(|peer| before.get(peer).is_some_and(|member| member.0 == id))
        };
        match verdict.next.map(|(_, change)| change) {
            Some(Change::Add(peer)) if is_whole => {
                let id = MemberId(self.changes + 1);
                self.members.insert(peer, (id, false));
            }
            Some(Change::Promote(id)) => {
                for (peer, (member, votes)) in &mut self.members {
                    *votes |= *member == id && up.contains(peer);
                }
            }
            Some(Change::HandOver(_, heir)) => self.leader = Some(heir),
            Some(Change::Remove(id)) => {
                if is_up(id) && self.leader == Some(id) {
                    self.harm.push("a leader is removed without a handover");
                }
                self.members.retain(|_, (member, _)| *member != id);
            }
            _ => {}
        }
        self.changes += u64::from(self.members != before);
        if !self.has_quorum(up) {
            self.harm
                .push("a change of membership costs etcd its quorum");
        }
        verdict.members
    }

    pub fn apply_addons(
        &mut self,
        orders: &BTreeMap<AddonId, AddonOrder>,
    ) -> BTreeMap<AddonId, AddonReport> {
        for (addon, order) in orders {
            let next = match (self.user_addons.get(addon), &order.version) {
                _ if order.remove => AddonReport::Removed,
                (Some(AddonReport::Applied(held, _)), Some(version)) if held == version => continue,
                (_, Some(version)) => AddonReport::Applied(version.clone(), Vec::new()),
                (_, None) => continue,
            };
            self.user_addons.insert(*addon, next);
        }
        let mut reports = self.user_addons.clone();
        reports.retain(|addon, _| orders.contains_key(addon));
        reports
    }

    /// The oldest workers of a pool are the ones that are needed, and so is any that holds a volume.
    pub fn needs(&self, pool: PoolId, order: &ScalingOrder) -> PoolNeeds {
        let demand = self.demand.get(&pool).copied().unwrap_or(order.size);
        let wanted = demand.clamp(order.min, order.max);
        let need = |(worker, place): (&MachineId, u32)| {
            let has_volumes = self
                .local_volumes
                .get(worker)
                .is_some_and(|all| !all.is_empty());
            let need = if place < wanted || has_volumes {
                Need::Needed("it has pods".into())
            } else if order.closing.contains(worker) {
                Need::Closed
            } else {
                Need::Unneeded
            };
            (*worker, need)
        };
        PoolNeeds {
            labels: Default::default(),
            size: order.size,
            more: wanted.saturating_sub(order.size),
            beyond_max: Vec::from_iter((demand > order.max).then(|| "pod default/web".into())),
            workers: order.workers.iter().zip(0..).map(need).collect(),
            allocatable: None,
        }
    }

    pub fn publish(&mut self, grants: Option<&BTreeMap<ServiceId, Grant>>) {
        for (uid, service) in &mut self.services {
            service.has = grants.and_then(|grants| grants.get(uid)?.addresses);
        }
    }

    /// Gives a worker its Node, unless it has one.
    pub fn register(&mut self, worker: MachineId) {
        let is_drained = self.drained_unborn.remove(&worker);
        self.nodes.entry(worker).or_insert(is_drained);
    }

    /// Lifts the cordon of a drain that has ended, and says what is then on the Node.
    pub fn mark(&mut self, worker: MachineId, marks: &Marks, order: Option<&NodeOrder>) -> Marked {
        if !marks.keeps_cordon && order.is_none() {
            self.held.remove(&worker);
            if let Some(is_drained) = self.nodes.get_mut(&worker) {
                *is_drained = false;
            }
        }
        Marked {
            revision: marks.revision,
            is_cordoned: self.is_cordoned(worker),
        }
    }

    pub fn is_cordoned(&self, worker: MachineId) -> bool {
        self.nodes.get(&worker) == Some(&true) || self.held.contains(&worker)
    }

    pub fn node(&mut self, worker: MachineId, is_on: bool, order: Option<&NodeOrder>) -> NodeState {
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
