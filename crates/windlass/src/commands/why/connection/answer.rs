//! The answer of `why connection`, as data and in words.

use std::fmt;

use serde::Serialize;
use windlass_api::{Family, HasFamily};
use windlass_policy::{Allowance, Cluster, Connection, Direction, Pod, Protocol, Verdict, judge};

use super::names::PodName;

#[derive(Serialize)]
pub struct Answer {
    from: String,
    to: String,
    port: u16,
    protocol: Protocol,
    /// Whether it is allowed in every family.
    pub allowed: bool,
    families: Vec<Judgement>,
    /// The rules that would allow it.
    missing: Vec<String>,
}

/// The verdicts on a call in one family; or in any, if the pods have no addresses yet.
#[derive(Serialize)]
struct Judgement {
    family: Option<Family>,
    allowed: bool,
    egress: Verdict,
    ingress: Verdict,
}

type End<'e> = (&'e PodName, &'e Pod);

impl Answer {
    pub fn of(cluster: &Cluster, from: End, to: End, port: u16, protocol: Protocol) -> Self {
        let in_family = |family: Option<Family>| {
            let address = |pod: &Pod| {
                pod.addresses
                    .iter()
                    .copied()
                    .find(|own| Some(own.family()) == family)
            };
            let connection = Connection {
                from: (from.1, address(from.1)),
                to: (to.1, address(to.1)),
                protocol,
                port,
            };
            let egress = judge(cluster, connection, Direction::Egress);
            let ingress = judge(cluster, connection, Direction::Ingress);
            Judgement {
                family,
                allowed: egress.allowed && ingress.allowed,
                egress,
                ingress,
            }
        };
        let mut families = Vec::from_iter(
            to.1.addresses
                .iter()
                .map(|address| in_family(Some(address.family()))),
        );
        if families.is_empty() {
            families.push(in_family(None));
        }
        // No selector matches a pod on its node's network.
        let peer = |(name, pod): End| match pod.host_address {
            Some(address) => format!("the ipBlock {address}/32"),
            None => name.to_string(),
        };
        let mut missing = Vec::new();
        if families.iter().any(|family| !family.egress.allowed) {
            missing.push(format!(
                "in namespace {}, an egress rule to {}",
                from.0.namespace,
                peer(to)
            ));
        }
        if families.iter().any(|family| !family.ingress.allowed) {
            missing.push(format!(
                "in namespace {}, an ingress rule from {}",
                to.0.namespace,
                peer(from)
            ));
        }
        Self {
            from: from.0.to_string(),
            to: to.0.to_string(),
            port,
            protocol,
            allowed: missing.is_empty(),
            families,
            missing,
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            from,
            to,
            port,
            protocol,
            ..
        } = self;
        let mut told = Vec::from_iter(&self.families);
        told.dedup_by(|one, other| one.egress == other.egress && one.ingress == other.ingress);
        for judgement in &told {
            write!(f, "{from} → {to}, port {port}/{protocol}")?;
            if let Some(family) = judgement.family
                && told.len() > 1
            {
                write!(f, " over {family}")?;
            }
            writeln!(
                f,
                ": {}",
                if judgement.allowed {
                    "allowed"
                } else {
                    "denied"
                }
            )?;
            writeln!(
                f,
                "├─ {}",
                reason(&judgement.egress, Direction::Egress, from)
            )?;
            writeln!(
                f,
                "└─ {}",
                reason(&judgement.ingress, Direction::Ingress, to)
            )?;
        }
        if !self.allowed {
            let missing = self.missing.join("; and ");
            writeln!(
                f,
                "\nFix: To allow it, add for port {port}/{protocol}: {missing}."
            )?;
        }
        Ok(())
    }
}

/// A policy is in the namespace of the pod that it isolates.
fn reason(verdict: &Verdict, direction: Direction, pod: &str) -> String {
    let named = |policy: &String| format!("networkpolicy/{policy}");
    let why = if let Some(exemption) = verdict.exemption {
        format!("allowed, because {exemption}")
    } else if verdict.isolated_by.is_empty() {
        format!("allowed, because no policy isolates the pod for {direction}")
    } else if verdict.allowed_by.is_empty() {
        let isolating = Vec::from_iter(verdict.isolated_by.iter().map(named)).join(", ");
        format!(
            "denied, because the pod is isolated by {isolating}, and no {direction} rule there matches"
        )
    } else {
        let rule = |Allowance { policy, rule }: &Allowance| {
            format!("{} (spec.{direction}[{rule}])", named(policy))
        };
        format!(
            "allowed by {}",
            Vec::from_iter(verdict.allowed_by.iter().map(rule)).join(", ")
        )
    };
    format!("{direction} of {pod}: {why}")
}
