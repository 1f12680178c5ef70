//! How the members of one cluster's etcd stand, and whether one can be spared.

use windlass_api::objects::{Cluster, Host, Machine, Member, Stage};
use windlass_api::protocol::{Component, MachineReport, ProcessState, Standing};
use windlass_api::{Code, MachineId, Meta};

use super::keys;
use super::view::View;
use crate::wait::Wait;

/// The members of a cluster that has been initialized, as they are stored.
#[derive(Clone, Copy)]
pub(crate) struct Members<'v> {
    pub view: &'v View<'v>,
    pub cluster: &'v Cluster,
    pub all: &'v [Member],
}

impl<'v> Members<'v> {
    pub fn of(view: &'v View<'v>, cluster: &'v Cluster) -> Self {
        let all = cluster.members();
        Self { view, cluster, all }
    }

    pub fn iter(self) -> std::slice::Iter<'v, Member> {
        self.all.iter()
    }

    /// The Machines of those that have one.
    pub fn replicas(self) -> Vec<&'v Machine> {
        let replica = |member: &Member| self.view.machine(&member.machine);
        self.iter().filter_map(replica).collect()
    }

    pub fn any_at(self, stages: &[Stage]) -> bool {
        self.iter().any(|member| stages.contains(&member.stage))
    }

    pub fn report(self, member: &Member) -> Option<&'v MachineReport> {
        self.view.report_of(self.view.machine(&member.machine)?)
    }

    pub fn host(self, member: &Member) -> Option<&'v Host> {
        self.view.host_of(self.view.machine(&member.machine)?)
    }

    /// Whether etcd counts a replica as a healthy voter, if that is known.
    pub fn is_healthy(self, replica: MachineId) -> Option<bool> {
        let report = self.view.member_report(self.cluster.id(), replica)?;
        Some(report.standing == Standing::Voter && report.unhealthy.is_none())
    }

    pub fn is_going(self, member: &Member) -> bool {
        self.view.is_ending(&member.machine)
    }

    pub fn is_serving(self, member: &Member) -> bool {
        let serves = self.report(member).is_some_and(|report| report.serving);
        member.stage == Stage::Voting && !member.resting && serves && !self.takes_new_keys(member)
    }

    pub fn takes_new_keys(self, member: &Member) -> bool {
        let replica = self.view.machine(&member.machine);
        replica.is_some_and(|replica| keys::is_about_to_restart(self.view, self.cluster, replica))
    }

    /// Whether this process of a replica keeps ending.
    pub fn is_failing(self, member: &Member, component: Component) -> bool {
        let report = self.report(member);
        let state = report.and_then(|report| report.components.get(&component));
        matches!(state, Some(ProcessState::Failing { .. }))
    }

    /// Whether a voter does not serve, because its API server or its etcd keeps ending.
    pub fn has_failed(self, member: &Member) -> bool {
        let is_to_serve = member.stage == Stage::Voting && !member.resting;
        let is_failing = |component| self.is_failing(member, component);
        is_to_serve
            && !self.is_serving(member)
            && (is_failing(Component::ApiServer) || is_failing(Component::Etcd))
    }

    /// The replicas that are wanted and are not members yet.
    pub fn newcomers(self) -> impl Iterator<Item = &'v Machine> {
        let replicas = self.view.control_plane_of(self.cluster.id());
        replicas
            .filter(|replica| !replica.is_deleting() && self.view.member(replica.id()).is_none())
    }

    /// The replica that says that it holds the API address. A lone one always does.
    pub fn address_holder(self) -> Option<&'v Machine> {
        self.cluster.status.as_ref()?.held_address()?;
        let holds = |replica: &&Machine| {
            let report = self.view.report_of(replica);
            report.is_some_and(|report| report.holds_api_address || !replica.spec.replicated)
        };
        // The last report of a host that has just died says so too.
        let holders = self.replicas().into_iter().filter(holds);
        // Of several that announce it by BGP, routers choose the oldest.
        holders.min_by_key(|replica| {
            (
                self.is_healthy(replica.id()) == Some(false),
                replica.spec.ordinal,
            )
        })
    }

    /// Why the control plane cannot spare a replica now. `spared` is one that is not asked about.
    pub fn troubles(self, spared: Option<MachineId>) -> Vec<String> {
        let is_spared = |member: &&Member| Some(member.machine.uid) == spared;
        let others = self.iter().filter(|member| !is_spared(member));
        // Restarting one that has failed costs no API server, and those that fail alike would wait for each other.
        let is_needed = !self
            .iter()
            .find(is_spared)
            .is_some_and(|member| self.has_failed(member));
        // With no API there is no spoke to ask etcd, so the agents' word that it runs has to do.
        let has_only_etcd =
            |member: &Member| self.has_failed(member) && !self.is_failing(member, Component::Etcd);
        let mut voters = others.clone().filter(|other| other.stage == Stage::Voting);
        if !is_needed && voters.all(has_only_etcd) {
            return Vec::new();
        }
        let mut troubles = Vec::new();
        for member in others {
            if let Some(trouble) = self.trouble(member, is_needed) {
                troubles.push(format!("{} {trouble}", member.machine.subject()));
            }
        }
        // Of two, the one that serves may be unable to leave until the other does.
        if is_needed && self.all.len() == 2 {
            troubles.push("of two members, etcd can spare neither".into());
        }
        troubles
    }

    fn trouble(self, member: &Member, must_serve: bool) -> Option<&'static str> {
        let replica = self.view.machine(&member.machine);
        let is_leaving = replica.is_none_or(|replica| must_serve && replica.is_deleting());
        if member.stage != Stage::Voting || is_leaving {
            Some("is joining or leaving etcd")
        } else if member.resting || self.host(member).is_some_and(|host| host.spec.drain) {
            Some("is drained")
        } else if must_serve && !self.is_serving(member) {
            Some("does not serve")
        } else if self.all.len() > 1 && self.is_healthy(member.machine.uid) != Some(true) {
            Some("has no healthy etcd member")
        } else {
            None
        }
    }

    /// What a replica that is not a voter, or is to stop being one, waits for.
    pub fn wait_of(self, replica: &Machine) -> Wait {
        let view = self.view;
        let report = view.member_report(self.cluster.id(), replica.id());
        let held = report.and_then(|report| report.held.clone());
        let stage = view.member(replica.id()).map(|member| member.stage);
        match stage {
            Some(Stage::Adding | Stage::Learning) => {
                return Wait::new(Code::MemberJoining).evidence(held);
            }
            Some(Stage::Yielding | Stage::Leaving) => {
                return Wait::new(Code::MemberLeaving).evidence(held);
            }
            Some(_) if self.all.len() == 1 && view.is_out_of_reach(&replica.reference()) => {
                return Wait::new(Code::LastControlPlane);
            }
            _ => {}
        }
        if let Some(host) = view.host_of(replica).filter(|host| view.is_silent(host)) {
            return Wait::on(host);
        }
        let queued = Wait::new(Code::MemberQueued);
        let is_down = |member: &&Member| {
            let is_away = member.resting || view.is_out_of_reach(&member.machine);
            let has_failed = member.machine.uid != replica.id() && self.has_failed(member);
            let is_unhealthy = self.is_healthy(member.machine.uid) == Some(false);
            member.stage == Stage::Voting && (is_away || has_failed || is_unhealthy)
        };
        if let Some(down) = self.iter().find(is_down) {
            let down = down.machine.subject();
            let cause = format!("it waits until {down} is back, or has been replaced");
            return queued.cause(cause).below(down);
        }
        if self.iter().any(|member| member.stage != Stage::Voting) {
            return queued;
        }
        let mut newcomers = self.newcomers();
        let (awaited, cause) = if stage.is_some() {
            (
                newcomers.next(),
                "it keeps serving until its successor has joined",
            )
        } else {
            let unplaced = newcomers.find(|other| view.host_of(other).is_none());
            (unplaced, "it joins once the next replica has a host too")
        };
        match awaited {
            Some(other) => queued.cause(cause).below(other.subject()),
            None => queued,
        }
    }
}
