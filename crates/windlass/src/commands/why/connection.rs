//! `why connection`: what a cluster's NetworkPolicies say of a call from one pod to another.

use std::fmt;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use windlass_api::{Family, HasFamily, Kind, Name, ParseError};
use windlass_client::kubernetes::{api_error, follow};
use windlass_policy::{Cluster, Connection, Direction, Pod, Protocol, Verdict, judge};

use crate::session::Scope;
use crate::ui::{Format, exit_code, note, print, refuse, render};

#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster that both pods are in
    #[arg(value_parser = crate::arguments::name)]
    cluster: Name,
    /// The pod that calls, as NAMESPACE/POD
    from: PodName,
    /// The pod that is called, as NAMESPACE/POD
    to: PodName,
    /// That pod's port, such as 80, 53/UDP or http; for a Service, its targetPort
    port: Port,
    /// Print the verdicts as data
    #[arg(short, long, ignore_case = true)]
    output: Option<Format>,
}

#[derive(Clone, PartialEq)]
struct PodName {
    namespace: Name,
    name: Name,
}

impl FromStr for PodName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parts = text.split_once('/');
        let (namespace, name) =
            parts.ok_or_else(|| ParseError::new(text, "NAMESPACE/POD, such as default/web"))?;
        Ok(Self {
            namespace: namespace.parse()?,
            name: name.parse()?,
        })
    }
}

impl fmt::Display for PodName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone)]
enum Port {
    Numbered(u16, Protocol),
    Named(Name),
}

impl FromStr for Port {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (port, protocol) = text.split_once('/').unwrap_or((text, "TCP"));
        match (port.parse(), text.parse()) {
            (Ok(number @ 1..), _) => Ok(Self::Numbered(number, protocol.parse()?)),
            (_, Ok(name)) if text.contains(char::is_alphabetic) => Ok(Self::Named(name)),
            _ => Err(ParseError::new(
                text,
                "a port from 1 to 65535, such as 80 or 53/UDP, or a port's name",
            )),
        }
    }
}

/// The verdicts on a call in one family; or in any, if the pods have no addresses yet.
#[derive(Serialize)]
struct Judgement {
    family: Option<Family>,
    allowed: bool,
    egress: Verdict,
    ingress: Verdict,
}

