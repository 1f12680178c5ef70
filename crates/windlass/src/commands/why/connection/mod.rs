//! `why connection`: what a cluster's NetworkPolicies say of a call from one pod to another.

mod answer;
mod names;

use std::process::ExitCode;
use std::time::Duration;

use answer::Answer;
use anyhow::{Context, Result};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::{Api, Client, ResourceExt};
use names::{PodName, Port};
use windlass_api::{Kind, Name};
use windlass_client::kubernetes::{api_error, follow};
use windlass_policy::{Cluster, Pod};

use crate::session::Scope;
use crate::ui::{BadInput, Format, exit_code, note, print, refuse, render};

#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster that both pods are in
    #[arg(value_parser = crate::arguments::name)]
    cluster: Name,
    /// The pod that calls, as NAMESPACE/POD
    from: PodName,
    /// The pod that is called, as NAMESPACE/POD
    to: PodName,
    /// That pod's port, such as 80, 53/UDP or http; not a Service's port or a hostPort
    port: Port,
    /// Print the verdicts as data
    #[arg(short, long, ignore_case = true)]
    output: Option<Format>,
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<ExitCode> {
    // The status 1 means denied, so no error has it.
    let answer = answer(scope, &arguments).await.map_err(BadInput::of)?;
    match arguments.output {
        Some(format) => print(render(&answer, format)?),
        None => print(answer.to_string().trim_end()),
    }
    Ok(exit_code(answer.allowed))
}

async fn answer(scope: Scope, arguments: &Arguments) -> Result<Answer> {
    let Arguments {
        cluster,
        from,
        to,
        port,
        ..
    } = arguments;
    let session = scope.open().await?;
    let subject = scope.subject(Kind::Cluster, cluster);
    if session.get(&subject).await?.data["spec"]["cni"] == "none" {
        note(
            "note: this cluster has `cni: none`, so it is for its own pod network to enforce what follows",
        );
    }
    let client = follow(session.usable_kubeconfig(&scope.home, &subject).await?).await?;
    let mut known = Cluster::default();
    let reading = async {
        anyhow::Ok([
            read(&client, from, &mut known).await?,
            read(&client, to, &mut known).await?,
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
        Port::Numbered(number, protocol) => (*number, *protocol),
        Port::Named(name) => match called
            .named_ports
            .iter()
            .find(|(own, ..)| own == name.as_str())
        {
            Some((_, protocol, number)) => (*number, *protocol),
            None => refuse!("{to} has no port called {name}; give its number"),
        },
    };

    Ok(Answer::of(
        &known,
        (from, &caller),
        (to, &called),
        port,
        protocol,
    ))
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
