//! The arguments of `kubeconfig`.

use std::time::Duration;

use clap::{Args, ValueEnum};
use windlass_api::Name;

use super::{Target, duration};

#[derive(Args)]
pub struct Kubeconfig {
    #[command(flatten)]
    pub target: Target,
    /// Issue a short-lived certificate for this user, who has only the rights that roles give
    #[arg(long, value_name = "NAME", group = "bearer")]
    pub user: Option<String>,
    /// A group of that user's; repeat it for more
    #[arg(long = "group", value_name = "NAME", requires = "user")]
    pub groups: Vec<String>,
    /// With --hub: make this service account, and issue a lasting token for it
    #[arg(long, value_name = "NAME", group = "bearer")]
    pub service_account: Option<Name>,
    /// With --hub: give the user or service account this role in the namespace, in place of any other
    #[arg(long, requires = "bearer")]
    pub role: Option<Role>,
    /// How long it lasts [default: 8h for a user, a year for an administrator, ten for a service account]
    #[arg(long, value_parser = duration)]
    pub ttl: Option<Duration>,
    /// List the kubeconfigs that have been issued, instead
    #[arg(long, conflicts_with_all = ["bearer", "ttl", "revoke"])]
    pub list: bool,
    /// Revoke the kubeconfig with this ID from --list, instead
    #[arg(long, value_name = "ID", conflicts_with_all = ["bearer", "ttl"])]
    pub revoke: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Role {
    /// Sees a namespace's objects, and none of its secrets
    Viewer,
    /// Changes them, and administers its clusters
    Operator,
    /// Does anything, in every namespace
    Admin,
    /// Has no role any more
    None,
}
