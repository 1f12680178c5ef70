//! Who is in a cluster's etcd. Each member's stage is stored before the spoke is told to act on it.
//!
//! ```text
//! Adding ─► Learning ─► Voting ─► Yielding ─► Leaving ─► gone
//!    └──────────┴──────────┴─ if it is broken ───┘
//! ```
//!
//! These rules choose an order that disturbs least. Whether a change is safe, the spoke asks etcd itself.

use std::net::SocketAddrV4;

use windlass_api::objects::{Cluster, ClusterStatus, Machine, Member, Seat, Stage};
use windlass_api::protocol::{Component, ProcessState, Standing};
use windlass_api::{Meta, Uid};

use crate::pass::{Pass, ready};
use crate::view::View;
use crate::{Code, Wait, machine, maintenance};

/// The entry of a replica that has its host.
pub(crate) fn entry(view: &View, replica: &Machine, stage: Stage) -> Option<Member> {
    let (address, ports) = view.ports_of(replica)?;
    Some(Member {
        machine: replica.reference(),
        peer: SocketAddrV4::new(address, ports.etcd_peer),
        stage,
        resting: false,
    })
}

/// What the rules ask about one founded cluster, as it is stored.
pub(crate) struct Roster<'v> {
    view: &'v View<'v>,
    cluster: &'v Cluster,
}

impl<'v> Roster<'v> {
    pub fn new(view: &'v View<'v>, cluster: &'v Cluster) -> Self {
        Self { view, cluster }
    }