pub async fn run(
    scope: Scope,
    Arguments {
        cluster,
        from,
        to,
        port,
        output,
    }: Arguments,
) -> Result<ExitCode> {
    let session = scope.open().await?;
    let subject = scope.subject(Kind::Cluster, &cluster);
    if session.get(&subject).await?.data["spec"]["cni"] == "none" {
        note(
            "note: this cluster has `cni: none`, so it is for its own pod network to enforce what follows",
        );
    }
    let client = follow(session.usable_kubeconfig(&scope.home, &subject).await?).await?;
    let mut known = Cluster::default();
    let reading = async {
        anyhow::Ok([
            read(&client, &from, &mut known).await?,
            read(&client, &to, &mut known).await?,
        ])
    };
    let read = tokio::time::timeout(Duration::from_secs(20), reading).await;
    let [caller, called] =
        read.with_context(|| format!("the API of {subject} does not answer"))??;
    if caller.host_address.is_some() && caller.node != called.node {
        note(format!(
            "note: {from} is judged by its node's address. Over IPv6 or between segments, its calls may come from the first address of its node's pod range instead"
        ));
    }
    let (port, protocol) = match port {
        Port::Numbered(number, protocol) => (number, protocol),
        Port::Named(name) => match called
            .named_ports
            .iter()
            .find(|(own, ..)| own == name.as_str())
        {
            Some((_, protocol, number)) => (*number, *protocol),
            None => refuse!("{to} has no port called {name}; give its number"),
        },
    };

    let families = called
        .addresses
        .iter()
        .map(|address| Some(address.family()));
    let families = if called.addresses.is_empty() {
        vec![None]
    } else {
        families.collect()
    };
    let judgements = Vec::from_iter(families.into_iter().map(|family| {
        let address = |pod: &Pod| {
            pod.addresses
                .iter()
                .copied()
                .find(|own| Some(own.family()) == family)
        };
        let connection = Connection {
            from: (&caller, address(&caller)),
            to: (&called, address(&called)),
            protocol,
            port,
        };
        let [egress, ingress] = [Direction::Egress, Direction::Ingress]
            .map(|direction| judge(&known, connection, direction));
        Judgement {
            family,
            allowed: egress.is_allowed() && ingress.is_allowed(),
            egress,
            ingress,
        }
    }));
    let allowed = judgements.iter().all(|judgement| judgement.allowed);
    if let Some(format) = output {
        print(render(
            &serde_json::json!({"allowed": allowed, "port": port, "protocol": protocol, "families": judgements}),
            format,
        )?);
        return Ok(exit_code(allowed));
    }
    let are_alike = judgements
        .iter()
        .all(|one| (&one.egress, &one.ingress) == (&judgements[0].egress, &judgements[0].ingress));
    for judgement in &judgements[..if are_alike { 1 } else { judgements.len() }] {
        let over = judgement
            .family
            .filter(|_| !are_alike)
            .map_or(String::new(), |family| format!(" over {family}"));
        let outcome = if judgement.allowed {
            "allowed"
        } else {
            "denied"
        };
        print(format!(
            "{from} → {to}, port {port}/{protocol}{over}: {outcome}"
        ));
        print(format!(
            "├─ {}",
            reason(&judgement.egress, Direction::Egress, &from)
        ));
        print(format!(
            "└─ {}",
            reason(&judgement.ingress, Direction::Ingress, &to)
        ));
    }
    let denies = |verdict: fn(&Judgement) -> &Verdict| {
        judgements
            .iter()
            .any(|judgement| !verdict(judgement).is_allowed())
    };
    let mut fixes = Vec::new();
    if denies(|judgement| &judgement.egress) {
        fixes.push(format!(
            "in namespace {}, an egress rule to {to}",
            from.namespace
        ));
    }
    if denies(|judgement| &judgement.ingress) {
        fixes.push(format!(
            "in namespace {}, an ingress rule from {from}",
            to.namespace
        ));
    }
    if !fixes.is_empty() {
        print(format!(
            "\nFix: To allow it, add for port {port}/{protocol}: {}.",
            fixes.join("; and ")
        ));
    }
    Ok(exit_code(allowed))
}

/// Returns a pod, and adds its namespace and that namespace's policies to `known`.
async fn read(client: &Client, pod: &PodName, known: &mut Cluster) -> Result<Pod> {
    let namespace = pod.namespace.as_str();
    let pods = Api::<core::Pod>::namespaced(client.clone(), namespace);
    let Some(found) = pods.get_opt(pod.name.as_str()).await.map_err(api_error)? else {
        refuse!("there is no pod {pod}");
    };
    let labels = Api::<core::Namespace>::all(client.clone())
        .get(namespace)
        .await
        .map_err(api_error)?
        .labels()
        .clone();
    known
        .namespaces
        .insert((String::new(), namespace.into()), labels);
    let policies = Api::<NetworkPolicy>::namespaced(client.clone(), namespace);
    for policy in policies
        .list(&Default::default())
        .await
        .map_err(api_error)?
    {
        known
            .policies
            .insert((namespace.into(), policy.name_any()), (&policy).into());
    }
    Ok((&found).into())
}

fn reason(verdict: &Verdict, direction: Direction, pod: &PodName) -> String {
    let named = |policy: &String| format!("networkpolicy {}/{policy}", pod.namespace);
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
        let rule = |(policy, index): &(String, usize)| {
            format!("{} (spec.{direction}[{index}])", named(policy))
        };
        format!(
            "allowed by {}",
            Vec::from_iter(verdict.allowed_by.iter().map(rule)).join(", ")
        )
    };
    format!("{direction} of {pod}: {why}")
}
