//! `kubeconfig`: for an administrator, for a named user for a while, or for a machine.

mod hub;
mod issued;

use std::time::Duration;

use anyhow::{Context, Result};
use hub::Role;
use serde_json::Value;
use windlass_api::objects::YEAR;
use windlass_api::operator::CredentialsQuery;
use windlass_api::{Kind, Name};

use crate::arguments::{Target, duration};
use crate::session::Scope;
use crate::ui::{Format, print, refuse, render};

const WORKING_DAY: u32 = 8 * 3600;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Issue a short-lived certificate for this user, who has only the rights that roles give
    #[arg(long, value_name = "NAME", group = "bearer")]
    user: Option<String>,
    /// A group of that user's; repeat it for more
    #[arg(long = "group", value_name = "NAME", requires = "user")]
    groups: Vec<String>,
    /// With --hub: make this service account, and issue a lasting token for it
    #[arg(long, value_name = "NAME", group = "bearer")]
    service_account: Option<Name>,
    /// With --hub: give the user or service account this role in the namespace, in place of any other
    #[arg(long, requires = "bearer")]
    role: Option<Role>,
    /// How long it lasts [default: 8h for a user, a year for an administrator, ten for a service account]
    #[arg(long, value_parser = duration)]
    ttl: Option<Duration>,
    /// List the kubeconfigs that have been issued, instead
    #[arg(long, conflicts_with_all = ["bearer", "ttl", "revoke"])]
    list: bool,
    /// Revoke the kubeconfig with this ID from --list, instead
    #[arg(long, value_name = "ID", conflicts_with_all = ["bearer", "ttl"])]
    revoke: Option<String>,
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<()> {
    let session = scope.open().await?;
    let cluster = arguments.target.cluster;
    let cluster = cluster.map(|name| scope.subject(Kind::Cluster, &name));
    if let Some(id) = &arguments.revoke {
        return issued::revoke(&session, cluster.as_ref(), id).await;
    }
    if arguments.list {
        return issued::list(&session, cluster.as_ref()).await;
    }
    let account = arguments.service_account;
    let is_plain = arguments.user.is_none() && account.is_none() && arguments.ttl.is_none();
    let mut query = CredentialsQuery {
        user: arguments.user,
        groups: arguments.groups,
        seconds: arguments
            .ttl
            .map_or(WORKING_DAY, |ttl| ttl.as_secs() as u32),
    };
    if let Some(refusal) = query.refusal() {
        refuse!("{refusal}");
    }
    if account.is_some() && arguments.ttl.is_none() {
        query.seconds = 10 * YEAR;
    }
    let kubeconfig: Value = match &cluster {
        Some(_) if arguments.role.is_some() || account.is_some() => {
            refuse!("--role and --service-account go with --hub")
        }
        Some(cluster) if is_plain => {
            let issued = session.kubeconfig(cluster, None).await?;
            issued.context("the hub gives none")?
        }
        Some(cluster) => session.credentials(cluster, &query).await?,
        None if is_plain => hub::for_administrator(&scope.home, &session).await?,
        None => hub::for_team(&scope, &session, query, account, arguments.role).await?,
    };
    print(render(&kubeconfig, Format::Yaml)?);
    Ok(())
}