    fn members(&self) -> &'v [Member] {
        self.cluster.members()
    }

    fn any_at(&self, stages: &[Stage]) -> bool {
        self.members()
            .iter()
            .any(|member| stages.contains(&member.stage))
    }

    fn standing(&self, member: &Member) -> Option<Standing> {
        Some(
            self.view
                .member_report(self.cluster.id(), member.machine.uid)?
                .standing,
        )
    }

    /// Whether etcd counts a replica as a healthy voter, if that is known.
    pub fn is_healthy(&self, machine: Uid) -> Option<bool> {
        let report = self.view.member_report(self.cluster.id(), machine)?;
        Some(report.standing == Standing::Voter && report.unhealthy.is_none())
    }

    pub fn is_going(&self, member: &Member) -> bool {
        self.view.fate(&member.machine).is_ending()
    }

    pub fn is_serving(&self, member: &Member) -> bool {
        let report = self
            .view
            .machine(&member.machine)
            .and_then(|replica| self.view.report_of(replica));
        member.stage == Stage::Voting
            && !member.resting
            && report.is_some_and(|report| report.serving)
    }

    /// Whether this process of a replica keeps ending.
    pub fn is_failing(&self, member: &Member, component: Component) -> bool {
        let report = self
            .view
            .machine(&member.machine)
            .and_then(|replica| self.view.report_of(replica));
        matches!(
            report.and_then(|report| report.components.get(&component)),
            Some(ProcessState::Failing { .. })
        )
    }

    /// Whether a voter does not serve, because its API server or its etcd keeps ending.
    pub fn has_failed(&self, member: &Member) -> bool {
        member.stage == Stage::Voting
            && !member.resting
            && !self.is_serving(member)
            && (self.is_failing(member, Component::ApiServer)
                || self.is_failing(member, Component::Etcd))
    }

    fn is_at_rest(&self) -> bool {
        self.members().iter().all(|it| {
            it.stage == Stage::Voting
                && !it.resting
                && self.is_healthy(it.machine.uid) == Some(true)
        })
    }

    fn has_heir(&self, member: &Member) -> bool {
        self.members()
            .iter()
            .any(|other| other != member && self.is_serving(other))
    }

    /// The replicas that are wanted and are not members yet.
    pub fn newcomers(&self) -> impl Iterator<Item = &'v Machine> {
        let replicas = self.view.control_plane_of(self.cluster.id());
        replicas
            .filter(|replica| !replica.is_deleting() && self.view.member(replica.id()).is_none())
    }

    /// The replica that says that it holds the API address. A lone one always does.
    pub fn holder(&self) -> Option<&'v Machine> {
        self.cluster.status.as_ref()?.api_address()?;
        let holds = |replica: &&Machine| {
            self.view
                .report_of(replica)
                .is_some_and(|report| report.holds_api_address || !replica.spec.replicated)
        };
        let replicas = self
            .members()
            .iter()
            .filter_map(|member| self.view.machine(&member.machine));
        // The last report of a host that has just died says so too.
        replicas
            .filter(holds)
            .min_by_key(|replica| self.is_healthy(replica.id()) == Some(false))
    }

    fn next_stage(&self, member: &Member) -> Option<Stage> {
        let (view, is_going) = (self.view, self.is_going(member));
        Some(match (member.stage, self.standing(member)) {
            (Stage::Leaving, Some(Standing::Removed)) => return None,
            (Stage::Adding | Stage::Learning, _) if is_going => Stage::Leaving,
            // A learner starts with a list of the members, which must not change until it has joined.
            (Stage::Adding, Some(Standing::Learner))
                if !self.any_at(&[Stage::Yielding, Stage::Leaving]) =>
            {
                Stage::Learning
            }
            (Stage::Learning, Some(Standing::Voter)) => Stage::Voting,
            (Stage::Yielding, _) => {
                let report = view
                    .machine(&member.machine)
                    .and_then(|replica| view.report_of(replica));
                // One that cannot yield is removed through its peers, which ends its hold on the address too.
                let is_done = report.is_some_and(|it| it.has_yielded || it.error.is_some())
                    || view.is_out_of_reach(&member.machine)
                    || self.is_healthy(member.machine.uid) == Some(false);
                if is_done {
                    Stage::Leaving
                } else {
                    Stage::Yielding
                }
            }
            (stage, _) => stage,
        })
    }

    /// The voter that is to go next, and how. A broken one goes at once; a healthy one once its successor has joined.
    fn next_to_go(&self) -> Option<(Uid, Stage)> {
        let going = || {
            self.members()
                .iter()
                .filter(|it| it.stage == Stage::Voting && self.is_going(it) && self.has_heir(it))
        };
        if let Some(broken) = going().find(|it| self.is_healthy(it.machine.uid) == Some(false)) {
            return (!self.any_at(&[Stage::Learning]))
                .then_some((broken.machine.uid, Stage::Leaving));
        }
        let (voters, wanted) = (
            self.members().len(),
            self.cluster.spec.control_plane.replicas as usize,
        );
        // Its successor may be waiting for this very host.
        let is_stuck =
            |replica: &Machine| machine::waiting_since(replica, Code::TooFewHosts).is_some();
        let is_full = voters > 2
            && voters == wanted
            && self.newcomers().next().is_some()
            && self.newcomers().all(is_stuck);
        // A replica that is being upgraded may restart its etcd at any moment.
        let upgrading = self
            .cluster
            .upgrade()
            .and_then(|upgrade| upgrade.turn.as_ref());
        let is_spare = |member: &&Member| {
            (voters > wanted || (is_full && self.frees_a_host(member)))
                && upgrading.is_none_or(|turn| turn.machine == member.machine)
        };
        let member = going()
            .filter(is_spare)
            .min_by_key(|it| self.is_serving(it))
            .filter(|_| self.is_at_rest())?;
        Some((member.machine.uid, Stage::Yielding))
    }

    fn frees_a_host(&self, member: &Member) -> bool {
        let host = self
            .view
            .machine(&member.machine)
            .and_then(|replica| self.view.host_of(replica));
        let selector = self.cluster.spec.control_plane.hosts.selector.as_ref();
        host.zip(selector).is_some_and(|(host, selector)| {
            !host.spec.provider.is_for_one_machine()
                && selector.matches(host)
                && !(host.is_deleting() || host.spec.retire || host.spec.drain)
        })
    }

    /// The newcomer to admit next. Two voters are frailer than one, so growth begins only when it can go on at once.
    fn next_to_come(&self) -> Option<&'v Machine> {
        let (voters, wanted) = (
            self.members().len(),
            self.cluster.spec.control_plane.replicas as usize,
        );
        let is_placed = |it: &&Machine| {
            it.spec.host.is_some()
                && self
                    .view
                    .host_of(it)
                    .is_some_and(|host| ready(host).is_ok() && !host.spec.drain)
        };
        let placed: Vec<_> = self.newcomers().filter(is_placed).collect();
        let is_due = match voters.cmp(&wanted) {
            std::cmp::Ordering::Less => voters.is_multiple_of(2) || placed.len() >= 2,
            std::cmp::Ordering::Equal => self.members().iter().any(|member| self.is_going(member)),
            std::cmp::Ordering::Greater => false,
        };
        placed
            .into_iter()
            .min_by_key(|replica| replica.spec.ordinal)
            .filter(|_| is_due)
    }

    /// Whether a sole member has been started for company, and has put the API address under its Lease.
    fn is_ready_for_company(&self) -> bool {
        let [sole] = self.members() else { return true };
        let is_current = |it: &Machine| {
            self.view
                .report_of(it)
                .is_some_and(|report| report.revision == Some(it.spec.revision))
        };
        let has_address = self
            .cluster
            .status
            .as_ref()
            .is_some_and(|status| status.api_address().is_some());
        self.view.machine(&sole.machine).is_some_and(is_current)
            && (!has_address || self.holder().is_some())
    }

    /// The spoke stays where it is until that replica is known not to serve, and another is known to.
    fn next_seat(&self, members: &[Member]) -> Option<Seat> {
        let stored = self.cluster.status.as_ref()?.spoke;
        let seat = stored.unwrap_or(Seat {
            machine: members.first()?.machine.uid,
            term: 0,
        });
        let is_unheard = |member: &Member| {
            let host = self
                .view
                .machine(&member.machine)
                .and_then(|replica| self.view.host_of(replica));
            host.is_some_and(|host| {
                !self.view.is_silent(host) && self.view.host_report(host).is_none()
            })
        };
        let stays =
            |it: &Member| self.is_serving(it) || (it.stage == Stage::Voting && is_unheard(it));
        let heir = members
            .iter()
            .filter(|it| self.is_serving(it))
            .min_by_key(|it| self.is_going(it));
        Some(match heir {
            Some(heir)
                if !members
                    .iter()
                    .any(|it| it.machine.uid == seat.machine && stays(it)) =>
            {
                Seat {
                    machine: heir.machine.uid,
                    term: seat.term + 1,
                }
            }
            _ => seat,
        })
    }
}

