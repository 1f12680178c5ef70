//! `sleep`: asks for one sleep, in a Cluster's spec.

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use windlass_api::objects::Cluster;
use windlass_api::{Kind, Meta, Name};
use windlass_client::kubernetes::api_error;
use windlass_explain::Goal;

use crate::arguments::{Waiting, name};
use crate::session::Scope;
use crate::ui::{print, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = name)]
    cluster: Name,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(scope: Scope, Arguments { cluster, waiting }: Arguments) -> Result<ExitCode> {
    let session = scope.open().await?;
    let subject = scope.subject(Kind::Cluster, &cluster);
    let stored = session.cluster(&subject).await?;
    if stored.is_deleting() {
        refuse!("{subject} is being deleted");
    }
    if stored.spec.spare_of.is_some() {
        refuse!("{subject} is a spare, which stays awake to be taken");
    }
    if stored.spec.control_plane.replicas > 1 {
        refuse!("only a cluster with one control-plane replica can sleep, and {subject} has more");
    }
    if stored.is_asleep() {
        print(format!("{subject} is already asleep"));
        return Ok(ExitCode::SUCCESS);
    }
    let change = json!({"metadata": {"uid": stored.id()}, "spec": {"sleep": {"requested": Timestamp::now()}}});
    let by_user = PatchParams::apply("windlass-sleep");
    let api = session.api::<Cluster>();
    api.patch(cluster.as_str(), &by_user, &Patch::Merge(change))
        .await
        .map_err(api_error)?;
    print(format!(
        "{subject} goes to sleep once it is Ready; the next call with kubectl wakes it"
    ));
    session.wait_if_asked(Goal::Asleep(subject), waiting).await
}
