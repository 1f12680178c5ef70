//! The one replica that deals with kubeadm's control plane during an adoption. It needs no etcd or API server of its own.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::tls::TlsInfo;
use windlass_api::MachineId;
use windlass_api::objects::{AdoptionStage, Member, Stage};
use windlass_api::protocol::{
    AdoptionDuty, ControlPlaneDuty, EndpointSurvey, Keyring, MachineAssignment, MemberReport,
};
use windlass_checks::etcd::{AT_REST, Listed, judge, pause_for};
use windlass_control_plane::Etcd;
use windlass_control_plane::etcd::Session;
use windlass_linux::arp::Arp;
use windlass_linux::network::Netlink;
use windlass_pki::keys::Claims;
use windlass_pki::tls;

use super::keys;
use crate::error::describe;
use crate::machine::Machine;

/// A balancer may choose its server afresh for each connection.
const CALLS_TO_EACH_ADDRESS: usize = 30;

pub(crate) async fn run(machine: Machine) {
    let mut assignments = machine.assignment.clone();
    let is_adopting = |it: &MachineAssignment| {
        it.replica_duty()
            .is_some_and(|duty| duty.adoption.is_some())
    };
    if assignments.wait_for(is_adopting).await.is_err() {
        return;
    }
    let mut heard = None;
    loop {
        let assignment = assignments.borrow_and_update().clone();
        let (mut membership, mut endpoint, mut pause) = (None, None, Duration::MAX);
        if let Some(duty) = assignment.replica_duty()
            && let Some(adoption) = duty
                .adoption
                .as_ref()
                .filter(|adoption| adoption.is_go_between)
        {
            let outcome = advance(&machine, duty, adoption).await;
            pause = match outcome {
                Ok(_) => pause_for(&duty.all_members()),
                Err(_) => AT_REST,
            };
            membership = Some(outcome.map_err(describe));
            let is_moving = matches!(
                adoption.stage,
                AdoptionStage::MovingEndpoint | AdoptionStage::Undoing
            );
            if is_moving && !adoption.takes_address {
                endpoint = Some(survey(&machine, &assignment, duty).await);
            }
        }
        let adoption = assignment
            .replica_duty()
            .and_then(|duty| duty.adoption.as_ref());
        if let Some(address) = assignment.cluster.endpoint.address()
            && let Some(adoption) = adoption
            && adoption.stage == AdoptionStage::Beside
            && adoption.takes_address
        {
            if heard != Some(Ok(())) {
                heard = Some(hear(assignment.address, address).await.map_err(describe));
                pause = pause.min(AT_REST);
            }
            let failure = heard.clone().and_then(Result::err);
            endpoint = Some(EndpointSurvey {
                failure,
                ..EndpointSurvey::default()
            });
        }
        machine.report(|report| (report.membership, report.endpoint) = (membership, endpoint));
        tokio::select! {
            changed = assignments.changed() => if changed.is_err() { return },
            () = tokio::time::sleep(pause) => {}
        }
    }
}

/// Fails unless `address` answers on the segment of this host's `own`. Every replica tries that.
async fn hear(own: Ipv4Addr, address: Ipv4Addr) -> Result<()> {
    let arp = Arp::open(&Netlink::open()?.link_with(own).await?)?;
    arp.ask(address)?;
    let senders = arp.listen(Duration::from_millis(500)).await?;
    ensure!(
        senders.iter().any(|(sender, _)| *sender == address),
        "nothing on the segment of {own} answers for {address}"
    );
    Ok(())
}