/// Takes at most one step, since each rule assumes that the others have not just fired.
pub(crate) fn advance(pass: &mut Pass, cluster: &Cluster, status: &mut ClusterStatus) {
    let view = pass.view;
    let roster = Roster::new(view, cluster);
    let rests = |member: &Member| {
        let is_asked = view
            .machine(&member.machine)
            .is_some_and(|replica| maintenance::wants_drain(view, replica));
        is_asked && (member.resting || pass.draining.contains(&member.machine.uid))
    };
    let moved = |it: &Member| {
        Some(Member {
            stage: roster.next_stage(it)?,
            resting: rests(it),
            ..it.clone()
        })
    };
    status.members = roster.members().iter().filter_map(moved).collect();

    if status.members == roster.members() {
        if let Some((going, stage)) = roster.next_to_go() {
            status
                .members
                .iter_mut()
                .filter(|it| it.machine.uid == going)
                .for_each(|it| it.stage = stage);
        } else if let Some(newcomer) = roster.next_to_come() {
            admit(pass, &roster, newcomer, status);
        }
    }
    status.spoke = roster.next_seat(&status.members);
}

fn admit(pass: &mut Pass, roster: &Roster, newcomer: &Machine, status: &mut ClusterStatus) {
    let view = roster.view;
    if let Some(lone) = roster
        .members()
        .iter()
        .filter_map(|it| view.machine(&it.machine))
        .find(|it| !it.spec.replicated)
    {
        let mut sociable = lone.clone();
        (sociable.spec.replicated, sociable.spec.revision) = (true, lone.spec.revision + 1);
        pass.update(sociable);
    } else if roster.is_at_rest() && roster.is_ready_for_company() {
        status.members.extend(entry(view, newcomer, Stage::Adding));
    }
}

/// What a replica that is not a voter, or is to stop being one, waits for.
pub(crate) fn wait_of(view: &View, cluster: &Cluster, replica: &Machine) -> Wait {
    let roster = Roster::new(view, cluster);
    let held = view
        .member_report(cluster.id(), replica.id())
        .and_then(|report| report.held.clone());
    let is_down = |it: &&Member| {
        it.stage == Stage::Voting
            && (it.resting
                || view.is_out_of_reach(&it.machine)
                || (it.machine.uid != replica.id() && roster.has_failed(it))
                || roster.is_healthy(it.machine.uid) == Some(false))
    };
    let queued = |cause: &str| Wait::new(Code::MemberQueued).cause(cause);
    match view.member(replica.id()).map(|member| member.stage) {
        Some(Stage::Adding | Stage::Learning) => Wait::new(Code::MemberJoining).evidence(held),
        Some(Stage::Yielding | Stage::Leaving) => Wait::new(Code::MemberLeaving).evidence(held),
        Some(_) if roster.members().len() == 1 && view.is_out_of_reach(&replica.reference()) => {
            Wait::new(Code::LastControlPlane)
        }
        _ if let Some(host) = view.host_of(replica).filter(|host| view.is_silent(host)) => {
            Wait::on(host)
        }
        _ if let Some(down) = roster.members().iter().find(is_down) => {
            let down = down.machine.subject();
            queued(&format!(
                "it waits until {down} is back, or has been replaced"
            ))
            .below(down)
        }
        _ if roster.any_at(&[
            Stage::Adding,
            Stage::Learning,
            Stage::Yielding,
            Stage::Leaving,
        ]) =>
        {
            Wait::new(Code::MemberQueued)
        }
        Some(_) => match roster.newcomers().next() {
            Some(successor) => {
                queued("it keeps serving until its successor has joined").below(successor.subject())
            }
            None => Wait::new(Code::MemberQueued),
        },
        None => match roster
            .newcomers()
            .find(|other| view.host_of(other).is_none())
        {
            Some(other) => {
                queued("it joins once the next replica has a host too").below(other.subject())
            }
            None => Wait::new(Code::MemberQueued),
        },
    }
}
