//! The `host` commands, and `sandbox create`, `stop` and `start`. Each edits a Host, and the hub does the rest.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use kube::Api;
use kube::api::Patch;
use serde_json::{Value, json};
use windlass_agent::client::plain;
use windlass_api::objects::{Host, HostSpec, Provider};
use windlass_api::{Kind, Meta, Name};
use windlass_plan::Code;

use crate::arguments::{HostChange, Labels};
use crate::output::{BadInput, print};
use crate::progress::{
    Goal, {self},
};
use crate::session::{Place, Session};

const PATIENCE: Duration = Duration::from_secs(120);

async fn edit(session: &Session, host: &Name, change: Value) -> Result<Host> {
    Api::all(session.client.clone())
        .patch(host.as_str(), &Default::default(), &Patch::Merge(change))
        .await
        .map_err(plain)
}

pub async fn approve(
    place: Place,
    hosts: Vec<Name>,
    Labels { labels, namespaces }: Labels,
) -> Result<()> {
    let (session, labels) = (place.open().await?, BTreeMap::from_iter(labels));
    for host in &hosts {
        session.get(&place.subject(Kind::Host, host)).await?;
    }
    for host in &hosts {
        let spec = if namespaces.is_empty() {
            json!({"approved": true})
        } else {
            json!({"approved": true, "namespaces": namespaces})
        };
        edit(
            &session,
            host,
            json!({"metadata": {"labels": labels}, "spec": spec}),
        )
        .await?;
        print(format_args!("host/{host} approved"));
    }
    Ok(())
}

async fn change(place: &Place, host: &Name, spec: Value, outcome: &str) -> Result<(Session, Host)> {
    let session = place.open().await?;
    session.get(&place.subject(Kind::Host, host)).await?;
    let host = edit(&session, host, json!({"spec": spec})).await?;
    print(format_args!("{} {outcome}", host.subject()));
    Ok((session, host))
}

pub async fn drain(place: Place, HostChange { host, waiting }: HostChange) -> Result<ExitCode> {
    let (session, host) = change(&place, &host, json!({"drain": true}), "is being drained").await?;
    progress::follow_if_asked(
        &session,
        Goal::Drained(host.subject(), host.metadata.generation),
        waiting,
    )
    .await
}

pub async fn resume(place: Place, HostChange { host, waiting }: HostChange) -> Result<ExitCode> {
    let (session, host) = change(
        &place,
        &host,
        json!({"drain": false, "retire": false}),
        "is being resumed",
    )
    .await?;
    let objects = session.snapshot().await?.objects;
    let machines = host
        .spec
        .bindings
        .iter()
        .filter_map(|binding| objects.machines.get(&binding.machine.subject().key));
    let machines = machines
        .filter(|machine| !machine.is_deleting())
        .map(|machine| (machine.subject(), None));
    progress::follow_if_asked(
        &session,
        Goal::Ready(
            machines
                .chain([(host.subject(), host.metadata.generation)])
                .collect(),
        ),
        waiting,
    )
    .await
}

pub async fn retire(place: Place, HostChange { host, waiting }: HostChange) -> Result<ExitCode> {
    let (session, host) =
        change(&place, &host, json!({"retire": true}), "is being retired").await?;
    progress::follow_if_asked(&session, Goal::Gone(vec![host.reference()]), waiting).await
}

pub async fn create_sandbox(
    place: Place,
    name: Name,
    Labels { labels, namespaces }: Labels,
) -> Result<ExitCode> {
    if name.as_str().len() > 63 {
        bail!(BadInput(
            "a sandbox's name is its host name, and has at most 63 characters".into()
        ));
    }
    let session = place.open().await?;
    let mut host = Host::new(
        name.as_str(),
        HostSpec {
            namespaces,
            ..HostSpec::new(Provider::BareSandbox)
        },
    );
    host.metadata.labels = Some(labels.into_iter().collect());
    Api::all(session.client.clone())
        .create(&Default::default(), &host)
        .await
        .map_err(plain)?;
    print(format_args!("{} created", host.subject()));
    progress::wait(
        &session,
        Goal::Ready(vec![(host.subject(), None)]),
        PATIENCE,
    )
    .await
}

pub async fn power_sandbox(place: Place, name: Name, on: bool) -> Result<ExitCode> {
    let (session, subject) = (place.open().await?, place.subject(Kind::Host, &name));
    if !serde_json::from_value::<Provider>(
        session.get(&subject).await?.data["spec"]["provider"].take(),
    )?
    .is_sandbox()
    {
        bail!(BadInput(format!("{subject} is not a sandbox")));
    }
    let generation = edit(&session, &name, json!({"spec": {"poweredOff": !on}}))
        .await?
        .metadata
        .generation;
    let goal = if on {
        Goal::Ready(vec![(subject, generation)])
    } else {
        Goal::Says(subject, Code::HostPoweredOff)
    };
    progress::wait(&session, goal, PATIENCE).await
}