/// A member that answers, and is to stay: this replica's own, or else one of kubeadm's. With it comes its list of all.
pub(super) async fn open(
    machine: &Machine,
    duty: &ControlPlaneDuty,
    keys: &Keyring,
) -> Result<(Etcd, Session, Vec<Listed>)> {
    let own = (duty.stage(machine.uid) == Stage::Voting)
        .then(|| SocketAddrV4::new(Ipv4Addr::LOCALHOST, duty.ports.etcd));
    let old = duty
        .adoption
        .iter()
        .flat_map(|adoption| adoption.clients.clone());
    let mut failures = Vec::new();
    for member in own.into_iter().chain(old) {
        let etcd = Etcd::at(member, keys.etcd());
        let session = etcd.session(machine.certificate_life())?;
        match session.members().await {
            Ok(listed) => return Ok((etcd, session, listed)),
            Err(error) => failures.push(describe(error)),
        }
    }
    Err(anyhow!(
        "no member answers to the keys of the cluster's etcd: {}",
        failures.join("; ")
    ))
}

/// Makes the one change that is due, and says how each member stood before it.
async fn advance(
    machine: &Machine,
    duty: &ControlPlaneDuty,
    adoption: &AdoptionDuty,
) -> Result<BTreeMap<MachineId, MemberReport>> {
    let (_, session, listed) = open(machine, duty, &keys::held(machine).await?).await?;
    let orders = duty.all_members();
    let mut verdict = judge(&orders, &listed);
    if adoption.stage == AdoptionStage::BackingUp {
        let alarms = session.alarms().await?;
        ensure!(alarms.is_empty(), "{}", alarms.join("; "));
        let is_known = |found: &&Listed| {
            orders
                .iter()
                .any(|order: &Member| Some(order.peer) == found.peer)
        };
        if let Some(stranger) = listed.iter().find(|found| !is_known(found)) {
            return Err(anyhow!(
                "etcd has the member {:x}, which is no static pod of the cluster's",
                stranger.id.0
            ));
        }
    } else if let Some((member, change)) = verdict.next {
        match session.make(change).await {
            Ok(()) => tracing::info!(%member, "etcd: {change:?}"),
            Err(refusal) => {
                verdict
                    .members
                    .get_mut(&member)
                    .context("no such member")?
                    .held = Some(describe(refusal))
            }
        }
    }
    Ok(verdict.members)
}

/// A replica's certificate has its host's address, which tells it from an API server of kubeadm's.
async fn survey(
    machine: &Machine,
    assignment: &MachineAssignment,
    duty: &ControlPlaneDuty,
) -> EndpointSurvey {
    let endpoint = &assignment.cluster.endpoint;
    let own = duty
        .replication
        .iter()
        .flat_map(|replication| &replication.members);
    let replicas = Vec::from_iter(own.map(|member| *member.peer.ip()));
    let mut survey = EndpointSurvey::default();
    let calls = async {
        let authority = keys::held(machine).await?.cluster().trusted;
        for address in tokio::net::lookup_host(endpoint.to_string())
            .await?
            .filter(SocketAddr::is_ipv4)
        {
            let builder = reqwest::Client::builder()
                .no_proxy()
                .tls_info(true)
                .pool_max_idle_per_host(0);
            let builder = builder
                .resolve(endpoint.host.as_str(), address)
                .timeout(Duration::from_secs(3));
            let http = tls::trusting(builder, Some(&authority), None)?.build()?;
            for _ in 0..CALLS_TO_EACH_ADDRESS {
                let answer = http.get(format!("https://{endpoint}/livez")).send().await?;
                let shown = answer
                    .extensions()
                    .get::<TlsInfo>()
                    .and_then(TlsInfo::peer_certificate);
                let claims = Claims::of(shown.context("it shows no certificate")?)?;
                let is_replica = replicas
                    .iter()
                    .any(|replica| claims.addresses.contains(&(*replica).into()));
                let side = if is_replica {
                    &mut survey.to_replicas
                } else {
                    &mut survey.to_kubeadm
                };
                side.insert(address.ip());
            }
        }
        anyhow::Ok(())
    };
    let failure = calls.await.err().map(|error| {
        format!(
            "the endpoint {endpoint} does not answer: {}",
            error.root_cause()
        )
    });
    EndpointSurvey { failure, ..survey }
}
